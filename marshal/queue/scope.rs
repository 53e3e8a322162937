//! Finding the place that a scope leads to.

use std::path::{Path, PathBuf};

use super::Error;
use crate::model::{AnyScope, Need, Resource, Scope};
use crate::sys::{cargo, git};

impl Need {
    /// Shares the resource only with those in the same `scope` as `folder`.
    pub fn scope(self, scope: Scope, folder: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = folder.as_ref();
        let resource = placed(self.name(), scope, folder, place_of(scope, folder))?;
        Ok(Self { resource, ..self })
    }
}

/// The folder that all who share the scope with `folder` arrive at. Outside git, that is itself.
pub(crate) fn place_of(scope: Scope, folder: &Path) -> Result<Option<PathBuf>, String> {
    let real_folder = || folder.canonicalize().map_err(|error| error.to_string());
    Ok(Some(match scope {
        Scope::Machine => return Ok(None),
        Scope::Checkout => {
            let folder = real_folder()?;
            git::worktree_root(&folder).unwrap_or(&folder).to_owned()
        }
        Scope::Repo => {
            let folder = real_folder()?;
            git::worktree_root(&folder).map(git::common_folder).unwrap_or(folder)
        }
        Scope::TargetDir => {
            cargo::build_folder(&cargo::read_metadata(&mut cargo::metadata_command(folder, &[]))?)
        }
    }))
}

/// The resource `name` at the place that was sought from `folder`.
pub(crate) fn placed(
    name: &str,
    scope: Scope,
    folder: &Path,
    place: Result<Option<PathBuf>, String>,
) -> Result<Resource, Error> {
    let name = name.to_owned();
    match place {
        Ok(place) => {
            let place = place.map(|place| place.to_string_lossy().into_owned());
            Ok(Resource { name, scope: AnyScope::Known(scope), place })
        }
        Err(cause) => Err(Error::Scope { resource: name, folder: folder.into(), cause }),
    }
}
