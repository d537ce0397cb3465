//! The ordered record of one run, in the capture format.

use std::{fmt::Display, time::Instant};

use serde_json::Value;

use crate::{Protocol, Side, capture::writer, wire::secrets::Secrets};

/// A record's position in the order of arrival.
#[derive(Clone, Copy)]
pub(super) struct Mark(usize);

pub(super) struct Transcript {
    started: Instant,
    header: Value,
    /// Each record with the process that it belongs to. A header comes first for each process.
    records: Vec<(usize, String)>,
    /// Where records go that belong to no process: those of the user.
    pub current: usize,
    pub secrets: Secrets,
}

impl Transcript {
    pub(super) fn new(protocol: Protocol, note: &str) -> Self {
        let header = writer::header(protocol, note, "synthetic");
        Self {
            started: Instant::now(),
            records: vec![(0, header.to_string())],
            header,
            current: 0,
            secrets: Secrets::default(),
        }
    }

    /// Begins the capture of a process of the agent.
    pub(super) fn begin(&mut self, process: usize, argv: &[String]) {
        self.header["argv"] = argv.into();
        let header = self.secrets.mask(&self.header.to_string()).into_owned();
        match process {
            0 => self.records[0].1 = header,
            _ => self.records.push((process, header)),
        }
    }

    /// Adds a record, given as its members in JSON.
    pub(super) fn add(&mut self, process: usize, from: Side, members: impl Display) {
        let record = writer::record(self.started.elapsed(), from, members);
        self.records.push((process, self.secrets.mask(&record).into_owned()));
    }

    pub(super) fn latest(&self) -> Mark {
        Mark(self.records.len() - 1)
    }

    pub(super) fn text_at(&self, mark: Mark) -> &str {
        &self.records[mark.0].1
    }

    /// Each record that has the text in one of its strings.
    pub(super) fn holding(&self, text: &str) -> impl Iterator<Item = Mark> {
        let quoted = Value::from(text.chars().take(200).collect::<String>()).to_string();
        let holds =
            move |index: &usize| self.records[*index].1.contains(&quoted[1..quoted.len() - 1]);
        (0..self.records.len()).filter(holds).map(Mark)
    }

    /// The id on the wire of the user's message with this text.
    pub(super) fn id_of_message(&self, text: &str) -> Option<String> {
        self.holding(text).find_map(|mark| {
            let record: Value = serde_json::from_str(self.text_at(mark)).ok()?;
            let is_prompt = record["frame"]["type"].as_str()?.starts_with("user");
            let id = record["frame"]["uuid"].as_str().or(record["frame"]["id"].as_str());
            id.filter(|_| is_prompt).map(str::to_owned)
        })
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
