//! Examples of which compilers start.

use std::time::Duration;

use super::support::*;
use crate::model::CompileKind::{self, FirstBuild, Rebuild};
use crate::model::{CompileTotals, Compiler, Moment, Pacing, RunSize, RunUsage, Seniority, Usage, Workload};
use crate::policy::{self, PaceSnapshot};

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
        size: RunSize::default(),
        stalled: Duration::ZERO,
        pacing: Some(Pacing { seniority, cpus, memory_capacity: Some(100), is_orphan: false }),
    }
}

/// Returns a compiler that has asked for a permit and been denied.
pub fn denied_compiler(run: usize, kind: CompileKind, now: Moment) -> Compiler {
    let usage = Usage::at_start(now);
    Compiler {
        run: id(run),
        kind,
        unit: None,
        expected_bytes: 0,
        arrived: now,
        was_denied: true,
        started: None,
        usage,
    }
}

/// The paced runs and the compilers of one machine.
struct Compilers(PaceSnapshot);

impl Compilers {
    /// Starts runs on two CPUs, numbered from 1, which have these seconds of CPU time left.
    fn new(sizes: &[u32]) -> Self {
        Self::on(2, sizes)
    }

    fn on(cpus: u32, sizes: &[u32]) -> Self {
        let run = |(index, &seconds): (usize, &u32)| RunUsage {
            size: RunSize { spent: Duration::ZERO, estimate: Some(SECOND * seconds) },
            ..paced_run(index + 1, cpus)
        };
        Self(PaceSnapshot {
            now: START.moment,
            runs: sizes.iter().enumerate().map(run).collect(),
            compile_totals: Vec::new(),
            compilers: Vec::new(),
            free_bytes: None,
        })
    }

    fn with_waiting(mut self, runs: &[usize]) -> Self {
        for &run in runs {
            self.add_waiting(run);
        }
        self
    }

    fn with_running(mut self, runs: &[usize]) -> Self {
        for &run in runs {
            self.add_running(run);
        }
        self
    }

    fn set_priority(&mut self, run: usize, priority: i32) {
        self.0.runs[run - 1].pacing.as_mut().unwrap().seniority.priority = priority;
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
        let verdicts = policy::pace(&self.0).into_iter().filter(|(_, obstacle)| obstacle.is_none());
        verdicts.map(|(index, _)| number(self.0.compilers[index].run)).collect()
    }
}

#[test]
fn an_orphan_and_the_runs_inside_it_go_last_and_keep_no_share() {
    let mut machine = Compilers::on(4, &[1, 1, 600]).with_waiting(&[1, 2, 3, 3, 3, 3]);
    assert_eq!(machine.starting(), [1, 2, 3, 3]);
    machine.0.runs[0].pacing.as_mut().unwrap().is_orphan = true;
    machine.0.runs[1].ancestors = vec![id(1)];
    assert_eq!(machine.starting(), [3, 3, 3, 3]);
}

#[test]
fn builds_of_about_one_size_go_oldest_first() {
    let machine = Compilers::new(&[66, 60, 56]).with_waiting(&[3, 2, 1, 2]);
    assert_eq!(machine.starting(), [1, 2]);
    assert_eq!(numbers(&machine.0.obstacle_of(id(3)).unwrap().runs), [1, 2]);
}

#[test]
fn the_smallest_build_goes_first_and_the_oldest_is_not_starved() {
    let mut machine = Compilers::new(&[66, 60, 15, 9]).with_waiting(&[1, 1, 2, 2, 3, 3, 4, 4]);
    assert_eq!(machine.starting(), [4, 4]);
    machine.0.set_totals(CompileTotals { held_back: SECOND * 33, ..CompileTotals::empty(id(1)) });
    assert_eq!(machine.starting(), [4, 4, 1]);
}

#[test]
fn a_point_of_priority_is_a_minute() {
    for (seconds, first) in [(100, 2), (130, 1)] {
        let mut machine = Compilers::new(&[20, seconds]).with_waiting(&[1, 2]);
        machine.0.runs[1].pacing.as_mut().unwrap().seniority.since = START.moment + HOUR;
        machine.set_priority(2, 1);
        assert_eq!(machine.starting()[0], first);
    }
}

#[test]
fn a_bumped_build_goes_first_however_large_it_is() {
    let mut machine = Compilers::new(&[1, 1, 20_000]).with_waiting(&[1, 2, 3, 3]);
    let all: Vec<_> = machine.0.runs.iter().map(|run| run.pacing.unwrap().seniority).collect();
    machine.set_priority(3, policy::front_priority(all[2], all[..2].iter().copied()));
    assert_eq!(machine.starting(), [3, 3]);
}

