//! A turn: from taking prompts off the queue to their result.

use serde_json::{Value, json};

use super::{
    ModelRequest, PromptId,
    context::Context,
    hooks::HookRun,
    members::{admit, names, owe_replay, remember, screen, uuids, write_init},
    queue::{Batch, Entry, Kind, Priority, Prompt, Queue},
    result::{Ending, TurnResult},
    stop::Stop,
    thread::{End, Phase, Thread},
};
use crate::{
    agent::{Millis, model::Step},
    wire::json::fill,
};

pub(super) struct CliTurn {
    /// Those that opened it, and then those that were folded in.
    members: Vec<Prompt>,
    openers: usize,
    /// Why it runs, unless that is an unmarked prompt.
    origin: Option<Value>,
    stage: Stage,
    pub thread: Thread,
    started: Millis,
    /// The first prompt that came during it, until that has had its chance to preempt it.
    follow_up: Option<PromptId>,
    /// The answer that the model has been told to repeat in the host's schema.
    restating: Option<String>,
    stop_hook_blocked: bool,
    /// Of several commands that end in a row, only the last does.
    asks_the_model: bool,
    /// How it ends, once its last hooks have answered.
    ending: Option<Ending>,
}

enum Stage {
    /// It has its prompts, and has written nothing. Whatever was read with them can still stop it.
    Dequeued {
        news: Option<String>,
    },
    /// `UserPromptSubmit` hooks.
    Screening(HookRun),
    Running,
    /// Between two rounds, what has come in the meantime meets `UserPromptSubmit` hooks, one after the other.
    Folding {
        entries: Vec<Entry>,
        screened: usize,
        hooks: HookRun,
    },
    /// It has its answer, and `Stop` hooks are running. It completes whatever happens now.
    Finishing {
        hooks: HookRun,
        until: Millis,
    },
}

pub(super) enum Progress {
    Blocked,
    Moved,
    Over(Ending),
    /// Its prompts are in the queue again, and it gets no result.
    PutBack,
}

impl CliTurn {
    pub(super) fn new(batch: Batch) -> Self {
        let asks_the_model = !matches!(batch, Batch::News { is_last: false, .. });
        let (members, origin, news) = match batch {
            Batch::Prompts(prompts) => {
                let origin = prompts.last().and_then(|prompt| prompt.origin.clone());
                (prompts, origin, None)
            }
            Batch::News { news, .. } => (Vec::new(), Some(news.origin()), Some(news.prompt())),
            Batch::Leftover => (Vec::new(), Some(json!({ "kind": "task-notification" })), None),
        };
        Self {
            openers: members.len(),
            members,
            origin,
            stage: Stage::Dequeued { news },
            thread: Thread::default(),
            started: 0,
            follow_up: None,
            restating: None,
            stop_hook_blocked: false,
            asks_the_model,
            ending: None,
        }
    }

    pub(super) fn prompts(&self) -> Vec<PromptId> {
        let folding =
            if let Stage::Folding { entries, .. } = &self.stage { &entries[..] } else { &[] };
        self.members
            .iter()
            .chain(folding.iter().filter_map(Entry::prompt))
            .map(|prompt| prompt.id)
            .collect()
    }

    fn uuids(&self) -> Vec<&str> {
        uuids(&self.members)
    }

    /// Its prompts' uuids, if it has not yet begun.
    pub(super) fn unstarted(&self) -> Vec<&str> {
        if matches!(self.stage, Stage::Dequeued { .. }) { self.uuids() } else { Vec::new() }
    }

    pub(super) fn names(&self) -> Value {
        names(&self.members, self.openers)
    }

    pub(super) fn stop(&mut self, stop: Stop) {
        self.thread.stop.get_or_insert(stop);
    }

