//! Text that tells runs apart: which run it is, where it runs, and for whom.

use std::path::Path;

use super::text::{shortened, shortened_at_start};
use crate::model::{Party, Provenance};
use crate::sys::files::with_tilde;
use crate::sys::platform;

/// How many characters of an id are shown. They are enough to be unique among a month of runs.
pub(crate) const SHORT_ID_LENGTH: usize = 8;
const MAX_BRANCH_WIDTH: usize = 28;
const MAX_AGENT_WIDTH: usize = 12;
const MAX_LOGIN_WIDTH: usize = 48;
/// How many characters of a conversation's id are shown. They come from its end, since ids that are made from
/// the time all begin alike.
const CONVERSATION_ID_LENGTH: usize = 4;

pub(crate) fn short_id(id: impl ToString) -> String {
    id.to_string().chars().take(SHORT_ID_LENGTH).collect()
}

/// Names the coding agent and its conversation, as in `claude:9f3c`.
pub(crate) fn agent(provenance: &Provenance) -> Option<String> {
    let name = shortened(provenance.agent.as_ref()?, MAX_AGENT_WIDTH);
    let Some(id) = &provenance.conversation else { return Some(name) };
    let start = id.char_indices().rev().take(CONVERSATION_ID_LENGTH).last().map_or(0, |(index, _)| index);
    Some(format!("{name}:{}", &id[start..]))
}

/// Returns `None` if the pid would mean another process here, as that of a sandbox or of another machine
/// would.
pub(crate) fn pid(party: &Party) -> Option<u32> {
    let is_from_here = party.provenance.host.is_none() && party.pid_namespace == platform::pid_namespace();
    if party.pid != 0 && is_from_here { Some(party.pid) } else { None }
}

/// Names the user of a run in the team's queue, as in `user@host`.
pub(crate) fn login(provenance: &Provenance) -> Option<String> {
    Some(shortened(&format!("{}@{}", provenance.user.as_ref()?, provenance.host.as_ref()?), MAX_LOGIN_WIDTH))
}

/// Returns the last part of the path of the run's worktree, or else of its folder.
pub(crate) fn folder_name(cwd: &str, provenance: &Provenance) -> String {
    let folder = provenance.worktree.as_deref().unwrap_or(cwd);
    Path::new(folder).file_name().map_or(folder.into(), |name| name.to_string_lossy()).into_owned()
}

/// Names the worktree, its branch, the login, the agent and any `more`. The path is cut to fit `width`.
pub(crate) fn origin(cwd: &str, provenance: &Provenance, more: Option<String>, width: usize) -> String {
    let mut rest = String::new();
    if let Some(branch) = &provenance.branch {
        rest += &format!(" ({})", shortened(branch, MAX_BRANCH_WIDTH));
    }
    for part in [login(provenance), agent(provenance), more].into_iter().flatten() {
        rest += &format!(", {part}");
    }
    let room = width.saturating_sub(console::measure_text_width(&rest)).max(MAX_BRANCH_WIDTH / 2);
    let whole = shortened_at_start(&with_tilde(provenance.worktree.as_deref().unwrap_or(cwd)), room) + &rest;
    whole.trim_start_matches(", ").to_owned()
}
