//! `status`: the queue, the budgets, the loans and the jobs, gathered by resource.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::jobs::JobReply;
use super::usage::{CompilerStatus, HolderStatus, MemoryStatus, UsageQuery};
use super::{Caller, ResourceFields};
use crate::model::{
    Blocked, ClosedGate, Demand, LaneSet, Limits, Loan, MEMORY, Measure, Need, Party, Problem, Resource,
    Result, Ticket, TicketId, WindowUse, run_id,
};
use crate::pace::lending;
use crate::pick::Amount;
use crate::policy::{self, FreeSpace, UnitLimit};
use crate::project::{Config, Overrides, Planner, Project, value};
use crate::queue::places::Sighting;
use crate::queue::{Inspection, Queue, Waiting, measure_free_space};
use crate::records::JobStore;

/// What to show. It is worked out once, so that `--watch` can ask again cheaply.
pub(crate) struct StatusQuery {
    queue: Queue,
    /// One unit of each resource to list even when it is idle.
    declared: Vec<Need>,
    cpus: u32,
    only: Option<String>,
    /// Of the config.
    pub(crate) warnings: Vec<Problem>,
}

#[derive(Serialize)]
pub(crate) struct StatusReply {
    pub(crate) resources: Vec<ResourceStatus>,
    /// Runs that hold nothing, or whose tickets no longer say what.
    pub(crate) others: Vec<HolderStatus>,
    pub(crate) cpus: CpuStatus,
    pub(crate) compilers: CompilerStatus,
    pub(crate) memory: MemoryStatus,
    pub(crate) jobs: Vec<JobReply>,
    /// Of the records that cannot be read.
    #[serde(skip)]
    pub(crate) warnings: Vec<Problem>,
}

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
    /// The refusal, while less is free than its `min-free-memory` or `min-free-disk`.
    pub(crate) not_ready: Option<Blocked>,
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
    pub(crate) blocked: Option<Blocked>,
    pub(crate) suspended: bool,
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
    pub(crate) refusal: Blocked,
}

#[derive(Serialize)]
pub(crate) struct CpuStatus {
    pub(crate) total: u32,
    pub(crate) loans: Vec<LoanStatus>,
}

#[derive(Serialize)]
pub(crate) struct LoanStatus {
    id: TicketId,
    pub(crate) run: String,
    pub(crate) label: String,
    pub(crate) lent: u32,
    #[serde(skip)]
    pub(crate) is_paced: bool,
}

/// All that is said of one resource.
#[derive(Default)]
struct Mentions<'a> {
    declared: Option<&'a Need>,
    /// By its holders, and then by its waiters.
    in_use: Vec<&'a Need>,
    gate: Option<&'a ClosedGate>,
}

impl StatusQuery {
    /// `only` leaves out all but the resources of one name.
    pub(crate) fn new(caller: &Caller, only: Option<String>) -> Result<Self> {
        let mut warnings = Vec::new();
        let config = match caller.config() {
            // The queue is worth seeing even from a project whose file is broken.
            Err(problem) if caller.config_file.is_none() => {
                warnings.push(problem);
                Config::bare(Default::default(), Project::None)
            }
            loaded => loaded?,
        };
        let listed = config.resources.iter().filter(|one| one.name != MEMORY || one.origin.file().is_some());
        let names: Vec<&str> = match &only {
            Some(name) => vec![name],
            None => listed.map(|resource| resource.name.as_str()).collect(),
        };
        let mut planner = Planner::new(&config, Overrides::default());
        let mut declared = Vec::new();
        for name in names {
            match planner.resource(name) {
                Ok((resource, limits)) => declared.push(Need { resource, limits, demand: Demand::default() }),
                Err(problem) => warnings.push(problem),
            }
        }
        let queue = caller.queue()?;
        declared.iter_mut().for_each(|need| queue.identify(&mut need.resource, Sighting::Forgotten));
        Ok(Self { queue, declared, cpus: config.cpus.count(), only, warnings })
    }

