//! Durable records: detached jobs, their logs, and the history of runs.

mod ending;
pub(crate) mod history;
pub(crate) mod log;
mod record;
mod store;
pub(crate) mod totals;
pub(crate) mod upkeep;

pub(crate) use ending::{Ending, Outcome, exit};
pub(crate) use record::{Activity, Description, Job, Phase, Progress, State, Status};
pub(crate) use store::{Jobs, OpenJob};
