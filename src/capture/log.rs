//! Takes what has been read of a log, counts it, and hands it on as records.

use base64::{Engine, prelude::BASE64_STANDARD};
use memchr::memmem;

use super::{Aside, BadLine, Body, Header, Record, Recorded, Refusal, counts::Counts};
use crate::{
    Side,
    wire::{
        json::{self, Json, Parsed, fields},
        text::clip,
    },
};

pub(super) type Out<'o> = &'o mut dyn FnMut(Recorded<'_>);

#[derive(Default)]
pub(super) struct Log {
    pub is_capture: bool,
    pub counts: Counts,
    /// A capture keeps a line as text, since its bytes matter.
    pub has_raw_lines: bool,
    /// Why the capture is no ground for a pass, as its recorder has noted.
    pub doubt: Option<Refusal>,
}

impl Log {
    #[inline]
    pub(super) fn frame(&mut self, line: usize, frame: Parsed<'_>, out: Out<'_>) {
        self.counts.frame(line, frame.text);
        out(Recorded::Record(Record::bare(line, Body::Frame(frame))));
    }

    pub(super) fn broken(
        &mut self,
        line: usize,
        text: &[u8],
        error: &serde_json::Error,
        wrapped: bool,
        out: Out<'_>,
    ) -> Result<(), Refusal> {
        // Without its header, a capture would be misread as a bare log.
        if text.starts_with(br#"{"capture""#) {
            return Err(Refusal::Header { line, cause: cause_of(line, error)? });
        }
        if wrapped && !mentions_type(text) {
            return self.prose(line, text, out);
        }
        if wrapped {
            self.counts.fragment(line, text);
        }
        self.bad_line(line, text, &cause_of(line, error)?, true, out)
    }

    pub(super) fn prose(&mut self, line: usize, text: &[u8], out: Out<'_>) -> Result<(), Refusal> {
        if mentions_type(text) {
            self.counts.fragment(line, text);
        }
        self.bad_line(line, text, "it is not JSON", mentions_type(text), out)
    }

    fn bad_line(
        &mut self,
        line: usize,
        text: &[u8],
        cause: &str,
        lost_frame: bool,
        out: Out<'_>,
    ) -> Result<(), Refusal> {
        if self.counts.is_empty() && text.contains(&0) {
            return Err(Refusal::Binary(line));
        }
        self.counts.skip(line, text);
        if lost_frame {
            self.counts.lose(line, text);
        }
        let body = Body::Bad(BadLine { text, cause, lost_frame, in_capture: self.is_capture });
        out(Recorded::Record(Record::bare(line, body)));
        Ok(())
    }

    /// A header, or a record of a capture.
    pub(super) fn record(
        &mut self,
        line: usize,
        value: Parsed<'_>,
        out: Out<'_>,
    ) -> Result<(), Refusal> {
        let [from, via, frame, process, written] =
            fields!(value.json, "from", "via", "frame", "process", "written");
        let from = match from.str().as_deref() {
            Some("host") => Side::Host,
            Some("agent") => Side::Agent,
            _ if value.json.get("capture").exists() => {
                self.is_capture = true;
                if value.json.get("write_failed").is_true() {
                    self.doubt = Some(Refusal::WriteFailed);
                }
                let header = header(value.json).map_err(|cause| Refusal::Header { line, cause })?;
                // A host that sends nothing at all can still fail a scenario.
                if header.gate.is_some() {
                    self.counts.frame(line, value.text);
                }
                out(Recorded::Header(header));
                return Ok(());
            }
            _ => {
                return self.bad_line(
                    line,
                    value.text,
                    "its `from` is neither `host` nor `agent`",
                    true,
                    out,
                );
            }
        };
        if !frame.exists()
            && let Some(reason) = value.json.get("not_judged").str()
        {
            self.doubt.get_or_insert(Refusal::NotJudged(reason.into()));
        }
        if !frame.exists()
            && let Some(flag) = value.json.get("refused").get("unknown_flag").str()
        {
            self.doubt.get_or_insert(Refusal::UnknownFlag(clip(&flag, 80)));
        }
        let via = via.is_set().then_some(via);
        let process = process.int().unwrap_or(0) as usize;
        let is_written = written.bool() != Some(false);
        let mut emit = |body: Body<'_>| {
            if !matches!(
                body,
                Body::Eof
                    | Body::Signal(_)
                    | Body::Exit(_)
                    | Body::Prompt(_)
                    | Body::StdinWarning(_)
                    | Body::Aside(..)
            ) {
                self.counts.frame(line, value.text);
            }
            out(Recorded::Record(Record {
                line,
                from: Some(from),
                via,
                process,
                is_written,
                body,
            }));
        };
        if frame.exists() {
            emit(Body::Frame(value.unwrap_member("frame", frame)));
            return Ok(());
        }
        self.has_raw_lines |=
            fields!(value.json, "text", "bytes").iter().any(|member| member.is_set());
        for (key, member) in value.json.members().filter(|(_, member)| member.is_set()) {
            match &*key {
                "text" => wire_line(line, member.str().unwrap_or_default().as_bytes(), &mut emit)?,
                "bytes" => {
                    let encoded = member.str().unwrap_or_default();
                    let bytes = BASE64_STANDARD.decode(&*encoded);
                    wire_line(line, bytes.as_deref().unwrap_or(encoded.as_bytes()), &mut emit)?;
                }
                "request" => emit(Body::Request(value.unwrap_member("request", member))),
                "response" => emit(Body::Response(value.unwrap_member("response", member))),
                "refused" => emit(Body::Refused(value.unwrap_member("refused", member))),
                "eof" if member.is_true() => emit(Body::Eof),
                "prompt" => emit(Body::Prompt(value.unwrap_member("prompt", member))),
                "stderr"
                    if member
                        .str()
                        .is_some_and(|line| line.starts_with("Warning: no stdin data")) =>
                {
                    emit(Body::StdinWarning(value.unwrap_member("stderr", member)))
                }
                "user" => emit(Body::Aside(Aside::User, value.unwrap_member("user", member))),
                "shown" => emit(Body::Aside(Aside::Shown, value.unwrap_member("shown", member))),
                "observed" => {
                    emit(Body::Aside(Aside::Observed, value.unwrap_member("observed", member)))
                }
                "signal" => emit(Body::Signal(member.int().unwrap_or(0))),
                "exit" => emit(Body::Exit(member.int().unwrap_or(-1))),
                _ => {}
            }
        }
        Ok(())
    }
}

