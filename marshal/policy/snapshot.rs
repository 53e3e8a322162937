use std::collections::{BTreeMap, BTreeSet};

use super::Ledger;
use crate::model::{
    Blocked, Clocks, ClosedGate, Extensible, Mask, Moment, Party, Resource, RunUsage, Ticket, TicketId,
    TicketName,
};

/// The queue as one process found it.
#[derive(Debug, Clone)]
pub(crate) struct Snapshot {
    pub(crate) now: Clocks,
    /// Those that live, in any order.
    pub(crate) holders: Vec<Ticket>,
    pub(crate) damaged_holders: Vec<DamagedHolder>,
    /// In any order.
    pub(crate) line: Vec<InLine>,
    /// The gate, or none, of each resource that a waiter needs. One that is absent could not be read.
    pub(crate) gates: BTreeMap<Resource, Option<ClosedGate>>,
    /// None if it could not be read, or if no waiter needs a budget.
    pub(crate) ledger: Option<Extensible<Ledger>>,
    /// Of the holders that have been measured. Empty unless a waiter depends on it.
    pub(crate) usage: Vec<RunUsage>,
    pub(crate) free: FreeSpace,
    /// In the team's line: what a waiter waits for on its own machine.
    pub(crate) held_up: BTreeMap<TicketId, Blocked>,
    /// In the team's line: the runs that waiters are inside, which may hold something on their own machines.
    pub(crate) holders_elsewhere: BTreeSet<TicketId>,
}

/// In bytes, as far as a waiter depends on it and it could be found out.
#[derive(Debug, Clone, Default)]
pub(crate) struct FreeSpace {
    pub(crate) memory: Option<u64>,
    /// By a folder on the disk.
    pub(crate) disks: BTreeMap<String, u64>,
}

/// A live holder whose ticket cannot be read. It counts as holding all of anything in its mask.
#[derive(Debug, Clone)]
pub(crate) struct DamagedHolder {
    /// Its id, or its whole file name if that is damaged too.
    pub(crate) id: String,
    pub(crate) mask: Mask,
}

#[derive(Debug, Clone)]
pub(crate) struct InLine {
    pub(crate) name: TicketName,
    pub(crate) state: WaiterState,
}

#[derive(Debug, Clone)]
pub(crate) enum WaiterState {
    /// Only its name is known. Most of a long line stays so, which keeps a decision cheap.
    Unread,
    /// Dead, or no longer in line.
    Gone,
    Damaged,
    Live {
        ticket: Box<Ticket>,
        heartbeat: Moment,
    },
}

/// There is no decision until these tickets are read, given by their indexes in `Snapshot::line`.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Unread(pub(crate) Vec<usize>);

impl Snapshot {
    pub(crate) fn empty(now: Clocks) -> Self {
        let (holders, damaged_holders, line, gates, usage, free, held_up, holders_elsewhere) =
            Default::default();
        Self {
            now,
            holders,
            damaged_holders,
            line,
            gates,
            ledger: None,
            usage,
            free,
            held_up,
            holders_elsewhere,
        }
    }

    pub(super) fn usage_of(&self, id: TicketId) -> Option<&RunUsage> {
        self.usage.iter().find(|usage| usage.ticket == id)
    }

    pub(crate) fn waiter(&self, id: TicketId) -> Option<&Ticket> {
        self.line.iter().find(|waiter| waiter.name.id == id)?.ticket()
    }

    /// Succeeds if every waiter that is `wanted` has been read.
    pub(crate) fn require(&self, wanted: impl Fn(&TicketName) -> bool) -> Result<(), Unread> {
        let is_missing = |&index: &usize| self.line[index].is_unread() && wanted(&self.line[index].name);
        let missing: Vec<usize> = (0..self.line.len()).filter(is_missing).collect();
        if missing.is_empty() { Ok(()) } else { Err(Unread(missing)) }
    }
}

impl InLine {
    pub(crate) fn live(ticket: Ticket, heartbeat: Moment) -> Self {
        Self { name: ticket.name, state: WaiterState::Live { ticket: Box::new(ticket), heartbeat } }
    }

    pub(crate) fn ticket(&self) -> Option<&Ticket> {
        match &self.state {
            WaiterState::Live { ticket, .. } => Some(ticket),
            _ => None,
        }
    }

    pub(super) fn is_unread(&self) -> bool {
        matches!(self.state, WaiterState::Unread)
    }

    pub(super) fn is_gone(&self) -> bool {
        matches!(self.state, WaiterState::Gone)
    }
}

impl DamagedHolder {
    pub(crate) fn party(&self, now: Clocks) -> Party {
        Party::unknown(self.id.clone(), "a live run whose ticket is damaged".to_owned(), now.wall)
    }
}
