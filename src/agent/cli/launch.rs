//! From a command line to a session, or to the reason why there is none. The wording of a refusal
//! is the CLI's, since hosts match on it.

use serde_json::{Map, Value, json};

use super::{
    Sessions, Setup,
    early_exit::EarlyExit,
    flags::{self, BadFlag, Flags},
    outbox::{Format, Outbox},
    permissions::Mode,
    resume::open_session,
    settings::{self, Found},
};

/// What the command line and `initialize` have chosen.
#[derive(Default)]
pub(super) struct Options {
    pub prompt: Option<String>,
    pub reads_frames: bool,
    pub partials: bool,
    pub replays: bool,
    pub has_slash_commands: bool,
    pub model: String,
    pub max_turns: Option<usize>,
    pub budget: Option<f64>,
    pub schema: Option<Value>,
    pub is_resumed: bool,
    pub dialog: Option<String>,
    /// The user's own slash commands, and skills.
    pub commands: Vec<String>,
    pub skills: Vec<String>,
    pub directories: Vec<String>,
    pub agents: Map<String, Value>,
    pub settings: Map<String, Value>,
    /// The next line must be `initialize`, and these fields of it count as flags.
    pub awaited_fields: Option<Vec<String>>,
    /// The fields of that request which took effect.
    pub taken_at_launch: Value,
    pub declared_preempt: bool,
    pub forwards_subagent_text: bool,
    /// The host can stop tasks one by one, so an interrupt spares them.
    pub stops_tasks_itself: bool,
}

