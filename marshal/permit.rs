//! A fixed number of lanes that processes share through kernel locks. Nothing here waits.
//!
//! Each lane is a file, and holding the lane means holding a lock on that file. A lane is held for as long
//! as its [`Permit`] lives, and a crash frees it. A second request from the same process takes a second
//! lane.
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

/// How much of a lane's file is read.
const MAX_RECORD_BYTES: u64 = 1 << 20;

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

/// The process that holds a lane. The pid is 0 and the note is empty for the instant before the holder has
/// written them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// The lane's number, counting from 0.
    pub lane: u32,
    /// The holder's process id, in its own PID namespace.
    pub pid: u32,
    /// What the holder wrote about itself.
    pub note: String,
}

/// What a holder writes in its lane's file.
#[derive(Default, Serialize, Deserialize)]
struct LaneRecord {
    pid: u32,
    note: String,
}

impl Record for LaneRecord {
    const VERSION: u64 = 1;
}

impl Lanes {
    /// Describes `count` lanes for `key`, which may be any text. The folder is created when it is first
    /// needed.
    pub fn new(folder: impl AsRef<Path>, key: &str, count: u32) -> Self {
        Self::within(StatePath::trusted(folder.as_ref()), key, count)
    }

    /// Works like `new`, for a folder inside the state folder.
    pub(crate) fn within(folder: StatePath, key: &str, count: u32) -> Self {
        Self { folder, key: Uuid::new_v5(&Uuid::NAMESPACE_OID, key.as_bytes()), count }
    }

    /// Takes the lowest free lane and writes `note` in it. If every lane is held, it returns the holder of
    /// the first. A count of zero is an error.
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
                Err(Errno::EAGAIN | Errno::EACCES) => {
                    first_holder.get_or_insert_with(|| read_holder(&file, lane));
                }
                Err(error) => return Err(error.into()),
            }
        }
        match first_holder {
            Some(holder) => Ok(Err(holder)),
            None => Err(io::Error::new(io::ErrorKind::InvalidInput, "there must be a lane")),
        }
    }

    /// Returns the holder of each lane that is held now. It takes no lock, so it never makes a free lane
    /// seem held.
    pub fn holders(&self) -> io::Result<Vec<Holder>> {
        let mut holders = Vec::new();
        for lane in 0..self.count {
            // Lanes are created in order, so there is none after a missing one.
            let Some(file) = self.path(lane).open_if_present()? else { break };
            if record_lock_owner(&file)?.is_some() {
                holders.push(read_holder(&file, lane));
            }
        }
        Ok(holders)
    }

    fn path(&self, lane: u32) -> StatePath {
        self.folder.join(format!("{}.{lane}", self.key.simple()))
    }
}

impl Permit {
    /// Returns the lane's number, counting from 0.
    pub fn lane(&self) -> u32 {
        self.lane
    }

    pub(crate) fn set_note(&self, note: &str) -> io::Result<()> {
        let line = record::encode(&LaneRecord { pid: std::process::id(), note: note.to_owned() })?;
        self.file.write_all_at(&line, 0)
    }

    /// Returns whether the lane's file has been deleted, so that others cannot see that it is held.
    pub(crate) fn was_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        // Closing the file is not enough, because a fork in another thread may have a copy of the
        // descriptor.
        let _ = record_lock(&self.file, libc::F_OFD_SETLK, libc::F_UNLCK as _);
    }
}

/// Reads who holds a lane. Only the first line counts, since anything after it is the end of an earlier,
/// longer note.
fn read_holder(file: &File, lane: u32) -> Holder {
    let mut bytes = Vec::new();
    let _ = file.take(MAX_RECORD_BYTES).read_to_end(&mut bytes);
    let line = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let LaneRecord { pid, note } = record::decode(line, Path::new("")).unwrap_or_default();
    Holder { lane, pid, note }
}
