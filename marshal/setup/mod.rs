//! Setting up a machine or a project: the shims, shell profiles, agents' settings, a first
//! `marshal.toml`, and `doctor`'s checks.

mod agents;
pub(crate) mod doctor;
mod json_settings;
pub(crate) mod machine;
mod places;
pub(crate) mod profile;
mod receipt;
mod reversal;
mod settings;
mod setup_checks;
pub(crate) mod starter;
mod toml_settings;
pub(crate) mod user_file;
