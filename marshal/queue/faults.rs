//! Finds the entries of the state folder that have the wrong type or permissions, and says how to fix them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use crate::model::Problem;
use crate::sys::{EntryKind, FileUse, StateEntry};

/// Returns each fault with its fix. Those that stop every run come first.
pub(crate) fn find(state: &Path) -> Vec<Problem> {
    // If the state folder itself cannot be written, every entry would be reported, and the fix is a
    // different one.
    if access(state, AccessFlags::W_OK).is_err() {
        return Vec::new();
    }
    let mut faults = Vec::new();
    for entry in StateEntry::ALL {
        let path = state.join(entry.name());
        faults.extend(fault(&path, entry.kind()));
        if let EntryKind::SharedFolder(file_use) = entry.kind()
            && let Ok(files) = fs::read_dir(&path)
        {
            faults.extend(files.flatten().filter_map(|file| fault(&file.path(), EntryKind::File(file_use))));
        }
    }
    faults
}

/// Returns an entry of `state` if that folder has nothing of marshal's in it. Such a folder must be meant
/// for something else.
pub(crate) fn foreign_entry(state: &Path) -> Option<PathBuf> {
    let first = fs::read_dir(state).ok()?.flatten().next()?;
    let is_state_folder = StateEntry::ALL.iter().any(|entry| state.join(entry.name()).exists());
    if is_state_folder { None } else { Some(first.path()) }
}

fn fault(path: &Path, kind: EntryKind) -> Option<Problem> {
    let found = path.symlink_metadata().ok()?;
    let (needed, mode) = match kind {
        EntryKind::File(FileUse::Written) => (AccessFlags::R_OK | AccessFlags::W_OK, "u+rw"),
        EntryKind::File(FileUse::Replaced) => (AccessFlags::R_OK, "u+rw"),
        _ => (AccessFlags::R_OK | AccessFlags::W_OK | AccessFlags::X_OK, "u+rwx"),
    };
    let should_be_file = matches!(kind, EntryKind::File(_));
    let cannot = |cause: &str| Problem::cannot("use", path, cause);
    let is_hard_linked = kind == EntryKind::File(FileUse::Written) && found.is_file() && found.nlink() > 1;
    if found.is_symlink() || is_hard_linked {
        return Some(
            cannot("it is a link, which marshal never follows in its state folder").help("move it away"),
        );
    }
    if found.is_dir() && should_be_file {
        return Some(cannot("it is a folder, where a file belongs").help("move it away"));
    }
    if !found.is_dir() && !should_be_file {
        return Some(cannot("it is a file, where a folder belongs").help("move it away"));
    }
    let cause = access(path, needed).err()?;
    Some(cannot(cause.desc()).help(format!("make it yours with `chown`, and usable with `chmod {mode}`")))
}
