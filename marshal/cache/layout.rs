//! The two layouts of a build folder that are known, and where a unit's files lie in each.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use crate::tools::cargo::build::{CargoBuild, CompileDepth};
use crate::tools::cargo::build_dir::{FINGERPRINTS, entries, name_and_hash, profiles, unit_folders};

/// A profile lies in the build folder, or in a target's folder within that.
const DEEPEST_PROFILE: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum FolderLayout {
    /// All fingerprints are in `.fingerprint`, all libraries in `deps`, and all build scripts in `build`.
    ByKind,
    /// All of a unit is in `build/PACKAGE/HASH`.
    ByUnit,
}

/// Cargo's hash stands for the package, features, profile, flags and toolchain of a unit and of all
/// that it is built on. Every path that this gives is relative to the build folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct UnitId {
    pub(super) profile: PathBuf,
    pub(super) package: String,
    pub(super) hash: String,
    layout: FolderLayout,
}

/// Where a build script's run leaves its parts.
pub(super) struct ScriptPaths {
    pub(super) out: PathBuf,
    pub(super) stdout: PathBuf,
    /// It holds the full path that `out` had during the run.
    pub(super) out_at_the_time: PathBuf,
    pub(super) invoked: PathBuf,
}

/// A build folder, whose `deps` folders are listed once.
pub(super) struct FolderListing<'a> {
    pub(super) folder: &'a Path,
    /// By profile, and then by hash.
    deps: HashMap<PathBuf, HashMap<String, Vec<PathBuf>>>,
}

impl UnitId {
    pub(super) fn fingerprint(&self) -> PathBuf {
        match self.layout {
            FolderLayout::ByKind => self.profile.join(FINGERPRINTS).join(self.long_name()),
            FolderLayout::ByUnit => self.folder().join("fingerprint"),
        }
    }

    pub(super) fn script(&self) -> ScriptPaths {
        let (run, stdout) = match self.layout {
            FolderLayout::ByKind => (self.folder(), "output"),
            FolderLayout::ByUnit => (self.folder().join("run"), "stdout"),
        };
        ScriptPaths {
            out: self.folder().join("out"),
            stdout: run.join(stdout),
            out_at_the_time: run.join("root-output"),
            invoked: run.join("invoked.timestamp"),
        }
    }

    fn folder(&self) -> PathBuf {
        match self.layout {
            FolderLayout::ByKind => self.profile.join("build").join(self.long_name()),
            FolderLayout::ByUnit => self.profile.join("build").join(&self.package).join(&self.hash),
        }
    }

    fn long_name(&self) -> String {
        format!("{}-{}", self.package, self.hash)
    }
}

impl<'a> FolderListing<'a> {
    pub(super) fn of(folder: &'a Path) -> Self {
        Self { folder, deps: HashMap::new() }
    }

    /// The files and folders that make up the unit. The last has its fingerprint.
    pub(super) fn parts(&mut self, id: &UnitId) -> Vec<PathBuf> {
        if id.layout == FolderLayout::ByUnit {
            return vec![id.folder()];
        }
        let deps = self.deps.entry(id.profile.clone()).or_insert_with(|| {
            let (deps, mut by_hash) = (id.profile.join("deps"), HashMap::<_, Vec<_>>::new());
            for (name, _) in entries(&self.folder.join(&deps)) {
                let Some((_, hash)) = name_and_hash(stem(&name)) else { continue };
                by_hash.entry(hash.to_owned()).or_default().push(deps.join(&name));
            }
            by_hash
        });
        let mut parts = deps.get(&id.hash).cloned().unwrap_or_default();
        parts.sort();
        parts.extend(Some(id.folder()).filter(|folder| self.folder.join(folder).exists()));
        parts.push(id.fingerprint());
        parts
    }
}

/// All that cargo has planned to build there, whether it has finished them or not.
pub(super) fn units_in(folder: &Path) -> BTreeSet<UnitId> {
    let mut units = BTreeSet::new();
    for full in profiles(folder, DEEPEST_PROFILE) {
        let Ok(profile) = full.strip_prefix(folder) else { continue };
        let unit = |package: &str, hash: &str, layout| UnitId {
            profile: profile.to_owned(),
            package: package.to_owned(),
            hash: hash.to_owned(),
            layout,
        };
        for (name, _) in entries(&full.join(FINGERPRINTS)) {
            units.extend(
                name_and_hash(&name).map(|(package, hash)| unit(package, hash, FolderLayout::ByKind)),
            );
        }
        for (package, hash, _) in unit_folders(&full) {
            units.insert(unit(&package, &hash, FolderLayout::ByUnit));
        }
    }
    units
}

/// How many libraries have been compiled so far in the folder, for the command's profile and targets.
pub(super) fn count_libraries(folder: &Path, build: &CargoBuild, depth: CompileDepth) -> usize {
    let is_wanted = |profile: &PathBuf| {
        let is_for = |target| profile.parent().is_some_and(|above| above.ends_with(target));
        profile.ends_with(build.profile())
            && (build.targets().next().is_none() || build.targets().any(is_for))
    };
    let mut libraries = BTreeSet::new();
    for profile in profiles(folder, DEEPEST_PROFILE).into_iter().filter(is_wanted) {
        let folders =
            unit_folders(&profile).map(|(_, _, unit)| unit.join("out")).chain([profile.join("deps")]);
        for (name, path) in folders.flat_map(|folder| entries(&folder)) {
            let counts = name.ends_with(".rmeta")
                && path.with_extension("rlib").exists() == (depth == CompileDepth::Build);
            libraries
                .extend(name_and_hash(stem(&name)).filter(|_| counts).map(|(library, _)| library.to_owned()));
        }
    }
    libraries.len()
}

fn stem(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}
