//! The kinds of thing that a unit's result can depend on.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::cache::folders::{Folders, PortableText};
use crate::cache::miss::Miss;
use crate::process::environment;

/// These say how many jobs a build may run, which differs from one run to the next.
pub(super) const JOB_VARIABLES: [&str; 6] =
    ["CARGO_BUILD_JOBS", "CARGO_MAKEFLAGS", "MAKEFLAGS", "MAKELEVEL", "MFLAGS", "NUM_JOBS"];
/// The starts of the names of variables that describe a terminal or a run. They count only if they are seen to be read.
const RUN_VARIABLES: [&str; 18] = [
    "AI_AGENT",
    "CARGO_TERM_",
    "CLAUDE",
    "CLICOLOR",
    "CODEX_",
    "COLORTERM",
    "COLUMNS",
    "FORCE_COLOR",
    "LINES",
    "MARSHAL_",
    "NO_COLOR",
    "RUSTUP_TOOLCHAIN_SOURCE",
    "RUST_RECURSION_COUNT",
    "SANDBOX_RUNTIME",
    "SSH_AUTH_SOCK",
    "TERMINFO",
    "TERM_",
    "VSCODE_",
];

/// One thing that a unit's result depends on.
///
/// Inputs are compared in this order. A unit's own come first, because they give the best reason for a miss.
/// The largest come last, because an edit is found to differ before they have to be read.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Input {
    /// What is at a path: a file's content, a folder, or nothing.
    File(PortableText),
    /// The names in a folder.
    Listing(PortableText),
    /// What a search for this relative path would find in the folders above the checkout.
    Above(String),
    /// A variable that the unit is known to read.
    Variable(String),
    /// A variable that the unit may have read, without any part that differs from one terminal to the next.
    Ambient(String),
    /// A program, which is found on `PATH` unless it has a folder.
    Program(PortableText),
    /// The form in which cargo asks for warnings.
    MessageFormat,
    /// A library's metadata, a macro or a build script.
    Library(PortableText),
    /// The native libraries and object files in a folder.
    LinkFolder(PortableText),
    /// A library's code, which only a link takes in.
    Archive(PortableText),
    /// The crate's code once its macros have run. Reading it takes a part of a compile, so only a crate whose macros
    /// may have used something besides the other inputs has this one.
    Expansion,
}

/// All that one unit depended on.
#[derive(Default)]
pub(crate) struct UnitInputs {
    pub(crate) named: BTreeSet<Input>,
    /// Whether the unit may have read any variable, so that one which is newly set counts too.
    pub(crate) has_whole_environment: bool,
    /// Whether the unit may have used its worktree's path in a way that leaves no trace in its output.
    pub(crate) uses_worktree_path: bool,
}

impl Input {
    /// Whether the input is made by a compiler, and may be read a while after the unit has ended.
    pub(crate) fn is_built(&self) -> bool {
        matches!(self, Self::Library(_) | Self::LinkFolder(_) | Self::Archive(_) | Self::Expansion)
    }

    /// Returns the reason for a miss when this input differs.
    pub(crate) fn miss(&self, folders: &Folders) -> Miss {
        match self {
            Self::File(_) | Self::Listing(_) | Self::Above(_) | Self::LinkFolder(_) => {
                Miss::File(self.shown(folders))
            }
            Self::Variable(_) | Self::Ambient(_) => Miss::Variable(self.shown(folders)),
            Self::Program(_) => Miss::Program(self.shown(folders)),
            Self::MessageFormat => Miss::MessageFormat,
            Self::Expansion => Miss::MacroOutput,
            Self::Library(_) | Self::Archive(_) => Miss::Dependency(self.shown(folders)),
        }
    }

    pub(crate) fn shown(&self, folders: &Folders) -> String {
        match self {
            Self::File(path) | Self::Listing(path) | Self::LinkFolder(path) | Self::Program(path) => {
                folders.shown(folders.local(path))
            }
            Self::Above(path) => format!("../{path}"),
            Self::Variable(name) | Self::Ambient(name) => name.clone(),
            Self::MessageFormat => "--message-format".to_owned(),
            Self::Expansion => "the output of its macros".to_owned(),
            Self::Library(path) | Self::Archive(path) => crate_name_of(path.as_str().as_ref()),
        }
    }
}

impl UnitInputs {
    /// Adds the input that `kind` makes of a path.
    pub(crate) fn add(
        &mut self,
        kind: fn(PortableText) -> Input,
        path: &Path,
        folders: &Folders,
    ) -> Result<(), Miss> {
        let path = folders.as_cargo_spells(path);
        let text =
            path.to_str().ok_or_else(|| Miss::NotStored(format!("{} is not UTF-8", path.display())))?;
        self.named.insert(kind(folders.portable(text)));
        Ok(())
    }

    pub(crate) fn add_variables<'n>(&mut self, names: impl IntoIterator<Item = &'n str>) {
        self.named.extend(names.into_iter().map(|name| Input::Variable(name.to_owned())));
    }

    pub(crate) fn add_whole_environment(&mut self) {
        self.has_whole_environment = true;
        self.named.extend(whole_environment().into_keys().map(Input::Ambient));
    }
}

/// Returns each variable that is set and could change a result.
pub(super) fn whole_environment() -> BTreeMap<String, String> {
    let as_text = |text: OsString| text.into_string().unwrap_or_else(|bytes| format!("{bytes:?}"));
    let all =
        environment::lasting_variables().into_iter().map(|(name, value)| (as_text(name), as_text(value)));
    let matters = |name: &str| {
        name != "TERM"
            && !JOB_VARIABLES.contains(&name)
            && !RUN_VARIABLES.iter().any(|start| name.starts_with(start))
    };
    let mut variables: BTreeMap<String, String> = all.filter(|(name, _)| matters(name)).collect();
    if let Some(path) = variables.get_mut("PATH") {
        // A shim leads to the real program, and a folder that is listed again changes no search.
        let mut seen = BTreeSet::new();
        *path = Vec::from_iter(
            path.split(':').filter(|folder| !folder.ends_with("/marshal/bin") && seen.insert(*folder)),
        )
        .join(":");
    }
    variables
}

/// Returns `serde` for a library such as `deps/libserde-0123456789abcdef.rlib`.
pub(crate) fn crate_name_of(library: &Path) -> String {
    let stem = library.file_stem().unwrap_or_default().to_string_lossy();
    let name = stem.strip_prefix("lib").unwrap_or(&stem);
    crate::tools::cargo::build_dir::name_and_hash(name).map_or(name, |(name, _)| name).to_owned()
}
