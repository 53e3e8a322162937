//! Chooses what to remove: build folders and stored crates together, least recently used first.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::build_folders;
use super::contents::{Contents, SizeCounter};
use super::in_use::{Activity, KeptBecause};
use crate::cache::store::StoredItem;
use crate::model::Result;
use crate::queue::Queue;
use crate::sys::files::free_disk;
use crate::sys::git;
use crate::worktrees::{KnownWorktree, Registry, Selection, Whereabouts, marker, survey, trust};

/// What a collection is to achieve.
#[derive(Default)]
pub(crate) struct Goal {
    /// Only what was last used longer ago than this may go.
    pub(crate) older_than: Option<Duration>,
    /// Nothing more goes from a disk once it has this many bytes free.
    pub(crate) free_bytes: Option<u64>,
    /// The store of compiled crates is cut to this size, however new they are.
    pub(crate) max_cache_bytes: Option<u64>,
    /// The root of the worktree that the caller is in.
    pub(crate) current: Option<PathBuf>,
    /// This is set if room is made for a build, and lists the folders that it writes to. Only their disks count,
    /// and what the build is about to use stays.
    pub(crate) for_build: Option<Vec<PathBuf>>,
}

pub(crate) struct GcPlan {
    pub(super) worktrees: Vec<KnownWorktree>,
    /// The folders to empty, in order.
    pub(crate) folders: Vec<PlannedFolder>,
    pub(crate) kept: Vec<KeptFolder>,
    pub(crate) cache: Vec<StoredItem>,
    /// Whether a disk will have less free than the goal asks, even after all of this.
    pub(crate) falls_short: bool,
}

pub(crate) struct PlannedFolder {
    pub(crate) path: PathBuf,
    pub(crate) reason: FolderReason,
    pub(crate) last_build: Option<Timestamp>,
    /// What removing its output frees, once the folders before it have been emptied.
    pub(crate) bytes: u64,
    /// The indexes of its worktrees in the plan.
    pub(super) users: BTreeSet<usize>,
}

pub(crate) struct KeptFolder {
    pub(crate) path: PathBuf,
    pub(crate) because: KeptBecause,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FolderReason {
    /// Every worktree that built there is gone.
    WorktreeGone,
    Old,
    /// Its disk has too little free.
    Space,
}

enum Candidate {
    Folder(PlannedFolder, Contents),
    Stored(StoredItem),
}

/// A build is likely to reuse the crates that were stored or reused within this time.
const RECENT: Duration = Duration::from_secs(3600);

impl GcPlan {
    pub(crate) fn new(queue: &Queue, goal: &Goal) -> Result<Self> {
        let worktrees = survey(Registry(queue), goal.current.as_deref(), Selection::All)?;
        let mut plan =
            Self { worktrees, folders: Vec::new(), kept: Vec::new(), cache: Vec::new(), falls_short: false };
        let stored = StoredItem::list(queue);
        let mut cache_bytes: u64 =
            stored.iter().filter(|item| !item.is_sandboxed()).map(|item| item.bytes).sum();
        let mut candidates = plan.scan_folders(goal);
        candidates.extend(stored.into_iter().map(Candidate::Stored));
        candidates.sort_by_key(Candidate::last_use);

        let activity = Activity::read(queue)?;
        let (mut disks, mut counter) = (Disks::new(goal), SizeCounter::default());
        for candidate in candidates {
            match candidate {
                Candidate::Folder(mut folder, contents) => {
                    let is_wanted = folder.reason == FolderReason::WorktreeGone
                        || (is_older(folder.last_build, goal.older_than)
                            && disks.wants(contents.device, &folder.path));
                    if !is_wanted {
                        continue;
                    }
                    match plan.check_may_go(&folder, &contents, &activity) {
                        Ok(()) => {
                            folder.bytes = counter.add_freed(&contents.output_size);
                            disks.add_freed(contents.device, folder.bytes);
                            plan.folders.push(folder);
                        }
                        Err(because) => plan.kept.push(KeptFolder { path: folder.path, because }),
                    }
                }
                Candidate::Stored(item) => {
                    let Some(device) = device_of(&item.folder) else { continue };
                    let age = if goal.for_build.is_some() { Some(RECENT) } else { goal.older_than };
                    let is_over_limit =
                        !item.is_sandboxed() && goal.max_cache_bytes.is_some_and(|max| cache_bytes > max);
                    if is_over_limit
                        || (is_older(Some(item.last_use), age) && disks.wants(device, &item.folder))
                    {
                        cache_bytes -= if item.is_sandboxed() { 0 } else { item.bytes };
                        disks.add_freed(device, item.bytes);
                        plan.cache.push(item);
                    }
                }
            }
        }
        let mut folders = plan.folders.iter().map(|folder| &folder.path).chain(&goal.current);
        plan.falls_short = goal.free_bytes.is_some()
            && folders.any(|folder| device_of(folder).is_some_and(|device| disks.wants(device, folder)));
        Ok(plan)
    }

