//! Recognizing a coding agent, and its sandbox, from the variables that it sets.

use super::platform;

const MAX_ID_CHARACTERS: usize = 64;

struct KnownAgent {
    name: &'static str,
    /// The variable that names its conversation.
    conversation: &'static str,
    /// A variable that the agent sets even when it names no conversation.
    marker: &'static str,
}

const AGENTS: [KnownAgent; 2] = [
    KnownAgent { name: "codex", conversation: "CODEX_THREAD_ID", marker: "CODEX_SANDBOX" },
    KnownAgent { name: "claude", conversation: "CLAUDE_CODE_SESSION_ID", marker: "CLAUDECODE" },
];
const SANDBOX_MARKERS: [&str; 3] = ["SANDBOX_RUNTIME", "CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED"];

/// The agent that runs this process, and the id of its conversation.
pub(crate) fn current() -> Option<(&'static str, Option<String>)> {
    AGENTS.iter().find_map(|agent| {
        let id = variable(agent.conversation).map(|id| id.chars().take(MAX_ID_CHARACTERS).collect());
        (id.is_some() || variable(agent.marker).is_some()).then_some((agent.name, id))
    })
}

pub(crate) fn is_sandboxed() -> bool {
    SANDBOX_MARKERS.iter().any(|name| variable(name).is_some()) || platform::is_in_passing_namespace()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
