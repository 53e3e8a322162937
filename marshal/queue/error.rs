//! The errors of the public queue.

use std::io;
use std::path::PathBuf;

use crate::model::Blocked;
use crate::policy::MAX_TICKETS;
use crate::sys::StateError;

/// Why the queue gave no slot.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request could not be granted within its time-out, or could never be.
    #[error("did not get its turn on `{}`: {}", .0.resource(), .0.kind())]
    Refused(Box<Blocked>),
    /// `cargo marshal cancel` ended the wait.
    #[error("cancelled while waiting")]
    Cancelled,
    /// The request itself is invalid, as when a need can never fit.
    #[error("{0}")]
    Invalid(String),
    /// The queue holds as many tickets as it may.
    #[error("the queue is full: it has {} runs", MAX_TICKETS)]
    Full,
    /// Something removed the ticket while the request was waiting.
    #[error("the run's record `{}` vanished while it waited", .0.display())]
    Vanished(PathBuf),
    /// Neither `MARSHAL_DIR` nor a home folder says where the state belongs.
    #[error("cannot find a home folder to keep the queue in")]
    NoHome,
    /// The state folder cannot be read or written.
    #[error("cannot use the state folder `{}`: {cause}", folder.display())]
    #[non_exhaustive]
    Folder {
        /// The state folder.
        folder: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A stored file does not parse.
    #[error("`{}` is damaged: {cause}", path.display())]
    #[non_exhaustive]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// A later release wrote the file.
    #[error("`{}` has format version {version}, from a newer cargo marshal than this one", path.display())]
    #[non_exhaustive]
    Newer {
        /// The file.
        path: PathBuf,
        /// Its format's version.
        version: u64,
    },
    /// The folder that a scope refers to could not be found.
    #[error("cannot tell who shares `{resource}` in `{}`: {cause}", folder.display())]
    #[non_exhaustive]
    Scope {
        /// The resource's name.
        resource: String,
        /// The folder from which the search started.
        folder: PathBuf,
        /// What went wrong.
        cause: String,
    },
    /// A stopped process has had the queue's lock for too long.
    #[error("the queue's lock `{}` is held by a process that is stopped or stuck", .0.display())]
    LockStuck(PathBuf),
}

impl From<StateError> for Error {
    fn from(error: StateError) -> Self {
        match error {
            StateError::Folder { folder, cause } => Self::Folder { folder, cause },
            StateError::Damaged { path, cause } => Self::Damaged { path, cause },
            StateError::Newer { path, version } => Self::Newer { path, version },
            StateError::LockStuck(path) => Self::LockStuck(path),
            StateError::NoHome => Self::NoHome,
        }
    }
}