    /// Takes note of a prompt that is about to be queued behind it.
    pub(super) fn meet(&mut self, prompt: &mut Prompt, cx: &mut Context) {
        if prompt.priority != Priority::Now {
            self.follow_up = self.follow_up.or((!cx.is_in_burst).then_some(prompt.id));
            return;
        }
        let can_move =
            |id: &String| cx.tasks.get(id).is_some_and(|task| task.is_announced && task.can_move());
        let movable = self
            .thread
            .awaited_tasks()
            .filter(|tasks| !tasks.is_empty() && tasks.iter().all(can_move));
        // For a person, work that can move makes way, and the message joins the turn.
        match movable.filter(|_| prompt.is_human() && self.thread.stop.is_none()) {
            Some(tasks) => {
                for id in tasks.iter() {
                    cx.tasks.move_to_background(id, &mut cx.out);
                }
                prompt.priority = Priority::Next;
            }
            None => self.stop(Stop::Urgent { is_human: prompt.is_human() }),
        }
    }

    pub(super) fn model_request<'a>(&'a self, cx: &'a Context) -> Option<ModelRequest<'a>> {
        let restate = self.restating.as_deref().zip(cx.options.schema.as_ref());
        matches!(self.thread.phase, Phase::Asking).then_some(ModelRequest {
            prompts: &cx.prompts,
            cleared: cx.cleared,
            restate,
            was_denied: self.thread.record.was_denied,
        })
    }

    pub(super) fn feed(&mut self, step: &Step, cx: &mut Context) {
        self.thread.feed(step, cx);
    }

    pub(super) fn next_timer(&self) -> Option<Millis> {
        match &self.stage {
            Stage::Screening(hooks) | Stage::Folding { hooks, .. } => hooks.next_timer(),
            Stage::Finishing { hooks, until } => hooks.next_timer().or(Some(*until)),
            _ => self.thread.next_timer(),
        }
    }

    pub(super) fn step(&mut self, queue: &mut Queue, cx: &mut Context) -> Progress {
        if cx.awaits_hooks(self.thread.stop.is_some()) {
            return Progress::Blocked;
        } else if let Some(ending) = self.ending.take() {
            return Progress::Over(ending);
        }
        match self.advance(queue, cx) {
            Progress::Over(ending) if cx.awaits_hooks(false) => {
                self.ending = Some(ending);
                Progress::Moved
            }
            progress => progress,
        }
    }

    fn advance(&mut self, queue: &mut Queue, cx: &mut Context) -> Progress {
        let stop = self.thread.stop;
        match &mut self.stage {
            Stage::Dequeued { .. } if stop.is_none() && !cx.servers.are_ready() => {
                Progress::Blocked
            }
            Stage::Dequeued { news } => {
                let news = news.take();
                self.begin(news, cx)
            }
            Stage::Screening(hooks) => match (cx.poll_hooks(hooks), stop) {
                (None, None) => Progress::Blocked,
                // No model has seen its prompts, so they are still owed a turn.
                (None, Some(Stop::Urgent { .. })) if !self.members.is_empty() => {
                    cx.cancel_hooks(hooks);
                    write_init(&self.members, json!({}), cx);
                    queue.put_back(std::mem::take(&mut self.members));
                    Progress::PutBack
                }
                (verdict, _) => {
                    cx.cancel_hooks(hooks);
                    let ends_turn = verdict.as_ref().is_some_and(|verdict| verdict.ends_turn);
                    let block =
                        verdict.and_then(|verdict| verdict.block).or(ends_turn.then(String::new));
                    let block = block
                        .map(|reason| format!("A UserPromptSubmit hook blocked this: {reason}"));
                    self.open(block.or((!self.asks_the_model).then(String::new)), cx)
                }
            },
            Stage::Running => self.run(queue, cx),
            Stage::Folding { entries, screened, hooks } => {
                if stop.is_some() {
                    cx.cancel_hooks(hooks);
                } else if cx.poll_hooks(hooks).is_none() {
                    return Progress::Blocked;
                } else if let Some(entry) = entries.get(*screened) {
                    let text = match entry {
                        Entry::Prompt(prompt) => prompt.text.clone(),
                        Entry::News(news) => news.prompt(),
                    };
                    *hooks = screen(&text, cx);
                    *screened += 1;
                    return Progress::Moved;
                }
                let entries = std::mem::take(entries);
                self.fold(entries, cx);
                Progress::Moved
            }
            Stage::Finishing { hooks, until } => {
                if stop.is_some() {
                    cx.cancel_hooks(hooks);
                }
                match cx.poll_hooks(hooks).map(|verdict| verdict.block) {
                    Some(Some(reason)) if stop.is_none() => {
                        self.thread.nudge(&format!("Stop hook feedback:\n{reason}"), cx);
                        self.stage = Stage::Running;
                        self.stop_hook_blocked = true;
                        Progress::Moved
                    }
                    Some(_) if cx.out.now >= *until => Progress::Over(Ending::Model(End::Answered)),
                    _ => Progress::Blocked,
                }
            }
        }
    }

