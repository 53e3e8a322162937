//! The worktree that a plan runs in, with its name and its ports. It is looked up when something first needs it.

use std::path::{Path, PathBuf};

use crate::config::{Config, Project};
use crate::model::Result;
use crate::queue::Queue;
use crate::sys::cargo::real_path;
use crate::tools::cargo::SharedTarget;
use crate::worktrees::{Access, Port, Registry, Worktree, WorktreeVariables, trust};

pub(super) struct OwnWorktree<'a> {
    config: &'a Config,
    pub(super) access: Access,
    found: Option<Result<(Queue, Worktree)>>,
}

impl<'a> OwnWorktree<'a> {
    pub(super) fn new(config: &'a Config) -> Self {
        Self { config, access: Access::Preview, found: None }
    }

    /// Returns a name for the project in this worktree, which stays the same when the worktree is moved.
    pub(super) fn place(&mut self) -> Result<String> {
        let project = self.project_folder();
        let name = self.look_up()?.1.name.to_string();
        Ok(Path::new(&name).iter().chain(&project).collect::<PathBuf>().to_string_lossy().into_owned())
    }

    /// Returns the worktree's port for each of these resources that has `ports`.
    pub(super) fn ports<'n>(&mut self, resources: impl IntoIterator<Item = &'n str>) -> Result<Vec<Port>> {
        let (config, access) = (self.config, self.access);
        let mut ports = Vec::new();
        for name in resources {
            if let Some(range) = config.resource(name).and_then(|resource| resource.ports()) {
                let project = self.project_folder();
                let (queue, worktree) = self.look_up()?;
                ports.push(worktree.port(Registry(queue), &project, name, range, access)?);
            }
        }
        Ok(ports)
    }

    pub(super) fn variables<'p>(
        &mut self,
        ports: impl IntoIterator<Item = &'p Port>,
    ) -> Result<WorktreeVariables> {
        let name = if self.is_wanted() { Some(&self.look_up()?.1.name) } else { None };
        Ok(WorktreeVariables::new(name, ports))
    }

    /// Returns the worktree for a finished plan, which builds into these `targets`.
    pub(super) fn for_plan<'t>(
        &mut self,
        targets: impl Iterator<Item = &'t SharedTarget>,
    ) -> Result<Option<Worktree>> {
        if !self.is_wanted() {
            return Ok(None);
        }
        let access = self.access;
        let (queue, worktree) = self.look_up()?;
        if access == Access::Record {
            // A failure only hides the folder from `gc`.
            targets.for_each(|target| _ = Registry(queue).add_build_folder(worktree, target.folder()));
        }
        Ok(Some(worktree.clone()))
    }

    /// Returns the folder of the project's file, relative to the worktree.
    fn project_folder(&self) -> PathBuf {
        let Project::File(_) = self.config.project else { return PathBuf::new() };
        real_path(self.config.root())
            .strip_prefix(self.config.checkout())
            .map(PathBuf::from)
            .unwrap_or_default()
    }

    /// A folder that is no project's is recorded only if it asks for a port. `check` must work with no state folder.
    fn is_wanted(&mut self) -> bool {
        (self.found.is_some() || self.config.has_checkout())
            && (self.access == Access::Record || self.look_up().is_ok())
    }

    fn look_up(&mut self) -> Result<&mut (Queue, Worktree)> {
        let (config, access) = (self.config, self.access);
        let found = self.found.get_or_insert_with(|| {
            let (queue, root) = (Queue::open()?, config.checkout());
            let worktree = Registry(&queue).identify(&root, access)?;
            if access == Access::Record {
                trust::confirm(worktree.key);
            }
            Ok((queue, worktree))
        });
        found.as_mut().map_err(|problem| problem.clone())
    }
}
