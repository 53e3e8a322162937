//! `cancel --all` and `cancel --orphans`, which end several runs without letting one start in the slot of another.

use super::ending::{end_job, end_ticket};
use super::reply::Reply;
use crate::commands::lookup::{self, Checkout};
use crate::jobs::JobStore;
use crate::model::{Result, RunKey, Ticket};
use crate::queue::{Queue, inherited_ancestors};
use crate::sys::wake_pipe::WakeMessage;
use crate::ui::Shell;
use crate::ui::identity::short_id;

/// A run that is to be ended.
struct Target {
    run: RunKey,
    /// The run's id and label, as the reply gives them.
    title: String,
}

pub(super) fn orphans(shell: Shell) -> Result<()> {
    let queue = Queue::open()?;
    let tickets = lookup::live_tickets(&queue)?;
    let orphans = lookup::orphans(&queue, &Vec::from_iter(&tickets));
    let targets: Vec<Target> =
        tickets.iter().filter(|ticket| orphans.contains_key(&ticket.id())).map(Target::from).collect();
    if targets.is_empty() {
        shell.note("no run is an orphan");
    }
    end_all(shell, &queue, targets)
}

/// Ends the runs of the current checkout, except for those that this command is part of.
pub(super) fn in_this_checkout(shell: Shell) -> Result<()> {
    let (queue, checkout) = (Queue::open()?, Checkout::current()?);
    let (jobs, unreadable) = JobStore(&queue).living()?;
    shell.warn_of_each(&unreadable);
    let tickets = lookup::live_tickets(&queue)?;

    let jobs_here =
        jobs.iter().filter(|job| checkout.contains(&job.description.cwd, &job.description.provenance));
    let mut targets: Vec<Target> = jobs_here
        .map(|job| Target::new(RunKey::Job(job.id()), job.id(), &job.description.label))
        .chain(tickets.iter().filter(|ticket| checkout.has_ticket(ticket)).map(Target::from))
        .collect();
    let ancestors = inherited_ancestors();
    for enclosing in tickets.iter().filter(|ticket| ancestors.contains(&ticket.id())) {
        targets.retain(|target| target.run != enclosing.run_key());
    }
    if targets.is_empty() {
        shell.note("this worktree has no runs");
    }
    end_all(shell, &queue, targets)
}

/// Tells every run first, and then waits for each. A run that does not end does not spare the others.
fn end_all(shell: Shell, queue: &Queue, listed: Vec<Target>) -> Result<()> {
    let mut targets: Vec<Target> = Vec::new();
    for target in listed {
        if targets.iter().all(|known| known.run != target.run) {
            targets.push(target);
        }
    }
    let mut tickets = lookup::live_tickets(queue)?;
    tickets.retain(|ticket| targets.iter().any(|target| target.has_work(ticket)));
    queue.cancel_together(tickets.iter().map(Ticket::id));
    for target in &targets {
        if let RunKey::Job(job) = target.run {
            JobStore(queue).send_message(job, WakeMessage::Cancel);
        }
    }
    let mut first_failure = Ok(());
    for target in targets {
        let ended = target.end(queue);
        if ended.is_ok() {
            Reply::done("Cancelled", target.title).print(shell);
        }
        first_failure = first_failure.and(ended);
    }
    first_failure
}

impl Target {
    fn new(run: RunKey, id: impl ToString, label: &str) -> Self {
        Self { run, title: format!("{}  {label}", short_id(id)) }
    }

    /// Whether the ticket is of this run. A clean-up step does not count, since it goes on after a cancel.
    fn has_work(&self, ticket: &Ticket) -> bool {
        ticket.run_key() == self.run && !ticket.owner.is_clean_up
    }

    fn end(&self, queue: &Queue) -> Result<()> {
        if let RunKey::Job(job) = self.run {
            end_job(queue, job, &JobStore(queue).folder(job))?;
            JobStore(queue).mark_result_delivered(job);
            return Ok(());
        }
        while let Some(ticket) = lookup::live_tickets(queue)?.iter().find(|ticket| self.has_work(ticket)) {
            end_ticket(queue, ticket.id(), WakeMessage::Cancel)?;
        }
        Ok(())
    }
}

impl From<&Ticket> for Target {
    fn from(ticket: &Ticket) -> Self {
        Self::new(ticket.run_key(), ticket.run_id(), &ticket.owner.label)
    }
}
