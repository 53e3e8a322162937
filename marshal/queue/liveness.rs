//! Asks the kernel whether a ticket's owner, or the command it started, still lives.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use nix::libc::pid_t;

use super::ticket_file::{self, TicketFile, command_path};
use super::ticket_text;
use crate::model::{Moment, Stage, Ticket, TicketId};
use crate::policy::{Heartbeat, Probed};
use crate::sys::lock::{is_locked, record_lock_owner};
use crate::sys::{StateError, StateFolder, StatePath};

const LARGEST_TICKET: u64 = 4 << 20;

pub(super) enum Found<'a> {
    Live(LiveTicket<'a>),
    /// Its owner and its command have ended, and left the file.
    Dead,
    /// Released, or granted, since the folder was listed.
    Gone,
}

pub(super) struct LiveTicket<'a> {
    listed: &'a TicketFile,
    path: StatePath,
    file: File,
}

pub(super) fn probe<'a>(folder: &StateFolder, listed: &'a TicketFile) -> Result<Found<'a>, StateError> {
    let path = listed.path(folder);
    let Some(file) = path.open_if_present().map_err(|cause| folder.error(cause))? else {
        return Ok(Found::Gone);
    };
    // In this order: a child has its parent's flock until exec, and takes its own lock before that.
    let lives = is_locked(&file).map_err(|cause| folder.error(cause))?
        || (listed.stage == Stage::Held && command_pid(folder, listed.name.id)?.is_some());
    Ok(if lives { Found::Live(LiveTicket { listed, path, file }) } else { Found::Dead })
}

/// Each `wanted` ticket that has a file. Waiters are listed first, so that a grant hides none.
pub(super) fn probe_all(
    folder: &StateFolder,
    wanted: impl Fn(TicketId) -> bool,
) -> Result<Vec<Probed>, StateError> {
    let mut probed = Vec::new();
    for stage in [Stage::Waiting, Stage::Held] {
        for file in ticket_file::list(folder, stage)?.tickets.iter().filter(|file| wanted(file.name.id)) {
            let is_live = match probe(folder, file)? {
                Found::Live(_) => true,
                Found::Dead => false,
                Found::Gone => continue,
            };
            probed.push(Probed { id: file.name.id, stage, is_live });
        }
    }
    Ok(probed)
}

impl LiveTicket<'_> {
    pub(super) fn read(&self) -> Result<Ticket, StateError> {
        let mut text = Vec::with_capacity(1024);
        // A failed read leaves text that does not decode.
        let _ = (&self.file).take(LARGEST_TICKET).read_to_end(&mut text);
        ticket_text::decode(self.listed, &text, self.path.shown())
    }

    pub(super) fn heartbeat(&self) -> Option<Moment> {
        stamped_heartbeat(&self.file)
    }
}

/// A file's time holds the number of a waiter's beat: one call to write, one to read, and no text to tear.
pub(super) fn stamp_heartbeat(file: &File, now: Moment) -> io::Result<()> {
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(Heartbeat::WAITER.number_at(now)))
}

pub(super) fn stamped_heartbeat(file: &File) -> Option<Moment> {
    let number = file.metadata().ok()?.mtime().cast_unsigned();
    Some(Heartbeat::WAITER.moment_of(number))
}

/// The command that runs under a ticket. The pid is 0 if it is in another PID namespace.
pub(super) fn command_pid(folder: &StateFolder, id: TicketId) -> Result<Option<pid_t>, StateError> {
    static OURS: Mutex<Vec<(TicketId, File)>> = Mutex::new(Vec::new());

    let mut ours = OURS.lock().unwrap_or_else(PoisonError::into_inner);
    let own_pid = std::process::id().cast_signed();
    if ours.iter().any(|(ticket, _)| *ticket == id) {
        return Ok(Some(own_pid));
    }
    let Some(file) = command_path(folder, id).open_if_present().map_err(|cause| folder.error(cause))? else {
        return Ok(None);
    };
    let pid = record_lock_owner(&file).map_err(|cause| folder.error(cause))?;
    if pid == Some(own_pid) {
        // This process is that command. Closing any descriptor of the file would drop its lock.
        ours.push((id, file));
    }
    Ok(pid)
}
