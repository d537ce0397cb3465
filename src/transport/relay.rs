//! Under the gate, the process that a host starts as `claude` only relays bytes. The agent runs
//! inside the gate, so that a scenario has a single order.

use std::{
    fs,
    io::{self, Read, Write},
    net::{SocketAddr, TcpStream},
    path::Path,
    process::ExitCode,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    connection::Connection,
    listener::Decoder,
    mcp::Servers,
    pipe::{Stdout, await_reader},
    program::Program,
    stdio::{self, Arrival, Start},
};
use crate::agent::cli::{ServerOrder, remote::is_probe};

/// No message to the gate is longer.
const LONGEST: usize = 8 << 20;

/// The file beside the relay that says where its gate is. Hosts replace the environment.
pub(crate) const ADDRESS_FILE: &str = "turnspec-gate.json";

#[derive(Serialize, Deserialize)]
pub(crate) struct Address {
    pub socket: SocketAddr,
    /// Tells the relay from anything else that finds the port.
    pub token: u64,
    /// The program in the agent's seat, if it is not the model.
    pub program: Option<Program>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub token: u64,
    pub start: Start,
    pub stdout: Stdout,
}

/// From the relay to the gate.
pub(crate) enum Report {
    Hello(Hello),
    Arrival(Arrival),
    /// With the write that it now begins, it will have written this many bytes to stdout.
    Writing(u64),
    /// A write failed, with this many bytes written before it.
    Lost(u64),
    /// Whether it is in the middle of a write to standard error.
    InStderr(bool),
    /// A line from the MCP server of this number, or the end of its output.
    Server(usize, Option<Vec<u8>>),
    Gone,
    /// From the program that the gate runs for this relay.
    Program(crate::agent::cli::remote::Event),
}

/// From the gate to the relay.
pub(crate) enum Order<'a> {
    /// Starts to read stdin. A probe leaves it alone, since it may be the host's own.
    Read,
    Stdout(&'a [u8]),
    Stderr(&'a [u8]),
    /// Makes what follows a read of its own, and waits this many milliseconds.
    Pause(u16),
    /// MCP servers are the relay's children, so that they get the CLI's folder and environment.
    Server(ServerOrder),
    Exit(u8),
}

/// Either way, a message is one byte for its kind, a length, and that many bytes.
fn pack(kind: u8, payload: &[u8]) -> Vec<u8> {
    [&[kind][..], &(payload.len() as u32).to_be_bytes(), payload].concat()
}

fn next_message(mut stream: &TcpStream) -> io::Result<(u8, Vec<u8>)> {
    let mut head = [0; 5];
    stream.read_exact(&mut head)?;
    let [kind, length @ ..] = head;
    let mut payload = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut payload)?;
    Ok((kind, payload))
}

impl<'a> Order<'a> {
    pub(crate) fn pack(self) -> Vec<u8> {
        match self {
            Self::Read => pack(b'0', &[]),
            Self::Stdout(bytes) => pack(b'1', bytes),
            Self::Stderr(bytes) => pack(b'2', bytes),
            Self::Pause(time) => pack(b'p', &time.to_be_bytes()),
            Self::Server(order) => pack(b'm', &serde_json::to_vec(&order).unwrap_or_default()),
            Self::Exit(status) => pack(b'x', &[status]),
        }
    }

    fn unpack(kind: u8, payload: &'a [u8]) -> Option<Self> {
        Some(match kind {
            b'0' => Self::Read,
            b'1' => Self::Stdout(payload),
            b'2' => Self::Stderr(payload),
            b'p' => Self::Pause(u16::from_be_bytes(*payload.first_chunk()?)),
            b'm' => Self::Server(serde_json::from_slice(payload).ok()?),
            b'x' => Self::Exit(*payload.first()?),
            _ => return None,
        })
    }
}

impl Report {
    fn pack(self) -> Vec<u8> {
        match self {
            Self::Hello(hello) => pack(b'h', &serde_json::to_vec(&hello).unwrap_or_default()),
            Self::Arrival(Arrival::Stdin(bytes)) => pack(b'0', &bytes),
            Self::Arrival(Arrival::Signal(number)) => pack(b's', &[number]),
            Self::Writing(bytes) => pack(b'w', &bytes.to_be_bytes()),
            Self::Lost(bytes) => pack(b'l', &bytes.to_be_bytes()),
            Self::InStderr(is_in) => pack(b'e', &[is_in.into()]),
            Self::Server(number, line) => {
                let payload =
                    [&(number as u64).to_be_bytes(), line.as_deref().unwrap_or_default()].concat();
                pack(
                    if line.is_some() { b'm' } else { b'M' },
                    &payload[..payload.len().min(LONGEST)],
                )
            }
            Self::Gone | Self::Program(_) => Vec::new(),
        }
    }