    fn begin(&mut self, news: Option<String>, cx: &mut Context) -> Progress {
        self.started = cx.out.now;
        cx.out.wake();
        // A merge goes by its last prompt, and the others are done with at once.
        for prompt in self.members.iter().rev().skip(1).rev() {
            owe_replay(prompt, cx);
            cx.out.write_owed_replays();
        }
        for prompt in &self.members {
            prompt.report("started", &mut cx.out);
        }
        let Some(first) = self.members.first() else {
            let Some(news) = news else { return self.open(Some(String::new()), cx) };
            self.stage = Stage::Screening(screen(&news, cx));
            cx.out
                .record(&json!({ "type": "user", "message": { "role": "user", "content": news } }));
            if self.asks_the_model {
                cx.prompts.push(news);
            }
            return Progress::Moved;
        };
        match &first.kind {
            Kind::Query => {
                let texts: Vec<_> = self.members.iter().map(|prompt| &*prompt.text).collect();
                self.stage = Stage::Screening(screen(&texts.join("\n"), cx));
                Progress::Moved
            }
            Kind::Context => self.open(Some(String::new()), cx),
            Kind::Local(command) => {
                let command = command.clone();
                command.prepare(first.uuid.as_deref(), cx);
                write_init(&self.members, json!({}), cx);
                let answer = command.answer(cx);
                for prompt in &self.members {
                    owe_replay(prompt, cx);
                }
                Progress::Over(Ending::Local(answer))
            }
        }
    }

    /// Writes its `init`, and turns to the model unless it has its `answer` already.
    fn open(&mut self, answer: Option<String>, cx: &mut Context) -> Progress {
        write_init(&self.members, json!({}), cx);
        for news in std::mem::take(&mut cx.tasks.quiet_news).iter().filter(|_| cx.options.replays) {
            cx.out.owe_replay(news.replay());
            cx.out.write_owed_replays();
        }
        for prompt in &self.members {
            remember(prompt, cx);
        }
        if let Some(prompt) = self.members.last() {
            owe_replay(prompt, cx);
        }
        if let Some(text) = answer {
            return Progress::Over(Ending::Local(text));
        }
        self.stage = Stage::Running;
        self.thread.names = self.names();
        self.thread.ask(cx);
        Progress::Moved
    }

    fn run(&mut self, queue: &mut Queue, cx: &mut Context) -> Progress {
        self.preempt(queue, cx);
        match self.thread.phase {
            Phase::Ready
                if cx.options.max_turns.is_some_and(|most| self.thread.record.rounds >= most) =>
            {
                return Progress::Over(Ending::Model(End::MaxTurns));
            }
            Phase::Ready
                if self.thread.stop.is_none()
                    && self.thread.record.stop_reason == Some("tool_use") =>
            {
                let entries = queue.fold(self.members.len());
                self.stage = Stage::Folding { entries, screened: 0, hooks: HookRun::default() };
            }
            Phase::Ready => self.thread.ask(cx),
            Phase::Over(End::Answered) => self.finish(cx),
            Phase::Over(end) => return Progress::Over(Ending::Model(end)),
            _ => return if self.thread.step(cx) { Progress::Moved } else { Progress::Blocked },
        }
        Progress::Moved
    }

