//! Waits until a set of files has changed, and the changes have stopped.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use jiff::Timestamp;

use super::events::Events;
use super::file_set::FileSet;
use super::listing::Listing;
use super::own_writes::{Evidence, OwnWrites, Write};
use crate::files::parallel;
use crate::files::snapshot::{FileSnapshot, FileState};
use crate::model::{Digest, Problem, Result, between};
use crate::sys::Backoff;
use crate::tools::npm::package::Manager;

/// A burst of saves is over once nothing has changed for this long.
const QUIET_PERIOD: Duration = Duration::from_millis(200);
/// A file that never stops changing must not put the run off for ever.
const MAX_BURST: Duration = Duration::from_secs(5);
/// Every edit comes during the run of a service, so only a write this soon after its start is suspect for its kind.
const START_UP: Duration = Duration::from_secs(10);
/// A larger file is compared by its metadata alone.
const MAX_HASHED_BYTES: u64 = 4 << 20;

pub(crate) struct Watcher {
    set: FileSet,
    events: Events,
    listing: Listing,
    /// The files as the current run has them.
    baseline: Files,
    /// Whether something may have changed that no event will tell of.
    needs_rescan: bool,
    own_writes: OwnWrites,
}

/// When a run began and ended. Another thread sets the end.
pub(crate) struct RunTimes {
    began: Timestamp,
    ended: OnceLock<Timestamp>,
}

type Files = BTreeMap<PathBuf, SeenFile>;

#[derive(Clone)]
struct SeenFile {
    state: FileState,
    content: Digest,
}

impl RunTimes {
    pub(crate) fn begin() -> Self {
        Self { began: Timestamp::now(), ended: OnceLock::new() }
    }

    pub(crate) fn end(&self) {
        let _ = self.ended.set(Timestamp::now());
    }

    fn includes(&self, moment: Timestamp) -> bool {
        self.ended.get().is_none_or(|&ended| moment <= ended)
    }
}

impl Watcher {
    pub(crate) fn new(set: FileSet) -> Result<Self> {
        let mut watcher = Self {
            set,
            events: Events::new()?,
            listing: Listing::default(),
            baseline: Files::new(),
            needs_rescan: false,
            own_writes: OwnWrites::default(),
        };
        watcher.take_baseline()?;
        Ok(watcher)
    }

    /// Takes the files as they are now for those of the next run. Call this before that run is planned.
    pub(crate) fn take_baseline(&mut self) -> Result<()> {
        Backoff::fixed(self.own_writes.delay_of_next_run()).sleep();
        self.baseline = self.scan(&self.baseline.clone())?;
        Ok(())
    }

    /// Switches to the files of a new plan. One that has changed since the baseline still counts as changed, since
    /// the plan may have been made from the old one.
    pub(crate) fn switch_to(&mut self, set: FileSet) -> Result<()> {
        self.set = set;
        let mut before = std::mem::take(&mut self.baseline);
        self.baseline = self.scan(&before)?;
        for (path, file) in &mut self.baseline {
            if let Some(earlier) = before.remove(path) {
                self.needs_rescan |= earlier.content != file.content;
                *file = earlier;
            }
        }
        Ok(())
    }

    pub(crate) fn file_count(&self) -> usize {
        self.baseline.len()
    }

    /// Blocks until the run is out of date, and returns the files that make it so. `on_own_write` is told of each
    /// file that turns out to be the run's own.
    pub(crate) fn wait_for_change(
        &mut self,
        run: &RunTimes,
        on_own_write: impl Fn(&Path),
    ) -> Result<Vec<PathBuf>> {
        loop {
            if !std::mem::take(&mut self.needs_rescan) {
                self.events.wait(&self.listing.ignored)?;
            }
            let now = self.scan_until_quiet()?;
            let (changed, writes) = self.changes(&now, run);
            self.baseline = now;
            if !changed.is_empty() {
                self.own_writes.record_run(writes).iter().for_each(|file| on_own_write(file));
                return Ok(changed);
            }
        }
    }

