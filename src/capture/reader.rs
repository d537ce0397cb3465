//! Reads a log's text as a capture, as a bare log, or as YAML that holds one.

use super::{
    Refusal,
    ahead::Chunk,
    bare::Bare,
    log::{Log, Out},
    piece::Piece,
    split::Splitter,
    yaml,
};
use crate::wire::json;

pub(crate) struct Reader {
    splitter: Splitter,
    pieces: Pieces,
    max_line: usize,
    /// The text so far, for as long as it may be YAML, and how much of it is known to look so.
    maybe_yaml: Option<(Vec<u8>, usize)>,
}

#[derive(Default)]
struct Pieces {
    log: Log,
    bare: Bare,
    refusal: Option<Refusal>,
}

/// What there is to say of how a log was read.
#[derive(Default)]
pub(crate) struct Reading {
    /// The paths inside its records at which frames were found.
    pub sites: Vec<String>,
    pub passed_over: usize,
    /// It is an application's log, so its other lines are not the agent's.
    pub is_mostly_other_text: bool,
    pub has_raw_lines: bool,
}

impl Reader {
    pub(crate) fn new(max_line: usize, frames_at: Option<&str>) -> Self {
        let mut pieces = Pieces::default();
        pieces.bare.sites.only = frames_at.map(|path| path.trim_end_matches('/').to_owned());
        Self {
            splitter: Splitter::new(max_line),
            pieces,
            max_line,
            maybe_yaml: Some(Default::default()),
        }
    }

    /// Takes the next bytes of the text, cut anywhere. After a refusal, stop.
    pub(crate) fn push(&mut self, chunk: Chunk<'_>, out: Out<'_>) -> Result<(), Refusal> {
        let Some((mut text, mut seen)) = self.maybe_yaml.take() else {
            return self.split(chunk, out);
        };
        let bytes = chunk.text;
        text.extend_from_slice(bytes);
        // JSON is told by its first byte, as its first line may be the whole file.
        let is_json = matches!(text.trim_ascii_start(), [b'{' | b'[', ..]);
        let mut may_be = text.len() <= self.max_line && !is_json;
        for end in memchr::memchr_iter(b'\n', bytes).map(|at| at + text.len() - bytes.len()) {
            let line = &text[std::mem::replace(&mut seen, end + 1)..end];
            may_be &= yaml::may_hold(line) || (line.starts_with(b" ") && end > line.len());
        }
        if may_be {
            self.maybe_yaml = Some((text, seen));
            return Ok(());
        }
        self.split(text[..].into(), out)
    }

    fn split(&mut self, chunk: Chunk<'_>, out: Out<'_>) -> Result<(), Refusal> {
        let split = self
            .splitter
            .push(chunk, &mut |line, piece: Piece<'_>| self.pieces.read(line, piece, out));
        self.pieces.refusal.take().map_or(split, Err)
    }

    pub(crate) fn finish(&mut self, out: Out<'_>) -> Result<Reading, Refusal> {
        let mut bad_yaml = None;
        if let Some((text, _)) = self.maybe_yaml.take() {
            bad_yaml = self.read_yaml(&text, out).err();
            // Other text can pass for YAML, and still hold frames in some other way.
            if self.pieces.log.counts.is_empty()
                && self.pieces.refusal.is_none()
                && !self.pieces.bare.is_waiting()
            {
                self.pieces.log = Log::default();
                self.split(text[..].into(), out)?;
            }
        }
        let split =
            self.splitter.finish(&mut |line, piece: Piece<'_>| self.pieces.read(line, piece, out));
        let Pieces { log, bare, refusal } = &mut self.pieces;
        refusal.take().map_or(split, Err)?;
        bare.finish(log, out)?;
        log.doubt.take().map_or(Ok(()), Err)?;
        log.counts.conclude(bad_yaml)?;
        Ok(Reading {
            sites: bare.sites.found.iter().filter(|site| !site.is_empty()).cloned().collect(),
            passed_over: if log.is_capture && !bare.is_replaying() {
                0
            } else {
                log.counts.passed_over()
            },
            is_mostly_other_text: !log.is_capture && log.counts.is_mostly_other_text(),
            has_raw_lines: log.has_raw_lines,
        })
    }

    fn read_yaml(&mut self, text: &[u8], out: Out<'_>) -> Result<(), (usize, String)> {
        yaml::to_json(&String::from_utf8_lossy(text))?.into_iter().try_for_each(
            |(line, document)| {
                let read = json::parse(document.as_bytes(), |record| {
                    self.pieces.read(line, Piece::Object(record), out)
                });
                read.map_err(|error| {
                    (line + error.line().saturating_sub(1), "it has no meaning as JSON".to_owned())
                })
            },
        )
    }
}

impl Pieces {
    fn read(&mut self, line: usize, piece: Piece<'_>, out: Out<'_>) {
        if self.refusal.is_some() {
            return;
        }
        let (log, bare) = (&mut self.log, &mut self.bare);
        let outcome = match piece {
            Piece::Object(value) | Piece::Typed(value) | Piece::Data(value)
                if log.is_capture && !bare.is_replaying() =>
            {
                log.record(line, value, out)
            }
            Piece::Object(value)
                if value.json.get("capture").float().is_some()
                    && !value.json.get("type").is_string() =>
            {
                bare.decide(log, out).and_then(|()| log.record(line, value, out))
            }
            Piece::Data(value) if !value.json.is_object() => {
                bare.decide(log, out).map(|()| log.frame(line, value, out))
            }
            Piece::Data(value) => bare.read_event(line, value, log, out),
            Piece::Object(value) | Piece::Typed(value) => bare.read(line, value, log, out),
            Piece::Broken { text, error, prefixed } => {
                log.broken(line, text, &error, prefixed, out)
            }
            Piece::Prose(text) => log.prose(line, text, out),
        };
        self.refusal = outcome.err();
    }
}
