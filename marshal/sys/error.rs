//! The error type of the state folder.

use std::io;
use std::path::PathBuf;

/// Why something in the state folder cannot be used. `queue::Error` has the message for each case.
#[derive(Debug)]
pub(crate) enum StateError {
    Folder { folder: PathBuf, cause: io::Error },
    Damaged { path: PathBuf, cause: String },
    Newer { path: PathBuf, version: u64 },
    LockStuck(PathBuf),
    NoHome,
}
