//! The parser, which fills a [`Tape`] in one pass. It accepts what `serde_json` accepts.
//!
//! The usual cases are inlined into the loops over an object and an array, and the rare ones are
//! kept out of them. Run `cargo bench --bench speed` after changing which is which.

use std::ops::Range;

use foldhash::HashMap;

use super::{
    escape,
    tape::{Fingerprint, Key, Kind, Slot, Tape},
};

/// As in `serde_json`.
const MOST_DEPTH: usize = 127;
/// Up to this many members, a repeated key is looked for by a scan.
const FEW_MEMBERS: u32 = 48;

impl Tape {
    /// Adds the values of `text`, and returns their slots. `None` if it is not JSON.
    #[inline]
    pub(super) fn add(&mut self, text: &str) -> Option<Range<usize>> {
        u32::try_from(2 * text.len() + self.keys.len()).ok()?;
        let first = self.slots.len();
        let mut parser = Parser { text, tape: self, depth: 0 };
        if let Some([]) = parser.value(text.as_bytes(), Key::default()).map(skip_spacing) {
            return Some(first..self.slots.len());
        }
        self.slots.truncate(first);
        None
    }
}

/// Each step takes the rest of the text, and returns what is left after it.
struct Parser<'a> {
    text: &'a str,
    tape: &'a mut Tape,
    depth: usize,
}

impl<'a> Parser<'a> {
    #[inline(always)]
    fn position(&self, rest: &[u8]) -> u32 {
        (self.text.len() - rest.len()) as u32
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, from: &[u8], length: usize, key: Key) {
        let start = self.position(from);
        let length = length as u32;
        self.tape.slots.push(Slot { kind, size: 1, start, length, key });
    }

