//! The build folder that is to be filled: its locks, what it has, and marshal's own files in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::copy::make_parent;
use super::layout::{FolderListing, UnitId, units_in};
use super::unit::{Fingerprint, FinishedUnit};
use crate::model::{Digest, TicketId};
use crate::sys::platform;
use crate::sys::record::{self, Record};
use crate::tools::cargo::build::CargoBuild;
use crate::tools::cargo::build_dir::CARGO_LOCK_FILES;

const CLAIM_FILE: &str = "builder.json";
/// Backup tools skip a folder that has this in its `CACHEDIR.TAG`.
const CACHE_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

pub(super) struct OwnFolder<'a> {
    pub(super) path: &'a Path,
    pub(super) build: &'a CargoBuild<'a>,
}

/// What has been finished in it.
pub(super) struct Holdings {
    /// Of the units that the build wants. None for one that cannot be read.
    pub(super) units: BTreeMap<UnitId, (Fingerprint, Option<FinishedUnit>)>,
    /// What any unit was built on.
    pub(super) built_on: BTreeSet<u64>,
}

/// What a cold build is about to compile. It is written before that build's cargo has its lock.
#[derive(Serialize, Deserialize)]
pub(super) struct BuildClaim {
    pub(super) run: Option<TicketId>,
    /// The hashes of the units.
    pub(super) units: BTreeSet<String>,
    pub(super) wrapper: Option<Digest>,
}

impl Record for BuildClaim {
    const VERSION: u64 = 1;
}

impl OwnFolder<'_> {
    pub(super) fn holdings(&self, wanted: &BTreeSet<UnitId>) -> Holdings {
        let planned = units_in(self.path).into_iter();
        let finished: Vec<_> =
            planned.filter_map(|id| Some((Fingerprint::read(self.path, &id)?, id))).collect();
        let built_on = finished.iter().flat_map(|(fingerprint, _)| fingerprint.built_on.clone()).collect();
        let mut listing = FolderListing::of(self.path);
        let read = |(fingerprint, id): (Fingerprint, UnitId)| {
            let unit = FinishedUnit::read(&mut listing, &id, fingerprint.clone());
            (id, (fingerprint, unit))
        };
        Holdings {
            units: finished.into_iter().filter(|(_, id)| wanted.contains(id)).map(read).collect(),
            built_on,
        }
    }

    pub(super) fn claim(&self, claim: &BuildClaim) -> io::Result<()> {
        let own = self.make()?;
        let unfinished = own.join(format!("{CLAIM_FILE}.{}", std::process::id()));
        fs::write(&unfinished, record::encode(claim)?)
            .and_then(|()| fs::rename(unfinished, own.join(CLAIM_FILE)))
    }

    pub(super) fn mark(&self) -> io::Result<()> {
        self.make().and_then(|_| fs::write(self.path.join(self.build.marker_file()), ""))
    }

    /// Keeps every cargo out of those units' profiles, for as long as the files are open.
    pub(super) fn lock(
        &self,
        units: &BTreeSet<UnitId>,
        mut before_waiting: impl FnMut(),
    ) -> io::Result<Vec<File>> {
        // As cargo does, the host's profile comes before those of the targets.
        let profiles: BTreeSet<_> = units.iter().map(|id| (id.profile.iter().count(), &id.profile)).collect();
        let take = |path: PathBuf| {
            make_parent(&path)?;
            let file = File::options().create(true).append(true).open(path)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::Error(cause)) => return Err(cause),
                Err(TryLockError::WouldBlock) => {
                    before_waiting();
                    file.lock()?;
                }
            }
            Ok(file)
        };
        let locks = profiles
            .iter()
            .flat_map(|(_, profile)| CARGO_LOCK_FILES.map(|name| self.path.join(profile).join(name)));
        locks.map(take).collect()
    }

    /// An empty folder on the same disk, which cargo never reads. Call it with the locks.
    pub(super) fn staging(&self) -> io::Result<PathBuf> {
        let staging = self.make()?.join("staging");
        if staging.exists() {
            fs::remove_dir_all(&staging)?;
        }
        fs::create_dir(&staging).map(|()| staging)
    }

    /// Returns marshal's own folder.
    fn make(&self) -> io::Result<PathBuf> {
        if !self.path.exists() {
            // Cargo keeps a build folder out of backups only if it has made that folder itself.
            fs::create_dir_all(self.path)?;
            platform::exclude_from_backups(self.path);
            fs::write(self.path.join("CACHEDIR.TAG"), CACHE_TAG)?;
        }
        let own = self.path.join(self.build.marshal_folder());
        fs::create_dir_all(&own).map(|()| own)
    }
}

impl BuildClaim {
    /// The last in any worktree's `folder`, with its age.
    pub(super) fn read(folder: &Path, build: &CargoBuild) -> Option<(Self, Duration)> {
        let file = folder.join(build.marshal_folder()).join(CLAIM_FILE);
        let claim = record::decode(&fs::read(&file).ok()?, &file).ok()?;
        Some((claim, file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default()))
    }
}
