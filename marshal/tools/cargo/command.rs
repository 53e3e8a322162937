//! What marshal must know of a cargo command line.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use super::config::{CargoConfig, cargo_home};
use crate::model::WorkKind;
use crate::process::{Invocation, Slots};
use crate::sys::cargo::metadata_command;
use crate::sys::git::within_worktree;

/// Cargo's own options that take the next word as their value.
const TAKE_A_VALUE: [&str; 5] = ["--color", "--config", "--explain", "-C", "-Z"];
/// The same of `cargo run`.
const OF_RUN_TAKE_A_VALUE: [&str; 9] = [
    "--bin",
    "--example",
    "--features",
    "--jobs",
    "--manifest-path",
    "--message-format",
    "--package",
    "--profile",
    "--target",
];
/// No alias can replace one of these.
const BUILT_IN: [&str; 11] =
    ["build", "check", "test", "doc", "run", "bench", "install", "rustc", "rustdoc", "fix", "package"];
const SHORT_NAMES: [(&str, &str); 5] =
    [("b", "build"), ("c", "check"), ("t", "test"), ("d", "doc"), ("r", "run")];
/// Cargo refuses a ring of aliases, and this only has to end.
const DEEPEST_ALIAS: usize = 16;

/// A command as cargo would read it. One that is not cargo itself has only cargo's config.
pub(crate) struct CargoCommand<'a> {
    pub(super) invocation: &'a Invocation,
    /// With its aliases expanded.
    pub(super) args: Vec<OsString>,
    /// Those that were expanded, as typed first.
    aliases: Vec<String>,
    pub(super) config: CargoConfig,
}

impl<'a> CargoCommand<'a> {
    pub(crate) fn of(invocation: &'a Invocation) -> Self {
        let mut config = CargoConfig::of(invocation);
        let mut args = if invocation.is_cargo() { invocation.args.clone() } else { Vec::new() };
        let mut aliases = Vec::new();
        for _ in 0..DEEPEST_ALIAS {
            set_off_programs_arguments(&mut args);
            options(&args, "--config").for_each(|value| config.add_option(value, invocation.folder()));
            let Some((index, name)) = subcommand(&args).filter(|(_, name)| !BUILT_IN.contains(name)) else {
                break;
            };
            let Some(words) = config.alias(name, invocation) else { break };
            aliases.push(name.to_owned());
            args.splice(index..=index, words.into_iter().map(OsString::from));
        }
        Self { invocation, args, aliases, config }
    }

    /// Each alias that it goes through, and last its command. None if it only asks a question.
    pub(crate) fn names(&self) -> Option<Vec<String>> {
        let (_, name) = subcommand(&self.args).filter(|(_, name)| !only_asks(&self.args, name))?;
        Some(self.aliases.iter().cloned().chain([in_full(name).to_owned()]).collect())
    }

    pub(crate) fn compiles(&self) -> bool {
        compiles(&self.args)
    }

    /// What `cargo run` gives its program, or what any other command is given.
    pub(crate) fn arguments(&self) -> Vec<&str> {
        let after = subcommand(&self.args).map_or(0, |(index, _)| index + 1);
        let words = self.args[after..].iter().filter_map(|word| word.to_str());
        words.skip_while(|word| self.is_run() && *word != "--").collect()
    }

    pub(crate) fn is_run(&self) -> bool {
        is_run(&self.args)
    }

    pub(crate) fn manifest_path(&self) -> Option<&str> {
        options(&self.args, "--manifest-path").last()
    }

    /// Whether it compiles into a folder that it has not got to itself by default.
    pub(crate) fn may_share_target(&self) -> bool {
        (compiles(&self.args) || self.invocation.spells_out_a_build()) && self.builds_elsewhere()
    }

    /// Whether its target folder is not simply the workspace's `target`.
    pub(crate) fn builds_elsewhere(&self) -> bool {
        let is_linked =
            || within_worktree(self.invocation.folder()).any(|folder| folder.join("target").is_symlink());
        let is_moved = self.config.moves_target || options(&self.args, "--target-dir").next().is_some();
        is_moved || is_linked()
    }

    pub(crate) fn kind(&self) -> WorkKind {
        match subcommand(&self.args) {
            Some((_, "test" | "t" | "nextest" | "bench")) => WorkKind::CargoTests,
            _ => WorkKind::Cargo,
        }
    }

    /// The compiler wrapper that a `--config` names.
    pub(crate) fn wrapper_from_option(&self) -> Option<OsString> {
        self.config.wrapper.clone().filter(|_| self.config.is_wrapper_an_option)
    }

    /// `cargo metadata` as it would see the workspace and target folder of this command.
    pub(crate) fn metadata(&self) -> Command {
        let toolchain = self.args.first().filter(|word| word.as_encoded_bytes().starts_with(b"+"));
        let mut own: Vec<OsString> = toolchain.into_iter().cloned().collect();
        for name in ["--config", "-Z", "-C"] {
            own.extend(options(&self.args, name).flat_map(|value| [name.into(), value.into()]));
        }
        if let Some(folder) = options(&self.args, "--target-dir").last() {
            // Unlike the variable, this wins over a `--config` before it, as the flag does.
            own.extend([
                "--config".into(),
                format!("build.target-dir={}", serde_json::Value::from(folder)).into(),
            ]);
        }
        let mut command = metadata_command(self.invocation.folder(), &own);
        command.envs(self.invocation.variables(&Slots::new()));
        command.envs(options(&self.args, "--target-dir").last().map(|folder| ("CARGO_TARGET_DIR", folder)));
        command.args(self.manifest_path().into_iter().flat_map(|path| ["--manifest-path", path]));
        command
    }

