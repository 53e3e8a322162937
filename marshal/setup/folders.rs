//! Finds the folders that `setup` works with, and checks that they are fit to be named in settings.

use std::path::{Path, PathBuf};

use super::agents::{Agent, all_profiles};
use super::user_file::resolve_links;
use crate::config::user_file_path;
use crate::model::{Problem, Result};
use crate::queue::{Queue, faults};
use crate::shim::link;
use crate::sys::files::cache_folder;

/// The folders that are written into settings files are text, since those files are.
pub(super) struct Folders {
    pub(super) home: PathBuf,
    pub(super) shims: String,
    pub(super) state: String,
}

impl Folders {
    pub(super) fn find(queue: &Queue) -> Result<Self> {
        let home = std::env::home_dir().filter(|home| home.is_absolute());
        let as_text = |folder: &Path, unfit: &[char]| {
            let text = folder.to_str().filter(|text| !text.contains(unfit)).map(str::to_owned);
            text.ok_or_else(|| {
                Problem::cannot("use", folder, format!("its name must be UTF-8 with none of {unfit:?}"))
            })
        };
        Ok(Self {
            home: home.ok_or_else(|| Problem::new("cannot find a home folder to set up"))?,
            shims: as_text(&link::folder()?, &[':', '\n'])?,
            // Claude Code would read a path with one of these characters as a pattern.
            state: as_text(&resolve_links(queue.path()), &['*', '?', '[', '\n'])?,
        })
    }

    /// Fails if the state folder holds anything but marshal's state, because sandboxes may write to all of
    /// it.
    pub(super) fn check_state_folder_is_separate(&self) -> Result<()> {
        let mut protected = vec![self.home.clone(), self.shims.clone().into()];
        protected.extend(std::env::current_exe());
        protected.extend(all_profiles(&self.home, &Agent::ALL).into_iter().map(|profile| profile.path));
        protected.extend(Agent::ALL.map(|agent| agent.settings_file(&self.home)));
        protected.extend(user_file_path().into_iter().chain(cache_folder()));
        protected.extend(faults::foreign_entry(self.state.as_ref()));
        match protected.iter().find(|path| resolve_links(path).starts_with(&self.state)) {
            Some(path) => Err(Problem::new(format!(
                "the state folder `{}` holds `{}`, which no sandbox may write",
                self.state,
                path.display()
            ))
            .help("set MARSHAL_DIR to a folder that is marshal's alone")),
            None => Ok(()),
        }
    }
}
