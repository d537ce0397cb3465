//! The `turnspec` command.

/// Parsing a line takes four allocations, which the system's allocator makes a tenth of the time.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    turnspec::cli::main()
}