    pub(crate) fn cache_bytes(&self) -> u64 {
        self.cache.iter().map(|item| item.bytes).sum()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.folders.iter().map(|folder| folder.bytes).fold(self.cache_bytes(), u64::saturating_add)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.cache.is_empty()
    }

    pub(crate) fn users_of(&self, folder: &PlannedFolder) -> Vec<&KnownWorktree> {
        folder.users.iter().map(|&index| &self.worktrees[index]).collect()
    }

    fn scan_folders(&self, goal: &Goal) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for (path, users) in build_folders::find(&self.worktrees, goal.current.as_deref()) {
            let is_current = |&index: &usize| Some(self.worktrees[index].path()) == goal.current.as_deref();
            if goal.for_build.as_ref().is_some_and(|own| own.contains(&path) || users.iter().any(is_current))
            {
                continue;
            }
            let Some(contents) = Contents::scan(&path) else { continue };
            let reason = match goal.free_bytes {
                _ if self.is_abandoned(&path, &users, &contents) => FolderReason::WorktreeGone,
                _ if contents.output.paths.is_empty() => continue,
                Some(_) => FolderReason::Space,
                None => FolderReason::Old,
            };
            let folder = PlannedFolder { path, reason, last_build: contents.last_build, bytes: 0, users };
            candidates.push(Candidate::Folder(folder, contents));
        }
        candidates
    }

    /// A cargo that goes past marshal leaves no marker. It shows by a folder that is older than all the worktrees
    /// that marked it, by a later build, or by output whose sources still exist.
    fn is_abandoned(&self, folder: &Path, users: &BTreeSet<usize>, contents: &Contents) -> bool {
        if users.iter().any(|&index| self.worktrees[index].whereabouts != Whereabouts::Gone) {
            return false;
        }
        let markers = marker::read_all(folder);
        let last_marked = markers.iter().map(|marker| marker.written).max();
        markers.iter().any(|marker| marker.may_have_made(folder))
            && contents.last_build <= last_marked
            && !contents.output.has_living_sources()
            && markers.iter().all(marker::Marker::is_of_gone_worktree)
    }

    fn check_may_go(
        &self,
        folder: &PlannedFolder,
        contents: &Contents,
        activity: &Activity,
    ) -> Result<(), KeptBecause> {
        let users = self.users_of(folder);
        // Git's list is no part of the state folder, so one confirmed worktree answers for its whole repository.
        let is_confirmed = |user: &&KnownWorktree| {
            user.is_of_current_repository
                || user.marked_build_folders().any(|marked| marked == folder.path)
                || user.root().is_some_and(|root| {
                    trust::is_confirmed(root)
                        || git::other_worktrees(root)
                            .filter(|sibling| trust::is_confirmed(sibling))
                            .any(|sibling| git::other_worktrees(&sibling).any(|listed| listed == root))
                })
        };
        if !users.iter().any(is_confirmed) {
            return Err(KeptBecause::Unconfirmed);
        }
        activity.lock_if_unused(&folder.path, &contents.output, &users).map(drop)
    }
}

impl Candidate {
    /// The folder of a worktree that is gone comes before all others.
    fn last_use(&self) -> Option<Timestamp> {
        match self {
            Self::Folder(folder, _) if folder.reason == FolderReason::WorktreeGone => None,
            Self::Folder(folder, _) => folder.last_build,
            Self::Stored(item) => Some(item.last_use),
        }
    }
}

/// Keeps count of what each disk will have free.
struct Disks {
    wanted_free: Option<u64>,
    only: Option<Vec<u64>>,
    /// What the plan frees so far, by device.
    freed: HashMap<u64, u64>,
}

impl Disks {
    fn new(goal: &Goal) -> Self {
        let devices =
            |folders: &Vec<PathBuf>| folders.iter().filter_map(|folder| device_of(folder)).collect();
        Self {
            wanted_free: goal.free_bytes,
            only: goal.for_build.as_ref().map(devices),
            freed: HashMap::new(),
        }
    }

    /// Whether more should go from the `device`, which `folder` is on.
    fn wants(&self, device: u64, folder: &Path) -> bool {
        let freed = self.freed.get(&device).copied().unwrap_or(0);
        let is_short = |wanted| free_disk(folder).is_some_and(|free| free.saturating_add(freed) < wanted);
        self.only.as_ref().is_none_or(|only| only.contains(&device)) && self.wanted_free.is_none_or(is_short)
    }

    fn add_freed(&mut self, device: u64, bytes: u64) {
        *self.freed.entry(device).or_default() += bytes;
    }
}

/// Returns the device that `folder` is on, or will be on once it is made.
fn device_of(folder: &Path) -> Option<u64> {
    folder.ancestors().find_map(|folder| Some(fs::metadata(folder).ok()?.dev()))
}

fn is_older(last_use: Option<Timestamp>, age: Option<Duration>) -> bool {
    let cutoff = age.map(|age| Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN));
    cutoff.is_none_or(|cutoff| last_use.is_none_or(|last_use| last_use <= cutoff))
}
