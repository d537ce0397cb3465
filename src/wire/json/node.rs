//! A value on a [`tape`], as `jsonschema` reads it, so that the schemas need no tree of their own.

use std::borrow::Cow;

use jsonschema::{JsonType, json as traits};
use serde_json::{Number, Value};

use super::{
    escape,
    tape::{self, Key, Kind, Slot},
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

    /// `fingerprint` is that of the `name`.
    #[inline(always)]
    pub(super) fn has_key(self, name: &str, fingerprint: u32) -> bool {
        let (key, Document { text, keys, .. }) = (self.slot.key, self.document);
        key.fingerprint == fingerprint && is_same(key.bytes(text, keys), name.as_bytes())
    }

    #[inline(always)]
    pub(super) fn spelling(self) -> &'a str {
        let start = self.slot.start as usize;
        self.document.text.get(start..start + self.slot.length as usize).unwrap_or_default()
    }

    #[inline(always)]
    fn if_it_is(self, kind: Kind) -> Option<Self> {
        (self.slot.kind == kind).then_some(self)
    }
}

/// For keys with one fingerprint. Most are so short that a call to `memcmp` would cost more than this.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn have_same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match b.len() {
            0..4 => true,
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
    type PreparedKey = (Box<str>, u32);
    type StringBuffer = ();

    // A lookup is itself a pass over the members, so one pass for all is always cheaper.
    const KEYS_PER_LOOKUP: usize = 1 << 16;
    const MEMBERS_PER_PROPERTY: usize = 1 << 16;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> Self::PreparedKey {
        (key.into(), tape::fingerprint(key.as_bytes()))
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

    #[inline]
    fn as_string(&self) -> Option<Cow<'a, str>> {
        match self.slot.kind {
            Kind::String => Some(self.spelling().into()),
            Kind::EscapedString => Some(escape::decode(self.spelling()).into()),
            _ => None,
        }
    }

    #[inline]
    fn as_number(&self) -> Option<Number> {
        let digits = self.if_it_is(Kind::Number)?.spelling();
        digits.parse::<u64>().map(Number::from).or_else(|_| digits.parse()).ok()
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
            Kind::String | Kind::EscapedString => JsonType::String,
            Kind::Array => JsonType::Array,
            Kind::Object => JsonType::Object,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        match expected {
            Value::String(text) => self.as_string().is_some_and(|string| string == *text),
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
    fn get(&self, (name, fingerprint): &(Box<str>, u32)) -> Option<Self> {
        self.children().find(|child| child.has_key(name, *fingerprint))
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
