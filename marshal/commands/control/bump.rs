//! The `bump` command. It asks a run's own process to move the run to the front, and waits until it has.

use std::ffi::{OsStr, OsString};
use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::reply::Reply;
use crate::commands::candidates;
use crate::commands::context::Context;
use crate::commands::lookup::{self, FoundRun};
use crate::config::team_server;
use crate::jobs::id_of;
use crate::model::{Problem, Result, Seniority, Ticket, TicketId, WaitReason};
use crate::queue::Queue;
use crate::sys::Backoff;
use crate::sys::wake_pipe::WakeMessage;
use crate::team::{Server, TeamClient};
use crate::ui::reason;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Args)]
pub(crate) struct BumpArgs {
    /// A run's id, or a step's name for its newest run in this worktree
    #[arg(add = ArgValueCandidates::new(candidates::jobs))]
    id: OsString,
}

impl BumpArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<()> {
        bump(context, &self.id)?.print(context.shell);
        Ok(())
    }
}

/// Moves the run that `word` names. A job may have several tickets, and each is moved.
pub(crate) fn bump(context: &Context, word: &OsStr) -> Result<Reply> {
    let queue = Queue::open()?;
    let name = word.to_string_lossy();
    let found = lookup::find_run(context, &queue, word)?.ok_or_else(|| lookup::no_such_run(&name))?;
    let inspection = queue.inspect()?;
    let tickets = match found {
        FoundRun::Live(ticket) => vec![ticket],
        FoundRun::Job(folder) => {
            let is_of_job =
                |ticket: &&Ticket| ticket.owner.job.is_some() && ticket.owner.job == id_of(&folder);
            inspection.tickets().filter(is_of_job).map(Ticket::id).collect()
        }
        FoundRun::Past(_) => Vec::new(),
    };
    let mut moved = Vec::new();
    for id in tickets {
        let waiter = inspection.waiters.iter().find(|waiter| waiter.ticket.id() == id);
        if let Some(need) = waiter.and_then(|waiter| waiter.ticket.owner.team_needs.first()) {
            let server = team_server()?.ok_or_else(|| Server::missing_for(need.name()))?;
            TeamClient::new(server).move_to_front(id)?;
            tracing::debug!(ticket = %id, "moved the run to the front of the team's queue");
        }
        if let Some(before) = queue.seniority_of(id)? {
            move_to_front(&queue, id, before)?;
            moved.push(id);
        }
    }
    if moved.is_empty() {
        return Err(Problem::new(format!("`{name}` is not waiting for anything, so nothing is ahead of it"))
            .help(lookup::NAME_BY_ID));
    }
    let ids: Vec<String> = moved.iter().map(TicketId::to_string).collect();
    let caveat = match remaining_obstacle(&queue, &moved)? {
        Some(obstacle) => format!(", where it still waits: {}", reason::sentence(&obstacle)),
        None => String::new(),
    };
    Ok(Reply::done("Bumped", format!("{} to the front{caveat}", ids.join(" and "))))
}

/// The front of the queue is still behind the holders, which a user who bumps a run may not expect.
fn remaining_obstacle(queue: &Queue, tickets: &[TicketId]) -> Result<Option<WaitReason>> {
    let waiters = queue.inspect()?.waiters.into_iter();
    Ok(waiters.filter(|waiter| tickets.contains(&waiter.ticket.id())).find_map(|waiter| waiter.blocked))
}

fn move_to_front(queue: &Queue, id: TicketId, before: Seniority) -> Result<()> {
    if queue.front_priority(id, before)? == before.priority {
        tracing::debug!(ticket = %id, "the run is at the front already");
        return Ok(());
    }
    queue.send_message(id, WakeMessage::Bump);
    let mut retry = Backoff::fixed(POLL_INTERVAL).within(ANSWER_TIMEOUT);
    while queue.seniority_of(id)? == Some(before) {
        if !retry.sleep() {
            return Err(Problem::new(format!("`{id}` did not move to the front when asked"))
                .help("its process is stopped, or is an older marshal that has no `bump`"));
        }
    }
    Ok(())
}
