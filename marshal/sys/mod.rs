//! Locks, clocks, atomic files and versioned records, and what differs between systems.

pub(crate) mod agent;
#[cfg(feature = "cli")]
pub(crate) mod at_start;
mod backoff;
pub(crate) mod cargo;
mod clock;
#[cfg(feature = "cli")]
pub(crate) mod debug_log;
mod error;
pub(crate) mod fail_point;
pub(crate) mod files;
mod folder;
pub(crate) mod git;
mod jj;
pub(crate) mod lineage;
pub(crate) mod lock;
mod path_file;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
pub(crate) mod platform;
#[cfg(target_os = "linux")]
mod proc_folder;
pub(crate) mod process_info;
pub(crate) mod record;
mod state_entry;
mod state_path;
#[cfg(feature = "cli")]
pub(crate) mod stdio;
pub(crate) mod wake_pipe;

pub(crate) use backoff::Backoff;
pub(crate) use clock::{TimeLimit, since_boot};
pub(crate) use error::StateError;
pub(crate) use folder::{FOLDER_VARIABLE, StateFolder};
pub(crate) use state_entry::{EntryKind, FileUse, StateEntry};
pub(crate) use state_path::{StatePath, Survives};
