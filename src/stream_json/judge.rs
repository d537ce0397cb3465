//! Runs each record of a log through the decoder, the session model and the rules.

use super::{
    routing::{self, Sessions},
    rules::{self, Rules, frame::Effect},
    session::{Answer, Change, Session},
    story::Story,
};
use crate::{
    Side,
    capture::{self, BadLine, Record, Refusal},
    findings::{At, Coverage, Ledger},
    screen::ProcessChange,
    wire::{
        json::{Json, Parsed},
        stream_json::{Body, RequestKind, View},
    },
};

/// Beyond this many sessions in one log, the oldest is taken to be over.
const MOST_SESSIONS: usize = 256;

#[derive(Default)]
struct Run {
    session: Session,
    rules: Rules,
}

/// In the order of their numbers. Each frame looks its run up, and there is nearly always just one.
#[derive(Default)]
struct Runs(Vec<(usize, Box<Run>)>);

impl Runs {
    #[inline]
    fn numbered(&mut self, number: usize) -> &mut Run {
        let found = self.0.binary_search_by_key(&number, |(number, _)| *number);
        let index = found.unwrap_or_else(|index| self.begin(index, number));
        &mut self.0[index].1
    }

    #[cold]
    fn begin(&mut self, index: usize, number: usize) -> usize {
        self.0.insert(index, (number, Box::default()));
        index
    }
}

#[derive(Default)]
pub(crate) struct Judge {
    runs: Runs,
    sessions: Sessions,
    lines: rules::frame::Lines,
    /// The user or the capture's header vouches that the log has its end.
    complete: bool,
    /// Whose plain `user` frames a bare log has, if the user says.
    user_frames: Option<Side>,
    /// How many frames of a bare log could be either side's.
    unclear: usize,
    /// Set in the gate's capture.
    pub story: Option<Story>,
}

impl Judge {
    pub(crate) fn new(complete: bool, user_frames: Option<Side>) -> Self {
        Self { complete, user_frames, ..Self::default() }
    }

    /// For one process of the gate's capture.
    pub(crate) fn telling(story: Story) -> Self {
        let mut judge = Self::default();
        judge.sessions.current = story.process;
        Self { story: Some(story), ..judge }
    }

    fn run(&mut self) -> &mut Run {
        self.runs.numbered(self.sessions.current)
    }

    pub(crate) fn record(&mut self, record: Record<'_>, ledger: &mut Ledger) {
        let Record { line, from, .. } = record;
        if let Some(story) = &mut self.story {
            story.is_final_only |= !record.is_written;
        }
        let mut note = |from, summary: &str| {
            let at = ledger.mark(line, summary.as_bytes(), None);
            ledger.narrate(at, from, b"", || summary.to_owned());
            at
        };
        match record.body {
            capture::Body::Frame(frame)
                if frame.json.is_array()
                    && from == Some(Side::Agent)
                    && holds_frames(frame.json) =>
            {
                for item in frame.json.items() {
                    let text = item.to_value().to_string();
                    self.frame(
                        line,
                        from,
                        Parsed { json: item, text: text.as_bytes(), member: None, ..frame },
                        ledger,
                    );
                }
            }
            capture::Body::Frame(frame) => self.frame(line, from, frame, ledger),
            capture::Body::Bad(bad) => {
                self.bad_line(line, from.unwrap_or(Side::Agent), bad, ledger)
            }
            capture::Body::Eof if from == Some(Side::Host) => {
                let at = note(Side::Host, "end of input");
                let run = self.run();
                run.session.host.closed_stdin.get_or_insert(at);
                run.rules.stdin_closed(at, &run.session, ledger);
                ledger.happened("(end of input)");
                if let Some(story) = &mut self.story {
                    story.changed(at, ProcessChange::InputClosed);
                }
            }
            capture::Body::StdinWarning(text) => {
                let at = ledger.mark(line, text.text, text.member);
                ledger.report(rules::session::stdin_left_open(at));
            }
            capture::Body::Prompt(prompt) if let Some(story) = &mut self.story => {
                let at = ledger.mark(line, prompt.text, prompt.member);
                ledger
                    .narrate(at, Side::Host, prompt.text, || "a prompt, as plain text".to_owned());
                story.plain_prompt(at, &prompt.json.str().unwrap_or_default());
            }
            capture::Body::Refused(refusal) => {
                let at = ledger.mark(line, refusal.text, refusal.member);
                ledger
                    .narrate(at, Side::Host, refusal.text, || "a refused command line".to_owned());
                if !refusal.json.get("unknown_flag").is_set() {
                    ledger.report(rules::session::command_line(at, refusal.json));
                }
                self.run().session.excuse = Some("the agent refused its command line");
            }
            capture::Body::Signal(number) => {
                let at = note(Side::Host, &format!("signal {number}"));
                let session = &mut self.run().session;
                rules::control::signalled(at, number, session, ledger);
                session.signal();
                if let Some(story) = &mut self.story {
                    story.changed(at, ProcessChange::ToldToEnd);
                }
            }
            capture::Body::Exit(status) if from == Some(Side::Agent) => {
                let at = note(Side::Agent, &format!("exit {status}"));
                let session = &mut self.runs.numbered(self.sessions.current).session;
                session.agent.exit = Some(status);
                if let Some(story) = &mut self.story {
                    story.exited(at, session);
                }
                ledger.happened("(exit)");
            }
            _ => {}
        }
    }

