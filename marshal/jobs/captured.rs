//! Reads the present state of all that a job's baseline covers.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::results::{Coverage, CoveredStep};
use crate::files::globs;
use crate::files::snapshot::{FileSnapshot, FileState};
use crate::files::step_files::{Overlap, StepMatches};
use crate::model::Digest;
use crate::queue::Queue;
use crate::sys::git::common_folder;
use crate::tools::{git, path_dependencies};

/// The files of a dependency outside the checkout, which are all but its builds.
const DEPENDENCY_GLOBS: [&str; 3] = ["**", "!target", "!**/node_modules"];

/// A checkout at one moment.
#[derive(Default)]
pub(super) struct Captured {
    snapshots: Vec<FileSnapshot>,
    git_states: Vec<Digest>,
    /// The root of each worktree, with those of its files that may lead outside it.
    references: Vec<(PathBuf, Vec<PathBuf>)>,
}

impl Captured {
    /// Captures the worktrees that `coverage` names. Returns `None` if git cannot list one.
    pub(super) fn worktrees(queue: &Queue, coverage: &Coverage) -> Option<Self> {
        let state_folder = queue.path().canonicalize().ok()?;
        let mut captured = Self::default();
        for worktree in &coverage.worktrees {
            captured.add_worktree(&Path::new(worktree).canonicalize().ok()?, &state_folder)?;
        }
        // What a step generates is its result, and not a change to what it read.
        for step in coverage.steps.iter().filter(|step| step.overlap == Overlap::Generated) {
            let outputs = globs::without_exclusions(&step.outputs).ok()?;
            captured
                .leave_out(|path| path.strip_prefix(&step.folder).is_ok_and(|path| outputs.is_match(path)));
        }
        Some(captured)
    }

    /// Returns the files and folders outside the worktrees that those depend on.
    pub(super) fn path_dependencies(&self) -> BTreeSet<PathBuf> {
        let is_in_a_worktree =
            |path: &PathBuf| self.references.iter().any(|(root, _)| path.starts_with(root));
        let found = self.references.iter().flat_map(|(root, files)| path_dependencies::outside(root, files));
        found.filter(|path| !is_in_a_worktree(path)).collect()
    }

    /// Adds the steps' sources and the path dependencies.
    pub(super) fn add_other_files(&mut self, coverage: &Coverage) -> Option<()> {
        for CoveredStep { folder, sources, outputs, overlap } in &coverage.steps {
            let matches = StepMatches::find(folder.as_ref(), sources, outputs, Vec::new()).ok()?;
            self.snapshots.push(matches.capture(*overlap).ok()?.sources);
        }
        for dependency in coverage.path_dependencies.iter().map(Path::new) {
            let mut paths = vec![dependency.to_owned()];
            if dependency.is_dir() {
                let found = globs::find(dependency, &DEPENDENCY_GLOBS.map(str::to_owned)).ok()?;
                paths = found.iter().map(|file| dependency.join(&file.path)).collect();
            }
            self.snapshots.push(FileSnapshot::capture(dependency, &paths).ok()?);
        }
        self.leave_out(|path| coverage.left_out.iter().any(|left_out| path == Path::new(left_out)));
        Some(())
    }

    pub(super) fn files(&self) -> impl Iterator<Item = (&FileSnapshot, &FileState)> {
        self.snapshots.iter().flat_map(|snapshot| snapshot.files.iter().map(move |file| (snapshot, file)))
    }

    pub(super) fn metadata_hash(&self) -> Digest {
        FileSnapshot::combined_metadata_hash(&self.snapshots)
    }

    pub(super) fn git_state(&self) -> Digest {
        Digest::from_parts(self.git_states.iter().map(Digest::as_bytes))
    }

    /// Adds a worktree and the repositories inside it. Another worktree of the same repository is left out,
    /// since it is someone else's work.
    fn add_worktree(&mut self, worktree: &Path, state_folder: &Path) -> Option<()> {
        // A sandbox can write the state folder, and git would read whatever config was planted there.
        if worktree.starts_with(state_folder) || common_folder(worktree).starts_with(state_folder) {
            return None;
        }
        self.git_states.push(git::state_hash(worktree)?);
        let mut paths = [git::list_files(worktree)?, git::list_ignored_files(worktree)?].concat();
        paths.retain(|path| !path.starts_with(state_folder));
        let mut snapshot = FileSnapshot::capture(worktree, &paths).ok()?;
        // Claude Code's sandbox puts placeholders over `.bashrc`, `.mcp.json` and the like, which come and go
        // with its commands.
        let is_hidden = |part: &OsStr| part.as_encoded_bytes().starts_with(b".");
        snapshot.files.retain(|file| {
            !(file.is_placeholder
                && file.path.strip_prefix(worktree).is_ok_and(|path| path.iter().any(is_hidden)))
        });
        let folders: Vec<FileState> =
            snapshot.files.extract_if(.., |file| file.is_folder && !file.path.is_symlink()).collect();
        // The only folders that are left are links.
        let references =
            snapshot.files.iter().filter(|file| file.is_folder || path_dependencies::is_manifest(&file.path));
        self.references.push((worktree.to_owned(), references.map(|file| file.path.clone()).collect()));
        self.snapshots.push(snapshot);
        for FileState { path, .. } in folders {
            if path.join(".git").exists() && common_folder(&path) != common_folder(worktree) {
                self.add_worktree(&path, state_folder)?;
            }
        }
        Some(())
    }

    fn leave_out(&mut self, is_left_out: impl Fn(&Path) -> bool) {
        for snapshot in &mut self.snapshots {
            snapshot.files.retain(|file| !is_left_out(&file.path));
        }
    }
}
