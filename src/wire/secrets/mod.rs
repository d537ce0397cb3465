//! Keeps secrets out of everything that turnspec writes.
//!
//! A value is secret because of its [place](places), such as the `env` of an MCP server. It is masked
//! there, and from then on wherever it recurs. Names are kept.

mod places;
mod strings;

use std::{borrow::Cow, collections::BTreeSet};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use self::places::Place;
use super::json::SCHEMAS;

const MASK: &str = "[masked]";
/// A shorter value, such as `true` or `-y`, recurs by chance. It is masked only in its place.
const SHORTEST_TRACKED: usize = 6;
/// A part of a URL's path that is this long may be a key.
const SHORTEST_KEY_IN_A_PATH: usize = 16;
/// JSON in a string in JSON, and so on. Each level is read again, so the work needs a bound.
const DEEPEST_QUOTING: usize = 4;

#[derive(Clone, Default)]
pub(crate) struct Secrets {
    values: BTreeSet<String>,
    finder: Option<AhoCorasick>,
    /// Text that everyone knows, such as a scenario's. Nothing in it is a secret.
    public: String,
}

/// One walk over a text.
struct Pass<'a> {
    secrets: &'a Secrets,
    found: Vec<String>,
    quoting: usize,
}

impl Secrets {
    /// Knows the values of the variables that are named like credentials.
    pub(crate) fn of_variables(variables: impl Iterator<Item = (String, String)>) -> Self {
        let mut secrets = Self::default();
        let credentials = variables.filter(|(name, _)| places::names_a_credential(name));
        secrets.add(credentials.map(|(_, value)| value));
        secrets
    }

    pub(crate) fn beside_public(self, public: String) -> Self {
        let mut secrets = Self { public, ..Self::default() };
        secrets.add(self.values);
        secrets
    }

    pub(crate) fn add(&mut self, values: impl IntoIterator<Item = String>) {
        let known = self.values.len();
        for value in values {
            // `Bearer KEY`, `--token=KEY` and `NAME=KEY` also recur without their first part.
            let tail = value.split_once(['=', ' ']).map(|(_, tail)| tail);
            let tail = tail.filter(|tail| !tail.contains(' '));
            for form in [&*value].into_iter().chain(tail) {
                if form.len() >= SHORTEST_TRACKED
                    && !self.values.contains(form)
                    && !self.is_public(form)
                {
                    let quoted = Value::from(form).to_string();
                    self.values.extend([form, &quoted[1..quoted.len() - 1]].map(str::to_owned));
                }
            }
        }
        if self.values.len() > known {
            let mut builder = AhoCorasick::builder();
            self.finder = builder.match_kind(MatchKind::LeftmostLongest).build(&self.values).ok();
        }
    }

    fn is_public(&self, value: &str) -> bool {
        MASK.contains(value) || is_a_word_of_the_protocol(value) || self.public.contains(value)
    }

    /// Notes the secrets in some JSON, such as a frame or a capture's record.
    pub(crate) fn learn(&mut self, json: &str) {
        let mut pass = self.pass();
        pass.json(json, &[]);
        self.add(pass.found);
    }

    /// The same JSON without its secrets, which are also noted.
    pub(crate) fn mask<'a>(&mut self, json: &'a str) -> Cow<'a, str> {
        let mut pass = self.pass();
        let masked = pass.json(json, &[]);
        let known = self.values.len();
        self.add(pass.found);
        // A new secret may also stand earlier in the same text.
        if self.values.len() > known { self.pass().json(json, &[]) } else { masked }
    }

    /// For text that is no record, such as a host's standard error.
    pub(crate) fn mask_text(&self, text: &str) -> String {
        text.split_inclusive('\n').map(|line| self.pass().text(line)).collect()
    }

    pub(crate) fn mask_words(&mut self, argv: &[String]) -> Vec<String> {
        let mut masked: Value =
            self.mask(&json!({ "argv": argv }).to_string()).parse().unwrap_or_default();
        serde_json::from_value(masked["argv"].take()).unwrap_or_default()
    }

    /// Notes the secrets of a command line, with those in the files that it names.
    pub(crate) fn learn_command_line(
        &mut self,
        argv: &[String],
        read: impl Fn(&str) -> Option<String>,
    ) {
        let mut flag = "";
        let words = argv
            .iter()
            .flat_map(|word| word.splitn(if word.starts_with("--") { 2 } else { 1 }, '='));
        let inline = |word| {
            flag = if str::starts_with(word, '-') { word } else { flag };
            places::of_flag(flag).and_then(|_| read(word)).unwrap_or_else(|| word.to_owned())
        };
        self.mask_words(&words.map(inline).collect::<Vec<_>>());
    }

    fn pass(&self) -> Pass<'_> {
        Pass { secrets: self, found: Vec::new(), quoting: 0 }
    }
}

