//! TOML values that remember where they stand, so that every error has a caret.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::rc::Rc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::Key;
use crate::model::{Location, Problem, Result, Source};

const LARGEST_FILE: usize = 1 << 20;

/// Reads a text file as if it had been saved with LF and no BOM.
pub(super) fn read(path: &Path) -> Result<Rc<Source>> {
    let mut bytes = Vec::with_capacity(8192);
    (File::open(path).and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes)))
        .map_err(|cause| Problem::cannot("read", path, cause))?;
    if bytes.len() > LARGEST_FILE {
        return Err(Problem::cannot("read", path, "it is larger than the limit of 1 MiB"));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        Problem::cannot("read", path, format!("line {line} is not UTF-8"))
            .help("save the file with the UTF-8 encoding")
    })?;
    Ok(Rc::new(Source { path: path.into(), text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n") }))
}

pub(super) fn parse(source: &Rc<Source>) -> Result<Spanned<DeValue<'_>>> {
    let table = DeTable::parse(&source.text).map_err(|error| {
        let location = Location { source: source.clone(), span: error.span().unwrap_or_default() };
        pasted_character(&location).unwrap_or_else(|| location.problem(error.message()))
    })?;
    Ok(Spanned::new(table.span(), DeValue::Table(table.into_inner())))
}

/// Names what a web page, a chat or a word processor left on the line of a syntax error.
fn pasted_character(error: &Location) -> Option<Problem> {
    let text = &error.source.text;
    let start = text.get(..error.span.start)?.rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[start..].lines().next()?;
    let at = |offset: usize, length: usize| Location {
        source: error.source.clone(),
        span: start + offset..start + offset + length,
    };
    if line.trim_start().starts_with("```") {
        return Some(
            at(0, line.len())
                .problem("this is a Markdown code fence, not TOML")
                .help("remove the opening and the closing fence"),
        );
    }
    let (offset, sign, (name, fix)) =
        line.char_indices().find_map(|(offset, sign)| Some((offset, sign, look_alike(sign)?)))?;
    Some(at(offset, sign.len_utf8()).problem(format!("this is {name} (U+{:04X})", u32::from(sign))).help(fix))
}

/// What a character that passes for ASCII is, and the fix.
pub(super) fn look_alike(sign: char) -> Option<(&'static str, &'static str)> {
    match sign {
        '\u{a0}' | '\u{202f}' => Some(("a no-break space", "type an ordinary space")),
        '\u{200b}' | '\u{2060}' | '\u{feff}' => Some(("an invisible character", "delete it")),
        '“' | '”' | '‘' | '’' => Some(("a curly quote", "type a straight quote")),
        '\0' => Some(("a NUL, as in a UTF-16 file", "save the file with the UTF-8 encoding")),
        _ if sign.is_whitespace() && !sign.is_ascii() => Some(("an unusual space", "type an ordinary space")),
        _ => None,
    }
}

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    source: &'a Rc<Source>,
    key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

pub(super) struct Entry<'a> {
    pub(super) name: &'a str,
    pub(super) location: Location,
    pub(super) value: Value<'a>,
}

/// A table whose keys are all known.
pub(super) struct Fields<'a>(Vec<Entry<'a>>);

impl<'a> Value<'a> {
    pub(super) fn root(source: &'a Rc<Source>, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { source, key: "", value }
    }

    pub(super) fn location(self) -> Location {
        Location { source: self.source.clone(), span: self.value.span() }
    }

    pub(super) fn raw(self) -> &'a DeValue<'a> {
        self.value.get_ref()
    }

    pub(super) fn mismatch(self, expected: &str) -> Problem {
        let found = self.raw().type_str();
        let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
        self.location().problem(format!("`{}` must be {expected}, not {article} {found}", self.key))
    }

