//! Finds frames wherever a record keeps them: at any depth, and inside strings.
//!
//! A *site* is a path inside a record, such as `/params/message`. What is plainly a frame makes its
//! path a site, and from then on whatever has a `type` there is a frame too. The search never goes
//! inside a frame, and looks at each value once.

use super::{
    exchange::Exchange,
    extent::{self, End},
    likeness::{self, Likeness},
    piece::Piece,
    split::Splitter,
};
use crate::wire::json::{Json, Parsed};

/// The members in which people's envelopes usually hold a frame. They are sites from the start.
pub(super) const USUAL_SITES: [&str; 6] = ["/frame", "/raw", "/msg", "/message", "/line", "/log"];
/// JSON in a string in JSON, and so on. Each level is parsed again, so the work needs a bound.
const DEEPEST_QUOTING: usize = 4;
const MOST_SITES: usize = 32;

pub(super) enum Found<'a> {
    Frame {
        site: &'a str,
        frame: Parsed<'a>,
    },
    Exchange {
        site: &'a str,
        exchange: &'a Exchange,
    },
    /// A string at a site, which should have been a frame.
    Broken {
        text: &'a [u8],
        error: serde_json::Error,
    },
}

pub(super) type Take<'t> = &'t mut dyn FnMut(usize, Found<'_>);

#[derive(Default)]
pub(super) struct Sites {
    /// In the order in which they were found.
    pub found: Vec<String>,
    /// The user has said where the frames are.
    pub only: Option<String>,
}

impl Sites {
    pub(super) fn add(&mut self, site: &str) {
        if self.found.len() < MOST_SITES && !self.found.iter().any(|known| known == site) {
            self.found.push(site.to_owned());
        }
    }

    /// Returns whether the record holds anything.
    pub(super) fn search(&mut self, line: usize, record: Parsed<'_>, take: Take<'_>) -> bool {
        let is_envelope = !record.json.get("type").is_string();
        let mut search = Search { sites: self, path: String::new(), quoting: 0, is_envelope, take };
        search.value(record.json, &mut Place { record, line, counted: 0, is_quoted: false })
    }
}

struct Search<'s> {
    sites: &'s mut Sites,
    path: String,
    quoting: usize,
    /// The record has no `type` of its own.
    is_envelope: bool,
    take: Take<'s>,
}

/// The text that is being searched, and the line of the offset up to which it has been counted.
struct Place<'a> {
    record: Parsed<'a>,
    line: usize,
    counted: usize,
    /// It is a string's content, so its lines are not the file's.
    is_quoted: bool,
}

impl<'a> Place<'a> {
    /// Moves to an object, and returns its text. Its first key is a slice of the record's.
    fn enter(&mut self, object: Json<'_>) -> Option<&'a [u8]> {
        let text = self.record.text;
        let (key, _) = object.members().next()?;
        let before_key = text.get(..key.as_ptr().addr().checked_sub(text.as_ptr().addr())?)?;
        let start = memchr::memrchr(b'{', before_key)?;
        if let Some(passed) = text.get(self.counted..start).filter(|_| !self.is_quoted) {
            self.line += memchr::memchr_iter(b'\n', passed).count();
            self.counted = start;
        }
        let End::After(length) = extent::measure(&text[start..], 0).end else { return None };
        Some(&text[start..start + length])
    }
}

impl Search<'_> {
    fn is_at_a_site(&self) -> bool {
        self.sites.found.contains(&self.path)
            || self.sites.only.as_ref() == Some(&self.path)
            || (self.is_envelope && USUAL_SITES.contains(&self.path.as_str()))
    }

    fn value(&mut self, value: Json<'_>, place: &mut Place<'_>) -> bool {
        if let Some(text) = value.str() {
            return self.string(text.trim(), place.line);
        } else if value.is_array() {
            return value.items().fold(false, |found, item| self.member("*", item, place) | found);
        } else if !value.is_object() {
            return false;
        }
        let likeness = likeness::of(value);
        if likeness == Likeness::Frame
            || (likeness != Likeness::Untyped && self.is_at_a_site() && likeness::is_stamped(value))
        {
            return self.frame(value, place);
        }
        if let Some(exchange) = Exchange::of(value) {
            place.enter(value);
            return exchange.is_about_a_session() && {
                (self.take)(place.line, Found::Exchange { site: &self.path, exchange: &exchange });
                true
            };
        }
        let holds_frames = value
            .members()
            .fold(false, |found, (key, member)| self.member(&key, member, place) | found);
        holds_frames
            || (likeness != Likeness::Untyped && self.is_at_a_site() && self.frame(value, place))
    }

    fn member(&mut self, key: &str, member: Json<'_>, place: &mut Place<'_>) -> bool {
        let length = self.path.len();
        self.path.extend(["/", &key[..key.floor_char_boundary(60)]]);
        let is_wanted = self.sites.only.as_ref().is_none_or(|only| only.starts_with(&self.path));
        let found = is_wanted && self.value(member, place);
        self.path.truncate(length);
        found
    }

    fn frame(&mut self, json: Json<'_>, place: &mut Place<'_>) -> bool {
        if self.sites.only.as_ref().is_some_and(|only| *only != self.path) {
            return false;
        }
        let written;
        let text = match place.enter(json) {
            Some(text) => text,
            None => {
                written = json.to_value().to_string();
                written.as_bytes()
            }
        };
        self.sites.add(&self.path);
        (self.take)(
            place.line,
            Found::Frame {
                site: &self.path,
                frame: Parsed { json, text, member: None, ..place.record },
            },
        );
        true
    }

    /// A string may hold one frame, lines of them, a stream of events, or another envelope.
    fn string(&mut self, text: &str, line: usize) -> bool {
        let is_json =
            ["{", "[", "data:", "event:", ":"].iter().any(|start| text.starts_with(start));
        if !is_json
            || self.quoting >= DEEPEST_QUOTING
            || !(text.contains("type") || self.is_at_a_site())
        {
            return false;
        }
        self.quoting += 1;
        let mut splitter = Splitter::new(usize::MAX);
        let mut found = false;
        let mut sink = |_, piece: Piece<'_>| match piece {
            Piece::Object(record) | Piece::Typed(record) | Piece::Data(record) => {
                found |= self
                    .value(record.json, &mut Place { record, line, counted: 0, is_quoted: true })
            }
            Piece::Broken { .. } | Piece::Prose(_) => {}
        };
        let _ = splitter
            .push(text.as_bytes().into(), &mut sink)
            .and_then(|()| splitter.finish(&mut sink));
        self.quoting -= 1;
        if !found
            && text.starts_with('{')
            && self.is_at_a_site()
            && let Err(error) = crate::wire::json::parse(text.as_bytes(), |_| ())
        {
            (self.take)(line, Found::Broken { text: text.as_bytes(), error });
            return true;
        }
        found
    }
}
