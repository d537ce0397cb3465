//! Turns and their results.

use super::Event;
use crate::{
    findings::{At, Culprit::Agent, ENDS_MID_TURN, Ending, Ledger, Needs, Rule, Subject},
    stream_json::session::{Change, Session},
    wire::{
        stream_json::{Body, StreamEvent, TurnResult, Version},
        text::quote,
    },
};

pub(super) const RULES: &[&Rule] = &[
    &INIT_FIRST,
    &ONE_RESULT,
    &RESULT_ARRIVES,
    &RESULT_LAST,
    &RESULT_INDEX,
    &ECHO_LIST,
    &ERROR_FLAG,
    &COST_MONOTONIC,
    &ENDS_MID_TURN,
];

static INIT_FIRST: Rule = Rule::warning("turn/init-first", Agent, Needs::OUT)
    .on(&["system/init"])
    .once()
    .states("Once the log has shown a `system/init`, every turn has one before its output.")
    .except("Synthetic messages; turns with a `resume_reason`.")
    .source("`SDKSystemMessage`.")
    .fix("Write `init` at the head of every turn, not once for the process.");

static ONE_RESULT: Rule = Rule::error("turn/one-result", Agent, Needs::OUT)
    .on(&["result"])
    .yields_to(&["preempt/members-belong"])
    .states("No two results name the same message.")
    .except("Turns with a `resume_reason`; context sent with `shouldQuery: false`.")
    .source("`SDKResultMessage`.")
    .fix("Name in each result only the messages that its own turn consumed.");

static RESULT_ARRIVES: Rule = Rule::error("turn/result-arrives", Agent, Needs::OUT.and_end())
    .on(&["system/init", "assistant", "command_lifecycle"])
    .yields_to(&["preempt/result-aborted"])
    .states("Every turn gets a result.")
    .except("A turn that saw `conversation_reset`, or `idle` after an interrupt; one that waits on a request the host never answered.")
    .source("`SDKResultMessage`, and public logs.")
    .fix("End every turn with a result, also after stdin has closed.");

static RESULT_LAST: Rule = Rule::error("turn/result-last", Agent, Needs::OUT)
    .on(&["result"])
    .once()
    .states("A turn's main-thread message does not continue after its result.")
    .except("Held-back results; a late `message_stop` before CLI 2.1.287; turns with a `resume_reason`.")
    .source("`SDKResultMessage`.")
    .fix("Flush the turn's output before writing its result.");

static RESULT_INDEX: Rule = Rule::error("turn/result-index", Agent, Needs::OUT)
    .on(&["result"])
    .yields_to(&["turn/one-result"])
    .states("`result_index` rises from each result to the next. A gap only warns, as does a return to 0 in a bare log, which may hold several runs.")
    .source("`SDKResultSuccess`.")
    .fix("Number the results of a process 0, 1, 2 and so on.");

static ECHO_LIST: Rule = Rule::error("turn/echo-list", Agent, Needs::OUT)
    .on(&["result", "assistant", "stream_event"])
    .states("`user_message_uuids` has at most 64 entries, and includes `user_message_uuid` in any position.")
    .except("Either field may appear alone.")
    .source("`SDKAssistantMessage`.")
    .fix("Put the single uuid in the list too, and keep the list to 64.");

static ERROR_FLAG: Rule = Rule::error("turn/error-flag", Agent, Needs::OUT)
    .on(&["result"])
    .states("A result whose subtype starts with `error_` has `is_error: true`.")
    .except("An unknown CLI version, or one before 2.1.89.")
    .source("The TypeScript SDK's changelog, 0.2.89.")
    .fix("Set `is_error` on every error result.");

static COST_MONOTONIC: Rule = Rule::warning("turn/cost-monotonic", Agent, Needs::OUT)
    .on(&["result"])
    .yields_to(&["turn/"])
    .states("`total_cost_usd` never falls.")
    .except(
        "After a reset or with a new session id; results with a cost of zero; held-back results.",
    )
    .source("`SDKResultSuccess`.")
    .fix("Report the session's running total, not the cost of the turn.");

const LONGEST_ECHO: usize = 64;

#[derive(Default)]
pub(super) struct TurnRules {
    index: Option<(i64, At)>,
    /// The previous index was out of line, so a jump back into line is no second fault.
    index_strayed: bool,
    cost: Option<(f64, Option<String>, At)>,
}

