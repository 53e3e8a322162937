//! Measures the whole machine, and splits its load between marshal's runs and everything else.
//!
//! The load is the difference between two scans of all processes. A run is charged with what its process tree has
//! gained. What a run used between the last scan and its end therefore counts as somebody else's.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use nix::unistd::Pid;

use crate::model::Moment;
use crate::sys::platform;
use crate::sys::process_info::{CpuTicks, ProcessLoad};

const MAX_NAMED: usize = 5;
/// A program that uses less than this explains no slowness.
const MIN_NAMED_CPUS: f64 = 0.05;
const MIN_NAMED_BYTES: u64 = 32 << 20;
/// Pids can be reused during a scan, so a chain of parents is not followed further than this.
const MAX_DEPTH: usize = 256;

/// What the machine did between two scans.
#[derive(Clone, Default)]
pub(super) struct Load {
    pub(super) cpus: Split,
    pub(super) total_cpus: u32,
    pub(super) memory_bytes: Split,
    pub(super) total_memory_bytes: u64,
    /// How much was read and written each second, by the processes that this user may inspect.
    pub(super) disk_bytes: Split,
    pub(super) free_disk_bytes: Option<u64>,
    /// The programs outside marshal that use the most CPUs, with all the processes of one name added up.
    pub(super) busiest: Vec<(String, f64)>,
    /// Likewise for those that use the most memory.
    pub(super) largest: Vec<(String, u64)>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Split {
    pub(super) marshal: f64,
    pub(super) other: f64,
}

/// Every process of the machine at one moment.
pub(super) struct Scan {
    pub(super) at: Moment,
    pub(super) ticks: Option<CpuTicks>,
    pub(super) total_memory_bytes: u64,
    pub(super) used_memory_bytes: u64,
    pub(super) processes: HashMap<Pid, ScannedProcess>,
}

pub(super) struct ScannedProcess {
    pub(super) load: ProcessLoad,
    pub(super) bytes: u64,
    pub(super) disk_bytes: u64,
}

/// What a set of processes, with the children that they have waited for, has used so far.
#[derive(Clone, Copy, Default)]
struct Used {
    cpu: Duration,
    disk_bytes: u64,
}

impl Split {
    fn of(total: f64, marshal: f64) -> Self {
        Self { marshal, other: (total - marshal).max(0.0) }
    }
}

impl Scan {
    /// Reads every process. One that has used no CPU since the scan `before` is taken to be unchanged, which saves
    /// two reads for most.
    pub(super) fn take(before: Option<&Self>) -> Self {
        let scan = |pid| {
            let load = platform::load(pid)?;
            let (bytes, disk_bytes) = match before.and_then(|before| before.same_process(pid, &load)) {
                Some(then) if total_cpu(&then.load) == total_cpu(&load) => (then.bytes, then.disk_bytes),
                _ => (platform::private_bytes(pid).unwrap_or(0), platform::disk_bytes(pid).unwrap_or(0)),
            };
            Some((pid, ScannedProcess { load, bytes, disk_bytes }))
        };
        let total_memory_bytes = platform::memory_bytes().unwrap_or(0);
        Self {
            at: Moment::now(),
            ticks: platform::cpu_ticks(),
            total_memory_bytes,
            used_memory_bytes: total_memory_bytes.saturating_sub(platform::free_memory().unwrap_or(u64::MAX)),
            processes: platform::pids().filter_map(scan).collect(),
        }
    }

