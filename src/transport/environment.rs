//! A host's surroundings: they lead to a stand-in, and to no real account, agent, service or home.

use std::{
    env,
    ffi::OsString,
    fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tempfile::TempDir;

use super::{home, interpreter};

pub(super) const DUMMY_KEY: &str = "turnspec-dummy-key";
/// Where the official SDKs' clients look for the API. Each cloud has a variable of its own.
const CLOUDS: [&str; 6] = ["AWS", "BEDROCK", "BEDROCK_MANTLE", "FOUNDRY", "GOOGLE_CLOUD", "VERTEX"];

/// How to start a host.
#[derive(Clone, Default)]
pub(crate) struct Launch {
    /// Empty if somebody else starts it, and only needs the variables.
    pub command: Vec<OsString>,
    /// Where it is started, if not here.
    pub directory: Option<PathBuf>,
    pub preloads: bool,
    pub keeps_home: bool,
}

pub(crate) struct Environment {
    pub command: Command,
    /// Holds the host's home.
    pub folder: TempDir,
}

impl Launch {
    /// `api` is where the host will look for the API. `cli` is the folder that has the stand-in's `claude`
    /// and the [interpreters' files](interpreter::files). `config` takes the place of `~/.claude`, and is new
    /// by default.
    pub(crate) fn environment(
        &self,
        api: SocketAddr,
        cli: Option<&Path>,
        config: Option<&Path>,
    ) -> io::Result<Environment> {
        let folder = tempfile::Builder::new().prefix("turnspec-").tempdir()?;
        let config = config.map_or_else(|| folder.path().join("config"), Path::to_owned);
        fs::create_dir_all(&config)?;
        let mut command = self.bare_command(cli.filter(|_| self.preloads));
        for (name, _) in env::vars_os().filter(|(name, _)| is_credential(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        if !self.keeps_home {
            home::offer(&folder.path().join("home"), &config, &mut command)?;
        }
        command
            .env("CLAUDE_CONFIG_DIR", config)
            .env("ANTHROPIC_API_KEY", DUMMY_KEY)
            .env("TURNSPEC_PROMPT", "What is the weather in Oslo?")
            .envs(
                CLOUDS
                    .map(|cloud| (format!("ANTHROPIC_{cloud}_BASE_URL"), format!("http://{api}"))),
            );
        offer_api(&mut command, api);
        if let Some(cli) = cli {
            self.offer_cli(&mut command, cli)?;
        }
        Ok(Environment { command, folder })
    }

    fn bare_command(&self, preloads: Option<&Path>) -> Command {
        let Some((program, arguments)) = self.command.split_first() else {
            return Command::new("");
        };
        let mut command = Command::new(program);
        match preloads {
            Some(folder) => command.args(interpreter::arguments(program, arguments, folder)),
            None => command.args(arguments),
        };
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        command
    }

    fn offer_cli(&self, command: &mut Command, folder: &Path) -> io::Result<()> {
        let first = [folder.to_owned()]
            .into_iter()
            .chain(self.preloads.then(|| interpreter::shims_in(folder)));
        let first = env::join_paths(first).map_err(|_| {
            io::Error::other(format!(
                "{} has a colon in its name, so it cannot be on PATH, and another `claude` would run; choose a DIR or a TMPDIR without one",
                folder.display()
            ))
        })?;
        let claude = folder.join("claude");
        command.env("PATH", interpreter::prepended("PATH", first, ":"));
        command.env("TURNSPEC_CLAUDE", &claude).env("CLAUDE_CODE_EXECUTABLE", &claude);
        if self.preloads {
            command.env("TURNSPEC_PRELOAD", folder.join("preload"));
            for (variable, value, separator) in interpreter::variables(folder) {
                command.env(variable, interpreter::prepended(variable, value, separator));
            }
        }
        Ok(())
    }
}

pub(crate) fn offer_api(command: &mut Command, api: SocketAddr) {
    command.env("ANTHROPIC_BASE_URL", format!("http://{api}"));
    for variable in ["NO_PROXY", "no_proxy"] {
        command.env(variable, interpreter::prepended(variable, api.ip().to_string(), ","));
    }
}

/// A shell passes over a program that it cannot run, and takes the next `claude` on `PATH`.
pub(crate) fn prove_that_it_starts(program: &Path) -> io::Result<()> {
    let mut command = Command::new(program);
    let status = command.arg("--version").stdin(Stdio::null()).stdout(Stdio::null()).status();
    let cause = match status {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    Err(io::Error::other(format!(
        "the stand-in {} cannot start ({cause}); if its folder is mounted `noexec`, choose another DIR or TMPDIR",
        program.display()
    )))
}

/// Anything that could lead a host to a real account or a real service.
pub(super) fn is_credential(name: &str) -> bool {
    let is_secret = ["TOKEN", "KEY", "SECRET", "CREDENTIAL", "AUTH", "_USE_"]
        .iter()
        .any(|part| name.contains(part));
    name.starts_with("ANTHROPIC_")
        || (name.starts_with("CLAUDE") && is_secret)
        || name == "AWS_BEARER_TOKEN_BEDROCK"
}
