//! `stamps/`: the last run of each step that has `sources`, in each checkout.
//!
//! `KEY.json` is the stamp, which alone decides. `KEY.files` is a cache of hashes, which saves reading
//! files again and lets `why` name those that changed.

use std::fs::File;
use std::io::{BufRead, BufReader};

use serde::{Deserialize, Serialize};

use crate::model::{Digest, FileRole, Stamp};
use crate::queue::Queue;
use crate::sys::StateEntry;
use crate::sys::record::{self, Record};
use crate::sys::{StateError, StatePath, Survives};

/// The files in the state folder that belong to one step in one checkout.
pub(crate) struct StampFiles {
    queue: Queue,
    key: Digest,
}

/// The first line of `KEY.files`, which is all that an unchanged tree needs.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct WholeSetHashes {
    /// The metadata hash and the content hash of each whole set of files.
    pub(crate) sets: Vec<(Digest, Digest)>,
}

/// The second line of `KEY.files`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FileHashes {
    pub(crate) sources: Vec<HashedFile>,
    pub(crate) outputs: Vec<HashedFile>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct HashedFile {
    pub(crate) path: String,
    /// This is `None` if the file was read so soon after an edit that another edit could leave its metadata
    /// the same.
    #[serde(rename = "outside")]
    pub(crate) metadata_hash: Option<Digest>,
    pub(crate) content: Digest,
}

/// A shared lock, which shows for as long as it is held that the step is running.
pub(crate) struct RunLock {
    _file: File,
    pub(crate) found_another_run: bool,
}

impl FileHashes {
    pub(crate) fn with_role(&self, role: FileRole) -> &[HashedFile] {
        match role {
            FileRole::Source => &self.sources,
            FileRole::Output => &self.outputs,
        }
    }
}

impl Record for Stamp {
    const VERSION: u64 = 1;
}

impl Record for WholeSetHashes {
    const VERSION: u64 = 1;
}

impl Record for FileHashes {
    const VERSION: u64 = 1;
}

impl StampFiles {
    pub(crate) fn new(queue: &Queue, key: Digest) -> Self {
        Self { queue: queue.clone(), key }
    }

    /// Reads the stamp. A damaged stamp counts as none.
    pub(crate) fn stamp(&self) -> Result<Option<Stamp>, StateError> {
        match record::read(self.queue.folder(), &self.path("json")) {
            Err(StateError::Damaged { .. }) => Ok(None),
            read => read,
        }
    }

    /// Writes the stamp. It is synced, since an old success that came back after a power cut would skip a
    /// run that was cut short.
    pub(crate) fn set_stamp(&self, stamp: &Stamp) -> Result<(), StateError> {
        // A stamp of a newer version must not be overwritten.
        self.stamp()?;
        record::replace(&self.path("json"), stamp, Survives::PowerCut)
            .map_err(|cause| self.queue.folder().error(cause))
    }

    pub(crate) fn lock_for_run(&self) -> Result<RunLock, StateError> {
        let file = self.path("lock").open_or_create().map_err(|cause| self.queue.folder().error(cause))?;
        let found_another_run = file.try_lock().is_err();
        // This fails only in the instant that another run tests the lock, and the stamp then shows that run.
        let _ = file.try_lock_shared();
        Ok(RunLock { _file: file, found_another_run })
    }

    pub(crate) fn whole_set_hashes(&self) -> WholeSetHashes {
        self.line(0).unwrap_or_default()
    }

    pub(crate) fn file_hashes(&self) -> FileHashes {
        self.line(1).unwrap_or_default()
    }

    /// Writes the cache. An error is ignored, since it only means reading the files again.
    pub(crate) fn store_hashes(&self, sets: &WholeSetHashes, files: &FileHashes) {
        if let (Ok(sets), Ok(files)) = (record::encode(sets), record::encode(files)) {
            let _ = self.path("files").replace(&[sets, files].concat(), Survives::Crash);
        }
    }

    fn line<T: Record>(&self, index: usize) -> Option<T> {
        let path = self.path("files");
        let line = BufReader::new(path.open().ok()?).split(b'\n').nth(index)?.ok()?;
        record::decode(&line, path.shown()).ok()
    }

    fn path(&self, extension: &str) -> StatePath {
        self.queue.folder().join(StateEntry::Stamps).join(format!("{}.{extension}", self.key))
    }
}
