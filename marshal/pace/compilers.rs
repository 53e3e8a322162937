//! The live registry of compilers. This reads a snapshot of it, and wakes the compilers that can start.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{BUILD, Clocks, CompileTotals, Compiler, Moment, RunUsage, Ticket, TicketId, WaitReason};
use crate::policy::{self, CompilerObstacle, PaceSnapshot};
use crate::queue::Queue;
use crate::queue::live_registry::{LiveEntry, LiveRegistry};
use crate::sys::StateEntry;
use crate::sys::lock::Lock;
use crate::sys::record::{self, Record};
use crate::sys::wake_pipe::{WakeMessage, WakePipe};
use crate::sys::{StateFolder, StatePath, Survives, platform};

/// After this long, the lock's holder must be stopped or starved. It is better to run one compiler too many
/// than to let a build hang.
const LOCK_TIMEOUT: Duration = Duration::from_millis(100);

impl Record for Compiler {
    const VERSION: u64 = 1;
}

impl Record for CompileTotals {
    const VERSION: u64 = 1;
}

/// A snapshot of the runs and the compilers, together with the lane in which each is registered.
pub(crate) struct PaceReader<'a> {
    folder: &'a StateFolder,
    pub(crate) snapshot: PaceSnapshot,
    /// The lane of each of the snapshot's runs, in the same order.
    run_lanes: Vec<u32>,
    /// The lane of each of the snapshot's compilers, in the same order.
    compiler_lanes: Vec<u32>,
}

pub(super) fn registry(folder: &StateFolder) -> LiveRegistry<Compiler> {
    LiveRegistry::new(folder, StateEntry::Pacing, "compilers")
}

/// Takes the lock under which a compiler reads a snapshot, decides and starts. Returns `None` on a time-out.
pub(super) fn lock(folder: &StateFolder) -> Option<Lock> {
    Lock::take(folder, &folder.join(StateEntry::Pacing).join("lock"), LOCK_TIMEOUT).ok()
}

pub(super) fn wake_pipe_path(folder: &StateFolder, lane: u32) -> StatePath {
    folder.join(StateEntry::Pacing).join(format!("bell.{lane}"))
}

impl<'a> PaceReader<'a> {
    pub(crate) fn read(folder: &'a StateFolder) -> Self {
        let runs = LiveRegistry::run_usage(folder).entries();
        let compilers = registry(folder).entries();
        let someone_waits = compilers.iter().any(|entry| entry.record.started.is_none());
        Self {
            folder,
            run_lanes: runs.iter().map(|entry| entry.lane).collect(),
            compiler_lanes: compilers.iter().map(|entry| entry.lane).collect(),
            snapshot: PaceSnapshot {
                compile_totals: runs.iter().filter_map(|run| read_totals(folder, run)).collect(),
                runs: runs.into_iter().map(|entry| entry.record).collect(),
                compilers: compilers.into_iter().map(|entry| entry.record).collect(),
                free_bytes: if someone_waits { platform::free_memory() } else { None },
                now: Moment::now(),
            },
        }
    }

    pub(super) fn compiler_index(&self, lane: u32) -> Option<usize> {
        self.compiler_lanes.iter().position(|&found| found == lane)
    }

    pub(super) fn is_paced(&self, run: TicketId) -> bool {
        self.snapshot.usage_of(run).is_some_and(|usage| usage.pacing.is_some())
    }

    /// Stores a run's totals, unless the run has ended.
    pub(super) fn save_totals(&mut self, totals: CompileTotals) {
        if let Some(index) = self.snapshot.runs.iter().position(|run| run.ticket == totals.run) {
            let _ =
                record::replace(&totals_path(self.folder, self.run_lanes[index]), &totals, Survives::Crash);
            self.snapshot.set_totals(totals);
        }
    }

    pub(super) fn wake_those_who_can_start(&self) {
        for index in policy::compilers_to_wake(&self.snapshot) {
            WakePipe::send(&wake_pipe_path(self.folder, self.compiler_lanes[index]), WakeMessage::Wake);
        }
    }

    /// Returns why none of the run's compilers is running, if one of them is waiting.
    pub(crate) fn reason(&self, queue: &Queue, run: TicketId) -> Option<WaitReason> {
        let obstacle = self.snapshot.obstacle_of(run)?;
        Some(self.explain(obstacle, &queue.holders().unwrap_or_default()))
    }

    /// Returns that reason for every run that has one.
    pub(crate) fn reasons(&self, holders: &[Ticket]) -> BTreeMap<TicketId, WaitReason> {
        let obstacles = self.snapshot.obstacles().into_iter();
        obstacles.map(|(run, obstacle)| (run, self.explain(obstacle, holders))).collect()
    }

    fn explain(&self, CompilerObstacle { memory, runs }: CompilerObstacle, holders: &[Ticket]) -> WaitReason {
        let now = Clocks::now();
        let party = |id: &TicketId| {
            let holder = holders.iter().find(|holder| holder.id() == *id)?;
            let build =
                holder.needs().iter().map(|need| &need.resource).find(|resource| resource.name == BUILD);
            let size = self.snapshot.usage_of(*id).map(|usage| usage.size);
            Some(holder.party(build, now).with_size(size))
        };
        let parties = runs.iter().filter_map(party).collect();
        match memory {
            Some(shortage) => WaitReason::NoMemory {
                wanted_bytes: shortage.wanted,
                free_bytes: shortage.free,
                holders: parties,
            },
            None => WaitReason::full(BUILD, parties),
        }
    }
}

/// Returns the totals of a paced run. Those in its lane's file may be left over from the lane's previous run.
fn read_totals(folder: &StateFolder, run: &LiveEntry<RunUsage>) -> Option<CompileTotals> {
    run.record.pacing?;
    let totals: CompileTotals = record::read(folder, &totals_path(folder, run.lane)).ok()??;
    if totals.run == run.record.ticket { Some(totals) } else { None }
}

fn totals_path(folder: &StateFolder, run_lane: u32) -> StatePath {
    folder.join(StateEntry::Pacing).join(format!("tally.{run_lane}"))
}
