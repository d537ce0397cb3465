//! Requests, streams and lists.

use foldhash::HashMap;

use super::{TYPES, event};
use crate::{
    Side,
    capture::BadLine,
    findings::{
        At, Blame, Breach, Coverage,
        Culprit::{Agent, Host},
        Ledger, Needs, Role, Rule, Subject, Tester,
    },
    managed_agents::session::{EndSign, Page, Session, State},
    wire::{
        json::{Digest, Json, fields},
        managed_agents::route::{BETA, Route, Target, names_beta},
    },
};

pub(super) const RULES: &[&Rule] = &[
    &BETA_HEADER,
    &SEND_BODY,
    &SEND_REPLY,
    &STREAM_PATH,
    &STREAM_BEFORE_SEND,
    &CATCH_UP,
    &FOLLOW_CURSOR,
    &CLEANUP_WHILE_RUNNING,
    &SSE_FRAME,
];

const GUIDE: &str = "The service's guide to events and streaming.";

static BETA_HEADER: Rule = Rule::error("http/beta-header", Host, Needs::HTTP)
    .on(&["(headers)"])
    .once()
    .states("Every session request names the beta `managed-agents-2026-04-01` in `anthropic-beta`.")
    .except("Other betas beside it; a later date; a request whose headers were not recorded.")
    .source(GUIDE)
    .fix("Add the beta to every request, streams included; without it the service answers 404.");

static SEND_BODY: Rule = Rule::error("http/send-body", Host, Needs::HTTP)
    .on(&["(send)"])
    .once()
    .states("The body of a send is a JSON object with an `events` array. The events of any other body are not judged.")
    .source(TYPES)
    .fix("Wrap even a single event as `{\"events\":[…]}`.");

static SEND_REPLY: Rule = Rule::warning("http/send-reply", Agent, Needs::HTTP)
    .on(&["(send)"])
    .once()
    .since(2)
    .certain_in_a_test()
    .states("The reply to an accepted send lists its events in `data`.")
    .except("A send of interrupts alone; a reply whose body is empty or was not recorded.")
    .source(TYPES)
    .fix("Answer with each event and its `id`: a host needs those to know its own turn.");

/// For a send with something to echo.
pub(crate) fn send_reply(at: At, body: Json<'_>) -> Option<Breach> {
    let is_something_else = !body.get("data").exists()
        && body.to_value().as_object().is_some_and(|fields| !fields.is_empty());
    is_something_else.then(|| SEND_REPLY.at(at, "the reply to a send has no `data`"))
}

static STREAM_PATH: Rule = Rule::warning("http/stream-path", Host, Needs::HTTP)
    .on(&["(stream)"])
    .states("Streams use the documented paths.")
    .source("The TypeScript SDK. The `claude-api` crate uses an older path, so this only warns.")
    .fix("Stream from `/v1/sessions/{id}/events/stream`, or `…/threads/{id}/stream`.");

static STREAM_BEFORE_SEND: Rule = Rule::warning("http/stream-before-send", Host, Needs::HTTP)
    .on(&["(send)"])
    .states("In a log that has its start, a stream is open before the first send.")
    .except("The host lists afterwards, never streams, uses `initial_events`, or makes both requests at once.")
    .source(GUIDE)
    .fix("Open the stream first: it does not replay what came before.");

static CATCH_UP: Rule = Rule::warning("http/catch-up", Host, Needs::HTTP)
    .on(&["(dropped stream)"])
    .states("After reopening a dropped stream, the host lists the session's events.")
    .except("A drop between turns. A filtered or descending list counts.")
    .source(GUIDE)
    .fix("Open the stream, list every page, and skip the ids that you have seen.");

static FOLLOW_CURSOR: Rule = Rule::warning("http/follow-cursor", Host, Needs::HTTP)
    .on(&["(next page)"])
    .states("A list's `next_page` is followed. In the gate it is an error if the host then misses something.")
    .except("A peek with `order=desc` or `limit=1`; a time filter; the rest was already streamed.")
    .source(TYPES)
    .fix("Page by `next_page` until it is absent or null; there is no `has_more`.");

