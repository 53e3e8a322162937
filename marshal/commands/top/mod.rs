//! The `top` command: a full-screen view of the machine and its runs, with keys that act on a run.
//!
//! `command` has the event loop, which owns the terminal and waits for nothing but events. Other threads send it keys,
//! signals, the results of actions, and what `reader` has read. `dashboard` is the state that those events change, and
//! `screen` draws it.

mod command;
mod dashboard;
mod details;
mod details_pane;
mod dialog;
mod header;
mod load;
mod reader;
mod recent;
mod row;
mod run_list;
mod screen;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;

pub(super) use command::execute;
