//! `turnspec record`: stands between a host and its agent, and changes nothing.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Write},
    os::unix::process::ExitStatusExt,
    process::{Command, ExitStatus, Stdio},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::Signals,
};

use crate::{
    Protocol, Side,
    capture::writer::{self, header, wire_line},
};

/// A longer line is recorded in pieces, to bound memory.
const LONGEST_LINE: usize = 256 << 20;

#[derive(Clone)]
struct Capture {
    started: Instant,
    /// `None` once a write has failed. The traffic matters more, and goes on.
    file: Arc<Mutex<Option<File>>>,
}

impl Capture {
    /// One unbuffered write for each record, so that a killed run leaves whole lines.
    fn add(&self, from: Side, members: &str) {
        let Ok(mut file) = self.file.lock() else { return };
        let record = writer::record(self.started.elapsed(), from, members) + "\n";
        if let Some(Err(error)) = file.as_mut().map(|file| file.write_all(record.as_bytes())) {
            let _ = writeln!(io::stderr(), "turnspec: the capture stops here: {error}");
            *file = None;
        }
    }

    /// Records each line before its end is passed on, so that no reaction is logged ahead of it.
    fn pass(
        &self,
        mut source: impl Read,
        mut sink: impl Write,
        from: Side,
        members: fn(&[u8]) -> String,
    ) -> io::Result<()> {
        let (mut chunk, mut line) = (vec![0; 1 << 16], Vec::new());
        loop {
            let length = match source.read(&mut chunk) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                length => length.unwrap_or(0),
            };
            for piece in chunk[..length].split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") || line.len() > LONGEST_LINE {
                    self.add(from, &members(&std::mem::take(&mut line)));
                }
            }
            if length == 0 {
                (!line.is_empty()).then(|| self.add(from, &members(&line)));
                return Ok(());
            }
            sink.write_all(&chunk[..length]).and_then(|()| sink.flush())?;
        }
    }
}

/// Runs the agent to its end, and returns how it ended.
pub(crate) fn record(command: &[OsString], mut file: File) -> io::Result<ExitStatus> {
    let (program, arguments) =
        command.split_first().ok_or_else(|| io::Error::other("no command"))?;
    let mut header = header(Protocol::StreamJson, "Recorded by `turnspec record`.", "recorded");
    // The values of flags can hold keys and prompts.
    let flags = arguments
        .iter()
        .map(|argument| argument.to_string_lossy())
        .filter(|argument| argument.starts_with('-'));
    header["argv"] =
        flags.filter_map(|flag| flag.split(['=', ' ']).next().map(str::to_owned)).collect();
    writeln!(file, "{header}")?;
    let capture = Capture { started: Instant::now(), file: Arc::new(Mutex::new(Some(file))) };

    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let agent = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut agent = agent.map_err(|error| {
        io::Error::other(format!("cannot start `{}`: {error}", program.display()))
    })?;
    let (Some(mut stdin), Some(stdout), Some(stderr)) =
        (agent.stdin.take(), agent.stdout.take(), agent.stderr.take())
    else {
        return Err(io::Error::other("the agent has no pipes"));
    };
    let (pid, forwarding, [for_signals, for_stdin, for_stdout, for_stderr]) =
        (Pid::from_child(&agent), signals.handle(), std::array::from_fn(|_| capture.clone()));
    thread::spawn(move || {
        for number in &mut signals {
            for_signals.add(Side::Host, &format!(r#""signal":{number}"#));
            Signal::from_named_raw(number).map(|signal| kill_process(pid, signal));
        }
    });
    thread::spawn(move || {
        for_stdin
            .pass(io::stdin(), &mut stdin, Side::Host, wire_line)
            .map(|()| for_stdin.add(Side::Host, r#""eof":true"#))
    });
    let (done, stderr_done) = mpsc::channel();
    let output =
        thread::spawn(move || for_stdout.pass(stdout, io::stdout(), Side::Agent, wire_line));
    thread::spawn(move || {
        done.send(for_stderr.pass(stderr, io::stderr(), Side::Agent, |line| {
            writer::stderr_line(&String::from_utf8_lossy(line))
        }))
    });

    let status = agent.wait()?;
    forwarding.close();
    let _ = output.join();
    // A server that the agent started may hold its standard error open for good.
    let _ = stderr_done.recv_timeout(Duration::from_secs(1));
    capture.add(
        Side::Agent,
        &format!(
            r#""exit":{}"#,
            status.code().or(status.signal().map(|signal| -signal)).unwrap_or(-1)
        ),
    );
    Ok(status)
}