    /// The notice's contract: a plain follow-up, which would run next, stops a turn that has shown no
    /// text. The host must have declared that it can take this, and it happens once in a burst.
    fn preempt(&mut self, queue: &Queue, cx: &mut Context) {
        let Some(follow_up) = self.follow_up.take() else { return };
        let is_plain = |prompt: &&Prompt| {
            prompt.id == follow_up
                && prompt.priority == Priority::Next
                && matches!(prompt.kind, Kind::Query)
        };
        if let Some(uuid) =
            queue.next_prompt().filter(is_plain).and_then(|prompt| prompt.uuid.as_ref())
            && cx.setup.preempts
            && cx.options.declared_preempt
            && self.thread.stop.is_none()
            && !self.thread.has_shown_text()
        {
            let notice = json!({
                "reason": "rapid_followup", "preempted_by_uuid": uuid, "preempted_message_uuids": self.uuids(),
            });
            cx.out.system("turn_preempted", notice);
            cx.is_in_burst = true;
            self.stop(Stop::Preempt);
        }
    }

    fn fold(&mut self, entries: Vec<Entry>, cx: &mut Context) {
        let earlier = self.members.len();
        for entry in entries {
            match entry {
                Entry::Prompt(prompt) => {
                    admit(&prompt, cx);
                    self.members.push(prompt);
                }
                Entry::News(news) if cx.options.replays => cx.out.owe_replay(news.replay()),
                Entry::News(_) => {}
            }
        }
        cx.out.write_owed_replays();
        if self.members.len() > earlier {
            for prompt in self.members[earlier..].iter() {
                prompt.report("started", &mut cx.out);
            }
            self.thread.names = self.names();
        }
        self.stage = Stage::Running;
        self.thread.ask(cx);
    }

    /// The model has answered. A host that gave a schema gets the answer again, in that.
    fn finish(&mut self, cx: &mut Context) {
        let record = &self.thread.record;
        let answer = record.answer.clone().unwrap_or_default();
        let lacks_structure =
            cx.options.schema.is_some() && record.structured.is_none() && self.openers > 0;
        if lacks_structure && self.restating.is_none() {
            self.restating = Some(answer);
            return self
                .thread
                .nudge("Call the StructuredOutput tool to complete this request.", cx);
        }
        let fields =
            json!({ "stop_hook_active": self.stop_hook_blocked, "last_assistant_message": answer });
        let until = cx.out.after(record.lingers);
        self.stage = Stage::Finishing { hooks: cx.start_hooks("Stop", "", fields), until };
    }

    /// Adds the result to `held`, and writes them all unless it `must_hold`. Folded prompts end before it,
    /// and the rest after.
    pub(super) fn end(
        self,
        ending: Ending,
        queue: &Queue,
        held: &mut Vec<TurnResult>,
        must_hold: bool,
        cx: &mut Context,
    ) {
        let stop = self.thread.stop.filter(|_| matches!(ending, Ending::Model(_)));
        if let (
            Ending::Model(end @ (End::AbortedStreaming | End::AbortedTools)),
            Some(Stop::Interrupt),
        ) = (&ending, stop)
        {
            self.thread.speaker.interrupted(*end == End::AbortedTools, &mut cx.out);
        }
        cx.is_in_burst &= stop == Some(Stop::Preempt);
        let mut frame = ending.frame(stop, &self.thread.record, cx);
        let duration = cx.out.now - self.started;
        let fields = json!({
            "duration_ms": duration, "duration_api_ms": duration, "permission_denials": std::mem::take(&mut cx.denials),
            "queued_turn_count": queue.waiting().filter(|prompt| prompt.is_human()).count(),
        });
        for fields in [fields, self.names()] {
            fill(&mut frame, fields);
        }
        if let Some(origin) = &self.origin {
            frame["origin"] = origin.clone();
        }

        let result = TurnResult { frame, prompts: self.prompts(), outcome: ending.outcome(stop) };
        let state = if stop.is_some() || ending.cancels() { "cancelled" } else { "completed" };
        let (openers, folded) = self.members.split_at(self.openers);
        for prompt in folded.iter() {
            prompt.report(state, &mut cx.out);
        }
        held.push(result);
        if !must_hold {
            held.drain(..).for_each(|result| result.write(cx));
        }
        for prompt in openers.iter() {
            prompt.report(state, &mut cx.out);
        }
    }
}
