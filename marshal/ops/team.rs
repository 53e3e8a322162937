//! `team init`, and ending a run of another machine.

use std::time::Duration;

use super::lookup;
use crate::config::team_server;
use crate::model::{Problem, Result, TicketId};
use crate::process::tree::GRACE_PERIOD;
use crate::sys::TimeLimit;
use crate::team::{Initialized, Server, Team, TeamRun};

const PAUSE: Duration = Duration::from_millis(100);

pub(crate) fn init() -> Result<Initialized> {
    let server = team_server()?.ok_or_else(|| Problem::new("no server is set").help(Server::HOW_TO_SET))?;
    Ok(Team::new(server).init()?)
}

/// Ends the run whose id begins with `prefix`, and returns that id once the run is out of the team's line.
/// None if there is no server, or no such run. A slip of a few signs must not end someone else's work.
pub(super) fn cancel(prefix: &str) -> Result<Option<String>> {
    let may_be_an_id = prefix.len() >= lookup::SHORT_ID
        && prefix.chars().all(|sign| sign.is_ascii_hexdigit() || sign == '-');
    let Some(mut team) = may_be_an_id.then(team_server).transpose()?.flatten().map(Team::new) else {
        return Ok(None);
    };
    // A clean-up goes on when its job is cancelled.
    let is_meant = |it: &TeamRun| {
        it.id.to_string().starts_with(prefix) || (it.run.starts_with(prefix) && !it.is_clean_up)
    };
    let meant: Vec<TeamRun> = team.runs()?.into_iter().filter(is_meant).collect();
    let Some(first) = meant.first() else { return Ok(None) };
    if meant.iter().any(|other| other.run != first.run) {
        return Err(lookup::not_one(prefix, meant.len()));
    }
    meant.iter().try_for_each(|run| team.ask_to_cancel(run.id))?;
    let limit = TimeLimit::new(first.lease + GRACE_PERIOD);
    while team.runs()?.iter().any(|live| meant.iter().any(|run| run.id == live.id)) {
        if limit.is_up() {
            return Err(Problem::new(format!("`{}` was asked to end, and has not", first.run))
                .help("it may still be cleaning up; `cargo marshal status` shows whose it is"));
        }
        std::thread::sleep(PAUSE);
    }
    Ok(Some(first.run.clone()))
}

/// For a stopped run of this machine, whose warden would keep it in the team's line. It leaves anyway when it wakes.
pub(super) fn take_out_of_line(id: TicketId) {
    if let Ok(Some(server)) = team_server() {
        let _ = Team::new(server).ask_to_cancel(id);
    }
}
