//! The flags that `host` and `stand-in` share: how a host reaches the CLI, and what it may pass.

#[derive(clap::Args)]
pub(super) struct Launching {
    /// Admit a flag of the CLI's that is newer than turnspec knows, and pass over it
    #[arg(long, value_name = "NAME", allow_hyphen_values = true, value_parser = dashed)]
    pub allow_flag: Vec<String>,
    /// Do not redirect the official SDKs' bundled CLI through NODE_OPTIONS and PYTHONPATH
    #[arg(long)]
    pub no_preload: bool,
}

fn dashed(name: &str) -> Result<String, &'static str> {
    match name {
        _ if name.trim_start_matches('-').is_empty() => Err("expected the name of a flag"),
        _ if name.starts_with('-') => Ok(name.to_owned()),
        _ => Ok(format!("--{name}")),
    }
}
