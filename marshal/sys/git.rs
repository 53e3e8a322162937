//! Finds a worktree and its repository by reading git's files, because starting git would cost more than
//! the rest of a run.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(crate) fn worktree_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|ancestor| ancestor.join(".git").exists())
}

/// Returns `folder` and its ancestors up to the root of its worktree. Anything higher is another project's.
pub(crate) fn within_worktree(folder: &Path) -> impl Iterator<Item = &Path> + Clone {
    let root = worktree_root(folder);
    folder.ancestors().take_while(move |ancestor| root.is_none_or(|root| ancestor.starts_with(root)))
}

/// Returns the git folder that all the worktrees of a repository share.
pub(crate) fn common_folder(worktree: &Path) -> PathBuf {
    let own = own_folder(worktree);
    let common = read_path(&own.join("commondir"), b"").unwrap_or(own);
    common.canonicalize().unwrap_or(common)
}

/// Returns the roots of the repository's worktrees, except the one that `folder` is in.
pub(crate) fn other_worktrees(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let own_root = worktree_root(folder).and_then(|root| root.canonicalize().ok());
    let common = own_root.as_deref().map(common_folder);
    let dot_gits = common.as_deref().map(dot_git_paths).unwrap_or_default();
    let roots = dot_gits.into_iter().filter_map(|dot_git| dot_git.parent()?.canonicalize().ok());
    // A bare repository has no worktree around it, and a folder may have been given to another repository.
    roots.filter(move |root| Some(root) != own_root.as_ref() && Some(common_folder(root)) == common)
}

/// Returns where the repository expects the `.git` of its main worktree and of each linked one.
fn dot_git_paths(common: &Path) -> Vec<PathBuf> {
    let mut paths = vec![common.to_owned()];
    if let Ok(linked) = fs::read_dir(common.join("worktrees")) {
        paths.extend(linked.flatten().filter_map(|entry| read_path(&entry.path().join("gitdir"), b"")));
    }
    paths
}

/// Returns `None` if HEAD is detached.
pub(crate) fn branch(worktree: &Path) -> Option<String> {
    let head = fs::read(own_folder(worktree).join("HEAD")).ok()?;
    let name = head.strip_prefix(b"ref: refs/heads/")?.trim_ascii();
    // A repository in the reftable format has this in place of a name.
    if name == b".invalid" { None } else { Some(String::from_utf8_lossy(name).into_owned()) }
}

/// Returns the git folder that belongs to this worktree alone.
pub(crate) fn own_folder(worktree: &Path) -> PathBuf {
    let dot_git = worktree.join(".git");
    read_path(&dot_git, b"gitdir:").unwrap_or(dot_git)
}

/// Returns the path that is written in `file` after `prefix`.
fn read_path(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let bytes = fs::read(file).ok()?;
    let named = OsStr::from_bytes(bytes.strip_prefix(prefix)?.trim_ascii());
    Some(file.parent()?.join(named))
}
