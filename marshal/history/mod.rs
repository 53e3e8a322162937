//! Past runs, and the estimates that are made from them.

pub(crate) mod crates;
mod forecast;
pub(crate) mod past_runs;
pub(crate) mod store;
pub(crate) mod totals;

pub(crate) use forecast::Forecast;
