//! One state of the model: the contents of the state folder, and where each process is in the protocol.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::model::{Extensible, LaneSet, TicketStage};
use crate::policy::Ledger;

/// A subset of the three runs.
pub type Runs = [bool; 3];

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct State {
    pub runs: [RunState; 3],
    /// The run that has the queue's lock.
    pub lock: Option<usize>,
    pub ledger: StoredLedger,
    /// Whether a run has been stopped or cancelled. That happens at most once in any order of steps.
    pub has_been_interrupted: bool,
    pub someone_has_waited: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct RunState {
    pub next: Step,
    /// The folder that its ticket is in.
    pub file: Option<TicketStage>,
    /// Its lanes, from the rename that grants them onward.
    pub lanes: Option<Vec<LaneSet>>,
    pub command: Command,
    pub has_reported: bool,
    pub is_overspent: bool,
    /// Whether its wake pipe has a message in it.
    pub has_wake_message: bool,
    pub is_stopped: bool,
    /// Whether it has been stopped, and has not written a heartbeat since.
    pub has_missed_heartbeats: bool,
}

/// What a run's marshal does next. Each step is one change that others can see, or one reading of something
/// that others can change.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Step {
    #[default]
    Arrive,
    Lock,
    Enqueue,
    SettleDead,
    Sweep(Runs),
    ReadHolders,
    Decide {
        holders: Runs,
    },
    Debit(Grant),
    Rename(Grant),
    Unlock {
        wake: Runs,
        then: Box<Step>,
    },
    Wake {
        wake: Runs,
        then: Box<Step>,
    },
    Sleep,
    Spawn,
    AwaitCommand,
    LockToSettle,
    Settle,
    WriteSettled(StoredLedger),
    RemoveTicket,
    ListWaiters,
    ListHolders {
        line: Runs,
    },
    ChooseWhomToWake {
        line: Runs,
        holders: Runs,
    },
    Exited,
    Crashed,
}

/// An admission that has been decided and is being carried out.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Grant {
    pub lanes: Vec<LaneSet>,
    pub ledger: Option<StoredLedger>,
    pub wake: Runs,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Command {
    #[default]
    NotStarted,
    Running,
    Ended,
}

/// An event that happens to the run with this number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Action(pub usize, pub Event);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    TakeStep,
    /// A sleeping waiter is the first to wake on a heartbeat.
    Heartbeat,
    /// A sleeping waiter leaves without the lock, as it does on a cancel or Ctrl-C.
    Cancel,
    /// Marshal gets SIGKILL. Its command lives on, and may end at any time.
    Crash,
    /// Marshal gets SIGSTOP, for long enough to be noticed. A shorter stop is only another order of steps.
    Stop,
    Resume,
    CommandSpends,
    CommandEnds,
}

/// A ledger that compares and hashes as the text of its file.
#[derive(Debug, Clone)]
pub struct StoredLedger(Arc<(String, Extensible<Ledger>)>);

impl StoredLedger {
    pub fn new(ledger: Extensible<Ledger>) -> Self {
        Self(Arc::new((serde_json::to_string(&ledger).unwrap(), ledger)))
    }

    pub fn read(&self) -> Extensible<Ledger> {
        self.0.1.clone()
    }
}

impl Default for StoredLedger {
    fn default() -> Self {
        Self::new(Default::default())
    }
}

impl PartialEq for StoredLedger {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}

impl Eq for StoredLedger {}

impl Hash for StoredLedger {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.0.hash(hasher);
    }
}

impl RunState {
    pub fn has_marshal(&self) -> bool {
        !matches!(self.next, Step::Arrive | Step::Exited | Step::Crashed)
    }
}

impl State {
    /// Returns the subset of the runs that are `wanted`.
    pub fn runs_where(&self, wanted: impl Fn(&RunState) -> bool) -> Runs {
        self.runs.each_ref().map(wanted)
    }
}

pub fn members(runs: Runs) -> impl Iterator<Item = usize> {
    (0..3).filter(move |&run| runs[run])
}