    fn unpack(kind: u8, payload: &[u8]) -> Option<Self> {
        let count = payload.first_chunk().map(|bytes| u64::from_be_bytes(*bytes));
        Some(match kind {
            b'h' => Self::Hello(serde_json::from_slice(payload).ok()?),
            b'0' => Self::Arrival(Arrival::Stdin(payload.to_vec())),
            b's' => Self::Arrival(Arrival::Signal(*payload.first()?)),
            b'w' => Self::Writing(count?),
            b'l' => Self::Lost(count?),
            b'e' => Self::InStderr(payload == [1]),
            b'm' => Self::Server(count? as usize, Some(payload[8..].to_vec())),
            b'M' => Self::Server(count? as usize, None),
            _ => return None,
        })
    }
}

/// The gate's end of a relay. Anything unreadable counts as the end of the connection.
#[derive(Clone, Default)]
pub(crate) struct ReportReader {
    unread: Vec<u8>,
    is_gone: bool,
}

impl Decoder for ReportReader {
    type Message = Report;

    fn read(&mut self, bytes: &[u8], _: &Connection) -> Vec<Report> {
        if self.is_gone {
            return Vec::new();
        }
        self.unread.extend_from_slice(bytes);
        self.is_gone = bytes.is_empty();
        let mut reports = Vec::new();
        let mut rest = &self.unread[..];
        while let Some(([kind, length @ ..], after)) = rest.split_first_chunk::<5>() {
            let length = u32::from_be_bytes(*length) as usize;
            if length <= LONGEST && after.len() < length {
                break;
            }
            let Some(report) =
                after.get(..length).and_then(|payload| Report::unpack(*kind, payload))
            else {
                self.is_gone = true;
                break;
            };
            reports.push(report);
            rest = &after[length..];
        }
        self.unread.drain(..self.unread.len() - rest.len());
        if self.is_gone {
            reports.push(Report::Gone);
        }
        reports
    }
}

/// `None` unless a gate has left its address in `folder`.
pub(crate) fn run_in(folder: &Path) -> Option<ExitCode> {
    let address: Address =
        serde_json::from_slice(&fs::read(folder.join(ADDRESS_FILE)).ok()?).ok()?;
    let start = Start::of_this_process();
    if let Some(program) = address.program.as_ref().filter(|_| is_probe(&start.argv)) {
        let _ = writeln!(
            io::stderr(),
            "turnspec: {}",
            program.exec(&start.invocation(folder.parent()?))
        );
        return Some(ExitCode::FAILURE);
    }
    Some(relay(&address).unwrap_or(ExitCode::FAILURE))
}

fn relay(address: &Address) -> io::Result<ExitCode> {
    let gate = TcpStream::connect(address.socket)?;
    gate.set_nodelay(true)?;
    let writer = Arc::new(Mutex::new(gate.try_clone()?));
    let report =
        move |report: Report| _ = writer.lock().map(|mut gate| gate.write_all(&report.pack()));
    let for_signals = report.clone();
    let start = Start::of_this_process();
    let is_terminal = start.stdin_is_terminal;
    report(Report::Hello(Hello { token: address.token, start, stdout: Stdout::of_this_process() }));
    let grace = if address.program.is_some() { stdio::GRACE_OF_A_REAL_CLI } else { Duration::ZERO };
    stdio::watch_signals(grace, move |signal| for_signals(Report::Arrival(signal)))?;
    let for_servers = report.clone();
    let mut servers = Servers::new(move |number, line| for_servers(Report::Server(number, line)));
    // A host that has closed a pipe loses what is written to it, and the script goes on.
    let mut written = 0;
    loop {
        let (kind, payload) = next_message(&gate)?;
        match Order::unpack(kind, &payload).ok_or(io::ErrorKind::InvalidData)? {
            Order::Read if is_terminal => {}
            Order::Read => {
                let report = report.clone();
                stdio::watch_stdin(move |bytes| report(Report::Arrival(bytes)))?
            }
            Order::Stdout(bytes) => {
                // In pieces, so that the gate learns how far a long line has got.
                for piece in bytes.chunks(64 << 10) {
                    report(Report::Writing(written + piece.len() as u64));
                    match io::stdout().write_all(piece).and_then(|()| io::stdout().flush()) {
                        Ok(()) => written += piece.len() as u64,
                        Err(_) => report(Report::Lost(written)),
                    }
                }
            }
            Order::Stderr(bytes) => {
                report(Report::InStderr(true));
                let _ = io::stderr().write_all(bytes);
                report(Report::InStderr(false));
            }
            Order::Server(order) => servers.obey(order)?,
            Order::Pause(time) => pause(time),
            Order::Exit(status) => return Ok(status.into()),
        }
    }
}

fn pause(milliseconds: u16) {
    await_reader(io::stdout());
    thread::sleep(Duration::from_millis(milliseconds.into()));
}
