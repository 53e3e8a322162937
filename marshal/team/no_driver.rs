//! Stands in for `postgres/` in a build without the `team` feature.

use std::time::Duration;

use super::error::TeamError;

/// A connection that can never be opened.
pub(super) struct Connection(std::convert::Infallible);

impl Connection {
    pub(super) fn open(_: &str, _: Duration, _: impl Fn(&str) + Send + 'static) -> Result<Self, TeamError> {
        Err(TeamError::NotBuilt)
    }

    pub(super) fn server(&self) -> &str {
        match self.0 {}
    }

    pub(super) fn is_exposed(&self) -> bool {
        match self.0 {}
    }

    pub(super) fn query(
        &self,
        _: &'static str,
        _: &[&str],
        _: Duration,
    ) -> Result<Option<String>, TeamError> {
        match self.0 {}
    }

    pub(super) fn run_script(&self, _: &str, _: Duration) -> Result<(), TeamError> {
        match self.0 {}
    }
}
