//! The parser: one pass over the text leaves a flat list of where each value lies. Strings and numbers
//! are decoded only if someone asks. It accepts what `serde_json` accepts.

use std::ops::Range;

use foldhash::HashMap;

use super::escape;

/// As in `serde_json`.
const MOST_DEPTH: usize = 127;
/// Up to this many members, a repeated key is looked for by a scan.
const FEW_MEMBERS: u32 = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Null,
    False,
    True,
    Number,
    String,
    EscapedString,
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
    /// Where it starts in the text, after the quote if it is a string.
    pub start: u32,
    /// In bytes, or in children.
    pub length: u32,
    pub key: Key,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Key {
    /// Differs for most keys that differ, and for all of up to three bytes.
    pub fingerprint: u32,
    /// Past the end of the text, it is a place in [`Tape::keys`].
    start: u32,
    length: u32,
}

/// The values of any number of texts.
#[derive(Default)]
pub(super) struct Tape {
    pub slots: Vec<Slot>,
    /// The keys that had escapes, decoded.
    pub keys: String,
}

#[inline(always)]
pub(super) fn fingerprint(key: &[u8]) -> u32 {
    let byte = |at: usize| key.get(at).copied().unwrap_or(0);
    let length = key.len();
    u32::from_le_bytes([length as u8, byte(0), byte(length / 2), byte(length.wrapping_sub(1))])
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
    pub(super) fn clear(&mut self) {
        self.slots.clear();
        self.keys.clear();
    }

    /// Adds the values of `text`, and returns their slots. `None` if it is not JSON.
    pub(super) fn add(&mut self, text: &str) -> Option<Range<usize>> {
        u32::try_from(2 * text.len() + self.keys.len()).ok()?;
        let first = self.slots.len();
        let mut parser = Parser { text, bytes: text.as_bytes(), tape: self };
        let end = parser.value(0, Key::default(), 0);
        if end.is_some_and(|end| parser.next_token(end).is_none()) {
            return Some(first..self.slots.len());
        }
        self.slots.truncate(first);
        None
    }
}

/// Each step takes a position in the text, and returns the one after what it has read.
struct Parser<'a> {
    text: &'a str,
    bytes: &'a [u8],
    tape: &'a mut Tape,
}

