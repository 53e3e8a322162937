//! What makes two runs identical.

use std::ffi::OsString;

use uuid::Uuid;

use crate::model::Digest;
use crate::plan::Plan;

/// A shell sets these for itself.
const OF_THE_SHELL: [&str; 3] = ["_", "OLDPWD", "SHLVL"];

/// Marshal sets these for each command, or withholds them from a job.
const OF_A_RUN: [&str; 5] =
    ["MARSHAL_TICKETS", "MARSHAL_CAPTURED", "MARSHAL_CALLED_FROM", "MARSHAL_SHIM_DEPTH", "MARSHAL_SHIM_CALL"];

/// Each says which window, pane or login this is. One that says what a terminal can do is not here.
const OF_A_TERMINAL: [&str; 33] = [
    "ALACRITTY_LOG",
    "ALACRITTY_SOCKET",
    "ALACRITTY_WINDOW_ID",
    "ATUIN_HISTORY_ID",
    "ATUIN_SESSION",
    "GNOME_TERMINAL_SCREEN",
    "GNOME_TERMINAL_SERVICE",
    "GPG_TTY",
    "ITERM_SESSION_ID",
    "KITTY_LISTEN_ON",
    "KITTY_PID",
    "KITTY_WINDOW_ID",
    "KONSOLE_DBUS_SERVICE",
    "KONSOLE_DBUS_SESSION",
    "KONSOLE_DBUS_WINDOW",
    "SHELL_SESSION_ID",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "SSH_TTY",
    "STARSHIP_SESSION_KEY",
    "STY",
    "TERMINATOR_UUID",
    "TERM_SESSION_ID",
    "TILIX_ID",
    "TMUX",
    "TMUX_PANE",
    "WEZTERM_PANE",
    "WINDOW",
    "WINDOWID",
    "WT_SESSION",
    "XDG_SESSION_ID",
    "ZELLIJ_PANE_ID",
    "ZELLIJ_SESSION_NAME",
];

const OF_A_CONVERSATION: [&str; 10] = [
    "CLAUDE_CODE_CHILD_NOTES_DIR",
    "CLAUDE_CODE_HOST_HTTP_PROXY_PORT",
    "CLAUDE_CODE_HOST_SOCKS_PROXY_PORT",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_PID",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "CODEX_TOOL_CALL_ID",
];

/// Claude Code's sandbox makes up a login to its proxy for each command, and has it in many variables.
const PROXY_LOGIN: [&str; 2] = ["CLOUDSDK_PROXY_USERNAME", "CLOUDSDK_PROXY_PASSWORD"];

/// For `--share`: all that could change the answer, apart from the files.
pub(super) fn likeness(plan: &Plan) -> Option<Digest> {
    let is_sandboxed = std::env::var(PROXY_LOGIN[0]).is_ok_and(|user| user.starts_with("srt."));
    let login: Vec<String> =
        PROXY_LOGIN.iter().filter(|_| is_sandboxed).filter_map(|name| std::env::var(name).ok()).collect();
    let without_login = |value: OsString| match value.into_string() {
        Ok(text) => login.iter().fold(text, |text, part| text.replace(part, "")).into(),
        Err(bytes) => bytes,
    };
    let left_out = [&OF_THE_SHELL[..], &OF_A_RUN, &OF_A_TERMINAL, &OF_A_CONVERSATION].concat();
    let matters = |(name, _): &(OsString, OsString)| !left_out.iter().any(|known| name == known);
    let mut environment: Vec<_> =
        std::env::vars_os().filter(matters).map(|(name, value)| (name, without_login(value))).collect();
    environment.sort();

    let steps = plan.steps.iter();
    let work: Vec<_> = steps
        .map(|it| (&it.invocation, &it.needs, &it.links, &it.service, &it.tracked, it.max_run))
        .collect();
    let all =
        serde_json::to_vec(&(&plan.called_from, work, plan.on_failure, plan.force, environment)).ok()?;
    Some(Digest::of([all.as_slice()]))
}

/// For `--durable`. Releases that share a queue must hash the same bytes, or a retry would start a second job.
pub(super) fn fingerprint(plan: &Plan) -> Uuid {
    let matters = |(name, _): &(OsString, OsString)| {
        !OF_THE_SHELL.iter().any(|volatile| name == volatile)
            && !name.as_encoded_bytes().starts_with(b"MARSHAL_")
    };
    let mut environment: Vec<_> = std::env::vars_os().filter(matters).collect();
    environment.sort();
    let mut work: Vec<_> =
        plan.steps.iter().map(|step| (&step.invocation, step.needs.clone(), &step.links.after)).collect();
    for need in work.iter_mut().flat_map(|(_, needs, _)| needs) {
        // Release 81766bf has no such fields.
        need.limits.capacity = need.limits.capacity.or(need.limits.turns.take());
        need.limits.windows.iter_mut().for_each(|window| window.is_local = false);
    }
    let folder = std::env::current_dir().unwrap_or_default().into_os_string();
    let mut bytes = serde_json::to_vec(&(folder, work, environment)).unwrap_or_default();
    // Only of what release 81766bf cannot run.
    for step in plan
        .steps
        .iter()
        .filter(|step| step.tracked.is_some() || step.service.is_some() || step.is_clean_up())
    {
        let forced = step.tracked.as_ref().map(|tracked| (tracked, plan.force));
        bytes.extend(serde_json::to_vec(&(forced, &step.service, step.links.owner)).unwrap_or_default());
    }
    Uuid::new_v5(&Uuid::NAMESPACE_OID, &bytes)
}
