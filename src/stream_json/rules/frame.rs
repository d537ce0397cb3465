//! Whether a line is a well-formed frame. A malformed one draws a single finding.

use crate::{
    Side,
    capture::BadLine,
    findings::{
        At, Blame, Breach,
        Culprit::{Host, Sender},
        Ledger, Needs, Rule,
    },
    wire::{
        json::Json,
        stream_json::{Body, STRICT, User, View},
        text::quote,
    },
};

pub(super) const RULES: &[&Rule] =
    &[&JSON_LINE, &IGNORED, &LONE_SURROGATE, &DIRECTION, &USER_ROLE, &SHAPE];

static JSON_LINE: Rule = Rule::error("frame/json-line", Sender, Needs::EITHER)
    .on(&["(line as text)"])
    .states("A line is one JSON object with a string `type`. A run of bad lines is one finding. Text from the agent that does not start with `{` only warns.")
    .except("Blank lines, CRLF and a byte order mark; the file's own unterminated last line; an array of frames from the agent; what `frame/ignored` covers.")
    .source("Recordings: the CLI exits on a line that it cannot parse, and on `null`.")
    .fix("Write each frame as compact JSON followed by one line feed, and send other text to standard error.");

static IGNORED: Rule = Rule::warning("frame/ignored", Host, Needs::IN)
    .certain_in_a_test()
    .on(&["(host reply)", "(unknown kind)", "keep_alive"])
    .states("The host writes nothing that the CLI drops in silence: JSON with no string `type`, an unknown type, or a reply with no `response.request_id`.")
    .source("Recordings.")
    .fix("Wrap a request in a `control_request` frame, and put a reply's `request_id` inside `response`.");

static LONE_SURROGATE: Rule = Rule::warning("frame/lone-surrogate", Sender, Needs::EITHER)
    .on(&["(line as text)"])
    .states("No string holds half a surrogate pair, which strict parsers reject. The frame is still read, with U+FFFD in its place.")
    .source("RFC 8259, section 8.2.")
    .fix("Cut strings between characters, not between UTF-16 code units.");

static DIRECTION: Rule = Rule::warning("frame/direction", Sender, Needs::EITHER)
    .certain_in_a_test()
    .on(&["control_request/"])
    .states("Known frames and requests travel in the direction that their schema gives: `readOnly` from the agent, `writeOnly` from the host. A frame of the other side's type is then skipped.")
    .source("The Agent SDK's type declarations, and recordings.")
    .fix("Do not forward the other side's frames back to it.");

static USER_ROLE: Rule = Rule::error("frame/user-role", Host, Needs::IN)
    .certain_in_a_test()
    .on(&["user"])
    .states("A prompt has `message.role` `user`, and content that is a string or an array. Absent content only warns.")
    .source("Recordings: the CLI exits on another role, and loses a message with other content.")
    .fix("Send `{\"type\":\"user\",\"message\":{\"role\":\"user\",\"content\":…}}`.");

static SHAPE: Rule = Rule::error("frame/shape", Sender, Needs::EITHER)
    .on(&["assistant", "user", "result", "system", "control_", "stream_event", "command_lifecycle"])
    .states("A known frame matches its schema in `schemas/stream-json/`. A host's request with no `request_id` only warns. With `--strict`, a frame of the agent's also has every field that the SDK's types require.")
    .except("Unknown fields and values; `null` in an optional field. Ids need not be UUIDs.")
    .source("The Agent SDK's type declarations, the `claude-codes` crate, and recordings.")
    .fix("Give the field the type that its schema states.");

/// What a line does to the session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Whatever is readable in it counts.
    Counts,
    Skipped,
    LosesFrame,
    KillsAgent,
}

/// Whether each side is in a run of bad lines, and the gravest level reported for that run.
#[derive(Default)]
pub(crate) struct Lines([Option<bool>; 2]);

impl Lines {
    pub(crate) fn unparsable(
        &mut self,
        at: At,
        from: Side,
        bad: BadLine<'_>,
        out: &mut Ledger,
    ) -> Effect {
        let is_error = bad.lost_frame || from == Side::Host;
        let (what, blame) =
            if bad.in_capture { ("record", Blame::Capture) } else { ("frame", from.into()) };
        let breach = JSON_LINE.at(at, format!("the line is not a {what}: {}", bad.cause)).by(blame);
        self.bad_line(from, is_error, breach, out);
        match from {
            Side::Host => Effect::KillsAgent,
            Side::Agent if bad.lost_frame => Effect::LosesFrame,
            Side::Agent => Effect::Skipped,
        }
    }

