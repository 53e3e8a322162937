//! The variables that two commands must share in order to count as the same, whichever terminal or agent started them.

use std::ffi::OsString;
use std::path::PathBuf;

use super::invocation::{CHECKOUT_VARIABLE, ROOT_VARIABLE};
use super::script::SCRIPTS_VARIABLE;
use crate::sys::debug_log::LOG_VARIABLE;

/// A shell sets these for itself.
pub(crate) const SHELL_VARIABLES: [&str; 3] = ["_", "OLDPWD", "SHLVL"];

/// Marshal sets these for each command, withholds them from a job, or only logs by them.
const RUN_VARIABLES: [&str; 11] = [
    CHECKOUT_VARIABLE,
    LOG_VARIABLE,
    ROOT_VARIABLE,
    SCRIPTS_VARIABLE,
    "MARSHAL_TICKETS",
    "MARSHAL_CAPTURED",
    "MARSHAL_CALLED_FROM",
    "MARSHAL_SHIM_DEPTH",
    "MARSHAL_SHIM_CALL",
    "MARSHAL_SCRIPT_RUNNER",
    "MARSHAL_WARM_START",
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

/// Returns this process's variables in order, without those that only name a terminal, a conversation or a run.
pub(crate) fn lasting_variables() -> Vec<(OsString, OsString)> {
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
    environment
}

/// Returns the environment, without the folder of helper programs that each Codex process makes for itself and
/// puts on `PATH`.
pub(crate) fn variables() -> impl Iterator<Item = (OsString, OsString)> {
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
