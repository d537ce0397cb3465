//! Runs another program in the agent's seat, such as the real CLI, with a Messages API of its own on
//! loopback. It gets a dummy key and a private home, and its whole process group ends with it.

use std::{
    collections::HashMap,
    env,
    ffi::OsString,
    fs,
    io::{self, Read, Write},
    net::SocketAddr,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid,
};
use serde::{Deserialize, Serialize};

use super::{
    connection::Connection,
    environment::{DUMMY_KEY, is_credential, offer_api},
    http::{self, Arrival, RequestReader},
    listener::Listener,
    messages::{self, Asked},
    pipe::{UntilExit, each_line},
};
use crate::{
    agent::cli::remote::{Event, Order, SLEEP_PREFIX},
    files,
};

const PATIENCE: Duration = Duration::from_secs(30);
/// A longer line arrives in pieces, which do not parse.
const LONGEST_LINE: u64 = 64 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Program {
    /// With an absolute path first.
    command: Vec<String>,
}

/// How a host has started `claude`.
pub(crate) struct Invocation<'a> {
    pub argv: &'a [String],
    pub env: &'a [(String, String)],
    pub cwd: &'a Path,
    /// Takes the place of a home, unless the environment is one of turnspec's.
    pub home: &'a Path,
}

pub(crate) struct Running {
    child: Child,
    stdin: Option<mpsc::Sender<Vec<u8>>>,
    /// Those that wait for the model.
    connections: Arc<Mutex<HashMap<usize, Connection>>>,
    _api: Listener,
    scratch: Option<PathBuf>,
}

impl Program {
    /// A name without a slash is looked for on `PATH`.
    pub(crate) fn find(command: &[OsString]) -> Result<Self, String> {
        let mut command: Vec<_> =
            command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let name = command.first().ok_or("no agent is named")?.clone();
        let folders = env::var_os("PATH").filter(|_| !name.contains('/')).unwrap_or_default();
        let on_path =
            env::split_paths(&folders).map(|folder| folder.join(&name)).find(|path| path.is_file());
        let path = std::path::absolute(on_path.unwrap_or(name.clone().into()))
            .map_err(|error| format!("`{name}`: {error}"))?;
        match fs::metadata(&path) {
            Err(_) => return Err(format!("the agent `{name}` does not exist")),
            Ok(file) if !file.is_file() || file.permissions().mode() & 0o111 == 0 => {
                return Err(format!("the agent `{name}` is not executable"));
            }
            Ok(_) => command[0] = path.to_string_lossy().into(),
        }
        // It starts in another folder, so a script that it names must not be relative.
        for word in command.iter_mut().skip(1).filter(|word| Path::new(word).is_file()) {
            *word = std::path::absolute(&word)
                .map_or(word.clone(), |path| path.to_string_lossy().into());
        }
        Ok(Self { command })
    }

    /// Gives it one prompt, and ends it as soon as it asks the model.
    pub(crate) fn prove_that_it_calls(&self) -> Result<(), String> {
        let name = &self.command[0];
        let folder = tempfile::Builder::new()
            .prefix("turnspec-")
            .tempdir()
            .map_err(|error| error.to_string())?;
        let argv = ["-p".to_owned(), "Hi".to_owned()];
        let env = [("PATH".to_owned(), env::var("PATH").unwrap_or_default())];
        let (sender, events) = mpsc::sync_channel(16);
        let invocation =
            Invocation { argv: &argv, env: &env, cwd: folder.path(), home: folder.path() };
        let mut running = self
            .start(&invocation, None, move |event| sender.send(event).is_ok())
            .map_err(|error| error.to_string())?;
        running.obey(Order::CloseStdin).map_err(|error| error.to_string())?;
        let deadline = std::time::Instant::now() + PATIENCE;
        let mut last_words = String::new();
        let end = loop {
            match events.recv_timeout(deadline.saturating_duration_since(std::time::Instant::now()))
            {
                Ok(Event::Request { .. }) => return Ok(()),
                Ok(Event::Stderr(line)) => last_words = format!("; it last wrote: {line}"),
                Ok(Event::Exited(status)) => break format!("it exited with status {status}"),
                Ok(_) if std::time::Instant::now() < deadline => {}
                _ => break format!("it was given {PATIENCE:?}"),
            }
        };
        Err(format!(
            "`{name} -p Hi` never called the Messages API at $ANTHROPIC_BASE_URL: {end}{last_words}"
        ))
    }

