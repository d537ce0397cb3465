//! `turnspec record`

use std::{
    ffi::OsString,
    fs::{self, File, OpenOptions},
    os::unix::{fs::OpenOptionsExt, process::ExitStatusExt},
    path::PathBuf,
    process::ExitCode,
    time::SystemTime,
};

use super::Failure;

#[derive(clap::Args)]
#[command(after_help = "Example, as a script that the host starts in place of the CLI:
  exec turnspec record --out captures/ -- /usr/local/bin/claude \"$@\"

The exit status is the agent's. A capture holds the whole conversation.")]
pub(super) struct Args {
    /// The capture to write; a folder gets one for each process
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// The agent
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub(super) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let (path, file) = args.create().map_err(|error| match error.kind() {
        std::io::ErrorKind::AlreadyExists => {
            format!("{} exists; name a folder, or pass --force", args.out.display())
        }
        _ => format!("cannot write {}: {error}", args.out.display()),
    })?;
    let status = crate::record::record(&args.command, file)?;
    // Hosts also run probes such as `--version`, whose captures would make the folder unreadable.
    const LONGEST_PROBE: u64 = 1 << 16;
    if path != args.out
        && path.metadata().is_ok_and(|file| file.len() < LONGEST_PROBE)
        && fs::read(&path).is_ok_and(|text| crate::check(text).frames == 0)
    {
        let _ = fs::remove_file(&path);
    }
    if let Some(signal) = status.signal() {
        signal_hook::low_level::emulate_default_handler(signal)?;
    }
    Ok(status.code().map_or(ExitCode::FAILURE, |code| (code as u8).into()))
}

impl Args {
    fn create(&self) -> std::io::Result<(PathBuf, File)> {
        let mut path = self.out.clone();
        if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            fs::create_dir_all(&path)?;
            let time =
                humantime::format_rfc3339_millis(SystemTime::now()).to_string().replace(':', "");
            path.push(format!("{time}-{}.jsonl", std::process::id()));
        }
        let file = OpenOptions::new()
            .write(true)
            .create(true)
            .truncate(true)
            .create_new(!self.force)
            .mode(0o600)
            .open(&path)?;
        Ok((path, file))
    }
}
