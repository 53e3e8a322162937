//! Ending someone else's run. No stored pid is ever signalled, since a stranger may have it now.

use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use crate::job::{Job, Jobs};
use crate::problem::{Problem, Result};
use crate::process::tree::{self, EndingTree};
use crate::queue::clock::Moment;
use crate::queue::{Queue, Remains, TicketId};

/// An owner that has not answered its bell by now is stopped or dead.
const ANSWER: Duration = Duration::from_secs(1);
/// Past the ten seconds that a command gets to clean up.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(10);

/// Returns once the ticket is gone.
pub(crate) fn ticket(queue: &Queue, id: TicketId) -> Result<()> {
    let began = Moment::now();
    queue.cancel(id);
    let mut ending: Option<EndingTree> = None;
    loop {
        let is_overdue = began.elapsed() > ANSWER;
        let tree_is_gone = ending.as_mut().is_none_or(EndingTree::is_gone);
        match queue.remains_of(id)? {
            Remains::Nothing if tree_is_gone => return Ok(()),
            Remains::Waiter if is_overdue => queue.evict_waiter(id)?,
            Remains::DeafHolder if is_overdue && ending.is_none() => {
                // The kernel names the process that has the command's lock, at this moment.
                let command = queue.command_pid(id)?.filter(|&pid| pid > 0).map(Pid::from_raw);
                let command = command.ok_or_else(|| unanswered(&id))?;
                tree::resume_parent(command);
                ending = Some(EndingTree::begin(command, Signal::SIGTERM));
            }
            _ if began.elapsed() > PATIENCE => return Err(unanswered(&id)),
            _ => {}
        }
        std::thread::sleep(PAUSE);
    }
}

/// Returns the job once neither its supervisor nor its command lives.
pub(crate) fn job(queue: &Queue, folder: &Path) -> Result<Job> {
    let began = Moment::now();
    loop {
        let job = Jobs(queue).read(folder)?;
        if !job.lives() {
            return Ok(job);
        }
        if began.elapsed() > PATIENCE {
            return Err(unanswered(&job.id()));
        }
        // Again each time: a supervisor that is still starting has not opened its bell.
        Jobs(queue).ask_to_cancel(job.id());
        if !job.is_in_flight() || began.elapsed() > ANSWER {
            for holder in queue.holders()?.iter().filter(|holder| holder.party.job == Some(job.id())) {
                ticket(queue, holder.id)?;
            }
        }
        std::thread::sleep(PAUSE);
    }
}

fn unanswered(id: &dyn std::fmt::Display) -> Problem {
    Problem::new(format!("`{id}` was asked to end, and has not"))
        .help("its process is stopped, or nobody reads its output, or it is another program that took a slot")
}
