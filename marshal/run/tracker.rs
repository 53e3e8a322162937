//! Judging whether a step is up to date, and recording that it is.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use super::file_list::{FileList, ListedFile, in_parallel};
use crate::model::{Digest, FileChange, FileRole, Staleness, Stamp, Success};
use crate::policy;
use crate::project::{Step, Tracked};
use crate::queue::{Error, Queue};
use crate::records::stamps::{SeenFile, SeenFiles, SeenSets, StampFiles};
use crate::sys::StateError;

const ROLES: [FileRole; 2] = [FileRole::Source, FileRole::Output];

pub(super) struct Tracker {
    tracked: Tracked,
    folder: PathBuf,
    stored: StampFiles,
    is_forced: bool,
    /// The content of settled files, and of whole sets of them, by how they look from outside.
    contents: HashMap<Digest, Digest>,
    /// None until some file must be looked up.
    seen: Option<SeenFiles>,
    /// As of the last judgement, with the content of its sources.
    before: Result<(FileList, Digest), Staleness>,
}

impl Tracker {
    /// None if the step is never skipped.
    pub(super) fn of(queue: &Queue, step: &Step, is_forced: bool) -> Option<Self> {
        let (tracked, folder) = (step.tracked.clone()?, step.invocation.as_ref()?.folder().to_owned());
        let stored = StampFiles::of(queue, tracked.key);
        Some(Self {
            tracked,
            folder,
            stored,
            is_forced,
            contents: HashMap::new(),
            seen: None,
            before: Err(Staleness::NeverRan),
        })
    }

    /// It writes nothing.
    pub(super) fn judge(&mut self) -> Result<(), Staleness> {
        self.contents.extend(self.stored.seen_sets().sets);
        let found = FileList::take(&self.folder, &self.tracked)
            .and_then(|listing| self.content(&listing.sources).map(|content| (listing, content)));
        let verdict = found
            .as_ref()
            .map_err(Staleness::clone)
            .and_then(|(listing, sources)| self.compare(listing, *sources));
        self.before = found;
        verdict
    }

    /// After a judgement of up to date: saves the next from reading what this one had to read.
    pub(super) fn remember(&mut self) {
        let before = std::mem::replace(&mut self.before, Err(Staleness::NeverRan));
        if let Some((listing, _)) = before.ok().filter(|_| self.seen.is_some()) {
            let _ = self.save_seen(&listing);
        }
    }

    /// Call it before the command starts, and again if it fails, since another run may have passed meanwhile.
    pub(super) fn forget(&self) -> Result<(), StateError> {
        self.stored.set_stamp(&Stamp { success: None })
    }

    /// Call it once the step has passed. The error says why it will not be skipped next time.
    pub(super) fn record(&mut self) -> Result<(), Staleness> {
        let (before, sources) = std::mem::replace(&mut self.before, Err(Staleness::NeverRan))?;
        let after = FileList::take(&self.folder, &self.tracked)?;
        after.unmatched.clone().map_or(Ok(()), Err)?;
        // An edit that was undone may have been read too, so the content alone does not do.
        let touched = policy::file_changes(&outsides(&before.sources), &outsides(&after.sources));
        if !touched.is_empty() || self.content(&after.sources)? != sources {
            return Err(Staleness::Files(FileRole::Source, touched));
        }
        let success =
            Success { recipe: self.tracked.recipe.clone(), sources, outputs: self.content(&after.outputs)? };
        self.save_seen(&after)?;
        self.stored
            .set_stamp(&Stamp { success: Some(success) })
            .map_err(|error| Staleness::Unreadable(Error::from(error).to_string()))
    }

    fn compare(&mut self, listing: &FileList, sources: Digest) -> Result<(), Staleness> {
        if self.is_forced {
            return Err(Staleness::Forced);
        }
        if let Some(unmatched @ Staleness::NoMatch(FileRole::Source, _)) = &listing.unmatched {
            return Err(unmatched.clone());
        }
        let stamp =
            self.stored.stamp().map_err(|error| Staleness::Unreadable(Error::from(error).to_string()))?;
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

fn outside_of_all(files: &[ListedFile]) -> Digest {
    Digest::of(files.iter().map(|file| file.outside.as_bytes()))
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
