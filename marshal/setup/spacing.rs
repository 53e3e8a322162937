//! Giving a file its very bytes back, since an editor of JSON or TOML moves white space around.
//!
//! Only the white space is kept. The rest may be keys and tokens.

use serde::{Deserialize, Serialize};

use crate::model::Digest;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Spacing {
    original: Digest,
    edited: Digest,
    /// Each run of white space in the original, and where it began.
    runs: Vec<(usize, String)>,
}

impl Spacing {
    pub(super) fn of(original: &[u8], edited: &[u8]) -> Self {
        let (mut runs, mut start) = (Vec::new(), 0);
        for run in original.chunk_by(|one, next| one.is_ascii_whitespace() == next.is_ascii_whitespace()) {
            runs.extend(
                run.trim_ascii().is_empty().then(|| (start, String::from_utf8_lossy(run).into_owned())),
            );
            start += run.len();
        }
        Self { original: Digest::of([original]), edited: Digest::of([edited]), runs }
    }

    /// The original, from the text with the edit `undone`. None if anyone else has changed the file.
    pub(super) fn restore(&self, now: &[u8], undone: &[u8]) -> Option<Vec<u8>> {
        let (mut rest, mut whole) = (undone.iter().filter(|byte| !byte.is_ascii_whitespace()), Vec::new());
        for (start, run) in &self.runs {
            whole.extend(rest.by_ref().take(start.saturating_sub(whole.len())));
            whole.extend(run.bytes());
        }
        whole.extend(rest);
        (Digest::of([now]) == self.edited && Digest::of([whole.as_slice()]) == self.original).then_some(whole)
    }
}
