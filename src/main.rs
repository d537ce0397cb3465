//! The `turnspec` command.

fn main() -> std::process::ExitCode {
    turnspec::cli::main()
}
