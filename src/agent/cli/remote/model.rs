//! Answers the program's requests to the Messages API: the main thread's with a script's steps, and a
//! subagent's with those of its call.

use std::collections::VecDeque;

use serde_json::json;

use super::{Order, Pace, Remote, staged};
use crate::agent::{
    Millis,
    cli::subagent::LATENCY,
    messages::{Reply, Request},
    model::{Content, Step, ToolUse},
};

/// One conversation with the model.
#[derive(Default)]
pub(super) struct Thread {
    /// The request that waits for its reply.
    pub pending: Option<Pending>,
    /// The model is silent until then.
    pub silent_until: Option<Millis>,
    /// The parts of a reply that are still to come, each with its request and its time.
    pub stalled: VecDeque<(usize, Millis, Reply)>,
    /// The step that ends its turn. The CLI may repeat the request before it gives up.
    pub last_word: Option<Step>,
    /// The model's last step ends its work: an error, or a message without calls.
    pub has_answered: bool,
}

pub(super) struct Pending {
    id: usize,
    pub request: Request,
    pub prompts: Vec<String>,
}

pub(super) struct Call {
    pub id: String,
    pub number: usize,
    /// The number of the subagent's call, if a subagent made this one.
    pub parent: Option<usize>,
    pub is_background: bool,
    /// When a staged command is to end its sleep, and whether it has begun that.
    pub wakes_at: Option<Millis>,
    pub has_begun: bool,
    pub subagent: Option<Subagent>,
}

pub(super) struct Subagent {
    prompt: String,
    /// The program's own name for it.
    name: Option<String>,
    steps: VecDeque<Step>,
    pub thread: Thread,
}

/// What is due at some time. A subagent goes by the number of its call.
#[derive(Clone, Copy)]
pub(super) enum Timer {
    Silence(Option<usize>),
    Stall(Option<usize>),
    Sleep(usize),
}

impl Thread {
    pub(super) fn hang_up(&mut self, id: usize) {
        if self.pending.take_if(|pending| pending.id == id).is_some() {
            self.silent_until = None;
        }
        self.stalled.retain(|(stalled, ..)| *stalled != id);
    }

    pub(super) fn hang_up_all(&mut self) {
        self.pending = None;
        self.silent_until = None;
        self.has_answered = false;
        self.stalled.clear();
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.pending.is_some() || !self.stalled.is_empty()
    }
}

impl Remote {
    pub(super) fn threads(&mut self) -> impl Iterator<Item = &mut Thread> {
        let subagents = self.calls.iter_mut().filter_map(|call| call.subagent.as_mut());
        subagents.map(|subagent| &mut subagent.thread).chain([&mut self.main])
    }

    fn subagent(&mut self, number: usize) -> Option<&mut Subagent> {
        self.calls.iter_mut().find(|call| call.number == number)?.subagent.as_mut()
    }

    fn thread(&mut self, subagent: Option<usize>) -> Option<&mut Thread> {
        match subagent {
            Some(number) => Some(&mut self.subagent(number)?.thread),
            None => Some(&mut self.main),
        }
    }

    pub(super) fn ask(&mut self, id: usize, agent: Option<String>, request: Request) {
        self.take_plain_text();
        let prompts = request.prompts();
        let is_its = |subagent: &Subagent| match &subagent.name {
            Some(_) => subagent.name == agent,
            None => prompts.first().is_some_and(|first| first.trim() == subagent.prompt.trim()),
        };
        let call = self
            .calls
            .iter()
            .find(|call| call.subagent.as_ref().is_some_and(is_its))
            .map(|call| call.number);
        // A side call, such as for a title, is no part of any turn.
        let is_aside = request.tools().next().is_none()
            && self.host.writes_frames
            && (self.turn.is_none() || !self.tools.is_empty());
        if call.is_none() && (is_aside || agent.is_some()) {
            let parts = request.reply(&self.new_id("msg"), &Step::text("OK."));
            return parts.into_iter().for_each(|(_, part)| self.order(Order::Reply(id, part)));
        }
        if call.is_none() && self.turn.is_some() {
            let folded = self.take_unannounced(|prompt| request.folds_in(prompt));
            self.turn.get_or_insert_default().extend(folded);
        }
        let Some(thread) = self.thread(call) else { return };
        thread.hang_up_all();
        thread.pending = Some(Pending { id, request, prompts });
        if let Some(step) = thread.last_word.clone() {
            return self.answer(call, step);
        }
        match call {
            Some(number) => {
                if let Some(subagent) = self.subagent(number) {
                    subagent.name.clone_from(&agent);
                }
                self.answer(call, Step::Wait(LATENCY));
            }
            None => {
                self.is_notified = false;
                // Without frames, this is all that shows the turn and the end of its calls.
                if !self.host.writes_frames {
                    self.calls.retain(|call| call.is_background);
                    if self.turn.is_none() {
                        self.begin_turn(&json!({}));
                    }
                }
            }
        }
    }

    fn play_subagent(&mut self, number: usize) {
        let is_asked = |subagent: &&mut Subagent| {
            subagent.thread.pending.is_some() && subagent.thread.silent_until.is_none()
        };
        while let Some(subagent) = self.subagent(number).filter(is_asked) {
            let step = subagent.steps.pop_front().unwrap_or_else(|| Step::text("OK."));
            self.answer(Some(number), step);
        }
    }

