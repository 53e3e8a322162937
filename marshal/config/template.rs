//! A value that is taken as it stands, or one in `{ expand }` that names variables.

use super::document::Value;
use super::keys;
use crate::model::{Location, Result};

const DEEPEST_DEFAULT: usize = 16;

#[derive(Debug, Clone)]
pub(super) struct Template {
    pub(super) pieces: Vec<Piece>,
    pub(super) location: Location,
    is_literal: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Piece {
    Text(String),
    Variable { name: String, default: Option<Vec<Piece>> },
}

impl Template {
    pub(super) fn read(value: Value) -> Result<Self> {
        if !value.raw().is_table() {
            let pieces = vec![Piece::Text(value.scalar("a string, or `{ expand = \"…\" }`")?.into())];
            return Ok(Self { pieces, location: value.location(), is_literal: true });
        }
        let missing = || value.location().problem("this table needs `expand`");
        let text = value.fields(keys::EXPANDED)?.read("expand", Ok)?.ok_or_else(missing)?;
        let pieces = parse(&mut text.text()?, 0).map_err(|cause| text.location().problem(cause))?;
        Ok(Self { pieces, location: text.location(), is_literal: false })
    }

    /// The first `$NAME` or `${NAME}` of a literal.
    pub(super) fn unexpanded_name(&self) -> Option<&str> {
        let [Piece::Text(text)] = self.pieces.as_slice() else { return None };
        let mut names =
            text.split('$').skip(1).map(|rest| leading_name(rest.strip_prefix('{').unwrap_or(rest)));
        names.find(|name| !name.is_empty()).filter(|_| self.is_literal)
    }
}

/// Reads to the end, or at any `depth` of defaults to the closing brace.
fn parse(rest: &mut &str, depth: usize) -> Result<Vec<Piece>, String> {
    let mut pieces = Vec::new();
    loop {
        let is_special = |sign| sign == '$' || (sign == '}' && depth > 0);
        let (text, after) = rest.split_at(rest.find(is_special).unwrap_or(rest.len()));
        pieces.extend((!text.is_empty()).then(|| Piece::Text(text.to_owned())));
        let Some(after) = after.strip_prefix('$') else {
            *rest = after;
            return Ok(pieces);
        };
        match (after.strip_prefix('{'), leading_name(after)) {
            (Some(inside), _) => {
                *rest = inside;
                pieces.push(variable(rest, depth)?);
            }
            (None, "") => {
                *rest = after.strip_prefix('$').unwrap_or(after);
                pieces.push(Piece::Text("$".to_owned()));
            }
            (None, name) => {
                return Err(format!("write `${{{name}}}` for the variable, or `$$` for a dollar sign"));
            }
        }
    }
}

/// Reads what follows `${`.
fn variable(rest: &mut &str, depth: usize) -> Result<Piece, String> {
    let name = leading_name(rest);
    *rest = &rest[name.len()..];
    let mut default = None;
    if let Some(after) = rest.strip_prefix(":-") {
        if depth == DEEPEST_DEFAULT {
            return Err(format!("defaults may be nested at most {DEEPEST_DEFAULT} deep"));
        }
        *rest = after;
        default = Some(parse(rest, depth + 1)?);
    }
    let closed = rest.strip_prefix('}').filter(|_| !name.is_empty());
    *rest = closed.ok_or("`expand` knows only `${NAME}` and `${NAME:-default}`")?;
    Ok(Piece::Variable { name: name.to_owned(), default })
}

fn leading_name(text: &str) -> &str {
    let end = text.find(|sign: char| !sign.is_ascii_alphanumeric() && sign != '_').unwrap_or(text.len());
    if text.starts_with(|sign: char| sign.is_ascii_digit()) { "" } else { &text[..end] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_braces_name_a_variable() {
        let text = |text: &str| Piece::Text(text.into());
        let named = |name: &str, default| Piece::Variable { name: name.into(), default };
        let read = |mut written: &str| parse(&mut written, 0);
        assert_eq!(read("a}${B_1}é").unwrap(), [text("a}"), named("B_1", None), text("é")]);
        assert_eq!(read("${A:-${B:-}}").unwrap(), [named("A", Some(vec![named("B", Some(vec![]))]))]);
        assert_eq!(read("$${A}$5$").unwrap(), ["$", "{A}", "$", "5", "$"].map(text));
        for wrong in ["$A", "${", "${}", "${A", "${A:-b", "${A-b}", "${A:?b}", "${1}", &"${A:-".repeat(9999)]
        {
            assert!(read(wrong).is_err(), "{wrong}");
        }
    }
}
