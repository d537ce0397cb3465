//! Text from the wire, made safe and short enough to show.

/// At most `width` characters of `text`, with anything that could steer a terminal or a CI runner escaped.
pub(crate) fn clip(text: &str, width: usize) -> String {
    let mut clipped = String::new();
    for (position, character) in text.chars().enumerate() {
        let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        let illegal_in_xml = matches!(character, '\u{fffe}' | '\u{ffff}');
        if position == width {
            return clipped + "…";
        } else if character == '[' && (clipped.ends_with("##") || clipped.ends_with("##vso")) {
            // GitHub and Azure take these for a command, anywhere in a line.
            clipped.extend(character.escape_unicode());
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

/// The line of a program's standard error that says what went wrong. A stack may follow it.
pub(crate) fn error_line(stderr: &str) -> Option<&str> {
    let says_so = |line: &&str| {
        let line = line.to_lowercase();
        !line.starts_with([' ', '\t'])
            && ["error", "exception", "panic", "fatal"].iter().any(|word| line.contains(word))
    };
    stderr.lines().rfind(says_so)
}

/// The end of a host's standard error and its error, to follow other text. A bar starts each line, so
/// that a CI system takes none for a command.
pub(crate) fn stderr_tail(stderr: &str) -> String {
    const LINES: usize = 8;
    let lines: Vec<_> = stderr.lines().filter(|line| !line.trim().is_empty()).collect();
    let tail = &lines[lines.len().saturating_sub(LINES)..];
    let earlier = error_line(stderr)
        .filter(|line| !tail.contains(line))
        .into_iter()
        .flat_map(|line| [line, "…"]);
    earlier
        .chain(tail.iter().copied())
        .map(|line| format!("\nstderr | {}", clip(line, 160)))
        .collect()
}

/// The changes from `old` to `new`, under their `names`.
pub(crate) fn unified_diff(old: &str, new: &str, names: Option<(&str, &str)>) -> String {
    // `TextDiff` is generic, and compiling it in this crate takes a tenth of a release build.
    similar::udiff::unified_diff(similar::Algorithm::Myers, old, new, 3, names)
}
