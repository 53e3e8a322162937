//! The keys by which two runs are found to be identical.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::Serialize;
use uuid::Uuid;

use crate::model::Digest;
use crate::plan::{Plan, Step};
use crate::process::ROOT_VARIABLE;
use crate::process::script::SCRIPTS_VARIABLE;
use crate::sys::debug_log::LOG_VARIABLE;
use crate::tools::inputs::ToolInputs;

/// A shell sets these for itself.
const SHELL_VARIABLES: [&str; 3] = ["_", "OLDPWD", "SHLVL"];

/// Marshal sets these for each command, withholds them from a job, or only logs by them.
const RUN_VARIABLES: [&str; 8] = [
    LOG_VARIABLE,
    ROOT_VARIABLE,
    SCRIPTS_VARIABLE,
    "MARSHAL_TICKETS",
    "MARSHAL_CAPTURED",
    "MARSHAL_CALLED_FROM",
    "MARSHAL_SHIM_DEPTH",
    "MARSHAL_SHIM_CALL",
];

/// Each of these says which window, pane or login this is. Variables that say what a terminal can do are
/// not listed, since they may change a command's output.
const TERMINAL_VARIABLES: [&str; 33] = [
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

/// These identify a coding agent's conversation or one of its commands.
const CONVERSATION_VARIABLES: [&str; 10] = [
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

/// Claude Code's sandbox makes up a new login to its proxy for each command, and puts it in many variables.
const PROXY_LOGIN: [&str; 2] = ["CLOUDSDK_PROXY_USERNAME", "CLOUDSDK_PROXY_PASSWORD"];

/// The key for `--share`: a hash of all that could change the result, apart from the checkout.
pub(super) fn share_key(plan: &Plan) -> Option<Digest> {
    let is_sandboxed = std::env::var(PROXY_LOGIN[0]).is_ok_and(|user| user.starts_with("srt."));
    let login: Vec<String> = if is_sandboxed {
        PROXY_LOGIN.iter().filter_map(|name| std::env::var(name).ok()).collect()
    } else {
        Vec::new()
    };
    let without_login = |value: OsString| match value.into_string() {
        Ok(text) => login.iter().fold(text, |text, part| text.replace(part, "")).into(),
        Err(bytes) => bytes,
    };
    let left_out =
        [&SHELL_VARIABLES[..], &RUN_VARIABLES, &TERMINAL_VARIABLES, &CONVERSATION_VARIABLES].concat();
    let matters = |(name, _): &(OsString, OsString)| !left_out.iter().any(|known| name == known);
    let mut environment: Vec<_> =
        variables().filter(matters).map(|(name, value)| (name, without_login(value))).collect();
    environment.sort();

    let mut tools = ToolInputs::default();
    let mut tools_of = |step: &Step| step.invocation.as_ref().map(|command| tools.installed(command));
    let work: Vec<_> = plan.steps.iter().map(|step| (work_of(step), step.max_run, tools_of(step))).collect();
    let all =
        serde_json::to_vec(&(&plan.called_from, work, plan.on_failure, plan.force, environment)).ok()?;
    Some(Digest::from_parts([all.as_slice()]))
}

/// The key for `--durable`: a hash of the folder, the work and the environment, by which a retry finds its job.
pub(super) fn durable_key(plan: &Plan) -> Uuid {
    let matters = |(name, _): &(OsString, OsString)| {
        !SHELL_VARIABLES.iter().any(|volatile| name == volatile)
            && !name.as_encoded_bytes().starts_with(b"MARSHAL_")
    };
    let mut environment: Vec<_> = variables().filter(matters).collect();
    environment.sort();
    let work: Vec<_> = plan.steps.iter().map(work_of).collect();
    // `--force` makes a difference only to a step that could be skipped.
    let is_forced = plan.force && plan.steps.iter().any(|step| step.tracked.is_some());
    let folder = std::env::current_dir().unwrap_or_default().into_os_string();
    let bytes = serde_json::to_vec(&(folder, work, is_forced, environment)).unwrap_or_default();
    Uuid::new_v5(&Uuid::NAMESPACE_OID, &bytes)
}

/// Returns the environment, without the folder of helper programs that each Codex process makes for itself and
/// puts on `PATH`.
fn variables() -> impl Iterator<Item = (OsString, OsString)> {
    let is_codex_folder = |folder: &PathBuf| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"codex-arg0"))
    };
    std::env::vars_os().map(move |(name, value)| {
        if name != "PATH" {
            return (name, value);
        }
        let kept =
            std::env::join_paths(std::env::split_paths(&value).filter(|folder| !is_codex_folder(folder)));
        (name, kept.unwrap_or(value))
    })
}

/// The parts of a step that say what it does. Every field is named, so that a new one must be placed.
fn work_of(step: &Step) -> impl Serialize {
    let Step {
        invocation,
        needs,
        links,
        service,
        tracked,
        outputs,
        // Only `--share` hashes this, since it may change the result.
        max_run: _,
        // These say how the step is shown, and how long it waits.
        name: _,
        label: _,
        is_labelled_by_command_line: _,
        as_typed: _,
        priority: _,
        max_wait: _,
        interactive: _,
        // These follow from the hashed fields, or only affect speed.
        awaited_by: _,
        outlasts: _,
        jobserver: _,
        workspace: _,
        runs_alone: _,
        is_shimmed: _,
        cargo_run: _,
        shared_targets: _,
        target_use: _,
        warm_start: _,
        measured: _,
    } = step;
    // A run needs a target folder only once it is known to be shared, which a retry must not depend on.
    let declared_needs: Vec<_> = needs.iter().filter(|need| need.builds.is_none()).collect();
    (invocation, declared_needs, links, service, tracked, outputs)
}