pub(super) struct Launch {
    pub flags: Flags,
    pub options: Options,
    pub mode: Option<Mode>,
    pub servers: Map<String, Value>,
    /// The settings, least binding first, each with the name of its source.
    pub layers: Vec<(&'static str, Value)>,
}

impl Launch {
    pub(super) fn of(
        setup: &Setup,
        sessions: &dyn Sessions,
        out: &mut Outbox,
    ) -> Result<Self, EarlyExit> {
        let from_env = setup.env.get("CLAUDE_CODE_ARGS_FROM_ENV");
        let from_env = from_env.filter(|_| setup.argv.iter().any(|word| word == "--args-from-env"));
        let mut argv = setup.argv.clone();
        argv.extend(
            from_env
                .and_then(|json| serde_json::from_str::<Vec<_>>(json).ok())
                .into_iter()
                .flatten(),
        );
        subcommand(&argv, setup.is_logged_out)?;
        let flags = Flags::parse(&argv, &setup.allowed_flags).map_err(|bad| match bad {
            BadFlag::Refused(reason) => EarlyExit::Refused(reason),
            BadFlag::Unknown(flag) => EarlyExit::UnknownFlag(flag),
        })?;
        if flags.has("--version") {
            return Err(EarlyExit::Answer(format!("{} (Claude Code)", setup.version)));
        } else if flags.has("--help") {
            return Err(EarlyExit::Answer(flags::usage()));
        }
        let Found { mut layers, mut agents, commands, skills, servers: mut all_servers } =
            settings::find(&flags, setup);
        let given = flags.value("--settings").map(|given| given_settings(given, setup)).transpose();
        layers.extend(
            given
                .as_ref()
                .ok()
                .cloned()
                .flatten()
                .map(|settings| ("flagSettings", settings.into())),
        );
        let is_verbose =
            layers.iter().rev().find_map(|(_, settings)| settings["verbose"].as_bool());
        let (reads_frames, format) =
            formats(&flags, flags.has("--verbose") || is_verbose == Some(true))?;
        out.format = format;
        let modes =
            "Allowed choices are acceptEdits, auto, bypassPermissions, manual, dontAsk, plan.";
        let mode = flags.read("--permission-mode", modes, Mode::named)?;
        let mut options = Options { reads_frames, commands, skills, ..options(&flags, setup)? };
        given?;
        agents.extend(std::mem::take(&mut options.agents));
        all_servers.extend(servers(&flags, setup)?);
        options.agents = agents;
        options.is_resumed = open_session(&flags, setup, sessions, out)?;
        Ok(Self { flags, options, mode, servers: all_servers, layers })
    }
}

pub(super) fn is_subcommand(argv: &[String]) -> bool {
    subcommand(argv, false).is_err()
}

/// Hosts run these to see whether the CLI is installed and logged in.
fn subcommand(argv: &[String], is_logged_out: bool) -> Result<(), EarlyExit> {
    let words: Vec<_> = argv.iter().map(String::as_str).collect();
    let account = json!({
        "loggedIn": true, "authMethod": "api_key", "apiProvider": "firstParty",
        "apiKeySource": "ANTHROPIC_API_KEY",
    });
    Err(EarlyExit::Answer(match words[..] {
        ["auth", "status", "--text"] if is_logged_out => {
            Err(EarlyExit::LoggedOut("Not logged in.".into()))?
        }
        ["auth", "status", ..] if is_logged_out => {
            let account =
                json!({ "loggedIn": false, "authMethod": "none", "apiProvider": "firstParty" });
            Err(EarlyExit::LoggedOut(account.to_string()))?
        }
        ["auth", "status", "--text"] => "Logged in with an API key.".into(),
        ["auth", "status", ..] => account.to_string(),
        ["mcp", "list", ..] => "No MCP servers configured.".into(),
        [
            name @ ("auth" | "mcp" | "plugin" | "doctor" | "install" | "update" | "setup-token"),
            ..,
        ] => {
            format!("turnspec: the stand-in does nothing for `claude {name}`.")
        }
        _ => return Ok(()),
    }))
}

/// Whether stdin carries frames, and what stdout carries.
fn formats(flags: &Flags, is_verbose: bool) -> Result<(bool, Format), EarlyExit> {
    let reads_frames =
        flags.choice("--input-format", &["text", "stream-json"])? == Some("stream-json");
    let format = match flags.choice("--output-format", &["text", "json", "stream-json"])? {
        Some("stream-json") => Format::Frames,
        Some("json") if is_verbose => Format::Array,
        Some("json") => Format::Result,
        _ => Format::Text,
    };
    let writes_frames = format == Format::Frames;
    let misfit = if reads_frames && !writes_frames {
        "--input-format=stream-json requires output-format=stream-json."
    } else if flags.has("--replay-user-messages") && !reads_frames {
        "--replay-user-messages requires both --input-format=stream-json and --output-format=stream-json."
    } else if flags.has("--include-partial-messages") && !writes_frames {
        "--include-partial-messages requires --print and --output-format=stream-json."
    } else if writes_frames && !is_verbose {
        "When using --print, --output-format=stream-json requires --verbose"
    } else {
        return Ok((reads_frames, format));
    };
    Err(format!("Error: {misfit}").into())
}

fn options(flags: &Flags, setup: &Setup) -> Result<Options, EarlyExit> {
    let prompt_files =
        [("--system-prompt", "System prompt"), ("--append-system-prompt", "Append system prompt")];
    for ((inline, name), file) in
        prompt_files.into_iter().zip(["--system-prompt-file", "--append-system-prompt-file"])
    {
        let Some(path) = flags.value(file) else { continue };
        if flags.value(inline).is_some_and(|prompt| !prompt.is_empty()) {
            return Err(format!("Error: Cannot use both {inline} and {file}.").into());
        } else if setup.read(path).is_none() {
            return Err(not_found(name, path, setup));
        }
    }
    let mut sources =
        flags.value("--setting-sources").unwrap_or_default().split(',').map(str::trim);
    if let Some(source) = sources.find(|source| !["", "user", "project", "local"].contains(source))
    {
        let valid = "Valid options are: user, project, local";
        let reason = format!("Invalid setting source: {source}. {valid}");
        return Err(format!("Error processing --setting-sources: {reason}").into());
    }
    let schema = flags.value("--json-schema").map(serde_json::from_str).transpose();
    let positive = |text: &str| text.parse().ok().filter(|amount| *amount > 0.0);
    let complaint = "--max-budget-usd must be a number greater than 0";
    let fields = flags.value("--initialize-fields").unwrap_or_default().split(',');
    Ok(Options {
        prompt: flags.prompt().map(Into::into),
        partials: flags.has("--include-partial-messages"),
        replays: flags.has("--replay-user-messages"),
        has_slash_commands: !flags.has("--disable-slash-commands"),
        forwards_subagent_text: flags.has("--forward-subagent-text"),
        max_turns: flags
            .value("--max-turns")
            .and_then(|turns| turns.parse().ok())
            .filter(|n| *n > 0),
        budget: flags.read("--max-budget-usd", complaint, positive)?,
        schema: schema
            .map_err(|error| format!("Error: --json-schema is not valid JSON: {error}"))?,
        directories: flags.values("--add-dir").map(Into::into).collect(),
        agents: flags
            .value("--agents")
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default(),
        awaited_fields: flags.has("--await-initialize").then(|| fields.map(Into::into).collect()),
        ..Options::default()
    })
}

fn not_found(what: &str, path: &str, setup: &Setup) -> EarlyExit {
    format!("Error: {what} file not found: {}", setup.cwd.join(path).display()).into()
}

fn given_settings(value: &str, setup: &Setup) -> Result<Map<String, Value>, EarlyExit> {
    if value.trim().starts_with('{') && value.trim().ends_with('}') {
        return serde_json::from_str(value)
            .or(Err("Error: Invalid JSON provided to --settings".into()));
    }
    let file = setup.read(value).ok_or_else(|| not_found("Settings", value, setup))?;
    Ok(serde_json::from_slice(&file).unwrap_or_default())
}

fn servers(flags: &Flags, setup: &Setup) -> Result<Map<String, Value>, EarlyExit> {
    let mut servers = Map::new();
    for value in flags.values("--mcp-config").filter(|value| !value.trim().is_empty()) {
        let invalid = |cause: &str| format!("Error: Invalid MCP configuration:\n{cause}");
        let config: Value = match (serde_json::from_str(value), setup.read(value)) {
            (Ok(inline), _) => inline,
            (_, Some(file)) => serde_json::from_slice(&file)
                .map_err(|error| invalid(&format!("MCP config is not valid JSON: {error}")))?,
            _ => Err(invalid(&format!("MCP config file not found: {value}")))?,
        };
        let named = config["mcpServers"].as_object();
        servers.extend(named.ok_or_else(|| invalid("mcpServers must be an object"))?.clone());
    }
    Ok(servers)
}
