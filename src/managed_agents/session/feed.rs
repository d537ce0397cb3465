//! How events reach the log: streams and lists, merged by id, and the gaps between them.

use foldhash::HashSet;

use super::bounded_map::BoundedMap;
use crate::{
    findings::At,
    wire::{
        json::{Digest, fields},
        managed_agents::{View, route::Target},
    },
};

/// The way by which one copy of an event came.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    /// On a connection, with the request that opened it if the log has that.
    Stream { connection: Digest, target: Option<&'a Target> },
    /// An event is `history` if later ones have already been taken in order.
    List { target: &'a Target, history: bool },
    /// The reply to a send, which gives ids but no order.
    Reply,
}

impl<'a> Source<'a> {
    /// The thread whose own log this is.
    pub(crate) fn thread(self) -> Option<&'a str> {
        match self {
            Self::Stream { target, .. } => target?.thread.as_deref(),
            Self::List { target, .. } => target.thread.as_deref(),
            Self::Reply => None,
        }
    }

    /// Whether an event that came this way is the next of the session's own log.
    #[inline]
    pub(crate) fn brings_next(self, first_copy: Option<&Seen>) -> bool {
        let has_order = !matches!(self, Self::Reply | Self::List { history: true, .. });
        has_order && self.thread().is_none() && first_copy.is_none_or(|seen| !seen.is_in_order)
    }

    #[inline]
    pub(crate) fn connection(self) -> Option<Digest> {
        if let Self::Stream { connection, .. } = self { Some(connection) } else { None }
    }
}

/// The first copy of an id.
#[derive(Clone, Copy)]
pub(crate) struct Seen {
    pub at: At,
    pub type_name: Digest,
    /// What copies must agree on besides the type.
    pub substance: Digest,
    /// The connection on which it was last streamed.
    pub streamed_on: Option<Digest>,
    is_in_order: bool,
}

/// One page of a list, oldest event first.
pub(crate) struct Page<'a> {
    pub target: &'a Target,
    pub ids: Vec<Option<Digest>>,
    pub is_last: bool,
}

/// Whether events may be missing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Gap {
    #[default]
    None,
    /// Since some point, nothing has been listening.
    Trailing,
    /// The log went on with this event, and what came before it has not been listed.
    Before(Option<Digest>),
}

#[derive(Default)]
pub(crate) struct Feed {
    pub(super) seen: BoundedMap<Seen, 200_000>,
    /// The open streams of the session's own log.
    streams: HashSet<Digest>,
    gap: Gap,
}

impl Feed {
    #[inline]
    pub(crate) fn first_copy(&self, id: Digest) -> Option<&Seen> {
        self.seen.get(id)
    }

    pub(crate) fn has_gap(&self) -> bool {
        self.gap != Gap::None
    }

    pub(crate) fn is_streaming(&self) -> bool {
        !self.streams.is_empty()
    }

    pub(crate) fn was_streamed(&self, id: Digest) -> bool {
        self.seen.get(id).is_some_and(|seen| seen.streamed_on.is_some())
    }

    fn is_in_order(&self, id: Option<Digest>) -> bool {
        id.and_then(|id| self.seen.get(id)).is_some_and(|seen| seen.is_in_order)
    }

    /// Records a copy, and returns whether it is the first.
    #[inline]
    pub(super) fn record(
        &mut self,
        at: At,
        event: &View<'_>,
        source: Source<'_>,
        is_next: bool,
    ) -> bool {
        let Some(id) = event.id_digest else { return true };
        let first = || Seen {
            at,
            type_name: Digest::of(&event.type_name),
            substance: Self::substance(event),
            streamed_on: None,
            is_in_order: false,
        };
        let seen = self.seen.entry(id, first);
        seen.is_in_order |= is_next;
        seen.streamed_on = source.connection().or(seen.streamed_on);
        seen.at == at
    }

    pub(crate) fn substance(event: &View<'_>) -> Digest {
        if !event.type_name.starts_with("agent.") {
            return Digest::default();
        }
        let [name, input] = fields!(event.json, "name", "input");
        Digest::of((name.digest(), input.digest(), event.content.digest()))
    }

    pub(crate) fn open_stream(&mut self, connection: Digest, mid_turn: bool) {
        if mid_turn && !self.is_streaming() {
            self.miss_events();
        }
        self.streams.insert(connection);
    }

    /// Returns whether the session is now at work with nobody listening.
    pub(crate) fn close_stream(&mut self, connection: Digest, mid_turn: bool) -> bool {
        self.streams.remove(&connection);
        let is_drop = mid_turn && !self.is_streaming();
        if is_drop {
            self.miss_events();
        }
        is_drop
    }

    pub(crate) fn miss_events(&mut self) {
        if self.gap == Gap::None {
            self.gap = Gap::Trailing;
        }
    }

    /// Takes the next streamed event. Returns whether events may be missing right before it.
    pub(super) fn resume(&mut self, id: Option<Digest>) -> bool {
        let is_first = self.gap == Gap::Trailing && id.is_some();
        if is_first {
            self.gap = Gap::Before(id);
        }
        is_first
    }

    /// How many events at the head of a page are history.
    pub(crate) fn begin_page(&mut self, page: &Page<'_>) -> usize {
        let target = page.target;
        let known = page.ids.iter().rposition(|id| self.is_in_order(*id));
        let may_skip = if target.query.is_descending() {
            !page.is_last && known.is_none()
        } else {
            page.is_filtered() && !self.is_streaming()
        };
        if target.thread.is_none()
            && (may_skip || (page.is_filtered() && known < page.ids.len().checked_sub(1)))
        {
            self.miss_events();
        }
        match self.gap {
            _ if target.query.is_descending() && target.query.value("page").is_some() => {
                page.ids.len()
            }
            Gap::Before(id) if !page.ids.contains(&id) => page.ids.len(),
            _ => known.map_or(0, |last| last + 1),
        }
    }

    /// An unfiltered list fills a gap once it reaches the event after the gap, or its own end.
    pub(crate) fn end_page(&mut self, page: &Page<'_>) {
        let is_filled = match self.gap {
            Gap::Before(id) if !page.target.query.is_descending() => page.ids.contains(&id),
            _ => page.is_last && self.gap == Gap::Trailing,
        };
        if is_filled && !page.is_filtered() && page.target.thread.is_none() {
            self.gap = Gap::None;
        } else if matches!(self.gap, Gap::Before(id) if page.ids.contains(&id) || page.is_last)
            && !self.is_streaming()
        {
            // No stream will deliver what follows, so later pages must count as news.
            self.gap = Gap::Trailing;
        }
    }
}

impl Page<'_> {
    fn is_filtered(&self) -> bool {
        self.target.query.filters_by("types") || self.target.query.filters_by("created_at")
    }
}
