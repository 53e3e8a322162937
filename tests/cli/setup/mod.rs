//! Setting up a project and a machine, the shims, and agents' sandboxes.

mod codex;
mod init;
mod machine;
#[cfg(target_os = "linux")]
mod sandboxes;
mod shells;
mod shim;
mod shim_rules;
mod shim_tools;
