//! Reading a snapshot: the holders and the names in line, and then what `policy` asks for.

use std::collections::BTreeMap;
use std::io;

use super::live_registry::LiveRegistry;
use super::liveness::{self, Found};
use super::ticket_file::{self, Listing, TicketFile};
use super::{gates, ledger};
use crate::model::{Clocks, Mask, MinFree, Resource, Stage, Ticket, TicketId, TicketName};
use crate::policy::{DamagedHolder, FreeSpace, InLine, Snapshot, Unread, Unreadable, WaiterState};
use crate::sys::files::free_disk;
use crate::sys::lock::{Lock, has_owner};
use crate::sys::{StateError, StateFolder, StatePath, platform};

/// One look at the queue. With the lock it also sweeps away the dead, and without it writes nothing.
pub(super) struct SnapshotReader<'a> {
    folder: &'a StateFolder,
    lock: Option<&'a Lock>,
    pub(super) snapshot: Snapshot,
    /// The waiters' files whose names say more than the snapshot keeps.
    longer_names: BTreeMap<TicketId, TicketFile>,
    /// Why each record that the snapshot lacks could not be read.
    errors: BTreeMap<Unreadable, StateError>,
    has_usage: bool,
}

impl<'a> SnapshotReader<'a> {
    pub(super) fn take(folder: &'a StateFolder, lock: Option<&'a Lock>) -> Result<Self, StateError> {
        Self::with_line(folder, lock, ticket_file::list(folder, Stage::Waiting)?)
    }

    /// The line is listed before the holders, so that a grant in between hides no ticket.
    pub(super) fn with_line(
        folder: &'a StateFolder,
        lock: Option<&'a Lock>,
        line: Listing,
    ) -> Result<Self, StateError> {
        let Listing { mut tickets, strays } = line;
        // `policy` orders the line each time it is asked, and is quick on one that is nearly in order.
        tickets.sort_unstable_by_key(|file| file.name.since);
        let longer = tickets.iter().filter(|file| file.has_more_fields());
        let longer_names = longer.map(|file| (file.name.id, file.clone())).collect();
        let unread = |file: TicketFile| InLine { name: file.name, state: WaiterState::Unread };
        let snapshot =
            Snapshot { line: tickets.into_iter().map(unread).collect(), ..Snapshot::empty(Clocks::now()) };

        let mut look =
            Self { folder, lock, snapshot, longer_names, errors: BTreeMap::new(), has_usage: false };
        strays.iter().for_each(|stray| _ = look.sweep_stray(stray));
        look.read_holders()?;
        Ok(look)
    }

    /// Gives the snapshot the asker's own ticket, which need not be read, and says whether its file
    /// is in line. If not, it joins the snapshot as if it had just arrived.
    pub(super) fn include(&mut self, ticket: &Ticket) -> bool {
        let own = InLine::live(ticket.clone(), self.snapshot.now.moment);
        let listed = self.snapshot.line.iter().position(|waiter| waiter.name.id == ticket.id());
        match listed {
            Some(index) => self.snapshot.line[index] = own,
            None => self.snapshot.line.push(own),
        }
        self.read_records_of(ticket);
        listed.is_some()
    }

    /// Reads tickets until `policy` can answer.
    pub(super) fn ask<T>(
        &mut self,
        question: impl Fn(&Snapshot) -> Result<T, Unread>,
    ) -> Result<T, StateError> {
        loop {
            match question(&self.snapshot) {
                Ok(answer) => return Ok(answer),
                Err(Unread(indexes)) => self.read_waiters(indexes)?,
            }
        }
    }

    /// Gives the snapshot the ledger, unless that has been tried.
    pub(super) fn include_ledger(&mut self) {
        if self.snapshot.ledger.is_none() && !self.errors.contains_key(&Unreadable::Ledger) {
            self.read_ledger();
        }
    }

    pub(super) fn take_error(&mut self, record: &Unreadable) -> StateError {
        self.errors.remove(record).unwrap_or_else(|| self.folder.error(io::ErrorKind::NotFound))
    }

