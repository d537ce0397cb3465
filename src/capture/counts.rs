//! Counts what was read and what was not, and refuses a log that a verdict would misrepresent.

use memchr::memmem;

/// Why a log cannot be judged. Each message says what to do about it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("line {line} is longer than {limit} bytes; raise the limit with --max-line")]
    LongLine { line: usize, limit: usize },
    #[error("line {0} nests JSON more than 127 levels deep, which is past the parser's limit")]
    TooDeep(usize),
    #[error("line {line} is not a capture header that this version reads: {cause}")]
    Header { line: usize, cause: String },
    #[error(
        "it is a binary file (line {0} has a NUL byte); save the log as UTF-8 text, or as UTF-16 with a byte order mark"
    )]
    Binary(usize),
    #[error(
        "it is a saved session from the CLI's `projects` folder (line {0} has `parentUuid` and `sessionId`), not wire traffic; log the output of `claude -p --output-format stream-json --verbose` instead"
    )]
    SavedSession(usize),
    #[error("it looks like YAML, and cannot be read as that (line {0}: {1})")]
    Yaml(usize, String),
    #[error(
        "its records are not the agent's frames, but what a host rewrote them as (line {0} has no `message.content`); log each frame as it arrives"
    )]
    Rewritten(usize),
    #[error("it holds the same frames at `{0}` and at `{1}`; choose one with --frames-at")]
    TwoStreams(String, String),
    #[error(
        "it has only `user` frames that either side could have sent; say whose they are with --user-frames"
    )]
    EitherSide,
    #[error(
        "a logger has cut up its frames (first on line {0}); log each frame whole, on one line"
    )]
    CutUp(usize),
    #[error("it has no frames; turnspec reads JSON objects with a `type`, see docs/logs.md")]
    NoFrames,
    #[error(
        "most of its frames are broken ({frames} read, {skipped} lost, first on line {first}); log each frame whole, as JSON"
    )]
    MostlySkipped { frames: usize, skipped: usize, first: usize },
    #[error(
        "it looks like another product's output, with frames of type {0}; turnspec judges Claude's stream-json and Managed Agents events only"
    )]
    Lookalike(String),
    #[error("its events are listed newest first; list them again with `order=asc`")]
    NewestFirst,
    #[error(
        "the reply to the request on line {0} has no status or body that turnspec can read; record with response bodies, or with `turnspec record`"
    )]
    UnreadReply(usize),
    #[error(
        "its recorder could not write all of it, as on a full disk; make room, and record it again"
    )]
    WriteFailed,
    #[error(
        "the host passes `{0}`, a flag that the stand-in does not know; if your CLI has it, admit it with `--allow-flag={0}`"
    )]
    UnknownFlag(String),
    /// The recorder has said why its capture proves nothing.
    #[error("{0}")]
    NotJudged(String),
}

impl Refusal {
    /// Whether the log was misread from the start, as opposed to read correctly up to a point.
    pub(crate) fn voids_findings(&self) -> bool {
        !matches!(
            self,
            Self::Io(_)
                | Self::LongLine { .. }
                | Self::TooDeep(_)
                | Self::Header { .. }
                | Self::WriteFailed
                | Self::UnknownFlag(_)
                | Self::NotJudged(_)
        )
    }
}

/// A short log may have a few more stray lines than frames, such as a banner on standard error.
const STRAY_LINES: usize = 8;

#[derive(Default)]
pub(super) struct Counts {
    frames: Count,
    skipped: Count,
    /// Pieces of frames behind a logger's prefix or in its envelope.
    fragments: Count,
    /// What was meant as frames, and cannot be read.
    lost: Count,
    yaml: Count,
    /// `assistant` and `user` frames: as the agent writes them, and as a host has changed them.
    messages: Count,
    rewritten: Count,
}

#[derive(Default)]
struct Count {
    pieces: usize,
    bytes: usize,
    first_line: usize,
}

impl Count {
    fn outweighs(&self, frames: &Self) -> bool {
        (self.pieces > frames.pieces && self.bytes > frames.bytes)
            || self.pieces > frames.pieces + STRAY_LINES
    }

    fn add(&mut self, line: usize, pieces: usize, text: &[u8]) {
        if self.pieces == 0 {
            self.first_line = line;
        }
        self.pieces += pieces;
        self.bytes += text.len();
    }
}

impl Counts {
    pub(super) fn frame(&mut self, line: usize, text: &[u8]) {
        self.frames.add(line, 1, text);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.frames.pieces == 0
    }

    pub(super) fn is_young(&self) -> bool {
        self.frames.pieces < 100
    }

    pub(super) fn skip(&mut self, line: usize, text: &[u8]) {
        self.skipped.add(line, 1, text);
        if text.strip_prefix(b"- ").unwrap_or(text).starts_with(b"type: ") {
            self.yaml.add(line, 1, text);
        }
    }

    pub(super) fn lose(&mut self, line: usize, text: &[u8]) {
        // A break in a one-line array takes all the later frames with it.
        self.lost.add(line, 1 + memmem::find_iter(text, br#"},{""#).count(), text);
    }

    pub(super) fn message(&mut self, line: usize, text: &[u8], is_rewritten: bool) {
        let count = if is_rewritten { &mut self.rewritten } else { &mut self.messages };
        count.add(line, 1, text);
    }

    pub(super) fn passed_over(&self) -> usize {
        self.skipped.pieces
    }

    pub(super) fn is_mostly_other_text(&self) -> bool {
        self.skipped.outweighs(&self.frames)
    }

    pub(super) fn fragment(&mut self, line: usize, text: &[u8]) {
        self.fragments.add(line, 1, text);
    }

    /// `bad_yaml` is why the log could not be read as YAML, if that was tried.
    pub(super) fn conclude(&self, bad_yaml: Option<(usize, String)>) -> Result<(), Refusal> {
        let Self { frames, fragments, lost, yaml, messages, rewritten, .. } = self;
        let too_long =
            || (yaml.first_line, "it is over --max-line, or mixed with other text".to_owned());
        if yaml.pieces > frames.pieces || (frames.pieces == 0 && bad_yaml.is_some()) {
            let (line, cause) = bad_yaml.unwrap_or_else(too_long);
            Err(Refusal::Yaml(line, cause))
        } else if fragments.pieces > frames.pieces.min(1 + frames.pieces / 20) {
            Err(Refusal::CutUp(fragments.first_line))
        } else if frames.pieces == 0 {
            Err(Refusal::NoFrames)
        } else if lost.outweighs(frames) {
            Err(Refusal::MostlySkipped {
                frames: frames.pieces,
                skipped: lost.pieces,
                first: lost.first_line,
            })
        } else if rewritten.pieces > messages.pieces.max(1) {
            Err(Refusal::Rewritten(rewritten.first_line))
        } else {
            Ok(())
        }
    }
}
