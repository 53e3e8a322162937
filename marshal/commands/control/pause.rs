//! The `pause` and `resume` commands. `exec::pause` is what the run does about them.

use std::ffi::{OsStr, OsString};
use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::reply::Reply;
use crate::commands::candidates;
use crate::commands::context::Context;
use crate::commands::lookup::{self, FoundRun};
use crate::jobs::JobStore;
use crate::model::{Problem, Result, RunKey, Ticket};
use crate::queue::{Queue, inherited_ancestors};
use crate::sys::Backoff;
use crate::sys::wake_pipe::WakeMessage;
use crate::ui::identity::short_id;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_POLL: Duration = Duration::from_millis(10);
const LONGEST_POLL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub(crate) struct PauseArgs {
    /// A run's id, or a step's name for its newest run in this worktree
    #[arg(add = ArgValueCandidates::new(candidates::jobs))]
    id: OsString,
}

/// A run of this machine that has not ended.
struct LiveRun {
    queue: Queue,
    key: RunKey,
    id: String,
    label: String,
}

impl PauseArgs {
    pub(crate) fn pause(self, context: &Context) -> Result<()> {
        pause(context, &self.id).map(|reply| reply.print(context.shell))
    }

    pub(crate) fn resume(self, context: &Context) -> Result<()> {
        resume(context, &self.id).map(|reply| reply.print(context.shell))
    }
}

/// Returns once the commands of the run that `word` names have stopped.
pub(crate) fn pause(context: &Context, word: &OsStr) -> Result<Reply> {
    let run = LiveRun::find(context, word)?;
    let tickets = run.tickets()?;
    if run.is_paused() || paused_around(&run.queue, &tickets).is_some() {
        return Ok(Reply::Needless(format!("run {} is already paused", run.id)));
    }
    let ancestors = inherited_ancestors();
    if tickets.iter().any(|ticket| ancestors.contains(&ticket.id())) {
        return Err(Problem::new(format!(
            "this command is part of run {}, and would be paused with it",
            run.id
        ))
        .help("pause it from another terminal"));
    }
    run.ask(WakeMessage::Pause)?;
    Ok(Reply::done("Paused", format!("{}  {}", run.id, run.label)))
}

pub(crate) fn resume(context: &Context, word: &OsStr) -> Result<Reply> {
    let run = LiveRun::find(context, word)?;
    refuse_if_inside_paused_run(&run.queue, &run.tickets()?)?;
    if !run.is_paused() {
        return Ok(Reply::Needless(format!("run {} is not paused", run.id)));
    }
    run.ask(WakeMessage::Resume)?;
    Ok(Reply::done("Resumed", format!("{}  {}", run.id, run.label)))
}

/// Fails if the run with these `tickets` was stopped as part of another. To wake it would let it start its next steps.
pub(super) fn refuse_if_inside_paused_run(queue: &Queue, tickets: &[Ticket]) -> Result<()> {
    let Some(outer) = paused_around(queue, tickets) else { return Ok(()) };
    Err(Problem::new(format!("that run is part of run {outer}, which is paused"))
        .help(format!("run `cargo marshal resume {outer}`, or cancel that")))
}

/// Returns the id of a paused run whose command has started the run with these `tickets`.
fn paused_around(queue: &Queue, tickets: &[Ticket]) -> Option<String> {
    let is_around = |holder: &Ticket| tickets.iter().any(|ticket| ticket.is_in_tree_of(holder));
    queue.paused_holders().into_iter().find(is_around).map(|outer| short_id(outer.run_id()))
}

impl LiveRun {
    fn find(context: &Context, word: &OsStr) -> Result<Self> {
        let queue = Queue::open()?;
        let name = word.to_string_lossy();
        let has_ended = || Problem::new(format!("`{name}` has already ended"));
        let (key, id, label) = match lookup::find_run(context, &queue, word)? {
            Some(FoundRun::Job(folder)) => {
                let job = JobStore(&queue).read(&folder)?;
                if !job.lives() {
                    return Err(has_ended());
                }
                (RunKey::Job(job.id()), job.id().to_string(), job.description.label)
            }
            Some(FoundRun::Live(id)) => {
                let tickets = lookup::live_tickets(&queue)?;
                let ticket = tickets.into_iter().find(|ticket| ticket.id() == id).ok_or_else(has_ended)?;
                (ticket.run_key(), ticket.run_id(), ticket.owner.label)
            }
            Some(FoundRun::Past(_)) => return Err(has_ended()),
            None => return Err(lookup::no_such_run(&name)),
        };
        Ok(Self { queue, key, id: short_id(id), label })
    }

    /// Sends a pause or a resume until it has taken effect. The message is repeated, because a step may end
    /// before it has read its wake pipe.
    fn ask(&self, message: WakeMessage) -> Result<()> {
        let mut retry = Backoff::doubling(FIRST_POLL, LONGEST_POLL).within(ANSWER_TIMEOUT);
        while self.is_paused() != (message == WakeMessage::Pause) {
            let is_alive = self.send(message)?;
            if retry.sleep() {
                continue;
            }
            if !is_alive {
                return Err(Problem::new(format!("run {} has ended", self.id)));
            }
            // A marshal that is suspended must not find the request later, when nobody expects it. The opposite
            // request withdraws it, since a run acts only on the last one.
            self.send(if message == WakeMessage::Pause { WakeMessage::Resume } else { WakeMessage::Pause })?;
            return Err(Problem::new(format!("run {} does not answer", self.id)).help(
                "after Ctrl-Z, use `fg` first; otherwise its marshal was killed, or it is another \
                 program that uses marshal's library",
            ));
        }
        Ok(())
    }

    /// Returns `false` if there is nobody to send to.
    fn send(&self, message: WakeMessage) -> Result<bool> {
        let jobs = JobStore(&self.queue);
        if let RunKey::Job(job) = self.key {
            jobs.send_message(job, message);
            return jobs.lives(&jobs.folder(job));
        }
        let tickets = self.tickets()?;
        for ticket in &tickets {
            self.queue.send_message(ticket.id(), message);
        }
        Ok(!tickets.is_empty())
    }

    fn is_paused(&self) -> bool {
        self.queue.paused_runs().contains(&self.key)
    }

    fn tickets(&self) -> Result<Vec<Ticket>> {
        let mut tickets = lookup::live_tickets(&self.queue)?;
        tickets.retain(|ticket| ticket.run_key() == self.key);
        Ok(tickets)
    }
}
