//! Parses the text of a `.env` file.
//!
//! The crates for this format expand a value while they parse it. They replace a name that is not set with
//! nothing, and put no limit on the result, so marshal parses first and expands afterwards.

use crate::config::template::{check_depth, leading_name};

const BLANKS: [char; 2] = [' ', '\t'];
const QUOTING_HELP: &str = "if the `$` is part of the value, put the value in single quotes";

/// One `NAME=value`.
pub(super) struct Assignment {
    pub(super) line: usize,
    pub(super) name: String,
    pub(super) value: Vec<Part>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Part {
    Text(String),
    Variable(String),
    Conditional(Conditional),
}

/// A `${NAME:-word}`, or one of the shell's other forms with an operator.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Conditional {
    pub(super) name: String,
    /// With a `:`, an empty value counts as not set.
    pub(super) has_colon: bool,
    pub(super) operator: Operator,
    pub(super) word: Vec<Part>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    /// `-` gives the word if the variable is not set.
    Default,
    /// `+` gives the word if the variable is set.
    Alternative,
    /// `?` is an error if the variable is not set.
    Required,
}

/// What is wrong with a line, in words that do not quote it.
#[derive(Debug)]
pub(super) struct LineError {
    pub(super) line: usize,
    pub(super) cause: String,
    pub(super) help: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quotes {
    None,
    Single,
    Double,
}

pub(super) fn parse(text: &str) -> Result<Vec<Assignment>, LineError> {
    let mut assignments = Vec::new();
    let mut rest = text;
    let mut line = 1;
    while !rest.is_empty() {
        let before = rest;
        let parsed = parse_line(&mut rest).map_err(|(cause, help)| LineError { line, cause, help })?;
        if let Some((name, value)) = parsed {
            assignments.push(Assignment { line, name, value });
        }
        line += before[..before.len() - rest.len()].matches('\n').count();
    }
    Ok(assignments)
}

/// The cause of an error, and what to do about it.
type Mistake = (String, Option<&'static str>);

fn mistake(cause: &str) -> Mistake {
    (cause.to_owned(), None)
}

/// Parses a line, or all the lines of a quoted value, and advances `rest`. A comment has no assignment.
fn parse_line(rest: &mut &str) -> Result<Option<(String, Vec<Part>)>, Mistake> {
    if finish_line(rest) {
        return Ok(None);
    }
    if let Some(after_export) = rest.strip_prefix("export").filter(|after| after.starts_with(BLANKS)) {
        *rest = after_export.trim_start_matches(BLANKS);
    }
    let ends_name = |character: char| {
        matches!(character, '=' | '#') || character.is_whitespace() || character.is_control()
    };
    let (name, after_name) = rest.split_at(rest.find(ends_name).unwrap_or(rest.len()));
    let after_equals = after_name.trim_start_matches(BLANKS).strip_prefix('=').filter(|_| !name.is_empty());
    *rest = after_equals.ok_or_else(|| mistake("expected a variable's name, and then `=`"))?;
    *rest = rest.trim_start_matches(BLANKS);

    let (mut text, quotes) = take_value(rest)?;
    if text.contains('\0') {
        return Err(mistake("a value cannot hold a NUL"));
    }
    let value = parse_parts(&mut text, quotes, 0)?;
    if !finish_line(rest) {
        return Err(mistake("expected a comment or the end of the line after the closing quote"));
    }
    Ok(Some((name.to_owned(), value)))
}

/// Skips blanks. If only a comment or nothing follows them on the line, it skips that too and returns `true`.
fn finish_line(rest: &mut &str) -> bool {
    *rest = rest.trim_start_matches(BLANKS);
    if !rest.is_empty() && !rest.starts_with(['#', '\n', '\r']) {
        return false;
    }
    *rest = rest.split_once(['\n', '\r']).map_or("", |(_, next_line)| next_line);
    true
}

/// Takes a value's text from the front of `rest`, without the quotes around it.
fn take_value<'a>(rest: &mut &'a str) -> Result<(&'a str, Quotes), Mistake> {
    let (quote, quotes) = match rest.chars().next() {
        Some('\'') => ('\'', Quotes::Single),
        Some('"') => ('"', Quotes::Double),
        _ => {
            let (value, after) = rest.split_at(unquoted_length(rest));
            *rest = after;
            return Ok((value, Quotes::None));
        }
    };
    let inside = &rest[1..];
    let mut characters = inside.char_indices();
    while let Some((index, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if character == quote {
            *rest = &inside[index + 1..];
            return Ok((&inside[..index], quotes));
        }
    }
    Err(mistake("the quote is never closed"))
}

/// An unquoted value ends with its line or at a comment. A `#` inside a word or inside quotes begins none.
fn unquoted_length(text: &str) -> usize {
    let mut length = 0;
    let mut open_quote = None;
    let mut characters = text.char_indices().take_while(|(_, character)| !matches!(character, '\n' | '\r'));
    while let Some((index, character)) = characters.next() {
        let follows_a_blank = index == 0 || index > length;
        let (last_index, last) = match character {
            ' ' | '\t' => continue,
            '#' if follows_a_blank && open_quote.is_none() => break,
            '\\' => characters.next().unwrap_or((index, character)),
            _ => (index, character),
        };
        if open_quote == Some(character) {
            open_quote = None;
        } else if matches!(character, '\'' | '"') {
            open_quote.get_or_insert(character);
        }
        length = last_index + last.len_utf8();
    }
    length
}

/// Parses to the end of the value or, inside `depth` defaults, up to the closing brace.
fn parse_parts(rest: &mut &str, quotes: Quotes, depth: usize) -> Result<Vec<Part>, Mistake> {
    let mut parts = Vec::new();
    let mut text = String::new();
    while let Some(character) = rest.chars().next().filter(|&character| character != '}' || depth == 0) {
        *rest = &rest[character.len_utf8()..];
        if character == '\\'
            && let Some(meant) = rest.chars().next().and_then(|escaped| unescape(escaped, quotes))
        {
            *rest = &rest[1..];
            text.push(meant);
        } else if character == '$'
            && quotes != Quotes::Single
            && let Some(variable) = parse_variable(rest, quotes, depth)?
        {
            parts.extend([Part::Text(std::mem::take(&mut text)), variable]);
        } else {
            text.push(character);
        }
    }
    parts.push(Part::Text(text));
    Ok(parts)
}

/// Parses what follows a `$`. Returns `None` if that is no variable, so that the `$` stands for itself.
fn parse_variable(rest: &mut &str, quotes: Quotes, depth: usize) -> Result<Option<Part>, Mistake> {
    let unclear = |cause: &str| (cause.to_owned(), Some(QUOTING_HELP));
    if rest.starts_with('$') {
        return Err(unclear("`$$` is one dollar sign to some programs, and two to others"));
    }
    let after_brace = rest.strip_prefix('{');
    let from_name = after_brace.unwrap_or(rest);
    let name = leading_name(from_name).to_owned();
    *rest = &from_name[name.len()..];
    if after_brace.is_none() {
        return Ok(if name.is_empty() { None } else { Some(Part::Variable(name)) });
    }

    let malformed = || unclear("expected `${NAME}` or `${NAME:-default}`");
    if name.is_empty() {
        return Err(malformed());
    }
    if let Some(after) = rest.strip_prefix('}') {
        *rest = after;
        return Ok(Some(Part::Variable(name)));
    }
    let has_colon = rest.starts_with(':');
    let from_operator = &rest[usize::from(has_colon)..];
    let operator = match from_operator.chars().next() {
        Some('-') => Operator::Default,
        Some('+') => Operator::Alternative,
        Some('?') => Operator::Required,
        _ => return Err(malformed()),
    };
    check_depth(depth).map_err(|cause| (cause, None))?;
    *rest = &from_operator[1..];
    let word = parse_parts(rest, quotes, depth + 1)?;
    *rest = rest.strip_prefix('}').ok_or_else(malformed)?;
    Ok(Some(Part::Conditional(Conditional { name, has_colon, operator, word })))
}

/// Returns what a backslash and the ASCII character `escaped` stand for, or `None` if they are plain text.
fn unescape(escaped: char, quotes: Quotes) -> Option<char> {
    match (quotes, escaped) {
        (_, '\\' | '\'') | (Quotes::None | Quotes::Double, '"' | '$') | (Quotes::None, '#' | ' ' | '\t') => {
            Some(escaped)
        }
        (Quotes::Double, _) => {
            let mut controls = "abfnrtv".chars().zip("\x07\x08\x0c\n\r\t\x0b".chars());
            controls.find(|(letter, _)| *letter == escaped).map(|(_, control)| control)
        }
        _ => None,
    }
}
