//! Judging whether a step is up to date, and recording that it is.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::snapshot::{FileList, ListedFile, in_parallel, outside_of_all};
use super::stamps::{SeenFile, SeenFiles, SeenSets, StampFiles};
use crate::model::{Digest, FileChange, FileRole, Recipe, Staleness, Stamp, Success};
use crate::policy;
use crate::process::Slots;
use crate::queue::{Error, Queue};
use crate::sys::StateError;

const ROLES: [FileRole; 2] = [FileRole::Source, FileRole::Output];

pub(crate) struct UpToDateCheck {
    tracked: TrackedFiles,
    folder: PathBuf,
    stored: StampFiles,
    is_forced: bool,
    /// Stands for this run in the stamp.
    writer: Uuid,
    /// Once its command is about to start: the lock that says so, and whether another run was going.
    attendance: Option<(File, bool)>,
    /// The content of settled files, and of whole sets of them, by how they look from outside.
    contents: HashMap<Digest, Digest>,
    /// None until some file must be looked up.
    seen: Option<SeenFiles>,
    /// As of the last judgement, with the content of its sources.
    before: Result<(FileList, Digest), Staleness>,
}

impl UpToDateCheck {
    pub(crate) fn new(queue: &Queue, tracked: TrackedFiles, folder: PathBuf, is_forced: bool) -> Self {
        let stored = StampFiles::of(queue, tracked.key);
        Self {
            tracked,
            folder,
            stored,
            is_forced,
            writer: Uuid::new_v4(),
            attendance: None,
            contents: HashMap::new(),
            seen: None,
            before: Err(Staleness::NeverRan),
        }
    }

    /// The lanes that the step has so far.
    pub(crate) fn note_slots(&mut self, slots: &Slots) {
        let TrackedFiles { slots: named, recipe, .. } = &mut self.tracked;
        for (name, lane) in slots.iter().filter(|(name, _)| named.contains(name)) {
            recipe.variables.insert(name.clone(), Digest::of([&lane.to_le_bytes()[..]]));
        }
    }

    /// One that it names, and has no lane for yet.
    pub(crate) fn unknown_slot(&self) -> Option<&String> {
        self.tracked.slots.iter().find(|&name| !self.tracked.recipe.variables.contains_key(name))
    }

    /// It writes nothing.
    pub(crate) fn judge(&mut self) -> Result<(), Staleness> {
        self.contents.extend(self.stored.seen_sets().sets);
        let found =
            self.list().and_then(|listing| self.content(&listing.sources).map(|content| (listing, content)));
        let verdict = found
            .as_ref()
            .map_err(Staleness::clone)
            .and_then(|(listing, sources)| self.compare(listing, *sources));
        self.before = found;
        verdict
    }

    /// After a judgement of up to date: saves the next from reading what this one had to read.
    pub(crate) fn remember(&mut self) {
        let before = std::mem::replace(&mut self.before, Err(Staleness::NeverRan));
        if let Some((listing, _)) = before.ok().filter(|_| self.seen.is_some()) {
            let _ = self.save_seen(&listing);
        }
    }

    /// Call it before the command starts.
    pub(crate) fn begin(&mut self) -> Result<(), StateError> {
        self.attendance = Some(self.stored.attend()?);
        self.stored.set_stamp(&Stamp { success: None, writer: self.writer })
    }

    /// Call it once the step has passed. The error says why it will not be skipped next time.
    pub(crate) fn record(&mut self) -> Result<(), Staleness> {
        let (before, sources) = std::mem::replace(&mut self.before, Err(Staleness::NeverRan))?;
        let after = self.list()?;
        after.unmatched.clone().map_or(Ok(()), Err)?;
        // An edit that was undone may have been read too, so the content alone does not do.
        let touched = policy::file_changes(&outsides(&before.sources), &outsides(&after.sources));
        if !touched.is_empty() || self.content(&after.sources)? != sources {
            return Err(Staleness::Files(FileRole::Source, touched));
        }
        let success =
            Success { recipe: self.tracked.recipe.clone(), sources, outputs: self.content(&after.outputs)? };
        let is_the_last =
            self.stored.stamp().map_err(unusable)?.is_some_and(|last| last.writer == self.writer);
        if !is_the_last || matches!(self.attendance, Some((_, true))) {
            return Err(Staleness::Overlapped);
        }
        self.save_seen(&after)?;
        self.stored.set_stamp(&Stamp { success: Some(success), writer: self.writer }).map_err(unusable)
    }

