//! Measures a running step, and publishes its usage for the other marshal processes.

use std::collections::BTreeMap;
use std::time::Duration;

use nix::unistd::Pid;

use super::build_size::BuildSize;
use super::compilers::{self, PaceReader};
use super::usage_estimate::StepHistory;
use crate::model::{
    CompileTotals, Compiler, Moment, Pacing, RunSize, RunUsage, StallCause, Stalls, Ticket, TicketId, Usage,
    UsageBesideCompilers, WaitReason, Workload, milliseconds,
};
use crate::plan::Step;
use crate::policy::{Heartbeat, Meter, PaceSnapshot, Standing};
use crate::process::child::Exit;
use crate::process::shared_pages::SharedPages;
use crate::process::signals::times_resumed;
use crate::process::usage;
use crate::queue::Queue;
use crate::queue::live_registry::{LiveEntry, LiveRegistry, OwnEntry};
use crate::sys::{Backoff, platform};

/// The time before the first measurement, so that a shorter command costs none. The pause then doubles each
/// time, up to the heartbeat's period.
const FIRST_PAUSE: Duration = Duration::from_millis(60);

/// A build that has the machine to itself gets no estimate until it has used this much CPU time, so that a quick
/// edit does not pay for one.
const MIN_CPU_TO_ESTIMATE: Duration = Duration::from_secs(1);

/// Measures the process tree of one step's command.
pub(crate) struct UsageMonitor {
    queue: Queue,
    /// The step's entry in the live registry. It is posted at the first measurement, unless others depend on
    /// it from the start.
    entry: Option<OwnEntry<RunUsage>>,
    pub(super) usage: RunUsage,
    meter: Meter,
    shared_pages: SharedPages,
    pause: Duration,
    backoff: Backoff,
    memory_capacity: Option<u64>,
    /// The peak memory of the tree without its compilers.
    own_peak_bytes: u64,
    totals: CompileTotals,
    /// This is set if the step is paced, and so is ranked by its size.
    history: Option<StepHistory>,
    build_size: BuildSize,
    /// The step's place among the paced runs at the last measurement.
    pub(super) standing: Standing,
    /// How long each run had been held back at the last measurement. This covers the step's own run, and any
    /// other that has compilers in its tree.
    seen_held_back: BTreeMap<TicketId, Duration>,
    /// The total time in which no compiler in the tree was allowed to run.
    pub(crate) held_back: Duration,
    /// Why the step is being held back, if it is.
    pub(crate) held_back_by: Option<WaitReason>,
    /// The total time for which the command has been paused or suspended.
    paused: Duration,
    stalls: Stalls,
    began: Moment,
    /// How often marshal had been resumed at the last measurement.
    times_resumed: u32,
}

/// The final measurements of a command.
pub(crate) struct Measurements {
    pub(crate) held_back: Duration,
    pub(crate) paused: Duration,
    pub(crate) stalls: Stalls,
    pub(crate) peak_bytes: u64,
    pub(crate) compiled: Option<UsageBesideCompilers>,
    /// Whether the command failed because one of its processes was killed for lack of memory.
    pub(crate) ran_out_of_memory: bool,
}

impl UsageMonitor {
    /// Call this before the step's command is spawned, because its compilers look for the step's registry entry.
    pub(crate) fn new(queue: &Queue, step: &Step, ticket: &Ticket) -> Self {
        let memory_capacity = step.measured.as_ref().and_then(|measured| measured.memory_capacity);
        let now = Moment::now();
        let seniority = ticket.name.seniority();
        let usage = RunUsage {
            ticket: ticket.id(),
            ancestors: ticket.shape.ancestors.clone(),
            tree: Usage::at_start(now),
            own_bytes: 0,
            expected_bytes: ticket.shape.expected_bytes(),
            compiler_growth: 0,
            work: Workload::Light,
            size: RunSize { spent: Duration::ZERO, estimate: ticket.shape.size().and_then(|size| size.cpu) },
            stalled: Duration::ZERO,
            pacing: step.paced().map(|paced| Pacing {
                seniority,
                cpus: paced.cpus,
                memory_capacity,
                is_orphan: false,
            }),
        };
        let entry = if step.measured.is_some() {
            LiveRegistry::run_usage(queue.folder()).publish(&usage)
        } else {
            None
        };
        if step.paced().is_some() && entry.is_none() {
            tracing::debug!(
                step = step.name,
                "the compilers are not paced, because the step could not be registered"
            );
        }
        Self {
            queue: queue.clone(),
            entry,
            usage,
            meter: Meter::new(now, None),
            shared_pages: SharedPages::default(),
            pause: FIRST_PAUSE,
            backoff: Backoff::doubling(FIRST_PAUSE * 2, Heartbeat::USAGE.period()),
            memory_capacity,
            own_peak_bytes: 0,
            totals: CompileTotals::empty(ticket.id()),
            history: step.paced().map(|_| StepHistory::new(queue, step)),
            build_size: BuildSize::new(),
            standing: Standing::default(),
            seen_held_back: BTreeMap::from([(ticket.id(), Duration::ZERO)]),
            held_back: Duration::ZERO,
            held_back_by: None,
            paused: Duration::ZERO,
            stalls: Stalls::default(),
            began: now,
            times_resumed: times_resumed(),
        }
    }

