//! Text from the wire, made safe and short enough to show.

/// At most `width` characters of `text`, with anything that could steer a terminal escaped.
pub(crate) fn clip(text: &str, width: usize) -> String {
    let mut clipped = String::new();
    for (position, character) in text.chars().enumerate() {
        let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let illegal_in_xml = matches!(character, '\u{fffe}' | '\u{ffff}');
        if position == width {
            return clipped + "…";
        } else if character.is_control() || reorders || illegal_in_xml {
            clipped.extend(character.escape_default());
        } else {
            clipped.push(character);
        }
    }
    clipped
}

/// An id or a value from the log, as messages quote it.
pub(crate) fn quote(text: &str) -> String {
    format!("`{}`", clip(text, 48))
}

/// The tail of a long id, which is where ids of one log differ.
pub(crate) fn short(id: &str) -> String {
    match id.char_indices().rev().nth(7) {
        Some((tail, _)) if id.len() > 16 => format!("…{}", clip(&id[tail..], 8)),
        _ => clip(id, 16),
    }
}

/// `1 frame`, `2 frames`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
