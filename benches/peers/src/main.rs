//! `peers NAME FILE` only parses each line of a log, and prints how many it could.

use std::{
    env,
    fs::File,
    io::{self, BufRead, BufReader},
};

fn main() -> io::Result<()> {
    let arguments: Vec<_> = env::args().collect();
    let parses: fn(&str) -> bool = match arguments[1].as_str() {
        "claude-codes" => |line| serde_json::from_str::<claude_codes::ClaudeOutput>(line).is_ok(),
        "json-text" => |line| jsonschema::json::JsonText::parse(line.as_bytes()).is_ok(),
        _ => |line| serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok(),
    };
    let mut file = BufReader::with_capacity(1 << 16, File::open(&arguments[2])?);
    let (mut line, mut parsed) = (String::new(), 0);
    while file.read_line(&mut line)? > 0 {
        parsed += usize::from(parses(&line));
        line.clear();
    }
    println!("{parsed}");
    Ok(())
}
