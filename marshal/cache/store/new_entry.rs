//! Writes a result into the store, so that readers find all of it or none.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::entry::{self, Content, ENTRY_FILE, Entry, StoredEntry, StoredFile};
use super::location::Store;
use super::space::Reservation;
use crate::cache::folders::Folders;
use crate::cache::memo::{self, file_version};
use crate::cache::padded_paths;
use crate::model::Digest;
use crate::sys::{fail_point, record};

/// A lookup may have to read every entry of a unit, so their number is limited.
const MAX_ENTRIES_OF_UNIT: usize = 32;

/// A file that a unit has made, as it was when the unit ended.
pub(crate) struct OutputFile {
    /// The path within the unit's output folder.
    name: PathBuf,
    path: PathBuf,
    metadata: fs::Metadata,
}

/// A result that is about to be stored.
pub(crate) struct NewEntry {
    pub(crate) entry: Entry,
    pub(crate) outputs: Vec<OutputFile>,
}

impl OutputFile {
    pub(crate) fn new(out_dir: &Path, path: &Path) -> io::Result<Self> {
        let outside = |_| io::Error::other(format!("{} is not in the output folder", path.display()));
        let name = path.strip_prefix(out_dir).map_err(outside)?.to_owned();
        Ok(Self { name, path: path.to_owned(), metadata: path.symlink_metadata()? })
    }

    /// Copies the file to `stored`, with placeholders for the worktree's padded paths.
    fn copy(&self, stored: &Path, folders: &Folders) -> io::Result<Content> {
        if self.metadata.is_dir() {
            return Ok(Content::Folder);
        }
        if self.metadata.is_symlink() {
            let leads_to = self.path.read_link()?;
            let text = leads_to.to_str().ok_or_else(|| io::Error::other("a link's target is not UTF-8"))?;
            return Ok(Content::Link(folders.portable(text)));
        }
        if !self.metadata.is_file() {
            return Err(io::Error::other(format!("{} is not a plain file", self.path.display())));
        }
        fs::copy(&self.path, stored)?;
        fs::set_permissions(stored, Permissions::from_mode(self.metadata.permissions().mode() | 0o600))?;
        let copy = File::options().read(true).write(true).open(stored)?;
        let scan = padded_paths::scan(&copy, folders)?;
        padded_paths::fill(&copy, &scan.slots, |kind| Some(kind.placeholder()))?;
        if memo::version_now(&self.path)? != file_version(&self.path, &self.metadata) {
            return Err(io::Error::other(format!("{} has been built again", self.path.display())));
        }
        if self.metadata.len() > memo::SMALL_FILE_BYTES {
            memo::remember(folders, &self.path, scan.clone());
        }
        Ok(Content::Bytes(scan))
    }
}

impl NewEntry {
    pub(crate) fn bytes(&self) -> u64 {
        self.outputs.iter().map(|output| output.metadata.len()).sum()
    }

    /// Stores the result under `key`, and returns whether other worktrees can use it.
    pub(crate) fn write(
        mut self,
        store: &Store,
        key: Digest,
        max_bytes: u64,
        folders: &Folders,
    ) -> io::Result<bool> {
        let description_bytes = record::encode(&self.entry)?.len() as u64;
        let reservation = Reservation::make(store, self.bytes() + description_bytes, max_bytes)?;
        for (index, output) in self.outputs.iter().enumerate() {
            let content = output.copy(&reservation.folder().join(index.to_string()), folders)?;
            if matches!(&content, Content::Bytes(scan) if scan.names_worktree) {
                self.entry.only_for = Some(folders.identity());
            }
            self.entry.files.push(StoredFile { name: output.name.clone(), content });
            fail_point::reach("cache-store");
        }
        let description = record::encode(&self.entry)?;
        fs::write(reservation.folder().join(ENTRY_FILE), &description)?;

        self.remove_outdated(store, key);
        store.make_folder(&store.unit(key))?;
        let id = Digest::from_parts([description.as_slice()]);
        fs::rename(reservation.folder(), store.unit(key).join(id.to_string()))?;
        Ok(self.entry.only_for.is_none())
    }

    fn remove_outdated(&self, store: &Store, key: Digest) {
        if self.entry.edited_in.is_some() {
            let is_earlier_edit = |stored: &StoredEntry| stored.entry.edited_in == self.entry.edited_in;
            StoredEntry::of_unit(store, key).filter(is_earlier_edit).for_each(|stored| stored.remove());
        }
        for (_, folder) in entry::by_last_use(&store.unit(key)).iter().skip(MAX_ENTRIES_OF_UNIT - 1) {
            entry::remove(folder);
        }
    }
}
