//! Finding a worktree and its repository from git's files. Starting git would cost more than the
//! rest of a run.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(crate) fn worktree_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|ancestor| ancestor.join(".git").exists())
}

/// `folder` and those above it, up to the root of its worktree: above that lies another tree.
pub(crate) fn within_worktree(folder: &Path) -> impl Iterator<Item = &Path> + Clone {
    let root = worktree_root(folder);
    folder.ancestors().take_while(move |ancestor| root.is_none_or(|root| ancestor.starts_with(root)))
}

/// The git folder that all the worktrees of a repository share.
pub(crate) fn common_folder(worktree: &Path) -> PathBuf {
    let own = own_folder(worktree);
    let common = path_in(&own.join("commondir"), b"").unwrap_or(own);
    common.canonicalize().unwrap_or(common)
}

/// None on a detached HEAD.
pub(crate) fn branch(worktree: &Path) -> Option<String> {
    let head = fs::read(own_folder(worktree).join("HEAD")).ok()?;
    let name = head.strip_prefix(b"ref: refs/heads/")?.trim_ascii();
    // A repository in the reftable format has this in place of a name.
    (name != b".invalid").then(|| String::from_utf8_lossy(name).into_owned())
}

fn own_folder(worktree: &Path) -> PathBuf {
    let dot_git = worktree.join(".git");
    path_in(&dot_git, b"gitdir:").unwrap_or(dot_git)
}

/// The path that `file` names after `prefix`.
fn path_in(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let bytes = fs::read(file).ok()?;
    let named = OsStr::from_bytes(bytes.strip_prefix(prefix)?.trim_ascii());
    Some(file.parent()?.join(named))
}