static CLEANUP_WHILE_RUNNING: Rule = Rule::warning("http/cleanup-while-running", Host, Needs::HTTP)
    .on(&["(cleanup)"])
    .once()
    .states("The host does not archive or delete a session that it knows to be running.")
    .except("A session that waits for an action is idle. A refusal just after an idle is the server's lag.")
    .source("The service's guide to session operations, and real captures.")
    .fix("Interrupt, and wait for the idle.");

static SSE_FRAME: Rule = Rule::error("http/sse-frame", Agent, Needs::EITHER)
    .on(&["(line as text)"])
    .states("The data of a stream's frame is a JSON object with a string `type`.")
    .except("Comments; `ping` and `error` frames; empty or multi-line data; a last frame that was cut short. The frame's name need not be the type.")
    .source(TYPES)
    .fix("Send one whole event in each frame; if a proxy wrote this, have it close the stream instead.");

/// Whether a line that is not JSON stands where an event should. A bare log's stray prose does not.
pub(crate) fn is_lost_event(bad: BadLine<'_>, is_bare: bool) -> bool {
    let is_transport = bad.text.starts_with(b":") || bad.text.starts_with(b"event:");
    (bad.lost_frame || !is_bare) && !is_transport
}

pub(crate) fn untyped(at: At, from: Side) -> Breach {
    let rule = if from == Side::Host { &event::OUTGOING_TYPE } else { &SSE_FRAME };
    rule.at(at, "the event is not an object with a string `type`")
}

/// The first send, if no stream was open for it, and what has happened since.
enum FirstSend {
    Pending(At),
    Answered(At),
    StreamedLate { send: At, stream: At },
    Fine,
}

#[derive(Default)]
pub(crate) struct HttpRules {
    first_send: Option<FirstSend>,
    dropped: Option<At>,
    /// A stream opened after a drop, until the host lists.
    reopened: Option<(At, At)>,
    /// Each `next_page` that has not been asked for.
    cursors: HashMap<Digest, At>,
    last_request: Option<At>,
    /// Half a frame on each connection, which is no fault if that connection ends next.
    maybe_cut: HashMap<Digest, Breach>,
}

impl HttpRules {
    pub(crate) fn unparsable(
        &mut self,
        at: At,
        from: Side,
        connection: Digest,
        bad: BadLine<'_>,
        out: &mut Ledger,
    ) {
        let rule = if from == Side::Host { &event::OUTGOING_TYPE } else { &SSE_FRAME };
        let breach = rule.at(at, format!("this is not an event: {}", bad.cause));
        if bad.in_capture {
            out.report(breach.by(Blame::Capture));
        } else if from == Side::Agent && bad.lost_frame && !out.coverage.bare {
            self.maybe_cut.insert(connection, breach);
        } else {
            out.coverage.saw(from);
            out.report(breach);
        }
    }

    #[inline]
    pub(crate) fn next_record(&mut self, connection: Digest, is_end: bool, out: &mut Ledger) {
        if !self.maybe_cut.is_empty()
            && let Some(breach) = self.maybe_cut.remove(&connection).filter(|_| !is_end)
        {
            out.report(breach);
        }
    }

    pub(crate) fn dropped(&mut self, at: At) {
        self.dropped = Some(at);
    }

    pub(crate) fn request(
        &mut self,
        at: At,
        request: Json<'_>,
        target: &Target,
        session: &Session,
        out: &mut Ledger,
    ) {
        let [headers, body, path] = fields!(request, "headers", "body", "path");
        // A retry of the same request draws nothing new.
        let same_request = Subject::Id(Digest::of((path.digest(), body.digest())));
        let betas =
            headers.members().filter(|(name, _)| name.eq_ignore_ascii_case("anthropic-beta"));
        let mut betas = betas.flat_map(|(_, value)| value.strings().chain(value.str()));
        if headers.members().next().is_some() && !betas.any(|header| names_beta(&header)) {
            let breach = BETA_HEADER.at(at, format!("the request does not name the beta `{BETA}`"));
            out.report(breach.field("/headers/anthropic-beta").about(same_request));
        }
        self.last_request = Some(at);
        if headers.members().next().is_some() {
            out.happened("(headers)");
        }
        match target.route {
            Route::Send => {
                out.happened("(send)");
                if !body.get("events").is_array() {
                    out.report(
                        SEND_BODY
                            .at(at, "the body has no `events` array")
                            .field("/body")
                            .about(same_request),
                    );
                }
                out.report_all(
                    event::system_message_position(at, body.get("events"))
                        .map(|breach| breach.about(same_request)),
                );
                let is_covered = session.feed.is_streaming() || session.turn.is_some();
                self.first_send.get_or_insert(if is_covered {
                    FirstSend::Fine
                } else {
                    FirstSend::Pending(at)
                });
            }
            Route::Stream { documented } => {
                out.happened("(stream)");
                if !documented {
                    out.report(STREAM_PATH.at(at, "the stream's path is not the documented one"));
                }
                if target.thread.is_none() {
                    self.stream(at);
                }
            }
            Route::List => {
                self.reopened = None;
                self.first_send = self.first_send.take().map(|_| FirstSend::Fine);
                if let Some(cursor) = target.query.value("page") {
                    self.cursors.remove(&Digest::of(cursor));
                }
            }
            Route::Archive | Route::Delete => {
                out.happened("(cleanup)");
                out.report_all(cleanup_while_running(at, session, &out.coverage))
            }
            _ => {}
        }
    }

