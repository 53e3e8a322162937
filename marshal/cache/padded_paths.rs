//! Paths of a fixed width, which can be swapped inside a compiled file without moving anything else.
//!
//! The compiler is told to write a *placeholder* for a worktree's folder, so its output is the same everywhere.
//! Marshal then overwrites the placeholder with the real folder, *padded* with `/.` to the same width. Where a
//! program names the folder by itself, a NUL *cuts* the padding off, and a debugger sees the plain path.
//! A file is hashed and stored with its placeholders put back.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::folders::Folders;
use crate::model::Digest;

const WIDTH: usize = 192;
/// Every padded path ends like this, which no ordinary path does.
const ENDING: &str = "/./././/.";
const CHUNK_BYTES: usize = 256 << 10;

/// What stands at a place in a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum PathKind {
    Build,
    Workspace,
    CutWorkspace,
}

/// A place in a file at which a worktree has its own path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct PathSlot {
    pub(super) offset: u64,
    pub(super) kind: PathKind,
}

/// What a file holds, apart from its worktree's padded paths.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FileScan {
    /// The hash of the file with its placeholders put back.
    pub(super) digest: Digest,
    /// Whether the file also names the worktree in a way that cannot be swapped.
    pub(super) names_worktree: bool,
    pub(super) slots: Vec<PathSlot>,
}

impl PathKind {
    /// The workspace's placeholder is a relative path. Crates that are built on a library take their paths from its
    /// metadata, and so come out relative to their own workspace, as they would without a placeholder.
    pub(super) fn placeholder(self) -> String {
        pad(if self == Self::Build { "/marshal-build-folder" } else { "." })
    }

    /// Returns the path for a worktree, or `None` if that has no such folder or its path is too long.
    pub(super) fn padded(self, folders: &Folders, workspace: Option<&str>) -> Option<String> {
        let folder = if self == Self::Build { &folders.build } else { workspace? };
        if folder.len() + ENDING.len() + 2 > WIDTH {
            return None;
        }
        let mut padded = pad(folder);
        if self == Self::CutWorkspace {
            padded.replace_range(folder.len()..=folder.len(), "\0");
        }
        Some(padded)
    }
}

fn pad(folder: &str) -> String {
    let room = WIDTH - folder.len() - ENDING.len();
    [folder, &"/".repeat(room % 2), &"/.".repeat(room / 2), ENDING].concat()
}

/// Hashes the file, and finds the worktree's paths in it.
pub(super) fn scan(file: impl Read, folders: &Folders) -> io::Result<FileScan> {
    let spellings = &folders.spellings;
    let padded_build = PathKind::Build.padded(folders, None).unwrap_or_default();
    let overlap = spellings.iter().map(String::len).fold(WIDTH, usize::max);
    let mut hasher = blake3::Hasher::new();
    let (mut slots, mut names_worktree) = (Vec::new(), false);
    for_each_chunk(file, overlap, |chunk, settled, chunk_offset| {
        for spelling in spellings {
            let mut from = 0;
            while let Some(start) =
                memmem::find(&chunk[from..], spelling.as_bytes()).map(|found| from + found)
                && start < settled
            {
                from = start + 1;
                match chunk.get_mut(start..start + WIDTH).filter(|path| path.ends_with(ENDING.as_bytes())) {
                    Some(path) => {
                        let kind = match path {
                            _ if path == padded_build.as_bytes() => PathKind::Build,
                            _ if path.contains(&0) => PathKind::CutWorkspace,
                            _ => PathKind::Workspace,
                        };
                        path.copy_from_slice(kind.placeholder().as_bytes());
                        slots.push(PathSlot { offset: chunk_offset + start as u64, kind });
                    }
                    None => names_worktree = true,
                }
            }
        }
        hasher.update(&chunk[..settled]);
    })?;
    Ok(FileScan { digest: hasher.finalize().into(), names_worktree, slots })
}

