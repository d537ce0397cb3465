//! The contract of `system/turn_preempted`.
//!
//! The *follow-up* is the notice's `preempted_by_uuid`, and the *members* are its
//! `preempted_message_uuids`. The *stopped turn* is the one that it belongs to.
//!
//! A notice that is late or a repeat has been judged: beyond [`notice`], only the host's rules see
//! it. Verdicts on the content of any other wait for the stopped result, which can still show the
//! notice to be late, or its turn to be a rerun.

pub(super) mod follow_up;
pub(super) mod host;
pub(super) mod members;
pub(super) mod notice;

use foldhash::HashMap;

use super::Event;
use crate::{
    findings::{At, Breach, Coverage, Ledger},
    stream_json::session::{Change, CommandId, Notice, Session, Standing, Turn},
    wire::stream_json::{self, Body},
};

const SOURCE: &str = "The published contract of `TurnPreemptedMessage`.";
const ON_NOTICE: &[&str] = &["system/turn_preempted"];

/// A notice whose turn has not yet ended.
struct Stop {
    /// The members that really belong to the turn.
    members: Vec<CommandId>,
    /// The follow-up, if it was waiting as it should.
    follow_up: Option<CommandId>,
    rapid: bool,
    held: Vec<Breach>,
}

#[derive(Default)]
pub(super) struct Preempt {
    stops: HashMap<At, Stop>,
    notices: notice::Notices,
    members: members::Members,
    follow_up: follow_up::FollowUp,
    host: host::HostRules,
}

impl Preempt {
    #[inline]
    pub(super) fn frame(&mut self, event: &Event<'_>, out: &mut Ledger) {
        self.notices.frame(event, out);
        self.members.frame(event, out);
        self.follow_up.frame(event, out);
        self.host.frame(event, out);
        if let (Change::Notice(notice), Body::Notice(frame)) = (event.change, &event.view.body) {
            self.notice(notice, frame, event.session, &out.coverage);
        }
        if let Some((turn, _)) = event.closed() {
            self.settle(turn, event.session, out);
        }
    }

    fn notice(
        &mut self,
        notice: &Notice,
        frame: &stream_json::Notice,
        session: &Session,
        log: &Coverage,
    ) {
        let (Standing::Timely | Standing::Doubtful, Some(turn)) =
            (notice.standing, &session.turns.open)
        else {
            return self.host.notice(notice, &notice.members, session, log);
        };
        let mut held = Vec::new();
        let follow_up = follow_up::queued(notice, session, log, &mut held);
        let members =
            members::at_notice(notice, frame.lists_members, turn, session, log, &mut held);
        self.host.notice(notice, &members, session, log);
        let rapid = frame.message.reason == "rapid_followup";
        self.stops.insert(notice.at, Stop { members, follow_up, rapid, held });
    }

    pub(super) fn end(&mut self, session: &Session, out: &mut Ledger) {
        for turn in session.turns.unfinished() {
            self.settle(turn, session, out);
        }
        self.members.end(session, out);
        self.follow_up.end(session, out);
    }

    /// Judges a stopped turn, at its result or at the end of the log.
    fn settle(&mut self, turn: &Turn, session: &Session, out: &mut Ledger) {
        let stopped =
            turn.notice.as_ref().and_then(|notice| Some((notice, self.stops.remove(&notice.at)?)));
        let Some((notice, stop)): Option<(&Notice, Stop)> = stopped else { return };
        // A rerun turn names the prompt of the attempt before it.
        let excused = |breach: &Breach| turn.resumed && breach.is_of(&members::BELONG);
        out.report_all(stop.held.into_iter().filter(|breach| !excused(breach)));
        if let Some(follow_up) = stop.follow_up.filter(|_| stop.rapid) {
            follow_up::before_output(notice, turn, &session.commands[follow_up], out);
        }
        if self.notices.result_aborted(notice, turn, out) {
            notice::stops_at_once(notice, turn, out);
            self.members.stopped(notice, &stop.members, turn, session, out);
            self.follow_up.stopped(notice, stop.follow_up, session);
        }
    }
}
