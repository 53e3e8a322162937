//! The few settings of cargo's own config that marshal must respect.
//!
//! cargo-config2 finds the files and reads the aliases. It knows neither `include` nor `--config`, and
//! refuses `jobs = "default"`, so the files are merged here.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cargo_config2::Walk;
use cargo_config2::de::StringList;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::process::{Invocation, lookup};

/// Cargo refuses a cycle of includes, so this limit only has to make the reading end.
const MAX_FILES: usize = 256;

/// The settings of several config files, merged.
#[derive(Clone, Default)]
pub(super) struct CargoConfig {
    aliases: BTreeMap<String, Vec<String>>,
    pub(super) sets_jobs: bool,
    /// Whether a setting names a target folder or a build folder.
    pub(super) moves_build_dir: bool,
    /// The value of `build.rustc-wrapper`, as a path or as a name to look for on `PATH`.
    pub(super) wrapper: Option<OsString>,
    /// Whether `wrapper` comes from a `--config` option.
    pub(super) is_wrapper_from_option: bool,
    /// The packages that a `[patch]` table names.
    pub(super) patched_packages: BTreeSet<String>,
    /// Whether `paths` replaces packages with local folders, which the lock file does not show.
    pub(super) overrides_paths: bool,
    files_read: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfigFile {
    include: Vec<Include>,
    alias: BTreeMap<String, StringList>,
    build: BuildTable,
    patch: Patches,
    paths: Vec<IgnoredAny>,
}

/// A `[patch]` table in a manifest or a config file.
#[derive(Default, Deserialize)]
pub(super) struct Patches(BTreeMap<String, BTreeMap<String, Patch>>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Patch {
    Renamed { package: String },
    NamedByKey(IgnoredAny),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct BuildTable {
    jobs: Option<IgnoredAny>,
    target_dir: Option<IgnoredAny>,
    build_dir: Option<IgnoredAny>,
    rustc_wrapper: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Include {
    Path(PathBuf),
    Table { path: PathBuf },
}

pub(super) fn cargo_home(invocation: &Invocation) -> Option<PathBuf> {
    match invocation.variable("CARGO_HOME") {
        Some(home) if !home.is_empty() => Some(invocation.folder().join(home)),
        _ => Some(std::env::home_dir()?.join(".cargo")),
    }
}

impl Patches {
    pub(super) fn packages(self) -> impl Iterator<Item = String> {
        self.0.into_values().flatten().map(|(key, patch)| match patch {
            Patch::Renamed { package } => package,
            Patch::NamedByKey(_) => key,
        })
    }
}

impl CargoConfig {
    /// Reads the files that cargo would find from `folder`, and the command's environment. A file that cannot
    /// be read is skipped, because cargo will report it.
    pub(super) fn load(folder: &Path, invocation: &Invocation) -> Self {
        let mut config = Self::default();
        let nearest_first: Vec<PathBuf> = Walk::with_cargo_home(folder, cargo_home(invocation)).collect();
        for file in nearest_first.iter().rev() {
            config.merge_file(file);
        }
        let is_set = |name: &str| invocation.variable(name).is_some();
        config.sets_jobs |= is_set("CARGO_BUILD_JOBS");
        config.moves_build_dir |=
            ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].into_iter().any(is_set);
        config
    }

    /// Applies the value of a `--config` option, which is a file's path or a line of TOML.
    pub(super) fn merge_option(&mut self, value: &str, folder: &Path) {
        let file = folder.join(value);
        let earlier_wrapper = self.wrapper.take();
        if file.is_file() {
            self.merge_file(&file);
        } else {
            self.merge_text(value, folder, folder);
        }
        match self.wrapper {
            Some(_) => self.is_wrapper_from_option = true,
            None => self.wrapper = earlier_wrapper,
        }
    }

    /// Returns the words that the alias `name` stands for. A variable wins over the files.
    pub(super) fn alias(&self, name: &str, invocation: &Invocation) -> Option<Vec<String>> {
        match invocation.variable(&format!("CARGO_ALIAS_{}", name.to_uppercase().replace('-', "_"))) {
            Some(text) => Some(text.to_string_lossy().split_whitespace().map(str::to_owned).collect()),
            None => self.aliases.get(name).cloned(),
        }
    }

    fn merge_file(&mut self, file: &Path) {
        self.files_read += 1;
        if self.files_read > MAX_FILES {
            return;
        }
        let text = std::fs::read_to_string(file).unwrap_or_default();
        let folder = file.parent().unwrap_or(file);
        self.merge_text(&text, folder, folder.parent().unwrap_or(folder));
    }

    /// Settings that are merged later win. Cargo resolves includes and programs from different folders.
    fn merge_text(&mut self, text: &str, include_base: &Path, program_base: &Path) {
        let ConfigFile { include, alias, build, patch, paths } = toml::from_str(text).unwrap_or_default();
        for Include::Path(path) | Include::Table { path } in include {
            self.merge_file(&include_base.join(path));
        }
        for (name, words) in alias {
            self.aliases.insert(name, words.list.into_iter().map(|word| word.val).collect());
        }
        self.patched_packages.extend(patch.packages());
        self.overrides_paths |= !paths.is_empty();
        self.sets_jobs |= build.jobs.is_some();
        self.moves_build_dir |= build.target_dir.is_some() || build.build_dir.is_some();
        if let Some(program) = build.rustc_wrapper {
            self.wrapper = Some(lookup::from_folder(program.as_ref(), program_base));
        }
    }
}
