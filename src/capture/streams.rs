//! Notices a log that holds its frames twice, such as once as they came and once as they were shown.

use foldhash::HashMap;

use super::Refusal;
use crate::wire::{
    json::{Digest, Json, fields},
    text::clip,
};

/// Copies show early, so only this many frames are remembered.
const MOST_FRAMES: usize = 1000;

#[derive(Default)]
pub(super) struct Streams {
    /// The site at which each frame was first seen.
    sites: HashMap<Digest, String>,
    /// The latest frame, and its site, while its record lasts.
    latest: Option<(Digest, String)>,
}

impl Streams {
    pub(super) fn begin_record(&mut self) {
        self.latest = None;
    }

    /// Returns whether to read it. A record may hold its one frame twice, as text and parsed.
    pub(super) fn admit(&mut self, site: &str, frame: Json<'_>) -> Result<bool, Refusal> {
        let [name, uuid] = fields!(frame, "type", "uuid");
        let whole = frame.digest();
        if self
            .latest
            .replace((whole, site.to_owned()))
            .is_some_and(|(earlier, other)| earlier == whole && other != site)
        {
            return Ok(false);
        }
        // A prompt comes back under its uuid, and a Managed Agents event may well be seen twice.
        if !["assistant", "result", "system"].iter().any(|kind| name.is(kind)) {
            return Ok(true);
        }
        let key = if uuid.is_string() { Digest::of((name.digest(), uuid.digest())) } else { whole };
        match self.sites.get(&key) {
            Some(other) if other != site => {
                let name =
                    |site: &str| if site.is_empty() { "/".to_owned() } else { clip(site, 80) };
                return Err(Refusal::TwoStreams(name(other), name(site)));
            }
            None if self.sites.len() < MOST_FRAMES => {
                self.sites.insert(key, site.to_owned());
            }
            _ => {}
        }
        Ok(true)
    }
}
