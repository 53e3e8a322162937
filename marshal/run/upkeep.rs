//! Pruning old records in a process of its own, so that no run waits for it.

use crate::model::Result;
use crate::process::helper;
use crate::queue::Queue;
use crate::records::upkeep;
use crate::sys::FOLDER_VARIABLE;

/// The hidden command that makes this binary prune.
pub(crate) const PRUNE: &str = "__prune";

/// Costs one `stat`, except once a day.
pub(super) fn start_if_due(queue: &Queue) {
    if upkeep::is_due(queue)
        && let Ok(mut command) = helper::command(PRUNE)
    {
        command.env(FOLDER_VARIABLE, queue.path());
        let _ = helper::spawn_detached(command);
    }
}

/// Runs as that process.
pub(crate) fn prune() -> Result<()> {
    helper::close_inherited_descriptors();
    upkeep::prune(&Queue::open()?, Some(upkeep::KEPT)).map(drop)
}
