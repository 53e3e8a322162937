//! Asks git which files belong to a worktree.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Git sets these variables for a hook, and they would lead it to another worktree's files.
const HOOK_VARIABLES: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

/// Returns the tracked files, and the untracked ones that are not ignored. A nested repository is one entry.
/// Returns `None` if git fails.
pub(crate) fn list_files(worktree: &Path) -> Option<Vec<PathBuf>> {
    let output =
        git(worktree).args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).output().ok()?;
    if !output.status.success() {
        return None;
    }
    let mut names: Vec<&[u8]> =
        output.stdout.split(|&byte| byte == 0).filter(|name| !name.is_empty()).collect();
    names.sort_unstable();
    names.dedup();
    Some(names.into_iter().map(|name| worktree.join(OsStr::from_bytes(name))).collect())
}

/// Returns whether git would ignore a new file in `folder`. If git fails, the folder counts as ignored.
pub(crate) fn ignores(worktree: &Path, folder: &Path) -> bool {
    let output = git(worktree).args(["check-ignore", "--quiet"]).arg(folder.join("a-new-file")).output();
    !output.is_ok_and(|output| output.status.code() == Some(1))
}

/// A sandbox may have written the repository's config, so this git runs no program that the config names.
fn git(worktree: &Path) -> Command {
    let mut git = Command::new("git");
    git.arg("-C").arg(worktree).arg("--work-tree=.");
    git.args(["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"]);
    git.envs([("GIT_ALLOW_PROTOCOL", ""), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_OPTIONAL_LOCKS", "0")]);
    for name in HOOK_VARIABLES {
        git.env_remove(name);
    }
    git.stdin(Stdio::null());
    git
}
