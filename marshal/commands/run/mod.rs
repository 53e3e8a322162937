//! The `run` command, and `why`, which asks what a run would wait for.

mod as_job;
mod command;
mod dry_run;
mod foreground;
mod need_flags;
mod report;
mod watch;
mod why;

pub(super) use command::RunArgs;
pub(super) use foreground::{run_in_foreground, watch_clean_up};
pub(super) use why::WhyArgs;
