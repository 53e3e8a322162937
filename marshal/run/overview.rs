//! The queue, the budgets, the loans and the jobs, gathered by resource.

use std::collections::BTreeMap;

use super::lending::{self, Loan};
use crate::job::{Job, Jobs};
use crate::problem::{Problem, Result};
use crate::queue::{Gate, Measure, Need, Party, Queue, Resource, Waiting, WindowUse};

pub(crate) struct Overview {
    pub(crate) resources: Vec<Usage>,
    /// Runs that hold nothing, or whose tickets no longer say what.
    pub(crate) others: Vec<Party>,
    pub(crate) cpus: u32,
    pub(crate) loans: Vec<Loan>,
    pub(crate) jobs: Vec<Job>,
    pub(crate) problems: Vec<Problem>,
}

pub(crate) struct Usage {
    pub(crate) resource: Resource,
    pub(crate) measure: Measure,
    /// The smallest that its holders and waiters declare, or with none of those the config's.
    pub(crate) capacity: Option<u64>,
    /// Borrowed units count once.
    pub(crate) held: u64,
    pub(crate) holders: Vec<Party>,
    pub(crate) waiters: Vec<Waiting>,
    pub(crate) windows: Vec<WindowUse>,
    pub(crate) gate: Option<Gate>,
}

impl Overview {
    /// The `declared` resources are listed even when idle. `only` leaves out all but one name.
    pub(crate) fn gather(queue: &Queue, declared: &[Need], cpus: u32, only: Option<&str>) -> Result<Self> {
        let survey = queue.survey()?;
        let (mut jobs, mut problems) = Jobs(queue).living()?;
        let mut usages: BTreeMap<Resource, Usage> = BTreeMap::new();
        let holding = survey.holders.iter().flat_map(|holder| &holder.needs);
        let in_use: Vec<&Need> =
            holding.chain(survey.waiters.iter().flat_map(|waiter| &waiter.needs)).collect();

        for need in declared.iter().chain(in_use.iter().copied()) {
            let usage = usages.entry(need.resource.clone()).or_insert_with(|| Usage::idle(need));
            if !need
                .windows
                .iter()
                .all(|window| usage.windows.iter().any(|used| used.window.period == window.period))
            {
                match survey.usages(need) {
                    Ok(windows) => usage.add_windows(windows),
                    Err(error) => problems.push(error.into()),
                }
            }
        }
        for usage in usages.values_mut() {
            let resource = &usage.resource;
            let units =
                |needs: &[Need]| needs.iter().find(|need| need.resource == *resource).map(|need| need.units);
            let holders = || survey.holders.iter().filter_map(|holder| Some((holder, units(&holder.needs)?)));
            usage.holders =
                holders().map(|(holder, units)| Party { units, ..holder.party.clone() }).collect();
            usage.held = survey.held(resource);
            let waiting = |waiter: &Waiting| {
                Some(Waiting {
                    party: Party { units: units(&waiter.needs)?, ..waiter.party.clone() },
                    ..waiter.clone()
                })
            };
            usage.waiters = survey.waiters.iter().filter_map(waiting).collect();
            if !usage.holders.is_empty() || !usage.waiters.is_empty() {
                usage.capacity = in_use
                    .iter()
                    .filter(|need| need.resource == *resource)
                    .filter_map(|need| capacity(need))
                    .min();
            }
        }
        for gate in &survey.gates {
            match gate {
                Ok(gate) => {
                    let unlimited =
                        || Usage::idle(&Need { resource: gate.resource.clone(), ..Need::new("") });
                    usages.entry(gate.resource.clone()).or_insert_with(unlimited).gate = Some(gate.clone());
                }
                Err(error) => problems.push(error.into()),
            }
        }
        problems.dedup_by(|one, other| one.message == other.message);

        let idle =
            survey.holders.iter().filter(|holder| holder.needs.is_empty()).map(|holder| holder.party.clone());
        let mut others: Vec<Party> = idle.chain(survey.unreadable.iter().cloned()).collect();
        if let Some(name) = only {
            usages.retain(|resource, _| resource.name == name);
            jobs.retain(|job| job.description.needs.iter().any(|need| need.name() == name));
            others.clear();
        }
        Ok(Self {
            resources: usages.into_values().collect(),
            others,
            cpus,
            loans: lending::loans(queue),
            jobs,
            problems,
        })
    }
}

impl Usage {
    fn idle(need: &Need) -> Self {
        let (holders, waiters, windows) = Default::default();
        Self {
            resource: need.resource.clone(),
            measure: need.measure,
            capacity: capacity(need),
            held: 0,
            holders,
            waiters,
            windows,
            gate: None,
        }
    }

    fn add_windows(&mut self, windows: Vec<WindowUse>) {
        for used in windows {
            if self.windows.iter().all(|known| known.window.period != used.window.period) {
                self.windows.push(used);
            }
        }
    }
}

fn capacity(need: &Need) -> Option<u64> {
    if need.exclusive && need.units == 1 { Some(1) } else { need.capacity }
}
