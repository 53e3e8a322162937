//! A path that can be stored as JSON even if it is not UTF-8.

use std::ffi::OsString;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Encoded", into = "Encoded")]
pub(crate) struct StoredPath(pub(super) PathBuf);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Encoded {
    Text(String),
    Bytes(OsString),
}

impl Deref for StoredPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl From<Encoded> for StoredPath {
    fn from(encoded: Encoded) -> Self {
        match encoded {
            Encoded::Text(text) => Self(text.into()),
            Encoded::Bytes(bytes) => Self(bytes.into()),
        }
    }
}

impl From<StoredPath> for Encoded {
    fn from(StoredPath(path): StoredPath) -> Self {
        path.into_os_string().into_string().map_or_else(Self::Bytes, Self::Text)
    }
}
