//! Answers the completion scripts.

use std::ffi::OsString;

use clap::CommandFactory;
use clap_complete::CompletionCandidate;

use super::args::Arguments;
use crate::model::{Result, exit};
use crate::ui::Shell;
use crate::ui::text::safe;

/// The hidden command that the scripts call.
pub(super) const COMPLETE: &str = "__complete";

/// Prints a candidate for the last word on each line, then a tab and what it means.
pub(super) fn complete(words: &[OsString]) -> Result<u8> {
    let own =
        words.iter().take(3).rposition(|word| word == "marshal").filter(|&index| index + 1 < words.len());
    let words = words[own.unwrap_or(0)..].to_vec();
    let (last, folder) = (words.len().saturating_sub(1), std::env::current_dir().ok());
    let wants_flag = words.last().is_some_and(|word| word.as_encoded_bytes().starts_with(b"-"));
    let candidates =
        clap_complete::engine::complete(&mut Arguments::command(), words, last, folder.as_deref());
    let line = |candidate: CompletionCandidate| {
        let help = candidate.get_help().map(ToString::to_string).unwrap_or_default();
        let value = candidate.get_value().to_string_lossy();
        (wants_flag || !value.starts_with('-')).then(|| format!("{}\t{}\n", safe(&value), safe(&help)))
    };
    Shell::default()
        .print(&candidates.unwrap_or_default().into_iter().filter_map(line).collect::<String>())?;
    Ok(exit::SUCCESS)
}
