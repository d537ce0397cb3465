//! Preemption notices: which turn each one stopped, and whether it came in time and only once.

use foldhash::HashMap;

use super::{CommandId, Commands, Notice, Standing, Turn, TurnId, Turns};
use crate::{findings::At, wire::stream_json};

/// The stretch from a notice to the result of its follow-up.
#[derive(Clone, Copy)]
pub(crate) struct Handover {
    pub notice: At,
    stopped: TurnId,
}

#[derive(Default)]
pub(crate) struct Preemptions {
    /// No source defines a burst. Ours lasts from a notice until the conversation visibly moves on.
    burst: Option<Handover>,
    pub handover: Option<Handover>,
    follow_ups: HashMap<CommandId, At>,
}

impl Preemptions {
    /// Takes a notice, and attaches it to the turn that it stopped.
    pub(super) fn notice(
        &mut self,
        at: At,
        frame: &stream_json::Notice,
        turns: &mut Turns,
        commands: &mut Commands,
    ) -> Notice {
        let message = &frame.message;
        let follow_up = Some(&message.preempted_by_uuid).filter(|uuid| !uuid.is_empty());
        let follow_up = follow_up.map(|uuid| commands.find_or_add(uuid));
        let members =
            message.preempted_message_uuids.iter().map(|uuid| commands.find_or_add(uuid)).collect();
        let mut notice = Notice { at, follow_up, members, standing: Standing::Timely };

        let same_turn =
            turns.open.as_ref().and_then(|turn| turn.notice.as_ref()).map(|first| first.at);
        let same_follow_up = follow_up.and_then(|id| self.follow_ups.insert(id, at));
        let timing = timing(&notice, turns, commands);
        let repeat = same_turn.or(same_follow_up).or(self.burst.map(|burst| burst.notice));
        notice.standing = repeat.map_or(timing, |first| Standing::Repeat { first });

        let is_a_copy =
            same_turn.is_some() || (same_follow_up.is_some() && repeats_last(&notice, turns));
        let stopped = match timing {
            _ if is_a_copy => None,
            Standing::Late { .. } => turns.last.as_mut(),
            _ => Some(turns.current(at)),
        };
        if let Some(turn) = stopped {
            turn.notice = Some(notice.clone());
            self.burst = Some(Handover { notice: at, stopped: turn.id });
            self.handover = self.burst;
        }
        notice
    }

    pub(super) fn end_burst(&mut self) {
        self.burst = None;
    }

    pub(super) fn output(&mut self, turn: TurnId) {
        self.burst.take_if(|burst| burst.stopped != turn);
    }

    /// Takes the result that has just closed the last turn. Returns a doubtful notice that it
    /// proves late.
    pub(super) fn result(&mut self, turns: &mut Turns) -> Option<Notice> {
        let turn = turns.last.as_mut()?;
        let result = turn.result.as_ref()?;
        let late =
            turn.notice.take_if(|notice| notice.standing == Standing::Doubtful && !result.aborted);
        let stopped_here = |stretch: &Handover| stretch.stopped == turn.id && late.is_none();
        self.burst.take_if(|burst| !stopped_here(burst) && !result.repeated);
        self.handover.take_if(|handover| !stopped_here(handover) && result.is_in_sequence());

        let stopped = turns.before_last.as_mut()?;
        let standing = Standing::Late { result: stopped.result.as_ref()?.at };
        let notice = Notice { standing, ..late? };
        stopped.notice = Some(notice.clone());
        Some(notice)
    }
}

/// Whether the notice only says again what was said of the turn that has just ended.
fn repeats_last(notice: &Notice, turns: &Turns) -> bool {
    let earlier = turns.last.as_ref().and_then(|turn| turn.notice.as_ref());
    turns.open.is_none() || earlier.is_some_and(|earlier| earlier.members == notice.members)
}

/// Whether the notice belongs to the turn that has already ended.
fn timing(notice: &Notice, turns: &Turns, commands: &Commands) -> Standing {
    let unnoticed = turns.last.as_ref().filter(|turn| turn.notice.is_none());
    let Some((ended, result)) = unnoticed.and_then(|turn| Some((turn, turn.result.as_ref()?)))
    else {
        return Standing::Timely;
    };
    let names_a_member = notice.members.iter().any(|id| commands[*id].answered == Some(result.at));
    let names_nobody = result.names.is_empty() || notice.members.is_empty();
    let unexplained = result.aborted && !ended.abort_has_cause() && names_nobody;
    let runs_follow_up = |turn: &Turn| {
        notice
            .follow_up
            .and_then(|id| commands[id].taken)
            .is_some_and(|taken| taken.turn == turn.id)
    };
    let late = match &turns.open {
        None => names_a_member || unexplained,
        Some(open) => result.aborted && (names_a_member || runs_follow_up(open)),
    };
    if late {
        Standing::Late { result: result.at }
    } else if unexplained && !commands.has_lifecycle {
        Standing::Doubtful
    } else {
        Standing::Timely
    }
}
