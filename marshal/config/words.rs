//! A command's words, from a list or from a string with quotes.

use toml::de::DeValue;

use super::document::{self, Value};
use crate::model::{Location, Result};

/// Never empty.
pub(super) fn read(value: Value) -> Result<Vec<String>> {
    let words = match value.raw() {
        DeValue::String(_) => split(value.text()?, &value.location())?,
        DeValue::Array(_) => value
            .items()
            .into_iter()
            .map(|word| Ok(word.scalar("a list of words")?.into()))
            .collect::<Result<_>>()?,
        _ => return Err(value.mismatch("a string or a list of strings")),
    };
    if words.first().is_none_or(String::is_empty) {
        Err(value.location().problem("the command is empty"))
    } else {
        Ok(words)
    }
}

fn split(text: &str, location: &Location) -> Result<Vec<String>> {
    // To shlex a `#` would start a comment, so it is swapped for a NUL, which the text cannot hold.
    let words = shlex::split(&text.replace('#', "\0"))
        .ok_or_else(|| location.problem("a quote in this command is never closed"))?;
    let words: Vec<String> = words.iter().map(|word| word.replace('\0', "#")).collect();
    // A word that splitting left as it was written had no quotes round it.
    for bare in text.split_ascii_whitespace().filter(|bare| words.iter().any(|word| word == bare)) {
        let redirects = bare.trim_start_matches(['1', '2', '&']).starts_with(['>', '<']);
        if redirects || matches!(bare, "|" | "||" | "&") || bare.contains("&&") || bare.ends_with(';') {
            let problem = location.problem(format!("`{bare}` needs a shell, and this command gets none"));
            return Err(problem.help("use `shell = \"…\"`, or quote it to pass it on as it is"));
        }
        if let Some((name, fix)) = bare.chars().find_map(document::look_alike) {
            return Err(location
                .problem(format!("`{bare}` holds {name}"))
                .help(format!("{fix}, or quote the word")));
        }
    }
    Ok(words)
}
