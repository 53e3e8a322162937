//! A cargo command that compiles a workspace's dependencies into its build folder.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use uuid::Uuid;

use super::command::{CargoCommand, options, own_words};
use super::config::{Patches, cargo_home};
use crate::process::Invocation;
use crate::sys::cargo::real_path;
use crate::sys::git::within_worktree;

/// Marshal's own folder within that of a profile, which `cargo clean` removes with it.
const OWN_FOLDER: &str = ".marshal";
/// With one of these, a command may change files or run tests although nothing compiles.
const ACTS_WITHOUT_COMPILING: [&str; 3] = ["--fix", "--archive-file", "--binaries-metadata"];
/// Each may call for many more dependencies than the same command without it.
const WIDENING: [&str; 4] = ["--workspace", "--all", "--all-targets", "--all-features"];
const CHOOSING: [&str; 4] = ["-p", "--package", "--exclude", "--target"];

pub(crate) struct CargoBuild<'a> {
    command: CargoCommand<'a>,
    name: String,
    pub(crate) depth: CompileDepth,
}

/// How far a command compiles the dependencies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CompileDepth {
    Check,
    Build,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    patch: Patches,
}

impl<'a> CargoBuild<'a> {
    /// None for any command that might do something while every compiler fails, or whose local
    /// packages cannot be told from the lock file.
    pub(crate) fn of(invocation: &'a Invocation) -> Option<Self> {
        let command = invocation.is_cargo().then(|| CargoCommand::of(invocation))?;
        let name = command.names()?.pop()?;
        let depth = match name.as_str() {
            "check" | "clippy" | "doc" => CompileDepth::Check,
            "build" | "run" | "test" | "bench" | "rustc" => CompileDepth::Build,
            "nextest" if matches!(command.arguments().first(), Some(&("run" | "r"))) => CompileDepth::Build,
            _ => return None,
        };
        let acts = |word: &str| ACTS_WITHOUT_COMPILING.iter().any(|flag| word.starts_with(flag));
        let is_safe = !own_words(&command.args).any(acts) && !command.config.overrides_paths;
        is_safe.then_some(Self { command, name, depth })
    }

    /// The name of its profile's folder.
    pub(crate) fn profile(&self) -> &str {
        let option = if self.name == "nextest" { "--cargo-profile" } else { "--profile" };
        let is_release = self.name == "bench" || self.has_switch('r', "--release");
        match options(&self.command.args, option).last() {
            Some("dev" | "test") => "debug",
            Some("bench") => "release",
            Some(name) if !name.contains(['/', '.']) => name,
            _ if is_release => "release",
            _ => "debug",
        }
    }

    pub(crate) fn invocation(&self) -> &Invocation {
        self.command.invocation
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &str> {
        options(&self.command.args, "--target")
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.has_switch('q', "--quiet")
            || self.command.invocation.variable("CARGO_TERM_QUIET").is_some_and(|value| value == "true")
    }

    pub(crate) fn colour(&self) -> Option<&str> {
        options(&self.command.args, "--color").last()
    }

    pub(crate) fn builds_elsewhere(&self) -> bool {
        self.command.builds_elsewhere()
    }

    pub(crate) fn metadata(&self) -> Command {
        self.command.metadata()
    }

    pub(crate) fn cargo_home(&self) -> Option<PathBuf> {
        cargo_home(self.command.invocation)
    }

    pub(crate) fn patched(&self, workspace: &Path) -> BTreeSet<String> {
        let text = std::fs::read_to_string(workspace.join("Cargo.toml")).unwrap_or_default();
        let Manifest { patch } = toml::from_str(&text).unwrap_or_default();
        patch.packages().chain(self.command.config.patched.iter().cloned()).collect()
    }

    /// Relative to the build folder.
    pub(crate) fn own_folder(&self) -> PathBuf {
        Path::new(self.profile()).join(OWN_FOLDER)
    }

    /// The file that says that a command like this one has had its warm start, relative to the build folder.
    pub(crate) fn mark(&self) -> PathBuf {
        let folder = self.start().to_string_lossy().into_owned();
        let args = &self.command.args;
        let switches = own_words(args).filter(|word| word.starts_with('+') || WIDENING.contains(word));
        let chosen = CHOOSING.iter().flat_map(|name| options(args, name));
        let words: Vec<&str> = [&*folder].into_iter().chain(switches).chain(chosen).collect();
        let digest = Uuid::new_v5(&Uuid::NAMESPACE_OID, words.join("\0").as_bytes());
        self.own_folder().join(format!("{}-{}", self.name, digest.simple()))
    }

    /// Where it builds by default, whichever folder is its workspace's root. To ask cargo costs far more.
    pub(crate) fn default_folders(&self) -> Vec<PathBuf> {
        within_worktree(&self.start()).map(|folder| folder.join("target")).collect()
    }

    /// Where cargo begins to look for its workspace, however the way there is spelled.
    pub(crate) fn start(&self) -> PathBuf {
        real_path(&self.command.invocation.folder().join(self.command.manifest_path().unwrap_or_default()))
    }

    /// The same command, which can build only into `scratch`, whatever its options and config say.
    pub(crate) fn redirected(&self, scratch: &Path) -> Command {
        let path = serde_json::Value::from(scratch.to_string_lossy());
        let settings =
            ["target-dir", "build-dir"].map(|key| OsString::from(format!("--config=build.{key}={path}")));
        let mut command = Command::new(&self.command.invocation.program);
        command.env("CARGO_TARGET_DIR", scratch).env("CARGO_BUILD_BUILD_DIR", scratch);
        let mut words = self.command.args.iter();
        while let Some(word) = words.next() {
            let text = word.to_str().unwrap_or_default();
            let (option, is_whole) = text.split_once('=').map_or((text, false), |(option, _)| (option, true));
            let mut value = || if is_whole { None } else { words.next() };
            match option {
                "--target-dir" => _ = value(),
                // It wins over the variables, and only a later one wins over it.
                "--config" => _ = command.arg(word).args(value()).args(&settings),
                "--" => _ = command.arg(word).args(&mut words),
                _ => _ = command.arg(word),
            }
        }
        command
    }

    fn has_switch(&self, short: char, long: &str) -> bool {
        // In a cluster such as `-rj1`, whatever follows a flag that takes a value is that value.
        let switches = |word: &'_ str| {
            let cluster = word.strip_prefix('-').unwrap_or_default().chars();
            cluster.take_while(|sign| "qrv".contains(*sign)).any(|sign| sign == short)
        };
        own_words(&self.command.args).any(|word| word == long || switches(word))
    }
}