    /// Starts measuring. Call this once the command has started, so that the command need not wait for it.
    pub(crate) fn begin(&mut self) {
        self.began = Moment::now();
        self.meter = Meter::new(self.began, platform::memory_kills());
    }

    pub(crate) fn wake_at(&self) -> Moment {
        self.meter.usage.heartbeat + self.pause
    }

    /// Measures the processes at and below the `roots`, and publishes the result.
    pub(crate) fn measure(&mut self, roots: Vec<Pid>) {
        if self.resume_if_suspended() {
            return;
        }
        let was_busy = self.usage.tree.is_busy;
        let totals_before = self.totals.clone();
        let all_compilers = compilers::registry(self.queue.folder()).entries();
        let pid = |entry: &LiveEntry<Compiler>| Pid::from_raw(entry.pid.cast_signed());
        let compiler_pids: Vec<Pid> = all_compilers.iter().map(pid).collect();
        let mut reading = usage::read(roots, &compiler_pids, &mut self.shared_pages);
        let in_the_tree = all_compilers.iter().filter(|entry| reading.compilers.contains(&pid(entry)));
        let snapshot = self.read_pacing(in_the_tree.map(|entry| entry.record.run).collect());
        if reading.compilers.is_empty()
            && let Some(blocked) =
                LiveRegistry::warm_waits(self.queue.folder()).wait_inside(self.usage.ticket)
        {
            self.add_stall(StallCause::HeldBack, self.meter.usage.heartbeat.elapsed());
            self.held_back_by = Some(blocked);
        }
        reading.whole.is_compiling |= self.totals != totals_before;

        self.meter.add(reading.whole, Moment::now());
        self.pause = self.backoff.next_pause();
        self.usage.tree = self.meter.usage;
        self.usage.work = self.meter.workload();
        self.usage.own_bytes = reading.whole.bytes.saturating_sub(reading.compilers_bytes);
        self.own_peak_bytes = self.own_peak_bytes.max(self.usage.own_bytes);
        if let Some(snapshot) = snapshot {
            self.update_size(snapshot);
        }
        self.publish();
        if was_busy && !self.usage.tree.is_busy && self.usage.pacing.is_some() {
            self.queue.wake_ready_waiters();
        }
    }

    /// Makes the step look suspended, so that other runs get its busy slot at once. Do not measure it again before
    /// `resume`.
    pub(crate) fn pause(&mut self) {
        self.usage.tree.heartbeat = Moment::from_nanos(0);
        self.publish();
        self.queue.wake_ready_waiters();
    }

    /// Takes up measuring after a pause of this `length`.
    pub(crate) fn resume(&mut self, length: Duration) {
        self.times_resumed = times_resumed();
        self.add_stall(StallCause::Paused, length);
        // Compilers that were waiting count the pause as part of their wait, and it must not count twice.
        if self
            .held_back_by
            .as_ref()
            .is_some_and(|reason| !matches!(reason, WaitReason::AwaitingCrates { .. }))
        {
            self.seen_held_back.values_mut().for_each(|seen| *seen += length);
        }
        self.meter.restart(Moment::now());
        self.usage.tree = self.meter.usage;
        self.publish();
    }

    /// Returns whether marshal has been stopped since the last measurement, by Ctrl-Z or by a pause of the run around
    /// it. If so, the time for which it was stopped counts as a pause.
    fn resume_if_suspended(&mut self) -> bool {
        let was_suspended = times_resumed() != self.times_resumed;
        if was_suspended {
            self.resume(self.wake_at().elapsed());
        }
        was_suspended
    }

    /// Returns the CPU time that the step is expected to use from now on, if there is an estimate.
    pub(crate) fn cpu_left(&self) -> Option<Duration> {
        self.usage.size.estimate
    }

    /// Puts the step's compilers before those of every other run.
    pub(crate) fn move_to_front(&mut self) {
        let Some(pacing) = &mut self.usage.pacing else { return };
        if let Ok(priority) = self.queue.front_priority(self.usage.ticket, pacing.seniority) {
            pacing.seniority.priority = priority;
            pacing.is_orphan = false;
            self.publish();
            PaceReader::read(self.queue.folder()).wake_those_who_can_start();
        }
    }