    /// Returns the load since the scan `before`. The `roots` are the processes of marshal's runs.
    pub(super) fn load_since(&self, before: &Self, roots: &HashSet<Pid>) -> Load {
        let seconds = self.at.since(before.at).as_secs_f64().max(f64::EPSILON);
        let (now, then) = (self.used_by_root(roots), before.used_by_root(roots));
        let gained = |(root, now): (&Pid, &Used)| {
            let then = then.get(root).copied().unwrap_or_default();
            Used {
                cpu: now.cpu.saturating_sub(then.cpu),
                disk_bytes: now.disk_bytes.saturating_sub(then.disk_bytes),
            }
        };
        let by_runs: Vec<Used> = now.iter().map(gained).collect();
        let runs_cpus = by_runs.iter().map(|used| used.cpu).sum::<Duration>().as_secs_f64() / seconds;
        let runs_disk = by_runs.iter().map(|used| used.disk_bytes).sum::<u64>() as f64 / seconds;
        let in_runs = self.processes.iter().filter(|&(&pid, _)| self.root_of(pid, roots).is_some());
        let runs_bytes: u64 = in_runs.map(|(_, process)| process.bytes).sum();
        // A process that ends adds its figures to its parent's, so the sum over all of them does not fall.
        let all_disk =
            |scan: &Self| scan.processes.values().map(|process| process.disk_bytes as f64).sum::<f64>();

        let (total_cpus, busy_cpus) = match self.ticks.zip(before.ticks) {
            Some((now, then)) => {
                let (busy, idle) = (now.busy.saturating_sub(then.busy), now.idle.saturating_sub(then.idle));
                (now.cpus, f64::from(now.cpus) * busy as f64 / (busy + idle).max(1) as f64)
            }
            None => (0, 0.0),
        };
        Load {
            cpus: Split::of(busy_cpus, runs_cpus),
            total_cpus,
            memory_bytes: Split::of(self.used_memory_bytes as f64, runs_bytes as f64),
            total_memory_bytes: self.total_memory_bytes,
            disk_bytes: Split::of((all_disk(self) - all_disk(before)) / seconds, runs_disk),
            ..self.rank_outsiders(before, roots, seconds)
        }
    }

    /// Returns a load with only `busiest` and `largest` filled in.
    fn rank_outsiders(&self, before: &Self, roots: &HashSet<Pid>, seconds: f64) -> Load {
        let mut by_name: HashMap<&str, (Duration, u64)> = HashMap::new();
        for (&pid, ScannedProcess { load, bytes: own_bytes, .. }) in &self.processes {
            if self.root_of(pid, roots).is_none() {
                let cpu_before =
                    before.same_process(pid, load).map_or(Duration::ZERO, |then| then.load.own_cpu);
                let (cpu, bytes) = by_name.entry(&load.name).or_default();
                *cpu += load.own_cpu.saturating_sub(cpu_before);
                *bytes += own_bytes;
            }
        }
        let mut programs: Vec<(&str, (Duration, u64))> = by_name.into_iter().collect();
        programs.sort_by_key(|&(name, (cpu, _))| (Reverse(cpu), name));
        let busiest = programs.iter().map(|&(name, (cpu, _))| (name.to_owned(), cpu.as_secs_f64() / seconds));
        let busiest = busiest.take(MAX_NAMED).filter(|&(_, cpus)| cpus >= MIN_NAMED_CPUS).collect();
        programs.sort_by_key(|&(name, (_, bytes))| (Reverse(bytes), name));
        let largest = programs.iter().map(|&(name, (_, bytes))| (name.to_owned(), bytes));
        let largest = largest.take(MAX_NAMED).filter(|&(_, bytes)| bytes >= MIN_NAMED_BYTES).collect();
        Load { busiest, largest, ..Load::default() }
    }

    /// Adds up the tree of each root.
    fn used_by_root(&self, roots: &HashSet<Pid>) -> HashMap<Pid, Used> {
        let mut by_root: HashMap<Pid, Used> = HashMap::new();
        for (&pid, process) in &self.processes {
            let Some(root) = self.root_of(pid, roots) else { continue };
            let used = by_root.entry(root).or_default();
            used.cpu += total_cpu(&process.load);
            used.disk_bytes += process.disk_bytes;
        }
        by_root
    }

    /// Returns the outermost of the `roots` that the process is, or descends from.
    fn root_of(&self, pid: Pid, roots: &HashSet<Pid>) -> Option<Pid> {
        let parent = |child: &Pid| Some(self.processes.get(child)?.load.parent);
        std::iter::successors(Some(pid), parent).take(MAX_DEPTH).filter(|pid| roots.contains(pid)).last()
    }

    fn same_process(&self, pid: Pid, load: &ProcessLoad) -> Option<&ScannedProcess> {
        self.processes.get(&pid).filter(|known| known.load.started == load.started)
    }
}

fn total_cpu(load: &ProcessLoad) -> Duration {
    load.own_cpu + load.children_cpu
}
