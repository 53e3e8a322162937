//! One value in a parsed TOML file, with its key and its position.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use toml::Spanned;
use toml::de::DeValue;

use crate::model::{Location, Problem, Result, Source};

/// An untyped TOML value. Most code reads the typed tables instead. A node serves for the rules that apply
/// to all the keys of a table, or that depend on their order in the file.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub(super) source: &'a Arc<Source>,
    /// The root has no key, and an item of a list has the list's key.
    key: Option<&'a Spanned<Cow<'a, str>>>,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Node<'a> {
    pub(super) fn root(source: &'a Arc<Source>, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { source, key: None, value }
    }

    pub(super) fn key(self) -> &'a str {
        self.key.map_or("", |key| key.get_ref())
    }

    pub(super) fn value(self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub(super) fn key_span(self) -> Range<usize> {
        self.key.map(Spanned::span).unwrap_or_default()
    }

    pub(super) fn span(self) -> Range<usize> {
        self.value.span()
    }

    pub(super) fn key_location(self) -> Location {
        Location::new(self.source, self.key_span())
    }

    pub(super) fn location(self) -> Location {
        Location::new(self.source, self.span())
    }

    /// Returns the entries of a table in the order of the file. Any other value has no entries.
    pub(super) fn entries(self) -> impl Iterator<Item = Self> {
        let entries = self.value().as_table().into_iter().flatten();
        entries.map(move |(key, value)| Self { key: Some(key), value, ..self })
    }

    pub(super) fn entry(self, key: &str) -> Option<Self> {
        self.entries().find(|entry| entry.key() == key)
    }

    /// Returns the items of a list. Any other value counts as a list of one item.
    pub(super) fn items(self) -> impl Iterator<Item = Self> {
        let items: &[_] = match self.value() {
            DeValue::Array(items) => items,
            _ => std::slice::from_ref(self.value),
        };
        items.iter().map(move |value| Self { value, ..self })
    }

    /// Returns a single value as text, so that `2` and `"2"` mean the same, or `None` for a list or a table.
    pub(super) fn text(self) -> Result<Option<Cow<'a, str>>> {
        let text = match self.value() {
            DeValue::String(text) if text.contains('\0') => {
                return Err(self.location().problem("text for a command cannot hold a NUL"));
            }
            DeValue::String(text) => Cow::Borrowed(text.as_ref()),
            DeValue::Integer(number) if number.radix() == 10 => number.as_str().into(),
            DeValue::Integer(number) => match i128::from_str_radix(number.as_str(), number.radix()) {
                Ok(number) => number.to_string().into(),
                Err(_) => return Err(self.location().problem("this number is too large")),
            },
            DeValue::Float(number) => number.as_str().into(),
            DeValue::Boolean(flag) => flag.to_string().into(),
            DeValue::Datetime(moment) => moment.to_string().into(),
            DeValue::Array(_) | DeValue::Table(_) => return Ok(None),
        };
        Ok(Some(text))
    }

    /// Returns text that is the same for two values that differ only in layout, quoting or the order of keys.
    /// Stamps store a hash of this text, so any change to its form makes every stored stamp stale.
    pub(super) fn canonical_text(self) -> String {
        match self.value() {
            DeValue::Table(_) => {
                let sorted: BTreeMap<_, _> =
                    self.entries().map(|entry| (entry.key(), entry.canonical_text())).collect();
                format!("{sorted:?}")
            }
            DeValue::Array(_) => format!("{:?}", Vec::from_iter(self.items().map(Self::canonical_text))),
            _ => self.text().ok().flatten().unwrap_or_default().into_owned(),
        }
    }

    /// Returns the error for a value of the wrong TOML type.
    pub(super) fn wrong_type(self, expected: impl Display) -> Problem {
        let found = self.value().type_str();
        let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
        self.location().problem(format!("`{}` must be {expected}, not {article} {found}", self.key()))
    }
}

/// Returns the error for a value that has the right TOML type, but that its key does not accept.
pub(super) fn bad_value(key: &str, location: &Location, cause: impl Display) -> Problem {
    location.problem(format!("bad `{key}`: {cause}"))
}
