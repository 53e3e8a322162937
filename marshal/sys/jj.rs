//! Reads the files of jj (Jujutsu). Its workspaces are like git's worktrees, but need not have a `.git`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::path_file::read_path;

/// The folder that jj keeps in the root of each workspace.
const OWN_FOLDER: &str = ".jj";
/// This is the repository in the first workspace, and a file that names the repository in any other.
const REPOSITORY: &str = ".jj/repo";

/// The byte that begins each workspace in jj's list, which is a Protocol Buffers message.
const WORKSPACE_TAG: u8 = 0x0a;
/// The byte that begins the path within a workspace.
const PATH_TAG: u8 = 0x12;

pub(super) fn is_workspace(folder: &Path) -> bool {
    folder.join(REPOSITORY).exists()
}

pub(super) fn own_folder(workspace: &Path) -> PathBuf {
    workspace.join(OWN_FOLDER)
}

/// Returns the git folder that stores the workspace's commits, or jj's repository if it does not use git.
pub(super) fn store(workspace: &Path) -> PathBuf {
    let repository = repository(workspace);
    read_path(&repository.join("store/git_target"), b"").unwrap_or(repository)
}

/// Returns where the repository of `workspace` expects each of its workspaces. Older releases of jj keep no
/// list, and then only the first workspace is found.
pub(super) fn workspaces(workspace: &Path) -> Vec<PathBuf> {
    let repository = repository(workspace);
    let list = fs::read(repository.join("workspace_store/index")).unwrap_or_default();
    let paths = fields(&list, WORKSPACE_TAG).into_iter().flat_map(|entry| fields(entry, PATH_TAG));
    paths.map(OsStr::from_bytes).chain([OsStr::new("../..")]).map(|path| repository.join(path)).collect()
}

fn repository(workspace: &Path) -> PathBuf {
    let entry = workspace.join(REPOSITORY);
    read_path(&entry, b"").unwrap_or(entry)
}

/// Returns the contents of each field of a Protocol Buffers message that begins with the `wanted` tag.
fn fields(mut message: &[u8], wanted: u8) -> Vec<&[u8]> {
    let mut found = Vec::new();
    while let Some((tag, contents, rest)) = split_field(message) {
        if tag == wanted {
            found.push(contents);
        }
        message = rest;
    }
    found
}

/// Splits off the first field's tag and contents. Returns `None` unless it is a whole field with a length,
/// which is the only kind in jj's list.
fn split_field(message: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let (&tag, rest) = message.split_first()?;
    if tag & 0x87 != 0x02 {
        return None;
    }
    // The length has seven bits in each byte, lowest first, and the top bit says that another byte follows.
    let digits = rest.iter().take(4).position(|byte| byte & 0x80 == 0)? + 1;
    let length = rest[..digits].iter().rev().fold(0, |length, byte| length << 7 | usize::from(byte & 0x7f));
    let (contents, rest) = rest[digits..].split_at_checked(length)?;
    Some((tag, contents, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_field_is_read_and_a_damaged_one_ends_the_list() {
        let long = [b'x'; 300];
        let message = [b"\x0a\x01n\x12\xac\x02".as_slice(), &long, b"\x12\x01y\x12\x09cut"].concat();
        assert_eq!(fields(&message, PATH_TAG), [long.as_slice(), b"y"]);
        assert!(fields(b"\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x7f", PATH_TAG).is_empty());
    }
}
