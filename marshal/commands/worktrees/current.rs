//! Finds the worktree that a command was started in.

use std::path::PathBuf;

use crate::commands::context::{Context, current_folder};
use crate::config::Config;

/// Returns `None` outside any project. The project's file is not read, since a broken one must not get in the way.
pub(crate) fn root(context: &Context) -> Option<PathBuf> {
    let config = Config::unread(current_folder().ok()?, context.config_file.as_deref());
    config.has_checkout().then(|| config.checkout())
}
