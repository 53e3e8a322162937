//! From `marshal.toml`, cargo, npm and git to a checked plan of steps.

pub(crate) mod build_folder;
pub(crate) mod cargo;
pub(crate) mod cargo_build;
mod cargo_config;
mod config;
mod document;
mod dotenv;
pub(crate) mod endless;
mod expanded;
mod file;
pub(crate) mod git_files;
pub(crate) mod globs;
mod graph;
mod keys;
mod layout;
pub(crate) mod lock_file;
mod maker;
mod needs;
pub(crate) mod npm;
mod plan;
mod planner;
mod readiness;
mod resource;
pub(crate) mod schema;
mod script;
mod script_call;
mod served;
mod service;
mod setting;
mod shared_target;
mod shim_rules;
mod side_by_side;
mod step;
mod team;
mod template;
pub(crate) mod toolchain;
mod tracking;
mod typed;
pub(crate) mod value;
mod variables;
mod warm_start;
mod words;

pub(crate) use config::{Config, NO_PROJECT, Project, checkout_of, team_server, user_file_path};
pub(crate) use expanded::{Expanded, Slots};
pub(crate) use file::{FILE_NAME, MOST_CPUS};
pub(crate) use plan::{
    CALLED_FROM_VARIABLE, CargoRun, Invocation, Jobserver, Links, Measured, OnFailure, Paced, Plan, Probe,
    Service, Step, Tracked, WarmStart, command_line,
};
pub(crate) use planner::{Overrides, Planner};
pub(crate) use readiness::explain_spawn_failure;
pub(crate) use resource::{DeclaredResource, ResourceKey};
pub(crate) use setting::Origin;
pub(crate) use shared_target::SharedTarget;
pub(crate) use step::{Action, DeclaredStep};
pub(crate) use typed::{Shimmed, Typed};
pub(crate) use warm_start::DeclaredWarmStart;
