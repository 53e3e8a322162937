//! Snapshots of the files that a step's `sources` and `outputs` globs match.

use std::collections::BTreeSet;
use std::path::Path;

use super::globs::{self, Alternative, Match};
use super::snapshot::FileSnapshot;
use crate::model::{FileChange, FileRole, Staleness};

/// A step's sources and outputs at one moment.
pub(crate) struct StepFiles {
    pub(crate) sources: FileSnapshot,
    pub(super) outputs: FileSnapshot,
    /// The first glob that matches nothing. It may be misspelt, and so hide the very files that matter.
    pub(crate) unmatched: Option<Staleness>,
}

impl StepFiles {
    pub(crate) fn capture(
        folder: &Path,
        source_globs: &[String],
        output_globs: &[String],
    ) -> Result<Self, Staleness> {
        let find = |globs| globs::find(folder, globs).map_err(Staleness::Unreadable);
        let mut sources = find(source_globs)?;
        let outputs = find(output_globs)?;
        let unmatched = first_unmatched(FileRole::Source, source_globs, &sources)
            .or_else(|| first_unmatched(FileRole::Output, output_globs, &outputs));

        // A file that the step makes is not one of its sources. The exception is a glob that would then have
        // no sources at all, as with a formatter, whose sources and outputs are the same files.
        let is_output = |file: &Match| {
            outputs.binary_search_by(|output| output.path.as_os_str().cmp(file.path.as_os_str())).is_ok()
        };
        let globs_with_pure_sources = matching_globs(sources.iter().filter(|source| !is_output(source)));
        sources.retain(|source| {
            !is_output(source) || source.globs.iter().any(|glob| !globs_with_pure_sources.contains(glob))
        });

        Ok(Self {
            sources: FileSnapshot::capture(folder, &sources)?,
            outputs: FileSnapshot::capture(folder, &outputs)?,
            unmatched,
        })
    }

    pub(super) fn with_role(&self, role: FileRole) -> &FileSnapshot {
        match role {
            FileRole::Source => &self.sources,
            FileRole::Output => &self.outputs,
        }
    }

    /// The sources that were touched between this snapshot and a `later` one. Those that are outputs too are
    /// left out, since the step itself writes them.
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
fn matching_globs<'a>(files: impl Iterator<Item = &'a Match>) -> BTreeSet<Alternative> {
    files.flat_map(|file| &file.globs).copied().collect()
}

fn first_unmatched(role: FileRole, globs: &[String], files: &[Match]) -> Option<Staleness> {
    let matching = matching_globs(files.iter());
    let is_unmatched = |(index, glob): &(usize, &String)| {
        !globs::excludes(glob) && !matching.iter().any(|alternative| alternative.glob_index == *index)
    };
    globs.iter().enumerate().find(is_unmatched).map(|(_, glob)| Staleness::NoMatch(role, glob.clone()))
}
