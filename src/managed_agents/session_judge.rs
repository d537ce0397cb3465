//! Runs each record of one session through the decoder, the rules and the session model.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::{
    listing_order::ListingOrder,
    rules::{Received, Rules, Sent, http},
    session::{Effect, EndSign, Page, Session, Source},
};
use crate::{
    Outcome, Side,
    capture::{self, Record, Refusal},
    findings::{At, Ending, Ledger},
    wire::{
        json::{Digest, Json, Parsed, fields},
        managed_agents::{
            Body, View,
            route::{Route, Target},
        },
        text::clip,
    },
};

/// A request that waits for its response, or whose stream is open.
struct Exchange {
    at: At,
    target: Target,
    sent: Vec<Posted>,
}

struct Posted {
    at: At,
    effect: Effect,
    digest: Digest,
    event: Value,
}

#[derive(Default)]
pub(super) struct SessionJudge {
    session: Session,
    rules: Rules,
    exchanges: HashMap<Digest, Exchange>,
    /// Events whose request was refused or has no reply. Sending one again is a retry.
    unacknowledged: HashSet<Digest>,
    /// The log has other sessions, so frames of unknown streams need not be this one's.
    pub is_one_of_several: bool,
    order: ListingOrder,
    /// The stream of the record that is being judged.
    connection: Digest,
}

impl SessionJudge {
    pub(super) fn record(&mut self, record: Record<'_>, ledger: &mut Ledger) {
        let Record { line, from, via, body, .. } = record;
        let connection = via.unwrap_or_default().digest();
        self.connection = connection;
        self.rules.http.next_record(connection, matches!(body, capture::Body::Eof), ledger);
        match body {
            capture::Body::Frame(frame) => self.frame(line, from, frame, ledger),
            capture::Body::Request(request) => self.request(line, request, ledger),
            capture::Body::Response(response) => self.response(line, response, ledger),
            capture::Body::Bad(bad) if http::is_lost_event(bad, ledger.coverage.bare) => {
                let at = ledger.mark(line, bad.text, None);
                let from = from.unwrap_or(Side::Agent);
                ledger.narrate(at, from, bad.text, || "not an event".to_owned());
                self.rules.http.unparsable(at, from, connection, bad, ledger);
                self.lose_event(from);
            }
            capture::Body::Eof if via.is_some() || from == Some(Side::Agent) => {
                let at = ledger.mark(line, b"end of stream", None);
                ledger.narrate(at, from.unwrap_or(Side::Agent), b"", || "end of stream".to_owned());
                self.close_stream(at, connection);
                ledger.happened("(dropped stream)");
                // Without `via`, the next connection cannot be told from this one.
                if via.is_none() {
                    self.session.previews.lose_frame(connection);
                }
            }
            _ => {}
        }
        if self.session.end.is_some() {
            ledger.happened("(end of a session)");
        }
        self.collect_turns(ledger);
    }

    fn collect_turns(&mut self, ledger: &mut Ledger) {
        let finished = self.session.finished.drain(..);
        if ledger.keeps_timeline {
            ledger.turns.extend(finished);
        }
    }

    fn lose_event(&mut self, from: Side) {
        if from == Side::Agent {
            self.session.feed.miss_events();
            self.session.previews.lose_frame(self.connection);
        }
    }

    fn close_stream(&mut self, at: At, connection: Digest) {
        let is_threads =
            self.exchanges.remove(&connection).is_some_and(|open| open.target.thread.is_some());
        if !is_threads && self.session.feed.close_stream(connection, self.session.turn.is_some()) {
            self.rules.http.dropped(at);
        }
    }

    fn frame(&mut self, line: usize, from: Option<Side>, frame: Parsed<'_>, ledger: &mut Ledger) {
        let at = ledger.mark(line, frame.text, frame.member);
        let Some(event) = self.decode(at, from, frame.json, frame.text, ledger) else { return };
        if event.from == Side::Host {
            self.send(at, &event, Json::default(), ledger);
            return;
        }
        if ledger.coverage.bare {
            self.order.observe(&event);
            if self.rules.status.begins_another_session(&event, &self.session, ledger) {
                self.session.end = None;
                ledger.coverage.start = false;
            }
        }
        let connection = self.connection;
        let target = self.exchanges.get(&connection).map(|exchange| &exchange.target);
        if target.is_some() || !self.is_one_of_several {
            receive(
                at,
                &event,
                Source::Stream { connection, target },
                &mut self.session,
                &mut self.rules,
                ledger,
            );
        }
    }

