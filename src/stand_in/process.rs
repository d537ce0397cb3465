//! Runs a session on this process's own pipes, in real time.

use std::{
    error::Error,
    io::{self, Write},
    path::Path,
    process::ExitCode,
    sync::mpsc,
    time::{Duration, Instant},
};

use super::{Settings, hold, session::Session, store::Store};
use crate::{
    Protocol,
    agent::cli::{Input, Setup},
    script::replies::Replies,
    transport::{
        self,
        capture_file::CaptureFile,
        stdio::{self, Arrival, Start},
    },
};

/// After SIGTERM, time enough to finish the capture.
const GRACE: Duration = Duration::from_millis(500);

pub(super) fn run(folder: &Path) -> ExitCode {
    serve(folder).unwrap_or_else(|error| {
        let folder = folder.display();
        let _ = writeln!(io::stderr(), "turnspec: the stand-in in {folder} cannot run: {error}");
        ExitCode::from(2)
    })
}

fn serve(folder: &Path) -> Result<ExitCode, Box<dyn Error>> {
    let (sender, arrivals) = mpsc::channel();
    let tell = move |arrival| _ = sender.send(arrival);
    stdio::watch_signals(GRACE, tell.clone())?;
    let settings = Settings::read(folder)
        .map_err(|error| format!("{error}; run `turnspec stand-in` again"))?;
    if settings.is_held {
        hold::end_with_holder(folder)?;
    }
    let setup = Setup {
        preempts: settings.preempt,
        allowed_flags: settings.allowed_flags,
        ..Start::own().setup()
    };
    let (epoch, started) = (transport::now(), Instant::now());
    let now = || epoch + started.elapsed().as_millis() as u64;
    let (store, secrets) = (Store::new(folder), transport::secrets(&setup.argv));
    let mut header = super::capture_header(Protocol::StreamJson);
    header["argv"] = setup.argv.clone().into();
    let capture = CaptureFile::when_needed(folder.join("captures"), &header, secrets);
    let mut session = Session::start(setup, Replies::parse(&settings.replies)?, &store, now());
    if session.reads_input() {
        stdio::watch_stdin(tell)?;
    }
    loop {
        // The host may act on what it reads at once, so the folder is brought up to date first.
        let effects = session.take_effects();
        effects.save.iter().try_for_each(|conversation| store.save(conversation))?;
        effects.capture.lines().for_each(|record| capture.add_record(record));
        capture.check()?;
        // A host that has closed a pipe loses what is written to it.
        let _ = io::stderr().write_all(effects.stderr.as_bytes());
        let _ = io::stdout().write_all(effects.stdout.as_bytes());
        if let Some(status) = effects.exit {
            return Ok(status.into());
        }
        let patience = session
            .next_timer()
            .map_or(Duration::MAX, |due| Duration::from_millis(due.saturating_sub(now())));
        match arrivals.recv_timeout(patience) {
            Ok(Arrival::Stdin(bytes)) if bytes.is_empty() => session.on(now(), Input::StdinClosed),
            Ok(Arrival::Stdin(bytes)) => session.on(now(), Input::Stdin(&bytes)),
            Ok(Arrival::Signal(number)) => session.on(now(), Input::Signal(number)),
            Err(_) => session.on(now(), Input::Time),
        }
    }
}
