//! From `marshal.toml`, cargo, npm and git to a checked plan of steps.

pub(crate) mod cargo;
mod config;
mod document;
mod file;
mod graph;
mod keys;
pub(crate) mod npm;
mod plan;
mod planner;
mod readiness;
mod resource;
pub(crate) mod schema;
mod setting;
mod side_by_side;
mod step;
pub(crate) mod value;

pub(crate) use config::{Config, NO_PROJECT, Project};
pub(crate) use file::FILE_NAME;
pub(crate) use plan::{Invocation, Jobserver, Plan, Step, command_line};
pub(crate) use planner::{Overrides, Planner};
pub(crate) use readiness::explain_spawn_failure;
pub(crate) use resource::{DeclaredResource, MEMORY, ResourceKey};
pub(crate) use setting::Origin;
pub(crate) use step::{Action, DeclaredStep};
