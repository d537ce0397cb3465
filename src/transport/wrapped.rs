//! A command that turnspec stands in front of: it gets our signals, and we end as it does.

use std::{
    io::{self, IsTerminal},
    os::unix::process::ExitStatusExt,
    process::{Child, Command, ExitCode, ExitStatus},
    thread,
};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{Handle, Signals},
};

pub(crate) struct Wrapped {
    pub child: Child,
    forwarding: Handle,
}

impl Wrapped {
    pub(crate) fn start(
        command: &mut Command,
        on_signal: impl Fn(i32) + Send + 'static,
    ) -> io::Result<Self> {
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
        let child = command.spawn().map_err(|error| {
            io::Error::other(format!("cannot start `{}`: {error}", command.get_program().display()))
        })?;
        let pid = Pid::from_child(&child);
        let forwarding = signals.handle();
        thread::spawn(move || {
            for number in &mut signals {
                on_signal(number);
                // A terminal sends these to the command too, and a second Ctrl-C often means "at once".
                if matches!(number, SIGINT | SIGQUIT) && io::stdin().is_terminal() {
                    continue;
                }
                if let Some(signal) = Signal::from_named_raw(number) {
                    let _ = kill_process(pid, signal);
                }
            }
        });
        Ok(Self { child, forwarding })
    }

    pub(crate) fn id(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(crate) fn wait(mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait();
        self.forwarding.close();
        status
    }
}

/// Dies of the same signal, or returns the same status.
pub(crate) fn end_like(status: ExitStatus) -> io::Result<ExitCode> {
    if let Some(signal) = status.signal() {
        signal_hook::low_level::emulate_default_handler(signal)?;
    }
    Ok(status.code().map_or(ExitCode::FAILURE, |code| (code as u8).into()))
}
