use std::time::Duration;

use uuid::Uuid;

use super::name::TicketId;
use super::need::MOST_NEEDS;
use super::{Error, Need};

/// The tickets of the runs that a command is inside, nearest first.
pub(crate) const ANCESTORS_VARIABLE: &str = "MARSHAL_TICKETS";

const LONGEST_LABEL: usize = 1000;
const LONGEST_NAME: usize = 4096;

/// What to wait for, under which name, and for how long.
#[derive(Debug, Clone)]
pub struct Request {
    pub(super) label: String,
    pub(super) needs: Vec<Need>,
    pub(super) priority: i32,
    pub(super) timeout: Option<Duration>,
    pub(super) ancestors: Vec<TicketId>,
    pub(super) job: Option<Uuid>,
}

impl Request {
    /// A request that `status` shows as `label`. It needs nothing yet, and has no time-out.
    ///
    /// Made inside a marshal step, it is nested: it borrows what the step holds.
    pub fn new(label: impl Into<String>) -> Self {
        let inherited = std::env::var(ANCESTORS_VARIABLE).unwrap_or_default();
        Self {
            label: label.into().chars().take(LONGEST_LABEL).collect(),
            needs: Vec::new(),
            priority: 0,
            timeout: None,
            ancestors: inherited.split(',').filter_map(|id| id.parse().ok()).collect(),
            job: None,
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

    pub(crate) fn for_job(self, job: Option<Uuid>) -> Self {
        Self { job, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.needs.len() > MOST_NEEDS {
            return Err(Error::Invalid(format!("a run may have at most {MOST_NEEDS} needs")));
        }
        for (index, need) in self.needs.iter().enumerate() {
            if need.name().len() > LONGEST_NAME {
                return Err(Error::Invalid(format!("a resource's name may be at most {LONGEST_NAME} bytes")));
            }
            need.check()?;
            if self.needs[..index].iter().any(|earlier| earlier.name() == need.name()) {
                return Err(Error::Invalid(format!("`{}` is needed twice, in different ways", need.name())));
            }
        }
        Ok(())
    }
}
