//! Reads the state folder into a `Snapshot`, as little of it as a decision needs.
//!
//! The reader starts with every holder's ticket, and only the file names of the waiters. When `policy`
//! cannot answer without certain tickets, the reader opens those and asks again. A gate, the ledger and the
//! measurements are read only once a waiter that depends on them has been.
//!
//! A reader that has the queue's lock also sweeps: it removes the tickets that it finds dead.

use std::collections::BTreeMap;
use std::io;

use tracing::debug;

use super::liveness::{self, Liveness};
use super::ticket_file::{self, Listing, TicketFile};
use super::{gates, ledger};
use crate::model::{Clocks, MinFree, Resource, ResourceMask, Ticket, TicketId, TicketName, TicketStage};
use crate::policy::{
    DamagedHolder, FreeSpace, InLine, Snapshot, UnreadTickets, UnreadableRecord, WaiterState,
};
use crate::queue::live_registry::LiveRegistry;
use crate::sys::files::free_disk;
use crate::sys::lock::{Lock, has_owner};
use crate::sys::{StateError, StateFolder, StatePath, platform};

/// A snapshot that is being read. Without the queue's lock, the reader writes nothing.
pub(crate) struct SnapshotReader<'a> {
    folder: &'a StateFolder,
    lock: Option<&'a Lock>,
    pub(crate) snapshot: Snapshot,
    /// The waiters' files whose names have extra fields, which a `TicketName` does not keep.
    longer_names: BTreeMap<TicketId, TicketFile>,
    /// Why each record that the snapshot lacks could not be read.
    errors: BTreeMap<UnreadableRecord, StateError>,
    /// Whether the holders' measurements have been read.
    has_usage: bool,
}

impl<'a> SnapshotReader<'a> {
    /// Lists the waiters and reads the holders.
    pub(crate) fn new(folder: &'a StateFolder, lock: Option<&'a Lock>) -> Result<Self, StateError> {
        Self::with_waiters(folder, lock, ticket_file::list(folder, TicketStage::Waiting)?)
    }

    /// Reads the holders, given a listing of the waiters. The waiters must be listed first: a ticket that
    /// is granted in between is then seen twice, where in the other order it would be missed.
    pub(crate) fn with_waiters(
        folder: &'a StateFolder,
        lock: Option<&'a Lock>,
        waiters: Listing,
    ) -> Result<Self, StateError> {
        let Listing { mut tickets, unrecognized } = waiters;
        // `policy` sorts the waiters each time that it is asked, which is quick if they are nearly in
        // order.
        tickets.sort_unstable_by_key(|file| file.name.since);
        let longer = tickets.iter().filter(|file| file.has_more_fields());
        let longer_names = longer.map(|file| (file.name.id, file.clone())).collect();
        let unread = |file: TicketFile| InLine { name: file.name, state: WaiterState::Unread };
        let snapshot =
            Snapshot { waiters: tickets.into_iter().map(unread).collect(), ..Snapshot::empty(Clocks::now()) };

        let mut reader =
            Self { folder, lock, snapshot, longer_names, errors: BTreeMap::new(), has_usage: false };
        for path in &unrecognized {
            reader.sweep_unrecognized(path);
        }
        reader.read_holders()?;
        Ok(reader)
    }

    /// Puts the caller's own ticket into the snapshot without reading it, and returns whether its file was
    /// among the waiters. If it was not, the ticket is added as if it had just arrived.
    pub(crate) fn include(&mut self, ticket: &Ticket) -> bool {
        let own = InLine::live(ticket.clone(), self.snapshot.now.moment);
        let listed = self.snapshot.waiters.iter().position(|waiter| waiter.name.id == ticket.id());
        match listed {
            Some(index) => self.snapshot.waiters[index] = own,
            None => self.snapshot.waiters.push(own),
        }
        self.read_records_for(ticket);
        listed.is_some()
    }

    /// Asks `policy` a question, and reads the tickets that it names until it can answer.
    pub(crate) fn ask<T>(
        &mut self,
        question: impl Fn(&Snapshot) -> Result<T, UnreadTickets>,
    ) -> Result<T, StateError> {
        loop {
            match question(&self.snapshot) {
                Ok(answer) => return Ok(answer),
                Err(UnreadTickets(indexes)) => self.read_waiters(indexes)?,
            }
        }
    }

    /// Reads the ledger into the snapshot, unless that has already been tried.
    pub(crate) fn include_ledger(&mut self) {
        if self.snapshot.ledger.is_none() && !self.errors.contains_key(&UnreadableRecord::Ledger) {
            self.read_ledger();
        }
    }

    /// Returns the error that kept `record` out of the snapshot.
    pub(crate) fn take_error(&mut self, record: &UnreadableRecord) -> StateError {
        self.errors.remove(record).unwrap_or_else(|| self.folder.error(io::ErrorKind::NotFound))
    }

