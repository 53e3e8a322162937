//! `cancel`. No stored pid is ever signalled, since another process may have it now.

use std::ffi::OsStr;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use uuid::Uuid;

use super::lookup::{self, Meant};
use super::{Caller, team};
use crate::jobs::{JobStore, id_of};
use crate::model::{Moment, Problem, Result, TicketId};
use crate::process::tree::{Orphans, Tree};
use crate::queue::{CancelProgress, Queue};
use crate::sys::StatePath;
use crate::sys::wake_pipe::WakeMessage;

/// An owner that has not answered its bell by now is stopped or dead.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
/// Past the ten seconds that a command gets to clean up.
const END_TIMEOUT: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(10);

pub(crate) enum CancelReply {
    Job(Uuid),
    JobHadEnded(Uuid),
    Ticket(TicketId),
    RunHadEnded(String),
    /// It ran on another machine.
    OfTheTeam(String),
}

pub(crate) fn cancel(caller: &Caller, wanted: &OsStr) -> Result<CancelReply> {
    let queue = caller.queue()?;
    let Some(meant) = lookup::run(caller, &queue, wanted)? else {
        let name = wanted.to_string_lossy();
        return team::cancel(&name)?.map(CancelReply::OfTheTeam).ok_or_else(|| lookup::not_one(&name, 0));
    };
    match meant {
        Meant::Job(folder) => {
            let store = JobStore(&queue);
            let id = id_of(&folder).map_or_else(|| store.read(&folder).map(|job| job.id()), Ok)?;
            // A supervisor records its result a moment before it ends.
            if !store.lives(&folder)? || store.is_completed(&folder) {
                return Ok(CancelReply::JobHadEnded(id));
            }
            end_job(&queue, id, &folder)?;
            store.mark_result_delivered(id);
            Ok(CancelReply::Job(id))
        }
        Meant::Live(ticket) => {
            end_ticket(&queue, ticket, WakeMessage::Cancel).map(|()| CancelReply::Ticket(ticket))
        }
        Meant::Past(id) => Ok(CancelReply::RunHadEnded(id)),
    }
}

/// Returns once the ticket is gone. With `WakeMessage::Wake`, its command is ended only if its owner does not answer.
fn end_ticket(queue: &Queue, id: TicketId, ring: WakeMessage) -> Result<()> {
    let mut began = Moment::now();
    queue.send_message(id, ring);
    let mut ending: Option<Tree> = None;
    loop {
        let is_overdue = began.elapsed() > ANSWER_TIMEOUT;
        let tree_is_gone = ending.as_mut().is_none_or(Tree::is_gone);
        match queue.cancel_progress(id)? {
            CancelProgress::Gone if tree_is_gone => return Ok(()),
            CancelProgress::StillWaiting if is_overdue => {
                let is_shared =
                    lookup::live(queue)?.iter().any(|it| it.id() == id && !it.owner.team_needs.is_empty());
                queue.evict_waiter(id)?;
                if is_shared {
                    team::take_out_of_line(id);
                }
            }
            CancelProgress::Unresponsive if is_overdue && ending.is_none() => {
                // The kernel names the process that has the command's lock, at this moment.
                let command = queue.command_pid(id)?.filter(|&pid| pid > 0).map(Pid::from_raw);
                match command {
                    Some(command) => {
                        let tree = ending.insert(Tree::new(command, id, Orphans::Ignore));
                        tree.terminate(Signal::SIGTERM);
                        tree.resume_parent();
                    }
                    // Its command may have ended this instant, with its owner about to leave.
                    None if began.elapsed() < ANSWER_TIMEOUT * 2 => {}
                    None => return Err(unanswered(&id)),
                }
            }
            // A clean-up takes as long as it takes, so long as its owner still answers.
            CancelProgress::Ending if is_overdue && is_cleaning_up(queue, id)? => {
                began = Moment::now();
                queue.send_message(id, WakeMessage::Wake);
            }
            _ if began.elapsed() > END_TIMEOUT => return Err(unanswered(&id)),
            _ => {}
        }
        std::thread::sleep(PAUSE);
    }
}

/// Returns once neither its supervisor nor its command lives.
fn end_job(queue: &Queue, id: Uuid, folder: &StatePath) -> Result<()> {
    let mut began = Moment::now();
    while JobStore(queue).lives(folder)? {
        if began.elapsed() > END_TIMEOUT {
            return Err(unanswered(&id));
        }
        // Again each time: a supervisor that is still starting has not opened its bell.
        JobStore(queue).ask_to_cancel(id);
        if began.elapsed() > ANSWER_TIMEOUT {
            for holder in queue.holders()?.iter().filter(|holder| holder.owner.job == Some(id)) {
                end_ticket(
                    queue,
                    holder.id(),
                    if holder.owner.is_clean_up { WakeMessage::Wake } else { WakeMessage::Cancel },
                )?;
                began = Moment::now();
            }
        }
        std::thread::sleep(PAUSE);
    }
    Ok(())
}

/// Whether the holder's run has a clean-up going.
fn is_cleaning_up(queue: &Queue, id: TicketId) -> Result<bool> {
    let holders = queue.holders()?;
    let process = holders.iter().find(|holder| holder.id() == id).map(|holder| holder.owner.process());
    Ok(holders.iter().any(|holder| holder.owner.is_clean_up && Some(holder.owner.process()) == process))
}

fn unanswered(id: &dyn std::fmt::Display) -> Problem {
    Problem::new(format!("`{id}` was asked to end, and has not"))
        .help("its process is stopped, or it is another program that took a slot")
}
