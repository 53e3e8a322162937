use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A JSON object that is read and written back, with the fields that a later release has added.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Extensible<T> {
    #[serde(flatten)]
    pub(crate) known: T,
    #[serde(flatten)]
    pub(crate) unknown: Map<String, Value>,
}

impl<T> Extensible<T> {
    /// `known`, with the unknown fields of the record that it replaces.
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