    #[inline(always)]
    fn value(&mut self, mut rest: &'a [u8], key: Key) -> Option<&'a [u8]> {
        if let [0..=b' ', ..] = rest {
            rest = skip_spacing(rest);
        }
        let (kind, left) = match rest {
            [b'"', inside @ ..] => {
                let (kind, left) = string(inside)?;
                self.push(kind, inside, inside.len() - left.len() - 1, key);
                return Some(left);
            }
            [b'{', inside @ ..] => {
                self.push(Kind::Object, rest, 0, key);
                return self.object(inside);
            }
            [b'[', inside @ ..] => {
                self.push(Kind::Array, rest, 0, key);
                return self.array(inside);
            }
            [b'n', b'u', b'l', b'l', left @ ..] => (Kind::Null, left),
            [b't', b'r', b'u', b'e', left @ ..] => (Kind::True, left),
            [b'f', b'a', b'l', b's', b'e', left @ ..] => (Kind::False, left),
            _ => (Kind::Number, number(rest)?),
        };
        self.push(kind, rest, rest.len() - left.len(), key);
        Some(left)
    }

    /// Reads the children of the newest slot with `child`, up to the `closer`.
    #[inline(always)]
    fn container(
        &mut self,
        closer: u8,
        mut rest: &'a [u8],
        mut child: impl FnMut(&mut Self, &'a [u8], u32) -> Option<&'a [u8]>,
    ) -> Option<&'a [u8]> {
        let index = self.tape.slots.len() - 1;
        let mut count = 0;
        if self.depth == MOST_DEPTH {
            return None;
        }
        self.depth += 1;
        if after(closer, rest).is_none() {
            loop {
                rest = child(self, rest, count)?;
                count += 1;
                let Some(next) = after(b',', rest) else { break };
                rest = next;
            }
        }
        self.depth -= 1;
        let size = (self.tape.slots.len() - index) as u32;
        let slot = &mut self.tape.slots[index];
        slot.size = size;
        slot.length = count;
        after(closer, rest)
    }

    #[inline(never)]
    fn array(&mut self, inside: &'a [u8]) -> Option<&'a [u8]> {
        self.container(b']', inside, |parser, rest, _| parser.value(rest, Key::default()))
    }

    #[inline(never)]
    fn object(&mut self, inside: &'a [u8]) -> Option<&'a [u8]> {
        // A bit for each hash of a key. Only a key whose bit is already set can be a repeat.
        let object = self.tape.slots.len() - 1;
        let mut seen = 0u64;
        let mut may_repeat = false;
        let rest = self.container(b'}', inside, |parser, rest, count| {
            let (key, rest) = parser.key(after(b'"', rest)?)?;
            let bit = 1 << key.fingerprint.hash();
            if seen & bit != 0 {
                may_repeat |= count > FEW_MEMBERS
                    || parser.has_member(object, key.fingerprint, key.start, key.length);
            }
            seen |= bit;
            parser.value(rest, key)
        })?;
        self.tape.slots[object].start = (seen | seen >> 32) as u32;
        if may_repeat {
            self.shadow_repeats(object);
        }
        Some(rest)
    }

    /// Whether the newest object already has this key, which comes in parts so that it stays in registers.
    #[cold]
    fn has_member(&self, object: usize, fingerprint: Fingerprint, start: u32, length: u32) -> bool {
        let Tape { slots, keys } = &*self.tape;
        let new = Key { fingerprint, start, length };
        let mut slot = object + 1;
        while let Some(Slot { key, size, .. }) = slots.get(slot) {
            if key.fingerprint == fingerprint
                && key.bytes(self.text, keys) == new.bytes(self.text, keys)
            {
                return true;
            }
            slot += *size as usize;
        }
        false
    }

    #[cold]
    fn shadow_repeats(&mut self, object: usize) {
        let (Tape { slots, keys }, mut latest) = (&mut *self.tape, HashMap::default());
        let mut slot = object + 1;
        while let Some(&Slot { key, size, .. }) = slots.get(slot) {
            if let Some(earlier) = latest.insert(key.bytes(self.text, keys), slot) {
                slots[earlier].kind = Kind::Shadowed;
                slots[object].length -= 1;
            }
            slot += size as usize;
        }
    }

    /// From after a key's opening quote, to after its colon.
    #[inline(always)]
    fn key(&mut self, inside: &'a [u8]) -> Option<(Key, &'a [u8])> {
        // Nearly every key is plain, and ends within 32 bytes.
        if let Some(window) = inside.first_chunk::<34>() {
            let length = match escape::specials(window.first_chunk()?) {
                0 => 16 + escape::specials(window[16..].first_chunk()?).trailing_zeros() as usize,
                found => found.trailing_zeros() as usize,
            };
            if let [b'"', b':', ..] = window[length..] {
                let fingerprint = Fingerprint::of_head(*window.first_chunk()?, length as u8);
                let key = Key { fingerprint, start: self.position(inside), length: length as u32 };
                return Some((key, &inside[length + 2..]));
            }
        }
        // Taken apart, or the compiler would pass the usual key through memory too.
        let (Key { fingerprint, start, length }, rest) = self.any_key(inside)?;
        Some((Key { fingerprint, start, length }, rest))
    }

    #[inline(never)]
    fn any_key(&mut self, inside: &'a [u8]) -> Option<(Key, &'a [u8])> {
        let (kind, rest) = string(inside)?;
        let mut start = self.position(inside);
        let mut key = &inside[..inside.len() - rest.len() - 1];
        if kind != Kind::String {
            let keys = &mut self.tape.keys;
            let known = keys.len();
            *keys += &escape::decode(str::from_utf8(key).ok()?);
            start = (self.text.len() + known) as u32;
            key = &keys.as_bytes()[known..];
        }
        let key = Key { fingerprint: Fingerprint::of(key), start, length: key.len() as u32 };
        Some((key, after(b':', rest)?))
    }
}

#[inline(always)]
fn skip_spacing(mut rest: &[u8]) -> &[u8] {
    while let [b' ' | b'\t' | b'\n' | b'\r', next @ ..] = rest {
        rest = next;
    }
    rest
}

/// What follows the `token`, if that is next.
#[inline(always)]
fn after(token: u8, rest: &[u8]) -> Option<&[u8]> {
    match rest {
        [first, rest @ ..] if *first == token => Some(rest),
        [b' ', second, rest @ ..] if *second == token => Some(rest),
        [0..=b' ', ..] => after_spacing(token, rest),
        _ => None,
    }
}

#[cold]
fn after_spacing(token: u8, rest: &[u8]) -> Option<&[u8]> {
    skip_spacing(rest).strip_prefix(&[token])
}

/// From after the opening quote, to after the closing one.
#[inline(always)]
fn string(inside: &[u8]) -> Option<(Kind, &[u8])> {
    match escape::from_next_special(inside) {
        [b'"', rest @ ..] => Some((Kind::String, rest)),
        special => escaped_string(special),
    }
}

/// The same, from the first escape.
#[inline(never)]
fn escaped_string(mut rest: &[u8]) -> Option<(Kind, &[u8])> {
    let mut kind = Kind::EscapedString;
    loop {
        rest = escape::from_next_special(match rest {
            [b'"', rest @ ..] => return Some((kind, rest)),
            [b'\\', b'n' | b'"' | b'\\' | b't' | b'r' | b'b' | b'f', rest @ ..] => rest,
            [b'\\', ..] => {
                kind = Kind::FreelyEscapedString;
                &rest[escape::read(rest)?.1..]
            }
            _ => return None,
        });
    }
}

#[inline(always)]
fn number(text: &[u8]) -> Option<&[u8]> {
    #[inline(always)]
    fn digits(mut rest: &[u8]) -> Option<&[u8]> {
        let [b'0'..=b'9', ..] = rest else { return None };
        while let [b'0'..=b'9', next @ ..] = rest {
            rest = next;
        }
        Some(rest)
    }
    let mut rest = match text {
        [b'0', rest @ ..] | [b'-', b'0', rest @ ..] => rest,
        [b'-', rest @ ..] | rest => digits(rest)?,
    };
    if let [b'.', fraction @ ..] = rest {
        rest = digits(fraction)?;
    }
    match rest {
        [b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..] => {
            rest = digits(exponent)?
        }
        _ if text.len() - rest.len() < 300 => return Some(rest),
        _ => {}
    }
    is_finite(&text[..text.len() - rest.len()]).then_some(rest)
}

#[cold]
fn is_finite(number: &[u8]) -> bool {
    str::from_utf8(number).is_ok_and(|number| number.parse().is_ok_and(f64::is_finite))
}
