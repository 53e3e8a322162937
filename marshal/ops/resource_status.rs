//! What `status` says of each resource of one line.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::ResourceFields;
use super::usage::{HolderStatus, UsageQuery};
use crate::config::value;
use crate::model::{
    ClosedGate, LaneSet, Limits, Measure, Need, Party, Resource, WaitReason, WindowUse, run_id,
};
use crate::pick::Amount;
use crate::policy::{self, FreeSpace, UnitLimit};
use crate::queue::{Inspection, Waiting, measure_free_space};

#[derive(Serialize)]
pub(crate) struct ResourceStatus {
    #[serde(flatten)]
    pub(crate) resource: ResourceFields,
    /// The smallest that its holders and waiters declare, or with none of those the config's.
    pub(crate) capacity: Option<u64>,
    /// Only busy holders count toward the capacity.
    pub(crate) auto: bool,
    pub(crate) holders: Vec<HolderStatus>,
    pub(crate) waiters: Vec<WaiterStatus>,
    pub(crate) windows: Vec<WindowStatus>,
    pub(crate) gate: Option<GateStatus>,
    /// The refusal, while less is free than its `min-free-memory` or `min-free-disk`, or its server cannot be asked.
    pub(crate) not_ready: Option<WaitReason>,
    #[serde(skip)]
    pub(crate) measure: Measure,
    /// Borrowed units count once. On `auto`, only those of busy holders count.
    #[serde(skip)]
    pub(crate) held: u64,
}

#[derive(Serialize)]
pub(crate) struct WaiterStatus {
    #[serde(flatten)]
    pub(crate) party: Party,
    run: String,
    /// None if it is suspended or about to start.
    pub(crate) blocked: Option<WaitReason>,
    pub(crate) suspended: bool,
    /// It is in the team's line, and its obstacle is on its own machine.
    #[serde(skip)]
    pub(crate) is_blocked_locally: bool,
}

#[derive(Serialize)]
pub(crate) struct WindowStatus {
    pub(crate) every: String,
    pub(crate) limit: Amount,
    pub(crate) spent: Amount,
    pub(crate) resets: Option<Timestamp>,
}

#[derive(Serialize)]
pub(crate) struct GateStatus {
    since: Timestamp,
    until: Option<Timestamp>,
    reason: Option<String>,
    #[serde(skip)]
    pub(crate) refusal: WaitReason,
}

/// All that is said of one resource.
#[derive(Default)]
struct Mentions<'a> {
    declared: Option<&'a Need>,
    /// By its holders, and then by its waiters.
    in_use: Vec<&'a Need>,
    gate: Option<&'a ClosedGate>,
}

impl<'a> Mentions<'a> {
    fn all(declared: &'a [Need], inspection: &'a Inspection) -> BTreeMap<&'a Resource, Self> {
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

    /// With each period that anyone names, under the first limit that is given for it.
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
    /// Those that are in use or closed, and those that are `declared`.
    pub(super) fn of_each(declared: &[Need], inspection: &Inspection, usage: &UsageQuery) -> Vec<Self> {
        let mentions = Mentions::all(declared, inspection).into_iter();
        mentions.map(|(resource, mentions)| Self::new(resource, mentions, inspection, usage)).collect()
    }

    fn new(resource: &Resource, mentions: Mentions, inspection: &Inspection, usage: &UsageQuery) -> Self {
        let now = inspection.now;
        let holders = inspection.holders.iter().filter(|holder| holder.need(resource).is_some());
        let waiters = inspection.waiters.iter().filter(|waiter| waiter.ticket.need(resource).is_some());
        let waiter_status = |Waiting { ticket, blocked, suspended }: &Waiting| WaiterStatus {
            party: ticket.party(Some(resource), now),
            run: run_id(ticket.owner.job, &ticket.id().to_string()),
            blocked: blocked.clone(),
            suspended: *suspended,
            is_blocked_locally: resource.is_team_wide()
                && blocked
                    .as_ref()
                    .is_some_and(|it| ticket.needs().iter().all(|need| need.name() != it.resource())),
        };
        let windows = match &inspection.ledger {
            Ok(ledger) => ledger.usages(resource, &mentions.all_windows(), now.wall),
            Err(_) => Vec::new(),
        };
        let governing =
            if mentions.in_use.is_empty() { mentions.declared.as_slice() } else { &mentions.in_use };
        let auto = governing.iter().all(|need| !need.limits.is_counted())
            && governing.iter().any(|need| need.limits.busy_slots.is_some());
        let counting = holders.clone().filter(|holder| !auto || usage.uses_busy_slot(holder));
        let held = counting.flat_map(|holder| holder.held()).filter(|(need, _)| need.resource == *resource);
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

impl From<WindowUse> for WindowStatus {
    fn from(WindowUse { window, spent, resets }: WindowUse) -> Self {
        Self { every: value::format_duration(window.period.every()), limit: window.limit, spent, resets }
    }
}

impl From<&ClosedGate> for GateStatus {
    fn from(gate: &ClosedGate) -> Self {
        Self { since: gate.since, until: gate.until, reason: gate.reason.clone(), refusal: gate.refusal() }
    }
}
