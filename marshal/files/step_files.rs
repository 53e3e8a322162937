//! Snapshots of the files that a step reads and makes.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::globs::{self, Alternative, Match};
use super::snapshot::FileSnapshot;
use crate::model::{FileChange, FileRole, Staleness};
use crate::sys::cargo::real_path;
use crate::sys::git::worktree_root;
use crate::tools::git;

/// What it means that a file matches both a step's sources and its outputs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Overlap {
    /// The step generates the file, and a wide glob of sources only happens to match it. It is no source.
    #[default]
    Generated,
    /// People edit the file too, as they do those that a formatter rewrites. It stays a source, because
    /// nothing tells their edit during a run from the step's own.
    Edited,
}

/// The files that a step's globs match, before any of them has been read.
pub(crate) struct StepMatches<'a> {
    folder: &'a Path,
    sources: Vec<Match>,
    /// The matches of the sources that lie among the outputs, or among what a `!` takes away from those.
    overlapping: Vec<Match>,
    outputs: Vec<Match>,
    /// The first glob of sources that matches nothing. It may be misspelt, and so hide the very files that
    /// matter.
    pub(crate) unmatched: Option<Staleness>,
}

/// A step's sources and outputs at one moment.
pub(crate) struct StepFiles {
    pub(crate) sources: FileSnapshot,
    pub(super) outputs: FileSnapshot,
    pub(super) unmatched: Option<Staleness>,
}

impl<'a> StepMatches<'a> {
    /// `earlier_outputs` are the files that the steps before this one have made, which count as its sources.
    pub(crate) fn find(
        folder: &'a Path,
        source_globs: &[String],
        output_globs: &[String],
        earlier_outputs: Vec<PathBuf>,
    ) -> Result<Self, Staleness> {
        let mut sources = globs::find(folder, source_globs).map_err(Staleness::Unreadable)?;
        let unmatched = first_unmatched(source_globs, &sources);
        if !earlier_outputs.is_empty() {
            let relative = |path: PathBuf| path.strip_prefix(folder).map(Path::to_owned).unwrap_or(path);
            sources.extend(
                earlier_outputs.into_iter().map(|path| Match { path: relative(path), globs: Vec::new() }),
            );
            globs::sort_and_merge(&mut sources);
        }
        let among_outputs = globs::without_exclusions(output_globs).map_err(Staleness::Unreadable)?;
        let overlapping = sources.extract_if(.., |source| among_outputs.is_match(&source.path)).collect();
        let outputs = globs::find(folder, output_globs).map_err(Staleness::Unreadable)?;
        Ok(Self { folder, sources, overlapping, outputs, unmatched })
    }

    /// Judges the overlap before a run. If no such file exists yet, or git ignores them all, then they are not
    /// the work of people.
    pub(crate) fn judge_overlap(&self) -> Overlap {
        if self.overlapping.is_empty() {
            return Overlap::Generated;
        }
        let folder = real_path(self.folder);
        let Some(kept) = worktree_root(&folder).and_then(git::list_files) else { return Overlap::Edited };
        let kept: HashSet<PathBuf> = kept.into_iter().collect();
        let is_ignored = |file: &Match| {
            let path = real_path(&folder.join(&file.path));
            worktree_root(&path) == worktree_root(&folder) && !kept.contains(&path)
        };
        if self.overlapping.iter().all(is_ignored) { Overlap::Generated } else { Overlap::Edited }
    }

    pub(crate) fn capture(self, overlap: Overlap) -> Result<StepFiles, Staleness> {
        let Self { folder, mut sources, mut overlapping, outputs, unmatched } = self;
        if overlap == Overlap::Generated {
            // A glob that matches nothing but outputs was meant to match them, as for a step that minifies
            // files in place.
            let globs_with_other_matches = matching_globs(&sources);
            overlapping.retain(|file| file.globs.iter().any(|glob| !globs_with_other_matches.contains(glob)));
        }
        if !overlapping.is_empty() {
            sources.append(&mut overlapping);
            globs::sort_and_merge(&mut sources);
        }
        Ok(StepFiles {
            sources: FileSnapshot::capture(folder, &sources)?,
            outputs: FileSnapshot::capture(folder, &outputs)?,
            unmatched,
        })
    }
}

impl StepFiles {
    pub(super) fn with_role(&self, role: FileRole) -> &FileSnapshot {
        match role {
            FileRole::Source => &self.sources,
            FileRole::Output => &self.outputs,
        }
    }

    /// The sources that were touched between this snapshot and a `later` one. Those that are outputs too are
    /// left out, since a formatter may write a file without changing it. Their content is compared instead.
    pub(super) fn touched_sources(&self, later: &Self) -> Vec<FileChange> {
        let mut changes = self.sources.diff(&later.sources);
        if !changes.is_empty() {
            let outputs = self.outputs.files.iter().chain(&later.outputs.files);
            let outputs: BTreeSet<_> = outputs.map(|file| file.path.to_string_lossy()).collect();
            changes.retain(|change| !outputs.contains(change.path()));
        }
        changes
    }
}

/// The globs that match any of the files.
fn matching_globs(files: &[Match]) -> BTreeSet<Alternative> {
    files.iter().flat_map(|file| &file.globs).copied().collect()
}

fn first_unmatched(globs: &[String], files: &[Match]) -> Option<Staleness> {
    let matching = matching_globs(files);
    let is_unmatched = |(index, glob): &(usize, &String)| {
        !globs::excludes(glob) && !matching.iter().any(|alternative| alternative.glob_index == *index)
    };
    globs.iter().enumerate().find(is_unmatched).map(|(_, glob)| Staleness::NoMatch(glob.clone()))
}
