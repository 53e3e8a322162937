//! Each shell's script hands the words so far to this binary, which knows the steps.

use std::ffi::OsString;

use clap::{Args, CommandFactory, ValueEnum};
use clap_complete::CompletionCandidate;

use super::args::Arguments;
use super::{Globals, default_shell};
use crate::config::Config;
use crate::job::{Jobs, exit};
use crate::problem::Result;
use crate::queue::Queue;
use crate::ui::text::safe;

/// The hidden command that the scripts call.
pub(super) const COMPLETE: &str = "__complete";

pub(super) const EXAMPLES: &str = "\
Examples:
  echo 'source <(cargo-marshal completions bash)' >> ~/.bashrc
  echo 'source <(cargo-marshal completions zsh)' >> ~/.zshrc
  echo 'cargo-marshal completions fish | source' >> ~/.config/fish/config.fish";

#[derive(Args)]
pub(super) struct Completions {
    /// The shell
    shell: Dialect,
}

#[derive(Clone, Copy, ValueEnum)]
enum Dialect {
    Bash,
    Zsh,
    Fish,
}

impl Completions {
    pub(super) fn execute(self, globals: &Globals) -> Result<()> {
        globals.shell.print(match self.shell {
            Dialect::Bash => include_str!("marshal.bash"),
            Dialect::Zsh => include_str!("marshal.zsh"),
            Dialect::Fish => include_str!("marshal.fish"),
        })
    }
}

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
    default_shell()
        .print(&candidates.unwrap_or_default().into_iter().filter_map(line).collect::<String>())?;
    Ok(exit::SUCCESS)
}

pub(super) fn steps() -> Vec<CompletionCandidate> {
    let Ok(config) = Config::load(None) else { return Vec::new() };
    let steps = config.steps().unwrap_or_default().iter();
    steps
        .map(|step| CompletionCandidate::new(&step.name).help(step.description.clone().map(Into::into)))
        .collect()
}

pub(super) fn resources() -> Vec<CompletionCandidate> {
    let resources = Config::load(None).map(|config| config.resources).unwrap_or_default();
    resources.into_iter().map(|resource| CompletionCandidate::new(resource.name)).collect()
}

pub(super) fn jobs() -> Vec<CompletionCandidate> {
    let (jobs, _) = Queue::open().ok().and_then(|queue| Jobs(&queue).newest(20).ok()).unwrap_or_default();
    jobs.into_iter()
        .map(|job| CompletionCandidate::new(job.id().to_string()).help(Some(job.description.label.into())))
        .collect()
}
