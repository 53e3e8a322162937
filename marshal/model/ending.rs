use serde::{Deserialize, Serialize};

use super::Blocked;

const OUTPUT_LOST: &str = "some of its output was lost";
const TURN_LOST: &str = "it lost its turn";

/// Marshal's own exit codes.
pub(crate) mod exit {
    pub(crate) const SUCCESS: u8 = 0;
    pub(crate) const ERROR: u8 = 1;
    pub(crate) const NOT_ADMITTED: u8 = 4;
    pub(crate) const DEAD: u8 = 4;
    pub(crate) const GOES_ON: u8 = 5;
    pub(crate) const OVERRAN: u8 = 124;
    pub(crate) const INTERRUPTED: u8 = 130;
    pub(crate) const CANCELLED: u8 = 143;
}

/// Tells marshal's exit codes from a command's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Outcome {
    Exited,
    Signalled,
    NotAdmitted,
    NotStarted,
    Cancelled,
    Overran,
    /// From a later release.
    #[serde(other)]
    Unknown,
}

/// How a step or a whole run ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub(crate) outcome: Outcome,
    pub(crate) exit_code: u8,
    pub(crate) signal: Option<i32>,
    pub(crate) blocked: Option<Blocked>,
    /// Why it could not start, that its output or its turn was lost, or what went wrong with a service.
    pub(crate) error: Option<String>,
    /// Its peak, if it failed since something of it was killed for memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) killed_at_bytes: Option<u64>,
}

impl Ending {
    pub(crate) const SUCCESS: Self = Self::plain(Outcome::Exited, exit::SUCCESS);
    pub(crate) const CANCELLED: Self = Self::plain(Outcome::Cancelled, exit::CANCELLED);
    pub(crate) const OVERRAN: Self = Self::plain(Outcome::Overran, exit::OVERRAN);

    const fn plain(outcome: Outcome, exit_code: u8) -> Self {
        Self { outcome, exit_code, signal: None, blocked: None, error: None, killed_at_bytes: None }
    }

    pub(crate) fn exited(code: u8) -> Self {
        Self::plain(Outcome::Exited, code)
    }

    pub(crate) fn signalled(signal: i32) -> Self {
        Self { signal: Some(signal), ..Self::plain(Outcome::Signalled, 128 | signal as u8) }
    }

    pub(crate) fn not_admitted(blocked: Blocked) -> Self {
        Self { blocked: Some(blocked), ..Self::plain(Outcome::NotAdmitted, exit::NOT_ADMITTED) }
    }

    pub(crate) fn not_started(error: &str) -> Self {
        Self { error: Some(error.to_owned()), ..Self::plain(Outcome::NotStarted, exit::ERROR) }
    }

    /// Whatever the command did, another may have had the team's resource beside it.
    pub(crate) fn lost_turn(cause: &str) -> Self {
        Self::SUCCESS.with_error(format!("{TURN_LOST}: {cause}"))
    }

    pub(crate) fn has_lost_turn(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.starts_with(TURN_LOST))
    }

    /// A command that passed has not, after all. Any other exit code stands.
    pub(crate) fn with_error(self, error: String) -> Self {
        let exit_code = if self.is_success() { exit::ERROR } else { self.exit_code };
        Self { exit_code, error: Some(error), ..self }
    }

    pub(crate) fn with_lost_output(self, cause: &str) -> Self {
        self.with_error(format!("{OUTPUT_LOST}: {cause}"))
    }

    pub(crate) fn has_lost_output(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.starts_with(OUTPUT_LOST))
    }

    /// Whether Ctrl-C ended it. A program that cleans up first gives a shell's code for that.
    pub(crate) fn is_interrupt(&self) -> bool {
        self.exit_code == exit::INTERRUPTED
    }

    /// Whether it says something of the work, and not only of the queue or of who stopped it.
    pub(crate) fn has_verdict(&self) -> bool {
        matches!(self.outcome, Outcome::Exited | Outcome::Signalled | Outcome::Overran)
            && !self.has_lost_turn()
    }

    pub(crate) fn is_success(&self) -> bool {
        self.exit_code == exit::SUCCESS
    }
}
