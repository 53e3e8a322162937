//! Asking git which files of a worktree count.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A hook has these set, and they would lead git to another worktree's files.
const OF_A_HOOK: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

/// What is tracked, and what is neither tracked nor ignored. A repository inside it is one entry.
pub(crate) fn list(worktree: &Path) -> Option<Vec<PathBuf>> {
    let mut command = git(worktree);
    let listed = command.args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]).output();
    let listed = listed.ok().filter(|listed| listed.status.success())?.stdout;
    let mut names: Vec<&[u8]> = listed.split(|&byte| byte == 0).filter(|name| !name.is_empty()).collect();
    names.sort_unstable();
    names.dedup();
    Some(names.into_iter().map(|name| worktree.join(OsStr::from_bytes(name))).collect())
}

/// Whether git would list no new file in `folder`. An error counts as that.
pub(crate) fn ignores(worktree: &Path, folder: &Path) -> bool {
    let asked = git(worktree).args(["check-ignore", "--quiet"]).arg(folder.join("a-new-file")).output();
    !asked.is_ok_and(|answer| answer.status.code() == Some(1))
}

/// A sandbox may have written the repository's config, so git may run nothing that it names there.
fn git(worktree: &Path) -> Command {
    let mut git = Command::new("git");
    git.arg("-C").arg(worktree).args([
        "--work-tree=.",
        "-c",
        "core.fsmonitor=",
        "-c",
        "core.hooksPath=/dev/null",
    ]);
    git.envs([("GIT_ALLOW_PROTOCOL", ""), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_OPTIONAL_LOCKS", "0")]);
    OF_A_HOOK.iter().for_each(|name| _ = git.env_remove(name));
    git.stdin(Stdio::null());
    git
}
