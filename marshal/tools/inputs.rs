//! The inputs that a command has without declaring them: its programs, its toolchain and their settings.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::cargo::CargoInvocation;
use super::npm::package::Manager;
use super::shell;
use crate::model::Digest;
use crate::process::{Invocation, child, lookup, script};
use crate::sys::files::with_tilde;
use crate::sys::git::within_worktree;
use crate::sys::lineage::is_marshals;

/// Variables that begin with one of these tell cargo, a compiler or a test runner what to do.
const SETTING_PREFIXES: [&str; 17] = [
    "CARGO_ALIAS_",
    "CARGO_BUILD_",
    "CARGO_ENCODED_",
    "CARGO_PROFILE_",
    "CARGO_RESOLVER_",
    "CARGO_TARGET_",
    "CARGO_UNSTABLE_",
    "CC_",
    "CFLAGS",
    "CLIPPY_",
    "CXX",
    "NEXTEST_",
    "PKG_CONFIG",
    "RUSTC",
    "RUSTDOC",
    "RUSTFLAGS",
    "RUST_TEST_",
];
const SETTINGS: [&str; 13] = [
    "AR",
    "CARGO_INCREMENTAL",
    "CC",
    "CPPFLAGS",
    "GOARCH",
    "GOFLAGS",
    "GOOS",
    "LDFLAGS",
    "MACOSX_DEPLOYMENT_TARGET",
    "NODE_ENV",
    "NODE_OPTIONS",
    "PYTHONPATH",
    "RUSTFMT",
];
/// These only affect speed, and marshal sets the wrapper for the commands inside a step.
const SPEED_SETTINGS: [&str; 2] = ["CARGO_BUILD_JOBS", "CARGO_BUILD_RUSTC_WRAPPER"];
/// Rustup gives these programs one file for all toolchains, so the file does not show which one runs.
const RUST_PROGRAMS: [&str; 4] = ["cargo", "rustc", "rustdoc", "rustfmt"];

/// A hash of each input, under the name by which a message calls it. One that does not exist is left out.
pub(crate) type InputHashes = BTreeMap<String, Digest>;

/// Hashes the inputs of commands. It asks each compiler for its version only once.
#[derive(Default)]
pub(crate) struct ToolInputs {
    compiler_versions: HashMap<String, Option<Digest>>,
}

/// Returns whether the variable is a setting of the common build tools.
pub(crate) fn is_setting(name: &str) -> bool {
    let has_prefix = SETTING_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    (has_prefix || SETTINGS.contains(&name)) && !SPEED_SETTINGS.contains(&name)
}

impl ToolInputs {
    /// Hashes what belongs to the machine: the programs on `PATH`, the toolchain and cargo's config.
    pub(crate) fn installed(&mut self, invocation: &Invocation) -> InputHashes {
        let programs = program_names(invocation);
        let mut hashes = InputHashes::new();
        let path = invocation.variable("PATH");
        for name in programs.iter().filter(|name| !is_in_project(name)) {
            let mut files = lookup::candidates(name.as_ref(), path.as_deref(), invocation.folder())
                .filter(|file| lookup::is_executable(file))
                .filter_map(|file| file.canonicalize().ok());
            // A shim only leads to the next program of its name.
            let hash = files.find(|file| !is_marshals(file)).and_then(|file| program_hash(&file));
            hashes.extend(hash.map(|hash| (name.clone(), hash)));
        }
        for command in cargo_commands(invocation, &programs) {
            if let Some(version) = self.compiler_version(&command) {
                let entry = hashes.entry("the Rust toolchain".to_owned()).or_default();
                *entry = Digest::from_parts([entry.as_bytes(), version.as_bytes()]);
            }
            hashes.extend(command.config_files().iter().filter_map(|file| file_hash(file)));
        }
        hashes
    }

