//! What one process's frames mean to a user, for the screen's rules. It reads the session model, and adds
//! only what that does not keep: text, and which turn took a prompt that has no uuid.

mod queue;

use std::collections::HashMap;

use self::queue::Queue;
use super::{
    rules::{Event, NO_RESEND_CONTENT},
    session::{Answer, Change, CommandId, Session, Step, TurnId},
};
use crate::{
    Outcome, Side,
    findings::At,
    screen::{
        COST, Ending, Figures, Happening, Key, Place, ProcessChange, Prompt, Spent, Voice, figures,
        growth,
    },
    wire::{
        json::{Digest, Json},
        stream_json::{Assistant, Block, Body, RequestKind, State, StreamEvent, TurnResult, User},
    },
};

#[derive(Default)]
pub(crate) struct Story {
    pub process: usize,
    argv: Vec<String>,
    /// The sessions of earlier processes and then its own, the latest last.
    sessions: Vec<String>,
    pub told: Vec<(At, Happening)>,
    /// The host's choice of output keeps the frames from it.
    pub is_final_only: bool,
    session_id: Option<String>,
    queue: Queue,
    /// The prompts that have had no ending.
    open: Vec<Key>,
    /// The call that each open request for permission is about, by the request's position.
    asks: HashMap<At, String>,
    /// The deltas of a text whose message has not come.
    partial: String,
    /// What each subagent has said since its last call.
    unspent: HashMap<String, Vec<(At, String)>>,
    /// The last answer of the latest turn.
    last_answer: Option<String>,
    /// Nobody prompted that turn.
    was_unprompted: bool,
    /// The running totals of the latest result.
    totals: Figures,
    has_ended: bool,
}

const RESUMING: [&str; 4] = ["--resume", "-r", "--continue", "-c"];

/// The keys of `modelUsage`, and the same in `usage`.
const TOKENS: [(&str, &str); 4] = [
    ("inputTokens", "input_tokens"),
    ("outputTokens", "output_tokens"),
    ("cacheReadInputTokens", "cache_read_input_tokens"),
    ("cacheCreationInputTokens", "cache_creation_input_tokens"),
];

impl Story {
    pub(crate) fn new(process: usize, argv: Vec<String>, sessions: Vec<String>) -> Self {
        Self { process, argv, sessions, ..Self::default() }
    }

    fn key(&self, id: impl std::hash::Hash) -> Key {
        Key(Digest::of((self.process, id)))
    }

