use std::path::PathBuf;

use crate::config::{Config, team_server};
use crate::model::{Problem, Resource, Result};
use crate::queue::Queue;
use crate::team::{self, ResourceQueue, Server, Team};

/// Whom a command is for: this process, with its folder and its environment.
///
/// Each part is found when it is first needed, so that `jobs` works in a folder that has been
/// deleted, and `list` with no home folder.
#[derive(Default)]
pub(crate) struct Caller {
    /// From `--config`.
    pub(crate) config_file: Option<PathBuf>,
}

impl Caller {
    pub(super) fn folder(&self) -> Result<PathBuf> {
        std::env::current_dir()
            .map_err(|cause| Problem::new(format!("cannot tell the current folder: {cause}")))
    }

    pub(crate) fn config(&self) -> Result<Config> {
        Config::load(self.folder()?, self.config_file.as_deref())
    }

    pub(super) fn queue(&self) -> Result<Queue> {
        Ok(Queue::open()?)
    }

    /// The queue that `resource` belongs to, which is this machine's or the team's.
    pub(super) fn queue_of(&self, resource: &Resource) -> Result<Box<dyn ResourceQueue>> {
        team::queue_of(resource, self.queue()?, team_server)
    }

    /// The server of `resource`, which is the team's.
    pub(super) fn team_for(&self, resource: &str) -> Result<Team> {
        team_server()?.map(Team::new).ok_or_else(|| Server::missing_for(resource))
    }
}