    /// Decodes and counts an event, unless it belongs to the transport or has no type.
    fn decode<'a>(
        &mut self,
        at: At,
        from: Option<Side>,
        json: Json<'a>,
        text: &[u8],
        ledger: &mut Ledger,
    ) -> Option<View<'a>> {
        let Some(event) = View::decode(json, from) else {
            let from = from.unwrap_or(Side::Agent);
            ledger.narrate(at, from, text, || "not an event".to_owned());
            ledger.coverage.saw(from);
            ledger.report(http::untyped(at, from));
            self.lose_event(from);
            return None;
        };
        ledger.coverage.saw(event.from);
        match event.kind {
            Some(kind) => ledger.count_known(kind),
            None if event.from == Side::Agent && matches!(&*event.type_name, "ping" | "error") => {
                return None;
            }
            None => ledger.count_unknown(&event.type_name),
        }
        ledger.narrate(at, event.from, text, || event.summary());
        Some(event)
    }

    /// An event inside a request or a response gets a position of its own, on that record's line.
    fn unpack<'a>(
        &mut self,
        line: usize,
        from: Side,
        json: Json<'a>,
        ledger: &mut Ledger,
    ) -> Option<(At, View<'a>)> {
        let text = json.to_value().to_string();
        let at = ledger.mark(line, text.as_bytes(), None);
        Some((at, self.decode(at, Some(from), json, text.as_bytes(), ledger)?))
    }

    fn send(&mut self, at: At, event: &View<'_>, batch: Json<'_>, ledger: &mut Ledger) -> Effect {
        self.session.note_knowledge(event);
        ledger.coverage.gap = self.session.feed.has_gap();
        let is_retry =
            !self.unacknowledged.is_empty() && self.unacknowledged.contains(&event.json.digest());
        let sent = Sent { at, event, batch, session: &self.session, log: ledger.coverage };
        let is_faulty = self.rules.sent(&sent, is_retry, ledger);
        self.session.send(at, event, is_faulty)
    }

    fn request(&mut self, line: usize, request: Parsed<'_>, ledger: &mut Ledger) {
        let [id, method, path, body] = fields!(request.json, "id", "method", "path", "body");
        let method = method.str().unwrap_or_default();
        let path = path.str().unwrap_or_default();
        let at = ledger.mark(line, request.text, request.member);
        let coverage = &mut ledger.coverage;
        coverage.http = true;
        coverage.host = true;
        coverage.agent = true;
        let below = path.splitn(5, '/').nth(4).unwrap_or(&path);
        ledger.narrate(at, Side::Host, request.text, || format!("{method} {}", clip(below, 40)));
        let Some(target) = Target::parse(&method, &path) else { return };
        self.rules.http.request(at, request.json, &target, &self.session, ledger);

        let batch = match target.route {
            Route::Send => body.get("events"),
            Route::Create => body.get("initial_events"),
            _ => Json::default(),
        };
        let mut sent = Vec::new();
        for json in batch.items() {
            if let Some((at, event)) = self.unpack(line, Side::Host, json, ledger) {
                let effect = self.send(at, &event, batch, ledger);
                sent.push(Posted { at, effect, digest: json.digest(), event: json.to_value() });
            }
        }
        self.unacknowledged.extend(sent.iter().map(|posted| posted.digest));
        match target.route {
            Route::Stream { .. } if target.thread.is_none() => {
                self.session.feed.open_stream(id.digest(), self.session.turn.is_some())
            }
            Route::Archive | Route::Delete => self.session.is_leaving = true,
            Route::Update => self.session.lift_budget(),
            _ => {}
        }
        self.exchanges.insert(id.digest(), Exchange { at, target, sent });
    }

    fn response(&mut self, line: usize, response: Parsed<'_>, ledger: &mut Ledger) {
        let [id, status, body] = fields!(response.json, "id", "status", "body");
        let at = ledger.mark(line, response.text, response.member);
        let status = status.int().unwrap_or(200);
        ledger.narrate(at, Side::Agent, response.text, || format!("HTTP {status}"));
        let Some(exchange) = self.exchanges.remove(&id.digest()) else { return };
        self.rules.http.answered(exchange.at);
        if !(200..300).contains(&status) {
            return self.refused(id.digest(), &exchange, body, ledger);
        }
        for posted in &exchange.sent {
            self.unacknowledged.remove(&posted.digest);
            self.rules.event.accepted(posted.event["type"].as_str().unwrap_or_default());
        }
        match exchange.target.route {
            Route::Send => {
                if exchange.sent.iter().any(|posted| posted.event["type"] != "user.interrupt") {
                    ledger.report_all(super::rules::http::send_reply(at, body));
                }
                self.echoes(line, &exchange, body.get("data"), ledger)
            }
            Route::List => self.page(at, &exchange.target, body, ledger),
            Route::Stream { .. } => self.exchanges.extend([(id.digest(), exchange)]),
            Route::Archive | Route::Delete => self.session.finish(at, EndSign::Accepted),
            Route::Create | Route::Retrieve | Route::Update => self.session.describe(at, body),
            Route::Threads => {
                for thread in body.get("data").items() {
                    self.session.describe_thread(at, thread);
                }
            }
            Route::Other => {}
        }
    }

    fn refused(&mut self, id: Digest, exchange: &Exchange, body: Json<'_>, ledger: &mut Ledger) {
        for posted in exchange.sent.iter().rev() {
            self.session.undo(posted.at, posted.effect);
        }
        match exchange.target.route {
            Route::Archive | Route::Delete => self.session.is_leaving = false,
            Route::Stream { .. } => drop(self.session.feed.close_stream(id, false)),
            _ => {}
        }
        if body
            .get("error")
            .get("message")
            .str()
            .is_some_and(|text| text.contains("waiting on responses"))
        {
            self.session.async_tools = Some(false);
            self.rules
                .action
                .refused_as_blocked(exchange.sent.iter().map(|posted| posted.at), ledger);
        }
    }

    fn echoes(&mut self, line: usize, exchange: &Exchange, data: Json<'_>, ledger: &mut Ledger) {
        // An interrupt may leave no echo, so interrupts cannot be paired by position.
        let sent = exchange.sent.iter().filter(|posted| posted.event["type"] != "user.interrupt");
        let is_paired = sent.clone().count()
            == data.items().filter(|echo| !echo.get("type").is("user.interrupt")).count();
        let mut sent = sent.filter(|_| is_paired);
        for json in data.items() {
            let Some((at, echo)) = self.unpack(line, Side::Agent, json, ledger) else { continue };
            receive(at, &echo, Source::Reply, &mut self.session, &mut self.rules, ledger);
            if !matches!(echo.body, Body::Interrupt)
                && let Some(posted) = sent.next()
            {
                ledger.happened("(echo in a reply)");
                ledger.report_all(super::rules::event::echo_matches(
                    at,
                    &echo,
                    posted.at,
                    &posted.event,
                ));
            }
        }
    }

    fn page(&mut self, at: At, target: &Target, body: Json<'_>, ledger: &mut Ledger) {
        let [data, next_page] = fields!(body, "data", "next_page");
        let mut events: Vec<_> = data.items().collect();
        if target.query.is_descending() {
            events.reverse();
        }
        let ids = events.iter().map(|event| event.get("id").id().map(Digest::of)).collect();
        let page = Page { target, ids, is_last: next_page.id().is_none() };
        if !page.is_last {
            ledger.happened("(next page)");
        }
        let history = self.session.feed.begin_page(&page);
        for (position, json) in events.into_iter().enumerate() {
            if let Some((at, event)) = self.unpack(at.line, Side::Agent, json, ledger) {
                let source = Source::List { target, history: position < history };
                receive(at, &event, source, &mut self.session, &mut self.rules, ledger);
            }
        }
        self.session.feed.end_page(&page);
        self.rules.http.page(at, &page, next_page, &self.session, &ledger.coverage);
    }

    /// Whether a request is still owed its response, or has a stream open.
    pub(super) fn awaits(&self, request: Digest) -> bool {
        self.exchanges.contains_key(&request)
    }

    pub(super) fn finish(mut self, complete: bool, ledger: &mut Ledger) -> Result<(), Refusal> {
        if self.order.is_newest_first(self.rules.status.outlives_its_end) {
            return Err(Refusal::NewestFirst);
        }
        ledger.coverage.ending = if complete { Ending::Seen } else { Ending::Unseen };
        ledger.coverage.gap = self.session.feed.has_gap() || self.rules.http.left_pages_unread();
        self.rules.end(&self.session, ledger);
        self.session.close_turn(Outcome::Open, None);
        self.collect_turns(ledger);
        Ok(())
    }
}

fn receive(
    at: At,
    event: &View<'_>,
    source: Source<'_>,
    session: &mut Session,
    rules: &mut Rules,
    ledger: &mut Ledger,
) {
    let first_copy = event.id_digest.and_then(|id| session.feed.first_copy(id)).copied();
    let is_next = source.brings_next(first_copy.as_ref());
    if is_next {
        session.resume(event, source, ledger.coverage.start);
    }
    ledger.coverage.gap = session.feed.has_gap();
    let log = ledger.coverage;
    rules.received(&Received { at, event, source, first_copy, is_next, session, log }, ledger);
    session.receive(at, event, source, is_next);
    ledger.coverage.start &= !session.has_forgotten();
}
