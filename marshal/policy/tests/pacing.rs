//! Examples of which compilers start, which trees count as busy, and what is learned about crates.

use std::time::Duration;

use super::support::*;
use crate::model::CompileKind::{self, Dependency, FirstBuild, Rebuild};
use crate::model::{CompileTotals, Compiler, Moment, Pacing, RunUsage, Seniority, Usage, Workload};
use crate::policy::{self, CratePeaks, Failure, Meter, PaceSnapshot, Reading};

const SECOND: Duration = Duration::from_secs(1);

/// Returns a run whose compilers are paced. The lower its number, the older it is.
pub fn paced_run(number: usize, cpus: u32) -> RunUsage {
    let seniority = Seniority { since: START.moment + SECOND * number as u32, priority: 0 };
    RunUsage {
        ticket: id(number),
        ancestors: Vec::new(),
        tree: Usage::at_start(START.moment),
        own_bytes: 0,
        expected_bytes: 0,
        compiler_growth: 0,
        work: Workload::Compiling,
        pacing: Some(Pacing { seniority, cpus, memory_capacity: Some(100) }),
    }
}

/// Returns a compiler that has asked for a permit and been denied.
pub fn denied_compiler(run: usize, kind: CompileKind, now: Moment) -> Compiler {
    let usage = Usage::at_start(now);
    Compiler { run: id(run), kind, expected_bytes: 0, arrived: now, was_denied: true, started: None, usage }
}

/// The paced runs and the compilers of one machine.
struct Compilers(PaceSnapshot);

impl Compilers {
    /// Starts runs 1 to 9 on two CPUs. Runs 1 to `not_early` have used up their early allowance.
    fn new(not_early: usize) -> Self {
        let spent = |number| CompileTotals { spent: HOUR, ..CompileTotals::empty(id(number)) };
        Self(PaceSnapshot {
            now: START.moment,
            runs: (1..10).map(|number| paced_run(number, 2)).collect(),
            compile_totals: (1..=not_early).map(spent).collect(),
            compilers: Vec::new(),
            free_bytes: None,
        })
    }

    fn add_waiting(&mut self, run: usize) -> &mut Compiler {
        self.0.compilers.push(denied_compiler(run, FirstBuild, self.0.now));
        self.0.compilers.last_mut().unwrap()
    }

    fn add_running(&mut self, run: usize) -> &mut Compiler {
        let now = self.0.now;
        let compiler = self.add_waiting(run);
        compiler.started = Some(now);
        compiler
    }

    /// Returns the run of each compiler that may start now.
    fn starting(&self) -> Vec<usize> {
        let verdicts = policy::pace(&self.0).into_iter().filter(|(_, obstacle_of)| obstacle_of.is_none());
        verdicts.map(|(index, _)| number(self.0.compilers[index].run)).collect()
    }
}

#[test]
fn permits_go_to_the_oldest_run_unless_priority_says_otherwise() {
    let mut machine = Compilers::new(3);
    for run in [3, 2, 1, 2] {
        machine.add_waiting(run);
    }
    assert_eq!(machine.starting(), [1, 2]);
    assert_eq!(numbers(&machine.0.obstacle_of(id(3)).unwrap().runs), [1, 2]);

    let seniorities = |machine: &Compilers| {
        machine.0.runs.iter().map(|run| run.pacing.unwrap().seniority).collect::<Vec<_>>()
    };
    let all = seniorities(&machine);
    machine.0.runs[2].pacing.as_mut().unwrap().seniority.priority =
        policy::front_priority(all[2], all[..2].iter().copied());
    assert_eq!(machine.starting(), [3, 1]);
}

#[test]
fn a_permit_stays_reserved_while_cargo_starts_its_next_compiler() {
    let mut machine = Compilers::new(2);
    let ended = machine.add_running(1).clone();
    machine.add_waiting(2);
    machine.0.compile_totals[0] = machine.0.after_end(&ended);
    assert_eq!(machine.starting(), [0; 0]);
    assert_eq!(Vec::from_iter(policy::compilers_to_wake(&machine.0)), [1]);

    machine.0.now = machine.0.next_gap_end().unwrap();
    assert_eq!(machine.starting(), [2]);
}

#[test]
fn early_runs_go_first_on_a_bounded_number_of_permits() {
    let mut machine = Compilers::new(1);
    for run in [1, 1] {
        machine.add_running(run);
    }
    for run in 1..10 {
        machine.add_waiting(run);
    }
    assert_eq!(machine.starting(), [2]);

    for compiler in &mut machine.0.compilers {
        compiler.kind = Rebuild;
    }
    assert_eq!(machine.starting(), [2, 3, 4, 5]);
}

#[test]
fn a_cold_build_uses_up_its_early_allowance_sooner_than_a_rebuild() {
    let mut machine = Compilers::new(0);
    machine.add_running(1);
    machine.add_running(2).kind = Rebuild;
    machine.add_running(3).kind = Dependency;
    let early_after = |milliseconds| {
        machine.0.now = START.moment + Duration::from_millis(milliseconds);
        Vec::from_iter((1..=3).filter(|&run| machine.0.is_early(id(run), 2)))
    };
    assert_eq!([499, 500, 2000, 10_000].map(early_after), [vec![1, 2, 3], vec![1, 2], vec![2], vec![]]);
}

