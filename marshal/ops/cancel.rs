//! `cancel`. No stored pid is ever signalled, since another process may have it now.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use uuid::Uuid;

use super::Caller;
use crate::model::{Problem, Result, TicketId};
use crate::process::tree::{self, EndingTree};
use crate::queue::{CancelProgress, Queue};
use crate::records::JobStore;
use crate::sys::Moment;

/// An owner that has not answered its bell by now is stopped or dead.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
/// Past the ten seconds that a command gets to clean up.
const END_TIMEOUT: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(10);

pub(crate) enum CancelReply {
    Job(Uuid),
    JobHadEnded(Uuid),
    Ticket(TicketId),
}

/// `wanted` is the id of a job or a ticket, a unique start of one, or a job's folder.
pub(crate) fn cancel(caller: &Caller, wanted: &OsStr) -> Result<CancelReply> {
    let queue = caller.queue()?;
    let name = wanted.to_string_lossy();
    let tickets = if name.is_empty() { Vec::new() } else { queue.tickets_starting(&name)? };
    match (JobStore(&queue).matching(wanted)?.as_slice(), tickets.as_slice()) {
        ([folder], []) => {
            let job = JobStore(&queue).read(folder)?;
            if !job.lives() {
                return Ok(CancelReply::JobHadEnded(job.id()));
            }
            end_job(&queue, folder).map(|()| CancelReply::Job(job.id()))
        }
        ([], &[ticket]) => end_ticket(&queue, ticket).map(|()| CancelReply::Ticket(ticket)),
        ([], []) => Err(Problem::new(format!("there is no job or live run `{name}`"))
            .help("`cargo marshal status` shows their ids")),
        (jobs, tickets) => {
            let count = jobs.len() + tickets.len();
            Err(Problem::new(format!("`{name}` is ambiguous: it begins {count} ids"))
                .help("give more of the id"))
        }
    }
}

/// Returns once the ticket is gone.
fn end_ticket(queue: &Queue, id: TicketId) -> Result<()> {
    let began = Moment::now();
    queue.cancel(id);
    let mut ending: Option<EndingTree> = None;
    loop {
        let is_overdue = began.elapsed() > ANSWER_TIMEOUT;
        let tree_is_gone = ending.as_mut().is_none_or(EndingTree::is_gone);
        match queue.cancel_progress(id)? {
            CancelProgress::Gone if tree_is_gone => return Ok(()),
            CancelProgress::StillWaiting if is_overdue => queue.evict_waiter(id)?,
            CancelProgress::Unheard if is_overdue && ending.is_none() => {
                // The kernel names the process that has the command's lock, at this moment.
                let command = queue.command_pid(id)?.filter(|&pid| pid > 0).map(Pid::from_raw);
                let command = command.ok_or_else(|| unanswered(&id))?;
                tree::resume_parent(command);
                ending = Some(EndingTree::begin(command, Signal::SIGTERM));
            }
            _ if began.elapsed() > END_TIMEOUT => return Err(unanswered(&id)),
            _ => {}
        }
        std::thread::sleep(PAUSE);
    }
}

/// Returns once neither its supervisor nor its command lives.
fn end_job(queue: &Queue, folder: &Path) -> Result<()> {
    let began = Moment::now();
    loop {
        let job = JobStore(queue).read(folder)?;
        if !job.lives() {
            return Ok(());
        }
        if began.elapsed() > END_TIMEOUT {
            return Err(unanswered(&job.id()));
        }
        // Again each time: a supervisor that is still starting has not opened its bell.
        JobStore(queue).ask_to_cancel(job.id());
        if !job.is_in_flight() || began.elapsed() > ANSWER_TIMEOUT {
            for holder in queue.holders()?.iter().filter(|holder| holder.owner.job == Some(job.id())) {
                end_ticket(queue, holder.id())?;
            }
        }
        std::thread::sleep(PAUSE);
    }
}

fn unanswered(id: &dyn std::fmt::Display) -> Problem {
    Problem::new(format!("`{id}` was asked to end, and has not"))
        .help("its process is stopped, or nobody reads its output, or it is another program that took a slot")
}
