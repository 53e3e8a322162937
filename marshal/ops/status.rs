//! `status`: the queue, the budgets, the loans and the jobs, gathered by resource.

use serde::Serialize;

use super::jobs::JobReply;
use super::resource_status::ResourceStatus;
use super::usage::{CompilerStatus, HolderStatus, MemoryStatus, UsageQuery};
use super::{Caller, team_status};
use crate::config::{Config, Project};
use crate::jobs::JobStore;
use crate::model::{Demand, Loan, MEMORY, Need, Problem, Result, Ticket, TicketId, run_id};
use crate::pace::lending;
use crate::plan::{Overrides, Planner};
use crate::queue::Queue;
use crate::queue::places::NewPlace;
use crate::team::TeamQueue;

/// What to show. It is worked out once, so that `--watch` can ask again cheaply.
pub(crate) struct StatusQuery {
    queue: Queue,
    /// One unit of each resource to list even when it is idle.
    declared: Vec<Need>,
    cpus: u32,
    only: Option<String>,
    /// It is asked only if a resource of the team's is declared, or is needed on this machine.
    team: Option<TeamQueue>,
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

impl StatusQuery {
    /// `only` leaves out all but the resources of one name.
    pub(crate) fn new(caller: &Caller, only: Option<String>) -> Result<Self> {
        let mut warnings = Vec::new();
        let config = match caller.config() {
            // The queue is worth seeing even from a project whose file is broken.
            Err(problem) if caller.config_file.is_none() => {
                warnings.push(problem);
                Config::without_files(Default::default(), Project::None)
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
        declared.iter_mut().for_each(|need| queue.canonicalize_place(&mut need.resource, NewPlace::Ignore));
        let team = config.server().map(|server| TeamQueue::new(server, queue.clone()));
        Ok(Self { queue, declared, cpus: config.cpus.count(), only, team, warnings })
    }

    pub(crate) fn status(&mut self) -> Result<StatusReply> {
        let mut inspection = self.queue.inspect()?;
        let (mut jobs, mut warnings) = JobStore(&self.queue).living()?;
        let usage = UsageQuery::new(&self.queue, inspection.now);
        let (mut shared, local): (Vec<Need>, Vec<Need>) =
            self.declared.iter().cloned().partition(|need| need.resource.is_team_wide());
        let is_asked_for = |ticket: &&Ticket| {
            self.only.as_ref().is_none_or(|name| ticket.all_needs().any(|need| need.name() == name))
        };
        shared.extend(
            inspection.tickets().filter(is_asked_for).flat_map(|ticket| ticket.owner.team_needs.clone()),
        );
        let (mut resources, problem) =
            team_status::resources(self.team.as_mut(), &shared, &mut inspection, &usage);
        warnings.extend(problem);

        let has_budget =
            local.iter().any(|it| it.limits.is_budget()) || inspection.tickets().any(Ticket::has_budget);
        warnings.extend(inspection.ledger.as_ref().err().filter(|_| has_budget).map(Problem::from));
        warnings.extend(inspection.gates.iter().filter_map(|gate| gate.as_ref().err()).map(Problem::from));

        let is_listed = |holder: &Ticket| {
            resources
                .iter()
                .flat_map(|one| &one.holders)
                .any(|listed| listed.party.id == holder.id().to_string())
        };
        let holding_nothing =
            inspection.holders.iter().filter(|holder| holder.needs().is_empty() && !is_listed(holder));
        let mut others: Vec<HolderStatus> =
            holding_nothing.map(|holder| usage.holder(holder, None, inspection.now)).collect();
        others.extend(inspection.damaged_holders.iter().cloned().map(HolderStatus::from));
        resources.splice(..0, ResourceStatus::of_each(&local, &inspection, &usage));
        resources.sort_by(|one, other| one.resource.name.cmp(&other.resource.name));
        if let Some(name) = &self.only {
            resources.retain(|one| one.resource.name == *name);
            jobs.retain(|job| job.description.all_needs().any(|need| need.name() == name));
            others.clear();
        }
        let loans = lending::loans(&self.queue)
            .into_iter()
            .map(|loan| LoanStatus::new(loan, &inspection.holders))
            .collect();
        Ok(StatusReply {
            resources,
            others,
            cpus: CpuStatus { total: self.cpus, loans },
            compilers: usage.compilers(),
            memory: usage.memory(),
            jobs: jobs.iter().map(JobReply::from).collect(),
            warnings,
        })
    }
}

impl LoanStatus {
    fn new(Loan { ticket, label, lent, paced, .. }: Loan, holders: &[Ticket]) -> Self {
        let job = holders.iter().find(|holder| holder.id() == ticket).and_then(|holder| holder.owner.job);
        Self { id: ticket, run: run_id(job, &ticket.to_string()), label, lent, is_paced: paced.is_some() }
    }
}
