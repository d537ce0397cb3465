//! Writes one scenario's capture, and has the checker read it as it grows.

use std::{fmt::Display, time::Instant};

use serde_json::{Value, json};

use crate::{
    Checker, Options, Policy, Report, Side,
    capture::{
        observed::{Observed, Terms},
        writer,
    },
    screen::Screen,
    wire::{secrets::Secrets, text::clip},
};

pub(super) struct Recorder {
    started: Instant,
    capture: String,
    checker: Checker,
    /// Stands in for the checker's, should that have refused the header.
    blank: Screen,
    pub secrets: Secrets,
    /// The scenario is over, and what the host does on its way out is no part of it.
    pub is_closed: bool,
}

pub(super) fn options(policy: &Policy) -> Options {
    Options { policy: policy.clone(), timeline: true, ..Options::default() }
}

impl Recorder {
    pub(super) fn new(mut header: Value, terms: &Terms, policy: &Policy) -> Self {
        header["gate"] = json!(terms);
        let checker = Checker::new(options(policy));
        let mut recorder = Self {
            started: Instant::now(),
            capture: String::new(),
            checker,
            blank: Screen::default(),
            secrets: Secrets::default(),
            is_closed: false,
        };
        recorder.write(&header.to_string());
        recorder
    }

    fn write(&mut self, record: &str) {
        if !self.is_closed {
            let line = format!("{}\n", self.secrets.mask(record));
            self.checker.push(line.as_bytes());
            self.capture += &line;
        }
    }

    /// Adds a record, given as its members in JSON.
    pub(super) fn add(&mut self, from: Side, members: impl Display) {
        self.write(&writer::record(self.started.elapsed(), from, members));
    }

    pub(super) fn add_of_process(&mut self, process: usize, from: Side, members: &str) {
        match process {
            0 => self.add(from, members),
            _ => self.add(from, format_args!(r#"{members},"process":{process}"#)),
        }
    }

    pub(super) fn observe(&mut self, observed: &Observed) {
        self.add(Side::Host, writer::observed(observed));
    }

    /// What the capture shows so far.
    pub(super) fn screen(&self) -> &Screen {
        self.checker.screen().unwrap_or(&self.blank)
    }

    pub(super) fn is_unreadable(&self) -> bool {
        self.checker.has_refused()
    }

    /// The last thing that came from the host, in a few words.
    pub(super) fn last_from_host(&self) -> Option<String> {
        let mut records =
            self.capture.lines().rev().filter(|line| line.contains(r#","from":"host","#));
        records.find_map(|line| {
            let record: Value = serde_json::from_str(line).ok()?;
            let request =
                record["request"]["method"].as_str().zip(record["request"]["path"].as_str());
            let route = request.map(|(method, path)| {
                format!("{method} {}", path.split('?').next().unwrap_or(path))
            });
            let said = route
                .or_else(|| record.get("frame").or(record.get("shown")).map(Value::to_string))?;
            Some(clip(&said, 160))
        })
    }

    pub(super) fn finish(self) -> (String, Report) {
        (self.capture, self.checker.finish())
    }
}