/// A line that the recorder kept as it was on the wire.
fn wire_line(line: usize, text: &[u8], emit: &mut dyn FnMut(Body<'_>)) -> Result<(), Refusal> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
    if !text.is_empty()
        && let Err(error) = json::parse(text, |frame| emit(Body::Frame(frame)))
    {
        let cause = &cause_of(line, &error)?;
        let lost_frame = text.starts_with(b"{");
        emit(Body::Bad(BadLine { text, cause, lost_frame, in_capture: false }));
    }
    Ok(())
}

fn header(json: Json<'_>) -> Result<Header, String> {
    let [version, protocol, lockstep, partial, complete] =
        fields!(json, "capture", "protocol", "lockstep", "partial", "complete");
    if version.int() != Some(1) {
        return Err(format!(
            "its format version is {}, not 1; upgrade turnspec",
            version.to_value()
        ));
    }
    let protocol = protocol.str().unwrap_or_default().parse();
    Ok(Header {
        protocol: protocol.map_err(|expected| format!("`protocol`: {expected}"))?,
        lockstep: lockstep.is_true(),
        partial: partial.is_true(),
        complete: complete.is_true(),
        is_bare: json.get("bare").is_true(),
        is_synthetic: json.get("origin").is("synthetic"),
        is_of_stand_in: json.get("stand_in").is_true(),
        gate: serde_json::from_value(json.get("gate").to_value())
            .map_err(|error| format!("`gate`: {error}"))?,
    })
}

fn mentions_type(text: &[u8]) -> bool {
    memmem::find(text, br#""type":"#).is_some()
}

/// The parser's complaint. Deep nesting is valid JSON, so it is our limit and nobody's fault.
fn cause_of(line: usize, error: &serde_json::Error) -> Result<String, Refusal> {
    let message = error.to_string();
    if message.starts_with("recursion limit") {
        return Err(Refusal::TooDeep(line));
    }
    Ok(message.replace(" at line 1 column ", " at column "))
}
