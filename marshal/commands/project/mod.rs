//! The commands about a project's config: `init`, `check` and `list`.

mod check;
mod init;
mod list;

pub(super) use check::CheckArgs;
pub(super) use init::InitArgs;
pub(super) use list::{ListArgs, list_steps, print_steps};
