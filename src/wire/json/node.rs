//! A value on a [tape](super::tape), as `jsonschema` reads it, so that the schemas need no tree of their own.

use std::borrow::Cow;

use jsonschema::{JsonType, json as traits};
use serde_json::{Number, Value};

use super::{
    escape,
    tape::{Fingerprint, Key, Kind, SHORT_KEY, Slot},
};

/// One parsed text.
pub(super) struct Document<'a> {
    pub text: &'a str,
    pub slots: &'a [Slot],
    pub keys: &'a str,
    /// The [addresses](Node::address) of a value, and of a schema that it is already known to fit.
    pub validated: Option<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub document: &'a Document<'a>,
    pub slot: &'a Slot,
}

pub(super) struct Children<'a> {
    document: &'a Document<'a>,
    rest: &'a [Slot],
}

impl<'a> Iterator for Children<'a> {
    type Item = Node<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Node<'a>> {
        loop {
            let slot = self.rest.first()?;
            self.rest = self.rest.get(slot.size as usize..)?;
            if slot.kind != Kind::Shadowed {
                return Some(Node { document: self.document, slot });
            }
        }
    }
}

pub(super) struct Members<'a>(Children<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, Node<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next().map(|node| (node.key(), node))
    }
}

impl Document<'_> {
    pub(super) fn root(&self) -> Option<Node<'_>> {
        Some(Node { document: self, slot: self.slots.first()? })
    }
}

impl<'a> Node<'a> {
    #[inline(always)]
    pub(super) fn address(self) -> usize {
        std::ptr::from_ref(self.slot).addr()
    }

    #[inline(always)]
    pub(super) fn children(self) -> Children<'a> {
        let slots = self.document.slots;
        let index = (self.address() - slots.as_ptr().addr()) / size_of::<Slot>();
        let rest = slots.get(index + 1..index + self.slot.size as usize).unwrap_or_default();
        Children { document: self.document, rest }
    }

    #[inline(always)]
    pub(super) fn key(self) -> &'a str {
        self.slot.key.str(self.document.text, self.document.keys)
    }

    /// `fingerprint` is that of the `name`, and is nearly always known when this is compiled.
    #[inline(always)]
    pub(super) fn member(self, name: &str, fingerprint: Fingerprint) -> Option<Self> {
        let may_have_it =
            self.slot.kind == Kind::Object && self.slot.start & fingerprint.bit() != 0;
        let slot = match name.len() {
            _ if !may_have_it => None,
            ..=SHORT_KEY => self.short_member(fingerprint),
            _ => self.long_member(name, fingerprint),
        };
        Some(Self { slot: slot?, ..self })
    }

    #[inline(never)]
    fn short_member(self, fingerprint: Fingerprint) -> Option<&'a Slot> {
        self.find_child(|key| key.fingerprint == fingerprint)
    }

    #[inline(never)]
    fn long_member(self, name: &str, fingerprint: Fingerprint) -> Option<&'a Slot> {
        let Document { text, keys, .. } = self.document;
        self.find_child(|key| {
            key.fingerprint == fingerprint && is_same(key.bytes(text, keys), name.as_bytes())
        })
    }

    #[inline(always)]
    fn find_child(self, is_it: impl Fn(&Key) -> bool) -> Option<&'a Slot> {
        let mut rest = self.children().rest;
        loop {
            let slot = rest.first()?;
            if is_it(&slot.key) && slot.kind != Kind::Shadowed {
                return Some(slot);
            }
            rest = rest.get(slot.size as usize..)?;
        }
    }

    #[inline(always)]
    pub(super) fn spelling(self) -> &'a str {
        let start = self.slot.start as usize;
        self.document.text.get(start..start + self.slot.length as usize).unwrap_or_default()
    }

    #[inline]
    pub(super) fn is_string_of(self, text: &str) -> bool {
        match self.slot.kind {
            Kind::String => is_same(self.spelling().as_bytes(), text.as_bytes()),
            _ => traits::Node::as_string(&self).is_some_and(|string| string == text),
        }
    }

    /// Most numbers are a few digits, and need no parser.
    #[inline]
    pub(super) fn small_integer(self) -> Option<u32> {
        let digits = self.if_it_is(Kind::Number).filter(|node| node.slot.length < 10)?.spelling();
        let mut number = 0;
        for digit in digits.bytes() {
            number = 10 * number + char::from(digit).to_digit(10)?;
        }
        Some(number)
    }

    #[inline(always)]
    fn if_it_is(self, kind: Kind) -> Option<Self> {
        (self.slot.kind == kind).then_some(self)
    }
}

