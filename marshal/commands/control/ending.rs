//! Ends a job or a ticket of this machine, and waits until it is gone.

use std::fmt::Display;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use uuid::Uuid;

use crate::commands::lookup;
use crate::config::team_server;
use crate::jobs::JobStore;
use crate::model::{Moment, Problem, Result, Ticket, TicketId};
use crate::process::tree::{Orphans, Tree};
use crate::queue::{CancelProgress, Queue};
use crate::sys::wake_pipe::WakeMessage;
use crate::sys::{Backoff, StatePath};
use crate::team::TeamClient;

/// A run's marshal that has not read its wake pipe after this long is stopped or dead.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
/// This is longer than the ten seconds that a command gets to clean up.
const END_TIMEOUT: Duration = Duration::from_secs(20);
/// Any program can write a ticket, so the time that one asks for is limited.
const MAX_STOP_WAIT: Duration = Duration::from_secs(3600);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Returns once neither the job's supervisor nor its command is alive.
pub(super) fn end_job(queue: &Queue, id: Uuid, folder: &StatePath) -> Result<()> {
    tracing::debug!(job = %id, "asking the job's supervisor to cancel it");
    let mut began = Moment::now();
    let mut retry = Backoff::fixed(POLL_INTERVAL);
    while JobStore(queue).lives(folder)? {
        if began.elapsed() > END_TIMEOUT {
            return Err(has_not_ended(id));
        }
        // The request is repeated, because a supervisor that is still starting has not opened its wake pipe.
        JobStore(queue).send_message(id, WakeMessage::Cancel);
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
pub(super) fn end_ticket(queue: &Queue, id: TicketId, message: WakeMessage) -> Result<()> {
    tracing::debug!(ticket = %id, request = ?message, "writing to the run's wake pipe");
    let end_timeout = END_TIMEOUT + time_to_stop_services(queue, id)?;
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
            _ if began.elapsed() > end_timeout => return Err(has_not_ended(id)),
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

/// Whether the holder's run has a clean-up step going.
fn is_cleaning_up(queue: &Queue, id: TicketId) -> Result<bool> {
    Ok(holders_of_run(queue, id)?.iter().any(|holder| holder.owner.is_clean_up))
}

/// The services of the holder's run may have to end one after another, each within its `stop.timeout`.
fn time_to_stop_services(queue: &Queue, id: TicketId) -> Result<Duration> {
    let timeouts = holders_of_run(queue, id)?.into_iter().filter_map(|holder| holder.owner.stop_timeout);
    Ok(timeouts.map(|timeout| timeout.min(MAX_STOP_WAIT)).sum())
}

fn holders_of_run(queue: &Queue, id: TicketId) -> Result<Vec<Ticket>> {
    let mut holders = queue.holders()?;
    let process = holders.iter().find(|holder| holder.id() == id).map(|holder| holder.owner.process());
    holders.retain(|holder| Some(holder.owner.process()) == process);
    Ok(holders)
}

fn has_not_ended(id: impl Display) -> Problem {
    Problem::new(format!("`{id}` has not ended yet"))
        .help("its process is stopped, or it is another program that uses marshal's library")
}
