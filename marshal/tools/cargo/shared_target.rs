//! Keeps builds correct in a target folder that several checkouts share.
//!
//! Cargo identifies a workspace's own crates by their paths within it, and trusts file times. So it mistakes
//! one checkout's build for another's, and runs the wrong code. Two things prevent that:
//!
//! - A command that builds there needs the folder in the queue, so that no other checkout replaces its
//!   programs and tests while it runs them.
//! - The state folder's `targets/` records which checkout has built each crate. Before another one starts, that
//!   crate's fingerprints are removed, which makes cargo build it again and leaves its dependencies alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cargo_metadata::{Metadata, Target};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use walkdir::WalkDir;

use super::build_dir::{BuildDir, FINGERPRINTS, MAX_PROFILE_DEPTH, entries, name_and_hash, profiles};
use super::lock_file::LockFile;
use crate::model::{AnyScope, CheckoutBuild, Need, Problem, Resource, Result, Scope, Ticket, TicketId};
use crate::queue::Queue;
use crate::sys::git::other_worktrees;
use crate::sys::lock::{LOCK_TIMEOUT, Lock};
use crate::sys::record::{self, Record};
use crate::sys::{StateEntry, StateError, StatePath, Survives};

/// The name of the resource that stands for a target folder.
const RESOURCE_NAME: &str = "cargo's target folder";
/// Cargo writes this file among a unit's fingerprints each time that it compiles the unit.
const BUILD_TIME_FILE: &str = "invoked.timestamp";

/// One checkout's use of a folder that other checkouts may build into. With `build.build-dir`, a build has two.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SharedTarget {
    folder: PathBuf,
    checkout: PathBuf,
    /// The workspace's members and their path dependencies.
    crates: BTreeSet<String>,
    /// Maps the `artifact_name` of each program and library to the member that it belongs to.
    artifacts: BTreeMap<String, String>,
}

/// The stored record of who has built into one folder.
#[derive(Default, Serialize, Deserialize)]
struct Builders {
    /// For each crate, the checkouts whose builds of it may be in the folder.
    crates: BTreeMap<String, BTreeSet<PathBuf>>,
    /// The crates that more than one checkout has built there.
    #[serde(default)]
    contested: BTreeSet<String>,
    /// When each checkout last gave the folder back. Whatever was built later went past marshal.
    #[serde(default)]
    last_used: BTreeMap<PathBuf, Timestamp>,
    /// The runs of each checkout that have taken the folder over. Some may have ended.
    #[serde(default)]
    holders: BTreeMap<PathBuf, Vec<TicketId>>,
}

impl Record for Builders {
    const VERSION: u64 = 1;
}

impl SharedTarget {
    /// Returns the workspace's folders that another checkout may build into. A folder inside the workspace is
    /// its own, unless another checkout has been seen there.
    pub(crate) fn find(metadata: &Metadata, queue: Option<&Queue>) -> Vec<Self> {
        let checkout = metadata.workspace_root.as_std_path();
        let mut folders = BuildDir::new(metadata).into_folders();
        folders.retain(|folder| {
            !folder.starts_with(checkout) || queue.is_some_and(|queue| is_recorded(queue, folder))
        });
        if folders.is_empty() {
            return Vec::new();
        }
        let lock_file = LockFile::read(checkout).unwrap_or_default();
        let mut crates: BTreeSet<String> = lock_file.local().map(str::to_owned).collect();
        let mut artifacts = BTreeMap::new();
        for member in &metadata.packages {
            crates.insert(member.name.to_string());
            let path_dependencies = member.dependencies.iter().filter(|dependency| dependency.path.is_some());
            crates.extend(path_dependencies.map(|dependency| dependency.name.clone()));
            // Tests and build scripts get no file with a plain name, and many packages call theirs alike.
            let is_internal =
                |target: &&Target| target.is_test() || target.is_bench() || target.is_custom_build();
            for target in member.targets.iter().filter(|target| !is_internal(target)) {
                artifacts.insert(artifact_name(&target.name), member.name.to_string());
            }
        }
        let shared = |folder| Self {
            folder,
            checkout: checkout.into(),
            crates: crates.clone(),
            artifacts: artifacts.clone(),
        };
        folders.into_iter().map(shared).collect()
    }

