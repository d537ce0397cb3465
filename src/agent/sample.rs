//! A value that fits a JSON Schema, for when the model must follow a schema that no script knew.

use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::{Map, Value, json};

/// How many values a sample may hold. A schema can refer to itself.
const LARGEST: usize = 2_000;
/// Below this depth, only what is required is filled in.
const DEEPEST_OPTIONAL: usize = 3;
const DEEPEST: usize = 32;

/// Its free strings are `text`.
pub(crate) fn of(schema: &Value, text: &str) -> Value {
    Sampler { root: schema, text, room: LARGEST }.value(schema, 0)
}

struct Sampler<'a> {
    root: &'a Value,
    text: &'a str,
    room: usize,
}

impl Sampler<'_> {
    fn value(&mut self, schema: &Value, depth: usize) -> Value {
        self.room = self.room.saturating_sub(1);
        if self.room == 0 || depth > DEEPEST {
            return Value::Null;
        }
        let given = [schema.get("const"), schema["enum"].get(0), schema["examples"].get(0)];
        if let Some(given) = given.into_iter().flatten().next() {
            return given.clone();
        }
        let referred =
            schema["$ref"].as_str().and_then(|uri| self.root.pointer(uri.strip_prefix('#')?));
        let branch = ["anyOf", "oneOf", "allOf"].iter().find_map(|key| schema[key].get(0));
        if let Some(other) = referred.or(branch.filter(|_| schema["type"].is_null())) {
            return self.value(other, depth + 1);
        }
        let bound = |key: &str| schema[key].as_u64().map(|bound| bound.min(1 << 16) as usize);
        match schema["type"].as_str().or(schema["type"][0].as_str()) {
            Some("object") | None if schema["properties"].is_object() => self.object(schema, depth),
            Some("object") => json!({}),
            Some("array") => {
                let length = bound("minItems").unwrap_or(0).max((depth < DEEPEST_OPTIONAL).into());
                let length = length.min(bound("maxItems").unwrap_or(length)).min(self.room);
                let item = |index| schema["prefixItems"].get(index).unwrap_or(&schema["items"]);
                (0..length).map(|index| self.value(item(index), depth + 1)).collect()
            }
            Some("integer" | "number") => number(schema),
            Some("boolean") => true.into(),
            Some("null") => Value::Null,
            _ if let Some(Ok(pattern)) = schema["pattern"].as_str().map(regex_syntax::parse) => {
                let least = bound("minLength").unwrap_or(0);
                let mut texts = (1..=least.clamp(1, 256)).map(|rounds| matching(&pattern, rounds));
                texts
                    .clone()
                    .find(|text| text.chars().count() >= least)
                    .or(texts.next_back())
                    .into()
            }
            _ => {
                let text = schema["format"].as_str().and_then(formatted).unwrap_or(self.text);
                let padded = format!(
                    "{text:.<least$}",
                    least = bound("minLength").unwrap_or(0).min(u16::MAX.into())
                );
                padded
                    .chars()
                    .take(bound("maxLength").unwrap_or(usize::MAX))
                    .collect::<String>()
                    .into()
            }
        }
    }

    fn object(&mut self, schema: &Value, depth: usize) -> Value {
        let is_required = |key: &str| {
            schema["required"]
                .as_array()
                .is_some_and(|keys| keys.iter().any(|required| required == key))
        };
        let fields = schema["properties"].as_object().into_iter().flatten();
        let wanted = fields
            .filter(|(key, _)| is_required(key) || (depth == 0 && schema["required"].is_null()));
        wanted
            .map(|(key, field)| (key.clone(), self.value(field, depth + 1)))
            .collect::<Map<_, _>>()
            .into()
    }
}