    /// Whether someone has chosen how many jobs it runs. A jobserver would overrule them.
    pub(crate) fn has_own_job_count(&self) -> bool {
        let args = if self.invocation.is_cargo() { &self.args } else { &self.invocation.args };
        // A shell step's whole script is one argument.
        self.config.sets_jobs || own_words(args).flat_map(str::split_whitespace).any(sets_jobs)
    }
}

/// The compiler wrapper that cargo's config files name for this command.
pub(crate) fn configured_wrapper(invocation: &Invocation) -> Option<OsString> {
    let command = CargoCommand::of(invocation);
    if !matches!(subcommand(&command.args), Some((_, "install"))) {
        return command.config.wrapper;
    }
    // `install` reads the config of the package at `--path`, or else only that of cargo's home.
    let package = options(&command.args, "--path").last().map(|path| invocation.folder().join(path));
    let folder = package.or_else(|| cargo_home(invocation))?.canonicalize().ok()?;
    CargoConfig::seen_from(&folder, invocation).wrapper
}

impl Invocation {
    pub(crate) fn is_cargo(&self) -> bool {
        Path::new(&self.program).ends_with("cargo")
    }

    /// Whether its arguments hold a cargo command that compiles, as a shell's script or `env`'s may.
    pub(crate) fn spells_out_a_build(&self) -> bool {
        let words = self.args.iter().filter_map(|arg| arg.to_str()).flat_map(|arg| {
            arg.split(|sign: char| sign.is_whitespace() || ";&|()".contains(sign))
                .filter(|word| !word.is_empty())
        });
        let words: Vec<OsString> = words.map(OsString::from).collect();
        words.split(|word| Path::new(word).ends_with("cargo")).skip(1).any(compiles)
    }
}

/// The subcommand and its place, after any `+toolchain` and cargo's own options.
fn subcommand(args: &[OsString]) -> Option<(usize, &str)> {
    let mut words = args.iter().map(|word| word.to_str().unwrap_or_default()).enumerate();
    while let Some((index, word)) = words.next() {
        if TAKE_A_VALUE.contains(&word) {
            words.next();
        } else if !word.starts_with(['-', '+']) {
            return Some((index, word));
        }
    }
    None
}

pub(crate) fn is_run(args: &[OsString]) -> bool {
    matches!(subcommand(args), Some((_, "run" | "r")))
}

/// `cargo run` gives its program everything from the first word that is no option, as if after `--`.
fn set_off_programs_arguments(args: &mut Vec<OsString>) {
    let Some((mut index, "run" | "r")) = subcommand(args) else { return };
    while let Some(word) = args.get(index + 1).map(|word| word.to_string_lossy()).filter(|word| word != "--")
    {
        index += 1;
        if !word.starts_with('-') {
            return args.insert(index, "--".into());
        }
        let last_of_cluster = word.trim_start_matches('-').trim_start_matches(['q', 'r', 'v']);
        let takes_a_value = [&TAKE_A_VALUE[..], &OF_RUN_TAKE_A_VALUE].concat().contains(&&*word)
            || matches!(last_of_cluster, "p" | "F" | "j" | "m")
            || word.ends_with("-dir") && !word.contains('=');
        index += usize::from(takes_a_value);
    }
}

fn compiles(args: &[OsString]) -> bool {
    let Some((_, name)) = subcommand(args) else { return false };
    let only_packs = name == "package" && own_words(args).any(|word| matches!(word, "--no-verify" | "-l"));
    (BUILT_IN.contains(&in_full(name)) || matches!(name, "clippy" | "nextest"))
        && !only_packs
        && !only_asks(args, name)
}

fn only_asks(args: &[OsString], command: &str) -> bool {
    // To `install` it says which version to build.
    let asks_version = |word| word == "--version" && command != "install";
    own_words(args).any(|word| matches!(word, "-h" | "--help" | "-V" | "--list") || asks_version(word))
}

fn in_full(command: &str) -> &str {
    SHORT_NAMES.iter().find(|(short, _)| *short == command).map_or(command, |(_, full)| full)
}

/// The words that are cargo's, not those of the program it runs.
pub(super) fn own_words(args: &[OsString]) -> impl Iterator<Item = &str> {
    args.iter().filter_map(|word| word.to_str()).take_while(|word| *word != "--")
}

/// Each value that is given for the option.
pub(super) fn options<'a>(args: &'a [OsString], name: &'a str) -> impl Iterator<Item = &'a str> {
    let mut words = own_words(args);
    std::iter::from_fn(move || {
        loop {
            match words.next()?.strip_prefix(name) {
                Some("") => return words.next(),
                Some(joined) if joined.starts_with('=') => return Some(&joined[1..]),
                Some(joined) if !name.starts_with("--") => return Some(joined),
                _ => {}
            }
        }
    })
}

fn sets_jobs(word: &str) -> bool {
    // In a cluster such as `-rj1`, a flag that takes a value would take the `j` too.
    let is_switch = |sign: char| sign.is_ascii_alphabetic() && !"pFZCfm".contains(sign);
    let is_count =
        |count: &str| !count.contains(char::is_alphabetic) || count.starts_with('$') || count == "default";
    let cluster = word.strip_prefix('-').and_then(|flags| flags.split_once('j'));
    cluster.is_some_and(|(before, count)| before.chars().all(is_switch) && is_count(count))
        || matches!(word.split('=').next(), Some("--jobs" | "--build-jobs"))
        || word.contains("build.jobs")
        || word.starts_with("CARGO_BUILD_JOBS=")
}
