//! `turnspec record`

use std::{
    ffi::OsString,
    fs::{self, File, OpenOptions},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::builder::ArgPredicate;
use ureq::http::Uri;

use super::Failure;
use crate::{
    Protocol,
    record::{pipes, proxy},
    transport::{capture_file, wrapped},
};

#[derive(clap::Args)]
#[command(after_help = "Example, as a script that the host starts in place of the CLI:
  exec turnspec record --out captures/ -- /usr/local/bin/claude \"$@\"

Example for Managed Agents, where the command is the host:
  turnspec record --protocol managed-agents --upstream https://api.anthropic.com -- python app.py

The exit status is the command's. A capture holds the whole conversation.")]
pub(super) struct Args {
    /// The capture to write; a folder gets one for each process
    #[arg(
        long,
        value_name = "PATH",
        required_unless_present = "upstream",
        default_value_if("upstream", ArgPredicate::IsPresent, "captures/")
    )]
    out: Option<PathBuf>,
    /// What is spoken: stream-json or managed-agents
    #[arg(long, default_value_t = Protocol::StreamJson)]
    protocol: Protocol,
    /// For managed-agents: the service. The capture then goes to `captures/` by default
    #[arg(long, value_name = "URL", value_parser = url, required_if_eq("protocol", "managed-agents"))]
    upstream: Option<String>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// The agent; for managed-agents, the host
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn url(text: &str) -> Result<String, &'static str> {
    let is_plain =
        |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none();
    text.parse()
        .is_ok_and(is_plain)
        .then(|| text.to_owned())
        .ok_or("expected a URL such as https://api.anthropic.com")
}

pub(super) fn run(args: &Args) -> Result<ExitCode, Failure> {
    if args.upstream.is_some() && args.protocol != Protocol::ManagedAgents {
        return Err("--upstream needs `--protocol managed-agents`".into());
    }
    let out = args.out.clone().unwrap_or_default();
    let (path, file) = create(&out, args.force).map_err(|error| match error.kind() {
        std::io::ErrorKind::AlreadyExists => {
            format!("{} exists; name a folder, or pass --force", out.display())
        }
        _ => format!("cannot write {}: {error}", out.display()),
    })?;
    let status = match &args.upstream {
        Some(upstream) => proxy::record(upstream, &args.command, (path.clone(), file)),
        None => pipes::record(&args.command, (path.clone(), file)),
    };
    // A capture that could not be written stays, so that `check` refuses its folder.
    let is_cut =
        status.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::StorageFull);
    // Hosts also run probes such as `--version`, whose captures would make the folder unreadable.
    const LONGEST_PROBE: u64 = 1 << 16;
    if path != out
        && path.metadata().is_ok_and(|file| file.len() < LONGEST_PROBE)
        && fs::read(&path).is_ok_and(|text| crate::check(text).frames == 0 && !is_cut)
    {
        let _ = fs::remove_file(&path);
    }
    Ok(wrapped::end_like(status?)?)
}

fn create(out: &Path, force: bool) -> std::io::Result<(PathBuf, File)> {
    if out.is_dir() || out.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return capture_file::create_in(out);
    }
    let mut options = OpenOptions::new();
    let file =
        options.write(true).create(true).truncate(true).create_new(!force).mode(0o600).open(out)?;
    Ok((out.to_owned(), file))
}
