//! Restores an edited file byte for byte. Removing the added settings would not, because the JSON and TOML
//! editors move things around.
//!
//! Only the bytes that the edit removed are stored, because the rest of the file may hold keys and tokens.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::model::Digest;

/// A diff from the edited file back to the original.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ReverseDiff {
    /// The hash of the edited file.
    edited: Digest,
    /// The pieces that make up the original, in order.
    pieces: Vec<OriginalPiece>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum OriginalPiece {
    /// Bytes that are still in the edited file, at this range.
    Kept(Range<usize>),
    /// Bytes that the edit removed.
    Lost(Vec<u8>),
}

impl ReverseDiff {
    pub(super) fn new(original: &[u8], edited: &[u8]) -> Self {
        let operations = capture_diff_slices(Algorithm::Myers, original, edited);
        let pieces = operations.iter().map(|operation| match operation.as_tag_tuple() {
            (DiffTag::Equal, _, kept) => OriginalPiece::Kept(kept),
            (_, lost, _) => OriginalPiece::Lost(original[lost].to_owned()),
        });
        Self { edited: Digest::from_parts([edited]), pieces: pieces.collect() }
    }

    /// Returns the original, or `None` if anyone has changed the file since the edit.
    pub(super) fn restore(&self, current: &[u8]) -> Option<Vec<u8>> {
        if Digest::from_parts([current]) != self.edited {
            return None;
        }
        let mut original = Vec::new();
        for piece in &self.pieces {
            original.extend_from_slice(match piece {
                OriginalPiece::Kept(range) => current.get(range.clone())?,
                OriginalPiece::Lost(bytes) => bytes,
            });
        }
        Some(original)
    }
}
