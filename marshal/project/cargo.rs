//! What marshal must know of a cargo command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use toml::de::DeTable;

use super::Invocation;
use crate::sys::cargo::metadata_command;

/// Cargo's own options that take the next word as their value.
const TAKE_A_VALUE: [&str; 5] = ["--color", "--config", "--explain", "-C", "-Z"];

/// The subcommand, after any `+toolchain` and cargo's own options.
fn subcommand(args: &[OsString]) -> Option<&str> {
    let mut words = args.iter().map(|word| word.to_str().unwrap_or_default());
    while let Some(word) = words.next() {
        if TAKE_A_VALUE.contains(&word) {
            words.next();
        } else if !word.starts_with(['-', '+']) {
            return Some(word);
        }
    }
    None
}

pub(super) fn is_run(args: &[OsString]) -> bool {
    matches!(subcommand(args), Some("run" | "r"))
}

/// Whether the shim should make it wait its turn.
pub(crate) fn compiles(args: &[OsString]) -> bool {
    const COMPILING: [&str; 14] = [
        "build", "b", "check", "c", "test", "t", "doc", "d", "run", "r", "clippy", "bench", "install",
        "nextest",
    ];

    // To `install` it says which version to build.
    let asks_version = |word| word == "--version" && subcommand(args) != Some("install");
    let only_asks =
        own_words(args).any(|word| matches!(word, "-h" | "--help" | "-V" | "--list") || asks_version(word));
    subcommand(args).is_some_and(|name| COMPILING.contains(&name)) && !only_asks
}

/// The words that are cargo's, not those of the program it runs.
fn own_words(args: &[OsString]) -> impl Iterator<Item = &str> {
    args.iter().filter_map(|word| word.to_str()).take_while(|word| *word != "--")
}

pub(super) fn option<'a>(args: &'a [OsString], name: &str) -> Option<&'a str> {
    let mut words = own_words(args);
    while let Some(word) = words.next() {
        match word.strip_prefix(name) {
            Some("") => return words.next(),
            Some(joined) if joined.starts_with('=') => return Some(&joined[1..]),
            _ => {}
        }
    }
    None
}

/// `cargo metadata` as it would see the workspace and target folder of this command.
pub(super) fn metadata_for(invocation: &Invocation) -> Command {
    let mut command = metadata_command(invocation.folder());
    command.envs(invocation.env.iter().map(|(name, value)| (name, value)));
    if invocation.program == "cargo" {
        command.args(
            option(&invocation.args, "--manifest-path")
                .into_iter()
                .flat_map(|path| ["--manifest-path", path]),
        );
        command.envs(option(&invocation.args, "--target-dir").map(|folder| ("CARGO_TARGET_DIR", folder)));
    }
    command
}

/// Whether someone has chosen how many jobs it runs. A jobserver would overrule them.
pub(super) fn has_own_job_count(invocation: &Invocation) -> bool {
    let chooses = |word: &str| {
        let short = word
            .strip_prefix("-j")
            .is_some_and(|count| count.chars().all(|sign| !sign.is_alphabetic()) || count.starts_with('$'));
        short || word == "--jobs" || word.starts_with("--jobs=") || word.contains("build.jobs")
    };
    // A shell step's whole script is one argument.
    own_words(&invocation.args).flat_map(str::split_whitespace).any(chooses)
        || invocation.variable("CARGO_BUILD_JOBS").is_some()
        || config_folders(invocation)
            .any(|folder| ["config.toml", "config"].iter().any(|name| sets_jobs(&folder.join(name))))
}

fn config_folders(invocation: &Invocation) -> impl Iterator<Item = PathBuf> {
    let home = invocation
        .variable("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    invocation.folder().ancestors().map(|folder| folder.join(".cargo")).chain(home)
}

fn sets_jobs(file: &Path) -> bool {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    DeTable::parse(&text).is_ok_and(|table| {
        table.get_ref().get("build").is_some_and(|build| build.get_ref().get("jobs").is_some())
    })
}