    fn read_holders(&mut self) -> Result<(), StateError> {
        let Listing { tickets, unrecognized } = ticket_file::list(self.folder, TicketStage::Held)?;
        for path in unrecognized {
            let is_dead = self.sweep_unrecognized(&path);
            if !is_dead {
                // Not even its name can be read, so this holder could be holding anything.
                let id = path.shown().file_name().unwrap_or_default().to_string_lossy().into_owned();
                debug!(file = %id, "a live holder has a damaged name, and counts as holding everything");
                self.snapshot.damaged_holders.push(DamagedHolder { id, mask: ResourceMask::EVERYTHING });
            }
        }
        let mut dead = Vec::new();
        for file in &tickets {
            match liveness::probe(self.folder, file)? {
                Liveness::Live(live) => match unless_damaged(live.read())? {
                    Some(holder) => self.snapshot.holders.push(holder),
                    None => {
                        debug!(ticket = %file.name.id, "a live holder has a damaged ticket");
                        let holder = DamagedHolder { id: file.name.id.to_string(), mask: file.name.mask };
                        self.snapshot.damaged_holders.push(holder);
                    }
                },
                Liveness::Dead => dead.push(file.clone()),
                Liveness::Gone => {}
            }
        }
        self.sweep(&dead);
        Ok(())
    }

    fn read_waiters(&mut self, indexes: Vec<usize>) -> Result<(), StateError> {
        let mut dead = Vec::new();
        for index in indexes {
            let file = &self.waiter_file(self.snapshot.waiters[index].name);
            let state = match liveness::probe(self.folder, file)? {
                Liveness::Live(live) => match unless_damaged(live.read())? {
                    Some(ticket) => {
                        let heartbeat = live.heartbeat().unwrap_or(self.snapshot.now.moment);
                        WaiterState::Live { ticket: Box::new(ticket), heartbeat }
                    }
                    None => WaiterState::Damaged,
                },
                Liveness::Dead => {
                    dead.push(file.clone());
                    WaiterState::Gone
                }
                Liveness::Gone => WaiterState::Gone,
            };
            if let WaiterState::Live { ticket, .. } = &state {
                self.read_records_for(ticket);
            }
            self.snapshot.waiters[index].state = state;
        }
        self.sweep(&dead);
        Ok(())
    }

    fn waiter_file(&self, waiter: TicketName) -> TicketFile {
        self.longer_names.get(&waiter.id).cloned().unwrap_or(TicketFile::new(waiter, TicketStage::Waiting))
    }

    /// Reads what the waiter's checks depend on: its gates, and if need be the free space, the holders'
    /// measurements and the ledger.
    fn read_records_for(&mut self, waiter: &Ticket) {
        for need in waiter.needs() {
            if !self.snapshot.gates.contains_key(&need.resource) {
                self.read_gate(&need.resource);
            }
            measure_free_space(&need.limits.min_free, &mut self.snapshot.free);
        }
        if waiter.shape.is_measured() && !self.has_usage {
            self.has_usage = true;
            self.snapshot.usage = LiveRegistry::run_usage(self.folder).records();
            self.snapshot.free.memory = platform::free_memory();
        }
        if waiter.has_budget() {
            self.include_ledger();
        }
    }

    fn read_ledger(&mut self) {
        let read = ledger::read_settled(self.folder, self.lock);
        self.snapshot.ledger = self.note_error(UnreadableRecord::Ledger, read);
    }

    fn read_gate(&mut self, resource: &Resource) {
        let read = gates::read(self.folder, resource);
        if let Some(gate) = self.note_error(UnreadableRecord::Gate(resource.clone().into()), read) {
            self.snapshot.gates.insert(resource.clone(), gate.map(|gate| gate.known));
        }
    }

    /// Returns what was read, or keeps the error for `take_error`.
    fn note_error<T>(&mut self, record: UnreadableRecord, read: Result<T, StateError>) -> Option<T> {
        match read {
            Ok(found) => Some(found),
            Err(error) => {
                self.errors.insert(record, error);
                None
            }
        }
    }

    /// Removes dead tickets, if the reader has the lock.
    fn sweep(&mut self, dead: &[TicketFile]) {
        if self.lock.is_none() || dead.is_empty() {
            return;
        }
        // Reading the ledger settles the debits of dead runs. That must come first, because the folder that
        // a dead ticket is in decides whether it is refunded.
        self.read_ledger();
        for file in dead {
            file.remove(self.folder);
            debug!(ticket = %file.name.id, stage = ?file.stage, "swept away a dead ticket");
        }
    }

    /// Returns whether a file whose name is not a ticket's is dead, which it is unless some process has it
    /// locked. A reader that has the queue's lock removes a dead one.
    fn sweep_unrecognized(&self, path: &StatePath) -> bool {
        let is_dead = !has_owner(path).unwrap_or(false);
        if is_dead && self.lock.is_some() {
            let _ = path.remove();
        }
        is_dead
    }
}

/// Measures the free memory and disks that `min_free` depends on, unless `free` already has them.
pub(crate) fn measure_free_space(min_free: &MinFree, free: &mut FreeSpace) {
    if min_free.memory.is_some() && free.memory.is_none() {
        free.memory = platform::free_memory();
    }
    for folder in &min_free.folders {
        if !free.disks.contains_key(folder)
            && let Some(bytes) = free_disk(folder.as_ref())
        {
            free.disks.insert(folder.clone(), bytes);
        }
    }
}

/// Turns a damaged ticket into `None`. A ticket of a newer format version stays an error, because nothing
/// can safely be decided around it.
fn unless_damaged(read: Result<Ticket, StateError>) -> Result<Option<Ticket>, StateError> {
    match read {
        Err(newer @ StateError::Newer { .. }) => Err(newer),
        read => Ok(read.ok()),
    }
}
