//! The command line. Each command has one file or folder, which holds its arguments, its work, its typed
//! reply and the text of that reply. `entry` is where the process starts.
//!
//! A reply is also the command's JSON, so its field names and their meanings are promised to programs. A
//! field that only the text shows is marked `serde(skip)`.
//!
//! A doc comment on a clap type, or on one of its fields, is help text.

mod args;
mod cache;
mod candidates;
mod complete;
mod completions;
mod confirm;
mod context;
mod control;
mod dispatch;
mod doctor;
mod entry;
mod fields;
mod flags;
mod help;
mod history;
mod jobs;
mod lookup;
mod manual;
mod pick;
mod project;
mod resource;
mod run;
mod setup;
mod shim;
mod shim_call;
mod status;
mod team;
mod top;
mod worktrees;

pub use entry::main;
