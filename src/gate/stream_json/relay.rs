//! The process that a host starts as `claude`. It answers probes, and otherwise only relays bytes
//! to and from the gate, which owns the script.

use std::{
    env, fs,
    io::{self, Read, Write},
    net::{SocketAddr, TcpStream},
    process::ExitCode,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use super::frames::VERSION;

/// The file beside the stand-in that says where its gate is. Hosts replace the environment.
pub(super) const ADDRESS_FILE: &str = "turnspec-gate.json";

#[derive(Serialize, Deserialize)]
pub(super) struct Address {
    pub socket: SocketAddr,
    /// Tells the stand-in from anything else that finds the port.
    pub token: u64,
}

#[derive(Serialize, Deserialize)]
pub(in crate::gate) struct Hello {
    pub token: u64,
    pub arguments: Vec<String>,
    /// The names of the `CLAUDE_CODE_` switches that are on.
    pub switches: Vec<String>,
}

/// A message is one of these bytes, a length, and that many bytes.
pub(super) mod tag {
    pub(in crate::gate) const HELLO: u8 = b'h';
    pub(in crate::gate) const STDIN: u8 = b'0';
    pub(in crate::gate) const STDOUT: u8 = b'1';
    pub(in crate::gate) const STDERR: u8 = b'2';
    pub(in crate::gate) const SIGNAL: u8 = b's';
    pub(in crate::gate) const PAUSE: u8 = b'p';
    pub(in crate::gate) const EXIT: u8 = b'x';
}

pub(super) fn pack(tag: u8, payload: &[u8]) -> Vec<u8> {
    [&[tag][..], &(payload.len() as u32).to_be_bytes(), payload].concat()
}

pub(super) fn unpack(mut stream: &TcpStream, longest: u32) -> io::Result<(u8, Vec<u8>)> {
    let mut head = [0; 5];
    stream.read_exact(&mut head)?;
    let [tag, length @ ..] = head;
    let length = Some(u32::from_be_bytes(length)).filter(|length| *length <= longest);
    let mut payload = vec![0; length.ok_or(io::ErrorKind::InvalidData)? as usize];
    stream.read_exact(&mut payload)?;
    Ok((tag, payload))
}

/// `None` unless this process was started as a gate's stand-in.
pub(crate) fn run_if_stand_in() -> Option<ExitCode> {
    let program = env::current_exe().ok().filter(|program| program.ends_with("claude"))?;
    let address =
        serde_json::from_slice(&fs::read(program.with_file_name(ADDRESS_FILE)).ok()?).ok()?;
    let arguments: Vec<_> =
        env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned()).collect();
    if let Some(answer) = probe(&arguments) {
        // Whoever asked may already be gone.
        let _ = writeln!(io::stdout(), "{answer}");
        return Some(ExitCode::SUCCESS);
    }
    Some(relay(&address, arguments).unwrap_or(ExitCode::FAILURE))
}

fn probe(arguments: &[String]) -> Option<String> {
    let words: Vec<_> = arguments.iter().map(String::as_str).collect();
    Some(match words[..] {
        ["--version" | "-v" | "-V", ..] => format!("{VERSION} (Claude Code)"),
        ["--help" | "-h", ..] => "Usage: claude --print --input-format stream-json --output-format stream-json --verbose".to_owned(),
        ["auth", "status", "--text"] => "Logged in with an API key.".to_owned(),
        ["auth", "status", ..] => r#"{"loggedIn":true,"authMethod":"api_key","apiProvider":"firstParty","apiKeySource":"ANTHROPIC_API_KEY"}"#.to_owned(),
        _ => return None,
    })
}

fn relay(address: &Address, arguments: Vec<String>) -> io::Result<ExitCode> {
    let gate = TcpStream::connect(address.socket)?;
    gate.set_nodelay(true)?;
    let writer = Arc::new(Mutex::new(gate.try_clone()?));
    let send = move |tag, payload: &[u8]| {
        writer.lock().is_ok_and(|mut gate| gate.write_all(&pack(tag, payload)).is_ok())
    };
    let is_on = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string()
            .ok()
            .filter(|name| name.starts_with("CLAUDE_CODE_") && (value == "1" || value == "true"))
    };
    let hello = Hello {
        token: address.token,
        arguments,
        switches: env::vars_os().filter_map(is_on).collect(),
    };
    send(tag::HELLO, &serde_json::to_vec(&hello)?);

    let (mut signals, tell) = (Signals::new([SIGHUP, SIGINT, SIGTERM])?, send.clone());
    thread::spawn(move || {
        if let Some(number) = signals.forever().next() {
            tell(tag::SIGNAL, &[number as u8]);
            std::process::exit(128 + number);
        }
    });
    thread::spawn(move || {
        let mut chunk = vec![0; 1 << 16];
        // An empty message is the end of input.
        while io::stdin()
            .read(&mut chunk)
            .or(Ok::<_, ()>(0))
            .is_ok_and(|length| send(tag::STDIN, &chunk[..length]) && length > 0)
        {}
    });
    loop {
        // A host that has closed a pipe loses what is written to it, and the script goes on.
        let _ = match unpack(&gate, u32::MAX)? {
            (tag::STDOUT, bytes) => {
                io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())
            }
            (tag::STDERR, bytes) => io::stderr().write_all(&bytes),
            (tag::PAUSE, time) => {
                pause(time.first_chunk().map_or(0, |time| u16::from_be_bytes(*time)))
            }
            (_, status) => return Ok(status.first().copied().unwrap_or(0).into()),
        };
    }
}

/// Makes what follows a read of its own: waits until the pipe is empty, where that shows.
fn pause(milliseconds: u16) -> io::Result<()> {
    for _ in 0..2000 {
        if !rustix::io::ioctl_fionread(io::stdout()).is_ok_and(|unread| unread > 0) {
            break;
        }
        thread::sleep(Duration::from_millis(1));
    }
    thread::sleep(Duration::from_millis(milliseconds.into()));
    Ok(())
}