    fn list(&self) -> Result<FileList, Staleness> {
        FileList::take(&self.folder, &self.tracked.sources, &self.tracked.outputs)
    }

    fn compare(&mut self, listing: &FileList, sources: Digest) -> Result<(), Staleness> {
        if self.is_forced {
            return Err(Staleness::Forced);
        }
        if let Some(unmatched @ Staleness::NoMatch(FileRole::Source, _)) = &listing.unmatched {
            return Err(unmatched.clone());
        }
        if let Some(name) = self.unknown_slot() {
            return Err(Staleness::SlotUnknown(name.clone()));
        }
        let stamp = self.stored.stamp().map_err(unusable)?;
        let success = policy::comparable(stamp.as_ref(), &self.tracked.recipe)?;
        let role = match sources == success.sources {
            false => FileRole::Source,
            true if self.content(&listing.outputs)? != success.outputs => FileRole::Output,
            true => return Ok(()),
        };
        Err(Staleness::Files(role, self.changes(listing, role)?))
    }

    fn changes(&mut self, listing: &FileList, role: FileRole) -> Result<Vec<FileChange>, Staleness> {
        let now = self.seen_now(listing.of(role))?;
        let then = self
            .seen
            .iter()
            .flat_map(|seen| if role == FileRole::Source { &seen.sources } else { &seen.outputs });
        Ok(policy::file_changes(&by_path(then), &by_path(now.iter())))
    }

    fn content(&mut self, files: &[ListedFile]) -> Result<Digest, Staleness> {
        match self.contents.get(&outside_of_all(files)) {
            Some(&known) => Ok(known),
            None => Ok(content_of_all(&self.seen_now(files)?)),
        }
    }

    /// Reads only the files that are not known from how they look.
    fn seen_now(&mut self, files: &[ListedFile]) -> Result<Vec<SeenFile>, Staleness> {
        if self.seen.is_none() {
            let seen = self.seen.insert(self.stored.seen_files());
            self.contents.extend(
                seen.sources
                    .iter()
                    .chain(&seen.outputs)
                    .filter_map(|file| Some((file.outside?, file.content))),
            );
        }
        let seen = in_parallel(files, |file| {
            let content = self
                .contents
                .get(&file.outside)
                .map_or_else(|| file.read(&self.folder), |&known| Ok(known))?;
            Ok(SeenFile {
                path: file.path.to_string_lossy().into_owned(),
                outside: file.is_settled.then_some(file.outside),
                content,
            })
        })?;
        self.contents.extend(seen.iter().filter_map(|file| Some((file.outside?, file.content))));
        Ok(seen)
    }

    fn save_seen(&mut self, listing: &FileList) -> Result<(), Staleness> {
        let seen = SeenFiles {
            sources: self.seen_now(&listing.sources)?,
            outputs: self.seen_now(&listing.outputs)?,
        };
        let both = ROLES.map(|role| listing.of(role)).into_iter().zip([&seen.sources, &seen.outputs]);
        let settled = both.filter(|(files, _)| files.iter().all(|file| file.is_settled));
        let sets = settled.map(|(files, seen)| (outside_of_all(files), content_of_all(seen))).collect();
        self.stored.set_seen(&SeenSets { sets }, &seen);
        Ok(())
    }
}

fn unusable(error: StateError) -> Staleness {
    Staleness::Unreadable(Error::from(error).to_string())
}

fn content_of_all(files: &[SeenFile]) -> Digest {
    Digest::of(files.iter().map(|file| file.content.as_bytes()))
}

fn by_path<'a>(files: impl Iterator<Item = &'a SeenFile>) -> BTreeMap<Cow<'a, str>, Digest> {
    files.map(|file| (file.path.as_str().into(), file.content)).collect()
}

/// Of those that the step itself has no reason to touch.
fn outsides(files: &[ListedFile]) -> BTreeMap<Cow<'_, str>, Digest> {
    files
        .iter()
        .filter(|file| !file.is_rewritten)
        .map(|file| (file.path.to_string_lossy(), file.outside))
        .collect()
}

/// Of a step that is skipped while it is up to date.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct TrackedFiles {
    /// Stands for this step of this checkout.
    pub(crate) key: Digest,
    pub(crate) recipe: Recipe,
    /// The `MARSHAL_SLOT_*` variables that it names, whose lanes complete its recipe.
    pub(crate) slots: Vec<String>,
    pub(crate) sources: Vec<String>,
    pub(crate) outputs: Vec<String>,
}
