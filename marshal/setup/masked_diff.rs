//! Shows what an edit changes in a file, and nothing else of that file.
//!
//! Profiles and agents' settings hold keys and tokens, and what `setup` prints may end up in an agent's
//! transcript. So no unchanged line is shown, and the values that stay in a changed line are masked.

use std::collections::HashSet;

use similar::{ChangeTag, TextDiff};

use super::user_file::FileEdit;

const MASK: &str = "…";

/// A line that an edit changes.
pub(crate) enum ChangedLine {
    Removed(String),
    Added(String),
}

pub(crate) fn changed_lines(edit: &FileEdit) -> Vec<ChangedLine> {
    let [before, after] =
        [&edit.before, &edit.after].map(|text| String::from_utf8_lossy(text.as_deref().unwrap_or_default()));
    let diff = TextDiff::from_lines(&*before, &*after);
    let words_in = |tag: ChangeTag| -> HashSet<&str> {
        let lines = diff.iter_all_changes().filter(|line| line.tag() == tag);
        lines.flat_map(|line| line.value().split(is_separator)).collect()
    };
    let kept = &words_in(ChangeTag::Delete) & &words_in(ChangeTag::Insert);
    let changed = diff.iter_all_changes().filter_map(|line| match line.tag() {
        ChangeTag::Equal => None,
        ChangeTag::Delete => Some(ChangedLine::Removed(mask(line.value(), &kept))),
        ChangeTag::Insert => Some(ChangedLine::Added(mask(line.value(), &kept))),
    });
    changed.collect()
}

/// Masks each of the `kept` words in a line, except the names of keys and mere punctuation.
fn mask(line: &str, kept: &HashSet<&str>) -> String {
    let mut masked = String::new();
    let mut rest = line;
    while !rest.is_empty() {
        let (word, after) = rest.split_at(rest.find(is_separator).unwrap_or(rest.len()));
        let is_key = after.starts_with("\":") || after.starts_with(" =");
        let is_hidden = kept.contains(word) && !is_key && word.contains(char::is_alphanumeric);
        masked.push_str(if is_hidden { MASK } else { word });
        rest = after.trim_start_matches(is_separator);
        masked.push_str(&after[..after.len() - rest.len()]);
    }
    masked
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || "\"',{}[]".contains(character)
}
