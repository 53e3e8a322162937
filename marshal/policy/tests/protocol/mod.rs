//! A model check of the queue's protocol: three runs and two resources, in every order of their steps.
//!
//! `state` describes the state folder and the processes. `system` takes the same steps that `queue/` takes,
//! and asks the real `policy` for every decision. `invariants` says what must hold in each state that can
//! be reached.
//!
//! The last tests break the protocol on purpose, to show that each invariant can fail.

mod invariants;
mod state;
mod system;

use stateright::{Checker, HasDiscoveries, Model, Property};

use super::support::{HOUR, budget, counted, db, nested};
use crate::model::{Need, Window};
use state::{Action, State};
use system::{Conditions, Defect, RunPlan, System};

const OVER_ADMISSION: &str = "no over-admission";
const LOST_DEBIT: &str = "no lost debit";
const STANDSTILL: &str = "no standstill";
const LOST_WAKE_UP: &str = "no lost wake-up";
const COMPLETES: &str = "some order has a run wait, and every run end";

impl Model for System {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![State::default()]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        actions.extend(self.possible_actions(state));
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        self.apply(state.clone(), action)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(OVER_ADMISSION, invariants::is_within_limits),
            Property::always(LOST_DEBIT, invariants::ledger_adds_up),
            Property::always(STANDSTILL, invariants::can_make_progress),
            Property::always(LOST_WAKE_UP, invariants::every_sleeper_must_wait),
            Property::sometimes(COMPLETES, invariants::has_ended_after_a_wait),
        ]
    }
}

fn slots(units: u64) -> Need {
    counted("slots", units, 2)
}

/// Returns a need for one slot, which also costs `amount` of a budget of 10 on the same resource.
fn slots_costing(amount: u32) -> Need {
    slots(1).amount(amount).window(budget(0, 10).limits.windows[0])
}

fn run(number: usize, needs: &[Need]) -> RunPlan {
    RunPlan { ticket: nested(number, needs, &[]), parent: None, reports: None }
}

fn inside(parent: usize, number: usize, needs: &[Need]) -> RunPlan {
    RunPlan { ticket: nested(number, needs, &[parent]), parent: Some(parent), reports: None }
}

fn one_at_a_time() -> [RunPlan; 3] {
    [0, 1, 2].map(|number| run(number, &[db()]))
}

fn wide_and_narrow() -> [RunPlan; 3] {
    [run(0, &[slots(1), db()]), run(1, &[slots(2)]), run(2, &[db(), slots(1)])]
}

/// The last run fits the budget only after the first's refund, and not at all after the second's overrun.
fn spending() -> [RunPlan; 3] {
    let reporting = |actual, plan| RunPlan { reports: Some(actual), ..plan };
    [
        reporting(1, run(0, &[slots_costing(4)])),
        reporting(7, run(1, &[slots_costing(3), db()])),
        run(2, &[slots_costing(5), db()]),
    ]
}

fn borrowing() -> [RunPlan; 3] {
    [run(0, &[slots(1)]), run(1, &[slots(2), db()]), inside(0, 2, &[slots(2), db()])]
}

/// The nested run can never fit the capacity that its parent declares, which is a cycle.
fn disagreeing() -> [RunPlan; 3] {
    let daily = Window::new(10, HOUR);
    [run(0, &[counted("slots", 1, 1)]), run(1, &[slots(1), db().window(daily)]), inside(0, 2, &[slots(2)])]
}

fn assert_holds_for(runs: fn() -> [RunPlan; 3]) {
    for conditions in [Conditions::NoCrashesOrHeartbeats, Conditions::CrashesAndStops] {
        let checked = System::new(runs(), conditions, None).checker().spawn_dfs().join();
        println!("{conditions:?}: {} states", checked.unique_state_count());
        checked.assert_properties();
    }
}

#[test]
fn holds_for_runs_that_go_one_at_a_time() {
    assert_holds_for(one_at_a_time);
}

#[test]
fn holds_for_wide_and_narrow_runs() {
    assert_holds_for(wide_and_narrow);
}

#[test]
fn holds_for_runs_that_spend() {
    assert_holds_for(spending);
}

#[test]
fn holds_for_a_run_that_borrows() {
    assert_holds_for(borrowing);
}

#[test]
fn holds_for_runs_that_disagree_on_a_capacity() {
    assert_holds_for(disagreeing);
}

#[track_caller]
fn assert_breaks(property: &'static str, defect: Defect, runs: fn() -> [RunPlan; 3]) {
    let conditions = if property == LOST_WAKE_UP {
        Conditions::NoCrashesOrHeartbeats
    } else {
        Conditions::CrashesAndStops
    };
    let checker = System::new(runs(), conditions, Some(defect)).checker();
    let checked = checker.finish_when(HasDiscoveries::AnyOf([property].into())).spawn_dfs().join();
    assert!(checked.discovery(property).is_some(), "{defect:?} does not break \"{property}\"");
}

#[test]
fn over_admission_is_found() {
    assert_breaks(OVER_ADMISSION, Defect::NoLock, one_at_a_time);
    assert_breaks(OVER_ADMISSION, Defect::CommandTakesNoLock, wide_and_narrow);
}

#[test]
fn a_lost_debit_is_found() {
    assert_breaks(LOST_DEBIT, Defect::RenameBeforeDebit, spending);
    assert_breaks(LOST_DEBIT, Defect::SweepBeforeSettling, spending);
    assert_breaks(LOST_DEBIT, Defect::SettleWithoutLock, spending);
}

#[test]
fn a_standstill_is_found() {
    assert_breaks(STANDSTILL, Defect::DeadSeemAlive, one_at_a_time);
    assert_breaks(STANDSTILL, Defect::StoppedSeemAwake, one_at_a_time);
    assert_breaks(STANDSTILL, Defect::EachThinksItselfLast, one_at_a_time);
}

#[test]
fn a_lost_wake_up_is_found() {
    assert_breaks(LOST_WAKE_UP, Defect::NoWakeAfterLeaving, one_at_a_time);
    assert_breaks(LOST_WAKE_UP, Defect::WakePipeEmptiedAfterReading, one_at_a_time);
    assert_breaks(LOST_WAKE_UP, Defect::NoWakeAfterGrant, spending);
    assert_breaks(LOST_WAKE_UP, Defect::NoWakeAfterOverspending, spending);
}