impl TurnRules {
    #[inline]
    pub(super) fn frame(&mut self, event: &Event<'_>, out: &mut Ledger) {
        echo_list(event, out);
        match (event.change, &event.view.body) {
            (Change::Output { .. }, _) => init_first(event, out),
            (Change::Straggler, _) => result_last(event, out),
            (_, Body::Reset) => self.cost = None,
            (Change::Result { answered_before, .. }, Body::Result(result)) => {
                let is_another_run = out.coverage.bare
                    && result.index == Some(0)
                    && self.index.is_some_and(|(index, _)| index > 0 || event.closed().is_some());
                let commands = &event.session.commands;
                let twice = answered_before.iter().find(|(id, _)| !commands[*id].is_context());
                if let Some(&(id, earlier)) =
                    twice.filter(|_| !event.view.resumed && !is_another_run)
                {
                    let breach = ONE_RESULT
                        .at(event.at, format!("a second result answers {}", commands[id].name()));
                    out.report(
                        breach
                            .field("/user_message_uuids")
                            .related(earlier, "already answered here")
                            .about(id),
                    );
                }
                self.result_index(event.at, result, out);
                error_flag(event, result, out);
                self.cost_monotonic(event, result, out);
            }
            _ => {}
        }
    }

    fn result_index(&mut self, at: At, result: &TurnResult<'_>, out: &mut Ledger) {
        let Some(index) = result.index else { return };
        let Some((previous, earlier)) = self.index.replace((index, at)) else { return };
        let skips = index > previous.saturating_add(1);
        let strays = index <= previous || (skips && !self.index_strayed);
        self.index_strayed = strays;
        if strays {
            let breach =
                RESULT_INDEX.at(at, format!("`result_index` goes from {previous} to {index}"));
            let is_lesser = skips || (index == 0 && out.coverage.bare);
            out.report(
                breach
                    .field("/result_index")
                    .related(earlier, "the previous result")
                    .warn_if(is_lesser),
            );
        }
    }

    fn cost_monotonic(&mut self, event: &Event<'_>, result: &TurnResult<'_>, out: &mut Ledger) {
        let is_in_order = event.closed().is_some_and(|(_, closing)| !closing.held_back);
        let Some(cost) = result.cost.filter(|cost| *cost > 0.0 && is_in_order) else { return };
        let id = event.view.session_id.as_deref();
        if let Some((previous, previous_id, earlier)) =
            self.cost.replace((cost, id.map(str::to_owned), event.at))
            && cost < previous
            && previous_id.as_deref() == id
        {
            let breach = COST_MONOTONIC
                .at(event.at, format!("`total_cost_usd` falls from {previous} to {cost}"));
            out.report(breach.field("/total_cost_usd").related(earlier, "the previous result"));
        }
    }
}

fn init_first(event: &Event<'_>, out: &mut Ledger) {
    let session = event.session;
    if let Some(turn) =
        session.turns.open.as_ref().filter(|turn| turn.init.is_none() && !turn.resumed)
        && session.agent.first_init.is_some()
        && !matches!(&event.view.body, Body::Assistant(assistant) if assistant.synthetic)
    {
        out.report(INIT_FIRST.at(event.at, "the turn has output but no `init`").about(turn.id));
    }
}

fn result_last(event: &Event<'_>, out: &mut Ledger) {
    let is_stop = matches!(event.view.body, Body::Stream(StreamEvent::MessageStop));
    if let Some(turn) = event.session.turns.last.as_ref().filter(|turn| !turn.blurred)
        && (!is_stop || event.session.agent.is_at_least(Version(2, 1, 287)))
    {
        let breach = RESULT_LAST.at(event.at, "the turn's message continues after its result");
        out.report(breach.related(turn.last, "the turn ended here").about(turn.id));
    }
}

fn echo_list(event: &Event<'_>, out: &mut Ledger) {
    let echo = event.view.echo;
    if !echo.list.is_array() {
        return;
    }
    let message = match echo.single.str() {
        _ if echo.list.items().count() > LONGEST_ECHO => {
            format!("`user_message_uuids` has more than {LONGEST_ECHO} entries")
        }
        Some(single) if !echo.list.items().any(|id| id.is(&single)) => {
            format!("`user_message_uuids` lacks {}", quote(&single))
        }
        _ => return,
    };
    out.report(ECHO_LIST.at(event.at, message).field("/user_message_uuids"));
}

fn error_flag(event: &Event<'_>, result: &TurnResult<'_>, out: &mut Ledger) {
    if result.subtype.starts_with("error_")
        && result.is_error == Some(false)
        && event.session.agent.is_at_least(Version(2, 1, 89))
    {
        out.report(
            ERROR_FLAG
                .at(event.at, format!("a {} result has `is_error: false`", quote(&result.subtype)))
                .field("/is_error"),
        );
    }
}

pub(super) fn end(session: &Session, out: &mut Ledger) {
    let mut owed = session.turns.owed();
    let waits_on_host = out.coverage.both()
        && !session.host.has_left()
        && session.awaited_by_agent().next().is_some();
    match out.coverage.ending {
        Ending::Unseen => out.report_all(owed.next().map(|turn| {
            ENDS_MID_TURN
                .at(turn.first, "the log stops before this turn's result")
                .about(Subject::Log)
        })),
        Ending::Seen if !waits_on_host => out.report_all(owed.map(|turn| {
            RESULT_ARRIVES
                .at(turn.first, "this turn never gets its result")
                .related(turn.last, "its last frame")
                .about(turn.id)
        })),
        _ => {}
    }
}
