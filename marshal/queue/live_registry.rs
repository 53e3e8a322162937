//! A registry of records that last exactly as long as the processes that publish them.
//!
//! Each entry is the note of a lane from `permit`. The kernel frees the lane when its process dies, so a
//! crash leaves no stale entry behind.

use std::io;
use std::marker::PhantomData;

use crate::model::{PausedRun, RunUsage, TicketId, WaitReason, WarmWait};
use crate::permit::{Holder, Lanes, Permit};
use crate::sys::StateEntry;
use crate::sys::StateFolder;
use crate::sys::record::{self, Record};

/// How many entries one registry may have.
const MAX_ENTRIES: u32 = 4096;

impl Record for RunUsage {
    const VERSION: u64 = 1;
}

impl Record for PausedRun {
    const VERSION: u64 = 1;
}

impl Record for WarmWait {
    const VERSION: u64 = 1;
}

/// All the live entries of one type.
pub(crate) struct LiveRegistry<T> {
    lanes: Lanes,
    kind: PhantomData<T>,
}

/// An entry that this process has published. Dropping it removes the entry.
pub(crate) struct OwnEntry<T> {
    permit: Permit,
    kind: PhantomData<T>,
}

/// An entry as it was read from the registry.
pub(crate) struct LiveEntry<T> {
    /// The entry's lane, which no other live entry of the registry has.
    pub(crate) lane: u32,
    /// The pid of the publishing process, in that process's own PID namespace.
    pub(crate) pid: u32,
    pub(crate) record: T,
}

impl LiveRegistry<RunUsage> {
    /// Opens the registry in which running steps publish their usage.
    pub(crate) fn run_usage(folder: &StateFolder) -> Self {
        Self::new(folder, StateEntry::Pacing, "runs")
    }
}

impl LiveRegistry<PausedRun> {
    pub(crate) fn paused_runs(folder: &StateFolder) -> Self {
        Self::new(folder, StateEntry::Pacing, "paused")
    }
}

impl LiveRegistry<WarmWait> {
    /// Opens the registry of the compiles that wait for another worktree's.
    pub(crate) fn warm_waits(folder: &StateFolder) -> Self {
        Self::new(folder, StateEntry::WarmStarts, "waits")
    }

    /// Returns what the compiles inside `run` are waiting for, if any is.
    pub(crate) fn wait_inside(&self, run: TicketId) -> Option<WaitReason> {
        WarmWait::inside(&self.records(), run)
    }
}

impl<T: Record> LiveRegistry<T> {
    pub(crate) fn new(folder: &StateFolder, subfolder: StateEntry, key: &str) -> Self {
        Self { lanes: Lanes::within(folder.join(subfolder), key, MAX_ENTRIES), kind: PhantomData }
    }

    /// Publishes `record`. Returns `None` if the registry is full or cannot be written.
    pub(crate) fn publish(&self, record: &T) -> Option<OwnEntry<T>> {
        let permit = self.lanes.try_acquire(&encode(record).ok()?).ok()?.ok()?;
        Some(OwnEntry { permit, kind: PhantomData })
    }

    /// Returns the live entries. Those that cannot be read are left out.
    pub(crate) fn entries(&self) -> Vec<LiveEntry<T>> {
        let mut entries = self.read_entries();
        // An entry is rewritten in place, so it may have been read half written.
        if entries.iter().any(Option::is_none) {
            entries = self.read_entries();
        }
        entries.into_iter().flatten().collect()
    }

    /// Reads every held lane once. An entry that does not parse is `None`.
    fn read_entries(&self) -> Vec<Option<LiveEntry<T>>> {
        let parse = |holder: Holder| {
            let record = record::decode(holder.note.as_bytes(), "".as_ref()).ok()?;
            Some(LiveEntry { lane: holder.lane, pid: holder.pid, record })
        };
        self.lanes.holders().unwrap_or_default().into_iter().map(parse).collect()
    }

    pub(crate) fn records(&self) -> Vec<T> {
        self.entries().into_iter().map(|entry| entry.record).collect()
    }
}

impl<T: Record> OwnEntry<T> {
    pub(crate) fn lane(&self) -> u32 {
        self.permit.lane()
    }

    /// Replaces the entry's record. A failure is ignored: the record's heartbeat then stops, and others
    /// take the process for suspended.
    pub(crate) fn rewrite(&self, record: &T) {
        let _ = encode(record).and_then(|note| self.permit.set_note(&note));
    }

    /// Returns whether the entry's file has been deleted, so that others cannot see it.
    pub(crate) fn was_deleted(&self) -> bool {
        self.permit.was_deleted()
    }
}

fn encode(record: &impl Record) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&record::encode(record)?).into_owned())
}
