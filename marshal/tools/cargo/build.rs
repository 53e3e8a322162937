//! What a warm start needs to know about a cargo command that compiles a workspace's dependencies.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use uuid::Uuid;

use super::args::Flag;
use super::build_dir;
use super::config::{Patches, cargo_home};
use super::invocation::CargoInvocation;
use crate::sys::cargo::real_path;
use crate::sys::git::within_worktree;

/// Marshal's folder inside a profile's folder, so that `cargo clean` removes it with the rest.
const MARSHAL_FOLDER: &str = ".marshal";
/// The options whose values choose what is built, in the order in which a marker's name hashes them.
const SELECTING_OPTIONS: [&str; 4] = ["-p", "--package", "--exclude", "--target"];

/// A cargo command that is safe to try out with a compiler that always fails.
pub(crate) struct CargoBuild<'a> {
    pub(crate) command: &'a CargoInvocation,
    subcommand: &'a str,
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
    /// Returns `None` for a command that might change files or run tests even though every compile fails,
    /// and for one whose local packages the lock file does not show.
    pub(crate) fn new(command: &'a CargoInvocation) -> Option<Self> {
        let subcommand = command.subcommand()?;
        let depth = match subcommand {
            "check" | "clippy" | "doc" => CompileDepth::Check,
            "build" | "run" | "test" | "bench" | "rustc" => CompileDepth::Build,
            "nextest" if matches!(command.subcommand_args().first(), Some(&("run" | "r"))) => {
                CompileDepth::Build
            }
            _ => return None,
        };
        let acts_without_compiling = command.args.has(Flag::Fix) || command.args.has(Flag::PrebuiltTests);
        if acts_without_compiling || command.config().overrides_paths {
            return None;
        }
        Some(Self { command, subcommand, depth })
    }

    /// Returns the name of the profile's folder.
    pub(crate) fn profile(&self) -> &str {
        let flag = if self.subcommand == "nextest" { Flag::CargoProfile } else { Flag::Profile };
        let is_release = self.subcommand == "bench" || self.command.args.has(Flag::Release);
        match self.command.args.value(flag) {
            Some("dev" | "test") => "debug",
            Some("bench") => "release",
            Some(name) if !name.contains(['/', '.']) => name,
            _ if is_release => "release",
            _ => "debug",
        }
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &str> {
        self.command.args.values(Flag::Target)
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.command.args.has(Flag::Quiet)
            || self.command.invocation().variable("CARGO_TERM_QUIET").is_some_and(|value| value == "true")
    }

    pub(crate) fn colour(&self) -> Option<&str> {
        self.command.args.value(Flag::Color)
    }

    pub(crate) fn cargo_home(&self) -> Option<PathBuf> {
        cargo_home(self.command.invocation())
    }

    /// Returns the packages that a `[patch]` table replaces, in the workspace's manifest or in cargo's
    /// config.
    pub(crate) fn patched_packages(&self, workspace: &Path) -> BTreeSet<String> {
        let text = std::fs::read_to_string(workspace.join("Cargo.toml")).unwrap_or_default();
        let Manifest { patch } = toml::from_str(&text).unwrap_or_default();
        patch.packages().chain(self.command.config().patched_packages.iter().cloned()).collect()
    }

    /// Returns the folder for marshal's own files, relative to the build folder.
    pub(crate) fn marshal_folder(&self) -> PathBuf {
        Path::new(self.profile()).join(MARSHAL_FOLDER)
    }

    /// Returns the file whose presence says that a command like this one has had its warm start. The path is
    /// relative to the build folder, and its name hashes all that may call for many more dependencies.
    pub(crate) fn marker_file(&self) -> PathBuf {
        let args = &self.command.args;
        let search_start = self.workspace_search_start().to_string_lossy().into_owned();
        let mut words = vec![search_start.as_str()];
        if let Some(toolchain) = args.toolchain() {
            words.push(toolchain);
        }
        for option in args.options() {
            if matches!(option.flag, Flag::Workspace | Flag::AllTargets | Flag::AllFeatures) {
                words.push(option.spelling);
            }
        }
        for spelling in SELECTING_OPTIONS {
            let given = args.options().iter().filter(|option| option.spelling == spelling);
            words.extend(given.filter_map(|option| option.value.as_deref()));
        }
        let digest = Uuid::new_v5(&Uuid::NAMESPACE_OID, words.join("\0").as_bytes());
        self.marshal_folder().join(format!("{}-{}", self.subcommand, digest.simple()))
    }

    /// Returns the default build folder for each folder that could be the workspace's root. Asking cargo
    /// which one is the root would cost far more than looking in all of them.
    pub(crate) fn possible_default_build_dirs(&self) -> Vec<PathBuf> {
        within_worktree(&self.workspace_search_start()).map(build_dir::default_in).collect()
    }

    /// Returns the real path from which cargo looks upward for its workspace.
    pub(crate) fn workspace_search_start(&self) -> PathBuf {
        real_path(&self.command.invocation().folder().join(self.command.manifest_path().unwrap_or_default()))
    }

    /// Returns the same command, changed to build only into `scratch` whatever its options and config say.
    pub(crate) fn redirected(&self, scratch: &Path) -> Command {
        let path = serde_json::Value::from(scratch.to_string_lossy());
        let settings = ["target-dir", "build-dir"].map(|key| format!("--config=build.{key}={path}"));
        let mut command = Command::new(&self.command.invocation().program);
        command.env("CARGO_TARGET_DIR", scratch).env("CARGO_BUILD_BUILD_DIR", scratch);
        let words = self.command.args.words();
        let mut copied_up_to = 0;
        for option in self.command.args.options() {
            match option.flag {
                Flag::TargetDir => command.args(&words[copied_up_to..option.words.start]),
                // A `--config` wins over the variables, and only a later one wins over it.
                Flag::Config => command.args(&words[copied_up_to..option.words.end]).args(&settings),
                _ => continue,
            };
            copied_up_to = option.words.end;
        }
        command.args(&words[copied_up_to..]);
        command
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;

    use super::*;
    use crate::process::Invocation;

    fn command(line: &str) -> CargoInvocation {
        CargoInvocation::new(Invocation::new(line.split(' ').map(OsString::from).collect(), Path::new("/")))
    }

    #[test]
    fn the_marker_files_name_is_stable() {
        let command = command("cargo +beta test -r --target t --package b --all -pa --locked");
        let digest = Uuid::new_v5(&Uuid::NAMESPACE_OID, b"/\0+beta\0--all\0a\0b\0t");
        let expected = format!("release/.marshal/test-{}", digest.simple());
        assert_eq!(CargoBuild::new(&command).unwrap().marker_file(), Path::new(&expected));
    }

    #[test]
    fn redirecting_overrules_cargos_options_and_leaves_the_programs() {
        let command = command("cargo run --target-dir a --config b=1 -q app --target-dir c");
        let redirected = CargoBuild::new(&command).unwrap().redirected(Path::new("/s"));
        let args: Vec<_> = redirected.get_args().map(|arg| arg.to_str().unwrap()).collect();
        let settings = r#"--config=build.target-dir="/s" --config=build.build-dir="/s""#;
        assert_eq!(args.join(" "), format!("run --config b=1 {settings} -q app --target-dir c"));
    }
}
