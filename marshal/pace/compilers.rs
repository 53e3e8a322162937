//! The shared record of the compilers: reading a snapshot of it, and waking those that can start.

use std::time::Duration;

use crate::model::{BUILD, Blocked, Clocks, CompileTotals, Compiler, Moment, RunUsage, TicketId};
use crate::policy::{self, Hindrance, PaceSnapshot};
use crate::queue::Queue;
use crate::queue::live_registry::{LiveEntry, LiveRegistry, PACE_FOLDER};
use crate::sys::lock::Lock;
use crate::sys::record::{self, Record};
use crate::sys::wake_pipe::{WakeMessage, WakePipe};
use crate::sys::{StateFolder, StatePath, Survives, platform};

/// Past this its holder is stopped or starved. One compiler too many beats a build that hangs.
const LOCK_TIMEOUT: Duration = Duration::from_millis(100);

impl Record for Compiler {
    const VERSION: u64 = 1;
}

impl Record for CompileTotals {
    const VERSION: u64 = 1;
}

/// A snapshot, with where its parts are kept.
pub(crate) struct PaceReader<'a> {
    folder: &'a StateFolder,
    pub(crate) snapshot: PaceSnapshot,
    /// In the order of the snapshot's runs, and of its compilers.
    run_lanes: Vec<u32>,
    compiler_lanes: Vec<u32>,
}

pub(super) fn board(folder: &StateFolder) -> LiveRegistry<Compiler> {
    LiveRegistry::new(folder, PACE_FOLDER, "compilers")
}

/// The lock around read, decide and start.
pub(super) fn lock(folder: &StateFolder) -> Option<Lock> {
    Lock::take(folder, &format!("{PACE_FOLDER}/lock"), LOCK_TIMEOUT).ok()
}

pub(super) fn bell_path(folder: &StateFolder, lane: u32) -> StatePath {
    folder.join(format!("{PACE_FOLDER}/bell.{lane}"))
}

impl<'a> PaceReader<'a> {
    pub(crate) fn take(folder: &'a StateFolder) -> Self {
        let (runs, compilers) = (LiveRegistry::of_runs(folder).notes(), board(folder).notes());
        // A lane's tally may be that of the lane's last run.
        let tally = |note: &LiveEntry<RunUsage>| {
            let found: CompileTotals =
                record::read(folder, &tally_path(folder, note.record.pacing.and(Some(note.lane))?))
                    .ok()??;
            (found.run == note.record.ticket).then_some(found)
        };
        let someone_waits = compilers.iter().any(|note| note.record.started.is_none());
        Self {
            folder,
            run_lanes: runs.iter().map(|note| note.lane).collect(),
            compiler_lanes: compilers.iter().map(|note| note.lane).collect(),
            snapshot: PaceSnapshot {
                tallies: runs.iter().filter_map(tally).collect(),
                runs: runs.into_iter().map(|note| note.record).collect(),
                compilers: compilers.into_iter().map(|note| note.record).collect(),
                free_bytes: someone_waits.then(platform::free_memory).flatten(),
                now: Moment::now(),
            },
        }
    }

    pub(super) fn index_of(&self, lane: u32) -> Option<usize> {
        self.compiler_lanes.iter().position(|&found| found == lane)
    }

    pub(super) fn is_paced(&self, run: TicketId) -> bool {
        self.snapshot.runs.iter().any(|found| found.ticket == run && found.pacing.is_some())
    }

    /// Nothing is saved for a run that has ended.
    pub(super) fn save(&mut self, tally: CompileTotals) {
        if let Some(index) = self.snapshot.runs.iter().position(|run| run.ticket == tally.run) {
            let _ = record::replace(&tally_path(self.folder, self.run_lanes[index]), &tally, Survives::Crash);
            self.snapshot.set_tally(tally);
        }
    }

    pub(super) fn wake_those_who_can_start(&self) {
        for index in policy::compilers_to_wake(&self.snapshot) {
            WakePipe::ring(&bell_path(self.folder, self.compiler_lanes[index]), WakeMessage::Wake);
        }
    }

    /// Why none of the run's compilers is going, if one wants to.
    pub(crate) fn reason(&self, queue: &Queue, run: TicketId) -> Option<Blocked> {
        let Hindrance { memory, runs } = self.snapshot.hindrance(run)?;
        let (holders, now) = (queue.holders().unwrap_or_default(), Clocks::now());
        let party =
            |id: &TicketId| {
                let holder = holders.iter().find(|holder| holder.id() == *id)?;
                Some(holder.party(
                    holder.needs().iter().map(|need| &need.resource).find(|one| one.name == BUILD),
                    now,
                ))
            };
        let parties = runs.iter().filter_map(party).collect();
        Some(match memory {
            Some(short) => Blocked::no_memory(short.wanted, short.free, parties),
            None => Blocked::no_capacity(BUILD, parties),
        })
    }
}

fn tally_path(folder: &StateFolder, run_lane: u32) -> StatePath {
    folder.join(format!("{PACE_FOLDER}/tally.{run_lane}"))
}
