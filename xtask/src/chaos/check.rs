//! Compares the commands' log with the capacities and the ledger.

use std::collections::HashMap;
use std::fmt;
use std::ops::RangeInclusive;

use serde_json::Value;

use super::mix::{CALM, COUNTED, Debit, Job, PER_MACHINE, QUOTA, ROUGH, quota};
use super::work::{Entry, Mark};

/// Something that went wrong in a round.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finding {
    OverAdmitted(String),
    WrongSum(String),
    Misbehaved(String),
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OverAdmitted(what) => write!(out, "over-admitted: {what}"),
            Self::WrongSum(what) => write!(out, "the ledger is wrong: {what}"),
            Self::Misbehaved(what) => out.write_str(what),
        }
    }
}

/// Returns every way in which the log and the final `status` break the rules.
pub fn findings(jobs: &[Job], log: &[Entry], status: &Value) -> Vec<Finding> {
    let mut marks = vec![Vec::new(); jobs.len()];
    for entry in log.iter().filter(|entry| !entry.nested) {
        marks[entry.job].push(entry.mark);
    }
    let mut findings = overlaps(jobs, log);

    for (job, marks) in jobs.iter().zip(&marks) {
        let runs = marks.iter().filter(|&&mark| mark == Mark::Began).count();
        if runs > 1 || !(marks.contains(&Mark::Ended) || job.may_be_cut_short() || job.may_be_refused()) {
            findings.push(Finding::Misbehaved(format!("job {} logged {marks:?}", job.id)));
        }
    }

    for budget in [CALM, ROUGH, QUOTA] {
        let costs = jobs.iter().zip(&marks).filter_map(|(job, marks)| {
            job.debit
                .filter(|debit| debit.budget == budget)
                .map(|debit| cost(debit, job.may_be_cut_short(), marks))
        });
        let (min_spent, max_spent) = costs
            .fold((0, 0), |(min_spent, max_spent), cost| (min_spent + cost.start(), max_spent + cost.end()));
        let mut resources = status["resources"].as_array().into_iter().flatten();
        let spent = resources
            .find(|resource| resource["name"] == budget)
            .and_then(|resource| resource["windows"][0]["spent"].as_u64());
        if spent.is_none_or(|spent| !(min_spent..=max_spent).contains(&spent)) {
            findings.push(Finding::WrongSum(format!(
                "`{budget}` has {spent:?} spent, not {min_spent} to {max_spent}"
            )));
        }
        if budget == QUOTA && min_spent > quota(jobs.len()) {
            findings.push(Finding::OverAdmitted(format!("{min_spent} commands ran on `{QUOTA}`")));
        }
    }
    findings
}

/// Returns each command's first entry, and the range from its first line to its last.
/// That range is never longer than the command really lived.
pub fn spans(log: &[Entry]) -> Vec<(Entry, RangeInclusive<usize>)> {
    let last_lines: HashMap<_, _> =
        log.iter().enumerate().map(|(line, entry)| ((entry.job, entry.nested), line)).collect();
    let beginnings = log.iter().enumerate().filter(|(_, entry)| entry.mark == Mark::Began);
    beginnings.map(|(line, entry)| (*entry, line..=last_lines[&(entry.job, entry.nested)])).collect()
}

/// Finds each moment at which the running commands held more of a resource than its capacity.
fn overlaps(jobs: &[Job], log: &[Entry]) -> Vec<Finding> {
    let mut running = Vec::new();
    let mut findings = Vec::new();
    for (entry, lines) in spans(log) {
        running.retain(|(_, last_line)| last_line >= lines.start());
        running.push((entry, *lines.end()));
        for (resource, capacity) in COUNTED {
            // A nested run borrows from its parent, so the larger of the two counts.
            let mut by_job: HashMap<usize, u64> = HashMap::new();
            let shares_it =
                |job: usize| resource != PER_MACHINE || jobs[job].machine == jobs[entry.job].machine;
            for &(Entry { job, nested, .. }, _) in running.iter().filter(|(other, _)| shares_it(other.job)) {
                let needs = jobs[job].nested.as_ref().filter(|_| nested).unwrap_or(&jobs[job].needs);
                for &(_, units) in needs.iter().filter(|(name, _)| *name == resource) {
                    by_job.entry(job).and_modify(|held| *held = units.max(*held)).or_insert(units);
                }
            }
            if by_job.values().sum::<u64>() > capacity {
                findings.push(Finding::OverAdmitted(format!(
                    "`{resource}` had these jobs and units at once: {by_job:?}"
                )));
            }
        }
    }
    findings
}

/// Returns the range that the ledger may hold for a job, given how far its command got.
fn cost(
    Debit { estimate, actual, .. }: Debit,
    may_be_cut_short: bool,
    marks: &[Mark],
) -> RangeInclusive<u64> {
    match actual {
        Some(actual) if marks.contains(&Mark::Spent) => actual..=actual,
        // A `spend` that outlives its step is a direct debit.
        Some(actual) if marks.contains(&Mark::Spending) => estimate.min(actual)..=estimate + actual,
        _ if marks.contains(&Mark::Began) => estimate..=estimate,
        // The job may have died between its grant and its first line.
        _ if may_be_cut_short => 0..=estimate,
        _ => 0..=0,
    }
}
