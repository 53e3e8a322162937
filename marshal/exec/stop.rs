use nix::sys::signal::Signal;

use crate::model::Ending;

/// Why the whole run is ending early.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Keyboard(Signal),
    Sent(Signal),
    Cancelled,
}

impl Stop {
    pub(super) fn signal(self) -> Option<Signal> {
        match self {
            Self::Keyboard(signal) | Self::Sent(signal) => Some(signal),
            Self::Cancelled => None,
        }
    }

    pub(super) fn ending(self) -> Ending {
        self.signal().map_or(Ending::CANCELLED, |signal| Ending::signalled(signal as i32))
    }
}
