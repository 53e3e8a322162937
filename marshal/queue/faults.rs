//! Entries of the state folder that cannot be used as they are.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::{live_registry, places};
use crate::model::Problem;

const LOCKS: [&str; 6] = ["lock", "pulse", "pruned", "durable.lock", "targets.lock", places::LOCK];
/// Each folder, and what is done to the files in it. A ticket's or a job's own are not looked at.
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Folder,
    Written,
    /// By a rename, which needs no right to write it.
    Replaced,
}

/// Each fault with its fix, those that stop every run first.
pub(crate) fn find(state: &Path) -> Vec<Problem> {
    // A fault of the folder itself is in every entry, and has another fix.
    if access(state, AccessFlags::W_OK).is_err() {
        return Vec::new();
    }
    let mut entries = LOCKS.map(|name| (state.join(name), Use::Written)).to_vec();
    entries.push((state.join("ledger.json"), Use::Replaced));
    for (name, of_its_files) in FOLDERS {
        entries.push((state.join(name), Use::Folder));
        let files =
            of_its_files.and_then(|_| fs::read_dir(state.join(name)).ok()).into_iter().flatten().flatten();
        entries.extend(files.map(|file| file.path()).zip(of_its_files.into_iter().cycle()));
    }
    entries.iter().filter_map(|(path, used)| fault(path, *used)).collect()
}

/// An entry of a folder that has nothing of marshal's in it, and so must be meant for something else.
pub(crate) fn stranger_in(state: &Path) -> Option<PathBuf> {
    let mut known = LOCKS.into_iter().chain(FOLDERS.map(|(name, _)| name));
    let first = fs::read_dir(state).ok()?.flatten().next()?;
    (!known.any(|name| state.join(name).exists())).then(|| first.path())
}

fn fault(path: &Path, used: Use) -> Option<Problem> {
    let found = path.symlink_metadata().ok()?;
    let (needed, mode) = match used {
        Use::Folder => (AccessFlags::R_OK | AccessFlags::W_OK | AccessFlags::X_OK, "u+rwx"),
        Use::Written => (AccessFlags::R_OK | AccessFlags::W_OK, "u+rw"),
        Use::Replaced => (AccessFlags::R_OK, "u+rw"),
    };
    let cannot = |cause: &str| Problem::cannot("use", path, cause);
    match (found.is_dir(), used == Use::Folder) {
        _ if found.is_symlink() || (used == Use::Written && found.nlink() > 1 && found.is_file()) => {
            Some(cannot("it is a link, which marshal never follows in its state folder").help("move it away"))
        }
        (true, false) => Some(cannot("it is a folder, where a file belongs").help("move it away")),
        (false, true) => Some(cannot("it is a file, where a folder belongs").help("move it away")),
        _ => access(path, needed).err().map(|cause| {
            cannot(cause.desc()).help(format!("make it yours with `chown`, and usable with `chmod {mode}`"))
        }),
    }
}
