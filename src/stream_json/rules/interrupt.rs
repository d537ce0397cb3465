//! Interrupts and their receipts. An interrupt may cross the end of its turn, so none is owed an
//! aborted result. One with fields that we do not know has no receipt here, and is not judged.

use foldhash::HashMap;

use super::Event;
use crate::{
    findings::{At, Culprit::Agent, Ledger, Needs, Rule},
    stream_json::session::{Answer, Change, Closing, CommandId, Session, Step, Turn},
    wire::stream_json::{Body, State, StreamEvent},
};

pub(super) const RULES: &[&Rule] = &[
    &RECEIPT,
    &RECEIPT_BEFORE_RESULT,
    &STAY_CANCELLED,
    &SURVIVORS_RUN,
    &ABORT_HAS_CAUSE,
    &IGNORED,
];

const ON_INTERRUPT: &[&str] = &["control_request/interrupt"];
const SOURCE: &str = "`SDKControlInterruptRequest` and `SDKControlInterruptResponse`.";

static RECEIPT: Rule = Rule::error("interrupt/receipt", Agent, Needs::BOTH)
    .on(ON_INTERRUPT)
    .states("An agent with the capability `interrupt_receipt_v1` answers an interrupt with `still_queued`.")
    .except("The list may hold unknown uuids, and omits messages without one.")
    .source(SOURCE)
    .fix("Send `still_queued`, even if it is empty.");

static RECEIPT_BEFORE_RESULT: Rule =
    Rule::warning("interrupt/receipt-before-result", Agent, Needs::BOTH)
        .on(ON_INTERRUPT)
        .states("The receipt of an interrupt comes before the result that it aborted.")
        .except("A crash; an abort with any other cause; repeated interrupts.")
        .source(SOURCE)
        .fix("Answer the interrupt before ending the turn.");

static STAY_CANCELLED: Rule = Rule::error("interrupt/cancelled-stay-cancelled", Agent, Needs::OUT)
    .on(&["control_response"])
    .once()
    .states("A message that a receipt lists under `cancelled` is absent from `still_queued`, never starts, and is reported `cancelled`.")
    .except("That report may come before the receipt, and a repeated interrupt lists it again without one.")
    .source(SOURCE)
    .fix("List under `cancelled` only what was really taken out of the queue.");

static SURVIVORS_RUN: Rule = Rule::error("interrupt/survivors-run", Agent, Needs::BOTH.and_end())
    .on(ON_INTERRUPT)
    .states("A message of the host's that a receipt lists under `still_queued` runs.")
    .except("It had already started, or is later withdrawn, blocked by a hook or discarded. Its turn may begin aborted.")
    .source(SOURCE)
    .fix("Keep the queue through an interrupt, unless it sets `cancel_queued`.");

static ABORT_HAS_CAUSE: Rule = Rule::warning("interrupt/abort-has-cause", Agent, Needs::BOTH.and_start())
    .on(&["result"])
    .yields_to(&["preempt/", "turn/"])
    .states("An aborted result has a cause: a preemption notice, a pending `now` message, an interrupt marker, or since the previous result an interrupt, `end_session` or a denial with `interrupt: true`.")
    .source(SOURCE)
    .fix("Say why a turn stops; if it was preempted, send the notice.");

static IGNORED: Rule = Rule::warning("interrupt/ignored", Agent, Needs::BOTH)
    .on(ON_INTERRUPT)
    .states("A turn that is open when an interrupt is confirmed does not take a new step, answer, and complete. The same holds for a lone prompt sent just before the interrupt, unless the receipt lists it.")
    .source("Recordings.")
    .fix("Abort the turn, including one that has not yet called the model.");

/// How far a turn has gone on after its interrupt was confirmed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Defiance {
    None,
    NewStep,
    Answered,
}

#[derive(Default)]
pub(super) struct InterruptRules {
    cancelled: HashMap<CommandId, At>,
    survivors: HashMap<CommandId, At>,
    /// A result that one interrupt alone aborted, with that interrupt.
    aborted_by: Option<(At, At)>,
    interrupted: Option<(At, Defiance)>,
}

impl InterruptRules {
    #[inline]
    pub(super) fn frame(&mut self, event: &Event<'_>, out: &mut Ledger) {
        self.watch_defiance(event);
        match event.change {
            Change::Receipt { answer, still_queued, cancelled } => {
                if let Answer::First(interrupt) = answer {
                    self.receipt(interrupt.at, still_queued, event, out);
                }
                self.lists(still_queued, cancelled, event, out);
            }
            Change::Lifecycle { command, state: State::Started, .. } => {
                self.stays_cancelled(*command, "starts", event, out)
            }
            Change::Lifecycle { command, state: State::Completed, step: Step::Forward } => {
                self.stays_cancelled(*command, "completes", event, out)
            }
            _ => {}
        }
        if let Some((turn, result)) = event.closed() {
            self.result(turn, result, event, out);
        }
    }

    fn receipt(
        &mut self,
        interrupt: At,
        still_queued: &[CommandId],
        event: &Event<'_>,
        out: &mut Ledger,
    ) {
        let Event { at, session, .. } = *event;
        let has_list =
            event.view.json.get("response").get("response").get("still_queued").is_array();
        if session.agent.gives_receipts && !has_list {
            let breach = RECEIPT.at(at, "the reply to an interrupt has no `still_queued`");
            out.report(breach.field("/response/response").related(interrupt, "the interrupt"));
        }
        if let Some((result, _)) =
            self.aborted_by.filter(|(_, cause)| *cause == interrupt && has_list)
        {
            out.report(
                RECEIPT_BEFORE_RESULT
                    .at(at, "the receipt comes after the result that it aborted")
                    .related(result, "the aborted result"),
            );
            return;
        }
        let last_result = session.turns.last.as_ref().map(|turn| turn.last);
        let is_lone_prompt = |id: CommandId| {
            let sent = session.commands[id].prompt.map(|prompt| prompt.at);
            session.commands.waiting().len() == 1 && last_result < sent && sent < Some(interrupt)
        };
        let is_target = |id: CommandId| {
            is_lone_prompt(id) && session.commands[id].uuid.is_some() && !still_queued.contains(&id)
        };
        let has_target = match &session.turns.open {
            Some(turn) => !turn.commands.iter().any(|id| still_queued.contains(id)),
            None => session.commands.waiting().next().is_some_and(is_target),
        };
        self.interrupted = has_target.then_some((at, Defiance::None));
    }

