//! Reads and replaces the user's own files, and takes care of their links, modes and owners.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use crate::model::{Problem, Result};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_SYMLINKS: usize = 40;

/// A change to one file's contents. `None` means that the file does not exist.
pub(crate) struct FileEdit {
    pub(crate) path: PathBuf,
    pub(crate) before: Option<Vec<u8>>,
    pub(crate) after: Option<Vec<u8>>,
}

impl FileEdit {
    /// Makes the change, unless the file has changed since it was read.
    pub(super) fn apply(&self) -> Result<()> {
        if read(&self.path)? != self.before {
            return Err(
                Problem::cannot("write", &self.path, "it has changed in the meantime").help("run this again")
            );
        }
        let real = resolve_links(&self.path);
        let done = match &self.after {
            Some(contents) => replace(&real, contents),
            None => fs::remove_file(&real),
        };
        done.map_err(|cause| {
            Problem::cannot("write", &self.path, cause)
                .help("make the change that is shown in the file's source")
        })
    }
}

/// Returns `None` if the file does not exist.
pub(super) fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let read = || {
        let metadata = path.metadata()?;
        if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
            return Err(io::Error::other("it is not a plain file of at most 16 MiB"));
        }
        let mut bytes = Vec::new();
        File::open(path)?.read_to_end(&mut bytes).map(|_| bytes)
    };
    match read() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|cause| Problem::cannot("read", path, cause)),
    }
}

/// Returns where the file really is, or would be created. The last symlink may lead to nothing yet.
pub(super) fn resolve_links(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let last =
        std::iter::successors(Some(path.to_owned()), next).take(MAX_SYMLINKS).last().unwrap_or_default();
    let resolved =
        |ancestor: &Path| Some(ancestor.canonicalize().ok()?.join(last.strip_prefix(ancestor).ok()?));
    last.ancestors().find_map(resolved).map_or(last.clone(), |real| real.components().collect())
}

/// Replaces the file atomically, unless it has several hard links. Its mode and its owner stay the same.
pub(super) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let old = path.metadata().ok();
    if old.is_some() {
        // A rename would replace even a file that is meant to be read-only.
        access(path, AccessFlags::W_OK)?;
    }
    if old.as_ref().is_some_and(|old| old.nlink() > 1) {
        // A rename would separate the file from its other hard links.
        return overwrite(path, contents);
    }
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(contents)?;
    if let Some(old) = old {
        let _ = fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
        draft.as_file().set_permissions(Permissions::from_mode(old.mode()))?;
    }
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|failed| failed.error)
}

/// Writes a file in place. It is lengthened before any byte of it changes, so a full disk leaves it as it was.
fn overwrite(path: &Path, contents: &[u8]) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    let old_length = file.metadata()?.len();
    let (head, tail) = contents.split_at(contents.len().min(old_length as usize));
    if let Err(cause) = file.write_all_at(tail, old_length) {
        file.set_len(old_length)?;
        return Err(cause);
    }
    file.write_all_at(head, 0)?;
    file.set_len(contents.len() as u64)?;
    file.sync_all()
}
