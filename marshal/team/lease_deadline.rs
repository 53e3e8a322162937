//! Until when a turn is safe. The warden's two threads share it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::sys::since_boot;

#[derive(Clone, Default)]
pub(super) struct LeaseDeadline(Arc<Mutex<HoldState>>);

#[derive(Default)]
struct HoldState {
    /// As a time since boot. Once it has passed, only a new grant moves it.
    safe_until: Duration,
    /// Why the last renewal failed.
    trouble: Option<String>,
    is_cancelled: bool,
}

impl LeaseDeadline {
    pub(super) fn begin(&self, safe_until: Duration) {
        *self.state() = HoldState { safe_until, ..HoldState::default() };
    }

    /// A renewal that is heard of too late counts for nothing, since another may have been let in before it.
    pub(super) fn extend(&self, safe_until: Duration) {
        let mut state = self.state();
        if since_boot() < state.safe_until {
            (state.safe_until, state.trouble) = (safe_until, None);
        }
    }

    pub(super) fn note_trouble(&self, cause: String) {
        self.state().trouble = Some(cause);
    }

    pub(super) fn end_now(&self) {
        let mut state = self.state();
        if since_boot() < state.safe_until {
            state.safe_until = since_boot();
            state.trouble = Some("the team's server no longer has its claim".to_owned());
        }
    }

    /// Says whether this is news.
    pub(super) fn note_cancel(&self) -> bool {
        !std::mem::replace(&mut self.state().is_cancelled, true)
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.state().is_cancelled
    }

    /// For how long the turn has been lost, and why.
    pub(super) fn loss(&self) -> Option<(Duration, String)> {
        let state = self.state();
        let usual =
            || "its lease ran out, as it does while the machine sleeps or the server is silent".to_owned();
        Some((since_boot().checked_sub(state.safe_until)?, state.trouble.clone().unwrap_or_else(usual)))
    }

    fn state(&self) -> MutexGuard<'_, HoldState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
