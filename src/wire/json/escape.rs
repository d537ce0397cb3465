//! The escapes of JSON strings.

use std::borrow::Cow;

use wide::u8x16;

/// The position of the next quote, backslash or control character.
#[inline(always)]
pub(super) fn next_special(bytes: &[u8], mut at: usize) -> Option<usize> {
    while let Some(block) = bytes.get(at..at + 16).and_then(<[u8]>::first_chunk) {
        let block = u8x16::from_array(*block);
        let is = |byte| block.simd_eq(u8x16::splat(byte));
        let is_control = block.min(u8x16::splat(0x1f)).simd_eq(block);
        match (is(b'"') | is(b'\\') | is_control).to_bitmask() {
            0 => at += 16,
            found => return Some(at + found.trailing_zeros() as usize),
        }
    }
    let offset = bytes.get(at..)?.iter().position(|byte| matches!(byte, b'"' | b'\\' | ..0x20));
    Some(at + offset?)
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
pub(super) fn decode(text: &str) -> String {
    let (mut decoded, mut from) = (String::with_capacity(text.len()), 0);
    while let Some(at) = next_special(text.as_bytes(), from) {
        let Some((character, length)) = read(&text.as_bytes()[at..]) else { break };
        decoded += &text[from..at];
        decoded.push(character);
        from = at + length;
    }
    decoded + &text[from..]
}

/// The same as `serde_json` spells it. Only `\u` and `\/` leave a writer any choice.
pub(super) fn usual_spelling(text: &str) -> Cow<'_, str> {
    let pairs = text.as_bytes().windows(2);
    // With no branch, this looks at many bytes at once.
    let is_choice = |pair: &[u8]| (pair[0] == b'\\') & ((pair[1] == b'u') | (pair[1] == b'/'));
    if !pairs.fold(false, |any, pair| any | is_choice(pair)) {
        return text.into();
    }
    let quoted = serde_json::Value::from(decode(text)).to_string();
    quoted[1..quoted.len() - 1].to_owned().into()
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
