//! JSON records that carry their format's version.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Error;
use super::folder::{Folder, making_parent};

/// The version of every format that this release writes, and the newest that it reads.
const VERSION: u64 = 1;

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

#[derive(Serialize)]
struct Stamped<'a, T> {
    version: u64,
    #[serde(flatten)]
    record: &'a T,
}

/// Whether a write must survive a power cut, or only a crash of the process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Survives {
    Crash,
    PowerCut,
}

/// One line of JSON, with its newline.
pub(crate) fn encode(record: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&Stamped { version: VERSION, record })?;
    line.push(b'\n');
    Ok(line)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8], path: &Path) -> Result<T, Error> {
    let damaged = |cause: serde_json::Error| Error::Damaged { path: path.into(), cause: cause.to_string() };
    let Versioned { version } = serde_json::from_slice(bytes).map_err(damaged)?;
    if version > VERSION {
        return Err(Error::Newer { path: path.into(), version });
    }
    serde_json::from_slice(bytes).map_err(damaged)
}

/// The record at `path`, or none if there is no such file.
pub(crate) fn read<T: DeserializeOwned>(folder: &Folder, path: &Path) -> Result<Option<T>, Error> {
    match fs::read(path) {
        Ok(bytes) => decode(&bytes, path).map(Some),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(folder.error(error)),
    }
}

/// Readers see the old record or the new one, never a part.
pub(crate) fn replace(path: &Path, record: &impl Serialize, survives: Survives) -> io::Result<()> {
    let parent = path.parent().unwrap_or(path);
    let mut file = making_parent(path, |_| tempfile::NamedTempFile::new_in(parent))?;
    file.as_file_mut().write_all(&encode(record)?)?;
    if survives == Survives::PowerCut {
        file.as_file().sync_all()?;
    }
    file.persist(path)?;
    if survives == Survives::PowerCut {
        File::open(parent)?.sync_all()?;
    }
    Ok(())
}
