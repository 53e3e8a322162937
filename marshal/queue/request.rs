use std::collections::BTreeSet;
use std::time::Duration;

use uuid::Uuid;

use super::Error;
use crate::model::{MEMORY, Moment, Need, TicketId, UsageEstimate};
use crate::policy;
use crate::sys::process_info::ANCESTORS_VARIABLE;

const LONGEST_LABEL: usize = 1000;

/// What to wait for, under which name, and for how long.
#[derive(Debug, Clone)]
pub struct Request {
    pub(super) label: String,
    pub(super) names: Vec<String>,
    pub(super) needs: Vec<Need>,
    pub(super) priority: i32,
    pub(super) timeout: Option<Duration>,
    pub(super) ancestors: Vec<TicketId>,
    pub(super) job: Option<Uuid>,
    pub(super) awaited_by: Vec<TicketId>,
    pub(super) outlook: Option<UsageEstimate>,
    /// It stands in line as if it had arrived then.
    pub(super) since: Option<Moment>,
    /// The tickets of the steps that it cleans up after, nearest first. None if it is no clean-up.
    pub(super) owners: Option<Vec<TicketId>>,
}

impl Request {
    /// A request that `status` shows as `label`. It needs nothing yet, and has no time-out.
    ///
    /// Made inside a marshal step, it is nested: it borrows what the step holds.
    pub fn new(label: impl Into<String>) -> Self {
        Self {
            label: label.into().chars().take(LONGEST_LABEL).collect(),
            names: Vec::new(),
            needs: Vec::new(),
            priority: 0,
            timeout: None,
            ancestors: inherited_ancestors(),
            job: None,
            awaited_by: Vec::new(),
            outlook: None,
            since: None,
            owners: None,
        }
    }

    /// Adds a need. All are granted at once, or none.
    #[must_use]
    pub fn need(mut self, need: Need) -> Self {
        if !self.needs.contains(&need) {
            self.needs.push(need);
        }
        self
    }

    /// Sets the priority. Each point is worth a minute of waiting.
    #[must_use]
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Sets the longest wait.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    pub(crate) fn for_job(self, job: Uuid, inside: &[TicketId]) -> Self {
        Self { job: Some(job), ancestors: inside.to_vec(), ..self }
    }

    pub(crate) fn known_as<'a>(self, names: impl Iterator<Item = &'a String>) -> Self {
        Self { names: Vec::from_iter(BTreeSet::from_iter(names.cloned())), ..self }
    }

    pub(crate) fn since(self, since: Moment) -> Self {
        Self { since: Some(since), ..self }
    }

    pub(crate) fn awaited_by(mut self, holders: impl Iterator<Item = TicketId>) -> Self {
        self.awaited_by.extend(holders);
        self
    }

    /// Makes it nested in its `owners`, so that it borrows what they hold.
    pub(crate) fn cleaning_up_after(self, owners: Vec<TicketId>) -> Self {
        Self { owners: Some(owners), ..self }
    }

    pub(crate) fn with_outlook(self, outlook: UsageEstimate) -> Self {
        Self { outlook: Some(outlook), ..self }
    }

    /// Makes its need of `memory` this much, as far as that can ever fit.
    pub(crate) fn with_memory(mut self, bytes: u64) -> Self {
        for need in self.needs.iter_mut().filter(|need| need.name() == MEMORY) {
            need.demand.units = bytes.min(need.limits.capacity.unwrap_or(u64::MAX)).max(1);
        }
        self
    }

    /// The needs that a state folder decides on, and those that the team's server does.
    pub(crate) fn sides(&self) -> (Vec<Need>, Vec<Need>) {
        self.needs.iter().cloned().partition(|need| !need.resource.is_the_teams())
    }

    pub(crate) fn longest_wait(&self) -> Option<Duration> {
        self.timeout
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        policy::check_needs(&self.needs).map_err(Error::Invalid)
    }
}

/// The tickets of the runs that this process is inside, nearest first. Some may have ended.
pub(crate) fn inherited_ancestors() -> Vec<TicketId> {
    let listed = std::env::var(ANCESTORS_VARIABLE).unwrap_or_default();
    listed.split(',').filter_map(|id| id.parse().ok()).collect()
}
