//! JSON read in place: one parse serves the envelope, the schema and the decoder.

mod batch;
mod escape;
mod node;
mod parser;
mod schema;
mod tape;
mod value;

use std::{
    borrow::Cow,
    hash::{BuildHasher, Hash, Hasher},
};

use jsonschema::json::{JsonText, Node as _};
use serde::de::Error;
use serde_json::Value;

use self::{
    node::{Document, Node},
    tape::{Fingerprint, Tape},
};
pub(crate) use batch::{Batch, Guess, Ready};
pub(crate) use schema::{Kind, Kinds, SCHEMAS, Schema};
pub(crate) use value::{fill, items, matches, text, without, without_nulls};

/// Several members of one object: `let [id, kind] = fields!(block, "id", "type");`. It is a macro
/// so that the fingerprint of each name is worked out by the compiler.
macro_rules! fields {
    ($object:expr, $($name:literal),+ $(,)?) => {{
        let object = $object;
        [$(object.get($name)),+]
    }};
}
pub(crate) use fields;

/// A string of a frame, borrowed unless it held an escape.
pub(crate) type Text<'a> = Cow<'a, str>;

/// A value together with the text that it was read from.
#[derive(Clone, Copy)]
pub(crate) struct Parsed<'a> {
    pub json: Json<'a>,
    pub text: &'a [u8],
    /// The member of `text` that `json` is, when it was taken out of an envelope.
    pub member: Option<&'static str>,
    pub lone_surrogate: bool,
}

impl<'a> Parsed<'a> {
    #[inline]
    fn of(document: &'a Document<'a>, lone_surrogate: bool) -> Self {
        Self {
            json: Json(document.root()),
            text: document.text.as_bytes(),
            member: None,
            lone_surrogate,
        }
    }

    pub(crate) fn unwrap_member(self, name: &'static str, json: Json<'a>) -> Self {
        Self { json, member: Some(name), ..self }
    }
}

/// Parses `text` and lends the result to `read`. Half a surrogate pair reads as U+FFFD.
pub(crate) fn parse<T>(text: &[u8], read: impl FnOnce(Parsed<'_>) -> T) -> serde_json::Result<T> {
    let slots = Vec::with_capacity((text.len() / 12).min(1024));
    Parser { tape: Tape { slots, keys: String::new() }, mended: None }.parse(text, read)
}

/// As [`parse`], for a caller that keeps or changes the result.
pub(crate) fn parse_value(text: &[u8]) -> serde_json::Result<Value> {
    parse(text, |parsed| parsed.json.to_value())
}

/// Keeps its memory from one text to the next.
#[derive(Default)]
pub(crate) struct Parser {
    tape: Tape,
    /// The text, if it had half a surrogate pair, with that replaced.
    mended: Option<Vec<u8>>,
}

impl Parser {
    /// As [`parse`].
    #[inline]
    pub(crate) fn parse<T>(
        &mut self,
        text: &[u8],
        read: impl FnOnce(Parsed<'_>) -> T,
    ) -> serde_json::Result<T> {
        let (document, lone_surrogate) = self.document(text)?;
        Ok(read(Parsed::of(&document, lone_surrogate)))
    }

    fn document<'a>(&'a mut self, text: &'a [u8]) -> serde_json::Result<(Document<'a>, bool)> {
        let Self { tape, mended } = self;
        tape.clear();
        let mut add = |text| str::from_utf8(text).ok().filter(|text| tape.add(text).is_some());
        let (text, is_mended) = match add(text) {
            Some(text) => (text, false),
            None => {
                *mended = escape::replace_lone(text);
                let text = mended.as_deref().unwrap_or(text);
                // The tape's parser knows only that it failed. Another one says where, and why.
                let why = || JsonText::parse(text).err().unwrap_or(Error::custom("it is too long"));
                (add(text).ok_or_else(why)?, true)
            }
        };
        Ok((Document { text, slots: &tape.slots, keys: &tape.keys, validated: None }, is_mended))
    }
}

/// A place in a parsed value. It may be absent, and every accessor forgives the wrong type, so
/// the readable fields of a malformed frame still count.
#[derive(Clone, Copy, Default)]
pub(crate) struct Json<'a>(Option<Node<'a>>);

