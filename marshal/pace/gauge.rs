//! Measuring a running step, and telling the other processes what it uses.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use nix::libc;
use nix::unistd::Pid;

use super::compilers::PaceLook;
use super::wrapper_path;
use crate::model::{Blocked, Compiled, Pacing, RunUsage, Tally, Ticket, Usage, Workload};
use crate::policy::{self, Failure, Heartbeat, Meter, SHORT};
use crate::process::child::Exit;
use crate::process::usage::{self, TreeReading};
use crate::project::{Invocation, Step};
use crate::queue::Queue;
use crate::queue::board::{Board, OwnNote};
use crate::sys::{Moment, platform};

/// A command that ends sooner costs no reading. The pause then doubles, up to a heartbeat.
const FIRST_PAUSE: Duration = Duration::from_millis(60);

pub(crate) struct Gauge {
    queue: Queue,
    /// None until the first reading, unless others depend on it from the start.
    note: Option<OwnNote<RunUsage>>,
    usage: RunUsage,
    meter: Meter,
    pause: Duration,
    memory_capacity: Option<u64>,
    own_peak_bytes: u64,
    /// The CPU time of the tree when it last had a compiler, and how long it has been busy since.
    cpu_when_compiling: Option<Duration>,
    busy_for: Duration,
    tally: Tally,
    is_early: bool,
    /// All the time in which none of its compilers could go.
    held_back: Duration,
    yields_to: Option<Blocked>,
    memory_kills: Option<u64>,
    met_kernels_kill: bool,
}

/// What a command came to.
#[derive(Clone, Copy)]
pub(crate) struct Measurements {
    pub(crate) peak_bytes: u64,
    pub(crate) compiled: Option<Compiled>,
    /// Its peak, if it failed since something of it was killed for memory.
    pub(crate) killed_at_bytes: Option<u64>,
}

impl Gauge {
    /// Call it before `command` is spawned, since its compilers look for the note.
    pub(crate) fn new(
        queue: &Queue,
        step: &Step,
        invocation: &Invocation,
        ticket: &Ticket,
        command: &mut Command,
    ) -> Self {
        let (now, memory_capacity) =
            (Moment::now(), step.measured.as_ref().and_then(|measured| measured.memory_capacity));
        let usage = RunUsage {
            ticket: ticket.id(),
            ancestors: ticket.shape.ancestors.clone(),
            tree: Usage::at_start(now),
            own_bytes: 0,
            expected_bytes: ticket.shape.expected_bytes(),
            compilers_to_grow: 0,
            work: Workload::Light,
            pacing: step.paced().map(|paced| Pacing {
                seniority: ticket.name.seniority(),
                cpus: paced.cpus,
                memory_capacity,
            }),
        };
        let note = step.measured.as_ref().and_then(|_| Board::of_runs(queue.folder()).post(&usage));
        if let Some(paced) = step.paced().filter(|_| note.is_some()) {
            wrapper_path::install(queue.folder(), paced, invocation, command);
        }
        Self {
            queue: queue.clone(),
            note,
            usage,
            meter: Meter::new(now),
            pause: FIRST_PAUSE,
            memory_capacity,
            own_peak_bytes: 0,
            cpu_when_compiling: None,
            busy_for: Duration::ZERO,
            tally: Tally::empty(ticket.id()),
            is_early: true,
            held_back: Duration::ZERO,
            yields_to: None,
            memory_kills: None,
            met_kernels_kill: false,
        }
    }

    /// Call it once the command has started, so that the command need not wait for it.
    pub(crate) fn count_kills(&mut self) {
        self.memory_kills = platform::memory_kills();
    }

    pub(crate) fn wake_at(&self) -> Moment {
        self.meter.usage.heartbeat + self.pause
    }

    pub(crate) fn held_back(&self) -> Duration {
        self.held_back
    }

    pub(crate) fn yields_to(&self) -> Option<&Blocked> {
        self.yields_to.as_ref()
    }

    pub(super) fn usage(&self) -> &RunUsage {
        &self.usage
    }

    pub(super) fn is_early(&self) -> bool {
        self.is_early
    }