/// A setting such as `acceptEdits` is also a value in frames, which must stay valid.
fn is_a_word_of_the_protocol(value: &str) -> bool {
    let quoted = format!("\"{value}\"");
    value.len() < 40 && SCHEMAS.iter().any(|(_, schema)| schema.contains(&quoted))
}

impl Pass<'_> {
    /// `root` is the path at which the text stands.
    fn json<'a>(&mut self, text: &'a str, root: &[&str]) -> Cow<'a, str> {
        let mut flag = String::new();
        strings::rewrite(text, |path, value| {
            let path = if root.is_empty() { Cow::from(path) } else { [root, path].concat().into() };
            let masked = match (places::of(&path, value), &*path) {
                (Place::Secret, _) => self.secret(value).into(),
                (Place::Url, _) => self.url(value).into(),
                (_, [.., "argv", "[]"]) => self.word(value, &mut flag).into(),
                (_, ["bytes"]) => self.bytes(value)?.into(),
                (Place::Structure, _) => return None,
                (Place::Text, _) => self.text(value),
            };
            (masked != value).then(|| masked.into_owned())
        })
    }

    fn secret(&mut self, value: &str) -> String {
        // The name of a flag among a server's arguments is kept.
        let (name, rest) = value.split_once('=').unwrap_or((value, ""));
        let is_flag =
            name.starts_with('-') && name.chars().all(|c| c.is_ascii_lowercase() || c == '-');
        if value.is_empty() || (is_flag && rest.is_empty()) || is_a_word_of_the_protocol(value) {
            return value.to_owned();
        }
        self.found.push(value.to_owned());
        if value.contains("://") {
            self.url(value);
        }
        if is_flag { format!("{name}={MASK}") } else { MASK.to_owned() }
    }

    /// Keeps the server's name, the short parts of the path and the names in the query.
    fn url(&mut self, url: &str) -> String {
        let mut mask = |part: &str| {
            let pairs = form_urlencoded::parse(part.as_bytes());
            self.found
                .extend(pairs.map(|(decoded, _)| decoded.into_owned()).chain([part.to_owned()]));
            MASK.to_owned()
        };
        let (address, query) = url.split_once(['?', '#']).unwrap_or((url, ""));
        let part = |(index, part): (usize, &str)| match (index, part.rsplit_once('@')) {
            (2, Some((user, host))) => {
                format!(
                    "{}@{host}",
                    mask(user.split_once(':').map_or(user, |(_, password)| password))
                )
            }
            (3.., _) if part.len() >= SHORTEST_KEY_IN_A_PATH => mask(part),
            _ => part.to_owned(),
        };
        let address = address.split('/').enumerate().map(part).collect::<Vec<_>>().join("/");
        let pair = |pair: &str| match pair.split_once('=') {
            Some((name, value)) => format!("{name}={}", mask(value)),
            None => mask(pair),
        };
        let query: Vec<_> = query.split_terminator('&').map(pair).collect();
        let url = if query.is_empty() { address } else { format!("{address}?{}", query.join("&")) };
        self.text(&url).into_owned()
    }

    /// One word of a command line. `flag` is the last flag before it.
    fn word(&mut self, word: &str, flag: &mut String) -> String {
        if word.starts_with("--")
            && let Some((name, value)) = word.split_once('=')
        {
            flag.clear();
            return format!("{name}={}", self.value_of(name, value));
        } else if word.starts_with('-') {
            word.clone_into(flag);
            return self.text(word).into_owned();
        }
        let masked = self.value_of(flag, word);
        // Of these flags, only this one takes a list.
        if flag != "--mcp-config" {
            flag.clear();
        }
        masked
    }

    fn value_of(&mut self, flag: &str, value: &str) -> String {
        match places::of_flag(flag) {
            Some(root) if super::json::parse(value.as_bytes(), |_| ()).is_ok() => {
                self.json(value, root).into_owned()
            }
            // JSON that a shell has mangled has no places left, and still has its secrets.
            Some(_) if value.contains('{') => self.secret(value),
            None if places::names_a_credential(flag) => self.secret(value),
            _ => self.text(value).into_owned(),
        }
    }

    /// A line that is not UTF-8, with each byte taken for a character.
    fn bytes(&mut self, encoded: &str) -> Option<String> {
        let line: String =
            BASE64_STANDARD.decode(encoded).ok()?.into_iter().map(char::from).collect();
        Some(BASE64_STANDARD.encode(self.text(&line).chars().map(|c| c as u8).collect::<Vec<_>>()))
    }

    fn text<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        let mut masked = Cow::from(text);
        if self.quoting < DEEPEST_QUOTING
            && let Some(start) = text.find('{')
        {
            self.quoting += 1;
            let json = self.json(&text[start..], &[]);
            self.quoting -= 1;
            if let Cow::Owned(json) = json {
                masked = (text[..start].to_owned() + &json).into();
            }
            // In JSON, what is left is names.
            if text[..start].trim_start_matches('\u{feff}').is_empty()
                && super::json::parse(&text.as_bytes()[start..], |_| ()).is_ok()
            {
                return masked;
            }
        }
        let Some(finder) = self.secrets.finder.as_ref().filter(|finder| finder.is_match(&*masked))
        else {
            return masked;
        };
        let mut replaced = String::new();
        finder.replace_all_with(&masked, &mut replaced, |_, _, replaced| {
            replaced.push_str(MASK);
            true
        });
        replaced.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(record: Value) -> String {
        Secrets::default().mask(&record.to_string()).into_owned()
    }

    #[test]
    fn values_are_masked_and_names_are_kept() {
        let servers = json!({
            "files": { "command": "serve", "args": ["-y", "--key=s3cr3t", "s3c"], "env": { "PIN": "s3" } },
            "web": { "type": "http", "url": "https://me:s3c@example.com/mcp/s3cr3t-0123456789?k=s3", "headers": { "Authorization": "Bearer s3c" } },
        });
        let config = json!({ "mcpServers": servers }).to_string();
        for record in [
            json!({ "frame": { "request": { "subtype": "mcp_set_servers", "servers": servers } } }),
            json!({ "argv": ["--mcp-config", "{}", config] }),
            json!({ "refused": { "argv": [format!("--mcp-config={config}")] } }),
            json!({ "text": format!("{config}\r") }),
            json!({ "text": config[..config.len() - 4] }),
            json!({ "stderr": format!("[debug] it's {config}") }),
        ] {
            let text = masked(record);
            assert!(!text.contains("s3"), "{text}");
            let names = ["PIN", "Authorization", "--key=", "example.com/mcp/", "?k=", "serve"];
            assert!(names.iter().all(|name| text.contains(name)), "{text}");
        }
    }

    #[test]
    fn every_other_place_is_masked() {
        for record in [
            json!({ "argv": ["--settings", r#"{"apiKeyHelper":"echo s3"}"#] }),
            json!({ "argv": ["--settings", "{env:{KEY:s3}}", "--api-key", "s3"] }),
            json!({ "frame": { "request": { "settings": { "env": { "KEY": "s3" } } } } }),
            json!({ "frame": { "response": { "response": { "account": { "email": "s3@example.com" } } } } }),
            json!({ "frame": { "type": "update_environment_variables", "variables": { "A": "s3" } } }),
            json!({ "frame": { "agent": { "mcp_servers": [{ "name": "a", "url": "https://s3.test" }] } } }),
        ] {
            assert!(!masked(record.clone()).contains("s3"), "{}", masked(record));
        }
        let line = b"\xff{\"mcpServers\":{\"a\":{\"env\":{\"K\":\"s3\"}}}}";
        let record: Value =
            masked(json!({ "bytes": BASE64_STANDARD.encode(line) })).parse().unwrap();
        let line = BASE64_STANDARD.decode(record["bytes"].as_str().unwrap()).unwrap();
        assert!(line.starts_with(b"\xff{") && line.ends_with(b"\"[masked]\"}}}}"));
    }

    #[test]
    fn a_known_value_is_masked_where_it_recurs_and_frames_stay_valid() {
        let mut secrets = Secrets::default();
        let env = json!({ "A": "Bearer s3\"cr3t", "MODE": "result", "NAME": "github" });
        secrets.learn(&json!({ "mcpServers": { "github": { "env": env } } }).to_string());
        assert_eq!(secrets.mask_text("a s3\"cr3t, or s3\\\"cr3t\n"), "a [masked], or [masked]\n");
        let frame = r#"{"type": "result", "name":"github","half":"\ud83d","result":"The result."}"#;
        assert_eq!(secrets.mask(frame), frame);
    }
}