impl Parser<'_> {
    /// The next byte that is not spacing, and the position after it.
    #[inline(always)]
    fn next_token(&self, mut at: usize) -> Option<(u8, usize)> {
        loop {
            let byte = *self.bytes.get(at)?;
            at += 1;
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                return Some((byte, at));
            }
        }
    }

    #[inline(always)]
    fn expect(&self, token: u8, at: usize) -> Option<usize> {
        match self.bytes.get(at) == Some(&token) {
            true => Some(at + 1),
            false => {
                self.next_token(at).filter(|(found, _)| *found == token).map(|(_, after)| after)
            }
        }
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, span: Range<usize>, key: Key) -> usize {
        let (start, length) = (span.start as u32, (span.end - span.start) as u32);
        self.tape.slots.push(Slot { kind, size: 1, start, length, key });
        span.end
    }

    #[inline(always)]
    fn value(&mut self, at: usize, key: Key, depth: usize) -> Option<usize> {
        let (first, after) = self.next_token(at)?;
        let start = after - 1;
        let word = |word: &[u8]| self.bytes[start..].starts_with(word).then(|| start + word.len());
        let (kind, end) = match first {
            b'"' => {
                let (kind, end) = self.string(after)?;
                return Some(self.push(kind, after..end, key) + 1);
            }
            b'{' | b'[' if depth == MOST_DEPTH => return None,
            b'{' => return self.object(after, key, depth + 1),
            b'[' => return self.array(after, key, depth + 1),
            b'n' => (Kind::Null, word(b"null")?),
            b't' => (Kind::True, word(b"true")?),
            b'f' => (Kind::False, word(b"false")?),
            _ => (Kind::Number, self.number(start)?),
        };
        Some(self.push(kind, start..end, key))
    }

    /// Reads children with `child` up to the `closer`.
    #[inline(always)]
    fn container(
        &mut self,
        (kind, closer): (Kind, u8),
        mut at: usize,
        key: Key,
        mut child: impl FnMut(&mut Self, usize, u32) -> Option<usize>,
    ) -> Option<usize> {
        let (index, mut count) = (self.tape.slots.len(), 0);
        self.push(kind, at - 1..at - 1, key);
        if let Some(end) = self.expect(closer, at) {
            return Some(end);
        }
        loop {
            let end = child(self, at, count)?;
            count += 1;
            let (token, after) = self.next_token(end)?;
            at = after;
            if token != b',' {
                let size = (self.tape.slots.len() - index) as u32;
                let slot = &mut self.tape.slots[index];
                (slot.size, slot.length) = (size, count);
                return (token == closer).then_some(at);
            }
        }
    }

    fn array(&mut self, at: usize, key: Key, depth: usize) -> Option<usize> {
        self.container((Kind::Array, b']'), at, key, |parser, at, _| {
            parser.value(at, Key::default(), depth)
        })
    }

    fn object(&mut self, at: usize, key: Key, depth: usize) -> Option<usize> {
        let (object, mut seen, mut may_repeat) = (self.tape.slots.len(), [0u64; 4], false);
        let end = self.container((Kind::Object, b'}'), at, key, |parser, at, count| {
            let (key, end) = parser.key(parser.expect(b'"', at)?)?;
            let bit = key.fingerprint.wrapping_mul(0x9e37_79b1) >> 24;
            let (word, bit) = (&mut seen[bit as usize / 64], 1 << (bit % 64));
            if *word & bit != 0 {
                may_repeat = may_repeat || count > FEW_MEMBERS || parser.has_member(object, key);
            }
            *word |= bit;
            parser.value(parser.expect(b':', end + 1)?, key, depth)
        })?;
        if may_repeat {
            self.shadow_repeats(object);
        }
        Some(end)
    }

    /// The slots of the members that the newest object has so far.
    fn members(slots: &[Slot], object: usize) -> impl Iterator<Item = usize> {
        let next = |slot: &usize| Some(slot + slots.get(*slot)?.size as usize);
        std::iter::successors(Some(object + 1), next).take_while(|slot| *slot < slots.len())
    }

    #[cold]
    fn has_member(&self, object: usize, key: Key) -> bool {
        let Tape { slots, keys } = &*self.tape;
        Self::members(slots, object).map(|slot| slots[slot].key).any(|other| {
            other.fingerprint == key.fingerprint
                && other.bytes(self.text, keys) == key.bytes(self.text, keys)
        })
    }

    #[cold]
    fn shadow_repeats(&mut self, object: usize) {
        let (Tape { slots, keys }, mut latest) = (&mut *self.tape, HashMap::default());
        let earlier = |slot: usize| latest.insert(slots[slot].key.bytes(self.text, keys), slot);
        for shadowed in Self::members(slots, object).filter_map(earlier).collect::<Vec<_>>() {
            slots[shadowed].kind = Kind::Shadowed;
            slots[object].length -= 1;
        }
    }

    #[inline(always)]
    fn key(&mut self, start: usize) -> Option<(Key, usize)> {
        let (kind, end) = self.string(start)?;
        let key = match kind {
            Kind::String => {
                let fingerprint = fingerprint(self.bytes.get(start..end)?);
                Key { fingerprint, start: start as u32, length: (end - start) as u32 }
            }
            _ => self.escaped_key(start..end),
        };
        Some((key, end))
    }

    #[cold]
    fn escaped_key(&mut self, span: Range<usize>) -> Key {
        let decoded = escape::decode(&self.text[span]);
        let start = (self.text.len() + self.tape.keys.len()) as u32;
        self.tape.keys += &decoded;
        Key { fingerprint: fingerprint(decoded.as_bytes()), start, length: decoded.len() as u32 }
    }

    /// From after the opening quote, to the closing one.
    #[inline(always)]
    fn string(&self, mut at: usize) -> Option<(Kind, usize)> {
        let mut kind = Kind::String;
        loop {
            at = escape::next_special(self.bytes, at)?;
            match self.bytes[at] {
                b'"' => return Some((kind, at)),
                b'\\' => {
                    (kind, at) = (Kind::EscapedString, at + escape::read(&self.bytes[at..])?.1)
                }
                _ => return None,
            }
        }
    }

    fn number(&self, start: usize) -> Option<usize> {
        let is = |at: usize, any: &[u8]| self.bytes.get(at).is_some_and(|byte| any.contains(byte));
        let digits = |at: usize| {
            let count =
                self.bytes.get(at..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
            (count > 0).then_some(at + count)
        };
        let mut at = start + usize::from(is(start, b"-"));
        at = if is(at, b"0") { at + 1 } else { digits(at)? };
        if is(at, b".") {
            at = digits(at + 1)?;
        }
        let has_exponent = is(at, b"eE");
        if has_exponent {
            at = digits(at + 1 + usize::from(is(at + 1, b"+-")))?;
        }
        let is_finite = || self.text[start..at].parse().is_ok_and(f64::is_finite);
        ((!has_exponent && at - start < 300) || is_finite()).then_some(at)
    }
}