    /// Returns the needs that keep other checkouts out of the folders, one for each folder.
    pub(crate) fn needs(targets: &[Self]) -> Vec<Need> {
        let mut builds: BTreeMap<&Path, CheckoutBuild> = BTreeMap::new();
        for target in targets {
            let checkout = target.checkout.to_string_lossy().into_owned();
            let build =
                builds.entry(&target.folder).or_insert(CheckoutBuild { checkout, names: BTreeSet::new() });
            build
                .names
                .extend(target.crates.iter().chain(target.artifacts.keys()).map(|name| artifact_name(name)));
        }
        let need = |(folder, build)| Need {
            resource: resource(folder),
            builds: Some(build),
            ..Need::new(RESOURCE_NAME)
        };
        builds.into_iter().map(need).collect()
    }

    /// Removes what may be another checkout's builds, and records that the folder is now this one's. Call it
    /// once the run with this `ticket` holds the folder.
    ///
    /// Returns the checkout whose programs or libraries were removed, if there is one.
    pub(crate) fn take_over(&self, queue: &Queue, ticket: TicketId) -> Result<Option<PathBuf>> {
        self.update_record(queue, |builders| {
            let only_this_checkout = BTreeSet::from([self.checkout.clone()]);
            let mut foreign = self.crates.clone();
            foreign.retain(|name| builders.crates.get(name) != Some(&only_this_checkout));
            let unseen_since = self.may_have_unseen_builds(builders, queue)?;
            let holders = builders.holders.entry(self.checkout.clone()).or_default();
            *holders = queue.holders_among(holders)?.iter().map(Ticket::id).chain([ticket]).collect();
            if foreign.is_empty() && unseen_since.is_none() {
                return Ok(None);
            }
            let profiles = profiles(&self.folder, MAX_PROFILE_DEPTH);
            self.remove_fingerprints(&profiles, |name, fingerprint| {
                foreign.contains(name)
                    || unseen_since.is_some_and(|since| was_built_after(fingerprint, since))
            })?;
            let removed_from = self.remove_foreign_artifacts(&profiles, builders)?;
            for name in foreign {
                if builders.crates.insert(name.clone(), only_this_checkout.clone()).is_some() {
                    builders.contested.insert(name);
                }
            }
            Ok(removed_from)
        })
    }

    /// Records that all that has been built so far is this checkout's. Call it while the folder is still held.
    pub(crate) fn give_back(&self, queue: &Queue) -> Result<()> {
        self.update_record(queue, |builders| {
            builders.last_used.retain(|checkout, _| checkout.exists());
            builders.holders.retain(|checkout, _| checkout.exists());
            builders.last_used.insert(self.checkout.clone(), Timestamp::now());
            Ok(())
        })
    }

