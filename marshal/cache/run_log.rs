//! `reuse/TICKET.jsonl`: what became of each unit of one run.

use std::io::{BufRead, BufReader, Write};

use serde::{Deserialize, Serialize};

use super::miss::Miss;
use crate::model::ReuseTotals;
use crate::queue::{Queue, inherited_ancestors};
use crate::sys::record::{self, Record};
use crate::sys::{StateEntry, StatePath};

/// One line of the log.
#[derive(Serialize, Deserialize)]
pub(crate) struct UnitRecord {
    pub(crate) unit: UnitName,
    pub(crate) outcome: UnitOutcome,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct UnitName {
    pub(crate) package: String,
    /// The crate's name as the compiler knows it, or `None` for a run of the package's build script.
    pub(crate) crate_name: Option<String>,
    pub(crate) is_test: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum UnitOutcome {
    /// The unit was reused. It took this much CPU time when it was built.
    Reused {
        cpu_ms: u64,
    },
    Built(Miss),
}

impl Record for UnitRecord {
    const VERSION: u64 = 1;
}

/// Adds a line to the log of the run that this process is in. An error is ignored, since it must not fail a build.
pub(super) fn append(unit: &UnitName, outcome: UnitOutcome) {
    let (Ok(queue), Some(run)) = (Queue::open(), inherited_ancestors().first().copied()) else { return };
    let line = record::encode(&UnitRecord { unit: unit.clone(), outcome });
    let _ = line.and_then(|line| path(&queue, &run.to_string()).append_or_create()?.write_all(&line));
}

pub(crate) fn exists(queue: &Queue, run: &str) -> bool {
    path(queue, run).exists()
}

/// Returns the units of a run, in the order in which they ended. Lines that cannot be read are left out.
pub(crate) fn read(queue: &Queue, run: &str) -> Vec<UnitRecord> {
    let path = path(queue, run);
    let Ok(file) = path.open() else { return Vec::new() };
    let lines = BufReader::new(file).split(b'\n').map_while(Result::ok);
    lines.filter_map(|line| record::decode(&line, path.shown()).ok()).collect()
}

pub(crate) fn totals(units: &[UnitRecord]) -> ReuseTotals {
    let mut totals = ReuseTotals::default();
    for UnitRecord { unit, outcome } in units {
        let crates = u64::from(unit.crate_name.is_some());
        match outcome {
            UnitOutcome::Reused { cpu_ms } => {
                totals.reused_crates += crates;
                totals.saved_cpu_ms = totals.saved_cpu_ms.saturating_add(*cpu_ms);
            }
            UnitOutcome::Built(_) => totals.compiled_crates += crates,
        }
    }
    totals
}

fn path(queue: &Queue, run: &str) -> StatePath {
    // A run's id may come from history, which a sandbox can write.
    queue.folder().join(StateEntry::ReuseLogs).join(format!("{}.jsonl", run.replace('/', "")))
}
