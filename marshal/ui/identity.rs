//! Which run it is, where it runs, and for whom.

use std::path::Path;

use super::text::{ending, shortened};
use crate::model::{Party, Provenance};
use crate::ops::lookup::SHORT_ID;
use crate::sys::files::with_tilde;
use crate::sys::platform;

const LONGEST_BRANCH: usize = 28;
const LONGEST_AGENT: usize = 12;
const LONGEST_LOGIN: usize = 48;
/// The end of an id, since one that is made from the time begins like its neighbours.
const CONVERSATION_SIGNS: usize = 4;

pub(super) fn short_id(id: impl ToString) -> String {
    id.to_string().chars().take(SHORT_ID).collect()
}

/// As in `claude:9f3c`.
pub(super) fn agent(provenance: &Provenance) -> Option<String> {
    let name = shortened(provenance.agent.as_ref()?, LONGEST_AGENT);
    let Some(id) = &provenance.conversation else { return Some(name) };
    let start = id.char_indices().rev().take(CONVERSATION_SIGNS).last().map_or(0, |(index, _)| index);
    Some(format!("{name}:{}", &id[start..]))
}

/// None where it would be another process's, as a sandbox's is outside it, and another machine's here.
pub(super) fn pid(party: &Party) -> Option<String> {
    let is_from_here = party.provenance.host.is_none() && party.pid_namespace == platform::pid_namespace();
    (party.pid != 0 && is_from_here).then(|| format!("pid {}", party.pid))
}

/// Of a run in the team's line, as in `user@host`.
pub(super) fn login(provenance: &Provenance) -> Option<String> {
    Some(shortened(&format!("{}@{}", provenance.user.as_ref()?, provenance.host.as_ref()?), LONGEST_LOGIN))
}

pub(super) fn folder_name(cwd: &str, provenance: &Provenance) -> String {
    let folder = provenance.worktree.as_deref().unwrap_or(cwd);
    Path::new(folder).file_name().map_or(folder.into(), |name| name.to_string_lossy()).into_owned()
}

/// The worktree, its branch, the login, the agent and any `more`, with the path cut to fit `width`.
pub(super) fn whence(cwd: &str, provenance: &Provenance, more: Option<String>, width: usize) -> String {
    let mut rest = provenance
        .branch
        .as_ref()
        .map(|name| format!(" ({})", shortened(name, LONGEST_BRANCH)))
        .unwrap_or_default();
    login(provenance)
        .iter()
        .chain(&agent(provenance))
        .chain(&more)
        .for_each(|part| rest.extend([", ", part]));
    let room = width.saturating_sub(console::measure_text_width(&rest)).max(LONGEST_BRANCH / 2);
    let whole = ending(&with_tilde(provenance.worktree.as_deref().unwrap_or(cwd)), room) + &rest;
    whole.trim_start_matches(", ").to_owned()
}