    pub(crate) fn measure(&mut self, roots: Vec<Pid>) {
        let (before, tally_before) = (self.usage.clone(), self.tally.clone());
        let compilers = self.look_at_compilers();
        let TreeReading { whole, branch_bytes } = usage::read(roots, &compilers);
        self.meter.add(whole, Moment::now());
        self.pause = (self.pause * 2).min(Heartbeat::USAGE.period());
        self.usage.tree = self.meter.usage;
        self.usage.own_bytes = whole.bytes.saturating_sub(branch_bytes.unwrap_or(0));
        self.own_peak_bytes = self.own_peak_bytes.max(self.usage.own_bytes);

        let is_compiling = branch_bytes.is_some() || self.tally != tally_before;
        if is_compiling {
            (self.cpu_when_compiling, self.busy_for) = (Some(whole.cpu), Duration::ZERO);
        } else if self.usage.tree.is_busy {
            self.busy_for += self.usage.tree.heartbeat.since(before.tree.heartbeat);
        }
        self.usage.work = Workload::of(is_compiling, self.busy_for > SHORT);
        self.note_kills(before.tree.bytes, whole.bytes);

        self.publish();
        if before.tree.is_busy && !self.usage.tree.is_busy && self.usage.pacing.is_some() {
            self.queue.wake_those_who_can_go();
        }
    }

    /// Puts its compilers before those of every other run.
    pub(crate) fn move_to_front(&mut self) {
        let Some(pacing) = &mut self.usage.pacing else { return };
        if let Ok(priority) = self.queue.front_priority(self.usage.ticket, pacing.seniority) {
            pacing.seniority.priority = priority;
            self.publish();
            PaceLook::take(self.queue.folder()).wake_those_who_can_start();
        }
    }

    /// Takes its note down. With no `exit`, the command goes on unmeasured.
    pub(crate) fn finish(&mut self, exit: Option<Exit>) -> Measurements {
        let (tally_before, is_paced) = (self.tally.clone(), self.usage.pacing.is_some());
        self.look_at_compilers();
        (self.note, self.yields_to) = (None, None);
        if is_paced && self.tally.last_end.is_some() {
            PaceLook::take(self.queue.folder()).wake_those_who_can_start();
        }
        let cpu = exit.map_or(self.meter.cpu(), |exit| exit.cpu);
        let last_compiled = if self.tally == tally_before { self.cpu_when_compiling } else { Some(cpu) };
        let peak_bytes = self.meter.peak_bytes.max(exit.map_or(0, |exit| exit.largest_bytes));
        let compiled = last_compiled.map(|before| Compiled {
            own_peak_bytes: self.own_peak_bytes,
            late_cpu_ms: u64::try_from(cpu.saturating_sub(before).as_millis()).unwrap_or(u64::MAX),
        });
        let failed = exit.filter(|exit| !exit.status.success());
        let was_killed = failed.is_some_and(|exit| self.ran_out_of_memory(exit, peak_bytes));
        Measurements { peak_bytes, compiled, killed_at_bytes: was_killed.then_some(peak_bytes) }
    }

    fn ran_out_of_memory(&mut self, exit: Exit, peak_bytes: u64) -> bool {
        self.note_kills(peak_bytes, 0);
        let failure = Failure {
            was_killed: exit.status.signal() == Some(libc::SIGKILL)
                || exit.status.code() == Some(128 + libc::SIGKILL),
            met_kernels_kill: self.met_kernels_kill,
            peak_bytes,
            room_bytes: self.memory_capacity.into_iter().chain(platform::free_memory()).min(),
        };
        self.tally.killed_at_bytes.is_some() || policy::ran_out_of_memory(failure)
    }

    /// The kernel counts its kills, and does not say whose they were.
    fn note_kills(&mut self, bytes_before: u64, bytes: u64) {
        let before = std::mem::replace(&mut self.memory_kills, platform::memory_kills());
        self.met_kernels_kill |=
            before.is_some() && self.memory_kills > before && policy::has_lost_much(bytes_before, bytes);
    }

    /// Returns the pids of the machine's compilers.
    fn look_at_compilers(&mut self) -> Vec<Pid> {
        let (Some(pacing), run) = (self.usage.pacing, self.usage.ticket) else { return Vec::new() };
        let look = PaceLook::take(self.queue.folder());
        let snapshot = &look.snapshot;
        let waiting_for =
            snapshot.held_back_since(run).map_or(Duration::ZERO, |since| snapshot.now.since(since));
        self.tally = snapshot.tally(run);
        self.held_back = self.held_back.max(self.tally.held_back + waiting_for);
        self.yields_to = look.reason(&self.queue, run);
        self.is_early = snapshot.is_early(run, pacing.cpus);
        self.usage.compilers_to_grow = snapshot.to_grow(|compiler| compiler.run == run);
        look.compiler_pids.iter().map(|&pid| Pid::from_raw(pid.cast_signed())).collect()
    }

    fn publish(&mut self) {
        match &self.note {
            Some(note) if !note.was_deleted() => note.rewrite(&self.usage),
            _ => self.note = Board::of_runs(self.queue.folder()).post(&self.usage),
        }
    }
}
