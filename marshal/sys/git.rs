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

/// The roots of the repository's worktrees, less the one that `folder` is in.
pub(crate) fn other_worktrees(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let own = worktree_root(folder).and_then(|root| root.canonicalize().ok());
    let common = own.as_deref().map(common_folder);
    let linked = common.iter().flat_map(|common| fs::read_dir(common.join("worktrees"))).flatten().flatten();
    let linked: Vec<PathBuf> =
        linked.filter_map(|entry| path_in(&entry.path().join("gitdir"), b"")).collect();
    let roots = common.clone().into_iter().chain(linked).filter_map(|git| git.parent()?.canonicalize().ok());
    // A bare repository has no worktree around it, and a folder may have been given to another repository.
    roots.filter(move |root| Some(root) != own.as_ref() && Some(common_folder(root)) == common)
}

/// None on a detached HEAD.
pub(crate) fn branch(worktree: &Path) -> Option<String> {
    let head = fs::read(own_folder(worktree).join("HEAD")).ok()?;
    let name = head.strip_prefix(b"ref: refs/heads/")?.trim_ascii();
    // A repository in the reftable format has this in place of a name.
    (name != b".invalid").then(|| String::from_utf8_lossy(name).into_owned())
}

/// The git folder that is this worktree's alone.
pub(crate) fn own_folder(worktree: &Path) -> PathBuf {
    let dot_git = worktree.join(".git");
    path_in(&dot_git, b"gitdir:").unwrap_or(dot_git)
}

/// The path that `file` names after `prefix`.
fn path_in(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let bytes = fs::read(file).ok()?;
    let named = OsStr::from_bytes(bytes.strip_prefix(prefix)?.trim_ascii());
    Some(file.parent()?.join(named))
}
