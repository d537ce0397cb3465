//! The CLI's flags, and how it cuts a command line into them.
//!
//! This is not left to clap, since hosts are bitten by exactly where the two differ: a list swallows
//! the prompt that follows it, and a required value may start with a dash.

/// The spellings of each flag, the first being its name, and then its value as `--help` shows it.
const FLAGS: &str = "
--add-dir <directories...>
--advisor <model>
--agent <agent>
--agents <json>
--allow-account-switch
--allow-dangerously-skip-permissions
--allowedTools --allowed-tools <tools...>
--append-subagent-system-prompt <prompt>
--append-subagent-system-prompt-file <file>
--append-system-prompt <prompt>
--append-system-prompt-file <file>
--args-from-env
--autocompact <auto|tokens>
--await-initialize
--ax-screen-reader
--background --bg
--bare
--betas <betas...>
--brief
--channels <servers...>
--chrome
--client-data-url <url>
--cloud --remote [description]
--continue -c
--dangerously-load-development-channels <servers...>
--dangerously-skip-permissions
--debug -d [filter]
--debug-file <path>
--debug-to-stderr
--desktop
--disable-slash-commands
--disallowedTools --disallowed-tools <tools...>
--effort <level>
--enable-auto-mode
--environment <environment_id>
--exclude-dynamic-system-prompt-sections
--fallback-model <model>
--file <specs...>
--fork-session
--forward-subagent-text
--from-pr [value]
--help -h
--ide
--include-hook-events
--include-partial-messages
--init
--init-only
--initialize-fields <fields>
--input-format <format>
--json-schema <schema>
--maintenance
--managed-settings <json>
--managed-settings-in-initialize
--max-budget-usd <amount>
--max-thinking-tokens <tokens>
--max-turns <turns>
--mcp-config <configs...>
--mcp-debug
--model <model>
--name -n <name>
--no-chrome
--no-session-persistence
--output-format <format>
--permission-mode <mode>
--permission-prompt-tool <tool>
--permission-prompts <who>
--plugin-dir <path>
--plugin-dir-no-mcp <path>
--plugin-url <url>
--print -p
--project-config-root <path>
--prompt-suggestions [value]
--ref <ref>
--remote-control --rc [name]
--remote-control-session-name-prefix <prefix>
--replay-user-messages
--restricted
--resume -r [value]
--resume-drops-turn <uuid>
--resume-session-at <uuid>
--safe-mode
--session-id <uuid>
--session-mirror
--setting-sources <sources>
--settings <file-or-json>
--strict-mcp-config
--system-prompt <prompt>
--system-prompt-file <file>
--system-prompt-snapshot <on|off>
--task-budget <tokens>
--teammate-mode <mode>
--teleport [session]
--thinking <mode>
--thinking-display <display>
--tmux
--tools <tools...>
--verbose
--version -v -V
--worktree -w [name]
";

/// A line of [`FLAGS`].
#[derive(Clone, Copy)]
struct Flag(&'static str);

impl Flag {
    fn spelled(spelling: &str) -> Option<Self> {
        FLAGS.lines().find(|line| line.split(' ').any(|word| word == spelling)).map(Self)
    }

    fn name(self) -> &'static str {
        self.0.split(' ').next().unwrap_or_default()
    }

    fn needs_value(self) -> bool {
        self.0.ends_with('>')
    }

    fn takes_value(self) -> bool {
        self.0.ends_with(['>', ']'])
    }

    fn takes_list(self) -> bool {
        self.0.ends_with("...>")
    }
}

pub(super) fn usage() -> String {
    format!(
        "Usage: claude [options] [command] [prompt]\n\nOptions:{}",
        FLAGS.replace("\n-", "\n  -")
    )
}

