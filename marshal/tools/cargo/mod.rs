//! Cargo's command line, config, lock file and build folder.

pub(crate) mod build;
pub(crate) mod build_folder;
pub(crate) mod command;
mod config;
pub(crate) mod lock_file;
pub(crate) mod shared_target;
pub(crate) mod toolchain;

pub(crate) use shared_target::SharedTarget;