    fn scan_until_quiet(&mut self) -> Result<Files> {
        let mut last = self.scan(&self.baseline.clone())?;
        let mut pauses = Backoff::fixed(QUIET_PERIOD).within(MAX_BURST);
        while pauses.sleep() {
            let now = self.scan(&last)?;
            let is_quiet =
                differing(&last, &now).into_iter().all(|file| self.own_writes.always_includes(file));
            last = now;
            if is_quiet {
                break;
            }
        }
        Ok(last)
    }

    /// Lists the files, and hashes each one that is not as it was `before`.
    fn scan(&mut self, before: &Files) -> Result<Files> {
        self.events.clear();
        self.listing = self.set.list()?;
        self.needs_rescan = self.events.subscribe(&self.listing.folders)?;
        let paths = Vec::from_iter(&self.listing.files);
        let unreadable = |_| Problem::new("cannot watch for changes, since a file cannot be looked at");
        let snapshot = FileSnapshot::capture(Path::new("/"), &paths).map_err(unreadable)?;
        let seen = parallel::try_map(&snapshot.files, |state| {
            let content = match before.get(&state.path) {
                Some(known) if known.state.is_settled && known.state.metadata_hash == state.metadata_hash => {
                    known.content
                }
                _ if state.length > MAX_HASHED_BYTES => state.metadata_hash,
                _ => snapshot.content_hash(state).unwrap_or(state.metadata_hash),
            };
            Ok((state.path.clone(), SeenFile { state: state.clone(), content }))
        });
        seen.map(Files::from_iter)
    }

    /// Returns the files that put the run out of date, and the changes among those that could be its own doing.
    fn changes(&mut self, now: &Files, run: &RunTimes) -> (Vec<PathBuf>, Vec<Write>) {
        let committed_kinds = LazyCell::new(|| self.set.committed_kinds());
        let (mut changed, mut writes) = (Vec::new(), Vec::new());
        for path in differing(&self.baseline, now) {
            let (old, new) = (self.baseline.get(path), now.get(path));
            let is_input = self.listing.declared_inputs.contains(path);
            let is_uncommitted_kind = || {
                let kind = path.extension().unwrap_or_default();
                !is_input && committed_kinds.as_ref().is_some_and(|kinds| !kinds.contains(kind))
            };
            let after = match new {
                Some(new) if run.includes(new.state.changed_at) => {
                    let is_rewritten = old.is_some_and(|old| old.content == new.content);
                    let is_first_lock = old.is_none() && is_lock_file(path);
                    if is_rewritten || is_first_lock {
                        continue;
                    }
                    Some(between(run.began, new.state.changed_at))
                }
                // While nothing runs, any save counts.
                Some(_) => {
                    self.own_writes.forget(path);
                    None
                }
                // A file that is still there has only left the set, as when git begins to ignore it.
                None if path.symlink_metadata().is_ok() => continue,
                // A removal has no time, and a run often removes its scratch file just before it ends.
                None => is_uncommitted_kind().then_some(Duration::ZERO),
            };
            if let (Some(after), false) = (after, is_input) {
                let evidence = match old {
                    _ if (!self.set.has_endless_service || after < START_UP) && is_uncommitted_kind() => {
                        Evidence::UncommittedKind
                    }
                    None => Evidence::NewFile,
                    Some(_) => Evidence::None,
                };
                let write = Write { file: path.clone(), after, evidence };
                if self.own_writes.includes(&write) || self.own_writes.always_includes(path) {
                    continue;
                }
                writes.push(write);
            }
            changed.push(path.clone());
        }
        (changed, writes)
    }
}

/// Cargo and the package managers make their lock files when they first run.
fn is_lock_file(path: &Path) -> bool {
    let names = Manager::ALL.iter().flat_map(|manager| manager.lock_files());
    names.chain(&["Cargo.lock"]).any(|name| path.ends_with(name))
}

/// Returns the files that were added, touched or removed.
fn differing<'a>(before: &'a Files, now: &'a Files) -> BTreeSet<&'a PathBuf> {
    let version = |file: &SeenFile| (file.state.metadata_hash, file.content);
    before
        .keys()
        .chain(now.keys())
        .filter(|&path| before.get(path).map(version) != now.get(path).map(version))
        .collect()
}
