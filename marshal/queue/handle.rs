use std::path::Path;
use std::time::Duration;

use super::Error;
use crate::sys::lock::Lock;
use crate::sys::{StateError, StateFolder};

/// A handle on a state folder. It holds nothing by itself.
#[derive(Debug, Clone)]
pub struct Queue {
    folder: StateFolder,
}

impl Queue {
    /// The queue that the command line uses: `$MARSHAL_DIR`, else `marshal` in the XDG state folder.
    pub fn open() -> Result<Self, Error> {
        Ok(Self { folder: StateFolder::from_environment()? })
    }

    /// The queue in `folder`, which is made when first needed.
    pub fn at(folder: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self { folder: StateFolder::at(folder.as_ref())? })
    }

    /// The state folder.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn folder(&self) -> &StateFolder {
        &self.folder
    }

    /// The lock around read, decide and rename.
    pub(super) fn lock(&self, timeout: Duration) -> Result<Lock, StateError> {
        Lock::take(&self.folder, "lock", timeout)
    }
}