    pub(crate) fn command(&self, invocation: &Invocation<'_>, api: SocketAddr) -> Command {
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .args(invocation.argv)
            .current_dir(invocation.cwd)
            .env_clear();
        // Bun's options would apply to the CLI itself, which is built with it.
        let is_kept = |name: &str| {
            name.ends_with("_MODEL") || !(is_credential(name) || name == "BUN_OPTIONS")
        };
        command.envs(invocation.env.iter().filter(|(name, _)| is_kept(name)).cloned());
        let has = |wanted: &str| invocation.env.iter().any(|(name, _)| name == wanted);
        if !["TURNSPEC_CLAUDE", "HOME", "CLAUDE_CONFIG_DIR"].into_iter().all(has) {
            command
                .env("HOME", invocation.home)
                .env("CLAUDE_CONFIG_DIR", invocation.home.join("config"));
            for (name, _) in invocation.env.iter().filter(|(name, _)| name.starts_with("XDG_")) {
                command.env_remove(name);
            }
        }
        command
            .env("ANTHROPIC_API_KEY", DUMMY_KEY)
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        offer_api(&mut command, api);
        command
    }

    /// Becomes the program, for a probe such as `--version`. Returns only if that fails.
    pub(crate) fn exec(&self, invocation: &Invocation<'_>) -> io::Error {
        // Nothing can listen on port 0.
        self.command(invocation, ([127, 0, 0, 1], 0).into()).exec()
    }

    /// `scratch` is where calls are staged, if they are. `tell` returns whether anyone is still listening.
    pub(crate) fn start(
        &self,
        invocation: &Invocation<'_>,
        scratch: Option<&Path>,
        tell: impl Fn(Event) -> bool + Clone + Send + 'static,
    ) -> io::Result<Running> {
        let connections = Arc::default();
        let api = listen(Arc::clone(&connections), tell.clone())?;
        let mut command = self.command(invocation, api.address);
        if let Some(folder) = scratch {
            let path = invocation
                .env
                .iter()
                .find(|(name, _)| name == "PATH")
                .map_or("/usr/bin:/bin", |(_, path)| path);
            command.env("PATH", format!("{}:{path}", set_stage(folder)?.display()));
        }
        command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| {
            io::Error::other(format!("cannot start `{}`: {error}", self.command[0]))
        })?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("the agent has no pipes"));
        };
        let (input, chunks) = mpsc::channel::<Vec<u8>>();
        let pid = Pid::from_child(&child);
        let running = Running {
            child,
            stdin: Some(input),
            connections,
            _api: api,
            scratch: scratch.map(Path::to_owned),
        };
        thread::Builder::new()
            .spawn(move || chunks.into_iter().try_for_each(|bytes| stdin.write_all(&bytes)))?;
        let (exit, while_alive) = io::pipe()?;
        let stderr_line =
            |line: Vec<u8>| Event::Stderr(String::from_utf8_lossy(line.trim_ascii_end()).into());
        let readers = [
            read_lines(UntilExit::new(stdout, exit.try_clone()?), Event::Stdout, tell.clone())?,
            read_lines(UntilExit::new(stderr, exit), stderr_line, tell.clone())?,
        ];
        thread::Builder::new().spawn(move || {
            // It is not reaped yet, so its id stays ours until the group has been killed.
            let ended = rustix::io::retry_on_intr(|| {
                waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)
            });
            drop(while_alive);
            for reader in readers {
                let _ = reader.join();
            }
            let status = ended.ok().flatten().and_then(|status| {
                status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal))
            });
            tell(Event::Exited(status.map_or(u8::MAX, |status| status as u8)))
        })?;
        Ok(running)
    }
}

