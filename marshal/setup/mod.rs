//! Sets up a machine or a project, and checks that set-up.
//!
//! `machine` installs the shims and edits shell profiles and coding agents' settings, and can undo that.
//! `starter` writes a first `marshal.toml`, and `doctor` looks for what is wrong.

mod agents;
mod codex;
pub(crate) mod doctor;
mod folders;
mod json_settings;
pub(crate) mod machine;
pub(crate) mod masked_diff;
pub(crate) mod new_shell;
pub(crate) mod profile;
mod receipt;
mod reverse_diff;
mod settings;
mod setup_checks;
mod shell;
pub(crate) mod starter;
mod toml_settings;
pub(crate) mod user_file;
