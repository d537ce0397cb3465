//! Any log as a capture with one record to a line.

use serde_json::{Value, json};

use super::{Draft, marks};
use crate::{
    Options, Protocol, Report, Side,
    capture::{Aside, Body, Header, Reader, Record, Recorded, source},
};

impl Draft {
    /// The draft draws the same findings as the log, in the same order. With it comes the log's own
    /// line for each record, or 0 for a header.
    pub(crate) fn of(log: &[u8], options: &Options) -> Result<(Self, Vec<usize>), String> {
        let report = crate::check_reader(log, options.clone());
        let (None, Some(protocol)) = (&report.reason, report.protocol) else {
            return Err(report.reason.unwrap_or_default());
        };
        let mut text = Vec::new();
        source::decode(log)
            .and_then(|mut decoded| std::io::copy(&mut decoded, &mut text))
            .map_err(|error| error.to_string())?;
        let (mut reader, mut records) =
            (Reader::new(options.max_line, options.frames_at.as_deref()), Vec::new());
        let mut is_scenario = false;
        let mut take = |recorded: Recorded<'_>| match recorded {
            Recorded::Header(read) => {
                is_scenario = read.gate.is_some();
                records.push((header(read, options), 0))
            }
            Recorded::Record(read) => {
                let line = read.line;
                records.extend(record(read, protocol, is_scenario).map(|record| (record, line)))
            }
        };
        reader
            .push(text[..].into(), &mut take)
            .and_then(|()| reader.finish(&mut take))
            .map_err(|refusal| refusal.to_string())?;

        let (records, mut lines): (Vec<_>, Vec<_>) = records.into_iter().unzip();
        let candidates = match records.first().is_some_and(|first| first.get("capture").is_some()) {
            true => vec![Self(records)],
            false => {
                lines.insert(0, 0);
                Self::of_bare(records, &report, protocol, options)
            }
        };
        let kinds = |marks: Vec<super::Mark>| {
            marks.into_iter().map(|(_, rule, level)| (rule, level)).collect::<Vec<_>>()
        };
        let found = candidates
            .into_iter()
            .find(|draft| draft.marks().map(kinds) == marks(&report).map(kinds));
        found.map(|draft| (draft, lines)).ok_or_else(|| {
            "as a capture it would draw other findings; cut it down to one session first".to_owned()
        })
    }

    /// Preferably a plain capture. But some rules are more lenient where directions are a guess.
    fn of_bare(
        mut records: Vec<Value>,
        report: &Report,
        protocol: Protocol,
        options: &Options,
    ) -> Vec<Self> {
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
        records.insert(0, header(bare.clone(), options));
        let mut guessed = Self(records);
        let entries = guessed.check(true).entries;
        for (record, line) in guessed.0.iter_mut().zip(1..).skip(1) {
            let entry = entries[..entries.partition_point(|entry| entry.at.line <= line)].last();
            record["from"] = json!(entry.and_then(|entry| entry.from).unwrap_or(Side::Agent));
        }
        let mut plain = guessed.clone();
        plain.0[0] = header(Header { partial: !report.has_start, is_bare: false, ..bare }, options);
        vec![plain, guessed]
    }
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
    flags
        .into_iter()
        .filter(|(_, is_set)| *is_set)
        .for_each(|(flag, _)| header[flag] = true.into());
    read.gate.into_iter().for_each(|terms| header["gate"] = json!(terms));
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
    read.via.into_iter().for_each(|via| record["via"] = via.to_value());
    if read.process > 0 {
        record["process"] = read.process.into();
    }
    if !read.is_written && is_scenario {
        record["written"] = false.into();
    }
    Some(record)
}

pub(super) fn with_half_a_pair(frame: &Value) -> String {
    let mut frame = frame.clone();
    frame.as_object_mut().into_iter().for_each(|fields| _ = fields.shift_remove("half"));
    frame.to_string().replacen(
        '{',
        if frame == json!({}) { r#"{"half":"\ud83d""# } else { r#"{"half":"\ud83d","# },
        1,
    )
}
