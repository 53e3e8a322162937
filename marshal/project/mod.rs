//! From `marshal.toml`, cargo, npm and git to a checked plan of steps.

pub(crate) mod cargo;
mod cargo_config;
mod config;
mod document;
mod file;
mod graph;
mod keys;
mod needs;
pub(crate) mod npm;
mod plan;
mod planner;
mod readiness;
mod resource;
pub(crate) mod schema;
mod script;
mod setting;
mod shared_target;
mod side_by_side;
mod step;
pub(crate) mod toolchain;
pub(crate) mod value;

pub(crate) use config::{Config, NO_PROJECT, Project};
pub(crate) use file::{FILE_NAME, MOST_CPUS};
pub(crate) use plan::{CargoRun, Invocation, Jobserver, Measured, Paced, Plan, Step, command_line};
pub(crate) use planner::{Overrides, Planner};
pub(crate) use readiness::explain_spawn_failure;
pub(crate) use resource::{DeclaredResource, ResourceKey};
pub(crate) use setting::Origin;
pub(crate) use shared_target::SharedTarget;
pub(crate) use step::{Action, DeclaredStep};
