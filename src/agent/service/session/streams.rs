//! How a host reads the log: by streams, and by lists.

use serde_json::Value;

use super::{Entry, PRIMARY, ServiceSession, Status, Stream};
use crate::{
    agent::service::{
        context::Context,
        interface::{Answer, Lag, Output, Reply, invalid},
        listing::EVENTS,
    },
    wire::managed_agents::route::Query,
};

/// One read of the status may be a check before the host opens its stream. A second is a poll.
const POLLING: u8 = 2;

impl Entry {
    fn is_in(&self, thread: usize) -> bool {
        self.thread == thread || (thread == PRIMARY && self.is_cross_posted)
    }
}

impl ServiceSession {
    pub(crate) fn listen(
        &mut self,
        id: usize,
        thread: Option<&str>,
        query: &Query,
        cx: &mut Context,
    ) -> Answer<Reply> {
        let thread = thread.map_or(Ok(PRIMARY), |thread| self.thread_named(thread))?;
        let previews: Vec<_> = query.values("event_deltas").map(str::to_owned).collect();
        if let Some(unknown) = previews
            .iter()
            .find(|kind| !["agent.message", "agent.thinking"].contains(&kind.as_str()))
        {
            return invalid(format!("event_deltas: `{unknown}` has no deltas."));
        }
        self.streams.push(Stream { id, thread, previews, previewing: Vec::new() });
        cx.quirks.lags.retain(|lag| *lag != Lag::List);
        Ok(Reply::Stream)
    }

    pub(crate) fn forget_stream(&mut self, id: usize) {
        self.streams.retain(|stream| stream.id != id);
    }

    pub(crate) fn forget_listeners(&mut self) -> Vec<usize> {
        self.polls = 0;
        self.streams.iter().map(|stream| stream.id).collect()
    }

    /// Whether the host would get what is written now.
    pub(crate) fn is_heard(&self) -> bool {
        self.polls >= POLLING || self.streams.iter().any(|stream| stream.thread == PRIMARY)
    }

    pub(super) fn broadcast(&mut self, entry: &Entry, cx: &mut Context) {
        for stream in self.streams.iter_mut().filter(|stream| entry.is_in(stream.thread)) {
            stream.previewing.retain(|id| *id != entry.event["id"]);
            cx.out.push(Output::Streamed { stream: stream.id, event: entry.event.clone() });
        }
        if entry.event["type"] == "session.deleted" {
            cx.out.extend(self.streams.drain(..).map(|stream| Output::StreamEnded(stream.id)));
        }
    }

    /// A preview goes to the streams that asked, and a delta only to those that got its start.
    pub(super) fn preview(&mut self, thread: usize, preview: Value, cx: &mut Context) {
        for stream in self.streams.iter_mut().filter(|stream| stream.thread == thread) {
            let starts = stream.previews.iter().any(|kind| preview["event"]["type"] == **kind);
            if starts || stream.previewing.contains(&preview["event_id"]) {
                if starts {
                    stream.previewing.push(preview["event"]["id"].clone());
                }
                cx.out.push(Output::Streamed { stream: stream.id, event: preview.clone() });
            }
        }
    }

    pub(crate) fn list(&mut self, thread: Option<&str>, query: &Query, cx: &mut Context) -> Answer {
        let page_size = cx.quirks.page_size.filter(|_| thread.is_none());
        let thread = thread.map_or(Ok(PRIMARY), |thread| self.thread_named(thread))?;
        let answer = self.log.iter().rposition(|entry| entry.event["type"] == "agent.message");
        let is_over = self.status == Status::Idle && self.turn.is_none();
        let length = answer.filter(|_| is_over && cx.lags(Lag::List)).unwrap_or(self.log.len());
        let entries =
            self.log[..length].iter().enumerate().filter(|(_, entry)| entry.is_in(thread));
        let page = EVENTS.page(entries.map(|(at, entry)| (at, &entry.event)), query, page_size)?;
        self.polls = POLLING;
        Ok(page)
    }
}
