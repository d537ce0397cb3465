//! `turnspec init`

use std::{env, fs, path::Path};

use serde_json::Value;

use super::{Outcome, host::settings, output::print};
use crate::{Verdict, check::LATEST_SUITE, files};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  turnspec init python && turnspec host
  turnspec init typescript --kind server

A file that exists is kept as it is.")]
pub(super) struct Args {
    /// That of the host [default: what the project's files suggest]
    language: Option<Language>,
    /// What the host is
    #[arg(long, value_enum, default_value_t = Kind::Sdk)]
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    /// Code on top of the official SDK, which the adapter calls
    Sdk,
    /// A server, which the adapter starts and sends requests to
    Server,
    /// A chat bot, for which the adapter plays the chat service
    Bot,
}

/// Each file's place in the project, and its text.
macro_rules! templates {
    ($($name:literal),*) => { vec![$((concat!("conformance/", $name), include_str!($name))),*] };
}

/// The adapter comes first.
fn programs(language: Language, kind: Kind) -> Vec<(&'static str, &'static str)> {
    match (language, kind) {
        (Language::Python, Kind::Sdk) => templates!("adapter.py"),
        (Language::Python, Kind::Server) => {
            templates!("server_adapter.py", "example_server.py", "example_chat.py")
        }
        (Language::Python, Kind::Bot) => {
            templates!("bot_adapter.py", "example_bot.py", "example_chat.py")
        }
        (Language::Typescript, Kind::Sdk) => templates!("adapter.mjs"),
        (Language::Typescript, Kind::Server) => {
            templates!("server-adapter.mjs", "example-server.mjs", "example-chat.mjs")
        }
        (Language::Typescript, Kind::Bot) => {
            templates!("bot-adapter.mjs", "example-bot.mjs", "example-chat.mjs")
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Python,
    #[value(aliases = ["javascript", "ts", "js"])]
    Typescript,
}

/// What differs by language.
struct Kit {
    runner: &'static str,
    required: &'static str,
    setup: &'static str,
    install: &'static str,
    turnspec: &'static str,
    sdk: &'static str,
}

const REQUIREMENTS: &str = "conformance/requirements.txt";

/// turnspec is not published, so asking for it by name would install whoever registers that name.
const NO_WHEEL: &str =
    "# Add the path of turnspec's wheel here. `ci/package` in its repository builds one.";

const PYTHON: Kit = Kit {
    runner: "python3",
    required: r#"["follow_up", "interrupt", "ask"]"#,
    setup: "actions/setup-python@v6\n        with:\n          python-version: \"3.13\"",
    install: "pip install -r conformance/requirements.txt",
    turnspec: "turnspec",
    sdk: "pip install claude-agent-sdk",
};

const TYPESCRIPT: Kit = Kit {
    runner: "node",
    required: r#"["follow_up", "interrupt", "ask", "preempt"]"#,
    setup: "actions/setup-node@v6\n        with:\n          node-version: 24",
    install: "npm install",
    turnspec: "npx --no -- turnspec",
    sdk: "npm install @anthropic-ai/claude-agent-sdk",
};

pub(super) fn run(args: &Args) -> Outcome {
    let language = args.language.map_or_else(guess_language, Ok)?;
    let wheel = own_wheel();
    let (kit, extra) = match language {
        Language::Python => {
            let requirement = wheel.as_deref().unwrap_or(NO_WHEEL);
            let sdk = if args.kind == Kind::Sdk { "claude-agent-sdk\n" } else { "" };
            (PYTHON, Some((REQUIREMENTS, format!("{sdk}{requirement}\n"))))
        }
        Language::Typescript => (TYPESCRIPT, None),
    };
    let Kit { runner, required, setup, install, turnspec, sdk } = kit;
    let programs = programs(language, args.kind);
    let (required, driven) = match args.kind {
        Kind::Sdk => (required, format!("the official SDK (`{sdk}`)")),
        Kind::Server | Kind::Bot => (r#"["interrupt", "resume"]"#, "a small example".to_owned()),
    };
    let toml = format!(
        include_str!("turnspec.toml.in"),
        runner = runner,
        adapter = programs[0].0,
        suite = LATEST_SUITE,
        required = required
    );
    let workflow = format!(
        include_str!("workflow.yml.in"),
        setup = setup,
        install = install,
        turnspec = turnspec
    );
    let programs = programs.into_iter().map(|(path, code)| (path, code.to_owned()));
    let files = [(settings::FILE, toml), (".github/workflows/turnspec.yml", workflow)];
    for (path, text) in programs.chain(files).chain(extra) {
        match Path::new(path).symlink_metadata() {
            Ok(_) => print(&format!(" kept {path}, which exists\n"))?,
            Err(_) => {
                files::replace_in_folder(path.as_ref(), text.as_bytes())?;
                print(&format!("wrote {path}\n"))?;
            }
        }
    }
    print(&format!(
        "\nThe adapter drives {driven}. Run `{turnspec} host`,\n\
         and then make the adapter drive your own host. The workflow gets turnspec from `{install}`.\n"
    ))?;
    if matches!(language, Language::Python) && wheel.is_none() {
        print(&format!(
            "For that, put turnspec's wheel in the project, and name it in {REQUIREMENTS}.\n"
        ))?;
    }
    Ok(Verdict::Pass)
}

fn guess_language() -> Result<Language, &'static str> {
    let has = |names: &[&str]| names.iter().any(|name| Path::new(name).exists());
    match (has(&["pyproject.toml", "requirements.txt", "setup.py"]), has(&["package.json"])) {
        (true, false) => Ok(Language::Python),
        (false, true) => Ok(Language::Typescript),
        _ => Err("name the language: `turnspec init python`, or `turnspec init typescript`"),
    }
}

/// CI is to install the wheel that this program came from. pip notes where that was.
fn own_wheel() -> Option<String> {
    let version = env!("CARGO_PKG_VERSION");
    let url = env::current_exe().ok().and_then(|program| {
        let note = format!("site-packages/turnspec-{version}.dist-info/direct_url.json");
        let pythons = fs::read_dir(program.parent()?.with_file_name("lib")).ok()?;
        let text = pythons.flatten().find_map(|python| fs::read(python.path().join(&note)).ok())?;
        Some(serde_json::from_slice::<Value>(&text).ok()?["url"].as_str()?.to_owned())
    })?;
    let project = format!("file://{}/", env::current_dir().unwrap_or_default().display());
    Some(url.strip_prefix(&project).map_or(url.clone(), |path| format!("./{path}")))
}
