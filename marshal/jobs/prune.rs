//! Removing finished jobs, old history and old learned data from the state folder.

use std::io::ErrorKind;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use super::log::Log;
use super::record::{LOG, StoredJob};
use super::store::{JobStore, id_of};
use crate::exec::service_reuse;
use crate::history::store;
use crate::model::Result;
use crate::process::helper::{self, Role};
use crate::queue::{Error, Queue};
use crate::sys::lock::has_owner;
use crate::sys::{EntryKind, StateEntry};
use crate::sys::{FOLDER_VARIABLE, StatePath};
use crate::worktrees::{self, Registry};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// The daily pruning keeps what is younger than this.
pub(crate) const RETENTION: Duration = DAY.saturating_mul(30);
/// The most that the logs of finished jobs may take together.
const MAX_LOG_BYTES: u64 = 1 << 30;
const LARGE_LOG_BYTES: u64 = 1 << 20;
/// A draft is a job's folder before it is published. No submitter takes this long between making one and
/// locking it.
const DRAFT_AGE: Duration = Duration::from_secs(3600);

#[derive(Serialize)]
pub(crate) struct Pruned {
    pub(crate) jobs: usize,
    pub(crate) history_days: usize,
    /// How many jobs were kept because only a later release can tell how they ended.
    #[serde(skip)]
    pub(crate) left_unknown: usize,
}

/// Returns `true` once a day. A new state folder has nothing to prune, and only starts the count.
pub(crate) fn is_due(queue: &Queue) -> bool {
    let marker = queue.folder().join(StateEntry::LastPruned);
    if age(&marker).is_some_and(|age| age <= DAY) {
        return false;
    }
    let is_new = !marker.exists();
    marker.open_or_create().and_then(|file| file.set_modified(SystemTime::now())).is_ok() && !is_new
}

/// Removes what ended longer ago than `older_than`, or everything that has ended. A job that
/// someone follows stays.
pub(crate) fn prune(queue: &Queue, older_than: Option<Duration>) -> Result<Pruned> {
    let cutoff = older_than.map(|length| Timestamp::now().checked_sub(length).unwrap_or(Timestamp::MIN));
    let jobs = JobStore(queue);
    let mut pruned = Pruned { jobs: 0, history_days: store::prune(queue, cutoff)?, left_unknown: 0 };
    for id in jobs.ids(StateEntry::Jobs)? {
        let folder = jobs.folder(id);
        let has_ended = match jobs.classify(&folder) {
            Ok(job) if job.lives() || cutoff.is_some_and(|cutoff| job.status.heartbeat >= cutoff) => false,
            Ok(job) if job.has_unknown_result() => {
                pruned.left_unknown += 1;
                false
            }
            Ok(_) => true,
            Err(Error::Damaged { .. }) => is_abandoned(&folder, older_than) && !jobs.has_holder(id)?,
            Err(_) => false,
        };
        if has_ended && remove_job(queue, id)? {
            pruned.jobs += 1;
        }
    }
    pruned.jobs += keep_within_size(queue)?;
    for name in queue.folder().list(StateEntry::Jobs)? {
        let draft = queue.folder().join(StateEntry::Jobs).join(&name);
        let id = name.to_str().and_then(|name| name.strip_prefix('.')?.parse().ok());
        if let Some(id) = id.filter(|_| is_abandoned(&draft, Some(DRAFT_AGE))) {
            let _ = jobs.wake_pipe_path(id).remove();
            let _ = draft.remove_tree();
        }
    }
    for &folder in StateEntry::ALL.iter().filter(|entry| entry.kind() == EntryKind::CacheFolder) {
        for name in queue.folder().list(folder)? {
            let cached = queue.folder().join(folder).join(name);
            if older_than.is_none_or(|length| age(&cached).is_some_and(|age| age > length)) {
                let _ = cached.remove_tree();
            }
        }
    }
    for name in queue.folder().list(StateEntry::Services)? {
        let offer = queue.folder().join(StateEntry::Services).join(name);
        if age(&offer).is_some_and(|age| age > DRAFT_AGE) && service_reuse::is_left_over(&offer) {
            let _ = offer.remove();
        }
    }
    queue.forget_stale_places()?;
    worktrees::forget_gone(Registry(queue), cutoff)?;
    Ok(pruned)
}

/// Removes the oldest finished jobs until the logs of the rest fit the limit, and returns how many it
/// removed. The job that ended last stays whatever its size, since somebody is about to ask for it.
fn keep_within_size(queue: &Queue) -> Result<usize> {
    let jobs = JobStore(queue);
    let mut finished: Vec<StoredJob> = jobs
        .ids(StateEntry::Jobs)?
        .into_iter()
        .filter_map(|id| jobs.classify(&jobs.folder(id)).ok())
        .collect();
    finished.retain(|job| job.description.has_size_limit && !job.lives() && !job.has_unknown_result());
    finished.sort_by_key(|job| job.status.heartbeat);
    let sizes: Vec<u64> = finished.iter().map(|job| size_of(&job.log())).collect();
    let mut total: u64 = sizes.iter().sum();
    finished.pop();

    let mut removed = 0;
    for (job, size) in finished.iter().zip(sizes) {
        if total > MAX_LOG_BYTES
            && let Some(id) = id_of(&job.folder)
            && remove_job(queue, id)?
        {
            total -= size;
            removed += 1;
        }
    }
    Ok(removed)
}

/// Makes room at once for a job that has ended with a large log. Small ones wait for the daily pruning, so
/// that a short job does not read all the others.
pub(super) fn make_room_for(queue: &Queue, job: Uuid) -> Result<()> {
    if size_of(&JobStore(queue).folder(job).join(LOG)) > LARGE_LOG_BYTES {
        keep_within_size(queue)?;
    }
    Ok(())
}

/// Returns `false` if someone follows the job, or another pruning has removed it.
fn remove_job(queue: &Queue, id: Uuid) -> Result<bool> {
    let jobs = JobStore(queue);
    let folder = jobs.folder(id);
    // The folder is hidden first, so that nobody reads half a job.
    let draft = folder.sibling(format!(".{id}"));
    if !matches!(Log::unless_open(&folder.join(LOG), || folder.rename(&draft)), Some(Ok(()))) {
        return Ok(false);
    }
    let _ = jobs.wake_pipe_path(id).remove();
    match draft.remove_tree() {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(queue.folder().error(cause).into()),
        // If it is gone, another pruning took it for an abandoned draft.
        _ => Ok(true),
    }
}

fn size_of(log: &StatePath) -> u64 {
    log.stat().map_or(0, |file| file.st_size.unsigned_abs())
}

fn is_abandoned(folder: &StatePath, older_than: Option<Duration>) -> bool {
    has_owner(folder).is_ok_and(|owned| !owned)
        && older_than.is_none_or(|length| age(folder).is_some_and(|age| age > length))
}

fn age(path: &StatePath) -> Option<Duration> {
    Timestamp::now().duration_since(path.modified()?).try_into().ok()
}

/// Starts a pruner in the background once a day. On every other call this costs one `stat`.
pub(crate) fn start_if_due(queue: &Queue) {
    if is_due(queue) {
        // If the pruner cannot be started, tomorrow's does its work.
        let _ = helper::spawn(Role::Pruner, |command| {
            command.env(FOLDER_VARIABLE, queue.path());
            Ok(())
        });
    }
}

/// The main function of [`Role::Pruner`].
pub(crate) fn main() -> Result<()> {
    helper::close_inherited_descriptors(None);
    prune(&Queue::open()?, Some(RETENTION)).map(drop)
}
