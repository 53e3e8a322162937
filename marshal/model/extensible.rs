//! Preserves the JSON fields that this release does not know, when it rewrites a record.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A `T`, together with any fields that a later release has added to its JSON object.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Extensible<T> {
    #[serde(flatten)]
    pub(crate) known: T,
    #[serde(flatten)]
    pub(crate) unknown: Map<String, Value>,
}

impl<T> Extensible<T> {
    /// Wraps `known`, and gives it the unknown fields of the `stored` record that it replaces.
    pub(crate) fn replacing(stored: Option<Self>, known: T) -> Self {
        Self { known, unknown: stored.map(|stored| stored.unknown).unwrap_or_default() }
    }
}

impl<T> From<T> for Extensible<T> {
    fn from(known: T) -> Self {
        Self { known, unknown: Map::new() }
    }
}

impl<T> Deref for Extensible<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.known
    }
}

impl<T> DerefMut for Extensible<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.known
    }
}
