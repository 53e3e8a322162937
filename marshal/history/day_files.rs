//! A folder of records that are only ever appended, with one file of JSON lines for each day.

use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use crate::model::{Problem, Result};
use crate::queue::Queue;
use crate::sys::record::{self, Record};
use crate::sys::{StateEntry, StateError, StatePath};

#[derive(Clone, Copy)]
pub(super) struct DayFiles<'a> {
    pub(super) queue: &'a Queue,
    pub(super) folder: StateEntry,
}

impl DayFiles<'_> {
    pub(super) fn append(self, record: &impl Record) -> io::Result<()> {
        let mut file = self.path(day(Timestamp::now())).append_or_create()?;
        let mut line = record::encode(record)?;
        let mut last = [b'\n'];
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        // After a torn line, start a new one, or both would be lost.
        if last != [b'\n'] {
            line.insert(0, b'\n');
        }
        file.write_all(&line)
    }

    /// Returns the days that have a file, oldest first.
    pub(super) fn days(self) -> Result<Vec<Date>> {
        let names = self.queue.folder().list(self.folder)?;
        let mut days: Vec<Date> =
            names.iter().filter_map(|name| name.to_str()?.strip_suffix(".jsonl")?.parse().ok()).collect();
        days.sort_unstable();
        Ok(days)
    }

    /// Returns the lines in the `last_bytes` of a day's file.
    pub(super) fn lines(self, date: Date, last_bytes: u64) -> impl Iterator<Item = Vec<u8>> + use<> {
        let opened = self.path(date).open().and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(last_bytes)))?;
            Ok(BufReader::with_capacity(64 * 1024, file))
        });
        opened.into_iter().flat_map(|file| file.split(b'\n').map_while(Result::ok))
    }

    /// Gives `visit` each record in the files of the day of `since` and later. Returns a warning if a newer release
    /// wrote some of the lines.
    pub(super) fn each<T: Record>(
        self,
        since: Timestamp,
        mut visit: impl FnMut(T),
    ) -> Result<Option<Problem>> {
        let mut newer = None;
        for date in self.days()?.into_iter().filter(|&date| date >= day(since)) {
            let path = self.path(date);
            for line in self.lines(date, u64::MAX) {
                match record::decode(&line, path.shown()) {
                    Ok(record) => visit(record),
                    Err(error @ StateError::Newer { .. }) => newer = Some(error.into()),
                    Err(_) => {}
                }
            }
        }
        Ok(newer)
    }

    /// Removes the days that had ended by `cutoff`, or every day if there is none. Returns how many it removed.
    pub(super) fn prune(self, cutoff: Option<Timestamp>) -> Result<usize> {
        let old = self.days()?.into_iter().filter(|&date| cutoff.is_none_or(|cutoff| date < day(cutoff)));
        Ok(old.filter(|&date| self.path(date).remove().is_ok()).count())
    }

    pub(super) fn path(self, date: Date) -> StatePath {
        self.queue.folder().join(self.folder).join(format!("{date}.jsonl"))
    }
}

fn day(moment: Timestamp) -> Date {
    Offset::UTC.to_datetime(moment).date()
}