    /// Puts the step's compilers behind those of every other run, because it has become an orphan.
    pub(crate) fn move_to_back(&mut self) {
        let Some(pacing) = &mut self.usage.pacing else { return };
        pacing.is_orphan = true;
        self.publish();
        PaceReader::read(self.queue.folder()).wake_those_who_can_start();
    }

    /// Removes the step's registry entry. If there is no `exit`, the command goes on running unmeasured.
    pub(crate) fn finish(mut self, exit: Option<Exit>) -> Measurements {
        self.resume_if_suspended();
        let totals_before = self.totals.clone();
        self.read_pacing(Vec::new());
        self.entry = None;
        // The lanes that were reserved for the step's next compilers have come free.
        if self.totals.last_end.is_some() {
            PaceReader::read(self.queue.folder()).wake_those_who_can_start();
        }
        let cpu = exit.map_or(self.meter.cpu(), |exit| exit.cpu);
        let cpu_at_last_compile =
            if self.totals == totals_before { self.meter.cpu_when_compiling } else { Some(cpu) };
        let compiled = cpu_at_last_compile.map(|cpu_then| UsageBesideCompilers {
            own_peak_bytes: self.own_peak_bytes,
            late_cpu_ms: milliseconds(cpu.saturating_sub(cpu_then)),
        });
        let ran_out_of_memory = exit.is_some_and(|exit| {
            usage::note_exit(&mut self.meter, exit, self.memory_capacity)
                || (self.totals.ran_out_of_memory && !exit.status.success())
        });
        Measurements {
            held_back: self.held_back,
            paused: self.paused,
            stalls: self.stalls,
            peak_bytes: self.meter.peak_bytes,
            compiled,
            ran_out_of_memory,
        }
    }

    /// Reads how the compilers are being paced. The `compiling` runs are those with compilers in the step's
    /// tree, which may be its own run, a nested run or an enclosing one. Returns the snapshot that it read.
    fn read_pacing(&mut self, compiling: Vec<TicketId>) -> Option<PaceSnapshot> {
        let own_run = self.usage.ticket;
        let pacing = self.usage.pacing;
        self.held_back_by = None;
        if pacing.is_none() && compiling.is_empty() {
            return None;
        }
        let reader = PaceReader::read(self.queue.folder());
        let snapshot = &reader.snapshot;
        self.seen_held_back.retain(|run, _| *run == own_run || compiling.contains(run));
        let newly_held_back = |run: TicketId| {
            let so_far = snapshot.held_back(run);
            let seen = self.seen_held_back.entry(run).or_insert(so_far);
            let added = so_far.saturating_sub(*seen);
            *seen += added;
            added
        };
        let added = compiling.into_iter().chain([own_run]).map(newly_held_back).max().unwrap_or_default();
        self.totals = snapshot.totals_of(own_run);
        self.held_back_by = reader.reason(&self.queue, own_run);
        self.usage.compiler_growth = snapshot.expected_growth(|compiler| compiler.run == own_run);
        let snapshot = reader.snapshot;
        self.add_stall(StallCause::HeldBack, added);
        Some(snapshot)
    }

    /// Counts a stall that has lasted until now.
    fn add_stall(&mut self, cause: StallCause, length: Duration) {
        match cause {
            StallCause::HeldBack => self.held_back += length,
            StallCause::Paused => self.paused += length,
        }
        self.usage.stalled = self.held_back + self.paused;
        self.stalls.add(cause, length, self.began.elapsed());
    }

    /// Estimates again what the step has left, and works out where that puts it among the other runs.
    fn update_size(&mut self, mut snapshot: PaceSnapshot) {
        let Some(history) = &self.history else { return };
        let own_run = self.usage.ticket;
        let spent = self.meter.cpu();
        if snapshot.runs.len() > 1 || spent >= MIN_CPU_TO_ESTIMATE {
            self.build_size.update(&self.queue, &Vec::from_iter(snapshot.compilers_of(own_run)), spent);
        }
        let afterwards = history.late_cpu_left(self.meter.late_cpu());
        let estimate = match self.build_size.left() {
            Some(compiling) => Some(compiling.saturating_add(afterwards.unwrap_or_default())),
            None if self.usage.work == Workload::Compiling => None,
            None => afterwards,
        };
        self.usage.size = RunSize { spent, estimate };
        for run in snapshot.runs.iter_mut().filter(|run| run.ticket == own_run) {
            run.size = self.usage.size;
        }
        self.standing = snapshot.standing(own_run);
    }

    fn publish(&mut self) {
        match &self.entry {
            Some(entry) if !entry.was_deleted() => entry.rewrite(&self.usage),
            _ => self.entry = LiveRegistry::run_usage(self.queue.folder()).publish(&self.usage),
        }
    }
}