    fn keys<'a>(&self, commands: impl IntoIterator<Item = &'a CommandId>) -> Vec<Key> {
        commands.into_iter().map(|id| self.key(("command", id))).collect()
    }

    fn turn(&self, id: TurnId) -> Key {
        self.key(("turn", id))
    }

    fn tell(&mut self, at: At, happening: Happening) {
        self.told.push((at, happening));
    }

    /// A prompt that came as an argument, or as plain text.
    pub(super) fn plain_prompt(&mut self, at: At, text: &str) {
        let key = self.key(at);
        self.queue.push_plain(key, at);
        self.prompted(at, key, text.to_owned(), None, true);
    }

    fn prompted(&mut self, at: At, key: Key, text: String, id: Option<String>, queries: bool) {
        self.open.push(key);
        let place = Place::Process(self.process);
        let has = |flags: &[&str]| self.flags().any(|word| flags.contains(&word));
        let resumes = has(&RESUMING) && !has(&["--fork-session"]);
        self.tell(at, Happening::Prompted(Prompt { key, place, text, id, queries, resumes }));
    }

    pub(super) fn frame(&mut self, event: &Event<'_>) {
        let Event { at, view, session, .. } = *event;
        if event.from == Side::Host {
            self.tell(at, Happening::Heard(view.json.to_value()));
        }
        match (&view.body, event.change) {
            (Body::User(user), Change::Prompt { command, .. }) => {
                self.prompt(event, *command, user)
            }
            (Body::Request(request), _) => self.request(event, request.body, &request.kind),
            (Body::Reply(reply), Change::Reply(Answer::First(request)))
                if event.from == Side::Host =>
            {
                if let Some(call) = self.asks.remove(&request.at) {
                    self.tell(at, Happening::verdict(call, &reply.payload.to_value()));
                }
            }
            (_, Change::Lifecycle { command, state, step: Step::Forward }) => {
                self.lifecycle(event, *command, *state)
            }
            (_, Change::Notice(notice)) => {
                let mut members = self.keys(&notice.members);
                members.extend(self.queue.running());
                self.tell(at, Happening::Preempted(members, &NO_RESEND_CONTENT));
                for key in self.keys(&notice.follow_up) {
                    self.tell(at, Happening::PickedUp(key));
                }
            }
            (Body::Init { .. }, _) if event.from == Side::Agent => self.init(event),
            (Body::Stream(StreamEvent::BlockDelta { .. }), Change::Output { .. }) => {
                self.output(event);
                self.partial +=
                    &view.json.get("event").get("delta").get("text").str().unwrap_or_default();
            }
            (Body::Stream(_), Change::Output { .. }) => self.output(event),
            (Body::Assistant(assistant), _) if event.from == Side::Agent => {
                self.assistant(event, assistant)
            }
            (_, Change::ToolResults(results)) if !results.is_empty() && view.thread.is_none() => {
                for key in self.queue.end_round(at, session) {
                    self.tell(at, Happening::PickedUp(key));
                }
            }
            (Body::Result(result), Change::Result { closed: true, .. }) => {
                self.result(event, result)
            }
            _ => {}
        }
    }

    fn prompt(&mut self, event: &Event<'_>, command: CommandId, user: &User<'_>) {
        let key = self.key(("command", &command));
        let id = event.view.uuid.id().map(String::from);
        if id.is_none() {
            self.queue.push(key, event.at, user, event.session);
        }
        self.prompted(event.at, key, user.all_text().into(), id, !user.context);
    }

    fn request(&mut self, event: &Event<'_>, request: Json<'_>, kind: &RequestKind) {
        match (kind, request.get("tool_use_id").str()) {
            (RequestKind::Permission(_), Some(call)) => {
                let tool = request.get("tool_name").str().unwrap_or_default().into();
                self.asks.insert(event.at, call.to_string());
                self.tell(event.at, Happening::Call { id: call.to_string(), is_runnable: true });
                self.tell(
                    event.at,
                    Happening::Asked {
                        call: call.into(),
                        tool,
                        input: request.get("input").to_value(),
                    },
                );
            }
            (RequestKind::Interrupt { .. }, _) => {
                self.queue.is_interrupted |=
                    !self.open.is_empty() || event.session.turns.open.is_some();
                self.changed(event.at, ProcessChange::Interrupted)
            }
            (RequestKind::EndSession, _) => self.changed(event.at, ProcessChange::ToldToEnd),
            _ => {}
        }
    }

    pub(super) fn changed(&mut self, at: At, change: ProcessChange) {
        self.tell(at, Happening::Process(change));
    }

    fn lifecycle(&mut self, event: &Event<'_>, id: CommandId, state: State) {
        let at = event.at;
        let key = self.key(("command", &id));
        let outcome = match state {
            State::Started => return self.tell(at, Happening::PickedUp(key)),
            State::Queued | State::Unknown => return,
            _ if event.session.commands[id].ran().is_some() => return,
            // It has ended without a turn.
            State::Completed => Outcome::Completed,
            State::Cancelled => Outcome::Interrupted,
            _ => Outcome::Failed,
        };
        if self.open.contains(&key) {
            self.end(at, key, vec![key], outcome, None);
        }
    }

    fn init(&mut self, event: &Event<'_>) {
        let at = event.at;
        let id = event.view.session_id.as_deref().map(str::to_owned);
        if self.session_id.is_none() {
            let resumed = self.resumed(id.as_deref());
            self.tell(at, Happening::Opened { session: id.clone(), resumed });
        }
        let mut servers = event.view.json.get("mcp_servers").items();
        if let Some(server) =
            servers.find(|server| server.get("status").is("failed")).filter(|_| !self.is_final_only)
        {
            self.tell(
                at,
                Happening::ServerFailed(server.get("name").str().unwrap_or_default().into()),
            );
        }
        self.sessions.extend(id.clone().filter(|id| self.sessions.last() != Some(id)));
        self.session_id = id;
        self.last_answer = None;
        self.was_unprompted = false;
        if let Some(turn) = &event.session.turns.open {
            self.tell(at, Happening::Working(self.turn(turn.id)));
            for key in self.queue.begin_turn(turn, at) {
                self.tell(at, Happening::PickedUp(key));
            }
        }
    }

    /// The words of the command line, where `--flag=value` counts as two.
    fn flags(&self) -> impl Iterator<Item = &str> {
        self.argv.iter().take_while(|word| *word != "--").flat_map(|word| word.splitn(2, '='))
    }

    /// The session whose conversation this process continues.
    /// A fork, or a `/clear`, runs under a new id, so the command line counts too.
    fn resumed(&self, current: Option<&str>) -> Option<String> {
        let mut words = self.flags();
        let resumes = words.any(|word| RESUMING.contains(&word));
        let named = words.next();
        let mut earlier = self.sessions.iter().map(String::as_str);
        let known = earlier.rfind(|id| [current, named].contains(&Some(id)));
        known.map(str::to_owned).or_else(|| self.sessions.last().filter(|_| resumes).cloned())
    }

    pub(crate) fn sessions(&self) -> &[String] {
        &self.sessions
    }

    fn output(&mut self, event: &Event<'_>) {
        self.queue.confirm_round();
        if let Some(turn) = &event.session.turns.open {
            self.tell(event.at, Happening::Working(self.turn(turn.id)));
        }
    }

    fn assistant(&mut self, event: &Event<'_>, assistant: &Assistant<'_>) {
        let (at, turns) = (event.at, &event.session.turns);
        if let Some(thread) = &event.view.thread {
            return self.subagent(at, thread, assistant);
        }
        self.output(event);
        let turn = turns.open.as_ref().or(turns.last.as_ref()).map(|turn| self.turn(turn.id));
        // The CLI's own words come again in the result, and a host may show either or neither.
        let is_answer = !assistant.synthetic && turns.open.is_some();
        for block in assistant.blocks() {
            let Block::Text(text) = block else { continue };
            let text = text.str().unwrap_or_default().into_owned();
            self.partial.clear();
            if is_answer {
                self.last_answer = Some(text.clone());
            }
            self.tell(
                at,
                Happening::Said {
                    turn,
                    text,
                    voice: if is_answer { Voice::Answer } else { Voice::Optional },
                },
            );
        }
    }

    /// What a subagent says before a call is said on its way. Its last words are its report.
    fn subagent(&mut self, at: At, thread: &str, assistant: &Assistant<'_>) {
        for block in assistant.blocks() {
            let unspent = self.unspent.entry(thread.to_owned()).or_default();
            match block {
                Block::Text(text) => unspent.push((at, text.str().unwrap_or_default().into())),
                Block::ToolUse { .. } => {
                    let asides = unspent.drain(..).map(|(at, text)| {
                        (at, Happening::Said { turn: None, text, voice: Voice::Aside })
                    });
                    self.told.extend(asides);
                }
                Block::Other(_) => {}
            }
        }
    }

    fn result(&mut self, event: &Event<'_>, result: &TurnResult<'_>) {
        let (at, frame) = (event.at, event.view.json);
        let Some(turn) = &event.session.turns.last else { return };
        let error = frame.get("errors").strings().next().unwrap_or_default();
        if result.startup_failure.as_deref() == Some("resume_target_not_found")
            || error.starts_with("No conversation found")
        {
            return self.tell(at, Happening::NoSuchSession(error.into()));
        }
        let mut prompts = self.keys(&turn.commands);
        prompts.extend(self.queue.end_turn(turn, at, result));
        self.was_unprompted = prompts.is_empty();
        self.session_id =
            event.view.session_id.as_deref().map(str::to_owned).or(self.session_id.take());
        self.end(at, self.turn(turn.id), prompts, turn.outcome().0, Some(frame));
        self.ran_in(at, true);
    }

    /// A result's `usage` is for its own turn. Its cost and its `modelUsage` are totals for the process.
    fn spent(&mut self, result: Json<'_>) -> Spent {
        let by_model = result.get("modelUsage").to_value();
        let total = |key| {
            by_model.as_object()?.values().map(|model| model[key].as_f64()).sum::<Option<f64>>()
        };
        let tokens = TOKENS.into_iter().map(|(key, name)| (name, total(key)));
        let totals = tokens.chain([(COST, result.get("total_cost_usd").to_value().as_f64())]);
        let totals = totals.filter_map(|(name, total)| Some((name.to_owned(), total?))).collect();
        let with_subagents = growth(&self.totals, &totals);
        self.totals = totals;
        Spent { main_thread: figures(&result.get("usage").to_value()), with_subagents }
    }

    fn end(
        &mut self,
        at: At,
        turn: Key,
        prompts: Vec<Key>,
        outcome: Outcome,
        result: Option<Json<'_>>,
    ) {
        let structured = result
            .map(|result| result.get("structured_output").to_value())
            .filter(|value| !value.is_null());
        let spent = result.map(|result| self.spent(result)).unwrap_or_default();
        if !self.partial.is_empty() {
            let text = std::mem::take(&mut self.partial);
            self.tell(at, Happening::Said { turn: Some(turn), text, voice: Voice::Optional });
        }
        self.open.retain(|key| !prompts.contains(key));
        self.tell(
            at,
            Happening::Ended(Ending {
                turn,
                prompts,
                outcome,
                structured,
                is_final_only: self.is_final_only,
                spent,
            }),
        );
    }

    fn ran_in(&mut self, at: At, learnt: bool) {
        if let Some(session) = self.session_id.clone() {
            self.tell(at, Happening::RanIn { session, learnt });
        }
    }

    /// The process is gone, and with it whatever had no result yet.
    pub(super) fn exited(&mut self, at: At, session: &Session) {
        if std::mem::replace(&mut self.has_ended, true) {
            return;
        }
        self.changed(at, ProcessChange::Exited);
        if !self.open.is_empty() {
            let was_stopped = session.host.signalled || session.host.ended_session.is_some();
            let turn = session.turns.open.as_ref().map_or(self.key(at), |turn| self.turn(turn.id));
            self.end(
                at,
                turn,
                self.open.clone(),
                if was_stopped { Outcome::Interrupted } else { Outcome::Failed },
                None,
            );
            // A host that kills may not read on, and without frames only a result names the session.
            self.ran_in(at, !was_stopped && !self.is_final_only);
        } else if self.was_unprompted
            && let Some(text) = self.last_answer.take()
        {
            self.tell(at, Happening::Epilogue(text));
        }
    }
}
