//! Puts the runs that have started in order of size, and says how many compilers each is guaranteed.
//!
//! The order rests on estimates, and the guarantees bound what a wrong one can cost.

use std::time::Duration;

use super::snapshot::{GAP, PaceSnapshot};
use crate::model::{Pacing, RunUsage, TicketId, Workload};
use crate::policy::seniority::effective_arrival;
use crate::policy::size_order::{self, Contender};
use crate::policy::usage::is_working;

/// A build that is behind a run of another size keeps one in this many of the CPUs.
const SHARE_DIVISOR: u32 = 4;

/// A run that competes for the CPUs.
#[derive(Clone, Copy)]
pub(super) struct RankedRun<'a> {
    pub(super) usage: &'a RunUsage,
    pub(super) pacing: Pacing,
    pub(super) contender: Contender,
    /// Whether it, or a run that it is nested in, is an orphan. It still does not starve, since it may hold
    /// cargo's lock on a folder that another run waits for.
    is_orphan: bool,
    /// Whether it has a compiler, running or waiting.
    has_compilers: bool,
    /// How many permits its compilers occupy.
    pub(super) running: u32,
    /// How many permits are reserved for it because its compilers have only just ended.
    pub(super) gaps: u32,
    /// How many CPUs the builds behind it must leave for work that it does without compilers.
    pub(super) other_cpus: u32,
    /// How many permits it keeps however many runs are ahead of it.
    pub(super) share: u32,
    /// Whether it may always have one compiler, even if its share is 0.
    pub(super) never_stops: bool,
}

/// Returns the paced runs, in the order in which they are served.
pub(super) fn rank(snapshot: &PaceSnapshot) -> Vec<RankedRun<'_>> {
    let mut runs: Vec<RankedRun> =
        snapshot.runs.iter().filter_map(|usage| RankedRun::new(usage, snapshot)).collect();
    size_order::sort(&mut runs, |run| run.contender);
    runs.sort_by_key(|run| run.is_orphan);

    for place in 0..runs.len() {
        let own = runs[place];
        let mut ahead = runs[..place].iter().filter(|other| other.has_compilers || other.other_cpus > 0);
        // Builds of one size go strictly one after another, since any order of them is as good as the next.
        let only_waits_its_turn =
            ahead.clone().next().is_some() && ahead.all(|other| own.is_next_after(other));
        if !only_waits_its_turn && !own.is_orphan {
            runs[place].share = own.pacing.cpus / SHARE_DIVISOR;
        }
    }
    // The first build must not wait for the long compilers of others. The most senior must not starve, and each
    // build becomes that in the end. It first waits for as long as it would take by itself, because two builds
    // side by side need more memory.
    let builds = || (0..runs.len()).filter(|&place| runs[place].has_compilers);
    let most_senior = builds().min_by_key(|&place| effective_arrival(runs[place].contender.seniority));
    let is_overdue =
        |&place: &usize| snapshot.held_back(runs[place].usage.ticket) >= runs[place].contender.time_left;
    for place in [builds().next(), most_senior.filter(is_overdue)].into_iter().flatten() {
        runs[place].never_stops = true;
    }
    runs
}

impl PaceSnapshot {
    /// Returns the runs that are served after `run`, and how many CPUs it keeps whoever is ahead.
    pub(crate) fn standing(&self, run: TicketId) -> Standing {
        let runs = rank(self);
        let mut from_own = runs.iter().skip_while(|other| other.usage.ticket != run);
        let share = from_own.next().map_or(0, |own| own.share);
        Standing { behind: from_own.map(|other| other.usage.ticket).collect(), share }
    }
}

/// Where one run stands in the order.
#[derive(Debug, Clone, Default)]
pub(crate) struct Standing {
    pub(in crate::policy) behind: Vec<TicketId>,
    pub(in crate::policy) share: u32,
}

impl<'a> RankedRun<'a> {
    /// Returns `None` if the run's compilers are not paced.
    fn new(usage: &'a RunUsage, snapshot: &PaceSnapshot) -> Option<Self> {
        let pacing = usage.pacing?;
        // A nested run is part of its ancestor's work, so it has the best seniority in its family.
        let is_family =
            |other: &&RunUsage| other.ticket == usage.ticket || usage.ancestors.contains(&other.ticket);
        let family = snapshot.runs.iter().filter(is_family).filter_map(|run| run.pacing);
        let seniority = family
            .clone()
            .map(|pacing| pacing.seniority)
            .min_by_key(|&seniority| effective_arrival(seniority))?;
        let mut contender = Contender::new(usage.ticket, seniority, usage.size.left(), pacing.cpus);
        contender.credit = credit(contender.time_left, snapshot.held_back(usage.ticket));

        let running = snapshot.compilers_of(usage.ticket).filter(|compiler| snapshot.has_permit(compiler));
        let running = running.count() as u32;
        let gap_starts = snapshot.totals_of(usage.ticket).gaps;
        Some(Self {
            usage,
            pacing,
            contender,
            is_orphan: family.clone().any(|pacing| pacing.is_orphan),
            has_compilers: running > 0 || snapshot.waiting(usage.ticket).next().is_some(),
            running,
            gaps: gap_starts.iter().filter(|&&start| start + GAP > snapshot.now).count() as u32,
            other_cpus: other_cpus(usage, snapshot),
            share: 0,
            never_stops: false,
        })
    }

    fn is_next_after(&self, other: &Self) -> bool {
        other.contender.is_senior_to(&self.contender)
            && size_order::are_about_equal(self.usage.size.total(), other.usage.size.total())
    }
}

/// Returns what a build has earned by being held back. After as long as it would take by itself, it counts as
/// half its size, and after twice as long as a third. It never counts as nothing, or a small edit would have to
/// wait for the whole of it.
fn credit(time_left: Duration, held_back: Duration) -> Duration {
    if held_back.is_zero() {
        return Duration::ZERO;
    }
    let share = held_back.div_duration_f64(time_left.saturating_add(held_back));
    Duration::try_from_secs_f64(time_left.as_secs_f64() * share).unwrap_or(time_left)
}

/// Returns how many CPUs a run uses for tests or other such work. Work with no estimate counts as none, because
/// it may never end, and no build should wait for that.
fn other_cpus(usage: &RunUsage, snapshot: &PaceSnapshot) -> u32 {
    // A nested run is measured as part of its ancestor's tree too.
    let has_nested_run = snapshot.runs.iter().any(|other| other.ancestors.contains(&usage.ticket));
    let counts = usage.work != Workload::Compiling
        && usage.size.estimate.is_some()
        && is_working(&usage.tree, snapshot.now)
        && !has_nested_run;
    if counts { u32::try_from(usage.tree.whole_cpus()).unwrap_or(u32::MAX) } else { 0 }
}
