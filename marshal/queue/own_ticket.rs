use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use super::bell::Bell;
use super::clock::Beat;
use super::folder::{Folder, Lock, making_parent, private};
use super::name::{Stage, TicketId};
use super::ticket::Ticket;
use super::{Error, line, liveness};

/// The files of a ticket that this process owns. Dropping it leaves the queue.
#[derive(Debug)]
pub(super) struct OwnTicket {
    pub(super) folder: Folder,
    pub(super) ticket: Ticket,
    stage: Stage,
    file: File,
    pub(super) bell: Option<Bell>,
}

impl OwnTicket {
    /// Under the queue's lock, so that no sweep takes the new file for a dead one.
    pub(super) fn enqueue(folder: &Folder, mut ticket: Ticket, _: &Lock) -> io::Result<Self> {
        let file = loop {
            let path = folder.join(ticket.name.path(Stage::Waiting));
            let file = making_parent(&path, |path| private().create_new(true).open(path))?;
            let Err(refusal) = file.try_lock() else { break file };
            fs::remove_file(&path)?;
            match refusal {
                // An onlooker probed it in that instant, and may be stopped before it lets go.
                fs::TryLockError::WouldBlock => ticket.name.id = TicketId::random(),
                fs::TryLockError::Error(error) => return Err(error),
            }
        };
        let mut own = Self { folder: folder.clone(), ticket, stage: Stage::Waiting, file, bell: None };
        own.file.write_all_at(&own.ticket.encode()?, 0)?;
        own.bell = Some(Bell::hang(&liveness::bell_path(folder, own.ticket.id()))?);
        Ok(own)
    }

    fn path(&self) -> PathBuf {
        self.folder.join(self.ticket.name.path(self.stage))
    }

    pub(super) fn stamp(&self, beat: Beat) -> io::Result<()> {
        beat.stamp(&self.file)
    }

    pub(super) fn has_vanished(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// Why it is no longer in line: `cancel` removes the ticket of a waiter that is stopped.
    pub(super) fn loss(&self) -> Error {
        if self.was_cancelled() { Error::Cancelled } else { Error::Vanished(self.path()) }
    }

    /// Others skip a ticket that they cannot read, and ring its owner to have this done.
    pub(super) fn repair(&self) -> io::Result<()> {
        let text = self.ticket.encode()?;
        let mut found = vec![0; text.len() + 1];
        let length = self.file.read_at(&mut found, 0)?;
        if found[..length] != text {
            self.file.write_all_at(&text, 0)?;
            self.file.set_len(text.len() as u64)?;
        }
        Ok(())
    }

    /// The rename is the moment of the grant.
    pub(super) fn hold(&mut self, granted: Ticket, _: &Lock) -> io::Result<()> {
        self.file.write_all_at(&granted.encode()?, 0)?;
        let waiting = self.path();
        making_parent(&self.folder.join(granted.name.path(Stage::Held)), |held| fs::rename(&waiting, held))?;
        (self.ticket, self.stage) = (granted, Stage::Held);
        Ok(())
    }

    pub(super) fn was_cancelled(&self) -> bool {
        self.bell.as_ref().is_some_and(Bell::was_cancelled)
    }
}

impl Drop for OwnTicket {
    fn drop(&mut self) {
        liveness::remove(&self.folder, self.ticket.name, self.stage);
        // Closing the bell wakes whoever watches it, before the slower search for others.
        self.bell = None;
        super::fail_point::reach("release");
        line::invite(&self.folder);
    }
}
