//! Reads and writes `gates/`, which has one file for each resource that has been closed.

use std::io;

use crate::model::{ClosedGate, Extensible, Resource};
use crate::sys::StateEntry;
use crate::sys::record::{self, Record};
use crate::sys::{StateError, StateFolder, StatePath, Survives};

impl Record for ClosedGate {
    const VERSION: u64 = 1;
}

/// Reads the resource's gate, if it has one. The gate may have expired.
pub(crate) fn read(
    folder: &StateFolder,
    resource: &Resource,
) -> Result<Option<Extensible<ClosedGate>>, StateError> {
    record::read_for_rewrite(folder, &path(folder, resource))
}

/// Reads every gate, including expired ones. A gate that cannot be read does not hide the others.
pub(crate) fn read_all(folder: &StateFolder) -> Result<Vec<Result<ClosedGate, StateError>>, StateError> {
    let mut names = folder.list(StateEntry::Gates)?;
    names.retain(|name| name.as_encoded_bytes().ends_with(b".json"));
    let read = |name| record::read(folder, &folder.join(StateEntry::Gates).join(name)).transpose();
    Ok(names.into_iter().filter_map(read).collect())
}

pub(crate) fn write(folder: &StateFolder, gate: &Extensible<ClosedGate>) -> Result<(), StateError> {
    record::replace(&path(folder, &gate.resource), gate, Survives::PowerCut)
        .map_err(|cause| folder.error(cause))
}

pub(crate) fn remove(folder: &StateFolder, resource: &Resource) -> Result<(), StateError> {
    match path(folder, resource).remove() {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(folder.error(error)),
        _ => Ok(()),
    }
}

fn path(folder: &StateFolder, resource: &Resource) -> StatePath {
    folder.join(StateEntry::Gates).join(format!("{}.json", resource.digest().simple()))
}