    pub(crate) fn status(&self) -> Result<StatusReply> {
        let inspection = self.queue.inspect()?;
        let (mut jobs, mut warnings) = JobStore(&self.queue).living()?;
        let mut mentions = self.mentions(&inspection);
        let has_budget = mentions.values().flat_map(Mentions::needs).any(|need| need.limits.is_budget());
        warnings.extend(inspection.ledger.as_ref().err().filter(|_| has_budget).map(Problem::from));
        warnings.extend(inspection.gates.iter().filter_map(|gate| gate.as_ref().err()).map(Problem::from));

        let holding_nothing = inspection.holders.iter().filter(|holder| holder.needs().is_empty());
        let usage = UsageQuery::new(&self.queue, inspection.now);
        let mut others: Vec<HolderStatus> =
            holding_nothing.map(|holder| usage.holder(holder, None)).collect();
        others.extend(inspection.damaged_holders.iter().cloned().map(HolderStatus::from));
        if let Some(name) = &self.only {
            mentions.retain(|resource, _| resource.name == *name);
            jobs.retain(|job| job.description.needs.iter().any(|need| need.name() == name));
            others.clear();
        }
        let resource_status =
            |(resource, mentions)| ResourceStatus::new(resource, mentions, &inspection, &usage);
        let loans = lending::loans(&self.queue)
            .into_iter()
            .map(|loan| LoanStatus::new(loan, &inspection.holders))
            .collect();
        Ok(StatusReply {
            resources: mentions.into_iter().map(resource_status).collect(),
            others,
            cpus: CpuStatus { total: self.cpus, loans },
            compilers: usage.compilers(),
            memory: usage.memory(),
            jobs: jobs.iter().map(JobReply::from).collect(),
            warnings,
        })
    }

    fn mentions<'a>(&'a self, inspection: &'a Inspection) -> BTreeMap<&'a Resource, Mentions<'a>> {
        let mut mentions: BTreeMap<&Resource, Mentions> = BTreeMap::new();
        for need in &self.declared {
            mentions.entry(&need.resource).or_default().declared = Some(need);
        }
        let tickets = inspection.holders.iter().chain(inspection.waiters.iter().map(|waiter| &waiter.ticket));
        for need in tickets.flat_map(|ticket| ticket.needs()) {
            mentions.entry(&need.resource).or_default().in_use.push(need);
        }
        for gate in inspection.gates.iter().flatten() {
            mentions.entry(&gate.resource).or_default().gate = Some(gate);
        }
        mentions
    }
}

impl<'a> Mentions<'a> {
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
    fn new(resource: &Resource, mentions: Mentions, inspection: &Inspection, usage: &UsageQuery) -> Self {
        let now = inspection.now;
        let holders = inspection.holders.iter().filter(|holder| holder.need(resource).is_some());
        let waiters = inspection.waiters.iter().filter(|waiter| waiter.ticket.need(resource).is_some());
        let waiter_status = |Waiting { ticket, blocked, suspended }: &Waiting| WaiterStatus {
            party: ticket.party(Some(resource), now),
            run: run_id(ticket.owner.job, &ticket.id().to_string()),
            blocked: blocked.clone(),
            suspended: *suspended,
        };
        let windows = match &inspection.ledger {
            Ok(ledger) => ledger.usages(resource, &mentions.all_windows(), now.wall),
            Err(_) => Vec::new(),
        };
        let governing =
            if mentions.in_use.is_empty() { mentions.declared.as_slice() } else { &mentions.in_use };
        let auto = governing.iter().all(|need| !need.limits.is_counted())
            && governing.iter().any(|need| need.limits.turns.is_some());
        let counting = holders.clone().filter(|holder| !auto || usage.takes_a_turn(holder));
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
            capacity: UnitLimit::shown(governing),
            holders: holders.map(|holder| usage.holder(holder, Some(resource))).collect(),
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
        Self { every: value::written(window.period.every()), limit: window.limit, spent, resets }
    }
}

impl From<&ClosedGate> for GateStatus {
    fn from(gate: &ClosedGate) -> Self {
        Self { since: gate.since, until: gate.until, reason: gate.reason.clone(), refusal: gate.refusal() }
    }
}

impl LoanStatus {
    fn new(Loan { ticket, label, lent, paced, .. }: Loan, holders: &[Ticket]) -> Self {
        let job = holders.iter().find(|holder| holder.id() == ticket).and_then(|holder| holder.owner.job);
        Self { id: ticket, run: run_id(job, &ticket.to_string()), label, lent, is_paced: paced.is_some() }
    }
}
