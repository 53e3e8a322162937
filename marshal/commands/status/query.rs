//! Gathers the queue, the budgets, the CPU loans and the jobs into the reply of `status`.

use serde::Serialize;

use super::resources::ResourceStatus;
use super::runs::{self, RunStatus};
use super::team;
use super::usage::{CompilerStatus, HolderStatus, MemoryStatus, UsageQuery};
use crate::commands::context::Context;
use crate::commands::jobs::list::JobReply;
use crate::config::{Config, Project};
use crate::jobs::JobStore;
use crate::model::{Demand, Loan, MEMORY, Need, Problem, Result, Ticket, TicketId, run_id};
use crate::pace::lending;
use crate::plan::{Overrides, Planner};
use crate::queue::places::NewPlace;
use crate::queue::{Inspection, Queue};
use crate::team::TeamQueue;

/// What `status` is to show. It is worked out once, so that `--watch` and `top` can read the queue again cheaply.
pub(crate) struct StatusQuery {
    queue: Queue,
    /// A need for each resource that is listed even when it is idle.
    declared: Vec<Need>,
    cpus: u32,
    /// The value of `--resource`, which leaves out every resource that has another name.
    only_resource: Option<String>,
    /// The server is asked only if one of the team's resources is declared, or is needed on this machine.
    team: Option<TeamQueue>,
    /// What is wrong with the config.
    pub(crate) warnings: Vec<Problem>,
}

#[derive(Serialize)]
pub(crate) struct StatusReply {
    pub(super) resources: Vec<ResourceStatus>,
    /// The runs that hold nothing, or whose tickets are too damaged to say what they hold.
    pub(super) others: Vec<HolderStatus>,
    cpus: CpuStatus,
    compilers: CompilerStatus,
    pub(super) memory: MemoryStatus,
    jobs: Vec<JobReply>,
    /// Each holder, waiter and job of the lists above, once.
    #[serde(skip)]
    pub(crate) runs: Vec<RunStatus>,
    /// The errors of the records that cannot be read, and of the team's server.
    #[serde(skip)]
    pub(crate) warnings: Vec<Problem>,
}

#[derive(Serialize)]
struct CpuStatus {
    total: u32,
    loans: Vec<LoanStatus>,
}

/// The CPUs that are lent to one step, beyond its own.
#[derive(Serialize)]
struct LoanStatus {
    id: TicketId,
    run: String,
    label: String,
    lent: u32,
}

impl StatusQuery {
    pub(crate) fn new(context: &Context, only_resource: Option<String>) -> Result<Self> {
        let mut warnings = Vec::new();
        let config = match context.load_config() {
            // The queue is worth seeing even from a project whose file is broken.
            Err(problem) if context.config_file.is_none() => {
                warnings.push(problem);
                Config::without_files(Default::default(), Project::None)
            }
            loaded => loaded?,
        };
        // The built-in `memory` is listed only if a config file declares it.
        let listed = config
            .resources
            .iter()
            .filter(|resource| resource.name != MEMORY || resource.origin.file().is_some());
        let names: Vec<&str> = match &only_resource {
            Some(name) => vec![name],
            None => listed.map(|resource| resource.name.as_str()).collect(),
        };
        let mut planner = Planner::new(&config, Overrides::default());
        let mut declared = Vec::new();
        for name in names {
            match planner.resource(name) {
                Ok((resource, limits)) => {
                    declared.push(Need { resource, limits, demand: Demand::default(), builds: None })
                }
                Err(problem) => warnings.push(problem),
            }
        }
        let queue = Queue::open()?;
        for need in &mut declared {
            queue.canonicalize_place(&mut need.resource, NewPlace::Ignore);
        }
        let team = config.server().map(|server| TeamQueue::new(server, queue.clone()));
        Ok(Self { queue, declared, cpus: config.cpus.count(), only_resource, team, warnings })
    }

    pub(super) fn read(&mut self) -> Result<StatusReply> {
        self.reply_from(self.queue.inspect()?)
    }

    /// Reads for a view that is refreshed again and again, and so must not delay any run.
    pub(crate) fn read_without_lock(&mut self) -> Result<StatusReply> {
        self.reply_from(self.queue.inspect_without_lock()?)
    }

    fn reply_from(&mut self, mut inspection: Inspection) -> Result<StatusReply> {
        let (mut jobs, mut warnings) = JobStore(&self.queue).living()?;
        let paused_runs = self.queue.paused_runs();
        for reason in inspection.waiters.iter_mut().filter_map(|waiter| waiter.blocked.as_mut()) {
            reason.mark_paused(&paused_runs);
        }
        let usage = UsageQuery::new(&self.queue, &inspection, &paused_runs);
        let (mut team_needs, local_needs): (Vec<Need>, Vec<Need>) =
            self.declared.iter().cloned().partition(|need| need.resource.is_team_wide());
        let is_asked_for = |ticket: &&Ticket| {
            self.only_resource.as_ref().is_none_or(|name| ticket.all_needs().any(|need| need.name() == name))
        };
        team_needs.extend(
            inspection.tickets().filter(is_asked_for).flat_map(|ticket| ticket.owner.team_needs.clone()),
        );
        let (mut resources, team_problem) =
            team::resource_statuses(self.team.as_mut(), &team_needs, &mut inspection, &usage);
        if let Some(problem) = team_problem {
            warnings.push(problem);
        }

        let has_budget = local_needs.iter().any(|need| need.limits.is_budget())
            || inspection.tickets().any(Ticket::has_budget);
        if has_budget && let Err(error) = &inspection.ledger {
            warnings.push(Problem::from(error));
        }
        warnings.extend(inspection.gates.iter().filter_map(|gate| gate.as_ref().err()).map(Problem::from));

        let is_listed = |holder: &Ticket| {
            resources
                .iter()
                .flat_map(|status| &status.holders)
                .any(|listed| listed.ticket.party.id == holder.id().to_string())
        };
        let holding_nothing =
            inspection.holders.iter().filter(|holder| holder.needs().is_empty() && !is_listed(holder));
        let mut others: Vec<HolderStatus> =
            holding_nothing.map(|holder| usage.holder(holder, None, inspection.now)).collect();
        others.extend(inspection.damaged_holders.iter().cloned().map(HolderStatus::from));
        resources.splice(..0, ResourceStatus::list(&local_needs, &inspection, &usage));
        resources.sort_by(|left, right| left.resource.name.cmp(&right.resource.name));
        if let Some(name) = &self.only_resource {
            resources.retain(|status| status.resource.name == *name);
            jobs.retain(|job| job.description.all_needs().any(|need| need.name() == name));
            others.clear();
        }
        let loans = lending::loans(&self.queue)
            .into_iter()
            .map(|loan| LoanStatus::new(loan, &inspection.holders))
            .collect();
        Ok(StatusReply {
            runs: runs::list(&resources, &others, &jobs),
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
    fn new(Loan { ticket, label, lent, .. }: Loan, holders: &[Ticket]) -> Self {
        let job = holders.iter().find(|holder| holder.id() == ticket).and_then(|holder| holder.owner.job);
        Self { id: ticket, run: run_id(job, &ticket.to_string()), label, lent }
    }
}
