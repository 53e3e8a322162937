//! Detached jobs, their logs, the history of runs, and what is learned from it.

pub(crate) mod crates;
pub(crate) mod experience;
mod forecast;
pub(crate) mod history;
mod job;
pub(crate) mod log;
pub(crate) mod results;
pub(crate) mod stamps;
mod store;
pub(crate) mod totals;
pub(crate) mod upkeep;

pub(crate) use forecast::Forecast;
pub(crate) use job::{Activity, Description, Phase, Progress, State, StoredJob};
pub(crate) use store::{JobStore, OpenJob, id_of};
