//! What decides whether a job's result can be given again: the checkout that it ran on, whether
//! anyone has had it, and which job is the newest of its kind.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::log::Log;
use super::record::{LOG, StoredJob};
use super::store::{JobStore, OpenJob};
use crate::model::Digest;
use crate::sys::record::{self, Record};
use crate::sys::{StatePath, Survives};

pub(super) const NEWEST: &str = "newest";
/// An empty file.
const HEARD: &str = "heard";

#[derive(Clone, Copy)]
pub(crate) enum Since {
    Start,
    /// Known only of a job that has failed, which may have left files of its own.
    End,
}

impl Since {
    fn file(self) -> &'static str {
        match self {
            Self::Start => "checkout.json",
            Self::End => "checkout-left.json",
        }
    }
}

/// A job's files as they were at one moment.
#[derive(Serialize, Deserialize)]
pub(crate) struct Baseline {
    pub(crate) coverage: Coverage,
    /// Of how they all looked from outside.
    pub(crate) outside: Digest,
    /// The looks and content of each that was so new that an edit could leave it looking the same.
    pub(crate) unsettled: Vec<(Digest, Digest)>,
}

/// The files that a job may read.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Coverage {
    /// All in them that git does not ignore.
    pub(crate) worktrees: Vec<String>,
    pub(crate) steps: Vec<CoveredStep>,
    /// The files in those worktrees that marshal's own output goes to.
    pub(crate) left_out: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct CoveredStep {
    pub(crate) folder: String,
    pub(crate) sources: Vec<String>,
    pub(crate) outputs: Vec<String>,
}

/// `newest/<likeness>.json`, which saves reading every job.
#[derive(Serialize, Deserialize)]
struct Newest {
    job: Uuid,
}

impl Record for Baseline {
    const VERSION: u64 = 1;
}

impl Record for Newest {
    const VERSION: u64 = 1;
}

impl OpenJob {
    /// An error is dropped: with no baseline, the job answers for no other.
    pub(crate) fn set_baseline(&self, since: Since, baseline: &Baseline) {
        if self.folder.exists() {
            let _ = record::replace(&self.folder.join(since.file()), baseline, Survives::Crash);
        }
    }
}

impl JobStore<'_> {
    pub(crate) fn baseline(self, job: &StoredJob, since: Since) -> Option<Baseline> {
        record::read(self.0.folder(), &job.folder.join(since.file())).ok()?
    }

    pub(crate) fn result_delivered(self, id: Uuid) -> bool {
        self.folder(id).join(HEARD).exists()
    }

    /// Notes that someone has had the result, and says whether they are the first.
    pub(crate) fn mark_result_delivered(self, id: Uuid) -> bool {
        self.folder(id).join(HEARD).open_new().is_ok()
    }

    /// The same, unless a follower is about to have it.
    pub(crate) fn claim_result(self, id: Uuid) -> bool {
        Log::unless_open(&self.folder(id).join(LOG), || self.mark_result_delivered(id)) == Some(true)
    }

    pub(crate) fn newest_like(self, likeness: Digest) -> Option<StoredJob> {
        let Newest { job } = record::read(self.0.folder(), &self.newest_path(likeness)).ok()??;
        self.read(&self.folder(job)).ok().filter(|job| job.description.likeness == Some(likeness))
    }

    /// An error is dropped, since it only costs a run.
    pub(crate) fn set_newest(self, likeness: Digest, job: Uuid) {
        let _ = record::replace(&self.newest_path(likeness), &Newest { job }, Survives::Crash);
    }

    fn newest_path(self, likeness: Digest) -> StatePath {
        self.0.folder().join(format!("{NEWEST}/{likeness}.json"))
    }
}
