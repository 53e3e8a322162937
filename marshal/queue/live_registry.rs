//! Records that last as long as their owners: each is the note of a kernel-locked lane.

use std::io;
use std::marker::PhantomData;

use crate::model::{Blocked, RunUsage, TicketId, WarmWait};
use crate::permit::{Lanes, Permit};
use crate::sys::StateFolder;
use crate::sys::record::{self, Record};

pub(crate) const PACE_FOLDER: &str = "pace";
pub(crate) const WARM_FOLDER: &str = "warm";
const MOST_NOTES: u32 = 4096;

impl Record for RunUsage {
    const VERSION: u64 = 1;
}

impl Record for WarmWait {
    const VERSION: u64 = 1;
}

/// All the notes of one kind.
pub(crate) struct LiveRegistry<T> {
    lanes: Lanes,
    kind: PhantomData<T>,
}

/// This process's note. Dropping it takes the note down.
pub(crate) struct OwnEntry<T> {
    permit: Permit,
    kind: PhantomData<T>,
}

pub(crate) struct LiveEntry<T> {
    /// No other live note of the board has it.
    pub(crate) lane: u32,
    /// As its owner sees it.
    pub(crate) pid: u32,
    pub(crate) record: T,
}

impl LiveRegistry<RunUsage> {
    pub(crate) fn of_runs(folder: &StateFolder) -> Self {
        Self::new(folder, PACE_FOLDER, "runs")
    }
}

impl LiveRegistry<WarmWait> {
    pub(crate) fn of_warm_waits(folder: &StateFolder) -> Self {
        Self::new(folder, WARM_FOLDER, "waits")
    }

    /// What a cargo inside that run waits for.
    pub(crate) fn within(&self, run: TicketId) -> Option<Blocked> {
        self.records().into_iter().find(|wait| wait.runs.contains(&run)).map(|wait| wait.blocked)
    }
}

impl<T: Record> LiveRegistry<T> {
    pub(crate) fn new(folder: &StateFolder, subfolder: &str, key: &str) -> Self {
        Self { lanes: Lanes::within(folder.join(subfolder), key, MOST_NOTES), kind: PhantomData }
    }

    /// None if the board is full, or cannot be written.
    pub(crate) fn post(&self, record: &T) -> Option<OwnEntry<T>> {
        let permit = self.lanes.try_acquire(&text(record).ok()?).ok()?.ok()?;
        Some(OwnEntry { permit, kind: PhantomData })
    }

    /// Those that cannot be read are left out.
    pub(crate) fn notes(&self) -> Vec<LiveEntry<T>> {
        let read = || {
            let holders = self.lanes.holders().unwrap_or_default();
            let decoded = holders.iter().filter_map(|holder| {
                let record = record::decode(holder.note.as_bytes(), "".as_ref()).ok()?;
                Some(LiveEntry { lane: holder.lane, pid: holder.pid, record })
            });
            let notes: Vec<LiveEntry<T>> = decoded.collect();
            (notes.len() == holders.len(), notes)
        };
        match read() {
            (true, notes) => notes,
            // A note is rewritten in place, so it may have been caught half written.
            (false, _) => read().1,
        }
    }

    pub(crate) fn records(&self) -> Vec<T> {
        self.notes().into_iter().map(|note| note.record).collect()
    }
}

impl<T: Record> OwnEntry<T> {
    pub(crate) fn lane(&self) -> u32 {
        self.permit.lane()
    }

    /// If that fails, its heartbeat stops, and others take it for suspended.
    pub(crate) fn rewrite(&self, record: &T) {
        let _ = text(record).and_then(|text| self.permit.set_note(&text));
    }

    pub(crate) fn was_deleted(&self) -> bool {
        self.permit.was_deleted()
    }
}

fn text(record: &impl Record) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&record::encode(record)?).into_owned())
}
