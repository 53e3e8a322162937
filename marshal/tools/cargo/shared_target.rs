//! Keeps builds correct in a target folder that several checkouts share.
//!
//! Cargo identifies a workspace's own crates by their paths within it, and trusts file times. So it mistakes
//! one checkout's build for another's, and runs the wrong code. The state folder's `targets/` records which
//! checkouts have built each crate. Removing a crate's fingerprints makes cargo build that crate again, and
//! leaves its dependencies alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cargo_metadata::Metadata;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::build_dir::{BuildDir, FINGERPRINTS, entries, name_and_hash, profiles};
use super::lock_file::LockFile;
use crate::model::{Problem, Result, TicketId};
use crate::queue::Queue;
use crate::sys::StateEntry;
use crate::sys::files::with_tilde;
use crate::sys::lock::{LOCK_TIMEOUT, Lock};
use crate::sys::record::{self, Record};
use crate::sys::{StateError, Survives};

/// A tool may keep its own target folder inside the main one, with profiles as deep as `tool/triple/debug`.
const MAX_PROFILE_DEPTH: usize = 3;

/// One checkout's use of a build folder that other checkouts may build into.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct SharedTarget {
    folder: PathBuf,
    checkout: PathBuf,
    /// The workspace's members and their path dependencies.
    crates: BTreeSet<String>,
    /// Maps the `artifact_name` of each program and library to the member that it belongs to.
    artifacts: BTreeMap<String, String>,
    access: TargetAccess,
}

/// How a step holds the build folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum TargetAccess {
    /// The step builds, and is the only holder of the folder's resource, so nobody is using what it removes.
    ExclusiveBuild,
    /// The step is the only holder too, but its command is not known to build.
    ExclusiveUse,
    /// Other runs may be using the folder, so nothing can be removed.
    Unguarded,
}

/// The stored record of who has built into one folder.
#[derive(Default, Serialize, Deserialize)]
struct Builders {
    /// For each crate, the checkouts whose builds of it may be in the folder.
    crates: BTreeMap<String, BTreeSet<PathBuf>>,
    /// The checkout of each run that has unguarded access, and so may build there at any time.
    unguarded: BTreeMap<TicketId, PathBuf>,
}

impl Record for Builders {
    const VERSION: u64 = 1;
}

impl SharedTarget {
    pub(crate) fn new(metadata: &Metadata, access: TargetAccess) -> Self {
        let checkout = metadata.workspace_root.as_std_path();
        let lock_file = LockFile::read(checkout).unwrap_or_default();
        let mut crates: BTreeSet<String> = lock_file.local().map(str::to_owned).collect();
        let mut artifacts = BTreeMap::new();
        for member in &metadata.packages {
            crates.insert(member.name.to_string());
            let path_dependencies = member.dependencies.iter().filter(|dependency| dependency.path.is_some());
            crates.extend(path_dependencies.map(|dependency| dependency.name.clone()));
            for target in &member.targets {
                artifacts.insert(artifact_name(&target.name), member.name.to_string());
            }
        }
        Self { folder: BuildDir::new(metadata).path, checkout: checkout.into(), crates, artifacts, access }
    }

