//! Finds the run that a word on the command line means. The word may be an id, a unique prefix of one, a
//! job's folder, or a step's name.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use uuid::Uuid;

use super::context::{Context, current_folder};
use crate::config::{checkout_of, team_server};
use crate::exec::service_reuse;
use crate::history::store;
use crate::jobs::{Description, JobStore, StoredJob};
use crate::model::{Problem, Provenance, Result, RunRecord, Ticket, TicketId};
use crate::queue::Queue;
use crate::sys::StatePath;
use crate::ui::identity::SHORT_ID_LENGTH;
use crate::worktrees::orphans::{self, OrphanCause};

/// The help for a name that may have been meant for something other than this worktree's step.
pub(super) const NAME_BY_ID: &str = "name a plain cargo or npm command, or another worktree's run, by the id that \
                                     `cargo marshal status` shows";

/// The run that a word was taken to mean.
pub(super) enum FoundRun {
    /// A job, by its folder.
    Job(StatePath),
    /// A holder or a waiter.
    Live(TicketId),
    /// A run that has ended, by its id in the history.
    Past(String),
}

/// Returns `None` if this machine knows of no such run.
pub(super) fn find_run(context: &Context, queue: &Queue, word: &OsStr) -> Result<Option<FoundRun>> {
    match find_by_step(context, queue, word)? {
        Some(found) => Ok(Some(found)),
        None => find_by_id(queue, word, JobStore(queue).matching(word)?),
    }
}

/// Returns the folder of a job. The id of any of the job's steps means the job too.
pub(super) fn find_job(context: &Context, queue: &Queue, word: &OsStr) -> Result<StatePath> {
    let jobs = JobStore(queue);
    let name = word.to_string_lossy();
    let found = match (find_by_step(context, queue, word)?, jobs.matching(word)?) {
        (Some(found), _) => found,
        (None, mut folders) if folders.len() == 1 => {
            FoundRun::Job(folders.remove(0)).logged("a job's id or folder")
        }
        (None, folders) => find_by_id(queue, word, folders)?.ok_or_else(|| no_such_run(&name))?,
    };
    let (id, job) = match found {
        FoundRun::Job(folder) => return Ok(folder),
        FoundRun::Live(id) => {
            let ticket = live_tickets(queue)?.into_iter().find(|ticket| ticket.id() == id);
            (id.to_string(), ticket.and_then(|ticket| ticket.owner.job))
        }
        FoundRun::Past(id) => (id, None),
    };
    match job.or_else(|| store::recent(queue).iter().find(|run| run.id == id)?.job) {
        Some(job) if jobs.folder(job).exists() => {
            tracing::debug!(run = %id, %job, "the run is a step of a job, so the name means that job");
            Ok(jobs.folder(job))
        }
        Some(job) => Err(no_such_run(&job.to_string())),
        None => Err(Problem::new(format!(
            "`{name}` means run {id:.SHORT_ID_LENGTH$}, which is not a job, so no log or result was kept"
        ))
        .help("`cargo marshal history` shows how it went; `run --share` or `--detach` makes a job")),
    }
}

/// Returns the tickets of all holders and waiters.
pub(super) fn live_tickets(queue: &Queue) -> Result<Vec<Ticket>> {
    Ok(queue.inspect()?.tickets().cloned().collect())
}

/// Whether the word has the characters of an id, and at least as many as the views show.
pub(super) fn looks_like_id(word: &str) -> bool {
    word.len() >= SHORT_ID_LENGTH
        && word.chars().all(|character| character.is_ascii_hexdigit() || character == '-')
}

pub(super) fn no_such_run(name: &str) -> Problem {
    if let Ok(Some(_)) = team_server() {
        Problem::new(format!("there is no job or live run `{name}` here")).help(format!(
            "`cargo marshal jobs` and `status` show their ids; only `cancel` reaches another machine's run, \
             by at least {SHORT_ID_LENGTH} characters of its id"
        ))
    } else {
        Problem::new(format!("there is no job or live run `{name}`"))
            .help("name a run by its id, which `cargo marshal status` and `jobs` show")
    }
}

pub(super) fn ambiguous_prefix(prefix: &str, matches: usize) -> Problem {
    Problem::new(format!("`{prefix}` is ambiguous: it begins {matches} ids")).help("give more of the id")
}

/// `job_folders` are the folders of the jobs that `word` matches.
fn find_by_id(queue: &Queue, word: &OsStr, job_folders: Vec<StatePath>) -> Result<Option<FoundRun>> {
    let prefix = word.to_string_lossy();
    let tickets = if prefix.is_empty() { Vec::new() } else { queue.tickets_with_prefix(&prefix)? };
    let found = match (job_folders.as_slice(), tickets.as_slice()) {
        ([folder], []) => Some(FoundRun::Job(folder.clone())),
        ([], &[ticket]) => Some(FoundRun::Live(ticket)),
        // A run may end just as it is named.
        ([], []) => find_recent_run(queue, &prefix).map(FoundRun::Past),
        _ => return Err(ambiguous_prefix(&prefix, job_folders.len() + tickets.len())),
    };
    Ok(found.map(|found| found.logged("an id")))
}