#[derive(Default)]
pub(super) struct Flags {
    given: Vec<(&'static str, Option<String>)>,
    pub words: Vec<String>,
}

impl Flags {
    pub(super) fn parse(argv: &[String], allowed: &[String]) -> Result<Self, BadFlag> {
        let mut flags = Self::default();
        let mut rest = argv.iter().cloned().peekable();
        let is_value = |word: &String| word.len() < 2 || !word.starts_with('-');
        while let Some(word) = rest.next() {
            if word == "--" {
                flags.words.extend(&mut rest);
            } else if is_value(&word) {
                flags.words.push(word);
            } else if let Some((flag, joined)) = flags.split(&word) {
                let goes_on = flag.takes_list() && joined.is_none();
                let value = match joined {
                    None if flag.needs_value() => Some(rest.next().ok_or_else(|| {
                        BadFlag::Refused(format!("error: option '{}' argument missing", flag.0))
                    })?),
                    None if flag.takes_value() => rest.next_if(is_value),
                    joined => joined,
                };
                flags.given.push((flag.name(), value));
                while let Some(more) = rest.next_if(|word| goes_on && is_value(word)) {
                    flags.given.push((flag.name(), Some(more)));
                }
            } else if !allowed.iter().any(|name| Some(&**name) == word.split('=').next()) {
                return Err(unknown(&word));
            } else if !word.contains('=') {
                flags.pass_over_value(&mut rest, is_value);
            }
        }
        Ok(flags)
    }

    /// The flag in a word, and the value joined to it. All but the last in `-pc` are noted here.
    fn split(&mut self, word: &str) -> Option<(Flag, Option<String>)> {
        if word.starts_with("--") {
            let (spelling, value) = word.split_once('=').unzip();
            let flag = Flag::spelled(spelling.unwrap_or(word))?;
            return (value.is_none() || flag.takes_value()).then(|| (flag, value.map(Into::into)));
        }
        let mut letters = word.chars().skip(1).peekable();
        loop {
            let flag = Flag::spelled(&format!("-{}", letters.next()?))?;
            match letters.peek() {
                None => return Some((flag, None)),
                Some(_) if flag.takes_value() => return Some((flag, Some(letters.collect()))),
                Some(_) => self.given.push((flag.name(), None)),
            }
        }
    }

    /// Nobody has said whether a newer flag takes a value, so a word after it is the prompt only if
    /// there is no other.
    fn pass_over_value(
        &mut self,
        rest: &mut std::iter::Peekable<impl Iterator<Item = String>>,
        is_value: impl Fn(&String) -> bool,
    ) {
        self.given.extend(rest.next_if(is_value).map(|word| ("", Some(word))));
    }

    pub(super) fn prompt(&self) -> Option<&str> {
        self.words.first().map(String::as_str).or(self.value(""))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.given.iter().any(|(flag, _)| *flag == name)
    }

    pub(super) fn values(&self, name: &'static str) -> impl Iterator<Item = &str> {
        let matching = self.given.iter().filter(move |(flag, _)| *flag == name);
        matching.filter_map(|(_, value)| value.as_deref())
    }

    pub(super) fn value(&self, name: &'static str) -> Option<&str> {
        self.values(name).last()
    }

    /// The value, unless `read` rejects it.
    pub(super) fn read<'a, T>(
        &'a self,
        name: &'static str,
        complaint: &str,
        read: impl Fn(&'a str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let flag = Flag::spelled(name).map_or(name, |flag| flag.0);
        let invalid =
            |value| format!("error: option '{flag}' argument '{value}' is invalid. {complaint}");
        self.value(name).map(|value| read(value).ok_or_else(|| invalid(value))).transpose()
    }

    pub(super) fn choice(&self, name: &'static str, of: &[&str]) -> Result<Option<&str>, String> {
        let complaint = format!("Allowed choices are {}.", of.join(", "));
        self.read(name, &complaint, |value| of.contains(&value).then_some(value))
    }
}

pub(super) enum BadFlag {
    /// With the text for standard error.
    Refused(String),
    /// A newer CLI may have it.
    Unknown(String),
}

fn unknown(word: &str) -> BadFlag {
    let name = word.split('=').next().unwrap_or_default();
    let letters = name.strip_prefix("--").filter(|_| Flag::spelled(name).is_none());
    if letters.is_some_and(|letters| letters.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
    {
        return BadFlag::Unknown(name.to_owned());
    }
    let advice = match Flag::spelled(name) {
        Some(_) => "this flag takes no value",
        None => "put `--` before a prompt that starts with a dash",
    };
    BadFlag::Refused(format!("error: unknown option '{word}'\nturnspec: {advice}"))
}
