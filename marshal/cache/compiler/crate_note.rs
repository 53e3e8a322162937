//! What a compiled crate tells the crates that are built on it.
//!
//! Cargo names only a crate's direct dependencies to the compiler. A note beside each gives the rest.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::call::RustcCall;
use super::sources::SourceFacts;
use crate::cache::folders::Folders;
use crate::cache::memo::{self, Memo};

/// The packages of common macros that read nothing but their input and cargo's `CARGO_PKG_*` variables.
const KNOWN_MACROS: [&str; 27] = [
    "async-stream-impl",
    "async-trait",
    "bytemuck_derive",
    "clap_derive",
    "derive_more-impl",
    "displaydoc",
    "futures-macro",
    "indoc",
    "miette-derive",
    "num-derive",
    "phf_macros",
    "pin-project-internal",
    "prost-derive",
    "ref-cast-impl",
    "rustversion",
    "schemars_derive",
    "serde_derive",
    "serde_repr",
    "strum_macros",
    "thiserror-impl",
    "tokio-macros",
    "tracing-attributes",
    "yoke-derive",
    "zerocopy-derive",
    "zerofrom-derive",
    "zeroize_derive",
    "zerovec-derive",
];

/// What is known about all the crates that one crate can reach.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Reachable {
    /// The macros that may read files or variables without telling the compiler. A crate can use any that it can
    /// reach, since one may be re-exported.
    pub(super) unknown_macros: BTreeSet<PathBuf>,
    /// The variables that one of those crates may expand to, as `SourceFacts` explains.
    pub(super) kept_variables: BTreeSet<String>,
    /// Whether one of those crates was compiled without marshal, so that the fields above may lack something.
    pub(super) is_incomplete: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CrateNote {
    /// The crates that are loaded along with this one. A macro has none, since it is already linked.
    dependencies: Vec<PathBuf>,
    kind: CrateKind,
    reachable: Reachable,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum CrateKind {
    Library,
    KnownMacro,
    UnknownMacro,
}

impl Memo for CrateNote {
    const TOPIC: &str = "crate";
}

impl Reachable {
    pub(super) fn from_call(call: &RustcCall, folders: &Folders) -> Self {
        let mut all = Self::default();
        for dependency in call.dependencies() {
            let Some(note) = memo::recall::<CrateNote>(folders, dependency) else {
                all.is_incomplete = true;
                continue;
            };
            if note.kind == CrateKind::UnknownMacro {
                all.unknown_macros.insert(dependency.to_owned());
            }
            all.unknown_macros.extend(note.reachable.unknown_macros);
            all.kept_variables.extend(note.reachable.kept_variables);
            all.is_incomplete |= note.reachable.is_incomplete;
        }
        all
    }

    /// Whether the compile has to be watched, to learn what it reads.
    pub(super) fn needs_watching(&self) -> bool {
        self.is_incomplete || !self.unknown_macros.is_empty()
    }
}

impl CrateNote {
    pub(super) fn new(
        call: &RustcCall,
        mut reachable: Reachable,
        sources: &SourceFacts,
        folders: &Folders,
    ) -> Self {
        reachable.kept_variables.extend(sources.kept_variables.iter().cloned());
        if !call.is_macro() {
            let dependencies = call.dependencies().map(Path::to_owned).collect();
            return Self { dependencies, kind: CrateKind::Library, reachable };
        }
        let is_known = call.source.starts_with(folders.cargo_home.join("registry"))
            && std::env::var("CARGO_PKG_NAME").is_ok_and(|package| KNOWN_MACROS.contains(&package.as_str()));
        Self {
            dependencies: Vec::new(),
            kind: if is_known { CrateKind::KnownMacro } else { CrateKind::UnknownMacro },
            // The macros that a macro was built with have done their work.
            reachable: Reachable { kept_variables: reachable.kept_variables, ..Reachable::default() },
        }
    }

    /// Leaves the note beside one of the crate's outputs, unless nothing can be built on that.
    pub(super) fn attach_to(&self, output: &Path, folders: &Folders) {
        if output.extension().is_some() {
            memo::remember(folders, output, self.clone());
        }
    }
}

/// Returns every compiled crate that the compiler may load for this call.
pub(super) fn crates_below(call: &RustcCall, folders: &Folders) -> io::Result<BTreeSet<PathBuf>> {
    let mut found = BTreeSet::new();
    let mut pending: Vec<PathBuf> = call.dependencies().map(Path::to_owned).collect();
    while let Some(library) = pending.pop() {
        if found.insert(library.clone()) {
            let missing = || io::Error::other(format!("{} was compiled without marshal", library.display()));
            pending.extend(memo::recall::<CrateNote>(folders, &library).ok_or_else(missing)?.dependencies);
        }
    }
    Ok(found)
}
