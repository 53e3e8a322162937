//! The input of an admission decision: the state of the queue, as plain values.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    Clocks, ClosedGate, Extensible, Moment, Party, Resource, ResourceMask, RunUsage, Ticket, TicketId,
    TicketName, WaitReason,
};
use crate::policy::budgets::Ledger;

/// The queue as one process found it.
#[derive(Debug, Clone)]
pub(crate) struct Snapshot {
    pub(crate) now: Clocks,
    /// The live holders, in any order.
    pub(crate) holders: Vec<Ticket>,
    pub(crate) damaged_holders: Vec<DamagedHolder>,
    /// The waiters, in any order.
    pub(crate) waiters: Vec<InLine>,
    /// The gate of each resource that a waiter needs. The value is `None` if the resource has no gate, and
    /// the key is missing if its gate could not be read.
    pub(crate) gates: BTreeMap<Resource, Option<ClosedGate>>,
    /// The ledger, or `None` if it could not be read or no waiter needs a budget.
    pub(crate) ledger: Option<Extensible<Ledger>>,
    /// What the holders were last measured to use. It is empty unless a waiter depends on it.
    pub(crate) usage: Vec<RunUsage>,
    pub(crate) free: FreeSpace,
    /// In the team's queue, the obstacle that blocks each waiter on its own machine.
    pub(crate) blocked_locally: BTreeMap<TicketId, WaitReason>,
    /// In the team's queue, the runs that waiters are nested in. Those may hold something on their own
    /// machines, which the server cannot see.
    pub(crate) holders_elsewhere: BTreeSet<TicketId>,
}

/// Free memory and disk space, in bytes. A figure is present only if a waiter depends on it and it could be
/// measured.
#[derive(Debug, Clone, Default)]
pub(crate) struct FreeSpace {
    pub(crate) memory: Option<u64>,
    /// The free space of each disk, keyed by a folder on it.
    pub(crate) disks: BTreeMap<String, u64>,
}

/// A live holder whose ticket cannot be read. To be safe, it counts as holding all of every resource that
/// matches its mask.
#[derive(Debug, Clone)]
pub(crate) struct DamagedHolder {
    /// The ticket's id, or its whole file name if that is damaged too.
    pub(crate) id: String,
    pub(crate) mask: ResourceMask,
}

/// A waiter in a snapshot: its file name, and whatever else has been read.
#[derive(Debug, Clone)]
pub(crate) struct InLine {
    pub(crate) name: TicketName,
    pub(crate) state: WaiterState,
}

/// What is known of a waiter's ticket.
#[derive(Debug, Clone)]
pub(crate) enum WaiterState {
    /// Only the file name is known. Most of a long queue stays unread, which keeps a decision cheap.
    Unread,
    /// The waiter has died, or has left the queue since the folder was listed.
    Gone,
    /// The waiter is alive, but its ticket does not parse.
    Damaged,
    /// The waiter is alive, and this is its ticket and its latest heartbeat.
    Live { ticket: Box<Ticket>, heartbeat: Moment },
}

/// The tickets that must be read before a decision can be made, as indexes into `Snapshot::waiters`.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct UnreadTickets(pub(crate) Vec<usize>);

impl Snapshot {
    pub(crate) fn empty(now: Clocks) -> Self {
        Self {
            now,
            holders: Vec::new(),
            damaged_holders: Vec::new(),
            waiters: Vec::new(),
            gates: BTreeMap::new(),
            ledger: None,
            usage: Vec::new(),
            free: FreeSpace::default(),
            blocked_locally: BTreeMap::new(),
            holders_elsewhere: BTreeSet::new(),
        }
    }

    pub(super) fn usage_of(&self, id: TicketId) -> Option<&RunUsage> {
        self.usage.iter().find(|usage| usage.ticket == id)
    }

    /// Returns the ticket of the waiter `id`, if it has been read and is live.
    pub(crate) fn waiter(&self, id: TicketId) -> Option<&Ticket> {
        self.waiters.iter().find(|waiter| waiter.name.id == id)?.ticket()
    }

    /// Fails with the waiters that have not been read, if there are any.
    pub(crate) fn require_all_read(&self) -> Result<(), UnreadTickets> {
        let unread: Vec<usize> =
            (0..self.waiters.len()).filter(|&index| self.waiters[index].is_unread()).collect();
        if unread.is_empty() { Ok(()) } else { Err(UnreadTickets(unread)) }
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

    pub(crate) fn is_unread(&self) -> bool {
        matches!(self.state, WaiterState::Unread)
    }

    pub(super) fn is_gone(&self) -> bool {
        matches!(self.state, WaiterState::Gone)
    }
}

impl DamagedHolder {
    pub(crate) fn party(&self, now: Clocks) -> Party {
        Party::unknown(self.id.clone(), "a live run whose record is damaged".to_owned(), now.wall)
    }
}
