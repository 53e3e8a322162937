//! Giving a file its very bytes back, since an editor of JSON or TOML moves things around.
//!
//! Only what the edit took away is kept. The rest may be keys and tokens.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::model::Digest;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Reversal {
    edited: Digest,
    /// What the original is made of.
    pieces: Vec<OriginalPiece>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum OriginalPiece {
    Kept(Range<usize>),
    Lost(Vec<u8>),
}

impl Reversal {
    pub(super) fn of(original: &[u8], edited: &[u8]) -> Self {
        let steps = capture_diff_slices(Algorithm::Myers, original, edited);
        let pieces = steps.iter().map(|step| match step.as_tag_tuple() {
            (DiffTag::Equal, _, kept) => OriginalPiece::Kept(kept),
            (_, lost, _) => OriginalPiece::Lost(original[lost].to_owned()),
        });
        Self { edited: Digest::of([edited]), pieces: pieces.collect() }
    }

    /// None if anyone has changed the file since.
    pub(super) fn original(&self, now: &[u8]) -> Option<Vec<u8>> {
        let pieces = self.pieces.iter().map(|piece| match piece {
            OriginalPiece::Kept(range) => now.get(range.clone()),
            OriginalPiece::Lost(bytes) => Some(bytes.as_slice()),
        });
        (Digest::of([now]) == self.edited)
            .then(|| pieces.collect::<Option<Vec<_>>>())?
            .map(|all| all.concat())
    }
}
