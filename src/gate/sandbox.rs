//! The folder and the environment in which a host runs once.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs, io,
    net::SocketAddr,
    path::Path,
    process::Command,
};

use tempfile::TempDir;

/// Dropping it removes the folder, with whatever the host left in it.
pub(super) struct Sandbox {
    folder: TempDir,
    pub command: Command,
}

impl Sandbox {
    pub(super) fn new(root: &Path, program: &[OsString], address: SocketAddr) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("").tempdir_in(root)?;
        let (program, arguments) =
            program.split_first().ok_or_else(|| io::Error::other("no command"))?;
        let mut command = Command::new(program);
        command.args(arguments);
        for (name, _) in env::vars_os().filter(|(name, _)| is_credential(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        for (variable, name) in [("CLAUDE_CONFIG_DIR", "config"), ("TMPDIR", "tmp")] {
            fs::create_dir(folder.path().join(name))?;
            command.env(variable, folder.path().join(name));
        }
        command
            .env("ANTHROPIC_API_KEY", "turnspec-dummy-key")
            .env("ANTHROPIC_BASE_URL", format!("http://{address}"));
        command.env("TURNSPEC_PROMPT", "What is the weather in Oslo?");
        let mut sandbox = Self { folder, command };
        for variable in ["NO_PROXY", "no_proxy"] {
            sandbox.prepend(variable, address.ip().to_string(), ",");
        }
        Ok(sandbox)
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Puts a value at the head of a list in the environment.
    pub(super) fn prepend(&mut self, variable: &str, value: impl AsRef<OsStr>, separator: &str) {
        let mut list = value.as_ref().to_owned();
        if let Some(rest) = env::var_os(variable).filter(|rest| !rest.is_empty()) {
            list.extend([OsStr::new(separator), &rest]);
        }
        self.command.env(variable, list);
    }

    pub(super) fn into_parts(self) -> (TempDir, Command) {
        (self.folder, self.command)
    }
}

/// Anything that could lead a host to a real account or a real service.
fn is_credential(name: &str) -> bool {
    let is_secret = ["TOKEN", "KEY", "SECRET", "CREDENTIAL", "AUTH", "_USE_"]
        .iter()
        .any(|part| name.contains(part));
    name.starts_with("ANTHROPIC_")
        || (name.starts_with("CLAUDE") && is_secret)
        || name == "AWS_BEARER_TOKEN_BEDROCK"
}
