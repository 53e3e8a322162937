//! Opens a queue. The other files of this folder add methods to `Queue`.

use std::path::Path;
use std::time::Duration;

use super::Error;
use crate::sys::StateEntry;
use crate::sys::lock::Lock;
use crate::sys::{StateError, StateFolder};

/// A handle to the queue in one state folder. The handle itself holds no resource.
#[derive(Debug, Clone)]
pub struct Queue {
    folder: StateFolder,
}

impl Queue {
    /// Opens the queue that the command line uses: `$MARSHAL_DIR`, or else `marshal` in the XDG state
    /// folder.
    pub fn open() -> Result<Self, Error> {
        Ok(Self { folder: StateFolder::from_environment()? })
    }

    /// Opens the queue in `folder`, which is created when it is first needed.
    pub fn at(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self { folder: StateFolder::at(folder.as_ref())? })
    }

    /// Returns the path of the state folder.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn folder(&self) -> &StateFolder {
        &self.folder
    }

    /// Takes the queue's lock. It makes reading the queue, deciding and taking a grant one atomic step.
    pub(super) fn lock(&self, timeout: Duration) -> Result<Lock, StateError> {
        Lock::take(&self.folder, &self.folder.join(StateEntry::QueueLock), timeout)
    }
}
