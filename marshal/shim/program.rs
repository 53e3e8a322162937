//! The programs that have a shim.

use std::ffi::OsStr;
use std::path::Path;

use crate::tools::npm::package::Manager;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ShimProgram {
    Cargo,
    Manager(Manager),
}

impl ShimProgram {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        std::iter::once(Self::Cargo).chain(Manager::ALL.into_iter().rev().map(Self::Manager))
    }

    /// Returns the program that `path` is named after.
    pub(crate) fn from_path(path: &OsStr) -> Option<Self> {
        Self::all().find(|program| Path::new(path).ends_with(program.name()))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cargo => "cargo",
            Self::Manager(manager) => manager.program(),
        }
    }
}
