//! A number of lanes that processes share through kernel locks. Nothing here waits.
//!
//! A lane is held for as long as its [`Permit`] lives, and a crash frees it. A process gets no
//! favours from itself: its second request takes a second lane.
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

use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const VERSION: u32 = 1;
const LONGEST_RECORD: u64 = 1 << 20;

/// The lanes of one key in one folder.
#[derive(Debug, Clone)]
pub struct Lanes {
    folder: PathBuf,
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
struct Record {
    version: u32,
    pid: u32,
    note: String,
}

impl Lanes {
    /// `count` lanes for `key`, which may be any text. The folder is made when first needed.
    pub fn new(folder: impl AsRef<Path>, key: &str, count: u32) -> Self {
        let key = Uuid::new_v5(&Uuid::NAMESPACE_OID, key.as_bytes());
        Self { folder: folder.as_ref().to_owned(), key, count }
    }

    /// Takes the lowest free lane, or names the holder of the first. Zero lanes are an error.
    pub fn try_acquire(&self, note: &str) -> io::Result<Result<Permit, Holder>> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut first_holder = None;
        for lane in 0..self.count {
            let file = File::options()
                .read(true)
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o600)
                .open(self.path(lane))?;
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
            let file = match File::open(self.path(lane)) {
                // Lanes are made in order, so none lies beyond a missing one.
                Err(error) if error.kind() == io::ErrorKind::NotFound => break,
                opened => opened?,
            };
            if lock_owner(&file)?.is_some() {
                holders.push(holder(&file, lane));
            }
        }
        Ok(holders)
    }

    fn path(&self, lane: u32) -> PathBuf {
        self.folder.join(format!("{}.{lane}", self.key.simple()))
    }
}

impl Permit {
    /// The lane, from 0.
    pub fn lane(&self) -> u32 {
        self.lane
    }

    pub(crate) fn set_note(&self, note: &str) -> io::Result<()> {
        let record = Record { version: VERSION, pid: std::process::id(), note: note.to_owned() };
        let mut line = serde_json::to_vec(&record)?;
        line.push(b'\n');
        self.file.write_all_at(&line, 0)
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
    let Record { pid, note, .. } = serde_json::from_slice(line).unwrap_or_default();
    Holder { lane, pid, note }
}

/// Asks who has a record lock on the file, without taking one. A pid below 1 is unknown.
pub(crate) fn lock_owner(file: &File) -> io::Result<Option<libc::pid_t>> {
    let found = record_lock(file, libc::F_OFD_GETLK, libc::F_WRLCK as _)?;
    Ok((found.l_type != libc::F_UNLCK as libc::c_short).then_some(found.l_pid))
}

/// One `fcntl` lock call on the whole file. It allocates nothing, so it may follow a fork.
pub(crate) fn record_lock(file: &File, call: libc::c_int, kind: libc::c_short) -> nix::Result<libc::flock> {
    let mut lock =
        libc::flock { l_type: kind, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 };
    // SAFETY: the descriptor is open, and every lock call takes a pointer to one `flock`.
    Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), call, &raw mut lock) })?;
    Ok(lock)
}
