//! What a step is compared by, to tell whether it is up to date.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The first 128 bits of a BLAKE3 hash.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Digest(Uuid);

/// What a step is told to do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub(crate) definition: Digest,
    pub(crate) arguments: Digest,
    pub(crate) variables: BTreeMap<String, Digest>,
}

/// A run that passed, with the content of its files as it left them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Success {
    pub(crate) recipe: Recipe,
    pub(crate) sources: Digest,
    pub(crate) outputs: Digest,
}

/// A step's last run in one checkout.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// None from the moment that a run starts until it has passed.
    pub(crate) success: Option<Success>,
    /// Tells a run whether another has begun since it did.
    pub(crate) writer: Uuid,
}

/// Why a step is not up to date.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Staleness {
    Forced,
    NeverRan,
    /// It failed or was interrupted, is still going, or had its sources changed under it.
    LastRunUnproven,
    Definition,
    Arguments,
    Variable(String),
    /// It names this `MARSHAL_SLOT_*` variable, and has no lane yet.
    SlotUnknown(String),
    /// Another run of it in this checkout may have written its outputs.
    Overlapped,
    /// With those that differ, as far as they are known.
    Files(FileRole, Vec<FileChange>),
    NoMatch(FileRole, String),
    Unreadable(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileRole {
    Source,
    Output,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum FileChange {
    Added(String),
    Edited(String),
    Removed(String),
}

impl FileChange {
    pub(crate) fn path(&self) -> &str {
        let (Self::Added(path) | Self::Edited(path) | Self::Removed(path)) = self;
        path
    }
}

impl Digest {
    /// Parts that are cut differently give another.
    pub(crate) fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        // One call on a long text is several times faster than many on short ones.
        let mut whole = Vec::new();
        for part in parts {
            whole.extend((part.len() as u64).to_le_bytes());
            whole.extend(part);
        }
        blake3::hash(&whole).into()
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(Uuid::from_bytes(std::array::from_fn(|index| hash.as_bytes()[index])))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.simple().fmt(out)
    }
}
