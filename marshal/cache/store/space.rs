//! Keeps a store within its size limit.
//!
//! Measuring a store takes long, so its `size` file keeps a running total. The total only grows, and is therefore
//! never too low. The store is measured, and trimmed, when the total passes the limit.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use uuid::Uuid;
use walkdir::WalkDir;

use super::entry::{self, ENTRY_FILE};
use super::location::Store;
use crate::sys::Backoff;
use crate::sys::files::free_disk;
use crate::sys::lock::is_locked;
use crate::tools::cargo::build_dir::entries;

/// The store must leave this much of its disk free, so that it is never what makes a build fail.
const MIN_FREE_BYTES: u64 = 1 << 30;
/// A trim goes this far below the limit, so that the next one is not due at once.
const TRIMMED_PERCENT: u64 = 90;
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// What a store holds.
#[derive(Default, Clone, Copy)]
pub(crate) struct StoreSize {
    pub(crate) bytes: u64,
    pub(crate) entries: usize,
}

/// Room for one entry, and the folder in which to write it. The folder is removed unless it has been renamed.
pub(super) struct Reservation {
    folder: PathBuf,
    /// This lock tells others that the folder has not been abandoned.
    _lock: File,
}

impl StoreSize {
    /// Measures all that is in the folder, without following links.
    pub(crate) fn of(folder: &Path) -> Self {
        let mut size = Self::default();
        for file in WalkDir::new(folder).follow_root_links(false).into_iter().flatten() {
            if let Some(found) = file.path().symlink_metadata().ok().filter(fs::Metadata::is_file) {
                size.bytes += found.len();
                size.entries += usize::from(file.path().ends_with(ENTRY_FILE));
            }
        }
        size
    }
}

impl Reservation {
    pub(super) fn make(store: &Store, bytes: u64, max_bytes: u64) -> io::Result<Self> {
        if bytes > max_bytes {
            return Err(io::Error::other("it is larger than `cache.max-size`"));
        }
        if free_disk(&store.path).is_some_and(|free| free < bytes.saturating_add(MIN_FREE_BYTES)) {
            return Err(io::Error::other("the cache's disk is nearly full"));
        }
        let incoming = store.path.join("incoming");
        store.make_folder(&incoming)?;
        // Pruning removes a sandbox's store once its folder is old.
        entry::touch(&File::open(&store.path)?)?;
        let mut size_file = lock_size_file(store)?;
        for (_, folder) in entries(&incoming) {
            if !File::open(&folder).and_then(|file| is_locked(&file)).unwrap_or(false) {
                let _ = fs::remove_dir_all(folder);
            }
        }

        let mut text = String::new();
        let known_total =
            size_file.read_to_string(&mut text).ok().and_then(|_| text.trim().parse::<u64>().ok());
        let total = match known_total {
            Some(total) if total.saturating_add(bytes) <= max_bytes => total,
            _ => trim(store, (max_bytes / 100 * TRIMMED_PERCENT).saturating_sub(bytes)),
        };
        size_file.write_all_at(format!("{:20}\n", total.saturating_add(bytes)).as_bytes(), 0)?;

        // The folder's name has its size, since a trim must count what is not written yet.
        let folder = incoming.join(format!("{bytes}-{}", Uuid::new_v4().simple()));
        fs::create_dir(&folder)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        Ok(Self { folder, _lock: lock })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn lock_size_file(store: &Store) -> io::Result<File> {
    let file =
        File::options().read(true).write(true).create(true).truncate(false).open(store.path.join("size"))?;
    let mut retry =
        Backoff::doubling(Duration::from_micros(200), Duration::from_millis(20)).within(LOCK_TIMEOUT);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if retry.sleep() => {}
            Err(cause) => return Err(cause.into()),
        }
    }
}

/// Removes the entries that were used longest ago until the rest fit in `room`, and returns the bytes that are left.
fn trim(store: &Store, room: u64) -> u64 {
    let reserved_bytes = |(name, _): (String, PathBuf)| name.split_once('-')?.0.parse::<u64>().ok();
    let mut total =
        entries(&store.path.join("incoming")).filter_map(reserved_bytes).fold(0, u64::saturating_add);
    let units: Vec<PathBuf> = entries(&store.units()).map(|(_, unit)| unit).collect();
    let mut all: Vec<(SystemTime, PathBuf)> =
        units.iter().flat_map(|unit| entry::by_last_use(unit)).collect();
    all.sort_by(|first, second| second.cmp(first));
    let mut is_full = false;
    for (_, folder) in all {
        let with_entry = total.saturating_add(StoreSize::of(&folder).bytes);
        is_full |= with_entry > room;
        if is_full {
            entry::remove(&folder);
        } else {
            total = with_entry;
        }
    }
    if is_full {
        for unit in units.iter().filter(|unit| entry::by_last_use(unit).is_empty()) {
            let _ = fs::remove_dir_all(unit);
        }
    }
    total
}
