//! The `claude` CLI as a state machine.
//!
//! An [`Agent`] takes each [`Input`], and returns the [`Output`]s that follow from it. There are two: the
//! [`Model`] of the CLI, and the [`playback`] of a script's frames. The [`Driver`] runs either. When
//! [`Model::model_request`] is set, the language model is awaited, and at [`Model::next_timer`] something is due.
//!
//! An input only changes state: a prompt joins the [`queue`], an answer settles a request, an
//! interrupt marks the turn as stopping. Then everything that can move does so, a step at a time,
//! until nothing can. That is why frames that a host writes at once act together, as they do in the
//! real CLI.
//!
//! A [`turn`] runs a [`thread`]: the loop of a [`message`] from the model and its [`call`]s. Slow
//! calls are [`tasks`], which can outlive the turn, and a [`subagent`] is a task with its own thread.

mod call;
mod catalogue;
mod checkpoints;
mod context;
mod control;
mod driver;
mod early_exit;
mod edits;
mod flags;
mod hooks;
mod interface;
mod launch;
mod literal;
mod mcp;
mod members;
mod message;
mod model_status;
mod outbox;
mod permissions;
mod playback;
mod queries;
mod queue;
pub(crate) mod remote;
mod requests;
mod result;
mod resume;
mod settings;
mod slash;
mod speaker;
mod status;
mod stdin;
mod stop;
mod subagent;
mod tasks;
mod thread;
mod tool_result;
mod transcript;
mod turn;
mod usage;

use super::model::ModelRequest;
pub(crate) use driver::{Driver, Effect, HALF, Tampering, kind_of};
use interface::Output;
pub(crate) use interface::{Fact, FileChange, Input, PromptId, ServerOrder, Setup};
pub(crate) use requests::is_permission;
pub(crate) use status::{PromptRoute, Readiness, Status};
pub(crate) use transcript::{Sessions, SessionsInMemory};

use self::{
    context::Context,
    launch::Launch,
    outbox::{Outbox, State},
    queue::Queue,
    result::TurnResult,
    stdin::Stdin,
    stop::Stop,
    subagent::Subagent,
    turn::{CliTurn, Progress},
};
use super::Millis;
use crate::Outcome;

const SIGINT: u8 = 2;

trait Agent: Send {
    fn on(&mut self, now: Millis, input: Input<'_>) -> Vec<Output>;

    fn status(&self) -> &dyn Status;
}

struct Model {
    cx: Context,
    life: Life,
    stdin: Stdin,
    queue: Queue,
    turn: Option<CliTurn>,
    subagents: Vec<Subagent>,
    /// Results that wait for a subagent in the background, since no prompt can follow them.
    held: Vec<TurnResult>,
    /// The host has ended the session, so what waits is dropped once the turn has stopped.
    discards_queue: bool,
    /// Its last turn was not stopped, so it has gone on to wait for what that turn left running.
    awaits_background: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Serving,
    /// It exits when the running turn has stopped: with this status, or else the usual one.
    Leaving(Option<u8>),
    Ended,
}

impl Agent for Model {
    fn on(&mut self, now: Millis, input: Input<'_>) -> Vec<Output> {
        if self.pass_time(now) {
            self.take(input);
        }
        while !self.has_ended() && (self.work() || self.begin_turn() || self.rest(true)) {}
        self.cx.out.take()
    }

    fn status(&self) -> &dyn Status {
        self
    }
}

impl Model {
    /// A command line that is refused, or that only asks for the version, ends it at once.
    fn new(setup: Setup, sessions: &dyn Sessions, now: Millis) -> Self {
        let mut out = Outbox::new(&setup, now);
        let launch = Launch::of(&setup, sessions, &mut out);
        let mut model = Self {
            life: Life::Serving,
            stdin: Stdin::Closed,
            queue: Queue::default(),
            turn: None,
            subagents: Vec::new(),
            held: Vec::new(),
            discards_queue: false,
            awaits_background: false,
            cx: Context::new(setup, out),
        };
        match launch {
            Ok(launch) => {
                model.cx.adopt(launch);
                model.report_unfinished_tasks();
                model.open_stdin();
            }
            Err(early_exit) => model.exit_early(early_exit),
        }
        model
    }

    /// Each gets a turn with an empty result, before any prompt does.
    fn report_unfinished_tasks(&mut self) {
        let out = &mut self.cx.out;
        for (task, call) in std::mem::take(&mut out.transcript.unfinished) {
            let noted = out.transcript.note_end_of_task(task.as_str().unwrap_or_default());
            out.change(noted);
            let fields = serde_json::json!({
                "task_id": task, "tool_use_id": call, "status": "stopped", "reason": "unfinished_at_resume", "output_file": "",
                "summary": "The command was still running when the session's last process ended.",
            });
            out.system("task_notification", fields);
            self.queue.leftovers += 1;
        }
    }

    /// Returns whether it is still there to take an input.
    fn pass_time(&mut self, now: Millis) -> bool {
        self.cx.out.now = now.max(self.cx.out.now);
        !self.has_ended()
    }

