//! Reads a workspace's `Cargo.lock`.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;

#[derive(Default, Deserialize)]
pub(crate) struct LockFile {
    #[serde(rename = "package")]
    packages: Vec<LockedPackage>,
}

#[derive(Deserialize)]
struct LockedPackage {
    name: String,
    source: Option<String>,
    /// Each entry is a name, which a version and a source may follow.
    #[serde(default)]
    dependencies: Vec<String>,
}

impl LockFile {
    /// Returns `None` if the file is missing or cannot be parsed.
    pub(crate) fn read(workspace: &Path) -> Option<Self> {
        toml::from_str(&std::fs::read_to_string(workspace.join("Cargo.lock")).ok()?).ok()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.packages.iter().map(|package| package.name.as_str())
    }

    /// Returns the workspace's members and its path dependencies.
    pub(crate) fn local(&self) -> impl Iterator<Item = &str> {
        self.packages.iter().filter(|package| package.source.is_none()).map(|package| package.name.as_str())
    }

    /// Adds to `names` every package that may depend on one of them, on any platform and with any features.
    pub(crate) fn with_dependents(&self, mut names: BTreeSet<String>) -> BTreeSet<String> {
        loop {
            let is_named = |entry: &String| entry.split(' ').next().is_some_and(|name| names.contains(name));
            let dependents: Vec<String> = (self.packages.iter())
                .filter(|package| !names.contains(&package.name) && package.dependencies.iter().any(is_named))
                .map(|package| package.name.clone())
                .collect();
            if dependents.is_empty() {
                return names;
            }
            names.extend(dependents);
        }
    }
}

/// Compares package names regardless of case, and of `-` or `_`, since people also write a name as code
/// imports it.
pub(crate) fn same_name(left: &str, right: &str) -> bool {
    let normalize = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    left.bytes().map(normalize).eq(right.bytes().map(normalize))
}
