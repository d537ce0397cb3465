//! The host's process, and the promise that nothing of it outlives the gate.

use std::{
    io::{self, Read, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{Arc, Mutex, mpsc},
    thread,
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::pipe::{await_reader, each_line};

/// How much of its own output is kept.
const TAIL: usize = 1 << 20;
/// A longer line from an adapter arrives in pieces, which do not parse.
const LONGEST_LINE: u64 = 8 << 20;

pub(crate) enum HostEvent {
    /// A line from the adapter.
    Line(Vec<u8>),
    /// The adapter has read all that it was sent before an empty line was.
    InputRead,
    OutputClosed,
    Exited,
}

/// The last [`TAIL`] bytes, or more, of a pipe.
#[derive(Clone, Default)]
pub(crate) struct Tail(Arc<Mutex<Vec<u8>>>);

impl Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Ok(mut kept) = self.0.lock() {
            kept.extend_from_slice(bytes);
            let excess = kept.len().saturating_sub(TAIL);
            kept.drain(..if excess > TAIL { excess } else { 0 });
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Tail {
    pub(crate) fn take(&self) -> String {
        let kept = self.0.lock().map(|mut kept| std::mem::take(&mut *kept));
        String::from_utf8_lossy(&kept.unwrap_or_default()).into_owned()
    }
}

/// Dropping it kills its whole process group.
pub(crate) struct Host {
    child: Child,
    status: Option<ExitStatus>,
    /// Lines for the adapter. An empty one is not written, and asks for [`HostEvent::InputRead`].
    /// Dropping this closes its input.
    pub input: Option<mpsc::Sender<String>>,
    pub stdout: Tail,
    pub stderr: Tail,
}

impl Host {
    /// `tell` returns whether anyone is still listening.
    pub(crate) fn start(
        mut command: Command,
        has_adapter: bool,
        tell: impl Fn(HostEvent) -> bool + Clone + Send + 'static,
    ) -> io::Result<Self> {
        let stdin = if has_adapter { Stdio::piped() } else { Stdio::null() };
        let child = command
            .process_group(0)
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let mut host = Self {
            child,
            status: None,
            input: None,
            stdout: Tail::default(),
            stderr: Tail::default(),
        };
        if let Some(mut stdin) = host.child.stdin.take() {
            let (input, lines) = mpsc::channel();
            host.input = Some(input);
            let tell = tell.clone();
            let write = move |line: String| {
                if line.is_empty() {
                    await_reader(&stdin);
                    tell(HostEvent::InputRead);
                }
                stdin.write_all(line.as_bytes())
            };
            thread::Builder::new().spawn(move || lines.into_iter().try_for_each(write))?;
        }
        if let Some(stdout) = host.child.stdout.take() {
            drain(stdout, (!has_adapter).then(|| host.stdout.clone()), tell.clone())?;
        }
        if let Some(stderr) = host.child.stderr.take() {
            drain(stderr, Some(host.stderr.clone()), tell.clone())?;
        }
        let pid = Pid::from_child(&host.child);
        thread::Builder::new().spawn(move || {
            // It is not reaped yet, so its id stays ours until the group has been killed.
            let _ = rustix::io::retry_on_intr(|| {
                waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)
            });
            tell(HostEvent::Exited)
        })?;
        Ok(host)
    }

    /// Kills whatever is left of it, and returns how the command itself ended.
    pub(crate) fn stop(&mut self) -> Option<ExitStatus> {
        if self.status.is_none() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.kill();
            self.status = self.child.wait().ok();
        }
        self.status
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Reads a pipe to its end: into `tail`, or else line by line for the gate.
fn drain(
    mut pipe: impl Read + Send + 'static,
    tail: Option<Tail>,
    tell: impl Fn(HostEvent) -> bool + Send + 'static,
) -> io::Result<()> {
    let read = move || {
        if let Some(mut tail) = tail {
            let _ = io::copy(&mut pipe, &mut tail);
        } else {
            each_line(pipe, LONGEST_LINE, |line| tell(HostEvent::Line(line)));
        }
        tell(HostEvent::OutputClosed)
    };
    thread::Builder::new().spawn(read).map(drop)
}