    fn compiler_version(&mut self, cargo: &CargoInvocation) -> Option<Digest> {
        let mut command = cargo.compiler_version_command();
        *self.compiler_versions.entry(format!("{command:?}")).or_insert_with(|| {
            Some(Digest::from_parts([child::output_of(&mut command).ok()?.stdout.as_slice()]))
        })
    }
}

/// Hashes what belongs to the project: the scripts that the command calls by a path, and the files that say
/// which versions of its dependencies it gets.
pub(crate) fn in_project(invocation: &Invocation) -> InputHashes {
    let programs = program_names(invocation);
    let folder = invocation.folder();
    // A compiled program may be one that the command itself has just built.
    let called = programs.iter().filter(|name| is_in_project(name)).map(|name| folder.join(name));
    let mut files: Vec<PathBuf> = called.filter(|file| is_script(file)).collect();
    for command in cargo_commands(invocation, &programs) {
        let start = command.invocation().folder().join(command.manifest_path().unwrap_or_default());
        for above in within_worktree(&start) {
            files.extend(["Cargo.toml", "Cargo.lock"].map(|name| above.join(name)));
        }
    }
    if programs.contains("node") {
        for above in within_worktree(folder) {
            files.extend(
                Manager::ALL.iter().flat_map(|manager| manager.lock_files()).map(|name| above.join(name)),
            );
        }
    }
    files.iter().filter_map(|file| file_hash(file)).collect()
}

/// Returns the command's own program, and those that its scripts call.
fn program_names(invocation: &Invocation) -> BTreeSet<String> {
    let mut names = BTreeSet::from([invocation.program.to_string_lossy().into_owned()]);
    for text in &invocation.scripts {
        let interpreter = script::interpreter(text).unwrap_or_default();
        names.extend(interpreter.into_iter().map(str::to_owned));
        if script::is_shell_text(text) {
            let is_program = |word: &String| !word.contains('=') && !matches!(word.as_str(), "exec" | "env");
            names.extend(
                shell::possible_commands(text)
                    .into_iter()
                    .filter_map(|words| words.into_iter().find(is_program)),
            );
        }
    }
    if names.contains("npx") || Manager::ALL.iter().any(|manager| names.contains(manager.program())) {
        names.insert("node".to_owned());
    }
    names
}

/// Returns the cargo commands that the command runs. Another of the toolchain's programs counts as one.
fn cargo_commands(invocation: &Invocation, programs: &BTreeSet<String>) -> Vec<CargoInvocation> {
    let command = CargoInvocation::new(invocation.clone());
    let mut commands = command.nested_commands();
    let is_rusts = |name: &String| RUST_PROGRAMS.iter().any(|program| Path::new(name).ends_with(program));
    if programs.iter().any(is_rusts) {
        commands.push(command);
    }
    commands
}

fn is_in_project(program: &str) -> bool {
    lookup::has_folder(OsStr::new(program)) && Path::new(program).is_relative()
}

fn is_script(file: &Path) -> bool {
    let mut start = [0; 2];
    file.is_file()
        && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"#!"
}

/// A compiled program may be too large to read for every check, so its size and time stand for its content.
fn program_hash(file: &Path) -> Option<Digest> {
    let path = file.as_os_str().as_encoded_bytes();
    if is_script(file) {
        return Some(Digest::from_parts([path, file_hash(file)?.1.as_bytes()]));
    }
    let metadata = file.metadata().ok()?;
    let numbers = [metadata.size().cast_signed(), metadata.mtime(), metadata.mtime_nsec()];
    Some(Digest::from_parts([path, numbers.map(i64::to_le_bytes).as_flattened()]))
}

fn file_hash(file: &Path) -> Option<(String, Digest)> {
    let real = file.canonicalize().ok().filter(|real| real.is_file())?;
    let hash = blake3::Hasher::new().update_reader(File::open(&real).ok()?).ok()?.finalize();
    Some((with_tilde(&real), hash.into()))
}
