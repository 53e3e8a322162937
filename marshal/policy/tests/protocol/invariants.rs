//! What must be true in every state of the model. The limits are checked from the running commands alone,
//! so that a mistake in `policy` cannot hide itself.

use super::state::{Command, RunState, State, Step, members};
use super::system::{Conditions, System};
use crate::model::Need;
use crate::pick::Amount;
use crate::policy::Answer;
use crate::policy::tests::support::{START, number};

/// The running commands fit every capacity, and those that have started fit the budget.
pub fn is_within_limits(system: &System, state: &State) -> bool {
    let running = state.runs_where(|run| run.command == Command::Running);
    let fits = |need: &Need| {
        // A nested run borrows from its parent, so the larger of the two counts.
        let mut units_by_family = [0; 3];
        for run in members(running) {
            let plan = &system.plans[run];
            let units = plan.ticket.need(&need.resource).map_or(0, |held| held.demand.units);
            let family = &mut units_by_family[plan.parent.unwrap_or(run)];
            *family = units.max(*family);
        }
        units_by_family.iter().sum::<u64>() <= need.limits.capacity.unwrap_or(1)
    };
    let started = state.runs_where(|run| run.command != Command::NotStarted);
    let least_cost = sum(members(started).map(|run| cost(system, state, run).min(estimate(system, run))));
    members(running).flat_map(|run| system.plans[run].ticket.needs()).all(fits)
        && the_budget(system).is_none_or(|need| least_cost <= need.limits.windows[0].limit)
}

/// Once everything has ended, the ledger has charged each granted run what it reported, or else its
/// estimate.
pub fn ledger_adds_up(system: &System, state: &State) -> bool {
    let Some(need) = the_budget(system).filter(|_| state.runs.iter().all(is_absent)) else { return true };
    let granted = state.runs_where(|run| run.lanes.is_some());
    let spent = system.settled_ledger(state).usages(&need.resource, &need.limits, START.wall)[0].spent;
    spent == sum(members(granted).map(|run| cost(system, state, run)))
}

/// When only waiters are left, reading the queue on the next heartbeat moves one of them, whichever waiter
/// does the reading.
pub fn can_make_progress(system: &System, state: &State) -> bool {
    let is_awake_sleeper = |run: &RunState| run.next == Step::Sleep && !run.has_missed_heartbeats;
    let awaits_its_child = |parent: usize| {
        let has_waiting_child = (0..3)
            .any(|child| system.plans[child].parent == Some(parent) && is_awake_sleeper(&state.runs[child]));
        let run = &state.runs[parent];
        has_waiting_child
            && run.command == Command::Running
            && matches!(run.next, Step::AwaitCommand | Step::Crashed)
    };
    let is_idle = |run: usize| {
        is_absent(&state.runs[run]) || state.runs[run].next == Step::Sleep || awaits_its_child(run)
    };
    if !(0..3).all(is_idle) {
        return true;
    }
    let sleepers = state.runs_where(is_awake_sleeper);
    let answers =
        [0, 1, 2].map(|run| sleepers[run].then(|| system.answer(state, run, system.holders(state))));
    let is_admitted = |run: usize| matches!(answers[run], Some(Answer::Admit(_)));
    let moves_someone = |answer: &Answer| match answer {
        Answer::Wait(instructions) => instructions.wake.iter().any(|&woken| is_admitted(number(woken))),
        _ => true,
    };
    // A waiter that must give up does so by its deadline at the latest.
    let mut answers = answers.iter().flatten();
    answers.clone().any(|answer| matches!(answer, Answer::Refuse(_))) || answers.all(moves_someone)
}

/// When no wake-up is on its way, no sleeping waiter would be admitted or refused if it read the queue.
pub fn every_sleeper_must_wait(system: &System, state: &State) -> bool {
    let is_quiet = |run: &RunState| match run.next {
        Step::Arrive | Step::Exited => true,
        Step::Sleep => !run.has_wake_message,
        Step::AwaitCommand => run.command == Command::Running,
        _ => false,
    };
    if system.conditions != Conditions::NoCrashesOrHeartbeats || !state.runs.iter().all(is_quiet) {
        return true;
    }
    let mut sleepers = members(state.runs_where(|run| run.next == Step::Sleep));
    sleepers.all(|run| matches!(system.answer(state, run, system.holders(state)), Answer::Wait(_)))
}

/// This must hold in some state. It shows that the model gets far enough for the other properties to mean
/// something.
pub fn has_ended_after_a_wait(_: &System, state: &State) -> bool {
    state.someone_has_waited && state.runs.iter().all(|run| run.next == Step::Exited)
}

fn is_absent(run: &RunState) -> bool {
    !run.has_marshal() && run.command != Command::Running
}

fn the_budget(system: &System) -> Option<&Need> {
    system.plans.iter().find_map(|plan| plan.ticket.budgets().next())
}

fn estimate(system: &System, run: usize) -> Amount {
    sum(system.plans[run].ticket.budgets().map(|need| need.demand.amount))
}

fn cost(system: &System, state: &State, run: usize) -> Amount {
    let reported = system.plans[run].reports.filter(|_| state.runs[run].has_reported);
    reported.map_or_else(|| estimate(system, run), Amount::from)
}

fn sum(amounts: impl Iterator<Item = Amount>) -> Amount {
    amounts.fold(Amount::ZERO, Amount::saturating_add)
}
