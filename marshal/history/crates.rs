//! `crates/HASH.json`: the memory or the CPU time that the compiler has needed for one crate.

use uuid::Uuid;

use crate::policy::{CratePeaks, CrateTimes};
use crate::queue::Queue;
use crate::sys::StateEntry;
use crate::sys::record::{self, Record};
use crate::sys::{StateError, StatePath, Survives};

impl Record for CratePeaks {
    const VERSION: u64 = 1;
}

impl Record for CrateTimes {
    const VERSION: u64 = 1;
}

/// Returns the key of the CPU times of the unit that cargo calls `name`.
pub(crate) fn unit_key(name: &str) -> Uuid {
    Uuid::new_v5(&Uuid::NAMESPACE_OID, name.as_bytes())
}

/// Returns what is stored under `key`. A record that cannot be read counts as empty.
pub(crate) fn read<T: Record + Default>(queue: &Queue, key: Uuid) -> T {
    record::read(queue.folder(), &path(queue, key)).ok().flatten().unwrap_or_default()
}

/// Updates what is stored under `key`. An error is ignored, since learning must never fail a build.
pub(crate) fn learn<T: Record + Default>(queue: &Queue, key: Uuid, change: impl FnOnce(T) -> T) {
    let path = path(queue, key);
    let known = match record::read(queue.folder(), &path) {
        Err(StateError::Newer { .. }) => return,
        read => read.ok().flatten().unwrap_or_default(),
    };
    let _ = record::replace(&path, &change(known), Survives::Crash);
}

fn path(queue: &Queue, key: Uuid) -> StatePath {
    queue.folder().join(StateEntry::Crates).join(format!("{}.json", key.simple()))
}
