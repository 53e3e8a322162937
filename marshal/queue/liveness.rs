//! Asks the kernel whether a ticket's owner, or the command it started, still lives.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use nix::libc::{O_NONBLOCK, pid_t};

use super::Error;
use super::clock::Beat;
use super::folder::Folder;
use super::name::{Stage, TicketId, TicketName};
use super::ticket::Ticket;
use crate::permit::lock_owner;

const LARGEST_TICKET: u64 = 4 << 20;

pub(super) enum Found {
    Live(Live),
    /// Its owner and its command have ended, and left the file.
    Dead,
    /// Released, or granted, since the folder was listed.
    Gone,
}

pub(super) struct Live {
    file: File,
    path: PathBuf,
    name: TicketName,
    stage: Stage,
}

pub(super) fn probe(folder: &Folder, name: TicketName, stage: Stage) -> Result<Found, Error> {
    let path = folder.join(name.path(stage));
    let Some(file) = open(&path).map_err(|cause| folder.error(cause))? else { return Ok(Found::Gone) };
    // In this order: a child has its parent's flock until exec, and takes its own lock before that.
    let lives = is_locked(&file).map_err(|cause| folder.error(cause))?
        || (stage == Stage::Held && command_pid(folder, name.id)?.is_some());
    Ok(if lives { Found::Live(Live { file, path, name, stage }) } else { Found::Dead })
}

impl Live {
    pub(super) fn read(&self) -> Result<Ticket, Error> {
        let mut text = Vec::with_capacity(1024);
        // A failed read leaves text that does not decode.
        let _ = (&self.file).take(LARGEST_TICKET).read_to_end(&mut text);
        Ticket::decode(self.name, self.stage, &text, &self.path)
    }

    /// A waiter stamps its ticket's time with each beat, which it cannot do while stopped.
    pub(super) fn is_suspended(&self, now: Beat) -> bool {
        Beat::stamped_on(&self.file).is_some_and(|beat| beat.is_stale_at(now))
    }

    /// Takes back a dozing waiter's leave to skip beats, and says whether it had any.
    pub(super) fn rouse(&self, now: Beat) -> bool {
        Beat::stamped_on(&self.file).is_some_and(|beat| beat > now) && now.stamp(&self.file).is_ok()
    }
}

fn open(path: &Path) -> io::Result<Option<File>> {
    match File::options().read(true).custom_flags(O_NONBLOCK).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

/// Probes take a shared lock, so that two at once do not mistake each other for the owner.
fn is_locked(file: &File) -> io::Result<bool> {
    match file.try_lock_shared() {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Whether some process has a `flock` on the file or folder at `path`.
pub(crate) fn has_owner(path: &Path) -> io::Result<bool> {
    open(path)?.map_or(Ok(false), |file| is_locked(&file))
}

/// The command that runs under a ticket. The pid is 0 if it is in another PID namespace.
pub(super) fn command_pid(folder: &Folder, id: TicketId) -> Result<Option<pid_t>, Error> {
    static OURS: Mutex<Vec<(TicketId, File)>> = Mutex::new(Vec::new());

    let mut ours = OURS.lock().unwrap_or_else(PoisonError::into_inner);
    let own_pid = std::process::id().cast_signed();
    if ours.iter().any(|(ticket, _)| *ticket == id) {
        return Ok(Some(own_pid));
    }
    let Some(file) = open(&command_path(folder, id)).map_err(|cause| folder.error(cause))? else {
        return Ok(None);
    };
    let pid = lock_owner(&file).map_err(|cause| folder.error(cause))?;
    if pid == Some(own_pid) {
        // This process is that command. Closing any descriptor of the file would drop its lock.
        ours.push((id, file));
    }
    Ok(pid)
}

pub(super) fn command_path(folder: &Folder, id: TicketId) -> PathBuf {
    folder.join(format!("commands/{id}"))
}

pub(super) fn bell_path(folder: &Folder, id: TicketId) -> PathBuf {
    folder.join(format!("bells/{id}"))
}

/// The ticket goes last, so that a crash here leaves something for the next sweep to find.
pub(super) fn remove(folder: &Folder, name: TicketName, stage: Stage) {
    let _ = fs::remove_file(bell_path(folder, name.id));
    if stage == Stage::Held {
        let _ = fs::remove_file(command_path(folder, name.id));
    }
    let _ = fs::remove_file(folder.join(name.path(stage)));
}