    /// Records that this checkout builds in the folder, and removes other checkouts' builds if that is safe.
    /// Call it once the step holds its resources.
    ///
    /// Returns a warning if another checkout's build has to stay, or was removed and may be missed.
    pub(crate) fn take_over(&self, queue: &Queue, ticket: TicketId) -> Result<Option<Problem>> {
        let _lock = Lock::take(queue.folder(), &queue.folder().join(StateEntry::TargetsLock), LOCK_TIMEOUT)?;
        let digest = Uuid::new_v5(&Uuid::NAMESPACE_OID, self.folder.as_os_str().as_encoded_bytes());
        let file = queue.folder().join(StateEntry::Targets).join(format!("{}.json", digest.simple()));
        let mut builders: Builders = match record::read(queue.folder(), &file) {
            Err(StateError::Damaged { .. }) => Builders::default(),
            read => read?.unwrap_or_default(),
        };
        let holders = queue.holders()?;
        builders.unguarded.retain(|id, _| holders.iter().any(|holder| holder.id() == *id));
        let only_this_checkout = BTreeSet::from([self.checkout.clone()]);
        let mut suspect_crates = self.crates.clone();
        suspect_crates.retain(|name| builders.crates.get(name) != Some(&only_this_checkout));
        if suspect_crates.is_empty() && self.access != TargetAccess::Unguarded {
            return Ok(None);
        }

        let profiles =
            if suspect_crates.is_empty() { Vec::new() } else { profiles(&self.folder, MAX_PROFILE_DEPTH) };
        let mut suspect_builds: Vec<_> = profiles.iter().flat_map(|profile| fingerprints(profile)).collect();
        suspect_builds.retain(|(name, _)| suspect_crates.contains(name));
        tracing::debug!(
            folder = %self.folder.display(),
            access = ?self.access,
            fingerprints = suspect_builds.len(),
            "looked for builds that may be another checkout's"
        );
        let mut warning = None;
        if self.access == TargetAccess::Unguarded {
            builders.unguarded.insert(ticket, self.checkout.clone());
        } else {
            for (_, fingerprint) in suspect_builds.drain(..) {
                check_removal(&fingerprint, fs::remove_dir_all(&fingerprint))?;
            }
            warning = self.remove_foreign_artifacts(&profiles, &builders)?;
        }
        for name in suspect_crates {
            let checkouts = builders.crates.entry(name.clone()).or_default();
            if !suspect_builds.iter().any(|(built, _)| *built == name) {
                checkouts.retain(|checkout| builders.unguarded.values().any(|running| running == checkout));
            } else if checkouts.is_empty() {
                // The empty path stands for an unknown checkout. Its build causes no warning, but a step with
                // exclusive access removes it.
                checkouts.insert(PathBuf::new());
            }
            checkouts.insert(self.checkout.clone());
            if warning.is_none()
                && let Some(other) = self.other_checkout(checkouts)
            {
                warning = Some(self.mixed_builds_warning(&name, other));
            }
        }
        record::replace(&file, &builders, Survives::Crash).map_err(|cause| queue.folder().error(cause))?;
        Ok(warning)
    }

    /// Removes another checkout's programs and libraries, which a command could run without building.
    fn remove_foreign_artifacts(&self, profiles: &[PathBuf], builders: &Builders) -> Result<Option<Problem>> {
        let mut last_removed_from = None;
        let folders = profiles.iter().flat_map(|profile| [profile.clone(), profile.join("examples")]);
        for (name, path) in folders.flat_map(|folder| entries(&folder)).filter(|(_, path)| path.is_file()) {
            let name = artifact_name(&name);
            let member = self.artifacts.get(&name).or_else(|| self.artifacts.get(name.strip_prefix("lib")?));
            if let Some(other) = member.and_then(|member| self.other_checkout(builders.crates.get(member)?)) {
                check_removal(&path, fs::remove_file(&path))?;
                last_removed_from = Some(other);
            }
        }
        // A step that builds will replace what was removed, so it needs no warning.
        let (Some(other), TargetAccess::ExclusiveUse) = (last_removed_from, self.access) else {
            return Ok(None);
        };
        let other = with_tilde(other);
        let folder = with_tilde(&self.folder);
        let problem = Problem::new(format!(
            "what {other} built into {folder} is removed, so it cannot be taken for this checkout's"
        ));
        Ok(Some(problem.help("if this step runs what was built, have it build that too")))
    }

    /// Returns one of the `checkouts` that is known and is not this one.
    fn other_checkout<'a>(&self, checkouts: &'a BTreeSet<PathBuf>) -> Option<&'a PathBuf> {
        checkouts.iter().find(|other| **other != self.checkout && other.is_absolute())
    }

    fn mixed_builds_warning(&self, name: &str, other: &Path) -> Problem {
        let other = with_tilde(other);
        let folder = with_tilde(&self.folder);
        let message = format!(
            "`{name}` was also built into {folder} from {other}, \
             and cargo may take that build for this checkout's"
        );
        Problem::new(message).help(format!(
            "give each checkout its own target folder, or have the step need a resource with \
             `exclusive = true` and `scope = \"target-dir\"`; for now, run `cargo clean -p {name}`"
        ))
    }
}

/// Turns a failure to remove `path` into a problem, unless the path was already gone.
fn check_removal(path: &Path, result: io::Result<()>) -> Result<()> {
    match result {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Problem::cannot("remove", path, cause)
            .help("it may be another checkout's build; remove it, or run `cargo clean`")),
        _ => Ok(()),
    }
}

/// Returns the part that a cargo target's name and the names of its files have in common.
fn artifact_name(name: &str) -> String {
    name.split('.').next().unwrap_or_default().replace('-', "_")
}

/// Returns each folder in which cargo records that it has built a crate, together with the crate's name.
fn fingerprints(profile: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let with_hash = entries(&profile.join(FINGERPRINTS))
        .filter_map(|(name, path)| Some((name_and_hash(&name)?.0.to_owned(), path)));
    // Cargo's newer layout keeps everything that belongs to a crate in `build/NAME`.
    with_hash.chain(entries(&profile.join("build")))
}