    pub(super) fn answer(&mut self, subagent: Option<usize>, mut step: Step) {
        let now = self.now;
        let Some(thread) = self.thread(subagent).filter(|thread| thread.pending.is_some()) else {
            return;
        };
        let has_call = step.has_call();
        match &mut step {
            Step::Wait(time) => return thread.silent_until = Some(now.saturating_add(*time)),
            // The program decides these by itself.
            Step::Compact(_) | Step::RateLimit(_) | Step::ServiceError { .. } => return,
            Step::Error { .. } | Step::Stop(_) => {
                thread.has_answered = true;
                thread.last_word = Some(step.clone())
            }
            Step::Retry { .. } => {}
            Step::Message(blocks) => {
                thread.has_answered = !has_call;
                for block in blocks {
                    if let Content::Tool(call) = &mut block.content {
                        self.make_call(call, subagent);
                    }
                }
            }
        }
        self.host.has_denied &= subagent.is_some();
        self.reply(subagent, &step);
    }

    fn new_id(&mut self, prefix: &str) -> String {
        self.numbered += 1;
        format!("{prefix}_{:016x}{:04}", self.seed, self.numbered)
    }

    fn reply(&mut self, subagent: Option<usize>, step: &Step) {
        let message = self.new_id("msg");
        let mut due = self.now;
        let Some(thread) = self.thread(subagent) else { return };
        let Some(Pending { id, request, .. }) = thread.pending.take() else { return };
        let mut at_once = Vec::new();
        for (pause, part) in request.reply(&message, step) {
            due = due.saturating_add(pause);
            match pause {
                0 => at_once.push(Order::Reply(id, part)),
                _ => thread.stalled.push_back((id, due, part)),
            }
        }
        for order in at_once {
            self.order(order);
        }
    }

    fn make_call(&mut self, call: &mut ToolUse, parent: Option<usize>) {
        let id = self.new_id("toolu");
        let number = self.numbered;
        if call.id.is_empty() {
            call.id = id;
        }
        let mut wakes_at = None;
        let subagent = call.reply.take().map(|steps| {
            let prompt = format!("Carry out task {number}.");
            crate::wire::json::fill(&mut call.input, json!({ "description": "Task", "prompt": prompt, "run_in_background": call.background }));
            let prompt = call.input["prompt"].as_str().unwrap_or_default().to_owned();
            Subagent { prompt, name: None, steps: steps.into(), thread: Thread::default() }
        });
        if let (Pace::Lockstep(folders), None) = (&self.pace, &subagent) {
            let mut stage = staged::stage(call, number, &folders.scratch);
            if call.name == "ExitPlanMode" {
                let pending = self.main.pending.as_ref();
                stage.file =
                    pending.and_then(|pending| staged::plan(call, &pending.request, folders));
                if stage.file.is_none() {
                    self.unstaged.push(call.id.clone());
                }
            }
            wakes_at = stage.sleeps.then(|| self.now.saturating_add(call.takes));
            if let Some((path, bytes)) = stage.file {
                self.order(Order::WriteFile(path, bytes));
            }
        }
        let is_background = call.input["run_in_background"] == true;
        self.calls.push(Call {
            id: call.id.clone(),
            number,
            parent,
            is_background,
            wakes_at,
            has_begun: false,
            subagent,
        });
    }

    pub(super) fn timers(&self) -> impl Iterator<Item = (Millis, Timer)> {
        let of_thread = |thread: &Thread, subagent| {
            let stall = thread.stalled.front().map(|(_, due, _)| (*due, Timer::Stall(subagent)));
            stall.into_iter().chain(thread.silent_until.map(|due| (due, Timer::Silence(subagent))))
        };
        let of_calls = self.calls.iter().flat_map(move |call| {
            let sleep = call
                .wakes_at
                .filter(|_| call.has_begun)
                .map(|due| (due, Timer::Sleep(call.number)));
            call.subagent
                .iter()
                .flat_map(move |subagent| of_thread(&subagent.thread, Some(call.number)))
                .chain(sleep)
        });
        of_calls.chain(of_thread(&self.main, None))
    }

    /// Fires the earliest that is due, and returns whether there was one.
    pub(super) fn fire_timer(&mut self) -> bool {
        let Some((_, timer)) =
            self.timers().filter(|(due, _)| *due <= self.now).min_by_key(|(due, _)| *due)
        else {
            return false;
        };
        match timer {
            Timer::Silence(subagent) => {
                if let Some(thread) = self.thread(subagent) {
                    thread.silent_until = None;
                }
                if let Some(number) = subagent {
                    self.play_subagent(number);
                }
            }
            Timer::Stall(subagent) => {
                let part = self.thread(subagent).and_then(|thread| thread.stalled.pop_front());
                if let Some((id, _, part)) = part {
                    self.order(Order::Reply(id, part));
                }
            }
            Timer::Sleep(number) => {
                for call in self.calls.iter_mut().filter(|call| call.number == number) {
                    call.wakes_at = None;
                }
                self.order(Order::Wake(number));
            }
        }
        true
    }
}
