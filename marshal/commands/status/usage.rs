//! What `status` says about the CPUs and the memory that the holders use.

use std::collections::BTreeMap;

use serde::Serialize;

use super::orphan::OrphanFields;
use crate::commands::lookup;
use crate::model::{Clocks, Party, Resource, RunUsage, Ticket, TicketId, WaitReason};
use crate::pace::compilers::PaceReader;
use crate::policy;
use crate::queue::live_registry::LiveRegistry;
use crate::queue::{Inspection, Queue};
use crate::sys::platform;
use crate::worktrees::orphans::OrphanCause;

/// One reading of what every measured run uses.
pub(super) struct UsageQuery<'a> {
    queue: &'a Queue,
    now: Clocks,
    pacing: PaceReader<'a>,
    orphans: BTreeMap<TicketId, OrphanCause>,
}

/// One holder. Its figures are null if it is not measured, because it has just begun or no marshal runs it.
#[derive(Clone, Serialize)]
pub(super) struct HolderStatus {
    #[serde(flatten)]
    pub(super) party: Party,
    run: String,
    /// A clean-up step goes on when its run is cancelled, and only its own id ends it.
    #[serde(skip)]
    pub(super) is_clean_up: bool,
    pub(super) state: Option<HolderState>,
    pub(super) cpus: Option<f64>,
    pub(super) memory_bytes: Option<u64>,
    /// Why the holder's compilers wait, and for whom.
    pub(super) blocked: Option<WaitReason>,
    #[serde(flatten)]
    pub(super) orphan: OrphanFields,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum HolderState {
    Busy,
    Yielding,
    Idle,
    Suspended,
}

#[derive(Serialize)]
pub(super) struct CompilerStatus {
    pub(super) running: usize,
    pub(super) waiting: usize,
}

#[derive(Serialize)]
pub(super) struct MemoryStatus {
    /// The memory that all the measured runs use together.
    pub(super) used_bytes: u64,
    /// The memory that is free on the machine, and within this process's cgroup. It is null while nothing is
    /// measured.
    pub(super) free_bytes: Option<u64>,
}

impl<'a> UsageQuery<'a> {
    pub(super) fn new(queue: &'a Queue, inspection: &Inspection) -> Self {
        let orphans = lookup::orphans(queue, &Vec::from_iter(inspection.tickets()));
        Self { queue, now: inspection.now, pacing: PaceReader::read(queue.folder()), orphans }
    }

    pub(super) fn orphan(&self, ticket: &Ticket) -> OrphanFields {
        self.orphans.get(&ticket.id()).copied().into()
    }

    /// `now` must come from the clock of the ticket's own queue, which may be the team's server.
    pub(super) fn holder(&self, ticket: &Ticket, resource: Option<&Resource>, now: Clocks) -> HolderStatus {
        let unmeasured = HolderStatus {
            is_clean_up: ticket.owner.is_clean_up,
            orphan: self.orphan(ticket),
            ..ticket.party(resource, now).into()
        };
        let Some(RunUsage { tree, size, .. }) = self.usage_of(ticket) else { return unmeasured };
        let blocked = self.pacing.reason(self.queue, ticket.id());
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
            party: unmeasured.party.with_size(Some(*size)),
            ..unmeasured
        }
    }

    pub(super) fn uses_busy_slot(&self, ticket: &Ticket) -> bool {
        policy::uses_busy_slot(ticket, self.usage_of(ticket), self.now.moment)
    }

    pub(super) fn compilers(&self) -> CompilerStatus {
        let all = &self.pacing.snapshot.compilers;
        let running = all.iter().filter(|compiler| compiler.started.is_some()).count();
        CompilerStatus { running, waiting: all.len() - running }
    }

    pub(super) fn memory(&self) -> MemoryStatus {
        let runs = &self.pacing.snapshot.runs;
        let used_bytes = policy::outermost(runs).map(|run| run.tree.bytes).fold(0, u64::saturating_add);
        let free_bytes = if runs.is_empty() { None } else { platform::free_memory() };
        MemoryStatus { used_bytes, free_bytes }
    }

    fn usage_of(&self, ticket: &Ticket) -> Option<&RunUsage> {
        self.pacing.snapshot.usage_of(ticket.id())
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
            orphan: OrphanFields::default(),
        }
    }
}