/// Returns the offset of each of the padded `paths` in a part of the file, and whether a NUL follows it.
pub(super) fn find(mut file: &File, part: Range<u64>, paths: &[String]) -> io::Result<Vec<(u64, bool)>> {
    let mut found = Vec::new();
    file.seek(SeekFrom::Start(part.start))?;
    for_each_chunk(file.take(part.end - part.start), WIDTH + 1, |chunk, settled, chunk_offset| {
        let starts = paths.iter().flat_map(|path| memmem::find_iter(chunk, path.as_bytes()));
        for start in starts.filter(|&start| start < settled) {
            found.push((part.start + chunk_offset + start as u64, chunk.get(start + WIDTH) == Some(&0)));
        }
    })?;
    Ok(found)
}

/// Overwrites each slot with the path that `path_of` gives for its kind.
pub(super) fn fill(
    file: &File,
    slots: &[PathSlot],
    path_of: impl Fn(PathKind) -> Option<String>,
) -> io::Result<()> {
    for slot in slots {
        let path = path_of(slot.kind).ok_or_else(|| io::Error::other("the worktree's path is too long"))?;
        file.write_all_at(path.as_bytes(), slot.offset)?;
    }
    Ok(())
}

/// Reads a file in chunks that overlap, so that a path which begins in one is whole in it. `visit` gets a chunk, the
/// length of its part that the next chunk will not repeat, and its offset. Its changes are carried over.
fn for_each_chunk(
    mut file: impl Read,
    overlap: usize,
    mut visit: impl FnMut(&mut [u8], usize, u64),
) -> io::Result<()> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES + overlap);
    let mut offset = 0;
    loop {
        let is_last = file.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? < CHUNK_BYTES;
        let settled = if is_last { chunk.len() } else { chunk.len().saturating_sub(overlap) };
        visit(&mut chunk, settled, offset);
        if is_last {
            return Ok(());
        }
        chunk.drain(..settled);
        offset += settled as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KINDS: [PathKind; 3] = [PathKind::Build, PathKind::Workspace, PathKind::CutWorkspace];

    fn scan_of(checkout: &str, filler: usize, extra: &str) -> FileScan {
        let folders = Folders::at(checkout);
        let paths = KINDS.map(|kind| kind.padded(&folders, Some(checkout)).unwrap());
        scan(("x".repeat(filler) + extra + &paths.concat()).as_bytes(), &folders).unwrap()
    }

    #[test]
    fn files_of_two_worktrees_scan_alike_wherever_a_chunk_ends() {
        for filler in (CHUNK_BYTES - 4 * WIDTH..CHUNK_BYTES + 2).step_by(61) {
            let scan = scan_of("/w/a", filler, "");
            assert_eq!(scan, scan_of("/elsewhere/é b", filler, ""));
            assert!(!scan.names_worktree);
            let offsets = [0, WIDTH, 2 * WIDTH].map(|offset| (filler + offset) as u64);
            assert_eq!(Vec::from_iter(scan.slots.iter().map(|slot| slot.offset)), offsets);
            assert_eq!(Vec::from_iter(scan.slots.iter().map(|slot| slot.kind)), KINDS);
        }
    }

    #[test]
    fn a_plain_path_is_found_next_to_a_padded_one() {
        for filler in [0, CHUNK_BYTES - WIDTH - 2, CHUNK_BYTES - 2] {
            assert!(scan_of("/w/a", filler, "/w/a").names_worktree);
        }
    }

    #[test]
    fn a_padded_path_leads_to_its_folder_and_a_long_one_is_refused() {
        for folder in ["/w/a", "/w/ab"] {
            let padded = PathKind::Workspace.padded(&Folders::at(folder), Some(folder)).unwrap();
            assert_eq!((padded.len(), std::path::Path::new(&padded)), (WIDTH, folder.as_ref()));
        }
        assert_eq!(PathKind::Build.padded(&Folders::at(&"/long".repeat(36)), None), None);
    }
}
