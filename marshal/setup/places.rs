//! The folders that `setup` writes into settings, and whether they are fit for that.

use std::path::{Path, PathBuf};

use super::agents::Agent;
use super::profile;
use super::user_file::behind_links;
use crate::config::user_file_path;
use crate::model::{Problem, Result};
use crate::pace::wrapper_path::cache_folder;
use crate::queue::{Queue, faults};
use crate::shim::link;

pub(super) struct Places {
    pub(super) home: PathBuf,
    pub(super) shims: String,
    pub(super) state: String,
}

impl Places {
    pub(super) fn of(queue: &Queue) -> Result<Self> {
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
            // To Claude Code these would make it a pattern.
            state: as_text(&behind_links(queue.path()), &['*', '?', '[', '\n'])?,
        })
    }

    /// The sandboxes may write all that is in the state folder.
    pub(super) fn refuse_wide_state_folder(&self) -> Result<()> {
        let mut trusted = vec![self.home.clone(), self.shims.clone().into()];
        trusted.extend(std::env::current_exe().into_iter().chain(profile::files(&self.home)));
        trusted.extend(Agent::ALL.map(|agent| agent.file(&self.home)));
        trusted.extend(user_file_path().into_iter().chain(cache_folder()));
        trusted.extend(faults::stranger_in(self.state.as_ref()));
        match trusted.iter().find(|path| behind_links(path).starts_with(&self.state)) {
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
