//! The lock by which one worktree builds a unit while the others wait for its result.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::entry::touch;
use super::location::{Store, Stores};
use crate::model::{Clocks, Digest, Moment, Party, Usage, WaitReason, WarmWait};
use crate::policy::Heartbeat;
use crate::queue::live_registry::{LiveRegistry, OwnEntry};
use crate::queue::{Queue, inherited_ancestors};
use crate::sys::Backoff;
use crate::sys::lock::is_locked;

/// A builder whose processes have used no CPU for this long stops its heartbeat, since it may be stuck.
const LONGEST_IDLE: Duration = Duration::from_secs(20);
/// A shorter wait is not worth showing.
const SHOWN_AFTER: Duration = Duration::from_millis(200);

/// The right to build a unit. The file holds the id of the builder's run, and its time is the builder's heartbeat.
pub(crate) struct Claim {
    file: File,
    path: PathBuf,
    last_busy: Moment,
}

/// Another process has the claim.
pub(crate) struct Taken;

impl Claim {
    /// Returns `None` if the store cannot be written, in which case there is nothing for others to wait for.
    pub(crate) fn try_take(store: &Store, id: Digest) -> Result<Option<Self>, Taken> {
        let path = claim_path(store, id);
        let open = || {
            store.make_folder(path.parent().unwrap_or(&path))?;
            File::options().append(true).create(true).open(&path)
        };
        let Ok(mut file) = open() else { return Ok(None) };
        match file.try_lock() {
            Err(fs::TryLockError::Error(_)) => return Ok(None),
            // A file that has lost its name was released between the open and the lock.
            Ok(()) if has_name(&file) => {}
            _ => return Err(Taken),
        }
        let run = inherited_ancestors().first().map(ToString::to_string).unwrap_or_default();
        let _ = file.set_len(0).and_then(|()| file.write_all(run.as_bytes()));
        Ok(Some(Self { file, path, last_busy: Moment::now() }))
    }

    /// Waits while another process builds the unit, and returns `false` if the `deadline` came first. A builder that
    /// has stalled loses its claim.
    pub(crate) fn wait_while_taken(stores: &Stores, id: Digest, deadline: Option<Moment>) -> bool {
        stores.all().all(|store| wait_for_release(&claim_path(store, id), deadline))
    }

    /// Tells the waiters that the unit is still being built, unless it has been idle for too long.
    pub(crate) fn report(&mut self, usage: Usage) {
        if usage.is_busy {
            self.last_busy = Moment::now();
        }
        if self.last_busy.elapsed() < LONGEST_IDLE {
            let _ = touch(&self.file);
        }
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        remove_if_named(&self.file, &self.path);
    }
}

fn claim_path(store: &Store, id: Digest) -> PathBuf {
    store.path.join("claims").join(id.to_string())
}

fn has_name(file: &File) -> bool {
    file.metadata().is_ok_and(|found| found.nlink() > 0)
}

/// Once the file has lost its name, that name may belong to the claim of whoever took over.
fn remove_if_named(file: &File, path: &Path) {
    if has_name(file) {
        let _ = fs::remove_file(path);
    }
}

fn wait_for_release(path: &Path, deadline: Option<Moment>) -> bool {
    let Ok(file) = File::open(path) else { return true };
    let began = Moment::now();
    let (mut last_beat, mut heard_at) = (None::<SystemTime>, began);
    let mut shown = None;
    let mut pause = Backoff::gentle(Duration::from_millis(2), Duration::from_millis(40));
    while has_name(&file) && is_locked(&file).unwrap_or(false) {
        let beat = file.metadata().and_then(|found| found.modified()).ok();
        if beat != last_beat {
            (last_beat, heard_at) = (beat, Moment::now());
        } else if Heartbeat::CLAIM.has_stopped(heard_at.elapsed()) {
            remove_if_named(&file, path);
            break;
        }
        if deadline.is_some_and(|deadline| Moment::now() >= deadline) {
            return false;
        }
        if began.elapsed() >= SHOWN_AFTER {
            shown.get_or_insert_with(|| show_wait(path));
        }
        pause.sleep();
    }
    true
}

/// Publishes whom this process waits for, so that its run and `status` can say so.
fn show_wait(claim: &Path) -> Option<OwnEntry<WarmWait>> {
    let (queue, now) = (Queue::open().ok()?, Clocks::now());
    let run = fs::read_to_string(claim).ok()?;
    let builder = match queue.holders().ok()?.iter().find(|holder| holder.id().to_string() == run) {
        Some(holder) => holder.party(None, now),
        None => Party::unknown(String::new(), "another build".to_owned(), now.wall),
    };
    let blocked = WaitReason::AwaitingCrates { crates: 1, builders: vec![builder] };
    LiveRegistry::warm_waits(queue.folder()).publish(&WarmWait { runs: inherited_ancestors(), blocked })
}
