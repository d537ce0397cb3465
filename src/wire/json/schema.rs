//! The embedded schemas. A kind of frame is known exactly when it has a file in `schemas/`.

use std::sync::OnceLock;

use foldhash::HashMap;
use jsonschema::{
    Draft, JsonType, ValidationError, Validator,
    error::{TypeKind, ValidationErrorKind},
};
use serde_json::Value;

use super::{Json, node::OnTape};
use crate::{Side, wire::text::quote};

/// Every file of `schemas/`, by its path there.
pub(crate) static SCHEMAS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/schemas.rs"));

/// One schema file, compiled on first use so that a small log pays only for its own kinds.
pub(crate) struct Schema {
    source: &'static str,
    compiled: OnceLock<Compiled>,
}

struct Compiled {
    document: Value,
    validator: Validator<OnTape>,
    sole_sender: Option<Side>,
}

/// The first place at which a value departs from its schema.
pub(crate) struct Violation {
    pub pointer: String,
    pub message: String,
}

impl Schema {
    /// The file at this path in `schemas/`.
    pub(crate) fn at(path: &str) -> Option<Self> {
        let (_, source) = SCHEMAS.iter().find(|(name, _)| *name == path)?;
        Some(Self { source, compiled: OnceLock::new() })
    }

    #[inline]
    fn compiled(&self) -> &Compiled {
        self.compiled.get_or_init(|| {
            let document: Value =
                serde_json::from_str(self.source).expect("tests parse every schema");
            // The first schema costs the compiling of its draft's meta-schema, and that of 2020-12 is
            // most of a small log's time. A test keeps the schemas to what both drafts read alike.
            let options = jsonschema::options_for::<OnTape>().with_draft(Draft::Draft7);
            let validator = options.build(&document);
            let senders = [("readOnly", Side::Agent), ("writeOnly", Side::Host)];
            let sole_sender =
                senders.into_iter().find(|(key, _)| document[key] == true).map(|(_, side)| side);
            Compiled {
                document,
                validator: validator.expect("tests compile every schema"),
                sole_sender,
            }
        })
    }

    fn document(&self) -> &Value {
        &self.compiled().document
    }

    /// A schema is written as the host sees it: `readOnly` if only the agent sends the frame.
    #[inline]
    pub(crate) fn sole_sender(&self) -> Option<Side> {
        self.compiled().sole_sender
    }

    pub(super) fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    #[inline]
    pub(super) fn admits(&self, json: Json<'_>) -> bool {
        let Some(node) = json.0 else { return true };
        node.document.validated == Some((node.address(), self.address()))
            || self.compiled().validator.is_valid(node)
    }

    #[inline]
    pub(crate) fn violation(&self, json: Json<'_>) -> Option<Violation> {
        if self.admits(json) { None } else { self.first_violation(json) }
    }

    #[cold]
    fn first_violation(&self, json: Json<'_>) -> Option<Violation> {
        self.compiled().validator.validate(json.0?).err().map(|error| describe(&error))
    }

    /// The first field, or block of `content`, that the schema does not name. `null` counts as absent.
    pub(crate) fn extra(&self, json: Json<'_>) -> Option<Violation> {
        let schema = self.document();
        let name = quote(&json.get("type").str()?);
        let extra = |object: Json<'_>, schema: &Value| {
            let mut members =
                object.members().filter(|(key, value)| value.is_set() && key != "type");
            members
                .find(|(key, _)| schema["properties"].get(&**key).is_none())
                .map(|(key, _)| key.into_owned())
        };
        if let Some(key) = extra(json, schema) {
            return Some(Violation {
                pointer: format!("/{key}"),
                message: format!("{name} has no field {}", quote(&key)),
            });
        }
        let blocks = schema["properties"]["content"]["items"]["allOf"].as_array()?;
        json.get("content").items().enumerate().find_map(|(index, block)| {
            let kind = block.get("type").str()?;
            let message = match blocks
                .iter()
                .find(|known| known["if"]["properties"]["type"]["const"] == *kind)
            {
                Some(known) => format!(
                    "a {} block has no field {}",
                    quote(&kind),
                    quote(&extra(block, &known["then"])?)
                ),
                None => format!("{name} takes no {} block", quote(&kind)),
            };
            Some(Violation { pointer: format!("/content/{index}"), message })
        })
    }
}

fn describe(error: &ValidationError<'_>) -> Violation {
    let pointer = error.instance_path().to_string();
    let message = match error.kind() {
        ValidationErrorKind::Required { property } => {
            format!("`{pointer}/{}` is missing", property.as_str().unwrap_or_default())
        }
        ValidationErrorKind::Type { kind } => {
            let expected = match kind {
                TypeKind::Single(only) => vec![*only],
                TypeKind::Multiple(all) => all.iter().filter(|t| *t != JsonType::Null).collect(),
            };
            let expected: Vec<_> = expected.into_iter().map(with_article).collect();
            let found = with_article(JsonType::from(error.instance().as_ref()));
            format!("{} is {found}, expected {}", place(&pointer), expected.join(" or "))
        }
        _ => error.masked_with(place(&pointer)).to_string(),
    };
    Violation { pointer, message }
}

fn place(pointer: &str) -> String {
    if pointer.is_empty() { "the value".to_owned() } else { format!("`{pointer}`") }
}

fn with_article(kind: JsonType) -> String {
    match kind {
        JsonType::Null => "null".to_owned(),
        JsonType::Array | JsonType::Integer | JsonType::Object => format!("an {kind}"),
        _ => format!("a {kind}"),
    }
}

/// A known kind of frame, such as `assistant` or `system/init`.
pub(crate) struct Kind {
    pub name: &'static str,
    /// Its position among all schemas, for keeping sets of kinds cheaply.
    pub index: usize,
    pub schema: Schema,
    pub subkinds: Kinds,
}

/// The kinds whose schemas lie in one folder. A subfolder holds the subkinds of its namesake.
pub(crate) struct Kinds(HashMap<&'static str, Kind>);

impl Kinds {
    pub(crate) fn in_folder(folder: &str) -> Self {
        Self::below(folder, folder.len() + 1)
    }

    fn below(folder: &str, name_start: usize) -> Self {
        let kind = |(index, (path, source)): (usize, &(&'static str, &'static str))| {
            let stem = path.strip_suffix(".json")?;
            let key = stem.strip_prefix(folder)?.strip_prefix('/')?;
            (!key.contains('/')).then(|| {
                let schema = Schema { source, compiled: OnceLock::new() };
                let subkinds = Self::below(stem, name_start);
                (key, Kind { name: &stem[name_start..], index, schema, subkinds })
            })
        };
        Self(SCHEMAS.iter().enumerate().filter_map(kind).collect())
    }

    #[inline]
    pub(crate) fn get(&self, name: &str) -> Option<&Kind> {
        self.0.get(name)
    }
}
