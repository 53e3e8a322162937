//! Reading a job's log in constant memory, however large the log is.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::model::{Problem, Result};
use crate::sys::StatePath;

const BLOCK: usize = 64 * 1024;
/// A tail looks back this far and no further, so that output with no newline stays quick.
const LOOKBACK: u64 = 1 << 20;
const LOOKBACK_PER_LINE: u64 = 16 * 1024;

/// A job's log, open for reading. It holds a shared lock, which keeps the job from being pruned.
pub(crate) struct Log {
    file: File,
    path: PathBuf,
    block: Vec<u8>,
}

/// Where a tail begins.
#[derive(PartialEq, Eq)]
pub(crate) enum Tail {
    Whole,
    /// The lines are so long that the tail starts in the middle of one.
    Cut,
}

impl Log {
    pub(crate) fn open(path: &StatePath) -> Result<Self> {
        let opened = path.open().and_then(|file| file.lock_shared().map(|()| file));
        let path = path.shown();
        let file = opened.map_err(|cause| Problem::cannot("read", path, cause))?;
        Ok(Self { file, path: path.into(), block: vec![0; BLOCK] })
    }

    /// Runs `action` unless someone has the log at `path` open, and keeps new readers waiting meanwhile.
    pub(super) fn unless_open<T>(path: &StatePath, action: impl FnOnce() -> T) -> Option<T> {
        let file = path.open().ok();
        let is_unused = file.as_ref().is_none_or(|file| file.try_lock().is_ok());
        is_unused.then(action)
    }

    pub(crate) fn unread_bytes(&mut self) -> Result<u64> {
        let unread_bytes =
            self.file.stream_position().and_then(|read| Ok(self.file.metadata()?.len().saturating_sub(read)));
        unread_bytes.map_err(|cause| Problem::cannot("read", &self.path, cause))
    }

    /// The next bytes, or `None` if there are no more just now.
    pub(crate) fn next_block(&mut self) -> Result<Option<&[u8]>> {
        let length =
            self.file.read(&mut self.block).map_err(|cause| Problem::cannot("read", &self.path, cause))?;
        Ok((length > 0).then(|| &self.block[..length]))
    }

    pub(crate) fn skip_to_tail(&mut self, lines: u64) -> Result<Tail> {
        let found = self
            .find_tail(lines)
            .and_then(|(start, tail)| self.file.seek(SeekFrom::Start(start)).map(|_| tail));
        found.map_err(|cause| Problem::cannot("read", &self.path, cause))
    }

    fn find_tail(&mut self, lines: u64) -> io::Result<(u64, Tail)> {
        let length = self.file.metadata()?.len();
        if lines == 0 {
            return Ok((length, Tail::Whole));
        }
        let earliest =
            length.saturating_sub(lines.saturating_mul(LOOKBACK_PER_LINE).saturating_add(LOOKBACK));
        let mut wanted = lines;
        // The last byte ends a line or lies within one. Either way it starts none.
        let mut end = length.saturating_sub(1);
        while end > earliest {
            let start = end.saturating_sub(BLOCK as u64).max(earliest);
            let block = &mut self.block[..(end - start) as usize];
            self.file.read_exact_at(block, start)?;
            for (offset, _) in block.iter().enumerate().rev().filter(|&(_, &byte)| byte == b'\n') {
                wanted -= 1;
                if wanted == 0 {
                    return Ok((start + offset as u64 + 1, Tail::Whole));
                }
            }
            end = start;
        }
        Ok((earliest, if earliest == 0 { Tail::Whole } else { Tail::Cut }))
    }
}
