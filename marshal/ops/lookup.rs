//! Finding the run that a word means: an id, a unique start of one, a job's folder, or a step's name.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::Caller;
use crate::config::{checkout_of, team_server};
use crate::history::store;
use crate::jobs::{Description, JobStore};
use crate::model::{Problem, Provenance, Result, Run, Ticket, TicketId};
use crate::queue::Queue;
use crate::sys::StatePath;

/// How much of an id the views show. It is enough to be unique among a month of runs.
pub(crate) const SHORT_ID: usize = 8;

pub(super) enum Meant {
    Job(StatePath),
    Live(TicketId),
    /// The id of a step that has ended.
    Past(String),
}

/// The caller's checkout, as records spell it.
pub(super) struct Checkout(PathBuf);

impl Checkout {
    pub(super) fn of(caller: &Caller) -> Result<Self> {
        Ok(Self(checkout_of(&caller.folder()?).to_string_lossy().into_owned().into()))
    }

    /// Oldest first. With them comes the fault of any job that cannot be read, and could be a newer one.
    pub(super) fn jobs(&self, queue: &Queue) -> Result<(Vec<Description>, Option<Problem>)> {
        let (mut all, unreadable) = JobStore(queue).descriptions()?;
        all.retain(|job| self.has(&job.cwd, &job.provenance));
        let doubt =
            unreadable.into_iter().find(|job| all.last().is_none_or(|last| job.changed >= last.created));
        let help = "it may be a job of this checkout; name one by its id, or remove finished ones with `cargo marshal clean`";
        Ok((all, doubt.map(|job| job.problem.help(help))))
    }

    fn has(&self, cwd: &str, provenance: &Provenance) -> bool {
        match &provenance.worktree {
            Some(worktree) => self.0 == Path::new(worktree),
            None => Path::new(cwd).starts_with(&self.0) && checkout_of(cwd.as_ref()) == self.0,
        }
    }
}

/// None if this machine knows of no such run.
pub(super) fn run(caller: &Caller, queue: &Queue, wanted: &OsStr) -> Result<Option<Meant>> {
    match by_step(caller, queue, wanted)? {
        Some(meant) => Ok(Some(meant)),
        None => by_id(queue, wanted, JobStore(queue).matching(wanted)?),
    }
}

/// The folder of a job, which the id of any of its steps means too.
pub(super) fn job(caller: &Caller, queue: &Queue, wanted: &OsStr) -> Result<StatePath> {
    let (store, name) = (JobStore(queue), wanted.to_string_lossy());
    let meant = match (by_step(caller, queue, wanted)?, store.matching(wanted)?) {
        (Some(meant), _) => meant,
        (None, mut jobs) if jobs.len() == 1 => Meant::Job(jobs.remove(0)),
        (None, jobs) => by_id(queue, wanted, jobs)?.ok_or_else(|| not_one(&name, 0))?,
    };
    let (id, job) = match meant {
        Meant::Job(folder) => return Ok(folder),
        Meant::Live(id) => {
            (id.to_string(), live(queue)?.iter().find(|it| it.id() == id).and_then(|it| it.owner.job))
        }
        Meant::Past(id) => (id, None),
    };
    match job.or_else(|| store::recent(queue).iter().find(|run| run.id == id)?.job) {
        Some(job) if store.folder(job).exists() => Ok(store.folder(job)),
        Some(job) => Err(not_one(&job.to_string(), 0)),
        None => Err(Problem::new(format!(
            "`{name}` means run {id:.SHORT_ID$}, which is no job, and so has no log or result kept"
        ))
        .help("`cargo marshal history` shows how it went; `run --share` or `--detach` makes a job")),
    }
}

/// The holders and the waiters.
pub(super) fn live(queue: &Queue) -> Result<Vec<Ticket>> {
    Ok(queue.inspect()?.tickets().cloned().collect())
}

