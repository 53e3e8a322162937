//! Reads the small files in which git and jj name another file or folder.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Returns the path that is written in `file` after `prefix`. A relative one starts at the file's folder.
pub(super) fn read_path(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let bytes = fs::read(file).ok()?;
    let named = OsStr::from_bytes(bytes.strip_prefix(prefix)?.trim_ascii());
    Some(file.parent()?.join(named))
}
