//! JSON records that carry their format's version.

use std::io::{self, Read};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{StateError, StateFolder, StatePath, Survives};
use crate::model::Extensible;

/// A larger file is cut off at this size, and so reads as damaged.
const MAX_BYTES: u64 = 64 << 20;

/// A stored format.
pub(crate) trait Record: Serialize + DeserializeOwned {
    /// The version that this release writes, and the newest that it reads. Raise it only for a
    /// change that an older release would misread, since that release then refuses the record.
    const VERSION: u64;
}

impl<T: Record> Record for Extensible<T> {
    const VERSION: u64 = T::VERSION;
}

#[derive(Deserialize)]
struct VersionOnly {
    version: u64,
}

#[derive(Serialize)]
struct WithVersion<'a, T> {
    version: u64,
    #[serde(flatten)]
    record: &'a T,
}

/// Encodes a record as one line of JSON, with its version and its newline.
pub(crate) fn encode<T: Record>(record: &T) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&WithVersion { version: T::VERSION, record })?;
    line.push(b'\n');
    Ok(line)
}

/// Decodes a record, ignoring any fields that this release does not know. `path` is only for the error.
pub(crate) fn decode<T: Record>(bytes: &[u8], path: &Path) -> Result<T, StateError> {
    let damaged =
        |cause: serde_json::Error| StateError::Damaged { path: path.into(), cause: cause.to_string() };
    let VersionOnly { version } = serde_json::from_slice(bytes).map_err(damaged)?;
    if version > T::VERSION {
        return Err(StateError::Newer { path: path.into(), version });
    }
    serde_json::from_slice(bytes).map_err(damaged)
}

/// The record at `path`, or none if there is no such file.
pub(crate) fn read<T: Record>(folder: &StateFolder, path: &StatePath) -> Result<Option<T>, StateError> {
    let Some(file) = path.open_if_present().map_err(|cause| folder.error(cause))? else { return Ok(None) };
    let mut bytes = Vec::with_capacity(2048);
    file.take(MAX_BYTES).read_to_end(&mut bytes).map_err(|cause| folder.error(cause))?;
    decode(&bytes, path.shown()).map(Some)
}

/// Reads a record together with the fields that this release does not know, so that writing it back keeps
/// them.
pub(crate) fn read_for_rewrite<T: Record>(
    folder: &StateFolder,
    path: &StatePath,
) -> Result<Option<Extensible<T>>, StateError> {
    let mut found: Option<Extensible<T>> = read(folder, path)?;
    if let Some(record) = &mut found {
        // `encode` writes the version, which must not appear twice.
        record.unknown.shift_remove("version");
    }
    Ok(found)
}

pub(crate) fn replace(path: &StatePath, record: &impl Record, survives: Survives) -> io::Result<()> {
    path.replace(&encode(record)?, survives)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Serialize, Deserialize)]
    struct Format<const VERSION: u64> {
        count: u32,
    }

    impl<const VERSION: u64> Record for Format<VERSION> {
        const VERSION: u64 = VERSION;
    }

    #[test]
    fn each_format_writes_its_own_version_and_refuses_only_a_newer_one() {
        let (first, second) = (encode(&Format::<1> { count: 7 }), encode(&Format::<2> { count: 7 }));
        let (first, second, path) = (first.unwrap(), second.unwrap(), Path::new("a file"));
        assert_eq!(second, b"{\"version\":2,\"count\":7}\n");
        assert_eq!(decode::<Format<2>>(&first, path).unwrap().count, 7);
        assert!(matches!(decode::<Format<1>>(&second, path), Err(StateError::Newer { version: 2, .. })));
    }
}