    fn stream(&mut self, at: At) {
        self.reopened = self.reopened.or(self.dropped.take().map(|dropped| (at, dropped)));
        self.first_send = self.first_send.take().map(|first| match first {
            FirstSend::Pending(_) => FirstSend::Fine,
            FirstSend::Answered(send) => FirstSend::StreamedLate { send, stream: at },
            settled => settled,
        });
    }

    pub(crate) fn answered(&mut self, request: At) {
        if matches!(self.first_send, Some(FirstSend::Pending(send)) if send == request) {
            self.first_send = Some(FirstSend::Answered(request));
        }
    }

    pub(crate) fn page(
        &mut self,
        at: At,
        page: &Page<'_>,
        next_page: Json<'_>,
        session: &Session,
        log: &Coverage,
    ) {
        let (target, feed) = (page.target, &session.feed);
        let is_peek = target.query.is_descending()
            || target.query.value("limit") == Some("1")
            || target.query.filters_by("created_at");
        let reaches_stream =
            page.ids.last().copied().flatten().is_some_and(|id| feed.was_streamed(id));
        let rest_is_streamed =
            feed.is_streaming() && !feed.has_gap() && (log.start || reaches_stream);
        if let Some(cursor) = next_page.id().filter(|_| !is_peek && !rest_is_streamed) {
            self.cursors.entry(Digest::of(cursor)).or_insert(at);
        }
    }

    pub(crate) fn left_pages_unread(&self) -> bool {
        !self.cursors.is_empty()
    }

    pub(super) fn end(&self, session: &Session, out: &mut Ledger) {
        let has_start = out.coverage.start;
        let has_end = out.coverage.has_end();
        let had_time = (has_end || session.turn.is_none())
            && session.end.is_none_or(|end| end.sign == EndSign::Accepted);
        if let Some(FirstSend::StreamedLate { send, stream }) = self.first_send
            && has_start
            && had_time
        {
            let breach = STREAM_BEFORE_SEND
                .at(send, "the host sends before it has a stream, and never lists what it missed");
            out.report(breach.related(stream, "the stream opens only here"));
        }
        if let Some((reopened, dropped)) = self.reopened.filter(|_| had_time) {
            let breach = CATCH_UP
                .at(reopened, "the host reopens the stream, but never lists what it missed");
            out.report(breach.related(dropped, "the stream dropped here, in the middle of a turn"));
        }
        let stands = |page: &At| has_end || self.last_request > Some(*page);
        let is_gate = out.coverage.tester == Some(Tester::Gate);
        out.report_all(self.cursors.values().filter(|page| is_gate || stands(page)).map(|page| {
            FOLLOW_CURSOR
                .at(*page, "the host never asks for the page that `next_page` names")
                .field("/body/next_page")
                .in_role(Role::Omission { stands: stands(page) })
        }));
    }
}

fn cleanup_while_running(at: At, session: &Session, log: &Coverage) -> Option<Breach> {
    let (State::Running, Some(since)) = session.state else { return None };
    let is_known =
        session.end.is_none() && !session.feed.has_gap() && session.host_knew(since, log);
    let breach = CLEANUP_WHILE_RUNNING.at(at, "the host cleans up a session that is running");
    is_known.then(|| {
        breach.related(since, "it has been running since here").about(Subject::Frame(since))
    })
}
