//! Runs the MCP servers that a host has configured on stdio. They end when this is dropped.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
};

use serde_json::Value;

use crate::{agent::cli::ServerOrder, wire::json::strings};

pub(crate) struct Servers<T> {
    running: HashMap<usize, Running>,
    /// Takes each line of a server's, and then `None`.
    tell: T,
}

struct Running {
    child: Child,
    stdin: mpsc::Sender<Value>,
}

impl<T: Fn(usize, Option<Vec<u8>>) + Clone + Send + 'static> Servers<T> {
    pub(crate) fn new(tell: T) -> Self {
        Self { running: HashMap::new(), tell }
    }

    pub(crate) fn obey(&mut self, order: ServerOrder) -> io::Result<()> {
        match order {
            ServerOrder::Start(number, config) => return self.start(number, &config),
            ServerOrder::Write(number, message) => {
                if let Some(server) = self.running.get(&number) {
                    let _ = server.stdin.send(message);
                }
            }
            ServerOrder::Stop(number) => {
                self.running.remove(&number);
            }
        }
        Ok(())
    }

    fn start(&mut self, number: usize, config: &Value) -> io::Result<()> {
        let variables = config["env"].as_object().into_iter().flatten();
        let mut command = Command::new(config["command"].as_str().unwrap_or_default());
        command
            .args(strings(&config["args"]))
            .envs(variables.filter_map(|(name, value)| Some((name, value.as_str()?))));
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok();
        let (stdin, stdout) =
            child.as_mut().map_or((None, None), |child| (child.stdin.take(), child.stdout.take()));
        let (sender, messages) = mpsc::channel::<Value>();
        let tell = self.tell.clone();
        self.running.extend(child.map(|child| (number, Running { child, stdin: sender })));
        if let Some(mut stdin) = stdin {
            let write = move || {
                messages
                    .into_iter()
                    .try_for_each(|message| stdin.write_all(format!("{message}\n").as_bytes()))
            };
            thread::Builder::new().spawn(write)?;
        }
        let read = move || {
            if let Some(stdout) = stdout {
                for line in BufReader::new(stdout).split(b'\n').map_while(Result::ok) {
                    tell(number, Some(line));
                }
            }
            tell(number, None);
        };
        thread::Builder::new().spawn(read).map(drop)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
