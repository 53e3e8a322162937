//! Turns `marshal.toml` and the user's own file into typed config.

mod document;
pub(crate) mod dotenv;
mod file;
pub(crate) mod graph;
mod keys;
mod load;
pub(crate) mod resource;
pub(crate) mod schema;
pub(crate) mod service;
mod setting;
pub(crate) mod shim_rules;
mod step;
mod team;
mod template;
pub(crate) mod tracking;
pub(crate) mod value;
pub(crate) mod variables;
mod warm_start;
mod words;

pub(crate) use file::{FILE_NAME, MOST_CPUS};
pub(crate) use load::{Config, NO_PROJECT, Project, checkout_of, team_server, user_file_path};
pub(crate) use resource::{DeclaredResource, ResourceKey};
pub(crate) use service::{Probe, Service};
pub(crate) use setting::Origin;
pub(crate) use step::{Action, DeclaredStep};
pub(crate) use warm_start::DeclaredWarmStart;
