//! What a run does about a disk that is short of space: `gc.keep-free`, and the advice for `min-free-disk`.

use std::ffi::OsString;
use std::fs::TryLockError;
use std::path::PathBuf;

use bytesize::ByteSize;
use nix::libc;

use super::plan::{GcPlan, Goal};
use crate::model::{Problem, Result};
use crate::plan::Plan;
use crate::process::helper::{self, Role};
use crate::queue::Queue;
use crate::sys::files::free_disk;
use crate::sys::{FOLDER_VARIABLE, StateEntry, agent};

/// Starts a collector in the background if the plan builds on a disk that has less free than `gc.keep-free`.
/// Returns what to tell the user if it has done so.
pub(crate) fn start_if_short(queue: &Queue, plan: &Plan) -> Option<String> {
    let wanted = plan.keep_free_bytes?;
    let mut folders = plan.build_folders();
    folders.retain(|folder| free_disk(folder).is_some_and(|free| free < wanted));
    // A sandbox cannot see which programs are running outside it.
    if folders.is_empty() || agent::is_sandboxed() {
        return None;
    }
    let current = plan.worktree.as_ref()?.root();
    let started = helper::spawn(Role::Collector, |command| {
        command.env(FOLDER_VARIABLE, queue.path()).arg(wanted.to_string()).arg(current).args(folders);
        Ok(())
    });
    started.ok()?;
    Some(format!(
        "less than {} is free, so old build output is being removed, as `gc.keep-free` asks",
        ByteSize(wanted)
    ))
}

/// The main function of [`Role::Collector`]. Its arguments are the bytes to free, the build's worktree and its folders.
pub(crate) fn main(args: &[OsString]) -> Result<()> {
    helper::close_inherited_descriptors(None);
    let bad_arguments = || Problem::new("the disk clean-up needs a size and a worktree");
    let [bytes, current, folders @ ..] = args else { return Err(bad_arguments()) };
    let goal = Goal {
        free_bytes: Some(bytes.to_string_lossy().parse().map_err(|_| bad_arguments())?),
        current: Some(current.into()),
        for_build: Some(folders.iter().map(PathBuf::from).collect()),
        ..Goal::default()
    };
    let queue = Queue::open()?;
    let folder = queue.folder();
    let lock =
        folder.join(StateEntry::CollectorLock).open_or_create().map_err(|cause| folder.error(cause))?;
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        return Ok(());
    }
    // SAFETY: the call takes an integer.
    unsafe { libc::nice(10) };
    GcPlan::new(&queue, &goal)?.carry_out(&queue);
    Ok(())
}

/// Says what `gc` would do for a run that needs `wanted` bytes free in the worktree at `current`. This can take seconds.
pub(crate) fn advice(queue: &Queue, current: Option<PathBuf>, wanted: u64) -> Option<String> {
    let plan = GcPlan::new(queue, &Goal { free_bytes: Some(wanted), current, ..Goal::default() }).ok()?;
    if plan.is_empty() {
        return Some("`cargo marshal gc` would free nothing, since no build output is unused".to_owned());
    }
    // The size is rounded up, so that the command frees enough.
    let size = match wanted.div_ceil(1 << 20) {
        mebibytes if mebibytes % 1024 == 0 => format!("{}GiB", mebibytes / 1024),
        mebibytes => format!("{mebibytes}MiB"),
    };
    Some(format!("`cargo marshal gc --free {size}` would free {} of build output", ByteSize(plan.bytes())))
}
