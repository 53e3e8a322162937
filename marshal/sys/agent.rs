//! What a coding agent tells the commands that it runs.

use super::platform;

const LONGEST_ID: usize = 64;

struct KnownAgent {
    name: &'static str,
    /// The variable that names its conversation.
    conversation: &'static str,
    /// One that it sets even without that.
    sign: &'static str,
}

const AGENTS: [KnownAgent; 2] = [
    KnownAgent { name: "codex", conversation: "CODEX_THREAD_ID", sign: "CODEX_SANDBOX" },
    KnownAgent { name: "claude", conversation: "CLAUDE_CODE_SESSION_ID", sign: "CLAUDECODE" },
];
const SIGNS_OF_A_SANDBOX: [&str; 3] = ["SANDBOX_RUNTIME", "CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED"];

/// The agent that runs this process, and the id of its conversation.
pub(crate) fn current() -> Option<(&'static str, Option<String>)> {
    AGENTS.iter().find_map(|agent| {
        let id = variable(agent.conversation).map(|id| id.chars().take(LONGEST_ID).collect());
        (id.is_some() || variable(agent.sign).is_some()).then_some((agent.name, id))
    })
}

pub(crate) fn is_sandboxed() -> bool {
    SIGNS_OF_A_SANDBOX.iter().any(|name| variable(name).is_some()) || platform::is_in_passing_namespace()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
