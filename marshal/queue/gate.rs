use std::fs;
use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Error;
use super::folder::Folder;
use super::need::Resource;
use super::stored::{self, Survives};

const FOLDER: &str = "gates";

/// A closed resource. Its end is on the wall clock, since it must outlast a reboot.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Gate {
    pub(crate) resource: Resource,
    pub(crate) since: Timestamp,
    pub(crate) until: Option<Timestamp>,
    pub(crate) reason: Option<String>,
}

impl Gate {
    pub(super) fn read(folder: &Folder, resource: &Resource) -> Result<Option<Self>, Error> {
        stored::read(folder, &path(folder, resource))
    }

    /// Every gate, past ones too. One that cannot be read does not hide the others.
    pub(super) fn read_all(folder: &Folder) -> Result<Vec<Result<Self, Error>>, Error> {
        let names =
            folder.list(FOLDER)?.into_iter().filter(|name| name.as_encoded_bytes().ends_with(b".json"));
        Ok(names
            .filter_map(|name| stored::read(folder, &folder.join(FOLDER).join(name)).transpose())
            .collect())
    }

    pub(super) fn write(&self, folder: &Folder) -> Result<(), Error> {
        stored::replace(&path(folder, &self.resource), self, Survives::PowerCut)
            .map_err(|cause| folder.error(cause))
    }

    pub(super) fn remove(folder: &Folder, resource: &Resource) -> Result<(), Error> {
        match fs::remove_file(path(folder, resource)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(folder.error(error)),
            _ => Ok(()),
        }
    }

    pub(super) fn is_closed(&self, now: Timestamp) -> bool {
        self.until.is_none_or(|until| until > now)
    }
}

fn path(folder: &Folder, resource: &Resource) -> PathBuf {
    folder.join(format!("{FOLDER}/{}.json", resource.digest().simple()))
}
