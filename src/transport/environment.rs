//! The environment in which a host finds a stand-in, and nothing that leads to a real account.

use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    net::SocketAddr,
    path::Path,
    process::Command,
};

/// Each redirects an official SDK to the `claude` in the folder above its own.
pub(crate) const PRELOADS: [(&str, &str); 2] = [
    ("preload/redirect.cjs", include_str!("preload/redirect.cjs")),
    ("preload/sitecustomize.py", include_str!("preload/sitecustomize.py")),
];

pub(crate) struct Environment {
    pub command: Command,
}

impl Environment {
    /// `api` is where the host will look for the API, and `config` takes the place of `~/.claude`.
    pub(crate) fn new(program: &[OsString], api: SocketAddr, config: &Path) -> io::Result<Self> {
        let (program, arguments) =
            program.split_first().ok_or_else(|| io::Error::other("no command"))?;
        let mut command = Command::new(program);
        command.args(arguments);
        for (name, _) in env::vars_os().filter(|(name, _)| is_credential(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        command
            .env("CLAUDE_CONFIG_DIR", config)
            .env("ANTHROPIC_API_KEY", "turnspec-dummy-key")
            .env("TURNSPEC_PROMPT", "What is the weather in Oslo?");
        let mut environment = Self { command };
        environment.offer_api(api);
        Ok(environment)
    }

    pub(crate) fn offer_api(&mut self, api: SocketAddr) {
        self.command.env("ANTHROPIC_BASE_URL", format!("http://{api}"));
        for variable in ["NO_PROXY", "no_proxy"] {
            self.prepend(variable, api.ip().to_string(), ",");
        }
    }

    /// Leads the host to the `claude` in this folder, which also holds the [`PRELOADS`].
    pub(crate) fn offer_cli(&mut self, folder: &Path, preloads: bool) {
        let claude = folder.join("claude");
        self.prepend("PATH", folder, ":");
        self.command.env("TURNSPEC_CLAUDE", &claude).env("CLAUDE_CODE_EXECUTABLE", &claude);
        if preloads {
            let script = serde_json::json!(folder.join(PRELOADS[0].0).to_string_lossy());
            self.prepend("NODE_OPTIONS", format!("--require {script}"), " ");
            self.prepend("PYTHONPATH", folder.join("preload"), ":");
        }
    }

    /// Puts a value at the head of a list in the environment.
    fn prepend(&mut self, variable: &str, value: impl AsRef<OsStr>, separator: &str) {
        let mut list = value.as_ref().to_owned();
        if let Some(rest) = env::var_os(variable).filter(|rest| !rest.is_empty()) {
            list.extend([OsStr::new(separator), &rest]);
        }
        self.command.env(variable, list);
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
