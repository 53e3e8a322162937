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

/// Cargo refuses a ring of includes, and this only has to end.
const MOST_FILES: usize = 256;

#[derive(Default)]
pub(super) struct CargoConfig {
    aliases: BTreeMap<String, Vec<String>>,
    pub(super) sets_jobs: bool,
    /// It names a target folder or a build folder.
    pub(super) moves_target: bool,
    /// `build.rustc-wrapper`, as a path or a name to look for on `PATH`.
    pub(super) wrapper: Option<OsString>,
    pub(super) is_wrapper_an_option: bool,
    /// The packages that a `[patch]` names.
    pub(super) patched: BTreeSet<String>,
    /// Its `paths` put folders in the place of packages, of which the lock file shows nothing.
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

/// A `[patch]` table, of a manifest or a config file.
#[derive(Default, Deserialize)]
pub(super) struct Patches(BTreeMap<String, BTreeMap<String, Patch>>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Patch {
    Renamed { package: String },
    ByItsKey(IgnoredAny),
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
    let named = invocation.variable("CARGO_HOME").filter(|home| !home.is_empty());
    named.map(|home| invocation.folder().join(home)).or_else(|| Some(std::env::home_dir()?.join(".cargo")))
}

impl Patches {
    pub(super) fn packages(self) -> impl Iterator<Item = String> {
        self.0.into_values().flatten().map(|(key, patch)| match patch {
            Patch::Renamed { package } => package,
            Patch::ByItsKey(_) => key,
        })
    }
}

impl CargoConfig {
    /// As cargo would find it, less any `--config`. A file that cannot be read is cargo's to report.
    pub(super) fn of(invocation: &Invocation) -> Self {
        Self::seen_from(invocation.folder(), invocation)
    }

    pub(super) fn seen_from(folder: &Path, invocation: &Invocation) -> Self {
        let mut config = Self::default();
        for file in Walk::with_cargo_home(folder, cargo_home(invocation)).collect::<Vec<_>>().iter().rev() {
            config.add_file(file);
        }
        let is_set = |name: &&str| invocation.variable(name).is_some();
        config.sets_jobs |= is_set(&"CARGO_BUILD_JOBS");
        config.moves_target |=
            ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].iter().any(is_set);
        config
    }

    /// The value of a `--config`, which is a file or a line of TOML.
    pub(super) fn add_option(&mut self, value: &str, folder: &Path) {
        let file = folder.join(value);
        let before = self.wrapper.take();
        if file.is_file() {
            self.add_file(&file)
        } else {
            self.add_text(value, folder, folder)
        }
        self.is_wrapper_an_option |= self.wrapper.is_some();
        self.wrapper = self.wrapper.take().or(before);
    }

    pub(super) fn alias(&self, name: &str, invocation: &Invocation) -> Option<Vec<String>> {
        let variable = invocation.variable(&format!("CARGO_ALIAS_{}", name.to_uppercase().replace('-', "_")));
        let words = |text: &str| text.split_whitespace().map(str::to_owned).collect();
        variable.map(|text| words(&text.to_string_lossy())).or_else(|| self.aliases.get(name).cloned())
    }

    fn add_file(&mut self, file: &Path) {
        self.files_read += 1;
        if self.files_read <= MOST_FILES {
            let folder = file.parent().unwrap_or(file);
            self.add_text(
                &std::fs::read_to_string(file).unwrap_or_default(),
                folder,
                folder.parent().unwrap_or(folder),
            );
        }
    }

    /// What is added later wins. An include is relative to `folder`, and a program to `root`.
    fn add_text(&mut self, text: &str, folder: &Path, root: &Path) {
        let ConfigFile { include, alias, build, patch, paths } = toml::from_str(text).unwrap_or_default();
        for Include::Path(path) | Include::Table { path } in include {
            self.add_file(&folder.join(path));
        }
        for (name, words) in alias {
            self.aliases.insert(name, words.list.into_iter().map(|word| word.val).collect());
        }
        self.patched.extend(patch.packages());
        self.overrides_paths |= !paths.is_empty();
        self.sets_jobs |= build.jobs.is_some();
        self.moves_target |= build.target_dir.is_some() || build.build_dir.is_some();
        let named = build.rustc_wrapper.map(|program| lookup::from_folder(program.as_ref(), root));
        self.wrapper = named.or(self.wrapper.take());
    }
}
