//! Finds out whether a ticket's run is alive, and whether it is suspended.
//!
//! A ticket is alive while its process holds a `flock` on its file, or while its command or its clean-up
//! watcher holds a record lock on a file in `commands/`. The kernel drops both locks when a process dies, so
//! no pid or age has to be trusted. A suspended process keeps its locks, and only its heartbeat shows that it
//! has stopped.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use nix::libc::{self, pid_t};

use super::ticket_file::{self, TicketFile, command_path};
use super::ticket_text;
use crate::model::{Moment, Ticket, TicketId, TicketStage};
use crate::policy::{Heartbeat, TicketProbe};
use crate::sys::lock::{FilePart, is_locked, part_lock, part_lock_owner};
use crate::sys::{StateError, StateFolder, StatePath};

const MAX_TICKET_BYTES: u64 = 4 << 20;

/// The result of probing a ticket's file.
pub(crate) enum Liveness<'a> {
    Live(LiveTicket<'a>),
    /// The ticket's process and its command have both ended, and left the file behind.
    Dead,
    /// The ticket has been released or granted since its folder was listed.
    Gone,
}

/// The open file of a ticket that is alive.
pub(crate) struct LiveTicket<'a> {
    listed: &'a TicketFile,
    path: StatePath,
    file: File,
}

/// Opens a listed ticket's file, and asks the kernel whether its run is alive.
pub(crate) fn probe<'a>(folder: &StateFolder, listed: &'a TicketFile) -> Result<Liveness<'a>, StateError> {
    let path = listed.path(folder);
    let Some(file) = path.open_if_present().map_err(|cause| folder.error(cause))? else {
        return Ok(Liveness::Gone);
    };
    // The order of the two tests matters. A child shares its parent's `flock` until exec, and takes its own
    // lock before that, so in this order one of them is always found.
    let is_alive = is_locked(&file).map_err(|cause| folder.error(cause))?
        || (listed.stage == TicketStage::Held
            && lock_owner(folder, listed.name.id, FilePart::Whole)?.is_some());
    Ok(if is_alive { Liveness::Live(LiveTicket { listed, path, file }) } else { Liveness::Dead })
}

/// Probes each `wanted` ticket that has a file. The waiters are listed before the holders, so that a ticket
/// which is granted in between is not missed.
pub(crate) fn probe_all(
    folder: &StateFolder,
    wanted: impl Fn(TicketId) -> bool,
) -> Result<Vec<TicketProbe>, StateError> {
    let mut probed = Vec::new();
    for stage in [TicketStage::Waiting, TicketStage::Held] {
        for file in ticket_file::list(folder, stage)?.tickets.iter().filter(|file| wanted(file.name.id)) {
            let is_live = match probe(folder, file)? {
                Liveness::Live(_) => true,
                Liveness::Dead => false,
                Liveness::Gone => continue,
            };
            probed.push(TicketProbe { id: file.name.id, stage, is_live });
        }
    }
    Ok(probed)
}

impl LiveTicket<'_> {
    pub(crate) fn read(&self) -> Result<Ticket, StateError> {
        let mut text = Vec::with_capacity(1024);
        // A failed read leaves text that does not decode.
        let _ = (&self.file).take(MAX_TICKET_BYTES).read_to_end(&mut text);
        ticket_text::decode(self.listed, &text, self.path.shown())
    }

    pub(crate) fn heartbeat(&self) -> Option<Moment> {
        read_heartbeat(&self.file)
    }
}

/// Stores the number of a waiter's heartbeat as the file's modification time. That takes one call to write
/// and one to read, and unlike text it cannot be seen half written.
pub(crate) fn write_heartbeat(file: &File, now: Moment) -> io::Result<()> {
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(Heartbeat::WAITER.number_at(now)))
}

pub(crate) fn read_heartbeat(file: &File) -> Option<Moment> {
    let number = file.metadata().ok()?.mtime().cast_unsigned();
    Some(Heartbeat::WAITER.moment_of(number))
}

/// Keeps a holder's ticket alive for as long as the result is open. The lock leaves out the file's first byte,
/// so that its owner is not taken for the command.
pub(crate) fn keep_alive(folder: &StateFolder, id: TicketId) -> io::Result<File> {
    let file = command_path(folder, id).open()?;
    part_lock(&file, FilePart::AfterFirstByte, libc::F_OFD_SETLK, libc::F_RDLCK as _)?;
    Ok(file)
}

/// Returns the pid of the command that runs under a ticket, if one does. The pid is 0 if the command is in
/// another PID namespace.
pub(crate) fn command_pid(folder: &StateFolder, id: TicketId) -> Result<Option<pid_t>, StateError> {
    lock_owner(folder, id, FilePart::FirstByte)
}

fn lock_owner(folder: &StateFolder, id: TicketId, part: FilePart) -> Result<Option<pid_t>, StateError> {
    // These are the lock files of the tickets whose command is this very process. They are never closed,
    // because closing any descriptor of a file drops the process's record lock on it.
    static OWN_LOCK_FILES: Mutex<Vec<(TicketId, File)>> = Mutex::new(Vec::new());

    let mut own_lock_files = OWN_LOCK_FILES.lock().unwrap_or_else(PoisonError::into_inner);
    let own_pid = std::process::id().cast_signed();
    if own_lock_files.iter().any(|(ticket, _)| *ticket == id) {
        return Ok(Some(own_pid));
    }
    let Some(file) = command_path(folder, id).open_if_present().map_err(|cause| folder.error(cause))? else {
        return Ok(None);
    };
    let pid = part_lock_owner(&file, part).map_err(|cause| folder.error(cause))?;
    if pid == Some(own_pid) {
        own_lock_files.push((id, file));
    }
    Ok(pid)
}