/// Returns the step's newest run in this worktree, or `None` if `word` is not a step's name. A run that is
/// still going wins over any that has ended.
fn find_by_step(context: &Context, queue: &Queue, word: &OsStr) -> Result<Option<FoundRun>> {
    let Some(name) = word.to_str() else { return Ok(None) };
    if looks_like_id(name) || name.starts_with('/') {
        return Ok(None);
    }
    let Ok(checkout) = Checkout::current() else { return Ok(None) };
    let declared = context.step_named(name);
    let name = declared.as_deref().unwrap_or(name);
    let is_among = |names: &[String]| names.iter().any(|other| other == name);

    let mut runs = Vec::new();
    let mut search_from = Timestamp::UNIX_EPOCH;
    let (jobs, unreadable_job) = checkout.jobs(queue)?;
    let has_step = |job: &&Description| is_among(&job.steps) || is_among(&job.planned);
    let folder_of = |job: &Description| FoundRun::Job(JobStore(queue).folder(job.id));
    if let Some(job) = jobs.iter().rfind(has_step) {
        runs.push((job.created, folder_of(job)));
        search_from = job.created;
    }
    store::each(queue, search_from, |run: RunRecord| {
        let is_named = run.step.as_deref() == Some(name) || is_among(&run.part_of);
        if is_named && run.job.is_none() && checkout.contains(&run.cwd, &run.provenance) {
            runs.push((run.queued, FoundRun::Past(run.id)));
        }
    })?;
    let mut live_runs = Vec::new();
    let living_jobs: Vec<Uuid> = JobStore(queue).living()?.0.iter().map(StoredJob::id).collect();
    for job in jobs.iter().filter(has_step).filter(|job| living_jobs.contains(&job.id)) {
        live_runs.push((job.created, folder_of(job)));
    }
    for ticket in live_tickets(queue)? {
        if is_among(&ticket.owner.names) && ticket.owner.job.is_none() && checkout.has_ticket(&ticket) {
            live_runs.push((ticket.owner.since, FoundRun::Live(ticket.id())));
        }
    }
    let candidates = if live_runs.is_empty() { runs } else { live_runs };
    let newest = candidates.into_iter().max_by_key(|(began, _)| *began).map(|(_, found)| found);
    match (newest, unreadable_job) {
        (Some(FoundRun::Job(_)), Some(problem)) => Err(problem),
        (Some(found), _) => Ok(Some(found.logged("a step's name, for its newest run in this worktree"))),
        (None, _) if declared.is_some() => {
            Err(Problem::new(format!("the step `{name}` has not run in this worktree")).help(NAME_BY_ID))
        }
        (None, _) => Ok(None),
    }
}

/// Returns the id of a recent run that begins with `prefix`, if there is exactly one.
fn find_recent_run(queue: &Queue, prefix: &str) -> Option<String> {
    if prefix.is_empty() {
        return None;
    }
    let mut ids = store::recent(queue).into_iter().map(|run| run.id).filter(|id| id.starts_with(prefix));
    let id = ids.next()?;
    if ids.all(|other| other == id) { Some(id) } else { None }
}

impl FoundRun {
    /// Logs that the word was read as `reading`, and which run that gave.
    fn logged(self, reading: &str) -> Self {
        match &self {
            Self::Job(folder) => {
                tracing::debug!(job = %folder.shown().display(), "took the name as {reading}")
            }
            Self::Live(id) => tracing::debug!(live_run = %id, "took the name as {reading}"),
            Self::Past(id) => tracing::debug!(past_run = %id, "took the name as {reading}"),
        }
        self
    }
}

/// The checkout that the current folder is in, spelled as stored records spell it.
pub(super) struct Checkout(PathBuf);

impl Checkout {
    pub(super) fn current() -> Result<Self> {
        Ok(Self(checkout_of(&current_folder()?).to_string_lossy().into_owned().into()))
    }

    /// Returns the checkout's jobs, oldest first. If a job that cannot be read might be a newer one of this
    /// checkout, its error is returned with them.
    pub(super) fn jobs(&self, queue: &Queue) -> Result<(Vec<Description>, Option<Problem>)> {
        let (mut jobs, unreadable) = JobStore(queue).descriptions()?;
        jobs.retain(|job| self.contains(&job.cwd, &job.provenance));
        let maybe_newer =
            unreadable.into_iter().find(|job| jobs.last().is_none_or(|last| job.changed >= last.created));
        let help = "it may be a job of this worktree; name one by its id, or remove finished ones with \
                    `cargo marshal clean`";
        Ok((jobs, maybe_newer.map(|job| job.problem.help(help))))
    }

    pub(super) fn has_ticket(&self, Ticket { owner, .. }: &Ticket) -> bool {
        owner.cwd.as_ref().is_some_and(|cwd| self.contains(cwd, &owner.provenance))
    }

    pub(super) fn contains(&self, cwd: &str, provenance: &Provenance) -> bool {
        match &provenance.worktree {
            Some(worktree) => self.0 == Path::new(worktree),
            None => Path::new(cwd).starts_with(&self.0) && checkout_of(cwd.as_ref()) == self.0,
        }
    }
}

/// Returns the orphans among `tickets`. A run whose service another run is using is still needed, even with no caller.
pub(super) fn orphans(queue: &Queue, tickets: &[&Ticket]) -> BTreeMap<TicketId, OrphanCause> {
    let mut found = orphans::among(queue, tickets);
    if found.is_empty() {
        return found;
    }
    let in_use = service_reuse::in_use(queue);
    let providers = tickets.iter().filter(|ticket| in_use.contains(&ticket.id()));
    let needed: Vec<_> = providers.map(|ticket| ticket.owner.process()).collect();
    for ticket in tickets.iter().filter(|ticket| needed.contains(&ticket.owner.process())) {
        if found.get(&ticket.id()) == Some(&OrphanCause::CallerDied) {
            found.remove(&ticket.id());
        }
    }
    found
}
