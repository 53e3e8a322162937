//! The words of a command, which a file gives as a list, or as one string with shell quoting.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::deserializer::TextVisitor;
use super::source::{self, LookAlike};
use crate::model::{Location, Result};
use crate::tools::shell;

/// The value of `cargo` or `run`.
#[derive(Deserialize, JsonSchema)]
#[schemars(untagged)]
pub(super) enum Words {
    #[serde(deserialize_with = "command_line")]
    String(String),
    Array(Vec<Word>),
}

/// One word, which is passed on as it is.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Word(#[serde(deserialize_with = "word")] String);

impl Words {
    /// Returns the words, of which there is always at least one. An error points at `location`.
    pub(super) fn into_vec(self, location: &Location) -> Result<Vec<String>> {
        let words = match self {
            Self::String(text) => split(&text, location)?,
            Self::Array(words) => words.into_iter().map(|word| word.0).collect(),
        };
        if words.first().is_none_or(String::is_empty) {
            return Err(location.problem("the command is empty"));
        }
        Ok(words)
    }
}

fn command_line<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    deserializer.deserialize_string(TextVisitor { expected: "a string or a list of strings" })
}

/// Accepts a number as well as a string, as in `["sleep", 1]`.
fn word<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    deserializer.deserialize_any(TextVisitor { expected: "a list of words" })
}

/// Splits a command as a shell would, but expands nothing. Refuses an unquoted word that only a shell could
/// carry out, or that holds a look-alike character.
fn split(text: &str, location: &Location) -> Result<Vec<String>> {
    let words =
        shell::split_words(text).map_err(|_| location.problem("a quote in this command is never closed"))?;
    for word in words.iter().filter(|word| !word.is_quoted()) {
        let word = &word.text;
        if is_shell_syntax(word) {
            let problem = location.problem(format!("`{word}` needs a shell, and this command gets none"));
            return Err(problem.help("use `shell = \"…\"`, or quote it to pass it on as it is"));
        }
        if let Some(LookAlike { name, fix }) = word.chars().find_map(source::look_alike) {
            let problem = location.problem(format!("`{word}` holds {name}"));
            return Err(problem.help(format!("{fix}, or quote the word")));
        }
    }
    Ok(words.into_iter().map(|word| word.text).collect())
}

/// Returns whether an unquoted word was probably written as a redirection or an operator.
fn is_shell_syntax(word: &str) -> bool {
    let is_redirection = word.trim_start_matches(['1', '2', '&']).starts_with(['>', '<']);
    is_redirection || matches!(word, "|" | "||" | "&") || word.contains("&&") || word.ends_with(';')
}
