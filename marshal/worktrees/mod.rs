//! The worktrees that marshal has seen: where each is now, its name and its ports, and the runs that it has left behind.
//!
//! Outside git, a project's folder counts as a worktree. `registry` keeps a record of each one, and `location`
//! tells whether it has been moved or removed.

mod folder_id;
mod listeners;
mod location;
pub(crate) mod marker;
mod name;
pub(crate) mod orphans;
mod ports;
mod registry;
mod search;
mod stored_path;
mod survey;
pub(crate) mod trust;
mod variables;

pub(crate) use listeners::Listener;
pub(crate) use location::Whereabouts;
pub(crate) use ports::{Port, PortRange};
pub(crate) use registry::{Access, Registry, Worktree};
pub(crate) use survey::{KnownWorktree, Selection, forget_gone, survey};
pub(crate) use variables::{PORT_PREFIX, WorktreeVariables, port_variable};
