//! How a step or a whole run ended.

use serde::{Deserialize, Serialize};

use super::WaitReason;

/// Marshal's own exit codes.
pub(crate) mod exit {
    pub(crate) const SUCCESS: u8 = 0;
    pub(crate) const ERROR: u8 = 1;
    pub(crate) const NOT_ADMITTED: u8 = 4;
    /// A job's supervisor is gone, and it has recorded no result.
    pub(crate) const DEAD: u8 = 4;
    /// A job has not ended yet.
    pub(crate) const STILL_RUNNING: u8 = 5;
    pub(crate) const OVERRAN: u8 = 124;
    pub(crate) const INTERRUPTED: u8 = 130;
    pub(crate) const CANCELLED: u8 = 143;
}

/// How a step or a whole run ended. `stored_ending.rs` has the form in which it is written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Ending {
    pub(crate) outcome: Outcome,
    pub(crate) exit_code: u8,
    /// What went wrong beside the command, in the order that it happened. Any fault makes the ending a failure.
    pub(crate) faults: Vec<Fault>,
    /// The peak memory of a command that failed because some process of it was killed for lack of memory.
    pub(crate) killed_at_bytes: Option<u64>,
}

/// What ended the step. This tells marshal's exit codes from a command's own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Outcome {
    Exited,
    Signalled(i32),
    NotAdmitted(Box<WaitReason>),
    /// The command could not be started, for this reason.
    NotStarted(String),
    Cancelled,
    /// The command was ended at its `max-run`.
    Overran,
    /// A later release stored an outcome that this one does not know, with these details.
    Unknown {
        signal: Option<i32>,
        blocked: Option<Box<WaitReason>>,
    },
}

/// Something that fails a step whatever its command did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fault {
    pub(crate) kind: FaultKind,
    /// A sentence for people.
    pub(crate) message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FaultKind {
    /// Some of the command's output could not be written.
    OutputLost,
    /// A team lease was lost, so another machine may have used the resource at the same time.
    LeaseLost,
    /// The step is a service that ended too soon or never became ready, or it depended on one.
    ServiceDown,
    /// A later release stored a kind that this one does not know.
    #[serde(other)]
    Unknown,
}

impl Fault {
    pub(crate) fn output_lost(cause: &str) -> Self {
        Self { kind: FaultKind::OutputLost, message: format!("some of its output was lost: {cause}") }
    }

    pub(crate) fn lease_lost(cause: &str) -> Self {
        Self { kind: FaultKind::LeaseLost, message: format!("it lost its lease: {cause}") }
    }

    pub(crate) fn service_down(message: impl Into<String>) -> Self {
        Self { kind: FaultKind::ServiceDown, message: message.into() }
    }
}

impl Ending {
    pub(crate) const SUCCESS: Self = Self::new(Outcome::Exited, exit::SUCCESS);
    pub(crate) const CANCELLED: Self = Self::new(Outcome::Cancelled, exit::CANCELLED);
    pub(crate) const OVERRAN: Self = Self::new(Outcome::Overran, exit::OVERRAN);

    const fn new(outcome: Outcome, exit_code: u8) -> Self {
        Self { outcome, exit_code, faults: Vec::new(), killed_at_bytes: None }
    }

    pub(crate) fn exited(code: u8) -> Self {
        Self::new(Outcome::Exited, code)
    }

    pub(crate) fn signalled(signal: i32) -> Self {
        Self::new(Outcome::Signalled(signal), 128 | signal as u8)
    }

    pub(crate) fn not_admitted(reason: WaitReason) -> Self {
        Self::new(Outcome::NotAdmitted(Box::new(reason)), exit::NOT_ADMITTED)
    }

    pub(crate) fn not_started(message: &str) -> Self {
        Self::new(Outcome::NotStarted(message.to_owned()), exit::ERROR)
    }

    /// The ending of a command that marshal ended because of `fault`. Its own exit status means nothing.
    pub(crate) fn failed(fault: Fault) -> Self {
        Self::SUCCESS.with_fault(fault)
    }

    /// Adds a fault. A command that passed then fails with exit code 1, and any other exit code stands.
    pub(crate) fn with_fault(mut self, fault: Fault) -> Self {
        if self.is_success() {
            self.exit_code = exit::ERROR;
        }
        self.faults.push(fault);
        self
    }

    pub(crate) fn is_success(&self) -> bool {
        self.exit_code == exit::SUCCESS
    }

    /// Whether Ctrl-C ended it. A program that cleans up first exits with the code that a shell would give.
    pub(crate) fn is_interrupt(&self) -> bool {
        self.exit_code == exit::INTERRUPTED
    }

    /// Whether the ending says something about the work, and not only about the queue or who stopped it.
    pub(crate) fn reflects_the_work(&self) -> bool {
        matches!(self.outcome, Outcome::Exited | Outcome::Signalled(_) | Outcome::Overran)
            && self.faults.iter().all(|fault| fault.kind != FaultKind::LeaseLost)
    }

    pub(crate) fn was_not_admitted(&self) -> bool {
        matches!(self.outcome, Outcome::NotAdmitted(_))
    }

    pub(crate) fn signal(&self) -> Option<i32> {
        match self.outcome {
            Outcome::Signalled(signal) => Some(signal),
            Outcome::Unknown { signal, .. } => signal,
            _ => None,
        }
    }

    /// Why the step was not admitted.
    pub(crate) fn refusal(&self) -> Option<&WaitReason> {
        match &self.outcome {
            Outcome::NotAdmitted(reason) => Some(reason),
            Outcome::Unknown { blocked, .. } => blocked.as_deref(),
            _ => None,
        }
    }

    /// All that marshal has to say beside the exit code, as one line. This is the `error` field in JSON.
    pub(crate) fn error_message(&self) -> Option<String> {
        let not_started = if let Outcome::NotStarted(message) = &self.outcome { Some(message) } else { None };
        let messages = not_started.into_iter().chain(self.faults.iter().map(|fault| &fault.message));
        messages.cloned().reduce(|all, next| format!("{all}; {next}"))
    }
}