impl<'a> Json<'a> {
    /// Inlined so that the name's fingerprint is a constant. A debug build would only grow by that.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn get(self, name: &str) -> Self {
        Self(self.0.and_then(|node| node.member(name, Fingerprint::of(name.as_bytes()))))
    }

    #[inline]
    pub(crate) fn members(self) -> impl Iterator<Item = (Text<'a>, Self)> {
        let mut members = self.0.and_then(|node| node.as_object()).map(Node::children);
        std::iter::from_fn(move || members.as_mut()?.next())
            .map(|member| (member.key().into(), Self(Some(member))))
    }

    #[inline]
    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
        let mut items = self.0.and_then(|node| node.as_array()).map(Node::children);
        std::iter::from_fn(move || items.as_mut()?.next()).map(|item| Self(Some(item)))
    }

    #[inline]
    pub(crate) fn strings(self) -> impl Iterator<Item = Text<'a>> {
        self.items().filter_map(Self::str)
    }

    #[inline]
    pub(crate) fn str(self) -> Option<Text<'a>> {
        self.0?.as_string()
    }

    /// A string that names something; the empty string names nothing.
    #[inline]
    pub(crate) fn id(self) -> Option<Text<'a>> {
        self.str().filter(|id| !id.is_empty())
    }

    #[inline]
    pub(crate) fn is(self, text: &str) -> bool {
        self.0.is_some_and(|node| node.is_string_of(text))
    }

    #[inline]
    pub(crate) fn bool(self) -> Option<bool> {
        self.0?.as_boolean()
    }

    #[inline]
    pub(crate) fn is_true(self) -> bool {
        self.bool() == Some(true)
    }

    #[inline]
    pub(crate) fn float(self) -> Option<f64> {
        self.0?.as_number()?.as_f64()
    }

    /// An integer, also when it is written as `1.0`.
    #[inline]
    pub(crate) fn int(self) -> Option<i64> {
        let whole =
            || self.float().filter(|number| number.fract() == 0.0).map(|number| number as i64);
        self.0?.small_integer().map(i64::from).or_else(whole)
    }

    /// Whether the member is there at all, even as `null`.
    #[inline]
    pub(crate) fn exists(self) -> bool {
        self.0.is_some()
    }

    /// Whether the member is there and not `null`.
    #[inline]
    pub(crate) fn is_set(self) -> bool {
        self.0.is_some_and(|node| !node.is_null())
    }

    #[inline]
    pub(crate) fn is_string(self) -> bool {
        self.0.is_some_and(|node| node.is_string())
    }

    #[inline]
    pub(crate) fn is_object(self) -> bool {
        self.0.is_some_and(|node| node.as_object().is_some())
    }

    #[inline]
    pub(crate) fn is_array(self) -> bool {
        self.0.is_some_and(|node| node.as_array().is_some())
    }

    pub(crate) fn to_value(self) -> Value {
        self.0.map(|node| node.to_value().into_owned()).unwrap_or_default()
    }

    /// Equal for equal values, whatever their key order, spacing and escapes.
    #[inline]
    pub(crate) fn digest(self) -> Digest {
        self.str().map_or_else(|| self.inner_digest(), Digest::of)
    }

    /// Takes a string as JSON usually spells it, which spares most from being decoded.
    fn inner_digest(self) -> Digest {
        if let Some(string) = self.0.filter(|node| node.is_string()) {
            match string.slot.kind {
                tape::Kind::FreelyEscapedString => {
                    Digest::of(escape::usual_spelling(string.spelling()))
                }
                _ => Digest::of(string.spelling()),
            }
        } else if self.is_object() {
            let members =
                self.members().map(|(key, member)| Digest::of((key, member.inner_digest())).0);
            Digest::of(('{', members.fold(0, u64::wrapping_add)))
        } else if self.is_array() {
            self.items()
                .fold(Digest::of('['), |so_far, item| Digest::of((so_far, item.inner_digest())))
        } else {
            Digest::of((self.bool(), self.float().map(f64::to_bits)))
        }
    }
}

/// Stands for an id or a value that is only ever compared, so that long logs stay small in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Digest(u64);

impl Digest {
    #[inline]
    #[expect(clippy::manual_hash_one, reason = "`hash_one` is not inlined")]
    pub(crate) fn of(value: impl Hash) -> Self {
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        value.hash(&mut hasher);
        Self(hasher.finish())
    }

    pub(crate) fn bits(self) -> u64 {
        self.0
    }
}

