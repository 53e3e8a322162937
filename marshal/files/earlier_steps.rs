//! What the steps before a step add to its inputs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use uuid::Uuid;

use super::globs;
use super::stamps::StampFiles;
use crate::model::{Digest, Staleness};
use crate::queue::Queue;

/// A step that has to succeed before the one that is checked, directly or not.
pub(crate) struct EarlierStep {
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    pub(crate) outputs: Vec<String>,
    /// The key of its stamp, or `None` if it has no `sources` and so runs every time.
    pub(crate) stamp_key: Option<Digest>,
}

/// The work of the earlier steps, as it stands now.
#[derive(Default)]
pub(super) struct EarlierWork {
    pub(super) outputs: Vec<PathBuf>,
    /// The last run of each step that has no outputs. That run may have changed anything.
    pub(super) runs: BTreeMap<String, Uuid>,
    /// A step that has no outputs and runs every time.
    pub(super) always_runs: Option<String>,
}

impl EarlierWork {
    pub(super) fn read(queue: &Queue, steps: &[EarlierStep]) -> Result<Self, Staleness> {
        let mut work = Self::default();
        for EarlierStep { name, folder, outputs, stamp_key } in steps {
            let found = globs::find(folder, outputs).map_err(Staleness::Unreadable)?;
            // Outputs that match nothing may be misspelt, so they count as none.
            if !found.is_empty() {
                work.outputs.extend(found.iter().map(|file| folder.join(&file.path)));
            } else if let Some(stamp) = stamp_key.and_then(|key| StampFiles::new(queue, key).stamp().ok()?) {
                work.runs.insert(name.clone(), stamp.writer);
            } else {
                work.always_runs.get_or_insert(name.clone());
            }
        }
        Ok(work)
    }
}
