//! A serde deserializer over parsed TOML, whose errors have a position and a suggestion.
//!
//! The `toml` crate's own deserializer reduces an error to a message and a span, and is stricter than
//! `marshal.toml` is. This one has these rules:
//!
//! - `deserialize_any` presents every single value as text, so a number may be quoted, and an amount never
//!   passes through a float. A `bool` may be quoted too. A `String` must be a TOML string.
//! - A single value is accepted in place of a list of one.
//! - An enum's variant is chosen by the TOML type of the value: the variant named `String`, `Array` or
//!   `Table` if there is one, and otherwise the first. Unlike `#[serde(untagged)]`, this keeps the position
//!   and the message of an error inside the variant. Mark such an enum `#[schemars(untagged)]`.
//! - A struct refuses unknown keys. Mark it `#[serde(deny_unknown_fields)]`, so that its schema does too.
//! - A [`Located`] receives the spans of its key and its value.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Expected, IntoDeserializer, Visitor};
use toml::de::DeValue;

use super::node::{Node, bad_value};
use super::value;
use crate::model::{Location, Problem, Result, Source};

/// The schema keyword that lists the words that people write when they mean a key.
pub(super) const MISTAKEN_AS: &str = "x-mistaken-as";

/// Deserializes a whole file.
pub(super) fn deserialize<T: DeserializeOwned + JsonSchema>(root: Node) -> Result<T> {
    T::deserialize(root).map_err(|error| match error.locate(root) {
        Error::UnknownKey(unknown) => unknown.explain::<T>(),
        Error::Reported(problem) => problem,
        unlocated => Problem::new(unlocated.to_string()),
    })
}

/// A value with its position in the file. It is like `toml::Spanned`, but also has the span of the key,
/// where many errors put their caret, and has the schema of `T`.
// `LocatedFields` supplies the fields in this order.
#[derive(Debug, Clone, Deserialize)]
pub(super) struct Located<T> {
    key_start: usize,
    key_end: usize,
    start: usize,
    end: usize,
    pub(super) value: T,
}

impl<T> Located<T> {
    /// Wraps a value that is in no file, and so has empty spans.
    pub(super) fn built_in(value: T) -> Self {
        Self { key_start: 0, key_end: 0, start: 0, end: 0, value }
    }

    pub(super) fn key_span(&self) -> Range<usize> {
        self.key_start..self.key_end
    }

    pub(super) fn key_location(&self, source: &Arc<Source>) -> Location {
        Location::new(source, self.key_span())
    }

    pub(super) fn location(&self, source: &Arc<Source>) -> Location {
        Location::new(source, self.start..self.end)
    }

    pub(super) fn into_parts(self, source: &Arc<Source>) -> (T, Location) {
        let location = self.location(source);
        (self.value, location)
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        // With the same name as `T`, schemars would take this for a recursive type.
        format!("Located<{}>", T::schema_id()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// Reads any value but a list or a table, as text.
pub(super) fn single_value<'de, D: de::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    deserializer.deserialize_any(TextVisitor { expected: "a single value" })
}

/// Accepts text. The error for anything else says that the key "must be `expected`".
pub(super) struct TextVisitor {
    pub(super) expected: &'static str,
}

impl Visitor<'_> for TextVisitor {
    type Value = String;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.expected)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }
}

/// A deserialization error. Serde creates one with no position, and the nearest node then supplies it.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("{0}")]
    BadValue(String),
    #[error("expected {expected}")]
    WrongType { expected: String },
    #[error("unknown key `{}`", .0.key)]
    UnknownKey(UnknownKey),
    /// The error is complete, and has its position.
    #[error("{}", .0.message)]
    Reported(Problem),
}

impl Error {
    /// Places the error at `node`, unless it has a position already.
    fn locate(self, node: Node) -> Self {
        match self {
            Self::BadValue(cause) => Self::Reported(bad_value(node.key(), &node.location(), cause)),
            Self::WrongType { expected } => Self::Reported(node.wrong_type(expected)),
            Self::UnknownKey(_) | Self::Reported(_) => self,
        }
    }

    fn wrong_type(expected: &dyn Expected) -> Self {
        Self::WrongType { expected: expected.to_string() }
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self::BadValue(cause.to_string())
    }

    fn invalid_type(_found: de::Unexpected, expected: &dyn Expected) -> Self {
        Self::wrong_type(expected)
    }
}

/// A key that is not a field of the struct that its table is read into.
#[derive(Debug)]
pub(super) struct UnknownKey {
    key: String,
    location: Location,
    struct_name: &'static str,
    fields: &'static [&'static str],
}

