//! The checker itself. It does no I/O and reads no clock.

use super::{Report, recognise, scenario};
use crate::{
    Finding, Level, Policy, Protocol, Side,
    capture::{BadLine, Body, Header, Reader, Reading, Record, Recorded, Refusal, ahead::Chunk},
    findings::{Ledger, Tester, aside_summary},
    managed_agents,
    screen::{Screen, rules::Conclusion},
    stream_json,
};

const NOT_A_FRAME: &str = "frame/json-line";

/// How a log is to be judged. Start from [`Options::default`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Vouches that the log has its beginning and its end.
    pub complete: bool,
    /// The protocol, if it is not to be taken from the log.
    pub protocol: Option<Protocol>,
    /// The longest line, or pretty-printed frame, in bytes. 64 MiB by default.
    pub max_line: usize,
    /// Overrides of the rules' levels.
    pub policy: Policy,
    /// Whether to fill [`Report::turns`], which takes memory in proportion to the log.
    pub timeline: bool,
    /// Also requires every field that the SDKs' types declare, of each frame of the agent's.
    pub strict: bool,
    /// Where in its records a bare log keeps its frames, such as `/params/message`. By default they
    /// are looked for everywhere.
    pub frames_at: Option<String>,
    /// Who sent the `user` frames of a bare log that do not show it themselves.
    pub user_frames: Option<Side>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            complete: false,
            protocol: None,
            max_line: 64 << 20,
            policy: Policy::default(),
            timeline: false,
            strict: false,
            frames_at: None,
            user_frames: None,
        }
    }
}

/// Judges one log as it grows: [`push`](Self::push) its text, then [`finish`](Self::finish).
///
/// ```
/// let mut checker = turnspec::Checker::new(turnspec::Options::default());
/// assert!(checker.push_line(r#"{"type":"result","result_index":4}"#).is_empty());
/// let found = checker.push_line(r#"{"type":"result","result_index":3}"#);
/// assert_eq!(found[0].rule, "turn/result-index");
/// assert!(!checker.finish().passed());
/// ```
pub struct Checker {
    reader: Reader,
    log: Log,
    refusal: Option<Refusal>,
}

struct Log {
    complete: bool,
    forced: Option<Protocol>,
    user_frames: Option<Side>,
    protocol: Option<Protocol>,
    judge: Option<Judge>,
    /// The gravest bad line that came before the protocol was known.
    early: Option<EarlyLine>,
    ledger: Ledger,
    /// Set if the log is the gate's.
    conclusion: Option<Conclusion>,
}

struct EarlyLine {
    line: usize,
    text: Vec<u8>,
    cause: String,
    lost_frame: bool,
}

enum Judge {
    StreamJson(Box<stream_json::Judge>),
    ManagedAgents(Box<managed_agents::Judge>),
    Scenario(Box<scenario::Judge>),
}

impl Checker {
    /// A checker that has seen nothing yet.
    pub fn new(options: Options) -> Self {
        let mut ledger = Ledger::new(options.policy, options.timeline);
        ledger.coverage.bare = true;
        ledger.coverage.start = options.complete;
        ledger.is_strict = options.strict;
        let log = Log {
            user_frames: options.user_frames,
            complete: options.complete,
            forced: options.protocol,
            protocol: None,
            judge: None,
            early: None,
            conclusion: None,
            ledger,
        };
        Self {
            reader: Reader::new(options.max_line, options.frames_at.as_deref()),
            log,
            refusal: None,
        }
    }

    /// Takes more of the log's UTF-8 text, cut anywhere. Returns the findings that it made certain.
    pub fn push(&mut self, text: &[u8]) -> &[Finding] {
        self.push_chunk(text.into())
    }

    pub(super) fn push_chunk(&mut self, text: Chunk<'_>) -> &[Finding] {
        let known = self.log.ledger.findings.len();
        if self.refusal.is_none() {
            self.refusal = self.reader.push(text, &mut |recorded| self.log.take(recorded)).err();
        }
        &self.log.ledger.findings[known..]
    }

    /// Takes one line, without its line end: a frame, or a record of a capture.
    pub fn push_line(&mut self, line: impl AsRef<[u8]>) -> &[Finding] {
        self.push(&[line.as_ref(), b"\n"].concat())
    }

    /// Ends the log, and judges what was still owed.
    pub fn finish(self) -> Report {
        self.finish_watching(|_| {})
    }

    /// The scenario so far, if the log is the gate's.
    pub(crate) fn screen(&self) -> Option<&Screen> {
        if let Some(Judge::Scenario(judge)) = &self.log.judge { Some(&judge.screen) } else { None }
    }

    /// The timeline since the last call, which the report then lacks.
    #[cfg(feature = "cli")]
    pub(crate) fn take_entries(&mut self) -> Vec<crate::findings::Entry> {
        std::mem::take(&mut self.log.ledger.entries)
    }

    pub(crate) fn has_refused(&self) -> bool {
        self.refusal.is_some()
    }

    pub(crate) fn refuse(&mut self, refusal: Refusal) {
        self.refusal = Some(refusal);
    }

