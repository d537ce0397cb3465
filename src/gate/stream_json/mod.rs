//! The stand-in for the `claude` CLI. A host may start it several times in one scenario; the
//! script goes to the process that got the latest prompt.

mod frames;
mod input;
mod output;
mod process;
pub(super) mod relay;

use std::{
    collections::BTreeMap,
    env, fs, io,
    net::{SocketAddr, TcpStream},
    path::Path,
    time::Duration,
};

use serde_json::{Value, json};

use self::{
    process::Process,
    relay::{ADDRESS_FILE, Address, Hello, tag},
};
use super::{
    link::Link,
    sandbox::Sandbox,
    scenario::AgentStep,
    stage::{Flow, Stage, StandIn, Stop, fail, skip},
    suite::Gate,
};
use crate::{Evidence, check::gate_rules::QUITS_EARLY};

/// Each sandbox links to this copy. A symbolic link would hide which sandbox it was started from.
pub(super) fn copy_binary(folder: &Path) -> io::Result<()> {
    fs::copy(env::current_exe()?, folder.join("stand-in")).map(drop)
}

pub(super) enum Message {
    Hello(Hello),
    /// Empty at the end of input.
    Stdin(Vec<u8>),
    Signal(u8),
    Gone,
}

#[derive(Default)]
pub(super) struct Cli {
    token: u64,
    processes: BTreeMap<usize, Process>,
    scripted: Option<usize>,
}

impl Cli {
    fn scripted(&self) -> Option<&Process> {
        self.processes.get(&self.scripted?)
    }
}

impl StandIn for Cli {
    type Message = Message;

    fn read(stream: &TcpStream, _: Duration, tell: &dyn Fn(Message) -> bool) {
        const LONGEST: u32 = 8 << 20;
        while let Ok((tag, payload)) = relay::unpack(stream, LONGEST) {
            let message = match tag {
                tag::HELLO => serde_json::from_slice(&payload).ok().map(Message::Hello),
                tag::STDIN => Some(Message::Stdin(payload)),
                tag::SIGNAL => payload.first().map(|number| Message::Signal(*number)),
                _ => None,
            };
            if !message.is_some_and(tell) {
                break;
            }
        }
        tell(Message::Gone);
    }

    fn install(
        gate: &Gate,
        sandbox: &mut Sandbox,
        socket: SocketAddr,
    ) -> io::Result<(Self, Value)> {
        let (bin, token) = (sandbox.path().join("bin"), super::random());
        let claude = bin.join("claude");
        fs::create_dir(&bin)?;
        fs::hard_link(gate.folder().join("stand-in"), &claude)?;
        fs::write(bin.join(ADDRESS_FILE), serde_json::to_vec(&Address { socket, token })?)?;
        sandbox.prepend("PATH", &bin, ":");
        sandbox.command.env("TURNSPEC_CLAUDE", &claude).env("CLAUDE_CODE_EXECUTABLE", &claude);
        if gate.preloads {
            fs::write(bin.join("redirect.cjs"), include_str!("preload/redirect.cjs"))?;
            fs::write(bin.join("sitecustomize.py"), include_str!("preload/sitecustomize.py"))?;
            sandbox.prepend(
                "NODE_OPTIONS",
                format!("--require {}", json!(bin.join("redirect.cjs").to_string_lossy())),
                " ",
            );
            sandbox.prepend("PYTHONPATH", &bin, ":");
        }
        let start = json!({ "op": "start", "protocol": gate.protocol, "executable": claude.to_string_lossy() });
        Ok((Self { token, processes: BTreeMap::new(), scripted: None }, start))
    }

    fn handle(&mut self, link: &Link, message: Message, stage: &mut Stage) -> Flow {
        let number = self.processes.len();
        let is_scripted = match (message, self.processes.get_mut(&link.id)) {
            (Message::Hello(hello), None) if hello.token == self.token => {
                stage.spend(1 << 20)?;
                let process = self.processes.entry(link.id).or_insert(Process::new(
                    number,
                    link.clone(),
                    &hello,
                ));
                process.begin(stage)?
            }
            (Message::Stdin(bytes), Some(process)) => process.stdin(&bytes, stage)?,
            (Message::Signal(number), Some(process)) => process.killed(number, stage),
            (Message::Gone, Some(process)) => process.killed(9, stage),
            _ => {
                link.close();
                false
            }
        };
        if is_scripted {
            self.scripted = Some(link.id);
        }
        stage.transcript.current = self.scripted().map_or(0, |process| process.number);
        Ok(())
    }

    fn perform(&mut self, step: &AgentStep, stage: &mut Stage) -> Flow {
        match self.scripted.and_then(|id| self.processes.get_mut(&id)) {
            Some(process) => process.perform(step, stage),
            None => Err(Stop::Broken(
                "the scenario has the agent write before the user has sent anything".to_owned(),
            )),
        }
    }

    fn settle(&mut self, is_script_over: bool, stage: &mut Stage) -> Flow {
        let scripted = self.scripted.filter(|_| !is_script_over);
        self.processes
            .iter_mut()
            .try_for_each(|(id, process)| process.settle(scripted == Some(*id), stage))
    }

    fn is_heard(&self) -> bool {
        true
    }

    fn is_owed(&self, pattern: &Value) -> Flow<bool> {
        match self.scripted().filter(|process| !process.reads_input()) {
            None => Ok(true),
            Some(process) if *pattern == Self::interrupt() && process.has_ended => {
                skip("interrupt", "the host interrupts by ending the process")
            }
            Some(process) if !process.flags.takes_prompts => {
                skip("ask", "the host closes stdin after its prompt, so it cannot be asked")
            }
            Some(_) => fail(
                &QUITS_EARLY,
                Evidence::Wire,
                format!("awaited {pattern}, but the host closed the agent's input"),
            ),
        }
    }

    fn answered(frame: &Value) -> Option<(&Value, &Value)> {
        Some((frame.get("response")?.get("request_id")?, &frame["type"]))
    }

    fn is_drained(&self) -> bool {
        self.processes.values().all(|process| !process.reads_input())
    }

    fn interrupt() -> Value {
        json!({ "type": "control_request", "request": { "subtype": "interrupt" } })
    }
}
