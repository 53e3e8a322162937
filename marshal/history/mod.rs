//! Past runs, and the estimates that are made from them.

pub(crate) mod crates;
mod day_files;
mod forecast;
pub(crate) mod past_runs;
pub(crate) mod savings;
pub(crate) mod store;
pub(crate) mod totals;

pub(crate) use forecast::Forecast;
