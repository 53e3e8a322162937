//! Generates the random jobs of a round, and the fault that each one suffers.

use std::time::Duration;

use fastrand::Rng;

use super::work::{Entry, Mark};

/// Each resource with its capacity.
pub const COUNTED: [(&str, u64); 3] = [("one", 1), ("two", 2), ("five", 5)];
/// In a team's round, each machine has its own copy of this resource. All others are shared.
pub const PER_MACHINE: &str = "five";
/// The budget of jobs that are never cut short, so its sum must be exact.
pub const CALM: &str = "calm";
/// The budget of jobs that may be cut short, so its sum is known only within a range.
pub const ROUGH: &str = "rough";
/// A budget that runs out during the round.
pub const QUOTA: &str = "quota";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Round {
    OneMachine,
    Team,
}

/// One of the machines in a team's round. A round on one machine uses only `Steady`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Machine {
    Steady,
    /// Its proxy loses replies, and is cut for far less than its lease.
    Flaky,
    /// Its proxy is also cut for longer than its lease.
    CutOff,
}

/// One run of marshal in a round.
pub struct Job {
    pub id: usize,
    pub machine: Machine,
    pub needs: Vec<(&'static str, u64)>,
    /// The needs of a nested run that its command starts.
    pub nested: Option<Vec<(&'static str, u64)>>,
    pub debit: Option<Debit>,
    pub priority: i32,
    pub works_ms: u64,
    pub detached: bool,
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy)]
pub struct Debit {
    pub budget: &'static str,
    pub estimate: u64,
    /// What the command reports with `spend`.
    pub actual: Option<u64>,
}

/// A signal that interrupts a job.
#[derive(Clone, Copy)]
pub struct Fault {
    /// Whether `after` counts from the command's start instead of marshal's.
    pub mid_run: bool,
    pub after: Duration,
    pub kind: FaultKind,
    /// Whether the command gets the signal too, and not only marshal.
    pub whole_group: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    Kill,
    Stop(Duration),
}

impl Machine {
    pub const ALL: [Self; 3] = [Self::Steady, Self::Flaky, Self::CutOff];

    /// Returns the machine's folder, relative to the sandbox.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Steady => "",
            Self::Flaky => "flaky",
            Self::CutOff => "cut-off",
        }
    }
}

impl Job {
    pub fn may_be_cut_short(&self) -> bool {
        self.is_killed() || self.machine == Machine::CutOff
    }

    pub fn is_killed(&self) -> bool {
        self.fault.is_some_and(|fault| fault.kind == FaultKind::Kill)
    }

    pub fn may_be_refused(&self) -> bool {
        self.debit.is_some_and(|debit| debit.budget == QUOTA)
    }
}

pub fn quota(jobs: usize) -> u64 {
    jobs as u64 / 50 + 1
}

pub fn config(jobs: usize, round: Round) -> String {
    let budget =
        |(name, limit)| format!("resources.{name}.windows = [{{ limit = {limit}, every = \"7d\" }}]\n");
    let budgets = [(CALM, 1 << 30), (ROUGH, 1 << 30), (QUOTA, quota(jobs))].map(budget).concat();
    let counted = |(name, capacity)| match capacity {
        1 => format!("resources.{name}.exclusive = true\n"),
        _ => format!("resources.{name}.capacity = {capacity}\n"),
    };
    let names = COUNTED.map(|(name, _)| name).into_iter().chain([CALM, ROUGH, QUOTA]);
    let shared = names.filter(|&name| round == Round::Team && name != PER_MACHINE);
    let scopes: String = shared.map(|name| format!("resources.{name}.scope = \"team\"\n")).collect();
    COUNTED.map(counted).concat() + &budgets + &scopes
}

pub fn jobs(count: usize, seed: u64, round: Round) -> Vec<Job> {
    let mut rng = Rng::with_seed(seed);
    (0..count).map(|id| job(id, round, &mut rng)).collect()
}

fn job(id: usize, round: Round, rng: &mut Rng) -> Job {
    let mut job = Job {
        id,
        machine: Machine::Steady,
        needs: needs(rng),
        nested: (rng.u8(..6) == 0).then(|| needs(rng)),
        debit: None,
        priority: rng.i32(-1..=1) * i32::from(rng.u8(..10) == 0),
        works_ms: rng.u64(..8),
        detached: rng.u8(..8) == 0,
        fault: (rng.u8(..3) == 0).then(|| fault(rng)),
    };
    if round == Round::Team {
        job.machine = Machine::ALL[rng.usize(..Machine::ALL.len())];
        // Marshal cannot see a cycle through two machines and a local resource, so such a run would wait until its time-out.
        if let Some(needs) = &mut job.nested {
            needs.retain(|(name, _)| *name != PER_MACHINE);
        }
        job.nested.take_if(|needs| needs.is_empty());
    }
    let budget = if job.may_be_cut_short() { ROUGH } else { CALM };
    job.debit = match rng.u8(..20) {
        0 => Some(Debit { budget: QUOTA, estimate: 1, actual: None }),
        1..6 => Some(Debit { budget, estimate: rng.u64(1..9), actual: rng.bool().then(|| rng.u64(..12)) }),
        _ => None,
    };
    job
}

/// Picks at least one resource, each with any weight that fits.
fn needs(rng: &mut Rng) -> Vec<(&'static str, u64)> {
    let always_chosen = rng.usize(..COUNTED.len());
    let chosen = |(index, (name, capacity))| {
        (index == always_chosen || rng.u8(..4) == 0).then(|| (name, rng.u64(1..=capacity)))
    };
    COUNTED.into_iter().enumerate().filter_map(chosen).collect()
}

pub fn fault(rng: &mut Rng) -> Fault {
    // A third land within marshal's first steps, a third in its wait, and a third in its run.
    let (mid_run, latest_micros) = [(false, 5_000), (false, 120_000), (true, 8_000)][rng.usize(..3)];
    // A few stops are long enough for a waiter to be passed over.
    let stop_ms = if rng.u8(..100) == 0 { 2500 } else { rng.u64(1..40) };
    Fault {
        mid_run,
        after: Duration::from_micros(rng.u64(..latest_micros)),
        kind: if rng.bool() { FaultKind::Kill } else { FaultKind::Stop(Duration::from_millis(stop_ms)) },
        whole_group: rng.bool(),
    }
}

pub fn summary(jobs: &[Job], log: &[Entry]) -> String {
    let count = |wanted: fn(&Job) -> bool| jobs.iter().filter(|job| wanted(job)).count();
    let marks = |mark| log.iter().filter(|entry| entry.mark == mark).count();
    format!(
        "{} jobs ({} detached, {} nesting, {} with a budget, {} due a SIGKILL, {} a SIGSTOP): {} commands began and {} ended",
        jobs.len(),
        count(|job| job.detached),
        count(|job| job.nested.is_some()),
        count(|job| job.debit.is_some()),
        count(Job::is_killed),
        count(|job| job.fault.is_some() && !job.is_killed()),
        marks(Mark::Began),
        marks(Mark::Ended),
    )
}
