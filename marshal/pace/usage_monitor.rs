//! Measuring a running step, and telling the other processes what it uses.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use nix::unistd::Pid;

use super::compilers::{self, PaceReader};
use super::wrapper_path;
use crate::model::{
    Blocked, CompileTotals, Compiled, Compiler, Moment, Pacing, RunUsage, Ticket, TicketId, Usage, Workload,
};
use crate::plan::Step;
use crate::policy::{Heartbeat, Meter};
use crate::process::child::Exit;
use crate::process::{Invocation, usage};
use crate::queue::Queue;
use crate::queue::live_registry::{LiveEntry, LiveRegistry, OwnEntry};
use crate::sys::platform;

/// A command that ends sooner costs no reading. The pause then doubles, up to a heartbeat.
const FIRST_PAUSE: Duration = Duration::from_millis(60);

pub(crate) struct UsageMonitor {
    queue: Queue,
    /// None until the first reading, unless others depend on it from the start.
    note: Option<OwnEntry<RunUsage>>,
    pub(super) usage: RunUsage,
    meter: Meter,
    pause: Duration,
    memory_capacity: Option<u64>,
    own_peak_bytes: u64,
    tally: CompileTotals,
    pub(super) is_early: bool,
    /// For this run, and each other whose compilers are in its tree: how long it was last seen to be held back.
    seen_held_back: BTreeMap<TicketId, Duration>,
    /// All the time in which the compilers in its tree could not go.
    pub(crate) held_back: Duration,
    pub(crate) yields_to: Option<Blocked>,
}

/// What a command came to.
#[derive(Clone, Copy)]
pub(crate) struct Measurements {
    pub(crate) held_back: Duration,
    pub(crate) peak_bytes: u64,
    pub(crate) compiled: Option<Compiled>,
    /// It failed since something of it was killed for memory.
    pub(crate) ran_out_of_memory: bool,
}

impl UsageMonitor {
    /// Call it before `command` is spawned, since its compilers look for the note.
    pub(crate) fn new(
        queue: &Queue,
        step: &Step,
        invocation: &Invocation,
        ticket: &Ticket,
        command: &mut Command,
    ) -> Self {
        let memory_capacity = step.measured.as_ref().and_then(|measured| measured.memory_capacity);
        let (now, seniority) = (Moment::now(), ticket.name.seniority());
        let usage = RunUsage {
            ticket: ticket.id(),
            ancestors: ticket.shape.ancestors.clone(),
            tree: Usage::at_start(now),
            own_bytes: 0,
            expected_bytes: ticket.shape.expected_bytes(),
            compilers_to_grow: 0,
            work: Workload::Light,
            pacing: step.paced().map(|paced| Pacing { seniority, cpus: paced.cpus, memory_capacity }),
        };
        let note = step.measured.as_ref().and_then(|_| LiveRegistry::of_runs(queue.folder()).post(&usage));
        if let Some(paced) = step.paced().filter(|_| note.is_some()) {
            wrapper_path::install(paced, invocation, command);
        }
        Self {
            queue: queue.clone(),
            note,
            usage,
            meter: Meter::new(now, None),
            pause: FIRST_PAUSE,
            memory_capacity,
            own_peak_bytes: 0,
            tally: CompileTotals::empty(ticket.id()),
            is_early: true,
            seen_held_back: BTreeMap::from([(ticket.id(), Duration::ZERO)]),
            held_back: Duration::ZERO,
            yields_to: None,
        }
    }

    /// Call it once the command has started, so that the command need not wait for it.
    pub(crate) fn begin(&mut self) {
        self.meter = Meter::new(Moment::now(), platform::memory_kills());
    }

    pub(crate) fn wake_at(&self) -> Moment {
        self.meter.usage.heartbeat + self.pause
    }

