//! `bump`: asks a run's owner to move it to the front, and waits until it has.

use std::ffi::OsStr;
use std::time::Duration;

use super::Caller;
use super::cancel::not_one;
use crate::model::{Problem, Result, Seniority, TicketId};
use crate::queue::Queue;
use crate::records::{JobStore, id_of};
use crate::sys::TimeLimit;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(10);

/// `wanted` is as for `cancel`. Returns the runs that it moved, of which a job may have several.
pub(crate) fn bump(caller: &Caller, wanted: &OsStr) -> Result<Vec<TicketId>> {
    let (queue, name) = (caller.queue()?, wanted.to_string_lossy());
    let tickets = if name.is_empty() { Vec::new() } else { queue.tickets_starting(&name)? };
    let runs = match (JobStore(&queue).matching(wanted)?.as_slice(), tickets.as_slice()) {
        ([], [_]) => tickets,
        ([folder], []) => {
            let inspection = queue.inspect()?;
            let live =
                inspection.holders.iter().chain(inspection.waiters.iter().map(|waiter| &waiter.ticket));
            let of_the_job =
                live.filter(|ticket| ticket.owner.job.is_some() && ticket.owner.job == id_of(folder));
            of_the_job.map(|ticket| ticket.id()).collect()
        }
        (jobs, tickets) => return Err(not_one(&name, jobs.len() + tickets.len())),
    };
    let mut moved = Vec::new();
    for id in runs {
        if let Some(before) = queue.seniority_of(id)? {
            move_to_front(&queue, id, before)?;
            moved.push(id);
        }
    }
    if moved.is_empty() {
        return Err(Problem::new(format!(
            "`{name}` neither waits in line nor is paced, so nothing is ahead of it"
        )));
    }
    Ok(moved)
}

fn move_to_front(queue: &Queue, id: TicketId, before: Seniority) -> Result<()> {
    if queue.front_priority(id, before)? == before.priority {
        return Ok(());
    }
    queue.ask_to_bump(id);
    let limit = TimeLimit::new(ANSWER_TIMEOUT);
    while queue.seniority_of(id)? == Some(before) {
        if limit.is_up() {
            return Err(Problem::new(format!("`{id}` was asked to move to the front, and has not"))
                .help("its process is stopped, or is of a release that has no `bump`"));
        }
        std::thread::sleep(PAUSE);
    }
    Ok(())
}
