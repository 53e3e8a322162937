//! The few settings of cargo's own config that marshal must respect.
//!
//! cargo-config2 finds the files and reads the aliases. It knows neither `include` nor `--config`, and
//! refuses `jobs = "default"`, so the files are merged here.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use cargo_config2::Walk;
use cargo_config2::de::StringList;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::process::{Invocation, lookup};

/// Cargo refuses a cycle of includes, so this limit only has to make the reading end.
const MAX_FILES: usize = 256;
/// The variables that move a build out of `target`.
const FOLDER_VARIABLES: [&str; 3] = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];

/// The settings of several config files, merged.
#[derive(Clone, Default)]
pub(super) struct CargoConfig {
    aliases: BTreeMap<String, Vec<String>>,
    pub(super) sets_jobs: bool,
    /// Whether a setting names a target folder or a build folder.
    pub(super) moves_build_dir: bool,
    /// The folders that the files name, by their keys. A template in one is not expanded.
    build_folders: BTreeMap<&'static str, PathBuf>,
    /// The value of `build.rustc-wrapper`, as a path or as a name to look for on `PATH`.
    pub(super) wrapper: Option<OsString>,
    /// Whether `wrapper` comes from a `--config` option.
    pub(super) is_wrapper_from_option: bool,
    /// The value of `build.rustc`, in the same form as `wrapper`.
    pub(super) compiler: Option<OsString>,
    /// Whether some part could not be read, and so may name a wrapper that `wrapper` lacks.
    pub(super) is_unreadable: bool,
    /// The files that were looked for, with their includes.
    pub(super) files: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Include {
    Path(PathBuf),
    Table { path: PathBuf },
}

/// Whether this process's environment applies to a workspace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Variables {
    Obey,
    Ignore,
}

/// Returns the target and build folders that cargo's settings name for the workspace at `root`, without running cargo.
pub(crate) fn build_folders(root: &Path, variables: Variables) -> Vec<PathBuf> {
    let config = CargoConfig::load(root, &Invocation::new(Vec::new(), root));
    let mut folders: Vec<PathBuf> = config.build_folders.into_values().collect();
    if variables == Variables::Obey {
        let values = FOLDER_VARIABLES.iter().filter_map(std::env::var_os);
        folders.extend(values.map(|folder| root.join(folder)));
    }
    folders
}

pub(super) fn cargo_home(invocation: &Invocation) -> Option<PathBuf> {
    match invocation.variable("CARGO_HOME") {
        Some(home) if !home.is_empty() => Some(invocation.folder().join(home)),
        _ => Some(std::env::home_dir()?.join(".cargo")),
    }
}

impl CargoConfig {
    /// Reads the files that cargo would find from `folder`, and the command's environment.
    pub(super) fn load(folder: &Path, invocation: &Invocation) -> Self {
        let mut config = Self::default();
        let nearest_first: Vec<PathBuf> = Walk::with_cargo_home(folder, cargo_home(invocation)).collect();
        for file in nearest_first.iter().rev() {
            config.merge_file(file);
        }
        let is_set = |name: &str| invocation.variable(name).is_some();
        config.sets_jobs |= is_set("CARGO_BUILD_JOBS");
        config.moves_build_dir |= FOLDER_VARIABLES.into_iter().any(is_set);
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
        if self.files.len() == MAX_FILES {
            return self.assume_the_worst();
        }
        self.files.push(file.to_owned());
        let folder = file.parent().unwrap_or(file);
        match std::fs::read_to_string(file) {
            Ok(text) => self.merge_text(&text, folder, folder.parent().unwrap_or(folder)),
            // An include may be optional.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(_) => self.assume_the_worst(),
        }
    }

    /// Settings that are merged later win. Cargo resolves includes and programs from different folders.
    ///
    /// Cargo looks at a key only when it needs it, so it tolerates one of a type that it does not expect.
    /// Each key is therefore read by itself here too.
    fn merge_text(&mut self, text: &str, include_base: &Path, program_base: &Path) {
        let Ok(file) = text.parse::<Table>() else { return self.assume_the_worst() };
        for Include::Path(path) | Include::Table { path } in self.read::<Vec<Include>>(file.get("include")) {
            self.merge_file(&include_base.join(path));
        }
        for (name, value) in file.get("alias").and_then(Value::as_table).into_iter().flatten() {
            if let Ok(StringList { list, .. }) = value.clone().try_into() {
                self.aliases.insert(name.clone(), list.into_iter().map(|word| word.val).collect());
            }
        }

        let build = |key: &str| file.get("build")?.get(key);
        self.sets_jobs |= build("jobs").is_some();
        for key in ["target-dir", "build-dir"] {
            self.moves_build_dir |= build(key).is_some();
            if let Some(folder) = build(key).and_then(Value::as_str) {
                self.build_folders.insert(key, program_base.join(folder));
            }
        }
        let mut program = |key| {
            let name = self.read::<Option<String>>(build(key))?;
            Some(lookup::from_folder(name.as_ref(), program_base))
        };
        let (wrapper, compiler) = (program("rustc-wrapper"), program("rustc"));
        self.wrapper = wrapper.or(self.wrapper.take());
        self.compiler = compiler.or(self.compiler.take());
    }

    /// Converts the value of a key that matters to marshal. A key that is absent gives the default.
    fn read<T: Default + DeserializeOwned>(&mut self, value: Option<&Value>) -> T {
        let converted = value.map_or(Ok(T::default()), |value| value.clone().try_into());
        converted.inspect_err(|_| self.assume_the_worst()).unwrap_or_default()
    }

    /// Takes a config that cannot be read to have every setting that marshal must not overrule.
    fn assume_the_worst(&mut self) {
        self.is_unreadable = true;
        self.sets_jobs = true;
        self.moves_build_dir = true;
    }
}
