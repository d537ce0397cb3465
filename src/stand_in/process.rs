//! Runs a session on this process's own pipes, in real time.

use std::{
    error::Error,
    io::{self, Write},
    path::Path,
    process::{self, ExitCode},
    sync::mpsc,
    time::{Duration, Instant},
};

use super::{Settings, TallyOnDisk, hold, session::ScriptedCli};
use crate::{
    Protocol,
    agent::cli::{
        Driver, FileChange, Input, Setup,
        remote::{self, Pace},
    },
    script::replies::{Replies, RepliesFile},
    transport::{
        self,
        capture_file::CaptureFile,
        disk::{self, Transcripts},
        mcp::Servers,
        stdio::{self, Arrival, Start},
    },
};

/// After SIGTERM, time enough to finish the capture.
const GRACE: Duration = Duration::from_millis(500);
/// As after SIGTERM.
const RELEASED: u8 = 143;

enum Event {
    Host(Arrival),
    Cli(remote::Event),
    /// A line from an MCP server, or the end of its output.
    Server(usize, Option<Vec<u8>>),
    /// The fixture has done with it.
    Released,
}

pub(super) fn run(folder: &Path) -> ExitCode {
    serve(folder).unwrap_or_else(|error| {
        let folder = folder.display();
        let _ = writeln!(io::stderr(), "turnspec: the stand-in in {folder} cannot run: {error}");
        ExitCode::from(2)
    })
}

fn serve(folder: &Path) -> Result<ExitCode, Box<dyn Error>> {
    let settings = Settings::read(folder)
        .map_err(|error| format!("{error}; run `turnspec stand-in` again"))?;
    let start = Start::of_this_process();
    let (sender, events) = mpsc::sync_channel(16);
    if let Some(cli) = settings.cli.as_ref().filter(|_| remote::is_probe(&start.argv)) {
        return Err(cli.exec(&start.invocation(folder)).into());
    }
    let [for_host, for_holder, for_servers] = std::array::from_fn(|_| sender.clone());
    let mut servers =
        Servers::new(move |number, line| _ = for_servers.send(Event::Server(number, line)));
    let tell = move |arrival| _ = for_host.send(Event::Host(arrival));
    stdio::watch_signals(
        if settings.cli.is_some() { stdio::GRACE_OF_A_REAL_CLI } else { GRACE },
        tell.clone(),
    )?;
    if settings.is_held {
        hold::when_released(folder, move || {
            let _ = for_holder.try_send(Event::Released);
            // It may be stuck in a write.
            std::thread::sleep(GRACE);
            process::exit(RELEASED.into())
        })?;
    }
    let run = |cli: &transport::program::Program| {
        cli.start(&start.invocation(folder), None, move |event| {
            sender.send(Event::Cli(event)).is_ok()
        })
    };
    let mut cli = settings.cli.as_ref().map(run).transpose()?;
    let setup = Setup {
        preempts: settings.preempt,
        allowed_flags: settings.allowed_flags,
        starts_servers: true,
        ..start.setup(&settings.own_profiles, &folder.join("config"))
    };
    let (epoch, started) = (transport::now(), Instant::now());
    let now = || epoch + started.elapsed().as_millis() as u64;
    let config = setup.config.clone();
    let tally = TallyOnDisk::of(folder);
    let secrets = transport::secrets(&setup.argv);
    let mut header = super::capture_header(Protocol::StreamJson);
    header["argv"] = setup.argv.clone().into();
    let replies = Replies::new(RepliesFile::parse(&settings.replies, Protocol::StreamJson)?, tally);
    let mut session = match cli {
        Some(_) => {
            header["origin"] = "recorded".into();
            ScriptedCli::of(Driver::of_remote(&setup, Pace::Real), replies, now())
        }
        None => ScriptedCli::start(setup, replies, &Transcripts(&config), now()),
    };
    let capture = CaptureFile::when_needed(folder.join("captures"), &header, secrets);
    if session.reads_input() {
        stdio::watch_stdin(tell)?;
    }
    loop {
        // The host may act on what it reads at once, so the folder is brought up to date first.
        let effects = session.take_effects();
        for order in effects.servers {
            servers.obey(order)?;
        }
        for record in effects.capture.lines() {
            capture.add_record(record);
        }
        capture.check()?;
        for mut change in effects.files {
            if let FileChange::Append(_, entries) = &mut change {
                *entries = capture.with_secrets(|secrets| {
                    entries.lines().map(|entry| format!("{}\n", secrets.mask(entry))).collect()
                });
            }
            disk::apply(&change)?;
        }
        if let Some(cli) = &mut cli {
            for order in effects.orders {
                cli.obey(order)?;
            }
        }
        // A host that has closed a pipe loses what is written to it.
        let _ = io::stderr().write_all(effects.stderr.as_bytes());
        let _ = io::stdout().write_all(effects.stdout.as_bytes());
        if let Some(status) = effects.exit {
            return Ok(status.into());
        }
        let patience = session
            .next_timer()
            .map_or(Duration::MAX, |due| Duration::from_millis(due.saturating_sub(now())));
        match events.recv_timeout(patience) {
            Ok(Event::Host(Arrival::Stdin(bytes))) if bytes.is_empty() => {
                session.on(now(), Input::StdinClosed)
            }
            Ok(Event::Host(Arrival::Stdin(bytes))) => session.on(now(), Input::Stdin(&bytes)),
            Ok(Event::Host(Arrival::Signal(number))) => session.on(now(), Input::Signal(number)),
            Ok(Event::Cli(event)) => session.on(now(), Input::Remote(event)),
            Ok(Event::Server(number, line)) => {
                session.on(now(), Input::Server(number, line.as_deref()))
            }
            Ok(Event::Released) => return Ok(RELEASED.into()),
            Err(_) => session.on(now(), Input::Time),
        }
    }
}
