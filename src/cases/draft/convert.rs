//! Any log as a capture with one record to a line.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use super::{
    lines::{Lines, line},
    marks,
};
use crate::{
    Checker, Options, Protocol, Report, Side,
    capture::{Aside, Body, Header, Reader, Record, Recorded, source},
};

impl Lines {
    /// They draw the same findings as the log, in the same order. With them comes the log's own
    /// line for each record, or 0 for a header.
    pub(crate) fn of(log: &[u8], options: &Options) -> Result<(Self, Vec<usize>), String> {
        let report = crate::check_reader(log, options.clone());
        let (None, Some(protocol)) = (&report.reason, report.protocol) else {
            return Err(report.reason.unwrap_or_default());
        };
        let (mut lines, mut numbers) = Self::read(log, protocol, options)?;
        let kinds = |marks: Vec<super::Mark>| {
            marks.into_iter().map(|(_, rule, level)| (rule, level)).collect::<Vec<_>>()
        };
        let is_faithful = |lines: &Self| lines.marks().map(kinds) == marks(&report).map(kinds);
        let is_found = if numbers.first() == Some(&0) {
            is_faithful(&lines)
        } else {
            // Preferably a plain capture. But some rules are more lenient where directions are a guess.
            let [plain, guessed] = headers_of_bare(&report, protocol, options);
            numbers.insert(0, 0);
            lines.0.insert(0, guessed.clone());
            lines.name_senders()?;
            [plain, guessed].into_iter().any(|header| {
                lines.0[0] = header;
                is_faithful(&lines)
            })
        };
        is_found.then_some((lines, numbers)).ok_or_else(|| {
            "as a capture it would draw other findings; cut it down to one session first".to_owned()
        })
    }

    fn read(
        log: &[u8],
        protocol: Protocol,
        options: &Options,
    ) -> Result<(Self, Vec<usize>), String> {
        let (mut lines, mut numbers, mut is_scenario) = (Self::default(), Vec::new(), false);
        let mut take = |recorded: Recorded<'_>| {
            let (number, record) = match recorded {
                Recorded::Header(read) => {
                    is_scenario = read.gate.is_some();
                    (0, Some(header(read, options)))
                }
                Recorded::Record(read) => (read.line, record(read, protocol, is_scenario)),
            };
            if let Some(record) = record {
                lines.0.push(line(&record));
                numbers.push(number);
            }
        };
        let mut reader = Reader::new(options.max_line, options.frames_at.as_deref());
        let mut text = BufReader::new(source::decode(log).map_err(|error| error.to_string())?);
        while let chunk @ [_, ..] = text.fill_buf().map_err(|error| error.to_string())? {
            let length = chunk.len();
            reader.push(chunk.into(), &mut take).map_err(|refusal| refusal.to_string())?;
            text.consume(length);
        }
        reader.finish(&mut take).map_err(|refusal| refusal.to_string())?;
        Ok((lines, numbers))
    }

    /// Writes into each record of a bare log the side that the checker takes it to be from.
    fn name_senders(&mut self) -> Result<(), String> {
        let mut checker = Checker::new(Options { timeline: true, ..Options::default() });
        checker.push(self.0[0].as_bytes());
        let mut sender = None;
        for index in 1..self.0.len() {
            checker.push(self.0[index].as_bytes());
            sender = checker.take_entries().last().map_or(sender, |entry| entry.from);
            let mut record = self.record(index)?;
            let from = json!(sender.unwrap_or(Side::Agent));
            if record["from"] != from {
                record["from"] = from;
                self.0[index] = line(&record);
            }
        }
        Ok(())
    }
}

/// That of a plain capture, and one which says that the directions are a guess.
fn headers_of_bare(report: &Report, protocol: Protocol, options: &Options) -> [Box<str>; 2] {
    let bare = Header {
        protocol,
        lockstep: false,
        partial: true,
        complete: false,
        is_bare: true,
        is_synthetic: false,
        is_of_stand_in: false,
        gate: None,
    };
    let plain = Header { partial: !report.has_start, is_bare: false, ..bare.clone() };
    [plain, bare].map(|read| line(&header(read, options)))
}

fn header(read: Header, options: &Options) -> Value {
    let origin = if read.is_synthetic { "synthetic" } else { "derived" };
    let mut header = json!({ "capture": 1, "protocol": options.protocol.unwrap_or(read.protocol), "origin": origin });
    let flags = [
        ("partial", read.partial && !options.complete),
        ("complete", read.complete || options.complete),
        ("lockstep", read.lockstep),
        ("bare", read.is_bare),
        ("stand_in", read.is_of_stand_in),
    ];
    for (flag, _) in flags.into_iter().filter(|(_, is_set)| *is_set) {
        header[flag] = true.into();
    }
    if let Some(terms) = read.gate {
        header["gate"] = json!(terms);
    }
    header
}

fn record(read: Record<'_>, protocol: Protocol, is_scenario: bool) -> Option<Value> {
    let (key, value) = match read.body {
        // The parser has mended the string, so the fault is put back in a field of its own.
        Body::Frame(frame) if frame.lone_surrogate && frame.json.is_object() => {
            ("text", with_half_a_pair(&frame.json.to_value()).into())
        }
        Body::Frame(frame) => ("frame", frame.json.to_value()),
        Body::Request(request) => ("request", request.json.to_value()),
        Body::Response(response) => ("response", response.json.to_value()),
        Body::Bad(bad) if bad.in_capture => return Some(json!({ "from": "nobody" })),
        Body::Bad(bad)
            if protocol == Protocol::ManagedAgents
                && !crate::managed_agents::rules::is_lost_event(bad, read.from.is_none()) =>
        {
            return None;
        }
        Body::Bad(bad) if bad.lost_frame && !bad.text.starts_with(b"{") => {
            ("text", format!("{{{}", String::from_utf8_lossy(bad.text)).into())
        }
        Body::Bad(bad) => ("text", String::from_utf8_lossy(bad.text).into()),
        Body::Refused(refusal) => ("refused", refusal.json.to_value()),
        Body::StdinWarning(line) => ("stderr", line.json.to_value()),
        Body::Eof => ("eof", true.into()),
        Body::Signal(number) => ("signal", number.into()),
        Body::Exit(status) => ("exit", status.into()),
        // Only a scenario's rules read these.
        Body::Prompt(_) | Body::Aside(..) if !is_scenario => return None,
        Body::Prompt(prompt) => ("prompt", prompt.json.to_value()),
        Body::Aside(Aside::User, op) => ("user", op.json.to_value()),
        Body::Aside(Aside::Shown, line) => ("shown", line.json.to_value()),
        Body::Aside(Aside::Observed, observed) => ("observed", observed.json.to_value()),
    };
    let mut record = json!({ "from": read.from.unwrap_or(Side::Agent), key: value });
    if let Some(via) = read.via {
        record["via"] = via.to_value();
    }
    if read.process > 0 {
        record["process"] = read.process.into();
    }
    if !read.is_written && is_scenario {
        record["written"] = false.into();
    }
    Some(record)
}

pub(super) fn with_half_a_pair(frame: &Value) -> String {
    let frame = crate::wire::json::without(frame.clone(), &["half"]);
    frame.to_string().replacen(
        '{',
        if frame == json!({}) { r#"{"half":"\ud83d""# } else { r#"{"half":"\ud83d","# },
        1,
    )
}
