//! `bump`: asks a run's owner to move it to the front, and waits until it has.

use std::ffi::OsStr;
use std::time::Duration;

use super::Caller;
use super::lookup::{self, Meant};
use crate::jobs::id_of;
use crate::model::{Problem, Result, Seniority, Ticket, TicketId};
use crate::queue::Queue;
use crate::sys::TimeLimit;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(10);

/// Returns the runs that it moved, of which a job may have several.
pub(crate) fn bump(caller: &Caller, wanted: &OsStr) -> Result<Vec<TicketId>> {
    let (queue, name) = (caller.queue()?, wanted.to_string_lossy());
    let meant = lookup::run(caller, &queue, wanted)?.ok_or_else(|| lookup::not_one(&name, 0))?;
    let inspection = queue.inspect()?;
    let runs = match meant {
        Meant::Live(ticket) => vec![ticket],
        Meant::Job(folder) => {
            let is_its = |ticket: &&Ticket| ticket.owner.job.is_some() && ticket.owner.job == id_of(&folder);
            inspection.tickets().filter(is_its).map(Ticket::id).collect()
        }
        Meant::Past(_) => Vec::new(),
    };
    let mut moved = Vec::new();
    for id in runs {
        let waiter = inspection.waiters.iter().find(|waiter| waiter.ticket.id() == id);
        if let Some(need) = waiter.and_then(|waiter| waiter.ticket.owner.team_needs.first()) {
            caller.team_for(need.name())?.move_to_front(id)?;
        }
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