    /// Makes cargo build the checkout's crates again. This is for a command that has to run without the queue,
    /// and so cannot know whose builds it will find.
    pub(crate) fn discard_builds(&self) -> Result<()> {
        let read = |queue: Queue| record::read(queue.folder(), &record_path(&queue, &self.folder)).ok()?;
        if !self.has_rivals(&Queue::open().ok().and_then(read).unwrap_or_default()) {
            return Ok(());
        }
        self.remove_fingerprints(&profiles(&self.folder, MAX_PROFILE_DEPTH), |_, _| true)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Returns whether another checkout is known that could build the same crates.
    fn has_rivals(&self, builders: &Builders) -> bool {
        let has_built_one = |(name, checkouts): (&String, &BTreeSet<PathBuf>)| {
            self.crates.contains(name)
                && (builders.contested.contains(name) || !checkouts.contains(&self.checkout))
        };
        builders.crates.iter().any(has_built_one) || other_worktrees(&self.checkout).next().is_some()
    }

    /// Returns the time after which a cargo that went past marshal may have built for another checkout.
    fn may_have_unseen_builds(&self, builders: &Builders, queue: &Queue) -> Result<Option<Timestamp>> {
        if !self.has_rivals(builders) {
            return Ok(None);
        }
        // A run of this checkout that still holds the folder has already looked, and newer builds are its own.
        if let Some(tickets) = builders.holders.get(&self.checkout)
            && !queue.holders_among(tickets)?.iter().all(Ticket::has_built)
        {
            return Ok(None);
        }
        Ok(Some(builders.last_used.get(&self.checkout).copied().unwrap_or_default()))
    }

    fn remove_fingerprints(
        &self,
        profiles: &[PathBuf],
        is_suspect: impl Fn(&str, &Path) -> bool,
    ) -> Result<()> {
        for (name, fingerprint) in profiles.iter().flat_map(|profile| fingerprints(profile)) {
            if self.crates.contains(&name) && is_suspect(&name, &fingerprint) {
                tracing::debug!(fingerprint = %fingerprint.display(), "removing a build that may be another worktree's");
                check_removal(&fingerprint, fs::remove_dir_all(&fingerprint))?;
            }
        }
        Ok(())
    }

    /// Removes another checkout's programs and libraries, which a command could run without building.
    fn remove_foreign_artifacts(&self, profiles: &[PathBuf], builders: &Builders) -> Result<Option<PathBuf>> {
        let mut removed_from = None;
        let folders = profiles.iter().flat_map(|profile| [profile.clone(), profile.join("examples")]);
        for (name, path) in folders.flat_map(|folder| entries(&folder)).filter(|(_, path)| path.is_file()) {
            let name = artifact_name(&name);
            let member = self.artifacts.get(&name).or_else(|| self.artifacts.get(name.strip_prefix("lib")?));
            let mut checkouts = member.and_then(|member| builders.crates.get(member)).into_iter().flatten();
            if let Some(other) = checkouts.find(|other| **other != self.checkout && other.is_absolute()) {
                check_removal(&path, fs::remove_file(&path))?;
                removed_from = Some(other.clone());
            }
        }
        Ok(removed_from)
    }

    fn update_record<T>(&self, queue: &Queue, change: impl FnOnce(&mut Builders) -> Result<T>) -> Result<T> {
        let _lock = Lock::take(queue.folder(), &queue.folder().join(StateEntry::TargetsLock), LOCK_TIMEOUT)?;
        let file = record_path(queue, &self.folder);
        let mut builders: Builders = match record::read(queue.folder(), &file) {
            Err(StateError::Damaged { .. }) => Builders::default(),
            read => read?.unwrap_or_default(),
        };
        let result = change(&mut builders)?;
        record::replace(&file, &builders, Survives::Crash).map_err(|cause| queue.folder().error(cause))?;
        Ok(result)
    }
}

/// Returns whether a checkout has built into `folder` from outside it. The path must have no symlinks.
pub(crate) fn is_recorded(queue: &Queue, folder: &Path) -> bool {
    record_path(queue, folder).exists()
}

fn record_path(queue: &Queue, folder: &Path) -> StatePath {
    let digest = Uuid::new_v5(&Uuid::NAMESPACE_OID, folder.as_os_str().as_encoded_bytes());
    queue.folder().join(StateEntry::Targets).join(format!("{}.json", digest.simple()))
}

fn resource(folder: &Path) -> Resource {
    Resource {
        name: RESOURCE_NAME.to_owned(),
        scope: AnyScope::Known(Scope::TargetDir),
        folder: Some(folder.to_string_lossy().into_owned()),
    }
}

/// Turns a failure to remove `path` into a problem, unless the path was already gone.
fn check_removal(path: &Path, result: io::Result<()>) -> Result<()> {
    match result {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Problem::cannot("remove", path, cause)
            .help("it may be another worktree's build; remove it, or run `cargo clean`")),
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

fn was_built_after(fingerprint: &Path, time: Timestamp) -> bool {
    // In the newer layout, the file is in `HASH/fingerprint/`.
    let files = WalkDir::new(fingerprint).max_depth(3).into_iter().flatten();
    let mut build_times = files.filter(|file| file.file_name() == BUILD_TIME_FILE);
    let modified = |file: fs::Metadata| Timestamp::new(file.mtime(), file.mtime_nsec() as i32).ok();
    build_times.any(|file| file.path().metadata().ok().and_then(modified).is_none_or(|built| built > time))
}
