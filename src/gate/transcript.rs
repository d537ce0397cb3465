//! The ordered record of one run, in the capture format.

use std::{fmt::Display, time::Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{Protocol, Side, wire::json};

/// A record's position in the order of arrival.
#[derive(Clone, Copy)]
pub(super) struct Mark(usize);

pub(super) struct Transcript {
    started: Instant,
    /// Each record with the process that it belongs to. A header comes first for each process.
    records: Vec<(usize, String)>,
    /// Where records go that belong to no process: those of the user.
    pub current: usize,
}

impl Transcript {
    pub(super) fn new(protocol: Protocol, note: &str) -> Self {
        Self {
            started: Instant::now(),
            records: vec![(0, header(protocol, note, "synthetic").to_string())],
            current: 0,
        }
    }

    /// Begins another capture, for a further process of the agent.
    pub(super) fn begin(&mut self, process: usize) {
        if let Some((_, header)) = self.records.first().filter(|_| process > 0) {
            self.records.push((process, header.clone()));
        }
    }

    /// Adds a record, given as its members in JSON.
    pub(super) fn add(&mut self, process: usize, from: Side, members: impl Display) {
        self.records.push((process, record(self.started, from, members)));
    }

    pub(super) fn latest(&self) -> Mark {
        Mark(self.records.len() - 1)
    }

    pub(super) fn text_at(&self, mark: Mark) -> &str {
        &self.records[mark.0].1
    }

    /// The record's line in [`Self::capture`].
    pub(super) fn line_of(&self, mark: Mark) -> usize {
        let own = (self.records[mark.0].0, mark.0);
        self.records
            .iter()
            .enumerate()
            .filter(|(index, (process, _))| (*process, *index) <= own)
            .count()
    }

    /// One capture for each process, in a row.
    pub(super) fn capture(&self) -> String {
        let mut records: Vec<_> = self.records.iter().collect();
        records.sort_by_key(|(process, _)| *process);
        records.into_iter().flat_map(|(_, record)| [record, "\n"]).collect()
    }
}

pub(super) fn header(protocol: Protocol, note: &str, origin: &str) -> Value {
    json!({ "capture": 1, "protocol": protocol, "note": note, "origin": origin })
}

pub(super) fn record(started: Instant, from: Side, members: impl Display) -> String {
    format!(r#"{{"t":{:.1},"from":"{from}",{members}}}"#, started.elapsed().as_secs_f64() * 1000.0)
}

/// The members that record a line of the wire, with or without its line feed, byte for byte.
pub(super) fn wire_line(bytes: &[u8]) -> String {
    let line = bytes.strip_suffix(b"\n");
    let is_frame = |text: &str| {
        line.is_some()
            && text.trim() == text
            && !text.contains('\r')
            && json::parse(text.as_bytes(), |_| ()).is_ok()
    };
    let members = match str::from_utf8(line.unwrap_or(bytes)) {
        Ok(text) if is_frame(text) => format!(r#""frame":{text}"#),
        Ok(text) => format!(r#""text":{}"#, Value::from(text)),
        Err(_) => format!(r#""bytes":"{}""#, BASE64_STANDARD.encode(line.unwrap_or(bytes))),
    };
    if line.is_some() { members } else { members + r#","newline":false"# }
}