    fn take(&mut self, input: Input<'_>) {
        match input {
            Input::Stdin(bytes) => self.read(bytes),
            Input::StdinClosed => self.end_of_input(),
            Input::Signal(SIGINT) if self.life == Life::Serving => self.leave(Some(0)),
            Input::Signal(number) => self.die(128u8.saturating_add(number), Outcome::Interrupted),
            Input::Crash(status) => self.die(status, Outcome::Failed),
            Input::Model(step) => {
                if let Some(turn) = &mut self.turn {
                    turn.feed(&step, &mut self.cx);
                }
            }
            Input::Literal(frame) => literal::write(
                frame,
                self.turn.as_ref().map(CliTurn::names).unwrap_or_default(),
                &mut self.cx,
            ),
            Input::Hook(event, fields) => self.cx.notify_hooks(event, "", fields),
            Input::Server(number, line) => {
                let cx = &mut self.cx;
                cx.servers.take(number, line, &cx.setup.cwd, &mut cx.requests, &mut cx.out)
            }
            Input::Time
            | Input::Remote(_)
            | Input::TakeUp(_)
            | Input::Release(_)
            | Input::EndOfScript => {}
        }
    }

    /// Moves each part that is at work by one step, and returns whether any did.
    fn work(&mut self) -> bool {
        let moved = [
            self.stop_waiting_for_stdin(),
            self.cx.servers.step(&mut self.cx.requests, &mut self.cx.out),
            self.cx.poll_notified_hooks(),
            self.step_tasks(),
            self.step_turn(),
        ];
        let [.., is_turn_moving] = moved;
        let have_subagents_moved = self.step_subagents(is_turn_moving);
        if let Some(error) = self.cx.fatal_error.take() {
            self.cx.out.push(Output::Stderr(format!("Error: {error}")));
            self.die(1, Outcome::Failed);
        }
        moved.contains(&true) || have_subagents_moved
    }

    fn step_tasks(&mut self) -> bool {
        let moved = self.cx.tasks.step(&mut self.cx.out);
        for news in self.cx.tasks.take_news() {
            self.queue.notify(news);
        }
        moved
    }

    fn step_subagents(&mut self, is_turn_moving: bool) -> bool {
        let moved = self
            .subagents
            .iter_mut()
            .fold(false, |any, subagent| subagent.step(is_turn_moving, &mut self.cx) | any);
        self.subagents.retain(|subagent| !subagent.is_done());
        let started = self.cx.tasks.take_briefs();
        let any_started = !started.is_empty();
        self.subagents.extend(started.into_iter().map(Subagent::new));
        moved || any_started
    }

    fn step_turn(&mut self) -> bool {
        let Some(turn) = &mut self.turn else { return false };
        let ending = match turn.step(&mut self.queue, &mut self.cx) {
            Progress::Blocked => return false,
            Progress::Moved => return true,
            Progress::Over(ending) => Some(ending),
            Progress::PutBack => None,
        };
        let must_hold = self.stdin.is_closed() && self.cx.tasks.has_background_agent();
        if let (Some(turn), Some(ending)) = (self.turn.take(), ending) {
            self.awaits_background = turn.thread.stop.is_none();
            turn.end(ending, &self.queue, &mut self.held, must_hold, &mut self.cx);
        }
        true
    }

    fn begin_turn(&mut self) -> bool {
        if self.turn.is_some() || self.life != Life::Serving {
            return false;
        }
        self.turn = self.queue.next_batch().map(CliTurn::new);
        self.turn.is_some()
    }

    /// With nothing to run, it goes idle, and exits if no more can come and it `may_exit`.
    fn rest(&mut self, may_exit: bool) -> bool {
        if self.turn.is_some() {
            return false;
        }
        for prompt in self.queue.withdraw(|_| self.discards_queue) {
            prompt.report("discarded", &mut self.cx.out);
        }
        let is_leaving = self.life != Life::Serving;
        if is_leaving && self.cx.tasks.stop_all(&mut self.cx.out) {
            return true;
        }
        if is_leaving || (self.queue.is_empty() && !self.cx.tasks.has_background_agent()) {
            for result in self.held.drain(..) {
                result.write(&mut self.cx);
            }
            self.cx.out.enter(State::Idle);
            let is_busy = self.cx.tasks.any_runs() || self.cx.servers.owe_a_reply();
            let is_spent = self.stdin.is_closed() && !is_busy && may_exit;
            match self.life {
                Life::Leaving(Some(status)) => self.exit(status),
                _ if is_leaving || is_spent => self.exit(self.cx.out.last_result_failed().into()),
                _ => {}
            }
        }
        false
    }

    fn leave(&mut self, status: Option<u8>) {
        self.life = Life::Leaving(status);
        if let Some(turn) = &mut self.turn {
            turn.stop(Stop::Interrupt);
        }
    }

    fn exit(&mut self, status: u8) {
        self.cx.out.write_mirror();
        self.cx.out.print_answer();
        self.die(status, Outcome::Interrupted);
    }

    /// Ends without another frame. Whatever has no result yet has this `outcome`.
    fn die(&mut self, status: u8, outcome: Outcome) {
        let running = self.turn.take().map(|turn| turn.prompts()).into_iter().flatten();
        let held = self.held.drain(..).flat_map(|result| result.prompts);
        let prompts: Vec<_> = held.chain(running).chain(self.queue.prompts()).collect();
        if !prompts.is_empty() {
            self.cx.out.tell(Fact::TurnEnded { prompts, outcome });
        }
        self.cx.out.push(Output::Exit(status));
        self.life = Life::Ended;
    }
}