    pub(crate) fn finish_watching(mut self, found: impl FnMut(&Finding)) -> Report {
        let known = self.log.ledger.findings.len();
        let read = self
            .refusal
            .map_or_else(|| self.reader.finish(&mut |recorded| self.log.take(recorded)), Err);
        let (reading, refusal) = match read {
            Ok(reading) => (reading, self.log.finish().err()),
            // What the gate saw before it had to stop still counts.
            Err(refusal) if matches!(self.log.judge, Some(Judge::Scenario(_))) => {
                (self.log.finish().map(|()| Reading::default()).unwrap_or_default(), Some(refusal))
            }
            Err(refusal) => (Reading::default(), Some(refusal)),
        };
        let ledger = &mut self.log.ledger;
        if reading.has_raw_lines {
            ledger.happened("(line as text)");
        }
        if refusal.as_ref().is_some_and(Refusal::voids_findings) {
            self.log.ledger.findings.clear();
            self.log.ledger.omitted.clear();
        }
        let ledger = &mut self.log.ledger;
        ledger.findings.iter().skip(known).for_each(found);
        // Among an application's own lines, one that is no frame is nobody's fault.
        if reading.is_mostly_other_text || !reading.sites.is_empty() {
            ledger.findings.retain(|finding| {
                finding.rule != NOT_A_FRAME
                    || (finding.level == Level::Error && !reading.is_mostly_other_text)
            });
            ledger.omitted.remove(NOT_A_FRAME);
        }
        let report = Report::new(self.log.protocol, self.log.ledger, refusal, self.log.conclusion);
        Report { found_at: reading.sites, passed_over: reading.passed_over, ..report }
    }
}

impl Log {
    fn take(&mut self, recorded: Recorded<'_>) {
        let record = match recorded {
            Recorded::Header(header) => return self.begin_capture(header),
            Recorded::Record(record) if self.ledger.coverage.bare => {
                Record { from: None, ..record }
            }
            Recorded::Record(record) => record,
        };
        if let Some(Judge::Scenario(judge)) = &mut self.judge {
            return judge.record(record, &mut self.ledger);
        } else if let Body::Aside(_, aside) = record.body {
            let at = self.ledger.mark(record.line, aside.text, aside.member);
            return self.ledger.narrate(at, None, aside.text, || aside_summary(aside.json));
        }
        if self.judge.is_none() {
            self.await_protocol(&record);
        }
        match &mut self.judge {
            Some(Judge::StreamJson(judge)) => judge.record(record, &mut self.ledger),
            Some(Judge::ManagedAgents(judge)) => judge.record(record, &mut self.ledger),
            Some(Judge::Scenario(_)) | None => {}
        }
    }

    fn begin_capture(&mut self, header: Header) {
        // Captures may have been appended to one another; a verdict on the whole comes at the end.
        let _ = self.end_judging();
        self.ledger.session = 0;
        let coverage = &mut self.ledger.coverage;
        *coverage = Default::default();
        coverage.lockstep = header.lockstep;
        coverage.start = self.complete || !header.partial;
        coverage.bare = header.is_bare;
        coverage.tester = header
            .gate
            .as_ref()
            .map(|_| Tester::Gate)
            .or(header.is_of_stand_in.then_some(Tester::StandIn));
        self.ledger.begin_run();
        let protocol = self.forced.unwrap_or(header.protocol);
        match header.gate {
            Some(terms) => {
                let judge = scenario::Judge::new(terms, protocol, &mut self.ledger);
                self.protocol = Some(protocol);
                self.judge = Some(Judge::Scenario(judge.into()));
            }
            None => self.begin_judging(protocol, self.complete || header.complete),
        }
    }

    fn await_protocol(&mut self, record: &Record<'_>) {
        match record.body {
            Body::Frame(frame) => {
                match self.forced.or_else(|| recognise::protocol_of(frame.json)) {
                    Some(protocol) => self.begin_judging(protocol, self.complete),
                    None => {
                        self.ledger.count_unknown(&frame.json.get("type").str().unwrap_or_default())
                    }
                }
            }
            Body::Bad(BadLine { text, cause, lost_frame, .. })
                if self.early.as_ref().map(|early| early.lost_frame) < Some(lost_frame) =>
            {
                self.early = Some(EarlyLine {
                    line: record.line,
                    text: text.to_vec(),
                    cause: cause.to_owned(),
                    lost_frame,
                });
            }
            _ => {}
        }
    }

    fn begin_judging(&mut self, protocol: Protocol, complete: bool) {
        self.protocol = Some(protocol);
        self.judge = Some(match protocol {
            Protocol::StreamJson => {
                Judge::StreamJson(stream_json::Judge::new(complete, self.user_frames).into())
            }
            Protocol::ManagedAgents => {
                Judge::ManagedAgents(managed_agents::Judge::new(complete, &self.ledger).into())
            }
        });
        if let Some(EarlyLine { line, text, cause, lost_frame }) = self.early.take() {
            let bad = BadLine {
                text: &text,
                cause: &cause,
                lost_frame,
                in_capture: !self.ledger.coverage.bare,
            };
            self.take(Recorded::Record(Record::bare(line, Body::Bad(bad))));
        }
    }

    fn end_judging(&mut self) -> Result<(), Refusal> {
        match self.judge.take() {
            Some(Judge::StreamJson(judge)) => judge.finish(&mut self.ledger)?,
            Some(Judge::ManagedAgents(judge)) => judge.finish(&mut self.ledger)?,
            Some(Judge::Scenario(judge)) => self.conclusion = Some(judge.finish(&mut self.ledger)?),
            None => {}
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Refusal> {
        self.end_judging()?;
        if self.ledger.coverage.bare { recognise::refuse_lookalike(&self.ledger) } else { Ok(()) }
    }
}
