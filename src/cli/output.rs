//! Standard output.

use std::io::{self, ErrorKind, Write};

/// Prints, in colour where that is wanted. A reader that has gone away is no error.
pub(super) fn print(text: &str) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

pub(super) fn print_json(value: &serde_json::Value) -> io::Result<()> {
    // JSON leaves DEL and the C1 controls as they are, and a terminal would act on them.
    let escape = |c: char| {
        if c.is_control() && c != '\n' { format!("\\u{:04x}", c as u32) } else { c.into() }
    };
    let text = format!("{value:#}\n");
    let is_plain = !text.contains(|c: char| c.is_control() && c != '\n');
    print(&if is_plain { text } else { text.chars().map(escape).collect() })
}
