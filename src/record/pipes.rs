//! Stands between a host and the CLI, on its three pipes.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Write},
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{Command, ExitStatus, Stdio},
    thread,
};

use super::NOTE;
use crate::{
    Protocol, Side,
    capture::writer::{self, header, wire_line},
    transport::{self, capture_file::CaptureFile, pipe::UntilExit, wrapped::Wrapped},
};

/// A longer line is recorded in pieces, to bound memory.
const LONGEST_LINE: usize = 256 << 20;

/// Records each line before its end is passed on, so that no reaction is logged ahead of it.
fn pass(
    capture: &CaptureFile,
    mut source: impl Read,
    mut sink: impl Write,
    from: Side,
    members: fn(&[u8]) -> String,
) -> io::Result<()> {
    let mut chunk = vec![0; 1 << 16];
    let mut line = Vec::new();
    loop {
        let length = match source.read(&mut chunk) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            length => length.unwrap_or(0),
        };
        for piece in chunk[..length].split_inclusive(|byte| *byte == b'\n') {
            line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || line.len() > LONGEST_LINE {
                capture.add(from, &members(&std::mem::take(&mut line)));
            }
        }
        if length == 0 {
            if !line.is_empty() {
                capture.add(from, &members(&line));
            }
            return Ok(());
        }
        sink.write_all(&chunk[..length]).and_then(|()| sink.flush())?;
    }
}

/// Runs the agent to its end, and returns how it ended.
pub(crate) fn record(command: &[OsString], file: (PathBuf, File)) -> io::Result<ExitStatus> {
    let (program, arguments) =
        command.split_first().ok_or_else(|| io::Error::other("no command"))?;
    let mut header = header(Protocol::StreamJson, NOTE, "recorded");
    let argv: Vec<_> = arguments.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    // The values of flags can also hold prompts.
    let flags = argv.iter().filter(|word| word.starts_with('-'));
    header["argv"] = flags.filter_map(|flag| flag.split(['=', ' ']).next()).collect();
    let capture = CaptureFile::begin(file, &header, transport::secrets(&argv))?;
    let [for_signals, for_stdin, for_stdout, for_stderr] = std::array::from_fn(|_| capture.clone());
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let on_signal = move |number| for_signals.add(Side::Host, &format!(r#""signal":{number}"#));
    let mut agent = Wrapped::start(&mut command, on_signal)?;
    let (Some(mut stdin), Some(stdout), Some(stderr)) =
        (agent.child.stdin.take(), agent.child.stdout.take(), agent.child.stderr.take())
    else {
        return Err(io::Error::other("the agent has no pipes"));
    };
    thread::spawn(move || {
        pass(&for_stdin, io::stdin(), &mut stdin, Side::Host, wire_line)
            .map(|()| for_stdin.add(Side::Host, r#""eof":true"#))
    });
    let (exit, while_alive) = io::pipe()?;
    let stdout = UntilExit::new(stdout, exit.try_clone()?);
    let stderr = UntilExit::new(stderr, exit);
    let outputs = [
        thread::spawn(move || pass(&for_stdout, stdout, io::stdout(), Side::Agent, wire_line)),
        thread::spawn(move || {
            pass(&for_stderr, stderr, io::stderr(), Side::Agent, |line| {
                writer::stderr_line(&String::from_utf8_lossy(line))
            })
        }),
    ];

    let status = agent.wait()?;
    drop(while_alive);
    for output in outputs {
        let _ = output.join();
    }
    capture.add(
        Side::Agent,
        &format!(
            r#""exit":{}"#,
            status.code().or(status.signal().map(|signal| -signal)).unwrap_or(-1)
        ),
    );
    capture.check().map(|()| status)
}
