//! Values that remember which file set them.

use std::sync::Arc;

use crate::model::Source;

/// Where the value of a key came from.
#[derive(Debug, Clone)]
pub(crate) enum Origin {
    BuiltIn,
    File(Arc<Source>),
}

/// The value of a key, with its origin.
#[derive(Debug, Clone)]
pub(super) struct Setting<T> {
    pub(super) value: T,
    pub(super) origin: Origin,
}

/// The `cpus` key, if a file sets it.
pub(crate) struct Cpus(pub(super) Option<Setting<u32>>);

impl Origin {
    /// Returns the path of the file, or `None` for a built-in value.
    pub(crate) fn file(&self) -> Option<&std::path::Path> {
        match self {
            Self::BuiltIn => None,
            Self::File(source) => Some(&source.path),
        }
    }
}

impl Cpus {
    /// Returns the number that a file sets, or else the number of CPUs that this process may run on.
    pub(crate) fn count(&self) -> u32 {
        match &self.0 {
            Some(setting) => setting.value,
            None => std::thread::available_parallelism().map_or(1, |count| count.get() as u32),
        }
    }

    pub(crate) fn origin(&self) -> &Origin {
        self.0.as_ref().map_or(&Origin::BuiltIn, |setting| &setting.origin)
    }
}
