//! The commands about detached jobs: `jobs`, `wait`, `logs` and `clean`.

mod clean;
pub(super) mod follow;
pub(super) mod list;
mod logs;
pub(super) mod view;
mod wait;

pub(super) use clean::CleanArgs;
pub(super) use list::JobsArgs;
pub(super) use logs::LogsArgs;
pub(super) use wait::WaitArgs;
