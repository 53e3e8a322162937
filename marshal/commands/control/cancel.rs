//! The `cancel` command.

use std::ffi::{OsStr, OsString};
use std::time::Duration;

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::cancel_many;
use super::ending::{end_job, end_ticket};
use super::pause::refuse_if_inside_paused_run;
use super::reply::Reply;
use crate::commands::candidates;
use crate::commands::context::Context;
use crate::commands::lookup::{self, FoundRun};
use crate::config::team_server;
use crate::jobs::{JobStore, id_of};
use crate::model::{Problem, Result};
use crate::process::tree::GRACE_PERIOD;
use crate::queue::Queue;
use crate::sys::Backoff;
use crate::sys::wake_pipe::WakeMessage;
use crate::team::{TeamClient, TeamRun};

const TEAM_POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct CancelArgs {
    /// A run's id, a job's folder, or a step's name for its newest run in this worktree
    #[arg(add = ArgValueCandidates::new(candidates::jobs))]
    id: Option<OsString>,

    /// End every run of this worktree
    #[arg(long)]
    all: bool,

    /// End every run whose worktree is gone or whose caller has died
    #[arg(long)]
    orphans: bool,
}

impl CancelArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<()> {
        match self.id {
            Some(word) => cancel(context, &word).map(|reply| reply.print(context.shell)),
            None if self.orphans => cancel_many::orphans(context.shell),
            None => cancel_many::in_this_checkout(context.shell),
        }
    }
}

/// Ends the run that `word` names, which may be another machine's.
pub(crate) fn cancel(context: &Context, word: &OsStr) -> Result<Reply> {
    let queue = Queue::open()?;
    match lookup::find_run(context, &queue, word)? {
        Some(FoundRun::Job(folder)) => {
            let store = JobStore(&queue);
            let id = match id_of(&folder) {
                Some(id) => id,
                None => store.read(&folder)?.id(),
            };
            // A supervisor records its result a moment before it ends.
            if !store.lives(&folder)? || store.is_completed(&folder) {
                return Ok(Reply::Needless(format!("job {id} had already ended")));
            }
            end_job(&queue, id, &folder)?;
            store.mark_result_delivered(id);
            Ok(Reply::done("Cancelled", format!("job {id}")))
        }
        Some(FoundRun::Live(id)) => {
            let mut tickets = lookup::live_tickets(&queue)?;
            tickets.retain(|ticket| ticket.id() == id);
            refuse_if_inside_paused_run(&queue, &tickets)?;
            end_ticket(&queue, id, WakeMessage::Cancel)?;
            Ok(Reply::done("Cancelled", id))
        }
        Some(FoundRun::Past(id)) => Ok(Reply::Needless(format!("run {id} had already ended"))),
        None => {
            let prefix = word.to_string_lossy();
            let id = end_team_run(&prefix)?.ok_or_else(|| lookup::no_such_run(&prefix))?;
            Ok(Reply::done("Cancelled", id))
        }
    }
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
            return Err(Problem::new(format!("`{}` has not ended yet", first.run_id))
                .help("it may still be cleaning up; `cargo marshal status` shows its state"));
        }
    }
    Ok(Some(first.run_id.clone()))
}
