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

use super::build_folder::{FINGERPRINTS, entries, name_and_hash, profiles};
use super::lock_file::LockFile;
use crate::model::{Problem, Result, TicketId};
use crate::queue::Queue;
use crate::sys::cargo::build_folder;
use crate::sys::files::with_tilde;
use crate::sys::lock::{LOCK_TIMEOUT, Lock};
use crate::sys::record::{self, Record};
use crate::sys::{StateError, Survives};

/// A profile's folder lies this deep in a tool's own target folder within the first: `tool/triple/debug`.
const DEEPEST_PROFILE: usize = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SharedTarget {
    folder: PathBuf,
    checkout: PathBuf,
    /// The workspace's members, and the crates that they name by path.
    crates: BTreeSet<String>,
    /// The members' programs and libraries, by `product_name`, and the crate of each.
    products: BTreeMap<String, String>,
    access: TargetAccess,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum TargetAccess {
    /// The step holds the folder's resource alone, so nobody is using what it removes.
    Sole,
    /// The same, for a command that is not known to build.
    SoleUser,
    Unguarded,
}

#[derive(Default, Serialize, Deserialize)]
struct Builders {
    /// For each crate, the checkouts whose builds of it may be in the folder.
    crates: BTreeMap<String, BTreeSet<PathBuf>>,
    /// The runs without sole use, which may yet build there, and the checkout of each.
    unguarded: BTreeMap<TicketId, PathBuf>,
}

impl Record for Builders {
    const VERSION: u64 = 1;
}

impl SharedTarget {
    pub(crate) fn new(metadata: &Metadata, access: TargetAccess) -> Self {
        let checkout = metadata.workspace_root.as_std_path();
        let locked = LockFile::of(checkout).unwrap_or_default();
        let mut crates: BTreeSet<String> = locked.local().map(str::to_owned).collect();
        for member in &metadata.packages {
            let by_path = member.dependencies.iter().filter(|dependency| dependency.path.is_some());
            crates.extend(by_path.map(|dependency| dependency.name.clone()).chain([member.name.to_string()]));
        }
        let products = metadata.packages.iter().flat_map(|member| {
            member.targets.iter().map(|target| (product_name(&target.name), member.name.to_string()))
        });
        Self {
            folder: build_folder(metadata),
            checkout: checkout.into(),
            crates,
            products: products.collect(),
            access,
        }
    }

    /// Call it when the step has its turn. Returns a warning if another checkout's build must be left
    /// there, or was removed and may be missed.
    pub(crate) fn take_over(&self, queue: &Queue, ticket: TicketId) -> Result<Option<Problem>> {
        let _lock = Lock::take(queue.folder(), "targets.lock", LOCK_TIMEOUT)?;
        let digest = Uuid::new_v5(&Uuid::NAMESPACE_OID, self.folder.as_os_str().as_encoded_bytes());
        let file = queue.folder().join(format!("targets/{}.json", digest.simple()));
        let mut builders: Builders = match record::read(queue.folder(), &file) {
            Err(StateError::Damaged { .. }) => Builders::default(),
            read => read?.unwrap_or_default(),
        };
        let holders = queue.holders()?;
        builders.unguarded.retain(|id, _| holders.iter().any(|holder| holder.id() == *id));
        let alone = BTreeSet::from([self.checkout.clone()]);
        let mut doubtful = self.crates.clone();
        doubtful.retain(|name| builders.crates.get(name) != Some(&alone));
        if doubtful.is_empty() && self.access != TargetAccess::Unguarded {
            return Ok(None);
        }

        let profiles = if doubtful.is_empty() { Vec::new() } else { profiles(&self.folder, DEEPEST_PROFILE) };
        let mut built: Vec<_> = profiles.iter().flat_map(|profile| fingerprints(profile)).collect();
        built.retain(|(name, _)| doubtful.contains(name));
        let mut warning = None;
        if self.access == TargetAccess::Unguarded {
            builders.unguarded.insert(ticket, self.checkout.clone());
        } else {
            built.drain(..).try_for_each(|(_, fingerprint)| remove(&fingerprint, fs::remove_dir_all))?;
            warning = self.remove_products(&profiles, &builders)?;
        }
        for name in doubtful {
            let checkouts = builders.crates.entry(name.clone()).or_default();
            if !built.iter().any(|(built, _)| *built == name) {
                checkouts.retain(|checkout| builders.unguarded.values().any(|going| going == checkout));
            } else if checkouts.is_empty() {
                // Nobody knows whose it is. That earns no warning, but a step with sole use removes it.
                checkouts.insert(PathBuf::new());
            }
            checkouts.insert(self.checkout.clone());
            warning = warning.or_else(|| self.other_among(checkouts).map(|other| self.warning(&name, other)));
        }
        record::replace(&file, &builders, Survives::Crash).map_err(|cause| queue.folder().error(cause))?;
        Ok(warning)
    }

    /// Removes another checkout's programs and libraries, which a command could run without building.
    fn remove_products(&self, profiles: &[PathBuf], builders: &Builders) -> Result<Option<Problem>> {
        let mut warning = None;
        let folders = profiles.iter().flat_map(|profile| [profile.clone(), profile.join("examples")]);
        for (name, path) in folders.flat_map(|folder| entries(&folder)).filter(|(_, path)| path.is_file()) {
            let name = product_name(&name);
            let owner = self.products.get(&name).or_else(|| self.products.get(name.strip_prefix("lib")?));
            let Some(other) = owner.and_then(|owner| self.other_among(builders.crates.get(owner)?)) else {
                continue;
            };
            remove(&path, fs::remove_file)?;
            let (other, folder) = (with_tilde(other), with_tilde(&self.folder));
            warning = Some(
                Problem::new(format!(
                    "what {other} built into {folder} is removed, so it cannot be taken for this checkout's"
                ))
                .help("if this step runs what was built, have it build that too"),
            );
        }
        Ok(warning.filter(|_| self.access == TargetAccess::SoleUser))
    }

    fn other_among<'a>(&self, checkouts: &'a BTreeSet<PathBuf>) -> Option<&'a PathBuf> {
        checkouts.iter().find(|other| **other != self.checkout && other.is_absolute())
    }

    fn warning(&self, name: &str, other: &Path) -> Problem {
        let (other, folder) = (with_tilde(other), with_tilde(&self.folder));
        Problem::new(format!("`{name}` was also built into {folder} from {other}, and cargo may take that build for this checkout's"))
            .help(format!("give each checkout its own target folder, or have the step need a resource with `exclusive = true` and `scope = \"target-dir\"`; for now, run `cargo clean -p {name}`"))
    }
}

fn remove<'a>(path: &'a Path, how: fn(&'a Path) -> io::Result<()>) -> Result<()> {
    match how(path) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Problem::cannot("remove", path, cause)
            .help("it may be another checkout's build; remove it, or run `cargo clean`")),
        _ => Ok(()),
    }
}

/// What a target's name and its files' names have in common.
fn product_name(name: &str) -> String {
    name.split('.').next().unwrap_or_default().replace('-', "_")
}

/// Each folder in which cargo notes that it has built a crate, with the crate's name.
fn fingerprints(profile: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let with_hash = entries(&profile.join(FINGERPRINTS))
        .filter_map(|(name, path)| Some((name_and_hash(&name)?.0.to_owned(), path)));
    // Cargo's newer layout has all that belongs to a crate in `build/NAME`.
    with_hash.chain(entries(&profile.join("build")))
}
