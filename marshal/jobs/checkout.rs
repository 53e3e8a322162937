//! A job's baseline: the state of its checkout when it started, and whether that has changed since.
//!
//! A step's files are its `sources` if it has any. For any other step they are all the files of its
//! worktree that git does not ignore.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use super::record::StoredJob;
use super::results::{Baseline, Coverage, CoveredStep, Since};
use super::store::JobStore;
use crate::files::TrackedFiles;
use crate::files::snapshot::{FileSnapshot, FileState};
use crate::files::step_files::StepFiles;
use crate::plan::Plan;
use crate::policy::CheckoutState;
use crate::queue::Queue;
use crate::sys::git::{common_folder, worktree_root};
use crate::sys::platform;
use crate::tools::git;

/// The part of a plan that says which files it may read. Unlike a plan, it can go to another thread.
#[derive(Clone)]
pub(super) struct PlanInputs {
    called_from: PathBuf,
    /// The folder of each step that has a command, with its globs if it has `sources`.
    steps: Vec<(PathBuf, Option<TrackedFiles>)>,
    /// The files that marshal's own output goes to.
    redirections: Vec<String>,
}

/// Compares jobs' checkouts with their baselines. Each set of files is read once, however many jobs have it.
pub(crate) struct CheckoutComparer<'a> {
    queue: &'a Queue,
    snapshots: HashMap<Coverage, Option<Vec<FileSnapshot>>>,
}

impl PlanInputs {
    pub(super) fn new(plan: &Plan, redirections: Vec<String>) -> Self {
        let steps = plan
            .steps
            .iter()
            .filter_map(|step| Some((step.invocation.as_ref()?.folder().to_owned(), step.tracked.clone())));
        Self { called_from: plan.called_from.clone().into(), steps: steps.collect(), redirections }
    }

    /// Captures the baseline. Returns `None` if a step could read files that neither git nor its `sources` list.
    pub(super) fn baseline(&self, queue: &Queue) -> Option<Baseline> {
        let coverage = self.coverage()?;
        let snapshots = capture(queue, &coverage)?;
        // A project that lies ignored in a repository of dotfiles would never seem to change.
        if !coverage.worktrees.is_empty()
            && let Some(worktree) = worktree_root(&self.called_from)
            && !all_files(&snapshots).any(|(_, file)| file.path.starts_with(&self.called_from))
            && git::ignores(worktree, &self.called_from)
        {
            return None;
        }
        let mut unsettled = Vec::new();
        for (snapshot, file) in all_files(&snapshots).filter(|(_, file)| !file.is_settled) {
            unsettled.push((file.metadata_hash, snapshot.content_hash(file).ok()?));
        }
        Some(Baseline {
            coverage,
            metadata_hash: FileSnapshot::combined_metadata_hash(&snapshots),
            unsettled,
        })
    }

    fn coverage(&self) -> Option<Coverage> {
        let text = |folder: &Path| folder.to_str().map(str::to_owned);
        let mut worktrees = BTreeSet::new();
        let mut steps = Vec::new();
        for (folder, tracked) in &self.steps {
            let mut is_covered = false;
            if let Some(TrackedFiles { sources, outputs, .. }) = tracked.clone() {
                // A glob that matches nothing may be misspelt, or may be for what an earlier step makes.
                is_covered =
                    StepFiles::capture(folder, &sources, &[]).is_ok_and(|files| files.unmatched.is_none());
                steps.push(CoveredStep { folder: text(folder)?, sources, outputs });
            }
            if !is_covered {
                // An earlier step may have yet to make the folder.
                let existing = folder.ancestors().find_map(|folder| folder.canonicalize().ok())?;
                worktrees.insert(text(worktree_root(&existing)?)?);
                worktrees.extend(worktree_root(&self.called_from).and_then(text));
            }
        }
        Some(Coverage { worktrees: Vec::from_iter(worktrees), steps, left_out: self.redirections.clone() })
    }
}

/// The files that this process's stdout and stderr go to. They change all the time, and are no input.
pub(super) fn redirections() -> Vec<String> {
    let paths = [io::stdout().as_fd(), io::stderr().as_fd()].map(platform::path_of);
    paths.into_iter().flatten().filter_map(|path| path.into_os_string().into_string().ok()).collect()
}

impl<'a> CheckoutComparer<'a> {
    pub(crate) fn new(queue: &'a Queue) -> Self {
        Self { queue, snapshots: HashMap::new() }
    }

    /// Whether the job's checkout has changed since the job started, or since it ended.
    pub(crate) fn compare(&mut self, job: &StoredJob, since: Since) -> CheckoutState {
        if job.is_queued() {
            return CheckoutState::Unchanged;
        }
        let Some(Baseline { mut coverage, metadata_hash, unsettled }) =
            JobStore(self.queue).baseline(job, since)
        else {
            return CheckoutState::Unknown;
        };
        coverage.left_out.extend(redirections());
        let snapshots =
            self.snapshots.entry(coverage).or_insert_with_key(|coverage| capture(self.queue, coverage));
        let Some(snapshots) = snapshots else { return CheckoutState::Unknown };

        let unsettled: HashMap<_, _> = unsettled.into_iter().collect();
        let has_same_content = |(snapshot, file): (&FileSnapshot, &FileState)| {
            unsettled
                .get(&file.metadata_hash)
                .is_none_or(|&content| snapshot.content_hash(file) == Ok(content))
        };
        if FileSnapshot::combined_metadata_hash(snapshots) == metadata_hash
            && all_files(snapshots).all(has_same_content)
        {
            CheckoutState::Unchanged
        } else {
            CheckoutState::Changed
        }
    }
}

/// Takes one snapshot for each worktree, and then one for each step's sources.
fn capture(queue: &Queue, coverage: &Coverage) -> Option<Vec<FileSnapshot>> {
    let state_folder = queue.path().canonicalize().ok()?;
    let mut snapshots = Vec::new();
    for worktree in &coverage.worktrees {
        capture_worktree(&Path::new(worktree).canonicalize().ok()?, &state_folder, &mut snapshots)?;
    }
    for snapshot in &mut snapshots {
        snapshot.files.retain(|file| !coverage.left_out.iter().any(|path| file.path == Path::new(path)));
    }
    for CoveredStep { folder, sources, outputs } in &coverage.steps {
        snapshots.push(StepFiles::capture(folder.as_ref(), sources, outputs).ok()?.sources);
    }
    Some(snapshots)
}

/// Adds a worktree and the repositories inside it. Another worktree of the same repository is left out,
/// since it is someone else's work.
fn capture_worktree(worktree: &Path, state_folder: &Path, snapshots: &mut Vec<FileSnapshot>) -> Option<()> {
    // A sandbox can write the state folder, and git would read whatever config was planted there.
    if worktree.starts_with(state_folder) || common_folder(worktree).starts_with(state_folder) {
        return None;
    }
    let mut paths = git::list_files(worktree)?;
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
    snapshots.push(snapshot);
    for FileState { path, .. } in folders {
        if path.join(".git").exists() && common_folder(&path) != common_folder(worktree) {
            capture_worktree(&path, state_folder, snapshots)?;
        }
    }
    Some(())
}

fn all_files(snapshots: &[FileSnapshot]) -> impl Iterator<Item = (&FileSnapshot, &FileState)> {
    snapshots.iter().flat_map(|snapshot| snapshot.files.iter().map(move |file| (snapshot, file)))
}
