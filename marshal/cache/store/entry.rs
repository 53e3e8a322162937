//! One stored result, and how it is copied back into a build folder.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::sys::stat::futimens;
use nix::sys::time::TimeSpec;
use serde::{Deserialize, Serialize};

use super::location::Store;
use crate::cache::folders::{Folders, PortableText};
use crate::cache::inputs::Input;
use crate::cache::padded_paths::{self, FileScan};
use crate::cache::{capture, memo};
use crate::model::Digest;
use crate::sys::fail_point;
use crate::sys::record::{self, Record};
use crate::tools::cargo::build_dir::entries;

pub(super) const ENTRY_FILE: &str = "entry.json";

/// What `entry.json` says.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// Each input with its hash, in the order of comparison.
    pub(crate) inputs: Vec<(Input, Digest)>,
    pub(crate) has_whole_environment: bool,
    /// The one worktree that may use the result, if the result depends on its path.
    pub(crate) only_for: Option<Digest>,
    /// The worktree and its commit, if the result came from an edit. The next edit there replaces it.
    pub(crate) edited_in: Option<Digest>,
    pub(crate) cpu_ms: u64,
    pub(crate) messages: Messages,
    /// The unit's files, each after its folder. The content of each is stored under its index.
    pub(crate) files: Vec<StoredFile>,
}

/// The text that a unit wrote.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Messages {
    pub(crate) stdout: PortableText,
    pub(crate) stderr: PortableText,
    /// The lines of the compiler's list of what it read.
    pub(crate) dep_info: Vec<PortableText>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredFile {
    /// The path within the unit's output folder.
    pub(crate) name: PathBuf,
    pub(super) content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Content {
    Bytes(FileScan),
    Folder,
    Link(PortableText),
}

impl Messages {
    /// Prints what the unit printed, with this worktree's paths.
    pub(crate) fn replay(&self, folders: &Folders) {
        capture::pass_on(io::stdout(), folders.local(&self.stdout).as_bytes());
        capture::pass_on(io::stderr(), folders.local(&self.stderr).as_bytes());
    }
}

impl Record for Entry {
    const VERSION: u64 = 1;
}

/// An entry, and the folder in which it was found.
pub(crate) struct StoredEntry {
    pub(crate) entry: Entry,
    folder: PathBuf,
}

impl StoredEntry {
    /// Returns the results of the unit with this key, most recently used first. Each is read only when it is reached.
    pub(crate) fn of_unit(store: &Store, key: Digest) -> impl Iterator<Item = Self> + use<> {
        by_last_use(&store.unit(key)).into_iter().filter_map(|(_, folder)| Self::read(folder))
    }

    fn read(folder: PathBuf) -> Option<Self> {
        let bytes = fs::read(folder.join(ENTRY_FILE)).ok()?;
        if !folder.ends_with(Digest::from_parts([bytes.as_slice()]).to_string()) {
            remove(&folder);
            return None;
        }
        Some(Self { entry: record::decode(&bytes, &folder).ok()?, folder })
    }

    /// Puts the files into `out_dir`, each with this worktree's paths. An entry that proves damaged is removed.
    pub(crate) fn restore(
        &self,
        out_dir: &Path,
        folders: &Folders,
        workspace: Option<&str>,
    ) -> io::Result<()> {
        let _ = File::open(self.folder.join(ENTRY_FILE)).and_then(|file| touch(&file));
        for (index, StoredFile { name, content }) in self.entry.files.iter().enumerate() {
            let target = out_dir.join(name);
            match content {
                Content::Folder => fs::create_dir(target)?,
                Content::Link(leads_to) => symlink(folders.local(leads_to), target)?,
                Content::Bytes(scan) => {
                    // A draft that a kill leaves behind is overwritten by the next try.
                    let draft = target.with_added_extension("marshal-draft");
                    let restored = self.copy_checked(index, scan, &draft).and_then(|file| {
                        padded_paths::fill(&file, &scan.slots, |kind| kind.padded(folders, workspace))?;
                        // Cargo takes a file for stale if it is older than one that it was built on.
                        touch(&file)?;
                        fs::rename(&draft, &target)
                    });
                    restored.inspect_err(|_| _ = fs::remove_file(&draft))?;
                    fail_point::reach("cache-restore");
                    if target.metadata()?.len() > memo::SMALL_FILE_BYTES {
                        memo::remember(folders, &target, scan.clone());
                    }
                }
            }
        }
        Ok(())
    }

    /// Copies a stored file, and checks the copy, which nobody can change afterwards by writing to the store.
    ///
    /// `fs::copy` shares the data where the file system can. A hard link would save space everywhere, but a build
    /// could then change the file for every worktree.
    fn copy_checked(&self, index: usize, scan: &FileScan, draft: &Path) -> io::Result<File> {
        let stored = self.folder.join(index.to_string());
        if stored.is_file() {
            let _ = fs::remove_file(draft);
            fs::copy(stored, draft)?;
            let file = File::options().read(true).write(!scan.slots.is_empty()).open(draft)?;
            if Digest::from(blake3::Hasher::new().update_reader(&file)?.finalize()) == scan.digest {
                return Ok(file);
            }
        }
        self.remove();
        Err(io::Error::other("the stored file is damaged"))
    }

    pub(super) fn remove(&self) {
        remove(&self.folder);
    }
}

/// Returns the folders of a unit's entries with the time of their last use, newest first.
pub(super) fn by_last_use(unit: &Path) -> Vec<(SystemTime, PathBuf)> {
    let with_last_use = |(_, folder): (String, PathBuf)| {
        let used = folder.join(ENTRY_FILE).metadata().and_then(|file| file.modified());
        (used.unwrap_or(SystemTime::UNIX_EPOCH), folder)
    };
    let mut found: Vec<_> = entries(unit).filter(|(_, path)| path.is_dir()).map(with_last_use).collect();
    found.sort_by(|first, second| second.cmp(first));
    found
}

/// Removes an entry, and its description first, so that no reader finds a part of it.
pub(super) fn remove(folder: &Path) {
    let _ = fs::remove_file(folder.join(ENTRY_FILE));
    let _ = fs::remove_dir_all(folder);
}

/// Dates the file by the file system's own clock, which is the one that cargo compares.
pub(super) fn touch(file: &File) -> io::Result<()> {
    Ok(futimens(file, &TimeSpec::UTIME_NOW, &TimeSpec::UTIME_NOW)?)
}
