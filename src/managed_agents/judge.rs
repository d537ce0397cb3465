//! Gives each session of a log a judge of its own, and each record to the judge of its session.

use super::session_judge::SessionJudge;
use crate::{
    capture::{Body, Record, Refusal},
    findings::{Coverage, Ledger},
    wire::{
        json::{Json, fields},
        managed_agents::route::{Route, Target},
    },
};

/// Beyond this, the session that has been silent for longest is judged as far as it got.
const MOST_SESSIONS: usize = 256;

pub(crate) struct Judge {
    /// The one that the ledger is on.
    current: Open,
    /// With the coverage of each, the one that has been silent for longest first.
    others: Vec<(Open, Coverage)>,
    /// The log has its end.
    complete: bool,
}

#[derive(Default)]
struct Open {
    id: Option<String>,
    /// It has made a request, so the log's next session is another.
    is_taken: bool,
    number: usize,
    judge: Box<SessionJudge>,
}

impl Judge {
    pub(crate) fn new(complete: bool, ledger: &Ledger) -> Self {
        Self {
            current: Open { number: ledger.session, ..Open::default() },
            others: Vec::new(),
            complete,
        }
    }

    pub(crate) fn record(&mut self, record: Record<'_>, ledger: &mut Ledger) {
        match (&record.body, record.via) {
            (Body::Request(request), _) => self.follow_request(request.json, ledger),
            (Body::Response(response), _) => self.follow_response(response.json, ledger),
            (Body::Signal(_), _) => self.complete = false,
            (Body::Exit(status), _) => self.complete &= matches!(status, 0 | 1),
            (_, Some(via)) if !self.others.is_empty() => {
                self.turn_to(|other| other.judge.awaits(via.digest()), ledger);
            }
            _ => {}
        }
        self.current.judge.record(record, ledger);
    }

    fn follow_request(&mut self, request: Json<'_>, ledger: &mut Ledger) {
        let [method, path] =
            fields!(request, "method", "path").map(|part| part.str().unwrap_or_default());
        let Some(Target { route, session, .. }) = Target::parse(&method, &path) else { return };
        if session.is_none() && route != Route::Create {
            return;
        }
        // A log may leave out the reply that names a new session.
        let is_known = session.is_some()
            && (self.turn_to(|other| other.id == session, ledger) || self.current.id.is_none());
        if !is_known && self.current.is_taken {
            self.begin_session(route == Route::Create, ledger);
        }
        self.current.id = session;
        self.current.is_taken = true;
    }

    fn follow_response(&mut self, response: Json<'_>, ledger: &mut Ledger) {
        let [request, body] = fields!(response, "id", "body");
        if self.turn_to(|other| other.judge.awaits(request.digest()), ledger)
            && body.get("type").is("session")
        {
            self.current.id = self.current.id.take().or(body.get("id").id().map(Into::into));
        }
    }

    /// Returns whether there is such a session.
    fn turn_to(&mut self, is_it: impl Fn(&Open) -> bool, ledger: &mut Ledger) -> bool {
        if is_it(&self.current) {
            return true;
        }
        let found = self.others.iter().rposition(|(other, _)| is_it(other));
        found.map(|index| self.others.remove(index)).map(|next| self.switch(next, ledger)).is_some()
    }

    fn switch(&mut self, (next, coverage): (Open, Coverage), ledger: &mut Ledger) {
        ledger.session = next.number;
        self.others.push((
            std::mem::replace(&mut self.current, next),
            std::mem::replace(&mut ledger.coverage, coverage),
        ));
    }

    fn begin_session(&mut self, has_start: bool, ledger: &mut Ledger) {
        let coverage = Coverage { start: has_start, gap: false, ..ledger.coverage };
        if self.others.len() >= MOST_SESSIONS {
            let (oldest, coverage) = self.others.remove(0);
            let current = std::mem::replace(&mut ledger.coverage, coverage);
            let _ = oldest.finish(false, ledger);
            ledger.coverage = current;
        }
        let mut next = Open { number: ledger.next_session(), ..Open::default() };
        next.judge.is_one_of_several = true;
        self.switch((next, coverage), ledger);
    }

    pub(crate) fn finish(self, ledger: &mut Ledger) -> Result<(), Refusal> {
        let current = ledger.coverage;
        self.others.into_iter().chain([(self.current, current)]).try_for_each(|(open, coverage)| {
            ledger.coverage = coverage;
            open.finish(self.complete, ledger)
        })
    }
}

impl Open {
    fn finish(self, complete: bool, ledger: &mut Ledger) -> Result<(), Refusal> {
        ledger.session = self.number;
        self.judge.finish(complete, ledger).map(|()| ledger.end_session())
    }
}
