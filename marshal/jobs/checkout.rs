//! A job's files when it starts, and whether they have changed since.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::record::StoredJob;
use super::results::{Baseline, Coverage, CoveredStep, Since};
use super::store::JobStore;
use crate::files::snapshot::{FileList, ListedFile, in_parallel, outside_of_all};
use crate::plan::Plan;
use crate::policy::CheckoutState;
use crate::queue::Queue;
use crate::sys::git::{common_folder, worktree_root};
use crate::sys::platform;
use crate::tools::git;

/// Files, each lot with the folder that its paths start from.
struct CoveredFiles(Vec<(PathBuf, Vec<ListedFile>)>);

/// Looks at each set of files once, however many jobs it is asked about.
pub(crate) struct Survey<'a> {
    queue: &'a Queue,
    listings: HashMap<Coverage, Option<CoveredFiles>>,
}

/// None if some step could read files that neither git nor its `sources` list.
pub(super) fn baseline(queue: &Queue, plan: &Plan, redirections: &[String]) -> Option<Baseline> {
    let (coverage, called_from) =
        (Coverage { left_out: redirections.to_owned(), ..coverage(plan)? }, Path::new(&plan.called_from));
    let listing = CoveredFiles::take(queue, &coverage)?;
    // A project that lies ignored in a repository of dotfiles would never seem to change.
    let is_unseen = |worktree: &&Path| {
        !listing.files().any(|(_, file)| file.path.starts_with(called_from))
            && git::ignores(worktree, called_from)
    };
    if !coverage.worktrees.is_empty() && worktree_root(called_from).filter(is_unseen).is_some() {
        return None;
    }
    let unsettled = listing.files().filter(|(_, file)| !file.is_settled);
    let unsettled = unsettled.map(|(folder, file)| Some((file.outside, file.read(folder).ok()?)));
    Some(Baseline {
        outside: outside_of_all(listing.files().map(|(_, file)| file)),
        unsettled: unsettled.collect::<Option<_>>()?,
        coverage,
    })
}

/// The files that this process's stdout and stderr go to.
pub(super) fn redirections() -> Vec<String> {
    let paths = [io::stdout().as_fd(), io::stderr().as_fd()].map(platform::path_of);
    paths.into_iter().flatten().filter_map(|path| path.into_os_string().into_string().ok()).collect()
}

fn coverage(plan: &Plan) -> Option<Coverage> {
    let text = |folder: &Path| folder.to_str().map(str::to_owned);
    let (mut worktrees, mut steps) = (BTreeSet::new(), Vec::new());
    for step in &plan.steps {
        let Some(folder) = step.invocation.as_ref().map(|invocation| invocation.folder()) else { continue };
        let mut is_covered = false;
        if let Some(tracked) = &step.tracked {
            let (sources, outputs) = (tracked.sources.clone(), tracked.outputs.clone());
            // A glob that matches nothing may be misspelt, or for what an earlier step makes.
            is_covered = FileList::take(folder, &sources, &[]).is_ok_and(|list| list.unmatched.is_none());
            steps.push(CoveredStep { folder: text(folder)?, sources, outputs });
        }
        if !is_covered {
            // An earlier step may have yet to make it.
            let real = folder.ancestors().find_map(|folder| folder.canonicalize().ok())?;
            worktrees.insert(text(worktree_root(&real)?)?);
            worktrees.extend(worktree_root(plan.called_from.as_ref()).and_then(text));
        }
    }
    Some(Coverage { worktrees: Vec::from_iter(worktrees), steps, left_out: Vec::new() })
}

impl<'a> Survey<'a> {
    pub(crate) fn new(queue: &'a Queue) -> Self {
        Self { queue, listings: HashMap::new() }
    }

    pub(crate) fn state(&mut self, job: &StoredJob, since: Since) -> CheckoutState {
        if job.is_in_line() {
            return CheckoutState::Unchanged;
        }
        let Some(Baseline { mut coverage, outside, unsettled }) = JobStore(self.queue).baseline(job, since)
        else {
            return CheckoutState::Unknown;
        };
        coverage.left_out.extend(redirections());
        let listing =
            self.listings.entry(coverage).or_insert_with_key(|it| CoveredFiles::take(self.queue, it));
        let Some(listing) = listing else { return CheckoutState::Unknown };
        let contents: HashMap<_, _> = unsettled.into_iter().collect();
        let is_as_it_was = |(folder, file): (&Path, &ListedFile)| {
            contents.get(&file.outside).is_none_or(|&content| file.read(folder) == Ok(content))
        };
        if outside_of_all(listing.files().map(|(_, file)| file)) == outside
            && listing.files().all(is_as_it_was)
        {
            CheckoutState::Unchanged
        } else {
            CheckoutState::Changed
        }
    }
}

impl CoveredFiles {
    fn take(queue: &Queue, coverage: &Coverage) -> Option<Self> {
        let (mut listing, state) = (Self(Vec::new()), queue.path().canonicalize().ok()?);
        for worktree in &coverage.worktrees {
            listing.add_worktree(&Path::new(worktree).canonicalize().ok()?, &state)?;
        }
        let is_left_out =
            |file: &ListedFile| coverage.left_out.iter().any(|path| file.path == Path::new(path));
        listing.0.iter_mut().for_each(|(_, files)| files.retain(|file| !is_left_out(file)));
        for CoveredStep { folder, sources, outputs } in &coverage.steps {
            listing.0.push((folder.into(), FileList::take(folder.as_ref(), sources, outputs).ok()?.sources));
        }
        Some(listing)
    }

    /// With the repositories in it. Another worktree of its own repository is someone else's work.
    fn add_worktree(&mut self, worktree: &Path, state: &Path) -> Option<()> {
        // Git would read whatever config was planted there.
        if worktree.starts_with(state) || common_folder(worktree).starts_with(state) {
            return None;
        }
        let (mut paths, now) = (git::list(worktree)?, Timestamp::now());
        paths.retain(|path| !path.starts_with(state));
        let found = in_parallel(&paths, |path| ListedFile::look(worktree, path, false, now)).ok()?;
        // Claude Code's sandbox covers `.bashrc`, `.mcp.json` and the like, which come and go with its commands.
        let is_a_cover = |file: &ListedFile| {
            let is_hidden = |part: &OsStr| part.as_encoded_bytes().starts_with(b".");
            file.is_blank && file.path.strip_prefix(worktree).is_ok_and(|path| path.iter().any(is_hidden))
        };
        let (folders, files): (Vec<_>, _) = found
            .into_iter()
            .flatten()
            .filter(|file| !is_a_cover(file))
            .partition(|file| file.is_folder && !file.path.is_symlink());
        self.0.push((worktree.to_owned(), files));
        let is_another = |folder: &PathBuf| {
            folder.join(".git").exists() && common_folder(folder) != common_folder(worktree)
        };
        folders
            .into_iter()
            .map(|folder| folder.path)
            .filter(is_another)
            .try_for_each(|it| self.add_worktree(&it, state))
    }

    fn files(&self) -> impl Iterator<Item = (&Path, &ListedFile)> {
        self.0.iter().flat_map(|(folder, files)| files.iter().map(move |file| (folder.as_path(), file)))
    }
}