/// Most keys and names are so short that a call to `memcmp` would cost more than this.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn have_same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match b.len() {
            4..8 => have_same_ends::<4>(a, b),
            8..16 => have_same_ends::<8>(a, b),
            16..32 => have_same_ends::<16>(a, b),
            _ => a == b,
        }
}

/// Names this representation to `jsonschema`.
pub(super) struct OnTape;

impl traits::Json for OnTape {
    type Node<'a> = Node<'a>;
    type PreparedKey = (Box<str>, Fingerprint);
    type StringBuffer = ();

    // A few required keys are quicker to look up, and all the properties to check in one pass.
    const KEYS_PER_LOOKUP: usize = 0;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Self::PreparedKey {
        (key.into(), Fingerprint::of(key.as_bytes()))
    }

    fn with_string_node<T>((): &mut (), text: &str, read: impl FnOnce(Node<'_>) -> T) -> T {
        let length = text.len() as u32;
        let slots = &[Slot { kind: Kind::String, size: 1, start: 0, length, key: Key::default() }];
        read(Node {
            document: &Document { text, slots, keys: "", validated: None },
            slot: &slots[0],
        })
    }
}

impl<'a> traits::Node<'a, OnTape> for Node<'a> {
    type Object = Self;
    type Array = Self;
    type Number = Number;

    #[inline(always)]
    fn as_object(&self) -> Option<Self> {
        self.if_it_is(Kind::Object)
    }

    #[inline(always)]
    fn as_array(&self) -> Option<Self> {
        self.if_it_is(Kind::Array)
    }

    #[inline(always)]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        match self.slot.kind {
            Kind::String => Some(self.spelling().into()),
            Kind::EscapedString | Kind::FreelyEscapedString => {
                Some(escape::decode(self.spelling()).into())
            }
            _ => None,
        }
    }

    #[inline]
    fn as_number(&self) -> Option<Number> {
        let digits = self.if_it_is(Kind::Number)?.spelling();
        self.small_integer().map(Number::from).or_else(|| digits.parse().ok())
    }

    #[inline]
    fn as_boolean(&self) -> Option<bool> {
        matches!(self.slot.kind, Kind::True | Kind::False).then_some(self.slot.kind == Kind::True)
    }

    #[inline]
    fn is_null(&self) -> bool {
        self.slot.kind == Kind::Null
    }

    #[inline]
    fn is_number(&self) -> bool {
        self.slot.kind == Kind::Number
    }

    #[inline]
    fn json_type(&self) -> JsonType {
        match self.slot.kind {
            Kind::Null | Kind::Shadowed => JsonType::Null,
            Kind::False | Kind::True => JsonType::Boolean,
            Kind::Number => JsonType::Number,
            Kind::String | Kind::EscapedString | Kind::FreelyEscapedString => JsonType::String,
            Kind::Array => JsonType::Array,
            Kind::Object => JsonType::Object,
        }
    }

    #[inline]
    fn equals_value(&self, expected: &Value) -> bool {
        match expected {
            Value::String(text) => self.is_string_of(text),
            _ => traits::cmp::equal(&self.to_value(), expected),
        }
    }

    fn to_value(&self) -> Cow<'a, Value> {
        let value = |node: Self| node.to_value().into_owned();
        Cow::Owned(match self.json_type() {
            JsonType::Object => {
                self.children().map(|member| (member.key(), value(member))).collect()
            }
            JsonType::Array => self.children().map(value).collect(),
            JsonType::String => self.as_string().into(),
            JsonType::Boolean => self.as_boolean().into(),
            _ => self.as_number().into(),
        })
    }

    fn identity(&self) -> Option<traits::NodeIdentity> {
        Some(traits::NodeIdentity::new(self.address()))
    }
}

impl<'a> traits::Object<'a, OnTape> for Node<'a> {
    type Node = Self;
    type MemberName = &'a str;
    type MembersIter = Members<'a>;

    fn len(&self) -> usize {
        self.slot.length as usize
    }

    #[inline]
    fn get(&self, (name, fingerprint): &(Box<str>, Fingerprint)) -> Option<Self> {
        self.member(name, *fingerprint)
    }

    #[inline]
    fn members(&self) -> Members<'a> {
        Members(self.children())
    }
}

impl<'a> traits::Array<'a, OnTape> for Node<'a> {
    type Node = Self;
    type ElementsIter = Children<'a>;

    fn len(&self) -> usize {
        self.slot.length as usize
    }

    #[inline]
    fn elements(&self) -> Children<'a> {
        self.children()
    }
}