fn by_id(queue: &Queue, wanted: &OsStr, jobs: Vec<StatePath>) -> Result<Option<Meant>> {
    let name = wanted.to_string_lossy();
    let tickets = if name.is_empty() { Vec::new() } else { queue.tickets_with_prefix(&name)? };
    match (jobs.as_slice(), tickets.as_slice()) {
        ([folder], []) => Ok(Some(Meant::Job(folder.clone()))),
        ([], &[ticket]) => Ok(Some(Meant::Live(ticket))),
        ([], []) => Ok(past_run(queue, &name).map(Meant::Past)),
        _ => Err(not_one(&name, jobs.len() + tickets.len())),
    }
}

/// The step's newest run in this checkout. None if `wanted` is no step's name.
fn by_step(caller: &Caller, queue: &Queue, wanted: &OsStr) -> Result<Option<Meant>> {
    let is_an_id =
        |name: &&str| name.len() >= SHORT_ID && name.chars().all(|it| it.is_ascii_hexdigit() || it == '-');
    let name = wanted.to_str().filter(|name| !is_an_id(name) && !name.starts_with('/'));
    let (Some(name), Ok(checkout)) = (name, Checkout::of(caller)) else { return Ok(None) };
    let is_among = |names: &[String]| names.iter().any(|one| one == name);

    let (jobs, doubt) = checkout.jobs(queue)?;
    let job = jobs.into_iter().rfind(|job| is_among(&job.steps) || is_among(&job.planned));
    let mut runs =
        Vec::from_iter(job.iter().map(|job| (job.created, Meant::Job(JobStore(queue).folder(job.id)))));
    store::each(queue, job.map_or(Timestamp::UNIX_EPOCH, |job| job.created), |run: Run| {
        let is_named = run.step.as_deref() == Some(name) || is_among(&run.part_of);
        if is_named && run.job.is_none() && checkout.has(&run.cwd, &run.provenance) {
            runs.push((run.queued, Meant::Past(run.id)));
        }
    })?;
    // After history, which has a line for a run that is going: of two with one time, the last wins.
    for Ticket { name: ticket, owner, .. } in live(queue)? {
        let is_here = owner.cwd.as_ref().is_some_and(|cwd| checkout.has(cwd, &owner.provenance));
        if is_among(&owner.names) && owner.job.is_none() && is_here {
            runs.push((owner.since, Meant::Live(ticket.id)));
        }
    }
    let is_declared = || {
        caller.config().is_ok_and(|it| it.steps().is_ok_and(|all| all.iter().any(|step| step.name == name)))
    };
    match runs.into_iter().max_by_key(|(when, _)| *when) {
        None if is_declared() => Err(Problem::new(format!("`{name}` has not run in this checkout"))
            .help(format!("run it with `cargo marshal run --share {name}`"))),
        Some((_, meant @ Meant::Job(_))) => doubt.map_or(Ok(Some(meant)), Err),
        newest => Ok(newest.map(|(_, meant)| meant)),
    }
}

/// The id of the one recent run that `prefix` begins, since a run may end just as it is named.
fn past_run(queue: &Queue, prefix: &str) -> Option<String> {
    let mut ids = store::recent(queue).into_iter().map(|run| run.id).filter(|id| id.starts_with(prefix));
    let id = ids.next().filter(|_| !prefix.is_empty())?;
    ids.all(|other| other == id).then_some(id)
}

/// For a name that begins `count` ids.
pub(super) fn not_one(name: &str, count: usize) -> Problem {
    match count {
        0 if matches!(team_server(), Ok(Some(_))) => Problem::new(format!("there is no job or live run `{name}` here")).help(format!(
            "`cargo marshal jobs` and `status` show their ids; only `cancel` reaches another machine's run, by at least {SHORT_ID} signs of its id"
        )),
        0 => Problem::new(format!("there is no job or live run `{name}`"))
            .help("`cargo marshal jobs` and `status` show their ids"),
        _ => {
            Problem::new(format!("`{name}` is ambiguous: it begins {count} ids")).help("give more of the id")
        }
    }
}
