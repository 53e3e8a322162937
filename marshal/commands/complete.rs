//! Answers the completion scripts, which call this binary each time that Tab is pressed.

use std::ffi::OsString;

use clap::CommandFactory;

use super::args::Arguments;
use crate::model::{Result, exit};
use crate::ui::Shell;
use crate::ui::text::safe;

/// The first argument that the scripts pass.
pub(super) const HIDDEN_COMMAND: &str = "__complete";

/// Prints the candidates for the last word. Each line has a candidate, a tab and its description.
pub(super) fn print_candidates(words: &[OsString]) -> Result<u8> {
    // In `cargo marshal …` or `cargo +nightly marshal …`, marshal's own command line starts at its name.
    let start = match words.iter().take(3).rposition(|word| word == "marshal") {
        Some(index) if index + 1 < words.len() => index,
        _ => 0,
    };
    let words = words[start..].to_vec();
    let last = words.len().saturating_sub(1);
    let wants_flag = words.last().is_some_and(|word| word.as_encoded_bytes().starts_with(b"-"));
    let folder = std::env::current_dir().ok();
    let candidates =
        clap_complete::engine::complete(&mut Arguments::command(), words, last, folder.as_deref());

    let mut lines = String::new();
    for candidate in candidates.unwrap_or_default() {
        let value = candidate.get_value().to_string_lossy();
        if wants_flag || !value.starts_with('-') {
            let description = candidate.get_help().map(ToString::to_string).unwrap_or_default();
            lines += &format!("{}\t{}\n", safe(&value), safe(&description));
        }
    }
    Shell::default().print(&lines)?;
    Ok(exit::SUCCESS)
}
