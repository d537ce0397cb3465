//! Runs `cases/` from disk. `cargo test --test cases -- --bless` rewrites the snapshots.

fn main() -> std::process::ExitCode {
    turnspec::cases::main(concat!(env!("CARGO_MANIFEST_DIR"), "/cases"))
}
