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
/// In bytes.
const MOST_UNFILED: usize = 16 << 10;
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
    /// The newest text of the newer page. A page does not fit in the cache, so writing each frame
    /// to it at once would stall the rules that run next.
    unfiled: Vec<u8>,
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
    #[inline]
    pub(super) fn keep(&mut self, text: &[u8], member: Option<&'static str>) -> usize {
        if self.unfiled.len() > MOST_UNFILED || self.length() + self.newer.frames.len() > PAGE {
            self.file();
        }
        let index = self.next_index();
        let start = self.length();
        let kept = if text.len() > LARGEST_FRAME { &text[..4 * WIDTH] } else { text };
        self.unfiled.extend_from_slice(kept);
        self.newer.frames.push((start..start + kept.len(), member));
        index
    }

    /// That of the newer page's text.
    #[inline]
    fn length(&self) -> usize {
        self.newer.text.len() + self.unfiled.len()
    }

    /// Moves the unfiled text to its page, and begins the next page if that is full.
    fn file(&mut self) {
        self.newer.text.append(&mut self.unfiled);
        if self.length() + self.newer.frames.len() > PAGE {
            self.older.first_index = self.next_index();
            self.older.text.clear();
            self.older.frames.clear();
            std::mem::swap(&mut self.newer, &mut self.older);
        }
    }

    pub(super) fn excerpt(
        &self,
        index: usize,
        pointer: &str,
        secrets: &mut Secrets,
    ) -> Option<Excerpt> {
        let page = if index >= self.newer.first_index { &self.newer } else { &self.older };
        let (range, member) = page.frames.get(index.checked_sub(page.first_index)?)?;
        let text = String::from_utf8_lossy(match range.start.checked_sub(page.text.len()) {
            Some(start) => &self.unfiled[start..start + range.len()],
            None => &page.text[range.clone()],
        });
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
        let children: Vec<(String, Json<'_>)> = if value.is_array() {
            value.items().enumerate().map(|(n, item)| (n.to_string(), item)).collect()
        } else {
            value.members().map(|(key, member)| (key.into_owned(), member)).collect()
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
            if key == next {
                self.write(*child, path, start)
            } else {
                self.text += &clip(&child.to_value().to_string(), 40)
            }
        }
        self.text.push(close);
        if self.focus.is_empty() {
            self.focus = start..self.text.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_of_recent_frames_can_always_be_quoted() {
        let mut recent = Recent::default();
        let padding = " ".repeat(5000);
        let quote = |recent: &Recent, index| {
            recent.excerpt(index, "/n", &mut Secrets::default()).map(|excerpt| excerpt.text)
        };
        let in_a_page = PAGE / (padding.len() + 20);
        for index in 0..3 * in_a_page {
            assert_eq!(recent.keep(format!(r#"{{"n":{index}}}{padding}"#).as_bytes(), None), index);
            for kept in [index, index.saturating_sub(in_a_page)] {
                assert_eq!(quote(&recent, kept), Some(format!(r#"{{"n":{kept}}}"#)));
            }
        }
        assert_eq!(quote(&recent, 0), None);
    }
}
