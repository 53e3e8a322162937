//! Turns the config and a command line into a plan: a graph of step instances.

mod concurrency;
mod layout;
mod needs;
mod planner;
mod preflight;
mod script_warnings;
mod service_dependents;
mod step_builder;
mod types;

pub(crate) use planner::{Overrides, Planner};
pub(crate) use preflight::explain_spawn_failure;
pub(crate) use types::{CargoRun, OnFailure, Paced, Plan, Step, WarmStart};