fn number(schema: &Value) -> Value {
    let bound = |key: &str, outward: f64| schema[key].as_f64().map(|bound| bound + outward);
    let least = bound("minimum", 0.0).or(bound("exclusiveMinimum", 1.0)).unwrap_or(f64::MIN);
    let most = bound("maximum", 0.0).or(bound("exclusiveMaximum", -1.0)).unwrap_or(f64::MAX);
    let number = schema["multipleOf"].as_f64().unwrap_or(1.0).max(least).min(most);
    if number.fract() == 0.0 { (number as i64).into() } else { number.into() }
}

/// A text that the pattern matches, with open repetitions gone through this many times.
fn matching(pattern: &Hir, rounds: usize) -> String {
    let is_in = |class: &Class, c: char| match class {
        Class::Unicode(class) => {
            class.iter().any(|range| (range.start()..=range.end()).contains(&c))
        }
        Class::Bytes(class) => {
            class.iter().any(|range| (range.start()..=range.end()).contains(&(c as u8)))
        }
    };
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) => String::new(),
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).into_owned(),
        HirKind::Class(class) => {
            "aA1".chars().chain(' '..='\u{fff}').find(|c| is_in(class, *c)).into_iter().collect()
        }
        HirKind::Repetition(repetition) => {
            let most = repetition.max.map_or(usize::MAX, |most| most as usize);
            let one = matching(&repetition.sub, rounds);
            one.repeat(
                rounds.max(repetition.min as usize).min(most).min(LARGEST / one.len().max(1)),
            )
        }
        HirKind::Capture(group) => matching(&group.sub, rounds),
        HirKind::Concat(parts) => parts.iter().map(|part| matching(part, rounds)).collect(),
        HirKind::Alternation(choices) => {
            choices.iter().take(1).map(|first| matching(first, rounds)).collect()
        }
    }
}

fn formatted(format: &str) -> Option<&'static str> {
    Some(match format {
        "date" => "2030-01-01",
        "date-time" => "2030-01-01T12:00:00Z",
        "email" => "someone@example.com",
        "uri" | "url" => "https://example.com/",
        "uuid" => "00000000-0000-4000-8000-000000000000",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_fits_its_schema() {
        let node = json!({ "type": "object", "properties": { "next": { "$ref": "#/$defs/node" } }, "required": [] });
        let schema = json!({
            "type": "object",
            "properties": {
                "said": { "type": "string" },
                "code": { "type": "string", "minLength": 9, "maxLength": 9 },
                "order": { "type": "string", "pattern": "^(ORD|REF)-\\d{4}[a-f]+$", "minLength": 12 },
                "tags": { "type": "array", "minItems": 2, "items": { "enum": ["a", "b"] } },
                "count": { "anyOf": [{ "type": "integer", "exclusiveMinimum": 4 }, { "type": "null" }] },
                "tree": { "$ref": "#/$defs/node" },
            },
            "$defs": { "node": node },
        });
        let sample = of(&schema, "Rain.");
        assert!(jsonschema::is_valid(&schema, &sample) && sample["said"] == "Rain.", "{sample}");
    }

    #[test]
    fn a_sample_has_what_is_asked_and_little_more() {
        let inner = json!({ "properties": { "optional": {} } });
        let fields = json!({ "day": { "format": "date" }, "half": { "type": "number", "maximum": 0.5 }, "inner": inner, "list": { "type": "array" } });
        assert_eq!(
            of(&json!({ "properties": fields }), "Rain."),
            json!({ "day": "2030-01-01", "half": 0.5, "inner": {}, "list": ["Rain."] })
        );
        let partly = json!({ "properties": { "a": {}, "b": {} }, "required": ["b"] });
        assert_eq!([of(&partly, "x"), of(&json!({}), "x")], [json!({ "b": "x" }), json!("x")]);
    }

    #[test]
    fn a_schema_that_refers_to_itself_has_a_bounded_sample() {
        assert_eq!(of(&json!({ "$ref": "#" }), ""), Value::Null);
        let wide = json!({ "type": "array", "minItems": 9, "items": { "$ref": "#" } });
        assert!(of(&wide, "").to_string().len() < 20 * LARGEST);
    }
}