#[test]
fn short_work_never_takes_the_last_permit_of_the_long_builds() {
    let mut machine = Compilers::new(1);
    for run in [2, 3, 4] {
        machine.add_running(run);
    }
    for run in [1, 1] {
        machine.add_waiting(run);
    }
    assert_eq!(machine.starting(), [1]);
}

#[test]
fn compilers_that_sleep_or_are_suspended_are_passed() {
    let mut machine = Compilers::new(3);
    machine.add_running(1);
    machine.add_waiting(1);
    machine.0.now = START.moment + 2 * SECOND;
    machine.add_running(2).usage.is_busy = false;
    for run in [3, 3, 3] {
        machine.add_waiting(run);
    }
    assert_eq!(machine.starting(), [3, 3]);
}

#[test]
fn a_compiler_must_fit_beside_what_the_others_have_yet_to_grow() {
    let mut machine = Compilers::new(3);
    let growing = machine.add_running(1);
    growing.expected_bytes = 60;
    growing.usage.bytes = 10;
    machine.add_waiting(2).expected_bytes = 41;
    machine.add_waiting(3).expected_bytes = 1;
    assert_eq!(machine.starting(), [0; 0]);

    machine.0.compilers[1].expected_bytes = 40;
    assert_eq!(machine.starting(), [2]);
    machine.0.free_bytes = Some(89);
    assert_eq!(machine.starting(), [0; 0]);

    machine.0.compilers.remove(0);
    machine.0.compilers[0].expected_bytes = 500;
    assert_eq!(machine.starting(), [2]);
}

#[test]
fn a_run_is_held_back_only_while_none_of_its_compilers_runs() {
    let mut machine = Compilers::new(1);
    let running = machine.add_running(1).clone();
    machine.add_waiting(1);
    machine.0.now = START.moment + SECOND / 2;
    assert_eq!(machine.0.held_back_since(id(1)), None);

    machine.0.compilers.remove(0);
    machine.0.compile_totals[0] = machine.0.after_end(&running);
    machine.0.now = machine.0.now + SECOND / 4;
    assert_eq!(machine.0.after_start(id(1)).held_back, SECOND / 4);
}

#[test]
fn a_compiler_that_has_not_been_denied_is_not_held_back() {
    let mut machine = Compilers::new(1);
    machine.add_waiting(1).was_denied = false;
    machine.0.now = START.moment + SECOND / 2;
    assert_eq!(machine.0.held_back(id(1)), Duration::ZERO);
    assert_eq!(machine.0.after_start(id(1)).held_back, Duration::ZERO);
}

#[test]
fn a_tree_is_busy_while_it_has_the_cpu_or_wants_it() {
    let is_busy_after_2_s = |cpu_ms_each: u64, is_runnable: fn(u32) -> bool| {
        let mut meter = Meter::new(START.moment, None);
        for reading in 1..=4 {
            let cpu = Duration::from_millis(cpu_ms_each) * reading;
            meter.add(
                Reading { cpu, is_runnable: is_runnable(reading), ..Reading::default() },
                START.moment + SECOND / 2 * reading,
            );
        }
        meter.usage.is_busy
    };
    assert!(is_busy_after_2_s(400, |_| false));
    assert!(is_busy_after_2_s(5, |_| true));
    assert!(!is_busy_after_2_s(20, |reading| reading % 2 == 0));
}

#[test]
fn a_kill_by_the_kernel_is_blamed_on_a_tree_that_shrank_or_failed_just_then() {
    let is_blamed = |readings: &[(u64, u64)], kills_at_exit| {
        let mut meter = Meter::new(START.moment, Some(0));
        for &(bytes, kills) in readings {
            meter.add(Reading { bytes, memory_kills: Some(kills), ..Reading::default() }, START.moment);
        }
        meter.ran_out_of_memory(Failure {
            by_sigkill: false,
            memory_kills: Some(kills_at_exit),
            available_bytes: None,
        })
    };
    assert!(is_blamed(&[(90, 0)], 1));
    assert!(is_blamed(&[(90, 0), (10, 1), (10, 1)], 1));
    assert!(!is_blamed(&[(90, 0), (80, 1), (10, 1)], 1));
}

#[test]
fn a_nested_run_has_the_seniority_of_its_ancestor() {
    let mut machine = Compilers::new(3);
    machine.0.runs[2].ancestors = vec![id(1)];
    for run in [2, 3, 3] {
        machine.add_waiting(run);
    }
    assert_eq!(machine.starting(), [3, 3]);
}

#[test]
fn a_crates_peak_rises_at_once_and_fades_and_a_kill_raises_it_further() {
    let cold = CratePeaks::default().with_compile(FirstBuild, 800, false);
    assert_eq!([FirstBuild, Rebuild].map(|kind| cold.expected(kind)), [800, 800]);
    assert_eq!(
        [FirstBuild, Rebuild].map(|kind| cold.with_compile(Rebuild, 100, false).expected(kind)),
        [800, 100]
    );
    assert_eq!(cold.with_compile(FirstBuild, 100, false).expected(FirstBuild), 600);
    assert_eq!(cold.with_compile(FirstBuild, 800, true).expected(FirstBuild), 1200);
}
