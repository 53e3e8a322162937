//! The time until which a lease is safe. The lease holder's two threads share it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::sys::since_boot;

#[derive(Clone, Default)]
pub(super) struct LeaseDeadline(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// This is a time since boot. Once it has passed, only a new grant moves it.
    safe_until: Duration,
    /// Why the last renewal failed.
    failure: Option<String>,
    is_cancelled: bool,
}

impl LeaseDeadline {
    pub(super) fn begin(&self, safe_until: Duration) {
        *self.state() = State { safe_until, ..State::default() };
    }

    /// Records a renewal. One whose reply comes too late counts for nothing, since another run may have
    /// been admitted before it.
    pub(super) fn extend(&self, safe_until: Duration) {
        let mut state = self.state();
        if since_boot() < state.safe_until {
            (state.safe_until, state.failure) = (safe_until, None);
        }
    }

    pub(super) fn record_failure(&self, cause: String) {
        self.state().failure = Some(cause);
    }

    /// Ends the lease now, because the server no longer has the ticket.
    pub(super) fn expire(&self) {
        let mut state = self.state();
        if since_boot() < state.safe_until {
            state.safe_until = since_boot();
            state.failure = Some("the team's server has no record of it any more".to_owned());
        }
    }

    /// Returns `true` the first time that it is called for a grant.
    pub(super) fn mark_cancelled(&self) -> bool {
        !std::mem::replace(&mut self.state().is_cancelled, true)
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.state().is_cancelled
    }

    /// If the lease is lost, returns how long ago that happened, and why.
    pub(super) fn loss(&self) -> Option<(Duration, String)> {
        let state = self.state();
        let default_cause =
            || "its lease ran out, as it does while the machine sleeps or the server is silent".to_owned();
        Some((
            since_boot().checked_sub(state.safe_until)?,
            state.failure.clone().unwrap_or_else(default_cause),
        ))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