    /// Judges JSON that is not an object with a string `type`.
    pub(crate) fn untyped(
        &mut self,
        at: At,
        from: Side,
        json: Json<'_>,
        out: &mut Ledger,
    ) -> Effect {
        if from == Side::Host && json.is_set() {
            out.coverage.host = true;
            out.report(IGNORED.at(at, "the CLI drops a line that has no string `type`"));
            return Effect::Skipped;
        }
        let breach = JSON_LINE.at(at, "the line is not an object with a string `type`").by(from);
        self.bad_line(from, from == Side::Host || json.is_object(), breach, out);
        if from == Side::Host { Effect::KillsAgent } else { Effect::Skipped }
    }

    fn bad_line(&mut self, from: Side, is_error: bool, breach: Breach, out: &mut Ledger) {
        let reported = &mut self.0[from as usize];
        if *reported < Some(is_error) {
            *reported = Some(is_error);
            out.report(breach.warn_if(!is_error));
        }
    }

    #[inline]
    pub(crate) fn frame(
        &mut self,
        at: At,
        from: Side,
        view: &View<'_>,
        lone_surrogate: bool,
        out: &mut Ledger,
    ) -> Effect {
        self.0[from as usize] = None;
        if from == Side::Host && matches!(view.body, Body::Reply(_)) {
            out.happened("(host reply)");
        }
        let surrogate = || {
            lone_surrogate.then(|| {
                (LONE_SURROGATE.at(at, "a string holds half a surrogate pair"), Effect::Counts)
            })
        };
        let fault = direction(at, from, view)
            .or_else(|| dropped_or_fatal(at, from, view))
            .or_else(|| shape(at, from, view, out.is_strict))
            .or_else(surrogate);
        let Some((breach, effect)) = fault else { return Effect::Counts };
        out.report(breach.by(from));
        effect
    }
}

type Fault = Option<(Breach, Effect)>;

fn direction(at: At, from: Side, view: &View<'_>) -> Fault {
    let sender = view.sole_sender().filter(|sender| *sender != from)?;
    let breach = DIRECTION.at(at, format!("only the {sender} sends {}", quote(&view.kind_name())));
    // A misdirected request is still owed an error.
    Some((
        breach,
        if matches!(view.body, Body::Request(_)) { Effect::Counts } else { Effect::Skipped },
    ))
}

/// What the CLI is known to do with a host's malformed frames.
fn dropped_or_fatal(at: At, from: Side, view: &View<'_>) -> Fault {
    let ignored = |breach: Breach| Some((breach, Effect::Skipped));
    match &view.body {
        _ if from == Side::Agent => None,
        _ if view.kind.is_none() => ignored(
            IGNORED
                .at(at, format!("the CLI drops frames of type {}", quote(&view.type_name)))
                .field("/type"),
        ),
        Body::Reply(reply) if !reply.envelope.get("request_id").is_set() => ignored(
            IGNORED
                .at(at, "the CLI drops a reply that has no `response.request_id`")
                .field("/response"),
        ),
        Body::User(user) => user_role(at, user),
        _ => None,
    }
}

fn user_role(at: At, user: &User<'_>) -> Fault {
    if !user.message.get("role").is("user") {
        return Some((
            USER_ROLE.at(at, "a prompt's `message.role` is not `user`").field("/message/role"),
            Effect::KillsAgent,
        ));
    }
    let breach = || {
        USER_ROLE
            .at(at, "a prompt's content is neither a string nor an array")
            .field("/message/content")
    };
    (!user.content.is_string() && !user.content.is_array())
        .then(|| (breach().warn_if(!user.content.is_set()), Effect::Counts))
}

fn shape(at: At, from: Side, view: &View<'_>, is_strict: bool) -> Fault {
    let strictly =
        || (is_strict && from == Side::Agent).then(|| STRICT.as_ref()?.violation(view.json))?;
    let violation = view.kind?.schema.violation(view.json).or_else(strictly)?;
    let request = if let (Side::Host, Body::Request(request)) = (from, &view.body) {
        Some(request)
    } else {
        None
    };
    let is_fatal = request.is_some_and(|request| !request.body.is_set());
    let only_lacks_id =
        request.is_some() && view.subtype.is_some() && !view.json.get("request_id").is_set();
    let breach =
        SHAPE.at(at, format!("malformed {}: {}", quote(&view.kind_name()), violation.message));
    Some((
        breach.field(violation.pointer).warn_if(only_lacks_id),
        if is_fatal { Effect::KillsAgent } else { Effect::Counts },
    ))
}