impl UnknownKey {
    /// Suggests the keys that this one is a known mistake for, or else the nearest in spelling. The known
    /// mistakes are in the schema of `Root`, which is generated only once there is such an error.
    fn explain<Root: JsonSchema>(self) -> Problem {
        let mut generator = SchemaGenerator::default();
        generator.subschema_for::<Root>();
        let schema = generator.definitions().get(self.struct_name).unwrap_or(&serde_json::Value::Null);
        let mut suggestions = Vec::new();
        for field in self.fields {
            let mistakes = schema["properties"][field][MISTAKEN_AS].as_array();
            if mistakes.is_some_and(|mistakes| mistakes.iter().any(|mistake| *mistake == self.key)) {
                suggestions.push(format!("`{field}`"));
            }
        }

        let problem = self.location.problem(format!("unknown key `{}`", self.key));
        if suggestions.is_empty() {
            problem.suggest(&self.key, self.fields.iter().copied())
        } else {
            problem.help(format!("did you mean {}?", suggestions.join(" or ")))
        }
    }
}

impl<'de> de::Deserializer<'de> for Node<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text().map_err(Error::Reported)? {
            Some(text) => visitor.visit_str(&text),
            None if self.value().is_table() => self.deserialize_map(visitor),
            None => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text().map_err(Error::Reported)? {
            Some(text) => visitor.visit_bool(value::flag(text.trim()).map_err(Error::BadValue)?),
            None => Err(Error::wrong_type(&"a single value")),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value().is_str() { self.deserialize_any(visitor) } else { Err(Error::wrong_type(&visitor)) }
    }

    /// Reads a string that names a key elsewhere in the file. Like a key, it may hold any character.
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value() {
            DeValue::String(name) => visitor.visit_str(name),
            _ => Err(Error::wrong_type(&visitor)),
        }
    }

    /// TOML has no null, so a value that is present is always `Some`.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _name: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(Items(self.items()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if !self.value().is_table() {
            return Err(Error::wrong_type(&"a table"));
        }
        visitor.visit_map(Entries::new(self.entries().map(|entry| (entry.key(), entry))))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        struct_name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if struct_name == "Located" {
            return visitor.visit_seq(LocatedFields::new(self));
        }
        // A misspelled key often explains a table's other errors, so it is reported before any value is read.
        if let Some(unknown) = self.entries().find(|entry| !fields.contains(&entry.key())) {
            let key = unknown.key().to_owned();
            return Err(Error::UnknownKey(UnknownKey {
                key,
                location: unknown.key_location(),
                struct_name,
                fields,
            }));
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let toml_type = self.value().type_str();
        let named = variants.iter().find(|variant| variant.eq_ignore_ascii_case(toml_type));
        let variant = named.or(variants.first()).copied().unwrap_or_default();
        // Serde reads a variant from a map with one entry, whose key is the variant's name.
        visitor.visit_enum(MapAccessDeserializer::new(Entries::new([(variant, self)].into_iter())))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str bytes byte_buf unit unit_struct tuple
        tuple_struct ignored_any
    }
}

/// Deserializes one node, and gives its position to any error that has none yet.
fn read_node<'de, S: DeserializeSeed<'de>>(seed: S, node: Node) -> Result<S::Value, Error> {
    seed.deserialize(node).map_err(|error| error.locate(node))
}

/// Hands the items of a list to serde.
struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = Node<'a>>> de::SeqAccess<'de> for Items<I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.0.next().map(|item| read_node(seed, item)).transpose()
    }
}

/// Hands the entries of a table to serde.
struct Entries<'a, I> {
    remaining: I,
    /// The value whose key serde has just read.
    next_value: Option<Node<'a>>,
}

impl<I> Entries<'_, I> {
    fn new(entries: I) -> Self {
        Self { remaining: entries, next_value: None }
    }
}

impl<'de, 'a, I: Iterator<Item = (&'a str, Node<'a>)>> de::MapAccess<'de> for Entries<'a, I> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some((key, value)) = self.remaining.next() else { return Ok(None) };
        self.next_value = Some(value);
        seed.deserialize(key.into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        match self.next_value.take() {
            Some(value) => read_node(seed, value),
            None => Err(de::Error::custom("a value was read before its key")),
        }
    }
}

/// Hands the fields of a [`Located`] to serde: four offsets, and then the value.
struct LocatedFields<'a> {
    offsets: std::array::IntoIter<usize, 4>,
    value: Option<Node<'a>>,
}

impl<'a> LocatedFields<'a> {
    fn new(node: Node<'a>) -> Self {
        let offsets = [node.key_span().start, node.key_span().end, node.span().start, node.span().end];
        Self { offsets: offsets.into_iter(), value: Some(node) }
    }
}

impl<'de> de::SeqAccess<'de> for LocatedFields<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        match self.offsets.next() {
            Some(offset) => seed.deserialize(offset.into_deserializer()).map(Some),
            None => self.value.take().map(|value| read_node(seed, value)).transpose(),
        }
    }
}
