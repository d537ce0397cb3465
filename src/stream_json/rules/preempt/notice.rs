//! When a notice may be sent, and what it does to its turn.

use super::{Event, ON_NOTICE, SOURCE};
use crate::{
    findings::{At, Breach, Culprit::Agent, Ledger, Needs, Rule, Subject},
    stream_json::session::{Change, Notice, Standing, Turn},
    wire::stream_json::Version,
};

pub(crate) const RULES: &[&Rule] = &[
    &BEFORE_RESULT,
    &ONCE_PER_BURST,
    &RESULT_ABORTED,
    &STOPS_AT_ONCE,
    &DECLARED,
    &VERSION,
    &SHELL_SURVIVES,
];

static BEFORE_RESULT: Rule = Rule::error("preempt/before-result", Agent, Needs::OUT)
    .on(ON_NOTICE)
    .states("A preemption notice comes before the result of the turn that it stopped.")
    .source(SOURCE)
    .fix("Write the notice at the moment of the stop, before the aborted result.");

static ONCE_PER_BURST: Rule = Rule::error("preempt/once-per-burst", Agent, Needs::OUT)
    .on(ON_NOTICE)
    .states("No two notices share a stopped turn, a follow-up or a burst. A burst lasts from a notice until a later turn's first output, any result but the stopped one, `idle`, `conversation_reset`, or an interrupt or `now` message from the host.")
    .source("The published contract of `TurnPreemptedMessage`. It does not define a burst, so that part is our inference.")
    .fix("Preempt once, and let later messages of the burst queue behind the follow-up.");

static RESULT_ABORTED: Rule = Rule::error("preempt/result-aborted", Agent, Needs::OUT)
    .on(ON_NOTICE)
    .states("The stopped turn ends with a result whose `terminal_reason` is `aborted_streaming` or `aborted_tools`.")
    .except("A crash: an error result with no `terminal_reason`, and no turn after it. A missing result counts only if the log has its end.")
    .source(SOURCE)
    .fix("End a preempted turn as aborted, or send no notice for a turn that runs on.");

static STOPS_AT_ONCE: Rule = Rule::error("preempt/stops-at-once", Agent, Needs::OUT)
    .since(2)
    .on(ON_NOTICE)
    .states("After the notice, the stopped turn does not go back to the model: it starts no new message on the main thread.")
    .except("The message that was in flight may be flushed; tool results; synthetic messages.")
    .source(SOURCE)
    .fix("Abort the turn at the notice, and leave the rest of its work to the follow-up's turn.");

static DECLARED: Rule = Rule::error("preempt/declared", Agent, Needs::BOTH.and_start())
    .on(ON_NOTICE)
    .once()
    .states("Notices go only to a host that has set `rapidFollowupPreempt: true` in an earlier `initialize`.")
    .except("The `initialize` need not have been answered. Declaring never obliges a notice.")
    .source(SOURCE)
    .fix("Queue the follow-up as usual when the host has not opted in.");

static VERSION: Rule = Rule::error("preempt/version", Agent, Needs::OUT)
    .on(ON_NOTICE)
    .once()
    .states("Notices come from CLI 2.1.273 or later. 2.1.271 and 2.1.272 only warn, since the source did not examine them.")
    .source(SOURCE)
    .fix("Report the real `claude_code_version`, or send no notice as an older CLI.");

static SHELL_SURVIVES: Rule = Rule::error("preempt/shell-survives", Agent, Needs::BOTH)
    .on(ON_NOTICE)
    .states("A main-thread shell that is running at the notice is not killed or stopped before the stopped result.")
    .except("The host sent `stop_task`, interrupted, or closed stdin. The shell may simply finish.")
    .source(SOURCE)
    .fix("Move a running shell to the background when preempting.");

#[derive(Default)]
pub(super) struct Notices {
    /// A notice that came before the log gave a version.
    unversioned: Option<At>,
    /// A stopped turn's result looked like a crash, which it was not if another turn runs.
    crash: Option<Breach>,
}