fn listen(
    connections: Arc<Mutex<HashMap<usize, Connection>>>,
    tell: impl Fn(Event) -> bool + Send + 'static,
) -> io::Result<Listener> {
    Listener::start(0, RequestReader::new(PATIENCE), move |connection, arrival| {
        let id = connection.id;
        let Arrival::Request(request) = arrival else {
            let was_waiting = connections.lock().is_ok_and(|mut all| all.remove(&id).is_some());
            connection.close();
            if was_waiting {
                tell(Event::Hangup(id));
            }
            return;
        };
        match messages::take(&request, connection) {
            Asked::Message(body) => {
                let _ = connections.lock().map(|mut all| all.insert(id, connection.clone()));
                tell(Event::Request {
                    id,
                    agent: request.header("x-claude-code-agent-id").next().map(str::to_owned),
                    body,
                });
            }
            Asked::Served => {}
            Asked::Other => {
                connection.write(http::error_response(
                    404,
                    "not_found_error",
                    "turnspec lacks this route.",
                ));
                connection.close();
            }
        }
    })
}

fn read_lines(
    pipe: impl Read + Send + 'static,
    event: fn(Vec<u8>) -> Event,
    tell: impl Fn(Event) -> bool + Send + 'static,
) -> io::Result<thread::JoinHandle<()>> {
    thread::Builder::new().spawn(move || each_line(pipe, LONGEST_LINE, |line| tell(event(line))))
}

/// Makes the folders for staged calls. Returns the one with the `sleep` that waits to be woken.
fn set_stage(folder: &Path) -> io::Result<PathBuf> {
    for name in ["open", "closed", "bin", "sleeping"] {
        fs::create_dir_all(folder.join(name))?;
    }
    let script = format!(
        r#"#!/bin/sh
case $1 in {SLEEP_PREFIX}*) ;; *) command -p sleep "$@"; exit ;; esac
token="${{0%/bin/sleep}}/sleeping/${{1#{SLEEP_PREFIX}}}"
: >"$token"
while [ -e "$token" ]; do command -p sleep 0.02; done
"#
    );
    fs::write(folder.join("bin/sleep"), script)?;
    fs::set_permissions(folder.join("bin/sleep"), fs::Permissions::from_mode(0o755))?;
    Ok(folder.join("bin"))
}

impl Running {
    pub(crate) fn obey(&mut self, order: Order) -> io::Result<()> {
        match order {
            Order::Stdin(bytes) => {
                if let Some(stdin) = &self.stdin {
                    let _ = stdin.send(bytes);
                }
            }
            Order::CloseStdin => self.stdin = None,
            Order::Signal(number) => {
                if let Some(signal) = Signal::from_named_raw(number.into()) {
                    let _ = kill_process(Pid::from_child(&self.child), signal);
                }
            }
            Order::Reply(id, reply) => {
                let connection = self.connections.lock().ok().and_then(|all| all.get(&id).cloned());
                if let Some(connection) = connection {
                    messages::write(&connection, reply);
                }
            }
            Order::Wake(number) => {
                if let Some(folder) = &self.scratch {
                    fs::remove_file(folder.join(format!("sleeping/{number}")))?;
                }
            }
            Order::WriteFile(path, bytes) => files::replace_in_folder(&path, &bytes)?,
        }
        Ok(())
    }

    /// The numbers of the staged commands that sleep.
    pub(crate) fn sleepers(&self) -> Vec<usize> {
        let files = self
            .scratch
            .iter()
            .flat_map(|folder| fs::read_dir(folder.join("sleeping")))
            .flatten()
            .flatten();
        files.filter_map(|file| file.file_name().to_str()?.parse().ok()).collect()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}