/// Every string in a value, but for its keys.
pub(crate) fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => value.as_str().into_iter().collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(text: &str) -> Digest {
        parse(text.as_bytes(), |parsed| parsed.json.digest()).unwrap()
    }

    #[test]
    fn digests_follow_the_value_and_not_its_spelling() {
        assert_eq!(
            digest(r#"{"a":[1,"b"],"c":null}"#),
            digest(r#"{"c":null, "a":[1.0,"\u0062"]}"#)
        );
        assert_eq!(digest(r#"["\n\"/\u0001\\u"]"#), digest(r#"["\u000A\u0022\/\u0001\u005cu"]"#));
        assert_ne!(digest(r#"["\n"]"#), digest(r#"["\\n"]"#));
        assert_ne!(digest("[1,2]"), digest("[2,1]"));
        assert_ne!(digest(r#"{"a":1,"b":2}"#), digest(r#"{"a":2,"b":1}"#));
    }

    /// Texts near to valid ones, since a parser goes wrong at the edge of the grammar.
    #[test]
    fn the_parser_agrees_with_serde_json() {
        let deep = |depth| "[".repeat(depth) + &"]".repeat(depth);
        let wide =
            format!("{{{}\"k7\":0}}", String::from_iter((0..60).map(|n| format!("\"k{n}\":{n},"))));
        let seeds = [
            r#" {"a":[1,-0.5e+3,0,true,false,null,{}],"é\u0061\n":"\ud83d\ude00 a long \"text\" \\\/","":[]} "#,
            r#"{"a":{"b":1},"\u0061":2,"c":18446744073709551616,"a":[1e308,-9223372036854775808]}"#,
            &deep(127),
            &deep(128),
            &wide,
        ];
        let mut accepted = 0;
        for seed in seeds.map(str::as_bytes) {
            for at in (0..seed.len()).filter(|at| *at < 110 || seed.len() - at < 10) {
                let bytes = b"\"\\{}[],:09-+.eu \n\x1f\xff".chunks(1).chain([&b""[..]]);
                for (byte, end) in bytes.flat_map(|byte| [(byte, at), (byte, at + 1)]) {
                    let text = [&seed[..at], byte, &seed[end..]].concat();
                    let ours = parse(&text, |parsed| {
                        (!parsed.lone_surrogate).then(|| parsed.json.to_value())
                    });
                    let theirs = serde_json::from_slice::<Value>(&text).ok();
                    accepted += usize::from(theirs.is_some());
                    assert_eq!(ours.ok().flatten(), theirs, "{}", text.escape_ascii());
                }
            }
        }
        assert!(accepted > 1000);
    }

    /// A key is read in one of several ways, by its length, its spelling and its place in the text.
    #[test]
    fn a_member_is_found_by_its_whole_key_however_that_is_written() {
        for length in (1..40).chain(253..260) {
            let key = "k".repeat(length);
            let stem = "k".repeat(length - 1);
            let others = format!(r#""{stem}":0,"{stem}x":0,"{key}k":0,"{key}\u0000":0"#);
            let padding = format!(r#","pad":"{}""#, " ".repeat(40));
            for spelling in [format!(r#""{key}":"#), format!(r#" "{stem}\u006b" : "#)] {
                for (earlier, later) in
                    [("", ""), ("", &*padding), (&*format!(r#","{key}":1"#), "")]
                {
                    let text = format!("{{{others}{earlier},{spelling}7{later}}}");
                    assert_eq!(
                        parse(text.as_bytes(), |it| it.json.get(&key).int()).unwrap(),
                        Some(7),
                        "{text}"
                    );
                }
            }
            let text = format!("{{{others}{padding}}}");
            assert!(!parse(text.as_bytes(), |it| it.json.get(&key).exists()).unwrap(), "{text}");
        }
    }

    #[test]
    fn an_integer_may_be_written_in_any_way() {
        let int = |text: &str| parse(text.as_bytes(), |parsed| parsed.json.int()).unwrap();
        assert_eq!(
            ["999999999", "4294967296", "-3", "2.0", "1e2", "2.5", r#""2""#].map(int),
            [Some(999_999_999), Some(1 << 32), Some(-3), Some(2), Some(100), None, None]
        );
    }

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let read = |parsed: Parsed<'_>| (parsed.json.to_value(), parsed.lone_surrogate);
        let (value, flagged) = parse(br#""\ud83d\ude00 \ud83d \\ud83d \ude00""#, read).unwrap();
        assert_eq!((value.as_str(), flagged), (Some("😀 \u{fffd} \\ud83d \u{fffd}"), true));
    }
}
