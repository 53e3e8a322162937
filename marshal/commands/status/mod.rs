//! The `status` command. `query` gathers the reply, with parts from `resources`, `team` and `usage`, and
//! `page` turns it into text.

mod command;
mod orphan;
mod page;
mod query;
mod resources;
mod team;
mod usage;

pub(super) use command::StatusArgs;
