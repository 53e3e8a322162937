//! Finding the state folder.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use super::{StateEntry, StateError, StatePath};

pub(crate) const FOLDER_VARIABLE: &str = "MARSHAL_DIR";

/// The folder that holds everything marshal stores.
#[derive(Debug, Clone)]
pub(crate) struct StateFolder {
    path: PathBuf,
    /// The folder is not the default one, so a command must be told where it is.
    is_chosen: bool,
}

impl StateFolder {
    pub(crate) fn from_environment() -> Result<Self, StateError> {
        if let Some(path) = std::env::var_os(FOLDER_VARIABLE).filter(|path| !path.is_empty()) {
            return Self::at(Path::new(&path));
        }
        let state = etcetera::base_strategy::Xdg::new().ok().and_then(|xdg| xdg.state_dir());
        Ok(Self { path: state.ok_or(StateError::NoHome)?.join("marshal"), is_chosen: false })
    }

    pub(crate) fn at(path: &Path) -> Result<Self, StateError> {
        let absolute =
            std::path::absolute(path).map_err(|cause| StateError::Folder { folder: path.into(), cause })?;
        Ok(Self { path: absolute, is_chosen: true })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn chosen_path(&self) -> Option<&Path> {
        self.is_chosen.then_some(&self.path)
    }

    pub(crate) fn root(&self) -> StatePath {
        StatePath::trusted(&self.path)
    }

    pub(crate) fn join(&self, entry: StateEntry) -> StatePath {
        self.root().join(entry.name())
    }

    pub(crate) fn error(&self, cause: impl Into<io::Error>) -> StateError {
        StateError::Folder { folder: self.path.clone(), cause: cause.into() }
    }

    /// The names in a subfolder. One that does not exist yet is empty.
    pub(crate) fn list(&self, subfolder: StateEntry) -> Result<Vec<OsString>, StateError> {
        self.join(subfolder).names().map_err(|cause| self.error(cause))
    }
}
