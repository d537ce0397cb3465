//! From a command line to a session, or to the reason why there is none. The wording of a refusal
//! is the CLI's, since hosts match on it.

use serde_json::{Map, Value, json};

use super::{
    Conversation, Sessions, Setup,
    catalogue::VERSION,
    flags::{self, BadFlag, Flags},
    outbox::{Format, Outbox},
    permissions::Mode,
};

pub(super) enum EarlyExit {
    /// A probe, and its answer.
    Answer(String),
    Refused(String),
    UnknownFlag(String),
    NoSuchSession(String),
}

impl<T: Into<String>> From<T> for EarlyExit {
    fn from(reason: T) -> Self {
        Self::Refused(reason.into())
    }
}

/// What the command line and `initialize` have chosen.
#[derive(Default)]
pub(super) struct Options {
    pub prompt: Option<String>,
    pub reads_frames: bool,
    pub partials: bool,
    pub replays: bool,
    pub has_slash_commands: bool,
    pub persists: bool,
    pub model: String,
    pub max_turns: Option<usize>,
    pub budget: Option<f64>,
    pub schema: Option<Value>,
    pub resumed: Option<String>,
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
    pub conversation: Conversation,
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
        subcommand(&argv)?;
        let flags = Flags::parse(&argv, &setup.allowed_flags).map_err(|bad| match bad {
            BadFlag::Refused(reason) => EarlyExit::Refused(reason),
            BadFlag::Unknown(flag) => EarlyExit::UnknownFlag(flag),
        })?;
        if flags.has("--version") {
            return Err(EarlyExit::Answer(format!("{VERSION} (Claude Code)")));
        } else if flags.has("--help") {
            return Err(EarlyExit::Answer(flags::usage()));
        }
        let (reads_frames, format) = formats(&flags)?;
        out.format = format;
        let modes =
            "Allowed choices are acceptEdits, auto, bypassPermissions, manual, dontAsk, plan.";
        let mode = flags.read("--permission-mode", modes, Mode::named)?;
        let mut options = Options { reads_frames, ..options(&flags, setup)? };
        let servers = servers(&flags, setup)?;
        let (conversation, resumed) = conversation(&flags, setup, sessions, out)?;
        (options.resumed, out.session_id) = (resumed, conversation.id.clone());
        Ok(Self { flags, options, mode, servers, conversation })
    }
}

pub(super) fn is_subcommand(argv: &[String]) -> bool {
    subcommand(argv).is_err()
}

/// Hosts run these to see whether the CLI is installed and logged in.
fn subcommand(argv: &[String]) -> Result<(), EarlyExit> {
    let words: Vec<_> = argv.iter().map(String::as_str).collect();
    let account = json!({
        "loggedIn": true, "authMethod": "api_key", "apiProvider": "firstParty",
        "apiKeySource": "ANTHROPIC_API_KEY",
    });
    Err(EarlyExit::Answer(match words[..] {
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
fn formats(flags: &Flags) -> Result<(bool, Format), EarlyExit> {
    let reads_frames =
        flags.choice("--input-format", &["text", "stream-json"])? == Some("stream-json");
    let format = match flags.choice("--output-format", &["text", "json", "stream-json"])? {
        Some("stream-json") => Format::Frames,
        Some("json") if flags.has("--verbose") => Format::Array,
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
    } else if writes_frames && !flags.has("--verbose") {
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
    let sources = flags.value("--setting-sources").unwrap_or_default().split(',').map(str::trim);
    if let Some(source) = { sources }.find(|own| !["", "user", "project", "local"].contains(own)) {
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
        persists: !flags.has("--no-session-persistence"),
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
        settings: flags
            .value("--settings")
            .map(|own| settings(own, setup))
            .transpose()?
            .unwrap_or_default(),
        awaited_fields: flags.has("--await-initialize").then(|| fields.map(Into::into).collect()),
        ..Options::default()
    })
}

fn not_found(what: &str, path: &str, setup: &Setup) -> EarlyExit {
    format!("Error: {what} file not found: {}", setup.cwd.join(path).display()).into()
}

fn settings(value: &str, setup: &Setup) -> Result<Map<String, Value>, EarlyExit> {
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

fn is_uuid(text: &str) -> bool {
    text.parse::<uuid::fmt::Hyphenated>().is_ok()
}

/// The conversation to write to, and the id of the one that it continues.
fn conversation(
    flags: &Flags,
    setup: &Setup,
    sessions: &dyn Sessions,
    out: &mut Outbox,
) -> Result<(Conversation, Option<String>), EarlyExit> {
    let (named, forks) = (flags.value("--session-id"), flags.has("--fork-session"));
    if let Some(id) = named {
        if (flags.has("--continue") || flags.has("--resume")) && !forks {
            let reason = "--session-id with --continue or --resume also needs --fork-session.";
            return Err(format!("Error: {reason}").into());
        } else if !is_uuid(id) {
            return Err("Error: Invalid session ID. Must be a valid UUID.".into());
        } else if sessions.get(id).is_some() {
            return Err(format!("Error: Session ID {id} is already in use.").into());
        }
    }
    let latest = |fits: &dyn Fn(&Conversation) -> bool| {
        sessions.all().into_iter().filter(fits).max_by_key(|conversation| conversation.updated)
    };
    let usage = "Error: --resume requires a valid session ID or session title when used with \
        --print. Usage: claude -p --resume <session-id|title>";
    let earlier = match flags.value("--resume").filter(|value| !value.is_empty()) {
        _ if flags.has("--continue") => latest(&|conversation| conversation.cwd == setup.cwd),
        Some(id) if is_uuid(id) => {
            out.session_id = id.to_owned();
            let reason = format!("No conversation found with session ID: {id}");
            Some(sessions.get(id).ok_or(EarlyExit::NoSuchSession(reason))?)
        }
        Some(title) => {
            let found = latest(&|conversation| conversation.title.as_deref() == Some(title));
            let reason = "is not a UUID and does not match any session title.";
            let reason = format!("{usage}. Provided value \"{title}\" {reason}");
            Some(found.ok_or(EarlyExit::NoSuchSession(reason))?)
        }
        None if flags.has("--resume") && flags.value("--resume").is_none() => Err(usage)?,
        None => None,
    };
    let resumed = earlier.as_ref().map(|earlier| earlier.id.clone());
    let mut conversation = Conversation { cwd: setup.cwd.clone(), ..earlier.unwrap_or_default() };
    if resumed.is_none() || forks {
        conversation.id = named.map_or_else(|| out.ids.uuid(), Into::into);
    }
    conversation.title = flags.value("--name").map(Into::into).or(conversation.title);
    Ok((conversation, resumed))
}
