//! A workspace's `Cargo.lock`.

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
    /// Each begins with a name.
    #[serde(default)]
    dependencies: Vec<String>,
    replace: Option<String>,
}

impl LockFile {
    pub(crate) fn of(workspace: &Path) -> Option<Self> {
        toml::from_str(&std::fs::read_to_string(workspace.join("Cargo.lock")).ok()?).ok()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.packages.iter().map(|package| package.name.as_str())
    }

    /// The members, and what is named by path.
    pub(crate) fn local(&self) -> impl Iterator<Item = &str> {
        self.packages.iter().filter(|package| package.source.is_none()).map(|package| package.name.as_str())
    }

    pub(crate) fn replaced(&self) -> impl Iterator<Item = &str> {
        self.packages.iter().filter(|package| package.replace.is_some()).map(|package| package.name.as_str())
    }

    /// The commits at which it has the package from git.
    pub(crate) fn commits<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.packages.iter().filter(move |package| package.name == name).filter_map(LockedPackage::commit)
    }

    /// Those from git that `other` does not have at the same commit.
    pub(crate) fn at_other_commits<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let differs = |package: &&LockedPackage| {
            package.commit().is_some_and(|own| !other.commits(&package.name).any(|theirs| theirs == own))
        };
        self.packages.iter().filter(differs).map(|package| package.name.as_str())
    }

    /// Those names, and all that may be built on them, on any platform and with any features.
    pub(crate) fn with_dependents(&self, mut names: BTreeSet<String>) -> BTreeSet<String> {
        loop {
            let is_named = |entry: &String| entry.split(' ').next().is_some_and(|name| names.contains(name));
            let more: Vec<String> = (self.packages.iter())
                .filter(|package| !names.contains(&package.name) && package.dependencies.iter().any(is_named))
                .map(|package| package.name.clone())
                .collect();
            if more.is_empty() {
                return names;
            }
            names.extend(more);
        }
    }
}

impl LockedPackage {
    fn commit(&self) -> Option<&str> {
        Some(self.source.as_ref()?.strip_prefix("git+")?.rsplit_once('#')?.1)
    }
}

/// People spell a package as its code is imported, too.
pub(crate) fn same_name(one: &str, other: &str) -> bool {
    let plain = |sign: u8| if sign == b'-' { b'_' } else { sign.to_ascii_lowercase() };
    one.bytes().map(plain).eq(other.bytes().map(plain))
}
