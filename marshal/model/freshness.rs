//! The values by which a step is compared with its last run, to tell whether it is up to date.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The first 128 bits of a BLAKE3 hash.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Digest(Uuid);

/// Hashes of everything that tells a step what to do, apart from its files.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub(crate) definition: Digest,
    pub(crate) arguments: Digest,
    pub(crate) variables: BTreeMap<String, Digest>,
    /// Its programs, its toolchain, and the files that configure those.
    #[serde(default)]
    pub(crate) tools: BTreeMap<String, Digest>,
    /// The last run of each earlier step that has no outputs to show what it did.
    #[serde(default)]
    pub(crate) earlier_runs: BTreeMap<String, Uuid>,
}

/// A run that passed: its recipe, and hashes of its files as it left them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Success {
    pub(crate) recipe: Recipe,
    pub(crate) sources: Digest,
    pub(crate) outputs: Digest,
}

/// The record of a step's last run in one checkout.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// The last run's result, or `None` from the moment that a run starts until it has passed.
    pub(crate) success: Option<Success>,
    /// A random id of the run that wrote the stamp. It lets a run see that another has started since.
    pub(crate) writer: Uuid,
    /// A hash of the step's `outputs` globs, if it has been seen that they match only what the step generates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) generates: Option<Digest>,
}

/// Why a step is not up to date.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Staleness {
    /// The user asked for the step to run regardless.
    Forced,
    NeverRan,
    /// The last run failed, was interrupted, is still going, or had its sources changed while it ran.
    LastRunUnproven,
    /// The step's definition has changed.
    Definition,
    /// The step's arguments have changed.
    Arguments,
    /// The value of this variable has changed.
    Variable(String),
    /// This program, toolchain or file of settings has changed.
    Tool(String),
    /// This earlier step has run since, or will, and has no outputs that would show what it changed.
    EarlierStep(String),
    /// The step uses this `MARSHAL_SLOT_*` variable, whose value is not known until the step has its lane.
    SlotUnknown(String),
    /// Another run of the step in this checkout may have written its outputs.
    Overlapped,
    /// Sources or outputs have changed. The list names the files, as far as they are known.
    Files(FileRole, Vec<FileChange>),
    /// This glob of the step's sources matches no file.
    NoMatch(String),
    /// Something that the check needs could not be read.
    Unreadable(String),
}

/// Whether a step reads a file or writes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileRole {
    Source,
    Output,
}

/// How the file at a path differs from the last run.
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
    /// Hashes a list of parts. Each part's length is hashed too, so the same bytes split differently give a
    /// different digest.
    pub(crate) fn from_parts<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        // Hashing one long buffer is several times faster than hashing many short ones.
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
