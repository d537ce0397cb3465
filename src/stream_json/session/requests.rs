//! Control requests in both directions. Each side picks its own ids.

use foldhash::{HashMap, HashSet};

use crate::{
    Side,
    findings::At,
    wire::{
        json::Digest,
        stream_json::{self, Reply, RequestKind},
    },
};

#[derive(Clone)]
pub(crate) struct Request {
    pub at: At,
    pub asker: Side,
    pub kind: RequestKind,
    content: Digest,
    /// How many answers it may get, and how many it is still owed.
    allowed: u32,
    owed: u32,
    pub first_answer: Option<At>,
    pub denied: bool,
    pub cancelled: bool,
    /// The host's answer, until the agent has echoed it.
    unechoed: Option<Digest>,
}

impl Request {
    pub(crate) fn is_open(&self) -> bool {
        self.owed > 0 && !self.cancelled
    }
}

/// What a reply turned out to be.
pub(crate) enum Answer {
    First(Request),
    /// A further answer that a redelivery or a reused id allows.
    Further,
    Surplus(Request),
    /// It names the tool call of an open permission request, instead of the request.
    ByCallId(Request),
    Unmatched,
    /// The agent's copy of the host's own reply, under `--replay-user-messages`.
    Echo,
}

#[derive(Default)]
pub(crate) struct Requests {
    by_id: HashMap<(Side, Digest), Request>,
    /// The latest permission request for each tool call.
    by_call: HashMap<Digest, Digest>,
    /// Calls whose request the host answered under the wrong id.
    misanswered: HashSet<Digest>,
    /// Ids that the host answered though nobody asked, to recognise their echoes.
    stray: HashSet<Digest>,
    /// The latest request that the host has answered: it has read everything up to there.
    pub host_read: Option<At>,
}

impl Requests {
    pub(crate) fn get(&self, asker: Side, id: &str) -> Option<&Request> {
        self.by_id.get(&(asker, Digest::of(id)))
    }

    pub(crate) fn open(&self) -> impl Iterator<Item = &Request> {
        self.by_id.values().filter(|request| request.is_open())
    }

    /// The latest permission request for a tool call.
    pub(crate) fn ask_for(&self, call: Digest) -> Option<&Request> {
        self.by_id.get(&(Side::Agent, *self.by_call.get(&call)?))
    }

    pub(crate) fn was_misanswered(&self, call: &str) -> bool {
        self.misanswered.contains(&Digest::of(call))
    }

    /// Takes a request. Returns the one still in flight whose id it reuses.
    pub(super) fn ask(
        &mut self,
        at: At,
        asker: Side,
        frame: &stream_json::Request<'_>,
        owed: u32,
    ) -> Option<At> {
        let id = Digest::of(frame.id.as_deref()?);
        let content = frame.body.digest();
        if let Some(earlier) = self.by_id.get_mut(&(asker, id)) {
            let redelivered = asker == Side::Agent && earlier.content == content;
            if redelivered || earlier.is_open() {
                earlier.allowed += 1;
                if redelivered {
                    return None;
                }
                earlier.owed += u32::from(asker == Side::Host);
                if earlier.content != content {
                    // Nothing tells which of the two an answer is for.
                    earlier.kind = RequestKind::Other;
                }
                return Some(earlier.at);
            }
        }
        if let RequestKind::Permission(ask) = &frame.kind {
            self.by_call.extend(ask.call.map(|call| (call, id)));
        }
        let kind = frame.kind.clone();
        let request = Request {
            at,
            asker,
            kind,
            content,
            allowed: 1,
            owed,
            first_answer: None,
            denied: false,
            cancelled: false,
            unechoed: None,
        };
        self.by_id.insert((asker, id), request);
        None
    }

    pub(super) fn cancel(&mut self, asker: Side, id: &str) -> bool {
        let Some(request) = self.by_id.get_mut(&(asker, Digest::of(id))) else { return false };
        request.cancelled = true;
        true
    }

    pub(super) fn answer(&mut self, at: At, from: Side, reply: &Reply<'_>) -> Answer {
        let Some(id) = reply.id.as_deref().map(Digest::of) else { return Answer::Unmatched };
        if from == Side::Agent && self.is_echo(id) {
            return Answer::Echo;
        }
        let Some(request) = self.by_id.get_mut(&(from.other(), id)) else {
            return if from == Side::Host { self.stray_answer(id) } else { Answer::Unmatched };
        };
        if from == Side::Host {
            self.host_read = self.host_read.max(Some(request.at));
            request.unechoed = Some(reply.envelope.digest());
        }
        request.owed = request.owed.saturating_sub(1);
        let Some(allowed) = request.allowed.checked_sub(1) else {
            return Answer::Surplus(request.clone());
        };
        request.allowed = allowed;
        if request.first_answer.is_some() {
            return Answer::Further;
        }
        request.first_answer = Some(at);
        request.denied = reply.denies();
        Answer::First(request.clone())
    }

    fn is_echo(&mut self, id: Digest) -> bool {
        let hosts_is_open = self.by_id.get(&(Side::Host, id)).map(|request| request.allowed > 0);
        match self.by_id.get_mut(&(Side::Agent, id)) {
            _ if hosts_is_open == Some(true) => false,
            Some(request) => {
                request.unechoed.take().is_some()
                    || (hosts_is_open.is_none() && request.first_answer.is_some())
            }
            None => hosts_is_open.is_none() && self.stray.contains(&id),
        }
    }

    fn stray_answer(&mut self, id: Digest) -> Answer {
        self.stray.insert(id);
        let ask = self.by_call.get(&id).and_then(|ask| self.by_id.get_mut(&(Side::Agent, *ask)));
        let Some(ask) = ask.filter(|ask| ask.is_open()) else { return Answer::Unmatched };
        ask.owed = 0;
        self.misanswered.insert(id);
        Answer::ByCallId(ask.clone())
    }

    /// For a bare log: a reply comes from the side opposite its request.
    pub(crate) fn replier(&self, reply: &Reply<'_>) -> Option<Side> {
        let id = Digest::of(reply.id.as_deref()?);
        let [by_host, by_agent] =
            [Side::Host, Side::Agent].map(|asker| self.by_id.get(&(asker, id)));
        let answers_by_call = self.ask_for(id).is_some_and(Request::is_open);
        Some(match (by_host, by_agent) {
            (_, Some(asked))
                if asked.unechoed.is_some_and(|answer| answer == reply.envelope.digest()) =>
            {
                Side::Agent
            }
            (Some(by_host), Some(by_agent)) => {
                let rank = |request: &Request| (request.allowed > 0, request.at);
                if rank(by_host) > rank(by_agent) { Side::Agent } else { Side::Host }
            }
            (Some(_), None) => Side::Agent,
            (None, None) if !answers_by_call => return None,
            (None, _) => Side::Host,
        })
    }
}