    pub(crate) fn measure(&mut self, roots: Vec<Pid>) {
        let (was_busy, tally_before) = (self.usage.tree.is_busy, self.tally.clone());
        let all = compilers::board(self.queue.folder()).notes();
        let pid = |note: &LiveEntry<Compiler>| Pid::from_raw(note.pid.cast_signed());
        let mut reading = usage::read(roots, &all.iter().map(pid).collect::<Vec<_>>());
        let in_the_tree = all.iter().filter(|note| reading.compilers.contains(&pid(note)));
        self.look_at_pacing(in_the_tree.map(|note| note.record.run).collect());
        if let Some(blocked) = LiveRegistry::of_warm_waits(self.queue.folder()).within(self.usage.ticket) {
            // After Ctrl-Z, the last reading is older than the wait that counts.
            self.held_back += self.meter.usage.heartbeat.elapsed().min(self.pause);
            self.yields_to = Some(blocked);
        }
        reading.whole.is_compiling |= self.tally != tally_before;

        self.meter.add(reading.whole, Moment::now());
        self.pause = (self.pause * 2).min(Heartbeat::USAGE.period());
        (self.usage.tree, self.usage.work) = (self.meter.usage, self.meter.workload());
        self.usage.own_bytes = reading.whole.bytes.saturating_sub(reading.compilers_bytes);
        self.own_peak_bytes = self.own_peak_bytes.max(self.usage.own_bytes);
        self.publish();
        if was_busy && !self.usage.tree.is_busy && self.usage.pacing.is_some() {
            self.queue.wake_those_who_can_go();
        }
    }

    /// Puts its compilers before those of every other run.
    pub(crate) fn move_to_front(&mut self) {
        let Some(pacing) = &mut self.usage.pacing else { return };
        if let Ok(priority) = self.queue.front_priority(self.usage.ticket, pacing.seniority) {
            pacing.seniority.priority = priority;
            self.publish();
            PaceReader::take(self.queue.folder()).wake_those_who_can_start();
        }
    }

    /// Takes its note down. With no `exit`, the command goes on unmeasured.
    pub(crate) fn finish(mut self, exit: Option<Exit>) -> Measurements {
        let tally_before = self.tally.clone();
        self.look_at_pacing(Vec::new());
        self.note = None;
        // The lanes that were kept for its next compilers are free.
        if self.tally.last_end.is_some() {
            PaceReader::take(self.queue.folder()).wake_those_who_can_start();
        }
        let cpu = exit.map_or(self.meter.cpu(), |exit| exit.cpu);
        let last_compiled =
            if self.tally == tally_before { self.meter.cpu_when_compiling } else { Some(cpu) };
        let compiled = last_compiled.map(|before| Compiled {
            own_peak_bytes: self.own_peak_bytes,
            late_cpu_ms: u64::try_from(cpu.saturating_sub(before).as_millis()).unwrap_or(u64::MAX),
        });
        let ran_out_of_memory = exit.is_some_and(|exit| {
            usage::note_exit(&mut self.meter, exit, self.memory_capacity)
                || (self.tally.ran_out_of_memory && !exit.status.success())
        });
        Measurements {
            held_back: self.held_back,
            peak_bytes: self.meter.peak_bytes,
            compiled,
            ran_out_of_memory,
        }
    }

    /// `compiling` are the runs that have compilers in its tree: itself, or one inside or around it.
    fn look_at_pacing(&mut self, compiling: Vec<TicketId>) {
        let (own, pacing) = (self.usage.ticket, self.usage.pacing);
        self.yields_to = None;
        if pacing.is_none() && compiling.is_empty() {
            return;
        }
        let look = PaceReader::take(self.queue.folder());
        let snapshot = &look.snapshot;
        self.seen_held_back.retain(|run, _| *run == own || compiling.contains(run));
        let newly_held_back = |run: TicketId| {
            let so_far = snapshot.held_back(run);
            let seen = self.seen_held_back.entry(run).or_insert(so_far);
            so_far.saturating_sub(std::mem::replace(seen, so_far.max(*seen)))
        };
        self.held_back += compiling.into_iter().chain([own]).map(newly_held_back).max().unwrap_or_default();
        self.tally = snapshot.tally(own);
        self.yields_to = look.reason(&self.queue, own);
        self.is_early = pacing.is_some_and(|pacing| snapshot.is_early(own, pacing.cpus));
        self.usage.compilers_to_grow = snapshot.to_grow(|compiler| compiler.run == own);
    }

    fn publish(&mut self) {
        match &self.note {
            Some(note) if !note.was_deleted() => note.rewrite(&self.usage),
            _ => self.note = LiveRegistry::of_runs(self.queue.folder()).post(&self.usage),
        }
    }
}