    fn read_holders(&mut self) -> Result<(), StateError> {
        let Listing { tickets, strays } = ticket_file::list(self.folder, Stage::Held)?;
        for stray in strays {
            if !self.sweep_stray(&stray) {
                let id = stray.shown().file_name().unwrap_or_default().to_string_lossy().into_owned();
                self.snapshot.damaged_holders.push(DamagedHolder { id, mask: Mask::EVERYTHING });
            }
        }
        let mut dead = Vec::new();
        for file in &tickets {
            match liveness::probe(self.folder, file)? {
                Found::Live(live) => match unless_damaged(live.read())? {
                    Some(holder) => self.snapshot.holders.push(holder),
                    None => {
                        let holder = DamagedHolder { id: file.name.id.to_string(), mask: file.name.mask };
                        self.snapshot.damaged_holders.push(holder);
                    }
                },
                Found::Dead => dead.push(file.clone()),
                Found::Gone => {}
            }
        }
        self.sweep(&dead);
        Ok(())
    }

    fn read_waiters(&mut self, indexes: Vec<usize>) -> Result<(), StateError> {
        let mut dead = Vec::new();
        for index in indexes {
            let file = &self.file_of(self.snapshot.line[index].name);
            let state = match liveness::probe(self.folder, file)? {
                Found::Live(live) => match unless_damaged(live.read())? {
                    Some(ticket) => {
                        let heartbeat = live.heartbeat().unwrap_or(self.snapshot.now.moment);
                        WaiterState::Live { ticket: Box::new(ticket), heartbeat }
                    }
                    None => WaiterState::Damaged,
                },
                Found::Dead => {
                    dead.push(file.clone());
                    WaiterState::Gone
                }
                Found::Gone => WaiterState::Gone,
            };
            if let WaiterState::Live { ticket, .. } = &state {
                self.read_records_of(ticket);
            }
            self.snapshot.line[index].state = state;
        }
        self.sweep(&dead);
        Ok(())
    }

    fn file_of(&self, waiter: TicketName) -> TicketFile {
        self.longer_names.get(&waiter.id).cloned().unwrap_or(TicketFile::new(waiter, Stage::Waiting))
    }

    /// The gates that a waiter needs, and the ledger and the measurements if it needs those.
    fn read_records_of(&mut self, waiter: &Ticket) {
        for need in waiter.needs() {
            if !self.snapshot.gates.contains_key(&need.resource) {
                self.read_gate(&need.resource);
            }
            measure_free_space(&need.limits.min_free, &mut self.snapshot.free);
        }
        if waiter.shape.is_measured() && !std::mem::replace(&mut self.has_usage, true) {
            self.snapshot.usage = LiveRegistry::of_runs(self.folder).records();
            self.snapshot.free.memory = platform::free_memory();
        }
        if waiter.has_budget() {
            self.include_ledger();
        }
    }

    fn read_ledger(&mut self) {
        let read = ledger::read_settled(self.folder, self.lock);
        self.snapshot.ledger = self.note_error(Unreadable::Ledger, read);
    }

    fn read_gate(&mut self, resource: &Resource) {
        let read = gates::read(self.folder, resource);
        if let Some(gate) = self.note_error(Unreadable::Gate(resource.clone().into()), read) {
            self.snapshot.gates.insert(resource.clone(), gate.map(|gate| gate.known));
        }
    }

    fn note_error<T>(&mut self, record: Unreadable, read: Result<T, StateError>) -> Option<T> {
        match read {
            Ok(found) => Some(found),
            Err(error) => {
                self.errors.insert(record, error);
                None
            }
        }
    }

    /// Where a dead ticket lies decides whether its debit is refunded, so the ledger comes first.
    fn sweep(&mut self, dead: &[TicketFile]) {
        if self.lock.is_some() && !dead.is_empty() {
            self.read_ledger();
            dead.iter().for_each(|file| file.remove(self.folder));
        }
    }

    /// A file whose name is no ticket's counts only while some process has it locked. Says whether it is dead.
    fn sweep_stray(&self, path: &StatePath) -> bool {
        let is_dead = !has_owner(path).unwrap_or(false);
        if is_dead && self.lock.is_some() {
            let _ = path.remove();
        }
        is_dead
    }
}

/// Adds what `min_free` depends on, unless that is known already.
pub(crate) fn measure_free_space(min_free: &MinFree, free: &mut FreeSpace) {
    if min_free.memory.is_some() && free.memory.is_none() {
        free.memory = platform::free_memory();
    }
    for folder in &min_free.folders {
        if !free.disks.contains_key(folder) {
            free.disks.extend(free_disk(folder.as_ref()).map(|bytes| (folder.clone(), bytes)));
        }
    }
}

/// A ticket of a newer version is an error, since nothing can be decided around it.
fn unless_damaged(read: Result<Ticket, StateError>) -> Result<Option<Ticket>, StateError> {
    match read {
        Err(newer @ StateError::Newer { .. }) => Err(newer),
        read => Ok(read.ok()),
    }
}
