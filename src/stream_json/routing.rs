//! What a bare log does not say: which side sent a frame, and to which session it belongs.

use foldhash::HashMap;

use super::session::Session;
use crate::{
    Side,
    wire::{
        json::Digest,
        stream_json::{Body, RequestKind, User, View},
    },
};

/// A `user` frame that shows by itself who sent it.
fn user_frames_own_sender(view: &View<'_>, user: &User<'_>) -> Option<Side> {
    if user.replay
        || user.has_tool_output
        || view.thread.is_some()
        || user.is_marker()
        || user.tool_results().next().is_some()
    {
        Some(Side::Agent)
    } else if user.priority.is_some()
        || view.session_id.as_ref().is_none_or(|id| id == "default" || id.is_empty())
    {
        Some(Side::Host)
    } else {
        // The agent stamps its own, and puts the output of a slash command in tags.
        let is_tagged = user.text().is_some_and(|text| {
            text.starts_with("<local-command") || text.starts_with("<command-")
        });
        (user.synthetic || is_tagged || view.json.get("timestamp").is_set()).then_some(Side::Agent)
    }
}

pub(super) fn may_be_either_sides(view: &View<'_>) -> bool {
    matches!(&view.body, Body::User(user) if user_frames_own_sender(view, user).is_none())
}

/// The sender of a frame, and whether the frame proves that the log records that side.
pub(super) fn sender(view: &View<'_>, session: &Session) -> (Side, bool) {
    let has_host_frames =
        session.host.first_initialize.is_some() || session.commands.first_prompt.is_some();
    match &view.body {
        // The agent writes to the model in the user's name only during a turn.
        Body::User(user) => {
            let likely = if has_host_frames || session.turns.open.is_none() {
                Side::Host
            } else {
                Side::Agent
            };
            (user_frames_own_sender(view, user).unwrap_or(likely), true)
        }
        Body::Reply(reply) => match session.requests.replier(reply) {
            Some(side) => (side, side == Side::Agent),
            None => (Side::Agent, !has_host_frames),
        },
        Body::Cancel(id) => {
            let is_open = |asker| session.requests.get(asker, id).map(|request| request.is_open());
            (
                if is_open(Side::Host) > is_open(Side::Agent) { Side::Host } else { Side::Agent },
                false,
            )
        }
        _ if view.type_name == "keep_alive" => (Side::Agent, false),
        _ => (view.sole_sender().unwrap_or(Side::Agent), true),
    }
}

/// Whether a frame begins another process whose log was appended to this one.
pub(super) fn begins_another_run(view: &View<'_>, session: &Session) -> bool {
    let Body::Request(request) = &view.body else { return false };
    let id_was_used = request
        .id
        .as_ref()
        .and_then(|id| session.requests.get(Side::Host, id))
        .is_some_and(|earlier| !earlier.is_open());
    let is_between_turns = session.turns.last.is_some() && session.turns.open.is_none();
    request.kind == RequestKind::Initialize && (id_was_used || is_between_turns)
}

/// Tells the sessions of a log apart by `session_id`.
#[derive(Default)]
pub(super) struct Sessions {
    by_id: HashMap<Digest, usize>,
    /// The session of the latest frame, and its id.
    pub current: usize,
    current_id: String,
    /// Whether the current session takes the next new id as its own: at first, and after a reset.
    settled: bool,
}

impl Sessions {
    /// Moves to the frame's session. A new one gets the number `next`.
    pub(super) fn follow(&mut self, view: &View<'_>, next: usize) {
        if let Some(id) =
            view.session_id.as_ref().filter(|id| **id != self.current_id && is_part_of_a_turn(view))
        {
            let new = if self.settled { next } else { self.current };
            self.current = *self.by_id.entry(Digest::of(id)).or_insert(new);
            self.current_id = id.to_string();
            self.settled = true;
        } else if let Some(known) = view
            .session_id
            .as_ref()
            .filter(|id| **id != self.current_id)
            .and_then(|id| self.by_id.get(&Digest::of(id)))
        {
            self.current = *known;
            self.current_id.clear();
        }
        self.settled &= !matches!(view.body, Body::Reset);
    }

    /// Forgets every id, as a new process may resume an old session.
    pub(super) fn restart(&mut self, current: usize) {
        *self = Self { current, ..Self::default() };
    }
}

/// Other frames, such as replays and early hook events, can carry an id that is not the session's.
fn is_part_of_a_turn(view: &View<'_>) -> bool {
    view.thread.is_none()
        && matches!(
            view.body,
            Body::Lifecycle { .. }
                | Body::Init { .. }
                | Body::Assistant(_)
                | Body::Stream(_)
                | Body::Result(_)
                | Body::Notice(_)
        )
}
