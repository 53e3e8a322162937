//! Facts about a file that are kept in the build folder, for as long as that file is not rebuilt.
//!
//! A build trusts these as it trusts the programs in that folder. `cargo clean` removes them with the rest.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::folders::Folders;
use crate::model::Digest;
use crate::sys::record::{self, Record};

/// The name of marshal's own folder in the build folder.
pub(crate) const OWN_FOLDER: &str = ".marshal";
/// A file up to this size is quicker to read again than to keep a memo of.
pub(super) const SMALL_FILE_BYTES: u64 = 64 << 10;

/// A kind of fact.
pub(super) trait Memo: Serialize + DeserializeOwned {
    const TOPIC: &str;
}

#[derive(Serialize, Deserialize)]
struct StoredMemo<T> {
    file: Digest,
    fact: T,
}

impl<T: Memo> Record for StoredMemo<T> {
    const VERSION: u64 = 1;
}

/// Returns a hash that changes when the file is written or replaced, and not when cargo makes a hard link to it.
pub(super) fn file_version(path: &Path, file: &Metadata) -> Digest {
    // `cargo check` dates a library's metadata back. The compiler only ever replaces such a file, so its birth counts.
    let is_metadata = path.extension().is_some_and(|extension| extension == "rmeta");
    let time = if is_metadata { file.created().or_else(|_| file.modified()) } else { file.modified() };
    let since_epoch =
        time.ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok()).unwrap_or_default();
    let numbers = [file.ino(), file.len(), since_epoch.as_secs(), since_epoch.subsec_nanos().into()];
    Digest::from_parts([numbers.map(u64::to_le_bytes).as_flattened()])
}

pub(super) fn version_now(path: &Path) -> io::Result<Digest> {
    Ok(file_version(path, &path.metadata()?))
}

pub(super) fn own_folder(folders: &Folders) -> PathBuf {
    Path::new(&folders.build).join(OWN_FOLDER)
}

pub(super) fn recall<T: Memo>(folders: &Folders, file: &Path) -> Option<T> {
    let path = memo_path::<T>(folders, file);
    let stored: StoredMemo<T> = record::decode(&fs::read(&path).ok()?, &path).ok()?;
    (stored.file == version_now(file).ok()?).then_some(stored.fact)
}

/// Keeps a fact about the file as it is now. An error is ignored, since a missing memo is always safe.
pub(super) fn remember<T: Memo>(folders: &Folders, file: &Path, fact: T) {
    if let Ok(version) = version_now(file) {
        write(folders, file, StoredMemo { file: version, fact });
    }
}

/// Returns the fact, and works it out only if it is not known.
pub(super) fn recall_or<T: Memo + Clone>(
    folders: &Folders,
    file: &Path,
    work_out: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    if let Some(fact) = recall(folders, file) {
        return Ok(fact);
    }
    let version = version_now(file)?;
    let fact = work_out()?;
    write(folders, file, StoredMemo { file: version, fact: fact.clone() });
    Ok(fact)
}

fn write<T: Memo>(folders: &Folders, file: &Path, memo: StoredMemo<T>) {
    // The build folder must not be made again if it has just been removed.
    let _ = fs::create_dir(own_folder(folders));
    let _ = tempfile::NamedTempFile::new_in(own_folder(folders)).and_then(|mut draft| {
        io::Write::write_all(&mut draft, &record::encode(&memo)?)?;
        Ok(draft.persist(memo_path::<T>(folders, file))?)
    });
}

/// The name depends on the file's whole path, so a build folder that is moved or copied starts with no memos.
fn memo_path<T: Memo>(folders: &Folders, file: &Path) -> PathBuf {
    let name = Digest::from_parts([file.as_os_str().as_encoded_bytes()]);
    own_folder(folders).join(format!("{name}.{}", T::TOPIC))
}
