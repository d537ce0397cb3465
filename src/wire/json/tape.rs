//! What parsing leaves: a flat list of where each value lies in the text. Strings and numbers are
//! decoded only if someone asks.

use std::ops::Range;

/// A key of up to this many bytes is known by its fingerprint alone.
pub(super) const SHORT_KEY: usize = 7;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Null,
    False,
    True,
    Number,
    String,
    /// Its escapes are ones that every writer spells alike, such as `\n`.
    EscapedString,
    /// It has a `\u` or a `\/`, which another writer may spell differently.
    FreelyEscapedString,
    Array,
    Object,
    /// A later member has the same key, and wins, as it does in JavaScript.
    Shadowed,
}

/// One value. Its children follow it.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub kind: Kind,
    /// How many slots it takes, with its descendants.
    pub size: u32,
    /// Where it starts in the text, after the quote if it is a string. An object has no use for
    /// that, and keeps the [`Fingerprint::bit`] of each of its keys here.
    pub start: u32,
    /// In bytes, or in children.
    pub length: u32,
    pub key: Key,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Key {
    pub fingerprint: Fingerprint,
    /// Past the end of the text, it is a place in [`Tape::keys`].
    pub start: u32,
    pub length: u32,
}

/// A key's first bytes, and its length.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Fingerprint(u64);

/// The values of any number of texts.
#[derive(Default)]
pub(super) struct Tape {
    pub slots: Vec<Slot>,
    /// The keys that had escapes, decoded.
    pub keys: String,
}

impl Fingerprint {
    #[inline(always)]
    pub(super) fn of(key: &[u8]) -> Self {
        let byte = |at: usize| key.get(at).copied().unwrap_or(0);
        let length = key.len().min(255) as u8;
        Self(u64::from_le_bytes([
            byte(0),
            byte(1),
            byte(2),
            byte(3),
            byte(4),
            byte(5),
            byte(6),
            length,
        ]))
    }

    /// The same, in one step, from a key and whatever follows it.
    #[inline(always)]
    pub(super) fn of_head(head: [u8; 8], length: u8) -> Self {
        let kept = 8 * usize::from(length).min(SHORT_KEY);
        Self(u64::from_le_bytes(head) & !(u64::MAX << kept) | u64::from(length) << 56)
    }

    /// A number below 64.
    #[inline(always)]
    pub(super) fn hash(self) -> u32 {
        (self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58) as u32
    }

    /// An object that lacks this bit has no such key, which spares most searches in vain.
    #[inline(always)]
    pub(super) fn bit(self) -> u32 {
        1 << (self.hash() % 32)
    }
}

impl Key {
    #[inline(always)]
    fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.length as usize
    }

    #[inline(always)]
    pub(super) fn bytes<'a>(self, text: &'a str, keys: &'a str) -> &'a [u8] {
        text.as_bytes().get(self.range()).unwrap_or_else(|| self.decoded(text, keys).as_bytes())
    }

    #[inline]
    pub(super) fn str<'a>(self, text: &'a str, keys: &'a str) -> &'a str {
        text.get(self.range()).unwrap_or_else(|| self.decoded(text, keys))
    }

    #[cold]
    fn decoded<'a>(self, text: &str, keys: &'a str) -> &'a str {
        let start = (self.start as usize).saturating_sub(text.len());
        keys.get(start..start + self.length as usize).unwrap_or_default()
    }
}

impl Tape {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.slots.clear();
        self.keys.clear();
    }
}
