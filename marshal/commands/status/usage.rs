//! What `status` says about each ticket beyond its place in the queue: what it uses, and whether it is paused.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::orphan::OrphanFields;
use crate::commands::lookup;
use crate::model::{
    Clocks, Compiler, Party, Resource, RunKey, RunUsage, Ticket, TicketId, WaitReason, WarmWait, WorktreeKey,
};
use crate::pace::compilers::PaceReader;
use crate::policy;
use crate::queue::live_registry::LiveRegistry;
use crate::queue::{Inspection, Queue};
use crate::sys::platform;
use crate::worktrees::orphans::OrphanCause;

/// One reading of what every measured run uses.
pub(super) struct UsageQuery<'a> {
    now: Clocks,
    pacing: PaceReader<'a>,
    /// Why the compilers of each run wait for a permit, if they do.
    held_back: BTreeMap<TicketId, WaitReason>,
    warm_waits: Vec<WarmWait>,
    paused: BTreeSet<TicketId>,
    orphans: BTreeMap<TicketId, OrphanCause>,
}

/// The fields that a holder and a waiter both have.
#[derive(Clone, Serialize)]
pub(crate) struct TicketStatus {
    #[serde(flatten)]
    pub(crate) party: Party,
    pub(crate) run: String,
    pub(super) paused: bool,
    #[serde(flatten)]
    pub(crate) orphan: OrphanFields,
    /// A clean-up step goes on when its run is cancelled, and only its own id ends it.
    #[serde(skip)]
    pub(super) is_clean_up: bool,
    #[serde(skip)]
    pub(crate) worktree_key: Option<WorktreeKey>,
}

/// One holder. Its figures are null if it is not measured, because it has just begun or no marshal runs it.
#[derive(Clone, Serialize)]
pub(super) struct HolderStatus {
    #[serde(flatten)]
    pub(super) ticket: TicketStatus,
    pub(super) state: Option<HolderState>,
    pub(super) cpus: Option<f64>,
    pub(super) memory_bytes: Option<u64>,
    /// Why the holder's compilers wait, and for whom.
    pub(super) blocked: Option<WaitReason>,
    #[serde(skip)]
    pub(super) usage: Option<RunUsage>,
    /// The packages that its compilers are working on.
    #[serde(skip)]
    pub(super) compiling: Vec<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum HolderState {
    Busy,
    #[serde(rename = "yielding")]
    HeldBack,
    Idle,
    Suspended,
}

#[derive(Serialize)]
pub(super) struct CompilerStatus {
    running: usize,
    waiting: usize,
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
    pub(super) fn new(queue: &'a Queue, inspection: &Inspection, paused_runs: &[RunKey]) -> Self {
        let pacing = PaceReader::read(queue.folder());
        Self {
            now: inspection.now,
            held_back: pacing.reasons(&inspection.holders),
            pacing,
            warm_waits: LiveRegistry::warm_waits(queue.folder()).records(),
            paused: paused_tickets(paused_runs, inspection),
            orphans: lookup::orphans(queue, &Vec::from_iter(inspection.tickets())),
        }
    }

    /// `now` must come from the clock of the ticket's own queue, which may be the team's server.
    pub(super) fn ticket(&self, ticket: &Ticket, resource: Option<&Resource>, now: Clocks) -> TicketStatus {
        let party = ticket.party(resource, now);
        TicketStatus {
            party: match self.usage_of(ticket) {
                Some(usage) => party.with_size(Some(usage.size)),
                None => party,
            },
            run: ticket.run_id(),
            paused: self.paused.contains(&ticket.id()),
            orphan: self.orphans.get(&ticket.id()).copied().into(),
            is_clean_up: ticket.owner.is_clean_up,
            worktree_key: ticket.owner.worktree_key,
        }
    }

    pub(super) fn holder(&self, ticket: &Ticket, resource: Option<&Resource>, now: Clocks) -> HolderStatus {
        let unmeasured = HolderStatus::from(self.ticket(ticket, resource, now));
        let Some(usage @ RunUsage { tree, .. }) = self.usage_of(ticket) else { return unmeasured };
        let blocked = self.held_back.get(&ticket.id()).cloned();
        let blocked = blocked.or_else(|| WarmWait::inside(&self.warm_waits, ticket.id()));
        let state = match blocked {
            _ if unmeasured.ticket.paused || policy::is_suspended(tree, self.now.moment) => {
                HolderState::Suspended
            }
            Some(_) => HolderState::HeldBack,
            None if tree.is_busy => HolderState::Busy,
            None => HolderState::Idle,
        };
        let tenths = if matches!(state, HolderState::Suspended) { 0 } else { (tree.millicpus + 50) / 100 };
        let running =
            self.pacing.snapshot.compilers_of(ticket.id()).filter(|compiler| compiler.started.is_some());
        HolderStatus {
            state: Some(state),
            cpus: Some(tenths as f64 / 10.0),
            memory_bytes: Some(tree.bytes),
            blocked,
            usage: Some(usage.clone()),
            compiling: running.filter_map(package_of).collect(),
            ..unmeasured
        }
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

/// Returns the tickets of the paused runs, and of the runs that were stopped as part of those.
fn paused_tickets(keys: &[RunKey], inspection: &Inspection) -> BTreeSet<TicketId> {
    let paused: Vec<&Ticket> =
        inspection.tickets().filter(|ticket| keys.contains(&ticket.run_key())).collect();
    let nested = inspection.tickets().filter(|ticket| paused.iter().any(|outer| ticket.is_in_tree_of(outer)));
    nested.chain(paused.iter().copied()).map(Ticket::id).collect()
}

fn package_of(compiler: &Compiler) -> Option<String> {
    let (package, _hash) = compiler.unit.as_ref()?.name.rsplit_once('-')?;
    Some(package.to_owned())
}

impl From<Party> for TicketStatus {
    fn from(party: Party) -> Self {
        Self {
            run: party.run_id(),
            party,
            paused: false,
            orphan: OrphanFields::default(),
            is_clean_up: false,
            worktree_key: None,
        }
    }
}

impl From<TicketStatus> for HolderStatus {
    fn from(ticket: TicketStatus) -> Self {
        Self {
            ticket,
            state: None,
            cpus: None,
            memory_bytes: None,
            blocked: None,
            usage: None,
            compiling: Vec::new(),
        }
    }
}

impl From<Party> for HolderStatus {
    fn from(party: Party) -> Self {
        TicketStatus::from(party).into()
    }
}
