//! `history/<day>.jsonl`: one line when a run is granted or refused, and a fuller one when it ends.
//!
//! A run only ever appends, so it costs the same however long the history is.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use crate::model::{Problem, Result, RunRecord};
use crate::queue::Queue;
use crate::sys::StateEntry;
use crate::sys::record::{self, Record};
use crate::sys::{StateError, StatePath};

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
    let _ = append(queue, run);
}

fn append(queue: &Queue, run: &RunRecord) -> io::Result<()> {
    let mut file = path(queue, day(Timestamp::now())).append_or_create()?;
    let mut line = record::encode(run)?;
    let mut last = [b'\n'];
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    // After a torn line, start a new one, or both would be lost.
    if last != [b'\n'] {
        line.insert(0, b'\n');
    }
    file.write_all(&line)
}

/// Gives `visit` each run since `since`, once. Only the runs whose last line has yet to be read are kept in
/// memory. Returns a warning if a newer release wrote some of the lines.
pub(crate) fn each(
    queue: &Queue,
    since: Timestamp,
    mut visit: impl FnMut(RunRecord),
) -> Result<Option<Problem>> {
    let mut unfinished: HashMap<String, RunRecord> = HashMap::new();
    let mut newer = None;
    for date in days(queue)?.into_iter().filter(|&date| date >= day(since)) {
        let path = path(queue, date);
        for line in lines(queue, date, u64::MAX) {
            match record::decode::<RunRecord>(&line, path.shown()) {
                Ok(run) if run.queued < since => {}
                Ok(run) if run.ending.is_none() => drop(unfinished.insert(run.id.clone(), run)),
                Ok(run) => {
                    unfinished.remove(&run.id);
                    visit(run);
                }
                Err(error @ StateError::Newer { .. }) => newer = Some(error.into()),
                Err(_) => {}
            }
        }
    }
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
    for date in days(queue).unwrap_or_default().into_iter().rev() {
        let mut wanted = VecDeque::new();
        for line in lines(queue, date, bytes) {
            bytes = bytes.saturating_sub(line.len() as u64 + 1);
            if str::from_utf8(&line).is_ok_and(&is_wanted) {
                wanted.push_front(line);
                wanted.truncate(max_runs - runs.len());
            }
        }
        let path = path(queue, date);
        runs.extend(wanted.iter().filter_map(|line| record::decode(line, path.shown()).ok()));
        if bytes == 0 || runs.len() == max_runs {
            break;
        }
    }
    runs
}

/// Removes the days that had ended by `cutoff`, or every day if there is none.
pub(crate) fn prune(queue: &Queue, cutoff: Option<Timestamp>) -> Result<usize> {
    let old = days(queue)?.into_iter().filter(|&date| cutoff.is_none_or(|cutoff| date < day(cutoff)));
    Ok(old.filter(|&date| path(queue, date).remove().is_ok()).count())
}

fn lines(queue: &Queue, date: Date, last_bytes: u64) -> impl Iterator<Item = Vec<u8>> + use<> {
    let opened = path(queue, date).open().and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(last_bytes)))?;
        Ok(BufReader::with_capacity(64 * 1024, file))
    });
    opened.into_iter().flat_map(|file| file.split(b'\n').map_while(Result::ok))
}

fn days(queue: &Queue) -> Result<Vec<Date>> {
    let names = queue.folder().list(StateEntry::History)?;
    let mut days: Vec<Date> =
        names.iter().filter_map(|name| name.to_str()?.strip_suffix(".jsonl")?.parse().ok()).collect();
    days.sort_unstable();
    Ok(days)
}

fn day(moment: Timestamp) -> Date {
    Offset::UTC.to_datetime(moment).date()
}

fn path(queue: &Queue, date: Date) -> StatePath {
    queue.folder().join(StateEntry::History).join(format!("{date}.jsonl"))
}
