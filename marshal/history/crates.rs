//! `crates/HASH.json`: the memory that the compiler has needed for one crate in one profile.

use uuid::Uuid;

use crate::policy::CratePeaks;
use crate::queue::Queue;
use crate::sys::StateEntry;
use crate::sys::record::{self, Record};
use crate::sys::{StateError, StatePath, Survives};

impl Record for CratePeaks {
    const VERSION: u64 = 1;
}

/// The peaks that are stored under `key`. A record that cannot be read counts as empty.
pub(crate) fn peaks(queue: &Queue, key: Uuid) -> CratePeaks {
    record::read(queue.folder(), &path(queue, key)).ok().flatten().unwrap_or_default()
}

/// Updates the peaks under `key`. An error is ignored, since learning must never fail a build.
pub(crate) fn learn(queue: &Queue, key: Uuid, change: impl FnOnce(CratePeaks) -> CratePeaks) {
    let path = path(queue, key);
    let known = match record::read(queue.folder(), &path) {
        Err(StateError::Newer { .. }) => return,
        read => read.ok().flatten().unwrap_or_default(),
    };
    let _ = record::replace(&path, &change(known), Survives::Crash);
}

fn path(queue: &Queue, key: Uuid) -> StatePath {
    queue.folder().join(StateEntry::CratePeaks).join(format!("{}.json", key.simple()))
}
