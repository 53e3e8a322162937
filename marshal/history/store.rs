//! `history/<day>.jsonl`: one line when a run is granted or refused, and a fuller one when it ends.
//!
//! A run only ever appends, so it costs the same however long the history is.

use std::collections::{HashMap, VecDeque};

use jiff::Timestamp;

use super::day_files::DayFiles;
use super::savings;
use crate::model::{Problem, Result, RunRecord};
use crate::queue::Queue;
use crate::sys::StateEntry;
use crate::sys::record::{self, Record};

const RECENT_BYTES: u64 = 512 * 1024;
/// How far back a step's past runs are searched for.
const SEARCHED_BYTES: u64 = 4 << 20;
/// This many past runs are enough for an estimate.
const MAX_FOUND: usize = 256;

impl Record for RunRecord {
    const VERSION: u64 = 1;
}

/// Appends a line. An error is ignored, since history must never fail a run.
pub(crate) fn add(queue: &Queue, run: &RunRecord) {
    let _ = files(queue).append(run);
}

/// Gives `visit` each run since `since`, once. Only the runs whose last line has yet to be read are kept in
/// memory. Returns a warning if a newer release wrote some of the lines.
pub(crate) fn each(
    queue: &Queue,
    since: Timestamp,
    mut visit: impl FnMut(RunRecord),
) -> Result<Option<Problem>> {
    let mut unfinished: HashMap<String, RunRecord> = HashMap::new();
    let newer = files(queue).each(since, |run: RunRecord| match run.ending {
        _ if run.queued < since => {}
        None => drop(unfinished.insert(run.id.clone(), run)),
        Some(_) => {
            unfinished.remove(&run.id);
            visit(run);
        }
    })?;
    unfinished.into_values().for_each(visit);
    Ok(newer)
}

/// The lines of the last few hundred runs, newest first. This costs the same however long the history is.
pub(crate) fn recent(queue: &Queue) -> Vec<RunRecord> {
    latest(queue, RECENT_BYTES, |_| true, usize::MAX)
}

/// The latest runs with this label that have ended, newest first. No other line is decoded.
pub(super) fn labelled(queue: &Queue, label: &str) -> Vec<RunRecord> {
    let quoted = serde_json::Value::from(label).to_string();
    let is_wanted = |line: &str| {
        line.split_once("\"label\":").is_some_and(|(_, rest)| rest.trim_start().starts_with(&quoted))
            && !line.ends_with("\"ending\":null}")
    };
    latest(queue, SEARCHED_BYTES, is_wanted, MAX_FOUND)
}

/// The wanted lines among the last `bytes` of history, newest first.
fn latest(
    queue: &Queue,
    mut bytes: u64,
    is_wanted: impl Fn(&str) -> bool,
    max_runs: usize,
) -> Vec<RunRecord> {
    let mut runs = Vec::new();
    for date in files(queue).days().unwrap_or_default().into_iter().rev() {
        let mut wanted = VecDeque::new();
        for line in files(queue).lines(date, bytes) {
            bytes = bytes.saturating_sub(line.len() as u64 + 1);
            if str::from_utf8(&line).is_ok_and(&is_wanted) {
                wanted.push_front(line);
                wanted.truncate(max_runs - runs.len());
            }
        }
        let path = files(queue).path(date);
        runs.extend(wanted.iter().filter_map(|line| record::decode(line, path.shown()).ok()));
        if bytes == 0 || runs.len() == max_runs {
            break;
        }
    }
    runs
}

/// Removes the days that had ended by `cutoff`, or every day if there is none, together with their savings.
pub(crate) fn prune(queue: &Queue, cutoff: Option<Timestamp>) -> Result<usize> {
    savings::files(queue).prune(cutoff)?;
    files(queue).prune(cutoff)
}

fn files(queue: &Queue) -> DayFiles<'_> {
    DayFiles { queue, folder: StateEntry::History }
}
