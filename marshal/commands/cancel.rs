//! The `cancel` command. It never signals a stored pid, since another process may have that pid by now.

use std::ffi::OsString;
use std::fmt::Display;
use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use uuid::Uuid;

use super::candidates;
use super::context::Context;
use super::lookup::{self, FoundRun};
use crate::config::team_server;
use crate::jobs::{JobStore, id_of};
use crate::model::{Moment, Problem, Result, TicketId, run_id};
use crate::process::tree::{GRACE_PERIOD, Orphans, Tree};
use crate::queue::{CancelProgress, Queue};
use crate::sys::wake_pipe::WakeMessage;
use crate::sys::{Backoff, StatePath};
use crate::team::{TeamClient, TeamRun};
use crate::ui::identity::short_id;
use crate::ui::{Shell, Tone};

/// A run's marshal that has not read its wake pipe after this long is stopped or dead.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
/// This is longer than the ten seconds that a command gets to clean up.
const END_TIMEOUT: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const TEAM_POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
pub(super) struct CancelArgs {
    /// A run's id, a job's folder, or a step's name for its newest run in this checkout
    #[arg(required_unless_present = "orphans", add = ArgValueCandidates::new(candidates::jobs))]
    id: Option<OsString>,

    /// End every run whose worktree is gone or whose caller has died
    #[arg(long, conflicts_with = "id")]
    orphans: bool,
}

impl CancelArgs {
    pub(super) fn execute(self, context: &Context) -> Result<()> {
        let shell = context.shell;
        let queue = Queue::open()?;
        let Some(word) = self.id else { return cancel_orphans(shell, &queue) };
        match lookup::find_run(context, &queue, &word)? {
            Some(FoundRun::Job(folder)) => {
                let store = JobStore(&queue);
                let id = match id_of(&folder) {
                    Some(id) => id,
                    None => store.read(&folder)?.id(),
                };
                // A supervisor records its result a moment before it ends.
                if !store.lives(&folder)? || store.is_completed(&folder) {
                    shell.note(&format!("job {id} had already ended"));
                    return Ok(());
                }
                end_job(&queue, id, &folder)?;
                store.mark_result_delivered(id);
                shell.status(Tone::Good, "Cancelled", &format!("job {id}"));
            }
            Some(FoundRun::Live(id)) => {
                end_ticket(&queue, id, WakeMessage::Cancel)?;
                shell.status(Tone::Good, "Cancelled", &id.to_string());
            }
            Some(FoundRun::Past(id)) => shell.note(&format!("run {id} had already ended")),
            None => {
                let prefix = word.to_string_lossy();
                let id = end_team_run(&prefix)?.ok_or_else(|| lookup::no_such_run(&prefix))?;
                shell.status(Tone::Good, "Cancelled", &id);
            }
        }
        Ok(())
    }
}

fn cancel_orphans(shell: Shell, queue: &Queue) -> Result<()> {
    let mut tickets = lookup::live_tickets(queue)?;
    let orphans = lookup::orphans(queue, &Vec::from_iter(&tickets));
    tickets.retain(|ticket| orphans.contains_key(&ticket.id()));
    if tickets.is_empty() {
        shell.note("no run is an orphan");
    }
    // All are told at once, and the waiters first, so that none of them starts in the slot of another.
    tickets.sort_by_key(|ticket| ticket.grant.is_some());
    for ticket in &tickets {
        queue.send_message(ticket.id(), WakeMessage::Cancel);
    }
    let mut first_failure = Ok(());
    for ticket in &tickets {
        let ended = match ticket.owner.job {
            Some(job) => end_job(queue, job, &JobStore(queue).folder(job)),
            None => end_ticket(queue, ticket.id(), WakeMessage::Cancel),
        };
        if ended.is_ok() {
            let run = short_id(run_id(ticket.owner.job, &ticket.id().to_string()));
            shell.status(Tone::Good, "Cancelled", &format!("{run}  {}", ticket.owner.label));
        }
        first_failure = first_failure.and(ended);
    }
    first_failure
}

/// Returns once neither the job's supervisor nor its command is alive.
fn end_job(queue: &Queue, id: Uuid, folder: &StatePath) -> Result<()> {
    tracing::debug!(job = %id, "asking the job's supervisor to cancel it");
    let mut began = Moment::now();
    let mut retry = Backoff::fixed(POLL_INTERVAL);
    while JobStore(queue).lives(folder)? {
        if began.elapsed() > END_TIMEOUT {
            return Err(has_not_ended(id));
        }
        // The request is repeated, because a supervisor that is still starting has not opened its wake pipe.
        JobStore(queue).ask_to_cancel(id);
        if began.elapsed() > ANSWER_TIMEOUT {
            for holder in queue.holders()?.iter().filter(|holder| holder.owner.job == Some(id)) {
                tracing::debug!(job = %id, ticket = %holder.id(), "the job still runs, so ending its step");
                let message = if holder.owner.is_clean_up { WakeMessage::Wake } else { WakeMessage::Cancel };
                end_ticket(queue, holder.id(), message)?;
                began = Moment::now();
            }
        }
        retry.sleep();
    }
    Ok(())
}

