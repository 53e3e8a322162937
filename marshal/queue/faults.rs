//! Finds the entries of the state folder that have the wrong type or permissions, and says how to fix them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::{live_registry, places};
use crate::model::Problem;

/// The files at the top of the state folder that are opened for writing.
const LOCKS: [&str; 6] = ["lock", "pulse", "pruned", "durable.lock", "targets.lock", places::LOCK];
/// Each subfolder, and how the files in it are used. With `None` its files are not checked, as for those
/// that belong to one ticket or job.
const FOLDERS: [(&str, Option<Use>); 15] = [
    ("tickets", None),
    ("held", None),
    ("bells", None),
    ("commands", None),
    ("gates", Some(Use::Replaced)),
    ("cpus", Some(Use::Written)),
    (live_registry::PACE_FOLDER, Some(Use::Written)),
    ("crates", None),
    ("stamps", None),
    ("newest", None),
    ("jobs", None),
    ("active", None),
    ("history", Some(Use::Written)),
    (places::FOLDER, Some(Use::Replaced)),
    ("targets", Some(Use::Replaced)),
];

/// How marshal uses an entry, which decides the permissions that it needs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Folder,
    /// The file is written in place.
    Written,
    /// The file is replaced by a rename, which needs no permission to write it.
    Replaced,
}

/// Returns each fault with its fix. Those that stop every run come first.
pub(crate) fn find(state: &Path) -> Vec<Problem> {
    // If the state folder itself cannot be written, every entry would be reported, and the fix is a
    // different one.
    if access(state, AccessFlags::W_OK).is_err() {
        return Vec::new();
    }
    let mut entries = LOCKS.map(|name| (state.join(name), Use::Written)).to_vec();
    entries.push((state.join("ledger.json"), Use::Replaced));
    for (name, file_use) in FOLDERS {
        entries.push((state.join(name), Use::Folder));
        if let Some(file_use) = file_use
            && let Ok(files) = fs::read_dir(state.join(name))
        {
            entries.extend(files.flatten().map(|file| (file.path(), file_use)));
        }
    }
    entries.iter().filter_map(|(path, used)| fault(path, *used)).collect()
}

/// Returns an entry of `state` if that folder has nothing of marshal's in it. Such a folder must be meant
/// for something else.
pub(crate) fn stranger_in(state: &Path) -> Option<PathBuf> {
    let mut known = LOCKS.into_iter().chain(FOLDERS.map(|(name, _)| name));
    let first = fs::read_dir(state).ok()?.flatten().next()?;
    let is_state_folder = known.any(|name| state.join(name).exists());
    if is_state_folder { None } else { Some(first.path()) }
}

fn fault(path: &Path, used: Use) -> Option<Problem> {
    let found = path.symlink_metadata().ok()?;
    let (needed, mode) = match used {
        Use::Folder => (AccessFlags::R_OK | AccessFlags::W_OK | AccessFlags::X_OK, "u+rwx"),
        Use::Written => (AccessFlags::R_OK | AccessFlags::W_OK, "u+rw"),
        Use::Replaced => (AccessFlags::R_OK, "u+rw"),
    };
    let cannot = |cause: &str| Problem::cannot("use", path, cause);
    let is_hard_linked = used == Use::Written && found.is_file() && found.nlink() > 1;
    if found.is_symlink() || is_hard_linked {
        return Some(
            cannot("it is a link, which marshal never follows in its state folder").help("move it away"),
        );
    }
    if found.is_dir() && used != Use::Folder {
        return Some(cannot("it is a folder, where a file belongs").help("move it away"));
    }
    if !found.is_dir() && used == Use::Folder {
        return Some(cannot("it is a file, where a folder belongs").help("move it away"));
    }
    let cause = access(path, needed).err()?;
    Some(cannot(cause.desc()).help(format!("make it yours with `chown`, and usable with `chmod {mode}`")))
}