    fn bad_line(&mut self, line: usize, from: Side, bad: BadLine<'_>, ledger: &mut Ledger) {
        let at = ledger.mark(line, bad.text, None);
        ledger.narrate(at, from, bad.text, || "not a frame".to_owned());
        // A process that was sent a signal may die in the middle of a line.
        if !(self.run().session.host.signalled && from == Side::Agent) {
            let effect = self.lines.unparsable(at, from, bad, ledger);
            self.suffer(effect);
        }
    }

    fn suffer(&mut self, effect: Effect) {
        match effect {
            Effect::KillsAgent => {
                self.run().session.excuse = Some("a line from the host made the agent exit")
            }
            Effect::LosesFrame => self.run().session.lose_frame(),
            Effect::Counts | Effect::Skipped => {}
        }
    }

    fn frame(&mut self, line: usize, from: Option<Side>, frame: Parsed<'_>, ledger: &mut Ledger) {
        let at = ledger.mark(line, frame.text, frame.member);
        let Some(view) = View::decode(frame.json) else {
            let from = from.unwrap_or(Side::Agent);
            ledger.narrate(at, from, frame.text, || "not a frame".to_owned());
            let effect = self.lines.untyped(at, from, frame.json, ledger);
            return self.suffer(effect);
        };
        let (from, proven) = match from {
            Some(from) => (from, true),
            None => self.route(&view, ledger),
        };
        if proven {
            ledger.coverage.saw(from);
        }
        match view.known_kind() {
            Some(kind) => ledger.count_known(kind),
            None => ledger.count_unknown(&view.kind_name()),
        }
        ledger.narrate(at, from, frame.text, || view.summary(from));
        if view.historical {
            return;
        }
        let effect = self.lines.frame(at, from, &view, frame.lone_surrogate, ledger);
        self.suffer(effect);
        let is_control = matches!(view.body, Body::Request(_) | Body::Reply(_) | Body::Cancel(_));
        let has_no_home = ledger.coverage.mixed && (from == Side::Host || is_control);
        if effect == Effect::Counts && !has_no_home {
            self.advance(at, from, &view, ledger);
        }
    }

    fn advance(&mut self, at: At, from: Side, view: &View<'_>, ledger: &mut Ledger) {
        let run = self.runs.numbered(self.sessions.current);
        let change = run.session.apply(at, from, view, &ledger.coverage);
        ledger.coverage.pair |= matches!(change, Change::Reply(Answer::First(_)));
        let event = rules::Event { at, from, view, change: &change, session: &run.session };
        run.rules.frame(&event, ledger);
        if let Some(story) = &mut self.story {
            story.frame(&event);
        }
        run.session.retire_turns(false, ledger.keeps_timeline.then_some(&mut ledger.turns));
    }

    /// Finds the session and the sender of a bare log's frame.
    fn route(&mut self, view: &View<'_>, ledger: &mut Ledger) -> (Side, bool) {
        if ledger.frames == 0 {
            ledger.coverage.start |= matches!(&view.body, Body::Request(request) if request.kind == RequestKind::Initialize);
        }
        let next = self.runs.0.last().map_or(0, |(number, _)| number + 1);
        if routing::begins_another_run(view, &self.run().session) {
            // It could also be a repeated `initialize`, so the new run may have started earlier.
            self.end_runs(false, ledger);
            self.sessions.restart(next);
            ledger.coverage = Coverage { bare: true, ..Coverage::default() };
        }
        self.sessions.follow(view, next.max(self.sessions.current + 1));
        let is_unclear = routing::may_be_either_sides(view);
        self.unclear += usize::from(is_unclear && self.user_frames.is_none());
        let told = self.user_frames.filter(|_| is_unclear).map(|side| (side, true));
        let (from, proven) = told.unwrap_or_else(|| routing::sender(view, &self.run().session));
        ledger.coverage.mixed |= self.runs.0.len() > 1;
        if self.runs.0.len() > MOST_SESSIONS {
            let (number, run) = self.runs.0.remove(0);
            run.end(number, false, ledger);
        }
        ledger.session = self.sessions.current;
        (from, proven)
    }

    fn end_runs(&mut self, complete: bool, ledger: &mut Ledger) {
        for (number, run) in std::mem::take(&mut self.runs.0) {
            run.end(number, complete, ledger);
        }
    }

    pub(crate) fn finish(mut self, ledger: &mut Ledger) -> Result<(), Refusal> {
        self.end_runs(self.complete, ledger);
        if self.unclear > 0 && self.unclear == ledger.frames {
            Err(Refusal::EitherSide)
        } else {
            Ok(())
        }
    }
}

impl Run {
    fn end(mut self, number: usize, complete: bool, ledger: &mut Ledger) {
        ledger.session = number;
        ledger.coverage.ending = self.session.ending(complete);
        self.rules.end(&self.session, ledger);
        self.session.retire_turns(true, ledger.keeps_timeline.then_some(&mut ledger.turns));
        ledger.end_session();
    }
}

/// `--output-format json --verbose` prints all its frames as one array.
fn holds_frames(array: Json<'_>) -> bool {
    array.items().next().is_some_and(|first| first.get("type").is_string())
}