    fn lists(
        &mut self,
        still_queued: &[CommandId],
        cancelled: &[CommandId],
        event: &Event<'_>,
        out: &mut Ledger,
    ) {
        for id in cancelled {
            self.cancelled.entry(*id).or_insert(event.at);
            self.survivors.remove(id);
        }
        for id in still_queued {
            self.stays_cancelled(*id, "is still queued", event, out);
            if !self.cancelled.contains_key(id) {
                self.survivors.entry(*id).or_insert(event.at);
            }
        }
    }

    fn stays_cancelled(&self, id: CommandId, but: &str, event: &Event<'_>, out: &mut Ledger) {
        let command = &event.session.commands[id];
        if let Some(&receipt) = self.cancelled.get(&id).filter(|_| !command.was_resent()) {
            let breach = STAY_CANCELLED
                .at(event.at, format!("{} is listed as cancelled, but {but}", command.name()));
            out.report(breach.related(receipt, "listed as cancelled here").about(id));
        }
    }

    fn watch_defiance(&mut self, event: &Event<'_>) {
        let Some((_, defiance)) = self.interrupted.as_mut().filter(|_| event.view.thread.is_none())
        else {
            return;
        };
        *defiance = match (*defiance, &event.view.body, event.change) {
            (Defiance::None, Body::Init { .. } | Body::Stream(StreamEvent::MessageStart), _) => {
                Defiance::NewStep
            }
            (Defiance::None, _, Change::ToolResults(results)) if !results.is_empty() => {
                Defiance::NewStep
            }
            (Defiance::NewStep, Body::Assistant(assistant), _) if !assistant.aborted => {
                Defiance::Answered
            }
            (unchanged, ..) => unchanged,
        };
        self.interrupted.take_if(|_| {
            matches!(event.view.body, Body::Idle)
                || event.session.turns.open.as_ref().is_some_and(|turn| turn.blurred)
        });
    }

    fn result(&mut self, turn: &Turn, result: &Closing, event: &Event<'_>, out: &mut Ledger) {
        let session = event.session;
        let unstarted = result.names.iter().filter(|id| session.commands[**id].started.is_none());
        if !result.aborted {
            for id in unstarted {
                self.stays_cancelled(*id, "is answered", event, out);
            }
        }

        let has_other_cause =
            turn.notice.is_some() || result.urgent.is_some() || result.stops.others > 0;
        let sole_cause = session
            .host
            .last_interrupt
            .filter(|_| result.aborted && result.stops.interrupts == 1 && !has_other_cause);
        self.aborted_by = sole_cause.map(|interrupt| (result.at, interrupt));

        if let Some((receipt, Defiance::Answered)) = self.interrupted.take()
            && event.result().is_some_and(|frame| frame.completed())
        {
            out.report(
                IGNORED
                    .at(result.at, "the turn went on and completed after it was interrupted")
                    .related(receipt, "the interrupt was confirmed here"),
            );
        }
        // Only now is it certain that no late notice explains the turn before.
        abort_has_cause(session.turns.before_last.as_ref(), out);
    }

    pub(super) fn end(&self, session: &Session, out: &mut Ledger) {
        abort_has_cause(session.turns.last.as_ref(), out);
        let commands = &session.commands;
        if !out.coverage.has_end() || session.turns.owed().next().is_some() {
            return;
        }
        let unreported = self
            .cancelled
            .iter()
            .filter(|(id, _)| commands.has_lifecycle && commands[**id].ended.is_none());
        out.report_all(unreported.map(|(id, receipt)| {
            STAY_CANCELLED
                .at(*receipt, format!("{} is never reported cancelled", commands[*id].name()))
                .about(*id)
        }));

        let has_hooks = !session.host.hooks.is_empty() || !session.agent.hooks_started.is_empty();
        let is_lost = |(id, receipt): &(&CommandId, &At)| {
            let command = &commands[**id];
            let excused = match command.ended {
                Some((State::Cancelled, _)) => {
                    has_hooks || session.host.last_withdrawal > Some(**receipt)
                }
                Some(_) => true,
                None => {
                    command.is_context()
                        || command.in_unknown_state
                        || !session.shows_what_ran()
                        || session.host.last_withdrawal > Some(**receipt)
                }
            };
            command.prompt.is_some() && command.ran().is_none() && !excused
        };
        out.report_all(self.survivors.iter().filter(is_lost).map(|(id, receipt)| {
            let breach = SURVIVORS_RUN.at(
                *receipt,
                format!("{} survived the interrupt, but never runs", commands[*id].name()),
            );
            breach.field("/response/response/still_queued").about(*id)
        }));
    }
}

fn abort_has_cause(turn: Option<&Turn>, out: &mut Ledger) {
    if let Some(turn) = turn.filter(|turn| turn.notice.is_none() && !turn.abort_has_cause())
        && let Some(result) =
            turn.result.as_ref().filter(|result| result.aborted && !result.held_back)
    {
        out.report(
            ABORT_HAS_CAUSE.at(result.at, "the turn is aborted, but nothing asked for that"),
        );
    }
}
