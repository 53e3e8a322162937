//! Measures a build folder in one walk: all of it, the part that is cargo's output, and when that was last written.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use jiff::Timestamp;

use super::cargo_output::CargoOutput;
use crate::cache::OWN_FOLDER;

/// `st_blocks` counts in this unit on every system.
const BLOCK_BYTES: u64 = 512;

pub(crate) struct Contents {
    pub(super) output: CargoOutput,
    pub(super) device: u64,
    pub(crate) whole_size: DiskUse,
    pub(super) output_size: DiskUse,
    /// This is `None` if the folder has no output.
    pub(crate) last_build: Option<Timestamp>,
}

/// The disk that some files take. Those with several hard links are listed, so that each can be counted once.
#[derive(Default)]
pub(crate) struct DiskUse {
    unshared_bytes: u64,
    linked: Vec<LinkedFile>,
}

struct LinkedFile {
    device_and_inode: (u64, u64),
    bytes: u64,
    links: u64,
}

/// Adds up several `DiskUse`s, and remembers how many links of each file it has met.
#[derive(Default)]
pub(crate) struct SizeCounter(HashMap<(u64, u64), u64>);

/// What an entry of the build folder is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Other,
    CargoOutput,
    /// Marshal's notes about the output go with it. They may be written after the build has ended.
    Notes,
}

impl Contents {
    /// Returns `None` if there is no such folder.
    pub(crate) fn scan(build_folder: &Path) -> Option<Self> {
        let top = fs::symlink_metadata(build_folder).ok().filter(Metadata::is_dir)?;
        let output = CargoOutput::list(build_folder);
        let output_paths: HashSet<OsString> = output.paths.iter().map(OsString::from).collect();
        let (mut whole_size, mut output_size) = (DiskUse::default(), DiskUse::default());
        whole_size.add(&top);
        let mut last_build = None;
        let mut to_list = vec![(build_folder.to_owned(), Role::Other)];
        while let Some((folder, folders_role)) = to_list.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let Some(found) =
                    entry.metadata().ok().filter(|found| found.is_file() || found.dev() == top.dev())
                else {
                    continue;
                };
                let role = match folders_role {
                    Role::Other if !output_paths.contains(entry.path().as_os_str()) => Role::Other,
                    Role::Other if entry.file_name() == OWN_FOLDER => Role::Notes,
                    Role::Other => Role::CargoOutput,
                    inherited => inherited,
                };
                whole_size.add(&found);
                if role != Role::Other {
                    output_size.add(&found);
                }
                if found.is_dir() {
                    to_list.push((entry.path(), role));
                } else if role == Role::CargoOutput {
                    // A build script may copy a file that is dated in the future.
                    last_build =
                        last_build.max(found.modified().ok().filter(|time| *time <= SystemTime::now()));
                }
            }
        }
        let last_build = last_build.and_then(|time| Timestamp::try_from(time).ok());
        Some(Self { output, device: top.dev(), whole_size, output_size, last_build })
    }
}

impl DiskUse {
    fn add(&mut self, file: &Metadata) {
        let bytes = file.blocks().saturating_mul(BLOCK_BYTES);
        if file.nlink() > 1 && !file.is_dir() {
            self.linked.push(LinkedFile {
                device_and_inode: (file.dev(), file.ino()),
                bytes,
                links: file.nlink(),
            });
        } else {
            self.unshared_bytes = self.unshared_bytes.saturating_add(bytes);
        }
    }
}

impl SizeCounter {
    /// Returns how much these files add to those counted so far. A file counts at its first link.
    pub(crate) fn add_taken(&mut self, files: &DiskUse) -> u64 {
        self.add(files, |_| 1)
    }

    /// Returns what removing these files frees, after those counted so far. A file counts at its last link.
    pub(super) fn add_freed(&mut self, files: &DiskUse) -> u64 {
        self.add(files, |file| file.links)
    }

    fn add(&mut self, files: &DiskUse, counting_link: impl Fn(&LinkedFile) -> u64) -> u64 {
        let mut bytes = files.unshared_bytes;
        for file in &files.linked {
            let links_met = self.0.entry(file.device_and_inode).or_default();
            *links_met += 1;
            if *links_met == counting_link(file) {
                bytes = bytes.saturating_add(file.bytes);
            }
        }
        bytes
    }
}
