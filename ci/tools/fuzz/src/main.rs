//! One fuzz target for each parser of ours, chosen by `PARSER`. Each runs through to the checker.
#![no_main]

use std::sync::LazyLock;

use turnspec::{Checker, Options, fuzz};

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let log = match PARSER.as_str() {
        "http" => fuzz::http(bytes).into_bytes(),
        "scenarios" => fuzz::scenario(&String::from_utf8_lossy(bytes)).into_bytes(),
        "replies" => fuzz::replies(&String::from_utf8_lossy(bytes)).into_bytes(),
        "command-line" => fuzz::command_line(&String::from_utf8_lossy(bytes)).into_bytes(),
        "sse" => [b"data: {\"type\":\"agent.thinking\",\"id\":\"0\"}\n\n", bytes].concat(),
        _ => bytes.to_vec(),
    };
    let mut options = Options::default();
    options.timeline = true;
    options.complete = log.len() % 2 == 0;
    let mut checker = Checker::new(options);
    for chunk in log.chunks(1 + log.len() % 997) {
        checker.push(chunk);
    }
    let _ = checker.finish().to_string();
});
