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
    #[error("it looks like YAML (line {0}); convert the frames to JSON, one to a line")]
    Yaml(usize),
    #[error(
        "a logger has cut up its frames (first on line {0}); log each frame whole, on one line"
    )]
    CutUp(usize),
    #[error("it has no frames; turnspec reads JSON objects with a `type`, see docs/logs.md")]
    NoFrames,
    #[error(
        "most of it is not frames ({frames} read, {skipped} lines or values skipped, first on line {first}); filter the log down to the frames"
    )]
    MostlySkipped { frames: usize, skipped: usize, first: usize },
    #[error(
        "it looks like another product's output, with frames of type {0}; turnspec judges Claude's stream-json and Managed Agents events only"
    )]
    Lookalike(String),
    #[error("its events are listed newest first; list them again with `order=asc`")]
    NewestFirst,
}

impl Refusal {
    /// Whether the log was misread from the start, as opposed to read correctly up to a point.
    pub(crate) fn voids_findings(&self) -> bool {
        !matches!(
            self,
            Self::Io(_) | Self::LongLine { .. } | Self::TooDeep(_) | Self::Header { .. }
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
    yaml: Count,
}

#[derive(Default)]
struct Count {
    pieces: usize,
    bytes: usize,
    first_line: usize,
}

impl Count {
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
        // A break in a one-line array takes all the later frames with it.
        self.skipped.add(line, 1 + memmem::find_iter(text, br#"},{""#).count(), text);
        if text.strip_prefix(b"- ").unwrap_or(text).starts_with(b"type: ") {
            self.yaml.add(line, 1, text);
        }
    }

    pub(super) fn fragment(&mut self, line: usize, text: &[u8]) {
        self.fragments.add(line, 1, text);
    }

    pub(super) fn conclude(&self) -> Result<(), Refusal> {
        let Self { frames, skipped, fragments, yaml } = self;
        let outweighed = skipped.pieces > frames.pieces && skipped.bytes > frames.bytes;
        if yaml.pieces > frames.pieces {
            Err(Refusal::Yaml(yaml.first_line))
        } else if fragments.pieces > frames.pieces.min(1 + frames.pieces / 20) {
            Err(Refusal::CutUp(fragments.first_line))
        } else if frames.pieces == 0 {
            Err(Refusal::NoFrames)
        } else if outweighed || skipped.pieces > frames.pieces + STRAY_LINES {
            let first = skipped.first_line;
            Err(Refusal::MostlySkipped { frames: frames.pieces, skipped: skipped.pieces, first })
        } else {
            Ok(())
        }
    }
}
