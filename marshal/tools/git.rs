//! Asks git which files belong to a worktree, and what state its repository is in.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::model::Digest;
use crate::process::child;
use crate::sys::git::branch;

/// Git sets these variables for a hook, and they would lead it to another worktree's files.
const HOOK_VARIABLES: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

/// Returns the tracked files, and the untracked ones that are not ignored. A nested repository is one entry.
/// Returns `None` if git fails.
pub(crate) fn list_files(worktree: &Path) -> Option<Vec<PathBuf>> {
    let listed =
        stdout_of(git(worktree).args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]))?;
    Some(paths_in(&listed).map(|name| worktree.join(name)).collect())
}

/// Returns the ignored files, such as `.env`, apart from those inside a folder that is ignored as a whole.
pub(crate) fn list_ignored_files(worktree: &Path) -> Option<Vec<PathBuf>> {
    let options = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    let listed = stdout_of(git(worktree).args(options))?;
    // A link to a folder, as `target` may be, is an ignored folder too.
    Some(paths_in(&listed).map(|name| worktree.join(name)).filter(|path| !path.is_dir()).collect())
}

/// Hashes what a command can ask git about the worktree: its commit, its branch, the tags and the index.
pub(crate) fn state_hash(worktree: &Path) -> Option<Digest> {
    // This fails, and prints nothing, in a repository that has no commit yet.
    let references = child::output_of(git(worktree).args(["show-ref", "--head", "--tags"])).ok()?.stdout;
    let index = stdout_of(git(worktree).args(["ls-files", "-z", "--stage"]))?;
    Some(Digest::from_parts([&references, &index, branch(worktree).unwrap_or_default().as_bytes()]))
}

/// Returns whether git would ignore a new file in `folder`. If git fails, the folder counts as ignored.
pub(crate) fn ignores(worktree: &Path, folder: &Path) -> bool {
    let output =
        child::output_of(git(worktree).args(["check-ignore", "--quiet"]).arg(folder.join("a-new-file")));
    !output.is_ok_and(|output| output.status.code() == Some(1))
}

fn stdout_of(git: &mut Command) -> Option<Vec<u8>> {
    let output = child::output_of(git).ok()?;
    if output.status.success() { Some(output.stdout) } else { None }
}

/// Splits git's list of paths, and sorts it.
fn paths_in(listed: &[u8]) -> impl Iterator<Item = &OsStr> {
    let names: BTreeSet<&[u8]> = listed.split(|&byte| byte == 0).filter(|name| !name.is_empty()).collect();
    names.into_iter().map(OsStr::from_bytes)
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
