//! What every part of the service shares: ids, the time, and the outputs so far.

use chrono::{DateTime, SecondsFormat};

use super::interface::{Lag, Output, Quirks};
use crate::agent::{Millis, ids::Ids};

pub(crate) struct Context {
    ids: Ids,
    pub now: Millis,
    /// The latest time that was handed out, in microseconds.
    stamped: u64,
    pub quirks: Quirks,
    pub out: Vec<Output>,
}

impl Context {
    pub(super) fn new(seed: u64, now: Millis) -> Self {
        Self { ids: Ids::new(seed), now, stamped: 0, quirks: Quirks::default(), out: Vec::new() }
    }

    pub(super) fn id(&mut self, prefix: &str) -> String {
        self.ids.tagged(&format!("{prefix}_01"), 22)
    }

    /// Later than any before it, and than the host's own clock at the time of its request.
    pub(super) fn stamp(&mut self) -> String {
        self.stamped = (self.stamped + 1).max((self.now + 1) * 1000);
        let time = DateTime::from_timestamp_micros(self.stamped as i64).unwrap_or_default();
        time.to_rfc3339_opts(SecondsFormat::Micros, true)
    }

    pub(super) fn after(&self, time: Millis) -> Option<Millis> {
        (time > 0).then(|| self.now.saturating_add(time))
    }

    /// Whether this is to lag now. It then has had its turn.
    pub(super) fn lags(&mut self, lag: Lag) -> bool {
        let position = self.quirks.lags.iter().position(|pending| *pending == lag);
        if let Some(position) = position {
            self.quirks.lags.remove(position);
        }
        position.is_some()
    }
}
