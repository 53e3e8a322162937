//! The `status` command. `query` gathers the reply, with parts from `resources`, `team` and `usage`. `runs` lists
//! each run of a reply once, and `page` turns the reply into text. `top` shows the same reply.

mod command;
mod orphan;
mod page;
mod query;
mod resource_lines;
mod resources;
mod runs;
mod team;
mod usage;

pub(super) use command::StatusArgs;
pub(super) use query::{StatusQuery, StatusReply};
pub(super) use resource_lines::resource_lines;
pub(super) use runs::{RunState, RunStatus, summary};
