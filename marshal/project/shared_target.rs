//! A target folder that several checkouts build into.
//!
//! Cargo names a workspace's own crates by their paths within it, and trusts file times. So it takes
//! one checkout's build for another's, and runs the wrong code. `targets/` records who has built each
//! crate. Removing a crate's fingerprints has cargo build it again, and leaves the dependencies.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cargo_metadata::Metadata;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::{Problem, Result};
use crate::queue::Queue;
use crate::sys::StateError;
use crate::sys::cargo::build_folder;
use crate::sys::files::with_tilde;
use crate::sys::lock::{LOCK_TIMEOUT, Lock};
use crate::sys::record::{self, Record, Survives};

/// A profile's folder lies this deep in a tool's own target folder within the first: `tool/triple/debug`.
const DEEPEST_PROFILE: usize = 3;
const HASH_DIGITS: usize = 16;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SharedTarget {
    folder: PathBuf,
    checkout: PathBuf,
    /// The workspace's members, and the crates that they name by path.
    crates: BTreeSet<String>,
    access: TargetAccess,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum TargetAccess {
    /// The step holds the folder's resource alone, so nobody is using what it removes.
    Sole,
    Unguarded,
}

#[derive(Default, Serialize, Deserialize)]
struct Builders {
    /// For each crate, the checkouts whose builds of it may be in the folder.
    crates: BTreeMap<String, BTreeSet<PathBuf>>,
}

impl Record for Builders {
    const VERSION: u64 = 1;
}

#[derive(Default, Deserialize)]
struct LockFile {
    package: Vec<LockedPackage>,
}

#[derive(Deserialize)]
struct LockedPackage {
    name: String,
    source: Option<String>,
}

impl SharedTarget {
    pub(super) fn new(metadata: &Metadata, access: TargetAccess) -> Self {
        let checkout = metadata.workspace_root.as_std_path();
        let text = fs::read_to_string(checkout.join("Cargo.lock")).unwrap_or_default();
        let locked = toml::from_str::<LockFile>(&text).unwrap_or_default().package.into_iter();
        let mut crates: BTreeSet<String> =
            locked.filter(|one| one.source.is_none()).map(|one| one.name).collect();
        for member in &metadata.packages {
            let by_path = member.dependencies.iter().filter(|dependency| dependency.path.is_some());
            crates.extend(by_path.map(|dependency| dependency.name.clone()).chain([member.name.to_string()]));
        }
        Self { folder: build_folder(metadata), checkout: checkout.into(), crates, access }
    }

    /// Call it when the step has its turn. Returns a warning if another checkout's build must be left there.
    pub(crate) fn take_over(&self, queue: &Queue) -> Result<Option<Problem>> {
        let _lock = Lock::take(queue.folder(), "targets.lock", LOCK_TIMEOUT)?;
        let digest = Uuid::new_v5(&Uuid::NAMESPACE_OID, self.folder.as_os_str().as_encoded_bytes());
        let file = queue.folder().join(format!("targets/{}.json", digest.simple()));
        let mut builders: Builders = match record::read(queue.folder(), &file) {
            Err(StateError::Damaged { .. }) => Builders::default(),
            read => read?.unwrap_or_default(),
        };
        let alone = BTreeSet::from([self.checkout.clone()]);
        let mut doubtful = self.crates.clone();
        doubtful.retain(|name| builders.crates.get(name) != Some(&alone));
        if doubtful.is_empty() {
            return Ok(None);
        }

        let mut built = fingerprints(&self.folder, &doubtful, DEEPEST_PROFILE);
        if self.access == TargetAccess::Sole {
            built.drain(..).try_for_each(|(_, fingerprint)| remove(&fingerprint))?;
        }
        let still_there: BTreeSet<String> = built.into_iter().map(|(name, _)| name).collect();
        let mut warning = None;
        for name in doubtful {
            let checkouts = builders.crates.entry(name.clone()).or_default();
            if !still_there.contains(&name) {
                checkouts.clear();
            } else if checkouts.is_empty() {
                // Nobody knows whose it is. That earns no warning, but a step with sole use removes it.
                checkouts.insert(PathBuf::new());
            }
            checkouts.insert(self.checkout.clone());
            let other = checkouts.iter().find(|other| **other != self.checkout && other.is_absolute());
            warning = warning.or_else(|| other.map(|other| self.warning(&name, other)));
        }
        record::replace(&file, &builders, Survives::Crash).map_err(|cause| queue.folder().error(cause))?;
        Ok(warning)
    }

    fn warning(&self, name: &str, other: &Path) -> Problem {
        let (other, folder) = (with_tilde(other), with_tilde(&self.folder));
        Problem::new(format!("`{name}` was also built into {folder} from {other}, and cargo may take that build for this checkout's"))
            .help(format!("give each checkout its own target folder, or have the step need a resource with `exclusive = true` and `scope = \"target-dir\"`; for now, run `cargo clean -p {name}`"))
    }
}

fn remove(fingerprint: &Path) -> Result<()> {
    match fs::remove_dir_all(fingerprint) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => {
            Err(Problem::cannot("remove", fingerprint, cause)
                .help("it may be another checkout's build; remove it, or run `cargo clean`"))
        }
        _ => Ok(()),
    }
}

/// Each folder in which cargo notes that it has built one of `crates`, with the crate's name.
fn fingerprints(folder: &Path, crates: &BTreeSet<String>, depth: usize) -> Vec<(String, PathBuf)> {
    let is_profile =
        [".fingerprint", ".cargo-lock", ".cargo-build-lock"].iter().any(|name| folder.join(name).exists());
    if !is_profile {
        let deeper = subfolders(folder).filter(|_| depth > 0);
        return deeper.flat_map(|(_, below)| fingerprints(&below, crates, depth - 1)).collect();
    }
    let with_hash = subfolders(&folder.join(".fingerprint")).filter_map(|(name, path)| {
        let (name, hash) = name.rsplit_once('-')?;
        (hash.len() == HASH_DIGITS).then(|| (name.to_owned(), path))
    });
    // Cargo's newer layout has all that belongs to a crate in `build/NAME`.
    with_hash.chain(subfolders(&folder.join("build"))).filter(|(name, _)| crates.contains(name)).collect()
}

fn subfolders(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().filter_map(io::Result::ok);
    let folders =
        entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink()));
    folders.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}
