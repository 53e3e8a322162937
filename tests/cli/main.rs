//! Black-box tests of the real binary, with real processes, cargo, make and npm.

#![allow(clippy::unwrap_used)]

mod support;

mod budgets;
mod cancel;
mod caught;
mod clean_up;
mod config;
#[cfg(debug_assertions)]
mod crashes;
mod differential;
mod docs;
mod durable;
#[cfg(target_os = "linux")]
mod every_format;
mod failures;
mod formats;
mod gates;
mod history;
mod jobs;
mod layout;
mod lending;
mod library;
mod limits;
mod liveness;
mod logs;
mod lost_output;
mod machine;
mod managers;
mod memory;
mod naming;
mod nesting;
mod pacing;
mod pick;
mod planted;
mod previews;
mod properties;
mod queue;
#[cfg(target_os = "linux")]
mod sandboxes;
mod scopes;
mod sequences;
mod services;
mod setup;
mod share;
mod shared_target;
mod shim;
mod signals;
mod state_folder;
mod steps;
mod tail;
#[cfg(feature = "team")]
mod team;
#[cfg(feature = "team")]
mod team_faults;
#[cfg(feature = "team")]
mod team_server;
mod terminal;
mod tools;
mod tree;
mod turns;
mod up_to_date;
mod variables;
mod warm_faults;
mod warm_start;
mod warm_waits;
mod wrappers;
mod wrapping;
