//! Chooses the one waiter that reads the queue on each heartbeat.
//!
//! All waiters wake on the same heartbeats, and one reading serves them all. The file `pulse` records the
//! latest heartbeat that a waiter has taken on. It has no lock, since a second reader costs only time.

use std::fs::File;

use crate::model::Moment;
use crate::queue::store::liveness;
use crate::sys::StateEntry;
use crate::sys::StateFolder;

/// The file `pulse`, which is opened when it is first needed.
#[derive(Default)]
pub(super) struct SharedHeartbeat {
    file: Option<File>,
}

impl SharedHeartbeat {
    /// Returns whether no other waiter has taken on `heartbeat`, and records that this one has. If the file
    /// cannot be opened, every waiter counts as the first.
    pub(super) fn try_be_first(&mut self, folder: &StateFolder, heartbeat: Moment) -> bool {
        if self.file.is_none() {
            self.file = folder.join(StateEntry::SharedHeartbeat).open_or_create().ok();
        }
        let Some(file) = &self.file else { return true };
        let is_first = liveness::read_heartbeat(file) != Some(heartbeat);
        if is_first {
            let _ = liveness::write_heartbeat(file, heartbeat);
        }
        is_first
    }
}