impl Notices {
    #[inline]
    pub(super) fn frame(&mut self, event: &Event<'_>, out: &mut Ledger) {
        let Event { at, session, .. } = *event;
        if session.turns.open.as_ref().is_some_and(|turn| turn.init.or(turn.first_output).is_some())
        {
            out.report_all(self.crash.take());
        }
        match event.change {
            Change::Notice(notice) => {
                standing(notice, out);
                if !session.host.declared_preempt {
                    let breach = DECLARED.at(at, "the host did not declare `rapidFollowupPreempt`");
                    out.report(
                        breach
                            .related(session.host.first_initialize, "not declared here")
                            .about(Subject::Log),
                    );
                }
                self.unversioned.get_or_insert(at);
            }
            Change::Result { proved_late: Some(notice), .. } => standing(notice, out),
            Change::Task(task) => {
                if let Some(shell) = task.shell_killed {
                    shell_survives(shell, event, out);
                }
            }
            _ => {}
        }
        if let Some((version, stated)) = session.agent.version
            && let Some(notice) = self.unversioned.take()
            && version < Version(2, 1, 273)
        {
            let breach = VERSION.at(at, format!("CLI {version} does not have `turn_preempted`"));
            let breach =
                breach.related(stated, "the version is given here").related(notice, "the notice");
            out.report(breach.warn_if(version >= Version(2, 1, 271)).about(Subject::Log));
        }
    }
}

fn standing(notice: &Notice, out: &mut Ledger) {
    match notice.standing {
        Standing::Late { result } => out.report(
            BEFORE_RESULT
                .at(notice.at, "the notice comes after the result of the turn it stopped")
                .related(result, "the turn had already ended here"),
        ),
        Standing::Repeat { first } => out.report(
            ONCE_PER_BURST
                .at(notice.at, "a second notice in one burst")
                .related(first, "the burst began with this notice"),
        ),
        Standing::Timely | Standing::Doubtful => {}
    }
}

impl Notices {
    /// Returns whether the turn was really stopped, without which nothing is owed afterwards.
    pub(super) fn result_aborted(
        &mut self,
        notice: &Notice,
        turn: &Turn,
        out: &mut Ledger,
    ) -> bool {
        match &turn.result {
            Some(result) if result.aborted => return true,
            Some(result) => {
                let breach =
                    RESULT_ABORTED.at(result.at, "the result of a preempted turn is not aborted");
                let breach =
                    breach.related(notice.at, "this notice stopped the turn").about(turn.id);
                if result.is_crash() { self.crash = Some(breach) } else { out.report(breach) }
            }
            None if out.coverage.has_end() && !turn.dropped => {
                out.report(
                    RESULT_ABORTED
                        .at(notice.at, "the preempted turn never gets its result")
                        .about(turn.id),
                );
            }
            None => {}
        }
        false
    }
}

/// Judged only of a turn that was really stopped: one that runs on to its end is another fault.
pub(super) fn stops_at_once(notice: &Notice, turn: &Turn, out: &mut Ledger) {
    if let Some(asked) = turn.asked_after_notice {
        let breach = STOPS_AT_ONCE.at(asked, "the preempted turn goes back to the model");
        out.report(breach.related(notice.at, "this notice stopped it"));
    }
}

fn shell_survives(shell: At, event: &Event<'_>, out: &mut Ledger) {
    let session = event.session;
    let notice = session.turns.open.as_ref().and_then(|turn| turn.notice.as_ref());
    if let Some(notice) =
        notice.filter(|notice| notice.standing == Standing::Timely && shell < notice.at)
        && !session.stops.any()
        && !session.host.has_left()
    {
        let breach = SHELL_SURVIVES.at(event.at, "the preemption killed a running shell");
        out.report(
            breach.related(shell, "the shell started here").related(notice.at, "the notice"),
        );
    }
}
