//! Finds where a JSON object ends without parsing it, for values that are not one to a line.

/// The members under which a document keeps its frames.
pub(super) const LIST_KEYS: [&str; 3] = ["events", "messages", "data"];

pub(super) enum End {
    /// The object is this many bytes long.
    After(usize),
    /// The text stops being JSON before the object closes.
    Broken,
    /// The text runs out.
    Unseen,
}

pub(super) struct Extent {
    pub end: End,
    /// For a document, an object with no `type` but a list of objects: the offset inside that list.
    pub list: Option<usize>,
}

/// Scans `text`, which begins `depth` brackets deep, until all brackets are closed.
pub(super) fn measure(text: &[u8], mut depth: usize) -> Extent {
    let (mut at, mut typed, mut list) = (0, false, None);
    let mut last_string: &[u8] = b"";
    let end = loop {
        let Some(byte) = text.get(at) else { break End::Unseen };
        at += 1;
        match byte {
            b'"' => match string_length(&text[at..]) {
                End::After(length) => {
                    last_string = &text[at..at + length - 1];
                    at += length;
                }
                other => break other,
            },
            b':' => typed |= depth == 1 && last_string == b"type",
            b'[' if depth == 1 && list.is_none() && holds_frames(last_string, &text[at..]) => {
                list = Some(at);
                depth += 1;
            }
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth <= 1 => break End::After(at),
            b'}' | b']' => depth -= 1,
            // No printer puts this at the margin inside a value: the line before was cut short.
            b'\n' if text[at..].starts_with(b"{\"") => break End::Broken,
            b' ' | b'\n' | b'\r' | b'\t' | b',' | b'0'..=b'9' => {}
            _ if b"+-.Etruefalsn".contains(byte) => {}
            _ => break End::Broken,
        }
    };
    Extent { end, list: list.filter(|_| !typed) }
}

fn holds_frames(key: &[u8], items: &[u8]) -> bool {
    LIST_KEYS.iter().any(|name| name.as_bytes() == key)
        && items.trim_ascii_start().starts_with(b"{")
}

/// The length of a string's remainder, with its closing quote.
fn string_length(text: &[u8]) -> End {
    let mut at = 0;
    while let Some(offset) =
        text.get(at..).and_then(|rest| memchr::memchr3(b'"', b'\\', b'\n', rest))
    {
        at += offset;
        match text[at] {
            b'"' => return End::After(at + 1),
            b'\\' if text.get(at + 1) != Some(&b'\n') => at += 2,
            _ => return End::Broken,
        }
    }
    End::Unseen
}

pub(super) fn is_spacing(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || b"[],".contains(byte)
}

/// Where the line's first object starts. In a prefix, `{` counts only before a key or the line end.
#[inline]
pub(super) fn object_start(line: &[u8]) -> Option<usize> {
    let first = line.iter().position(|byte| !is_spacing(byte))?;
    if line[first] == b'{' {
        return Some(first);
    }
    let opens = |at: &usize| matches!(line[at + 1..].trim_ascii_start(), [] | [b'"', ..]);
    memchr::memchr_iter(b'{', line).find(opens)
}
