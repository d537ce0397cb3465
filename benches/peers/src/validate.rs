//! Parses each line and validates it against its schema, on turnspec's tape or on jsonschema's own `JsonText`.

// The checker uses more of these than this does.
#![allow(dead_code)]

#[path = "../../../src/wire/json/escape.rs"]
mod escape;
#[path = "../../../src/wire/json/node.rs"]
mod node;
#[path = "../../../src/wire/json/parser.rs"]
mod parser;
#[path = "../../../src/wire/json/tape.rs"]
mod tape;

use std::fs;

use foldhash::HashMap;
use jsonschema::{
    Validator,
    json::{Json, JsonText, Node, Object},
};

const SCHEMAS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../schemas");

/// By the `type` of a frame or an event, each compiled on first use.
struct Schemas<J: Json> {
    key: J::PreparedKey,
    compiled: HashMap<String, Validator<J>>,
}

impl<J: Json> Schemas<J> {
    fn new() -> Self {
        Self { key: J::prepare_key("type"), compiled: HashMap::default() }
    }

    fn admit(&mut self, frame: J::Node<'_>) -> Option<()> {
        let kind = frame.as_object()?.get(&self.key)?.as_string()?;
        if !self.compiled.contains_key(&*kind) {
            let folder =
                if kind.contains('.') { "managed-agents/received" } else { "stream-json/frames" };
            let schema = fs::read_to_string(format!("{SCHEMAS}/{folder}/{kind}.json")).ok()?;
            let validator = jsonschema::options_for::<J>().build(&schema.parse().ok()?).ok()?;
            self.compiled.insert(kind.to_string(), validator);
        }
        self.compiled[&*kind].is_valid(frame).then_some(())
    }
}

pub(crate) fn on_tape() -> impl FnMut(&str) -> bool {
    let (mut schemas, mut tape) = (Schemas::<node::OnTape>::new(), tape::Tape::default());
    move |text| {
        tape.clear();
        tape.add(text).is_some_and(|_| {
            let document =
                node::Document { text, slots: &tape.slots, keys: &tape.keys, validated: None };
            document.root().and_then(|frame| schemas.admit(frame)).is_some()
        })
    }
}

pub(crate) fn on_json_text() -> impl FnMut(&str) -> bool {
    let mut schemas = Schemas::<JsonText>::new();
    move |text| {
        JsonText::parse(text.as_bytes())
            .is_ok_and(|document| schemas.admit(document.root()).is_some())
    }
}
