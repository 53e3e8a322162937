//! What `status` says of what the holders use.

use serde::Serialize;

use crate::model::{Clocks, Party, Resource, RunUsage, Ticket, WaitReason};
use crate::pace::compilers::PaceReader;
use crate::policy;
use crate::queue::Queue;
use crate::queue::live_registry::LiveRegistry;
use crate::sys::platform;

pub(super) struct UsageQuery<'a> {
    queue: &'a Queue,
    now: Clocks,
    look: PaceReader<'a>,
}

/// The figures are null for a holder that is not measured: one that has just begun, or that no marshal runs.
#[derive(Clone, Serialize)]
pub(crate) struct HolderStatus {
    #[serde(flatten)]
    pub(crate) party: Party,
    run: String,
    /// It goes on when its run is cancelled, and only its own id ends it.
    #[serde(skip)]
    pub(crate) is_clean_up: bool,
    pub(crate) state: Option<HolderState>,
    pub(crate) cpus: Option<f64>,
    pub(crate) memory_bytes: Option<u64>,
    /// Whom its compilers yield to.
    pub(crate) blocked: Option<WaitReason>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum HolderState {
    Busy,
    Yielding,
    Idle,
    Suspended,
}

#[derive(Serialize)]
pub(crate) struct CompilerStatus {
    pub(crate) running: usize,
    pub(crate) waiting: usize,
}

#[derive(Serialize)]
pub(crate) struct MemoryStatus {
    /// By all the runs that are measured.
    pub(crate) used_bytes: u64,
    /// On the machine, and within this process's cgroup. Null while nothing is measured.
    pub(crate) free_bytes: Option<u64>,
}

impl<'a> UsageQuery<'a> {
    pub(super) fn new(queue: &'a Queue, now: Clocks) -> Self {
        Self { queue, now, look: PaceReader::read(queue.folder()) }
    }

    /// `now` is by the clock of the ticket's own line.
    pub(super) fn holder(&self, ticket: &Ticket, resource: Option<&Resource>, now: Clocks) -> HolderStatus {
        let unmeasured =
            HolderStatus { is_clean_up: ticket.owner.is_clean_up, ..ticket.party(resource, now).into() };
        let Some(RunUsage { tree, .. }) = self.of(ticket) else { return unmeasured };
        let blocked = self.look.reason(self.queue, ticket.id());
        let blocked =
            blocked.or_else(|| LiveRegistry::warm_waits(self.queue.folder()).wait_inside(ticket.id()));
        let state = match blocked {
            _ if policy::is_suspended(tree, self.now.moment) => HolderState::Suspended,
            Some(_) => HolderState::Yielding,
            None if tree.is_busy => HolderState::Busy,
            None => HolderState::Idle,
        };
        let tenths = if matches!(state, HolderState::Suspended) { 0 } else { (tree.millicpus + 50) / 100 };
        HolderStatus {
            state: Some(state),
            cpus: Some(tenths as f64 / 10.0),
            memory_bytes: Some(tree.bytes),
            blocked,
            ..unmeasured
        }
    }

    pub(super) fn uses_busy_slot(&self, ticket: &Ticket) -> bool {
        policy::uses_busy_slot(ticket, self.of(ticket), self.now.moment)
    }

    pub(super) fn compilers(&self) -> CompilerStatus {
        let all = &self.look.snapshot.compilers;
        let running = all.iter().filter(|compiler| compiler.started.is_some()).count();
        CompilerStatus { running, waiting: all.len() - running }
    }

    pub(super) fn memory(&self) -> MemoryStatus {
        let runs = &self.look.snapshot.runs;
        let used_bytes = policy::outermost(runs).map(|run| run.tree.bytes).fold(0, u64::saturating_add);
        MemoryStatus { used_bytes, free_bytes: runs.first().and_then(|_| platform::free_memory()) }
    }

    fn of(&self, ticket: &Ticket) -> Option<&RunUsage> {
        self.look.snapshot.runs.iter().find(|run| run.ticket == ticket.id())
    }
}

impl From<Party> for HolderStatus {
    fn from(party: Party) -> Self {
        Self {
            run: party.run_id(),
            party,
            is_clean_up: false,
            state: None,
            cpus: None,
            memory_bytes: None,
            blocked: None,
        }
    }
}
