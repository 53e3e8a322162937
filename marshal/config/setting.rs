//! Values that remember which file set them.

use std::rc::Rc;

use crate::model::Source;

/// Who set a key.
#[derive(Debug, Clone)]
pub(crate) enum Origin {
    BuiltIn,
    File(Rc<Source>),
}

#[derive(Debug, Clone)]
pub(super) struct Setting<T> {
    pub(super) value: T,
    pub(super) origin: Origin,
}

/// The `cpus` key, if a file sets it.
pub(crate) struct Cpus(pub(super) Option<Setting<u32>>);

impl Origin {
    pub(crate) fn file(&self) -> Option<&std::path::Path> {
        match self {
            Self::BuiltIn => None,
            Self::File(source) => Some(&source.path),
        }
    }
}

impl Cpus {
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