/// Sends `message` to the ticket's marshal, and returns once the ticket is gone. With `WakeMessage::Wake`,
/// the command is ended only if that marshal does not answer.
fn end_ticket(queue: &Queue, id: TicketId, message: WakeMessage) -> Result<()> {
    tracing::debug!(ticket = %id, request = ?message, "writing to the run's wake pipe");
    let mut began = Moment::now();
    queue.send_message(id, message);
    let mut terminated: Option<Tree> = None;
    let mut retry = Backoff::fixed(POLL_INTERVAL);
    loop {
        let is_overdue = began.elapsed() > ANSWER_TIMEOUT;
        let tree_is_gone = terminated.as_mut().is_none_or(Tree::is_gone);
        match queue.cancel_progress(id)? {
            CancelProgress::Gone if tree_is_gone => return Ok(()),
            CancelProgress::StillWaiting if is_overdue => evict_waiter(queue, id)?,
            CancelProgress::Unresponsive if is_overdue && terminated.is_none() => {
                // The kernel names the process that has the command's lock at this moment.
                match queue.command_pid(id)?.filter(|&pid| pid > 0).map(Pid::from_raw) {
                    Some(pid) => {
                        tracing::debug!(ticket = %id, %pid, "no answer, so terminating the command");
                        let tree = terminated.insert(Tree::new(pid, id, Orphans::Ignore));
                        tree.terminate(Signal::SIGTERM);
                        tree.resume_parent();
                    }
                    // The command may have ended this instant, and its marshal may be about to leave.
                    None if began.elapsed() < ANSWER_TIMEOUT * 2 => {}
                    None => return Err(has_not_ended(id)),
                }
            }
            // A clean-up step may take any time, so long as its marshal still answers.
            CancelProgress::Ending if is_overdue && is_cleaning_up(queue, id)? => {
                tracing::debug!(ticket = %id, "waiting for the run's clean-up step");
                began = Moment::now();
                queue.send_message(id, WakeMessage::Wake);
            }
            _ if began.elapsed() > END_TIMEOUT => return Err(has_not_ended(id)),
            _ => {}
        }
        retry.sleep();
    }
}

/// Takes a waiter that does not answer out of this machine's queue and the team's.
fn evict_waiter(queue: &Queue, id: TicketId) -> Result<()> {
    let tickets = lookup::live_tickets(queue)?;
    let has_team_needs =
        tickets.iter().any(|ticket| ticket.id() == id && !ticket.owner.team_needs.is_empty());
    tracing::debug!(ticket = %id, has_team_needs, "no answer, so taking the waiter out of the queue");
    queue.evict_waiter(id)?;
    // The lease holder of a stopped run would keep it in the team's queue. A failure here is ignored, since
    // the run leaves anyway when it wakes.
    if has_team_needs && let Ok(Some(server)) = team_server() {
        let _ = TeamClient::new(server).ask_to_cancel(id);
    }
    Ok(())
}

/// Ends the run of another machine whose id begins with `prefix`, and returns that id once the run has left
/// the team's queue. Returns `None` if there is no server, or no such run.
fn end_team_run(prefix: &str) -> Result<Option<String>> {
    // A short prefix is not enough, because a slip of a few characters must not end someone else's work.
    if !lookup::looks_like_id(prefix) {
        return Ok(None);
    }
    let Some(server) = team_server()? else { return Ok(None) };
    let mut team = TeamClient::new(server);
    // A clean-up step goes on when its job is cancelled, so only its own id matches it.
    let is_match = |ticket: &TeamRun| {
        ticket.id.to_string().starts_with(prefix)
            || (ticket.run_id.starts_with(prefix) && !ticket.is_clean_up)
    };
    let matches: Vec<TeamRun> = team.runs()?.into_iter().filter(is_match).collect();
    let Some(first) = matches.first() else { return Ok(None) };
    if matches.iter().any(|other| other.run_id != first.run_id) {
        return Err(lookup::ambiguous_prefix(prefix, matches.len()));
    }
    tracing::debug!(run = %first.run_id, "cancelling another machine's run through the team's server");
    for ticket in &matches {
        team.ask_to_cancel(ticket.id)?;
    }
    let mut retry = Backoff::fixed(TEAM_POLL_INTERVAL).within(first.lease + GRACE_PERIOD);
    while team.runs()?.iter().any(|live| matches.iter().any(|ticket| ticket.id == live.id)) {
        if !retry.sleep() {
            return Err(Problem::new(format!("`{}` was asked to end, and has not", first.run_id))
                .help("it may still be cleaning up; `cargo marshal status` shows whose it is"));
        }
    }
    Ok(Some(first.run_id.clone()))
}

/// Whether the holder's run has a clean-up step going.
fn is_cleaning_up(queue: &Queue, id: TicketId) -> Result<bool> {
    let holders = queue.holders()?;
    let process = holders.iter().find(|holder| holder.id() == id).map(|holder| holder.owner.process());
    Ok(holders.iter().any(|holder| holder.owner.is_clean_up && Some(holder.owner.process()) == process))
}

fn has_not_ended(id: impl Display) -> Problem {
    Problem::new(format!("`{id}` was asked to end, and has not"))
        .help("its process is stopped, or it is another program that took a slot")
}
