//! What `status` says about each resource of one queue, which is this machine's or the team's.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::usage::{HolderStatus, TicketStatus, UsageQuery};
use crate::commands::fields::{ResourceFields, WindowStatus};
use crate::model::{ClosedGate, LaneSet, Limits, Measure, Need, Resource, WaitReason};
use crate::policy::{self, FreeSpace, UnitLimit};
use crate::queue::{Inspection, Waiting, measure_free_space};

#[derive(Serialize)]
pub(super) struct ResourceStatus {
    #[serde(flatten)]
    pub(super) resource: ResourceFields,
    /// The smallest capacity that its holders and waiters declare. If it has none of those, this is the
    /// config's.
    pub(super) capacity: Option<u64>,
    /// Whether only busy holders count toward the capacity.
    pub(super) auto: bool,
    pub(super) holders: Vec<HolderStatus>,
    pub(super) waiters: Vec<WaiterStatus>,
    pub(super) windows: Vec<WindowStatus>,
    pub(super) gate: Option<GateStatus>,
    /// Why nobody is admitted, while less is free than its `min-free-memory` or `min-free-disk`, or while its
    /// server cannot be asked.
    pub(super) not_ready: Option<WaitReason>,
    #[serde(skip)]
    pub(super) measure: Measure,
    /// How many units are held. Borrowed units count once.
    #[serde(skip)]
    pub(super) held: u64,
}

#[derive(Serialize)]
pub(super) struct WaiterStatus {
    #[serde(flatten)]
    pub(super) ticket: TicketStatus,
    /// This is `None` if the waiter is suspended or about to start.
    pub(super) blocked: Option<WaitReason>,
    pub(super) suspended: bool,
    /// Whether this is the team's queue, and the waiter's obstacle is on its own machine.
    #[serde(skip)]
    pub(super) is_blocked_locally: bool,
}

#[derive(Serialize)]
pub(super) struct GateStatus {
    since: Timestamp,
    until: Option<Timestamp>,
    reason: Option<String>,
    #[serde(skip)]
    pub(super) refusal: WaitReason,
}

/// Everything that names one resource: the config, the tickets and a closed gate.
#[derive(Default)]
struct Mentions<'a> {
    declared: Option<&'a Need>,
    /// The needs of its holders, followed by those of its waiters.
    in_use: Vec<&'a Need>,
    gate: Option<&'a ClosedGate>,
}

impl<'a> Mentions<'a> {
    fn by_resource(declared: &'a [Need], inspection: &'a Inspection) -> BTreeMap<&'a Resource, Self> {
        let mut mentions: BTreeMap<&Resource, Mentions> = BTreeMap::new();
        for need in declared {
            mentions.entry(&need.resource).or_default().declared.get_or_insert(need);
        }
        for need in inspection.tickets().flat_map(|ticket| ticket.needs()) {
            mentions.entry(&need.resource).or_default().in_use.push(need);
        }
        for gate in inspection.gates.iter().flatten() {
            mentions.entry(&gate.resource).or_default().gate = Some(gate);
        }
        mentions
    }

    fn needs(&self) -> impl Iterator<Item = &'a Need> {
        self.declared.into_iter().chain(self.in_use.iter().copied())
    }

    /// Returns limits that have a window for each period that any need names, with the first limit that is
    /// given for that period.
    fn all_windows(&self) -> Limits {
        let mut limits = Limits::NONE;
        for window in self.needs().flat_map(|need| &need.limits.windows) {
            if limits.windows.iter().all(|known| known.period != window.period) {
                limits.windows.push(*window);
            }
        }
        limits
    }
}

impl ResourceStatus {
    /// Lists the resources that are in use, closed or `declared`.
    pub(super) fn list(declared: &[Need], inspection: &Inspection, usage: &UsageQuery) -> Vec<Self> {
        let mentions = Mentions::by_resource(declared, inspection).into_iter();
        mentions.map(|(resource, mentions)| Self::new(resource, mentions, inspection, usage)).collect()
    }

    fn new(resource: &Resource, mentions: Mentions, inspection: &Inspection, usage: &UsageQuery) -> Self {
        let now = inspection.now;
        let holders = inspection.holders.iter().filter(|holder| holder.need(resource).is_some());
        let waiters = inspection.waiters.iter().filter(|waiter| waiter.ticket.need(resource).is_some());
        let waiter_status = |Waiting { ticket, blocked, suspended }: &Waiting| WaiterStatus {
            ticket: usage.ticket(ticket, Some(resource), now),
            blocked: blocked.clone(),
            suspended: *suspended,
            is_blocked_locally: resource.is_team_wide()
                && blocked
                    .as_ref()
                    .is_some_and(|reason| ticket.needs().iter().all(|need| need.name() != reason.resource())),
        };
        let windows = match &inspection.ledger {
            Ok(ledger) => ledger.usages(resource, &mentions.all_windows(), now.wall),
            Err(_) => Vec::new(),
        };
        let governing =
            if mentions.in_use.is_empty() { mentions.declared.as_slice() } else { &mentions.in_use };
        let auto = governing.iter().all(|need| !need.limits.is_counted())
            && governing.iter().any(|need| need.limits.busy_slots.is_some());
        let held =
            holders.clone().flat_map(|holder| holder.held()).filter(|(need, _)| need.resource == *resource);
        let too_little_free = |need: &Need| {
            let mut free = FreeSpace::default();
            measure_free_space(&need.limits.min_free, &mut free);
            policy::too_little_free(need, &free)
        };
        Self {
            resource: resource.clone().into(),
            auto,
            not_ready: mentions.needs().find_map(too_little_free),
            capacity: UnitLimit::displayed_capacity(governing),
            holders: holders.map(|holder| usage.holder(holder, Some(resource), now)).collect(),
            waiters: waiters.map(waiter_status).collect(),
            windows: windows.into_iter().map(WindowStatus::from).collect(),
            gate: mentions.gate.map(GateStatus::from),
            measure: mentions.needs().next().map_or(Measure::Count, |need| need.limits.measure),
            held: LaneSet::union(held.map(|(_, lanes)| lanes)).count(),
        }
    }
}

impl From<&ClosedGate> for GateStatus {
    fn from(gate: &ClosedGate) -> Self {
        Self { since: gate.since, until: gate.until, reason: gate.reason.clone(), refusal: gate.refusal() }
    }
}
