//! Stopping a command's tree for `cargo marshal pause`.

use std::time::Duration;

use nix::unistd::Pid;

use crate::process::tree::Tree;
use crate::queue::Queue;
use crate::sys::{Backoff, lock};

/// A process that runs holds a lock for much less than this.
const LOCK_TIMEOUT: Duration = Duration::from_millis(50);
const FIRST_RETRY: Duration = Duration::from_millis(2);
const LONGEST_RETRY: Duration = Duration::from_millis(500);
/// A lock that is still taken after this long is not the tree's.
const RETRY_LIMIT: Duration = Duration::from_secs(2);

/// Stops the tree, except for the `spared` process, at a moment when it holds none of the state folder's locks.
///
/// The tree may contain nested runs and compiler wrappers. One that was stopped with a lock would block every other
/// run, so the tree goes on for a moment if any lock is taken.
pub(super) fn stop(tree: &mut Tree, spared: Option<Pid>, queue: &Queue) {
    let mut retry = Backoff::doubling(FIRST_RETRY, LONGEST_RETRY).within(RETRY_LIMIT);
    let mut may_retry = true;
    while tree.stop_all(spared) && may_retry && !lock::all_can_be_taken(queue.folder(), LOCK_TIMEOUT) {
        tree.continue_all();
        may_retry = retry.sleep();
    }
}
