//! `stamps/`: the last run of each step that has `sources`, in each checkout.
//!
//! `KEY.json` alone decides. `KEY.files` saves reading files again, and lets `why` name them.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use serde::{Deserialize, Serialize};

use crate::model::{Digest, Stamp};
use crate::queue::Queue;
use crate::sys::record::{self, Record};
use crate::sys::{StateError, StatePath, Survives};

pub(crate) const FOLDER: &str = "stamps";

pub(crate) struct StampFiles {
    queue: Queue,
    key: Digest,
}

/// The first line of `KEY.files`, which is all that an unchanged tree needs.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SeenSets {
    /// For a whole set of files: a digest of how they look from outside, and one of their content.
    pub(crate) sets: Vec<(Digest, Digest)>,
}

/// The second line.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SeenFiles {
    pub(crate) sources: Vec<SeenFile>,
    pub(crate) outputs: Vec<SeenFile>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SeenFile {
    pub(crate) path: String,
    /// None if it was read so soon after an edit that another edit could leave it looking the same.
    pub(crate) outside: Option<Digest>,
    pub(crate) content: Digest,
}

impl Record for Stamp {
    const VERSION: u64 = 1;
}

impl Record for SeenSets {
    const VERSION: u64 = 1;
}

impl Record for SeenFiles {
    const VERSION: u64 = 1;
}

impl StampFiles {
    pub(crate) fn of(queue: &Queue, key: Digest) -> Self {
        Self { queue: queue.clone(), key }
    }

    /// One that is damaged is as good as none.
    pub(crate) fn stamp(&self) -> Result<Option<Stamp>, StateError> {
        match record::read(self.queue.folder(), &self.path("json")) {
            Err(StateError::Damaged { .. }) => Ok(None),
            read => read,
        }
    }

    /// It is synced, since a success that came back after a power cut would skip a run that was cut short.
    pub(crate) fn set_stamp(&self, stamp: &Stamp) -> Result<(), StateError> {
        self.stamp()?;
        record::replace(&self.path("json"), stamp, Survives::PowerCut)
            .map_err(|cause| self.queue.folder().error(cause))
    }

    /// Marks a run as going for as long as the file is open. With it comes whether another is going.
    pub(crate) fn attend(&self) -> Result<(File, bool), StateError> {
        let attend = || {
            let file = self.path("lock").open_or_create()?;
            let has_company = file.try_lock().is_err();
            // It fails only in the instant that another tests, which the stamp then shows.
            let _ = file.try_lock_shared();
            Ok((file, has_company))
        };
        attend().map_err(|cause: io::Error| self.queue.folder().error(cause))
    }

    pub(crate) fn seen_sets(&self) -> SeenSets {
        self.line(0).unwrap_or_default()
    }

    pub(crate) fn seen_files(&self) -> SeenFiles {
        self.line(1).unwrap_or_default()
    }

    /// An error is dropped, since it only costs reading the files again.
    pub(crate) fn set_seen(&self, sets: &SeenSets, files: &SeenFiles) {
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
        self.queue.folder().join(format!("{FOLDER}/{}.{extension}", self.key))
    }
}
