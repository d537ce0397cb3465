//! The escapes of JSON strings.

use wide::u8x16;

/// A bit for each quote, backslash and control character.
#[inline(always)]
pub(super) fn specials(block: &[u8; 16]) -> u16 {
    let block = u8x16::from_array(*block);
    // Flipping this bit makes the quote the neighbour of the control characters.
    let flipped = block ^ u8x16::splat(2);
    let is_quote_or_control = flipped.min(u8x16::splat(b'"' ^ 2)).simd_eq(flipped);
    (is_quote_or_control | block.simd_eq(u8x16::splat(b'\\'))).to_bitmask() as u16
}

/// The text from the first of those. It is empty if there is none.
#[inline(always)]
pub(super) fn from_next_special(text: &[u8]) -> &[u8] {
    let mut rest = text;
    while let Some((block, next)) = rest.split_first_chunk() {
        match specials(block) {
            0 => rest = next,
            found => return &rest[found.trailing_zeros() as usize..],
        }
    }
    near_the_end(text)
}

/// For a text that has none in its whole blocks.
#[inline(never)]
fn near_the_end(text: &[u8]) -> &[u8] {
    let at = match text.last_chunk() {
        Some(block) => Some(text.len() - 16 + specials(block).trailing_zeros() as usize),
        None => text.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ')),
    };
    at.map_or(&[], |at| &text[at..])
}

/// The character that the escape at the head of `text` stands for, and the escape's length.
#[inline(always)]
pub(super) fn read(text: &[u8]) -> Option<(char, usize)> {
    let character = match *text.get(1)? {
        b'n' => '\n',
        same @ (b'"' | b'\\' | b'/') => same.into(),
        b't' => '\t',
        b'r' => '\r',
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        _ => return read_unicode(text),
    };
    Some((character, 2))
}

fn read_unicode(text: &[u8]) -> Option<(char, usize)> {
    let units = [0, 6].into_iter().map_while(|at| code_unit(text, at));
    let character = char::decode_utf16(units).next()?.ok()?;
    Some((character, 6 * character.len_utf16()))
}

/// What is between the quotes of a string that the parser has accepted.
pub(super) fn decode(mut text: &str) -> String {
    let mut decoded = String::with_capacity(text.len());
    loop {
        let special = from_next_special(text.as_bytes());
        let plain = text.len() - special.len();
        decoded += &text[..plain];
        let Some((character, length)) = read(special) else { return decoded };
        decoded.push(character);
        text = &text[plain + length..];
    }
}

/// The same as `serde_json` spells it.
pub(super) fn usual_spelling(text: &str) -> String {
    let quoted = serde_json::Value::from(decode(text)).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// `text` with each unpaired `\uD800`..`\uDFFF` escape replaced, or `None` if it has none.
/// JavaScript writes half a surrogate pair when it cuts a string.
pub(super) fn replace_lone(text: &[u8]) -> Option<Vec<u8>> {
    let mut mended: Option<Vec<u8>> = None;
    let mut at = 0;
    while let Some(offset) = text.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        at += match (code_unit(text, at), code_unit(text, at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 12,
            (Some(0xD800..=0xDFFF), _) => {
                mended.get_or_insert_with(|| text.to_vec())[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended
}

fn code_unit(text: &[u8], at: usize) -> Option<u16> {
    let digits = text.get(at..at + 6)?.strip_prefix(br"\u")?;
    digits
        .iter()
        .try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)? as u16))
}
