//! The text of recent frames, and how one is clipped to what a finding is about.

use std::ops::Range;

use crate::wire::{
    json::{self, Json},
    secrets::Secrets,
    text::clip,
};

/// Two pages of frames are kept. A finding about an older frame gives its line without a quote.
const PAGE: usize = 2 << 20;
/// Of a larger frame only the head is kept.
const LARGEST_FRAME: usize = 256 << 10;
const WIDTH: usize = 110;
/// Members that say what a frame is.
const IDENTITY: [&str; 7] = ["type", "subtype", "method", "from", "op", "ev", "outcome"];
/// What to underline when a rule names no field: the first of these that the frame has.
const TELLING: [&str; 10] = [
    "/terminal_reason",
    "/state",
    "/request/subtype",
    "/response/request_id",
    "/event/type",
    "/stop_reason/type",
    "/subtype",
    "/path",
    "/status",
    "/type",
];

/// A frame on one short line, with the part that matters.
#[derive(Clone, Debug)]
pub(crate) struct Excerpt {
    pub text: String,
    pub focus: Range<usize>,
}

#[derive(Default)]
pub(super) struct Recent {
    newer: Page,
    older: Page,
}

#[derive(Default)]
struct Page {
    first_index: usize,
    text: Vec<u8>,
    frames: Vec<(Range<usize>, Option<&'static str>)>,
}

impl Recent {
    pub(super) fn next_index(&self) -> usize {
        self.newer.first_index + self.newer.frames.len()
    }

    /// Keeps the next frame, which is `text` or its `member`, and returns its index.
    pub(super) fn keep(&mut self, text: &[u8], member: Option<&'static str>) -> usize {
        let index = self.next_index();
        if self.newer.text.len() + self.newer.frames.len() > PAGE {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.first_index = index;
            self.newer.text.clear();
            self.newer.frames.clear();
        }
        let start = self.newer.text.len();
        let kept = if text.len() > LARGEST_FRAME { &text[..4 * WIDTH] } else { text };
        self.newer.text.extend_from_slice(kept);
        self.newer.frames.push((start..self.newer.text.len(), member));
        index
    }

    pub(super) fn excerpt(
        &self,
        index: usize,
        pointer: &str,
        secrets: &mut Secrets,
    ) -> Option<Excerpt> {
        let page = if index >= self.newer.first_index { &self.newer } else { &self.older };
        let (range, member) = page.frames.get(index.checked_sub(page.first_index)?)?;
        let text = String::from_utf8_lossy(&page.text[range.clone()]);
        let text = secrets.mask(&text);
        let outlined = json::parse(text.as_bytes(), |parsed| {
            outline(member.map_or(parsed.json, |name| parsed.json.get(name)), pointer)
        });
        outlined.ok().or_else(|| {
            let text = clip(&secrets.mask_text(&text), WIDTH);
            Some(Excerpt { focus: 0..text.len(), text })
        })
    }
}

/// The frame with only its identity and the path to one field left in.
fn outline(frame: Json<'_>, pointer: &str) -> Excerpt {
    let path = |pointer: &str| pointer.split('/').skip(1).map(str::to_owned).collect::<Vec<_>>();
    let is_set = |pointer: &&str| path(pointer).iter().fold(frame, |at, key| at.get(key)).is_set();
    let pointer = if pointer.is_empty() { TELLING.into_iter().find(is_set) } else { Some(pointer) };
    let mut excerpt = Excerpt { text: String::new(), focus: 0..0 };
    excerpt.write(frame, &path(pointer.unwrap_or_default()), 0);
    excerpt
}

impl Excerpt {
    /// Writes `value`, whose key began at `start`, following `path` as far as it leads.
    fn write(&mut self, value: Json<'_>, path: &[String], start: usize) {
        let children: Vec<(String, Json<'_>)> = match value.is_array() {
            true => value.items().enumerate().map(|(n, item)| (n.to_string(), item)).collect(),
            false => value.members().map(|(key, member)| (key.into_owned(), member)).collect(),
        };
        let Some((next, path)) = path.split_first().filter(|_| !children.is_empty()) else {
            self.text += &clip(&value.to_value().to_string(), WIDTH / 2);
            self.focus = start..self.text.len();
            return;
        };
        let (open, close) = if value.is_array() { ('[', ']') } else { ('{', '}') };
        self.text.push(open);
        for (key, child) in &children {
            let is_shown = key == next || IDENTITY.contains(&key.as_str());
            if !is_shown && self.text.ends_with('…') {
                continue;
            }
            if !self.text.ends_with(open) {
                self.text.push(',');
            }
            let start = self.text.len();
            if !is_shown {
                self.text.push('…');
                continue;
            }
            if value.is_object() {
                self.text += &format!("\"{}\":", clip(key, 40));
            }
            match key == next {
                true => self.write(*child, path, start),
                false => self.text += &clip(&child.to_value().to_string(), 40),
            }
        }
        self.text.push(close);
        if self.focus.is_empty() {
            self.focus = start..self.text.len();
        }
    }
}
