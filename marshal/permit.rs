//! A number of lanes that processes share through kernel locks. Nothing here waits.
//!
//! A lane is held for as long as its [`Permit`] lives, and a crash frees it. A second request
//! from the same process takes a second lane.
//!
//! ```
//! use marshal::permit::Lanes;
//!
//! # let folder = tempfile::tempdir()?;
//! let ports = Lanes::new(folder.path(), "ports", 1);
//!
//! let first = ports.try_acquire("the web tests")?.expect("the lane is free");
//! assert_eq!(first.lane(), 0);
//! assert_eq!(ports.try_acquire("the api tests")?.unwrap_err().note, "the web tests");
//!
//! drop(first);
//! assert!(ports.try_acquire("the api tests")?.is_ok());
//! # Ok::<(), std::io::Error>(())
//! ```

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use nix::errno::Errno;
use nix::libc;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::sys::StatePath;
use crate::sys::lock::{record_lock, record_lock_owner};
use crate::sys::record::{self, Record};

const LONGEST_RECORD: u64 = 1 << 20;

/// The lanes of one key in one folder.
#[derive(Debug, Clone)]
pub struct Lanes {
    folder: StatePath,
    key: Uuid,
    count: u32,
}

/// A held lane. Dropping it frees the lane.
#[derive(Debug)]
#[must_use = "the lane is freed when the permit is dropped"]
pub struct Permit {
    file: File,
    lane: u32,
}

/// Who has a lane. The pid and note are blank for the instant before the holder writes them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// The lane, from 0.
    pub lane: u32,
    /// The holder's process id, as it sees it.
    pub pid: u32,
    /// What the holder wrote about itself.
    pub note: String,
}

#[derive(Default, Serialize, Deserialize)]
struct LaneRecord {
    pid: u32,
    note: String,
}

impl Record for LaneRecord {
    const VERSION: u64 = 1;
}

impl Lanes {
    /// `count` lanes for `key`, which may be any text. The folder is made when first needed.
    pub fn new(folder: impl AsRef<Path>, key: &str, count: u32) -> Self {
        Self::within(StatePath::trusted(folder.as_ref()), key, count)
    }

    pub(crate) fn within(folder: StatePath, key: &str, count: u32) -> Self {
        Self { folder, key: Uuid::new_v5(&Uuid::NAMESPACE_OID, key.as_bytes()), count }
    }

    /// Takes the lowest free lane, or names the holder of the first. Zero lanes are an error.
    pub fn try_acquire(&self, note: &str) -> io::Result<Result<Permit, Holder>> {
        let mut first_holder = None;
        for lane in 0..self.count {
            let file = self.path(lane).open_or_create()?;
            match record_lock(&file, libc::F_OFD_SETLK, libc::F_WRLCK as _) {
                Ok(_) => {
                    let permit = Permit { file, lane };
                    permit.set_note(note)?;
                    return Ok(Ok(permit));
                }
                Err(Errno::EAGAIN | Errno::EACCES) => first_holder.get_or_insert_with(|| holder(&file, lane)),
                Err(error) => return Err(error.into()),
            };
        }
        first_holder
            .map(Err)
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "there must be a lane"))
    }

    /// Everyone who has a lane now. Looking never makes a lane seem taken.
    pub fn holders(&self) -> io::Result<Vec<Holder>> {
        let mut holders = Vec::new();
        for lane in 0..self.count {
            // Lanes are made in order, so none lies beyond a missing one.
            let Some(file) = self.path(lane).open_if_present()? else { break };
            if record_lock_owner(&file)?.is_some() {
                holders.push(holder(&file, lane));
            }
        }
        Ok(holders)
    }

    fn path(&self, lane: u32) -> StatePath {
        self.folder.join(format!("{}.{lane}", self.key.simple()))
    }
}

impl Permit {
    /// The lane, from 0.
    pub fn lane(&self) -> u32 {
        self.lane
    }

    pub(crate) fn set_note(&self, note: &str) -> io::Result<()> {
        let line = record::encode(&LaneRecord { pid: std::process::id(), note: note.to_owned() })?;
        self.file.write_all_at(&line, 0)
    }

    pub(crate) fn was_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        // Closing is not enough while another thread's fork has a copy of the descriptor.
        let _ = record_lock(&self.file, libc::F_OFD_SETLK, libc::F_UNLCK as _);
    }
}

/// Only the first line counts: what follows it is the end of an earlier, longer note.
fn holder(file: &File, lane: u32) -> Holder {
    let mut bytes = Vec::new();
    let _ = file.take(LONGEST_RECORD).read_to_end(&mut bytes);
    let line = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let LaneRecord { pid, note } = record::decode(line, Path::new("")).unwrap_or_default();
    Holder { lane, pid, note }
}
