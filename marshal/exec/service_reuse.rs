//! Lets a run use a service that another run has started, which `reuse = true` asks for.
//!
//! The owner has a file in the state folder's `services/`, named by the service's key. Two record locks on it say
//! all that the runs need to know, and the kernel drops each when its holder dies:
//!
//! | Part | Locked by | Means |
//! |---|---|---|
//! | the first byte | the owner and its watchdog | The service is up |
//! | the rest | each user, shared; the owner, once there is none | The service is in use, or is about to be ended |

use std::fs::File;
use std::io::{self, Read, Write};
use std::time::Duration;

use nix::libc;
use serde::{Deserialize, Serialize};

use crate::model::{Digest, TicketId};
use crate::process::GrantVariables;
use crate::queue::Queue;
use crate::sys::lock::{FilePart, part_lock, part_lock_owner};
use crate::sys::record::{self, Record};
use crate::sys::{StateEntry, StatePath};

/// No descriptor tells of a change to a lock, so each side looks this often.
pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(100);
const MAX_RECORD_BYTES: u64 = 1 << 20;

/// What the file holds once the service is ready.
#[derive(Serialize, Deserialize)]
pub(super) struct ReadyService {
    pub(super) ticket: TicketId,
    /// The id by which commands show the owner's run.
    pub(super) run: String,
    pub(super) slots: GrantVariables,
}

impl Record for ReadyService {
    const VERSION: u64 = 1;
}

/// The owner's side. Dropping it tells the users that the service is down.
pub(super) struct Offer {
    path: StatePath,
    pub(super) file: File,
    service: ReadyService,
}

/// A user's side. The service is not ended while this exists, unless it is cancelled.
pub(crate) struct ReusedService {
    file: File,
    pub(super) service: ReadyService,
}

impl Offer {
    /// The service's slot keeps out any other owner, so a file that is there is one that a crash has left.
    pub(super) fn create(queue: &Queue, key: Digest, service: ReadyService) -> io::Result<Self> {
        let path = path_of(queue, key);
        let _ = path.remove();
        let file = path.create_new()?;
        lock(&file, FilePart::FirstByte, libc::F_WRLCK as _)?;
        Ok(Self { path, file, service })
    }

    pub(super) fn announce_ready(&self) -> io::Result<()> {
        (&self.file).write_all(&record::encode(&self.service)?)
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        let _ = self.path.remove();
        // The watchdog shares the lock, so closing the file would not release it.
        let _ = lock(&self.file, FilePart::FirstByte, libc::F_UNLCK as _);
    }
}

impl ReusedService {
    /// Begins to use the service with this key, if another run has it ready and it is not paused.
    pub(super) fn join(queue: &Queue, key: Digest) -> Option<Self> {
        let (file, service) = open_ready(&path_of(queue, key))?;
        if queue.paused_holders().iter().any(|holder| holder.id() == service.ticket) {
            return None;
        }
        lock(&file, FilePart::AfterFirstByte, libc::F_RDLCK as _).ok()?;
        Some(Self { file, service }).filter(Self::is_up)
    }

    pub(super) fn is_up(&self) -> bool {
        has_owner(&self.file)
    }
}

/// Returns `false` if some run uses the service. Otherwise none can begin to from now on.
pub(super) fn close_if_unused(offer: &File) -> bool {
    lock(offer, FilePart::AfterFirstByte, libc::F_WRLCK as _).is_ok()
}

/// Returns the tickets of the services that another run is using.
pub(crate) fn in_use(queue: &Queue) -> Vec<TicketId> {
    let folder = queue.folder().join(StateEntry::Services);
    let names = folder.names().unwrap_or_default();
    let has_user = |offer: &File| {
        part_lock(offer, FilePart::AfterFirstByte, libc::F_OFD_GETLK, libc::F_WRLCK as _)
            .is_ok_and(|found| found.l_type == libc::F_RDLCK as libc::c_short)
    };
    let ready = names.iter().filter_map(|name| open_ready(&folder.join(name)));
    ready.filter(|(offer, _)| has_user(offer)).map(|(_, service)| service.ticket).collect()
}

fn open_ready(path: &StatePath) -> Option<(File, ReadyService)> {
    let file = path.open().ok()?;
    let mut bytes = Vec::new();
    (&file).take(MAX_RECORD_BYTES).read_to_end(&mut bytes).ok()?;
    let service = record::decode(&bytes, path.shown()).ok()?;
    Some((file, service))
}

/// Whether the file's service has ended without removing it.
pub(crate) fn is_left_over(offer: &StatePath) -> bool {
    offer.open().is_ok_and(|file| !has_owner(&file))
}

fn has_owner(offer: &File) -> bool {
    part_lock_owner(offer, FilePart::FirstByte).is_ok_and(|owner| owner.is_some())
}

fn lock(offer: &File, part: FilePart, kind: libc::c_short) -> nix::Result<()> {
    part_lock(offer, part, libc::F_OFD_SETLK, kind).map(drop)
}

fn path_of(queue: &Queue, key: Digest) -> StatePath {
    queue.folder().join(StateEntry::Services).join(key.to_string())
}
