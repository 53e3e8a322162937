//! Examples of which trees count as busy, and of what is learned from past runs and compiles.

use std::time::Duration;

use super::support::START;
use crate::model::CompileKind::{FirstBuild, Rebuild};
use crate::model::{HistoryKey, RunRecord, WorkKind};
use crate::policy::{CompileProgress, CratePeaks, CrateTimes, Failure, Meter, Reading, RunHistory};

const SECOND: Duration = Duration::from_secs(1);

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

fn history_key(checkout: &str) -> HistoryKey {
    HistoryKey { project: String::new(), checkout: checkout.to_owned(), command: None }
}

/// Returns the history of runs that passed in the checkout `here`. Each is given as seconds, on two CPUs, and bytes,
/// oldest first.
fn history(runs: &[(u64, u64)]) -> RunHistory {
    let run = |&(seconds, bytes): &(u64, u64)| -> RunRecord {
        let line = serde_json::json!({
            "id": "", "label": "", "cwd": "", "resources": [], "queued": START.wall, "granted": true,
            "rank": { "priority": 0, "aged": 0 }, "waited_ms": 0, "waited_for_ms": {}, "budgets": [],
            "ran_ms": seconds * 1000, "cpu_ms": seconds * 2000, "peak_bytes": bytes, "ending": { "outcome": "exited", "exit_code": 0 },
        });
        serde_json::from_value(line).unwrap()
    };
    let runs: Vec<RunRecord> = runs.iter().map(run).collect();
    let here = history_key("here");
    RunHistory::new(runs.iter().map(|run| (run, &here)))
}

#[test]
fn a_run_is_cold_in_a_new_checkout_or_once_it_outlasts_the_warm_ones() {
    let past = history(&[(100, 800), (1, 40), (2, 40), (1, 40)]);
    let usual = |checkout, seconds| {
        past.usual_length(&history_key(checkout), Duration::from_secs(seconds)).map(|length| length.as_secs())
    };
    assert_eq!(
        [usual("here", 0), usual("here", 3), usual("new", 0), usual("here", 101)],
        [Some(1), Some(100), Some(100), None]
    );
    assert_eq!(["here", "new"].map(|checkout| past.peak_bytes(&history_key(checkout))), [40, 800]);
}

#[test]
fn an_outlier_fades() {
    let peak_after = |usual: usize| {
        let runs = [vec![(1, 40), (1, 800)], vec![(1, 40); usual]].concat();
        history(&runs).peak_bytes(&history_key("here"))
    };
    assert_eq!([0, 1, 2, 3, 4, 5].map(peak_after), [800, 800, 600, 400, 200, 40]);
}

#[test]
fn a_run_that_outlasts_the_cache_hits_is_compared_with_the_real_runs() {
    let past = history(&[(30, 0), (30, 0), (1, 0), (1, 0), (1, 0), (1, 0), (1, 0)]);
    let left =
        |seconds| past.late_cpu_left(&history_key("here"), SECOND * seconds).map(|left| left.as_secs());
    assert_eq!([0, 3, 61].map(left), [Some(2), Some(57), None]);
}

#[test]
fn a_commands_parallelism_is_not_learned_from_runs_that_end_at_once() {
    let parallelism = |runs| {
        let estimate = history(runs).usage_estimate(&history_key("here"), Some((WorkKind::Other, 8)), None);
        estimate.size.unwrap().parallelism
    };
    assert_eq!([parallelism(&[(0, 0)]), parallelism(&[(30, 0), (0, 0)])], [None, Some(2)]);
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

#[test]
fn a_crate_counts_as_a_second_until_it_has_been_compiled() {
    let known = CrateTimes::default().with_compile(FirstBuild, SECOND * 8);
    let expected = |times: CrateTimes| times.expected(Rebuild).as_secs();
    let rebuilt = known.with_compile(Rebuild, SECOND * 2);
    assert_eq!(
        [CrateTimes::default(), known, rebuilt, rebuilt.with_compile(Rebuild, SECOND * 4)].map(expected),
        [1, 8, 2, 3]
    );
}

#[test]
fn a_build_whose_crates_are_slower_than_expected_gets_a_larger_estimate() {
    let left =
        |spent| CompileProgress { spent: SECOND * spent, begun: SECOND * 2, unfinished: SECOND * 10 }.left();
    assert_eq!([1, 2, 10].map(left), [10, 10, 30].map(Duration::from_secs));
}
