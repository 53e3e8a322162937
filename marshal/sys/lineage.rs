//! This process's ancestors.

use std::path::Path;

use nix::unistd::Pid;

use super::platform;

/// A reused pid could make a chain of parents a loop.
const MAX_GENERATIONS: usize = 256;

/// This process, its parent, and so on.
pub(crate) fn lineage() -> impl Iterator<Item = Pid> {
    let parent = |&pid: &Pid| Some(platform::process(pid)?.parent).filter(|parent| parent.as_raw() > 0);
    std::iter::successors(Some(Pid::this()), parent).take(MAX_GENERATIONS)
}

/// Whether an executable is marshal's. The file may have been replaced, which adds ` (deleted)` to its
/// name, or wrapped, as in `.cargo-marshal-wrapped`.
pub(crate) fn is_marshals(executable: &Path) -> bool {
    executable.file_name().is_some_and(|name| name.to_string_lossy().contains("cargo-marshal"))
}
