//! Finds a worktree and its repository by reading git's files, because starting git would cost more than
//! the rest of a run. A workspace of jj counts as a worktree.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::jj;
use super::path_file::read_path;

pub(crate) fn worktree_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|ancestor| ancestor.join(".git").exists() || jj::is_workspace(ancestor))
}

/// Returns `folder` and its ancestors up to the root of its worktree. Anything higher is another project's.
pub(crate) fn within_worktree(folder: &Path) -> impl Iterator<Item = &Path> + Clone {
    let root = worktree_root(folder);
    folder.ancestors().take_while(move |ancestor| root.is_none_or(|root| ancestor.starts_with(root)))
}

/// Returns the git folder that all the worktrees of a repository share.
pub(crate) fn common_folder(worktree: &Path) -> PathBuf {
    let own = if has_only_jj(worktree) { jj::store(worktree) } else { own_folder(worktree) };
    let common = read_path(&own.join("commondir"), b"").unwrap_or(own);
    common.canonicalize().unwrap_or(common)
}

/// Returns the roots of the repository's worktrees, except the one that `folder` is in.
pub(crate) fn other_worktrees(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let Some(own_root) = worktree_root(folder).and_then(|root| root.canonicalize().ok()) else {
        return Vec::new().into_iter();
    };
    let common = common_folder(&own_root);
    let mut roots = expected_roots(&common);
    if let Some(workspace) = std::iter::once(&own_root).chain(&roots).find(|root| jj::is_workspace(root)) {
        roots.extend(jj::workspaces(workspace));
    }
    let mut seen = BTreeSet::from([own_root]);
    let mut others: Vec<PathBuf> = roots.iter().filter_map(|root| root.canonicalize().ok()).collect();
    // A bare repository has no worktree around it, and a folder may have been given to another repository.
    others.retain(|root| seen.insert(root.clone()) && common_folder(root) == common);
    others.into_iter()
}

/// Returns where git expects the repository's main worktree and each linked one.
fn expected_roots(common: &Path) -> Vec<PathBuf> {
    // A submodule's git folder lies inside that of its superproject, so its config names the main worktree.
    // A sparse checkout moves that setting to `config.worktree`.
    let configured = ["config.worktree", "config"]
        .iter()
        .find_map(|file| configured_worktree(&fs::read(common.join(file)).ok()?));
    let mut roots = vec![common.join(configured.unwrap_or("..".into()))];
    for linked in fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten() {
        roots.extend(linked_root(&linked.path()));
    }
    roots
}

/// Returns the folder in which the repository keeps track of a worktree that `git worktree add` has made.
pub(crate) fn linked_entry(worktree: &Path) -> Option<PathBuf> {
    let own = own_folder(worktree).canonicalize().ok()?;
    own.join("commondir").exists().then_some(own)
}

/// Returns where such an `entry` expects its worktree.
pub(crate) fn linked_root(entry: &Path) -> Option<PathBuf> {
    read_path(&entry.join("gitdir"), b"")?.parent()?.canonicalize().ok()
}

/// Returns the value of `core.worktree` in the text of a git config.
fn configured_worktree(config: &[u8]) -> Option<OsString> {
    let mut is_in_core = false;
    let mut found = None;
    for line in config.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii) {
        if line.starts_with(b"[") {
            is_in_core = line.to_ascii_lowercase().starts_with(b"[core]");
        } else if is_in_core
            && let Some(equals) = line.iter().position(|&byte| byte == b'=')
            && line[..equals].trim_ascii().eq_ignore_ascii_case(b"worktree")
        {
            found = Some(unquote(line[equals + 1..].trim_ascii()));
        }
    }
    found
}

/// Removes the quotes, the escapes and any comment from a value in a git config.
fn unquote(value: &[u8]) -> OsString {
    let mut plain = Vec::new();
    // White space at the end is part of the value only if it is quoted.
    let mut length = 0;
    let mut is_quoted = false;
    let mut bytes = value.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'#' | b';' if !is_quoted => break,
            b'\\' => plain.extend(bytes.next().map(|escaped| match escaped {
                b'n' => b'\n',
                b't' => b'\t',
                other => other,
            })),
            _ => plain.push(byte),
        }
        if !byte.is_ascii_whitespace() {
            length = plain.len();
        }
    }
    plain.truncate(length);
    OsString::from_vec(plain)
}

/// Returns `None` if HEAD is detached.
pub(crate) fn branch(worktree: &Path) -> Option<String> {
    let head = fs::read(own_folder(worktree).join("HEAD")).ok()?;
    let name = head.strip_prefix(b"ref: refs/heads/")?.trim_ascii();
    // A repository in the reftable format has this in place of a name.
    if name == b".invalid" { None } else { Some(String::from_utf8_lossy(name).into_owned()) }
}

/// Returns bytes that change whenever the worktree's `HEAD` moves, as by a commit, a switch or a rebase.
pub(crate) fn head_position(worktree: &Path) -> Vec<u8> {
    let own = own_folder(worktree);
    let log_length = own.join("logs/HEAD").metadata().map_or(0, |log| log.len());
    [fs::read(own.join("HEAD")).unwrap_or_default(), log_length.to_le_bytes().into()].concat()
}

/// Returns the git folder that belongs to this worktree alone, or jj's folder if it has none.
pub(crate) fn own_folder(worktree: &Path) -> PathBuf {
    if has_only_jj(worktree) {
        return jj::own_folder(worktree);
    }
    let dot_git = worktree.join(".git");
    read_path(&dot_git, b"gitdir:").unwrap_or(dot_git)
}

fn has_only_jj(worktree: &Path) -> bool {
    !worktree.join(".git").exists() && jj::is_workspace(worktree)
}