#[test]
fn a_build_with_no_estimate_goes_first_until_it_has_shown_its_size() {
    let mut machine = Compilers::new(&[30, 0]).with_waiting(&[1, 2]);
    for (spent, first) in [(0, 2), (20, 2), (30, 1)] {
        machine.0.runs[1].size = RunSize { spent: SECOND * spent, estimate: None };
        assert_eq!(machine.starting()[0], first);
    }
}

#[test]
fn a_build_that_has_been_held_back_counts_as_smaller_but_never_blocks_a_small_edit() {
    for (junior, first) in [(40, 1), (5, 2)] {
        let mut machine = Compilers::new(&[60, junior]).with_waiting(&[1, 2]);
        machine.0.set_totals(CompileTotals { held_back: MINUTE, ..CompileTotals::empty(id(1)) });
        assert_eq!(machine.starting()[0], first);
    }
}

#[test]
fn a_build_that_overtakes_does_not_wait_for_long_compilers_up_to_twice_the_cpus() {
    let machine = Compilers::new(&[600, 60, 6]).with_running(&[1, 1]).with_waiting(&[2, 2, 2]);
    assert_eq!(machine.starting(), [2, 2]);

    // A compiler that started while the smaller build had no use for its permit is waited for.
    let mut machine = Compilers::new(&[600, 60]).with_running(&[1]).with_waiting(&[2, 2]);
    machine.0.compilers[0].started = Some(START.moment + MINUTE);
    assert_eq!(machine.starting(), [2]);

    let mut machine = Compilers::new(&[600, 60, 6]).with_running(&[1, 1, 2, 2]).with_waiting(&[3, 3]);
    assert_eq!(machine.starting(), [0; 0]);
    machine.0.compilers[4].kind = Rebuild;
    assert_eq!(machine.starting(), [3]);
}

#[test]
fn a_build_keeps_a_quarter_of_the_cpus_unless_it_only_waits_for_its_equals() {
    let of_the_second = |sizes: &[u32]| {
        let machine = Compilers::on(8, sizes).with_running(&[1; 8]).with_waiting(&[2; 8]);
        machine.starting().len()
    };
    assert_eq!([of_the_second(&[60, 200]), of_the_second(&[60, 60])], [2, 0]);
}

#[test]
fn a_build_leaves_room_for_smaller_tests_only_if_their_size_is_known() {
    let mut machine = Compilers::new(&[60, 10]).with_waiting(&[1, 1]);
    machine.0.runs[1].work = Workload::Heavy;
    machine.0.runs[1].tree.millicpus = 1900;
    assert_eq!(machine.starting(), [1]);
    machine.0.runs[1].size.estimate = None;
    assert_eq!(machine.starting(), [1, 1]);
    machine.0.runs[1].size.estimate = Some(HOUR);
    assert_eq!(machine.starting(), [1, 1]);
}

#[test]
fn a_permit_stays_reserved_while_cargo_starts_its_next_compiler() {
    let mut machine = Compilers::new(&[60; 2]);
    let ended = machine.add_running(1).clone();
    machine.add_waiting(2);
    machine.0.set_totals(machine.0.after_end(&ended));
    assert_eq!(machine.starting(), [0; 0]);
    assert_eq!(Vec::from_iter(policy::compilers_to_wake(&machine.0)), [1]);

    machine.0.now = machine.0.next_gap_end().unwrap();
    assert_eq!(machine.starting(), [2]);
}

#[test]
fn compilers_that_sleep_or_are_suspended_are_passed() {
    let mut machine = Compilers::new(&[60; 3]);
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
    let mut machine = Compilers::new(&[60; 3]);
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
    let mut machine = Compilers::new(&[60]);
    let running = machine.add_running(1).clone();
    machine.add_waiting(1);
    machine.0.now = START.moment + SECOND / 2;
    assert_eq!(machine.0.held_back_since(id(1)), None);

    machine.0.compilers.remove(0);
    machine.0.set_totals(machine.0.after_end(&running));
    machine.0.now = machine.0.now + SECOND / 4;
    assert_eq!(machine.0.after_start(id(1)).held_back, SECOND / 4);
}

#[test]
fn a_compiler_that_has_not_been_denied_is_not_held_back() {
    let mut machine = Compilers::new(&[60]);
    machine.add_waiting(1).was_denied = false;
    machine.0.now = START.moment + SECOND / 2;
    assert_eq!(machine.0.held_back(id(1)), Duration::ZERO);
    assert_eq!(machine.0.after_start(id(1)).held_back, Duration::ZERO);
}

#[test]
fn a_nested_run_has_the_seniority_of_its_ancestor() {
    let mut machine = Compilers::new(&[60; 3]);
    machine.0.runs[2].ancestors = vec![id(1)];
    for run in [2, 3, 3] {
        machine.add_waiting(run);
    }
    assert_eq!(machine.starting(), [3, 3]);
}
