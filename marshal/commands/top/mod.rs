//! The `top` command: a full-screen view of the machine and its runs, with keys that act on a run.
//!
//! `command` has the event loop, which owns the terminal and waits for nothing but events. Other threads send it keys,
//! signals, the results of actions, and what `reader` has read. `dashboard` is the state that those events change, and
//! `view` draws it.

mod command;
mod dashboard;
mod details;
mod load;
mod reader;
mod recent;
mod row;
mod terminal;
#[cfg(test)]
mod tests;
mod view;

pub(super) use command::execute;
