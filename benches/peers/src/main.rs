//! `peers NAME FILE` only parses each line of a log, or validates it too, and prints how many it could.

mod validate;

use std::{
    env,
    fs::File,
    io::{self, BufRead, BufReader},
};

fn main() -> io::Result<()> {
    let arguments: Vec<_> = env::args().collect();
    let mut parses: Box<dyn FnMut(&str) -> bool> = match arguments[1].as_str() {
        "claude-codes" => {
            Box::new(|line| serde_json::from_str::<claude_codes::ClaudeOutput>(line).is_ok())
        }
        "json-text" => Box::new(|line| jsonschema::json::JsonText::parse(line.as_bytes()).is_ok()),
        "validate-on-tape" => Box::new(validate::on_tape()),
        "validate-on-json-text" => Box::new(validate::on_json_text()),
        _ => Box::new(|line| serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok()),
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