    pub(super) fn text(self) -> Result<&'a str> {
        let text = self.raw().as_str().ok_or_else(|| self.mismatch("a string"))?;
        if text.contains('\0') {
            Err(self.location().problem("text for a command cannot hold a NUL"))
        } else {
            Ok(text)
        }
    }

    /// Any single value as text, so that `2` and `"2"` mean the same.
    pub(super) fn scalar(self, expected: &str) -> Result<Cow<'a, str>> {
        Ok(match self.raw() {
            DeValue::String(_) => self.text()?.into(),
            DeValue::Integer(number) if number.radix() == 10 => number.as_str().into(),
            DeValue::Integer(number) => {
                let parsed = i128::from_str_radix(number.as_str(), number.radix());
                parsed.map_err(|_| self.location().problem("this number is too large"))?.to_string().into()
            }
            DeValue::Float(number) => number.as_str().into(),
            DeValue::Boolean(flag) => flag.to_string().into(),
            DeValue::Datetime(moment) => moment.to_string().into(),
            DeValue::Array(_) | DeValue::Table(_) => return Err(self.mismatch(expected)),
        })
    }

    pub(super) fn parsed<T>(self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T> {
        parse(self.scalar("a single value")?.trim())
            .map_err(|cause| self.location().problem(format!("bad `{}`: {cause}", self.key)))
    }

    /// A string or a list of them, each with its place.
    pub(super) fn texts(self) -> Result<Vec<(String, Location)>> {
        self.items().into_iter().map(|item| Ok((item.text()?.to_owned(), item.location()))).collect()
    }

    /// The same for two values that differ only in how they are written.
    pub(super) fn canonical(self) -> String {
        if let Ok(entries) = self.entries() {
            let sorted: BTreeMap<_, _> =
                entries.iter().map(|one| (one.name, one.value.canonical())).collect();
            return format!("{sorted:?}");
        }
        match self.scalar("") {
            Ok(text) => text.into_owned(),
            Err(_) if self.raw().is_array() => {
                format!("{:?}", Vec::from_iter(self.items().into_iter().map(Self::canonical)))
            }
            Err(_) => String::new(),
        }
    }

    pub(super) fn flag(self) -> Result<bool> {
        self.parsed(|text| text.parse().map_err(|_| "write true or false".to_owned()))
    }

    /// The items of a list. Anything else is a list of one.
    pub(super) fn items(self) -> Vec<Self> {
        match self.raw().as_array() {
            Some(items) => items.iter().map(|value| Self { value, ..self }).collect(),
            None => vec![self],
        }
    }

    pub(super) fn entries(self) -> Result<Vec<Entry<'a>>> {
        let table = self.raw().as_table().ok_or_else(|| self.mismatch("a table"))?;
        let entry = |(key, value): (&'a Spanned<Cow<'a, str>>, _)| Entry {
            name: key.get_ref(),
            location: Location { source: self.source.clone(), span: key.span() },
            value: Self { source: self.source, key: key.get_ref(), value },
        };
        Ok(table.iter().map(entry).collect())
    }

    pub(super) fn fields(self, keys: &[Key]) -> Result<Fields<'a>> {
        let entries = self.entries()?;
        let Some(unknown) = entries.iter().find(|entry| keys.iter().all(|key| key.name != entry.name)) else {
            return Ok(Fields(entries));
        };
        let problem = unknown.location.problem(format!("unknown key `{}`", unknown.name));
        let meant: Vec<String> = (keys.iter().filter(|key| key.mistaken_as.contains(&unknown.name)))
            .map(|key| format!("`{}`", key.name))
            .collect();
        Err(if meant.is_empty() {
            problem.suggest(unknown.name, keys.iter().map(|key| key.name))
        } else {
            problem.help(format!("did you mean {}?", meant.join(" or ")))
        })
    }
}

impl<'a> Fields<'a> {
    pub(super) fn entry(&self, name: &str) -> Option<&Entry<'a>> {
        self.0.iter().find(|entry| entry.name == name)
    }

    pub(super) fn all(&self) -> &[Entry<'a>] {
        &self.0
    }

    /// Reads the key's value, if it is there.
    pub(super) fn read<T>(&self, name: &str, read: impl FnOnce(Value<'a>) -> Result<T>) -> Result<Option<T>> {
        self.entry(name).map(|entry| read(entry.value)).transpose()
    }
}
