//! Resolves what a step or a flag asks for into needs, and works out what else the queue must know of a
//! command.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cargo_metadata::Metadata;

use super::own_worktree::OwnWorktree;
use super::types::{Measured, Paced, TargetUse};
use crate::config::Config;
use crate::config::resource::{DeclaredNeed, DeclaredResource};
use crate::config::value::{self, DeclaredCapacity};
use crate::model::{
    AnyScope, BUILD, Limits, MEMORY, Need, Problem, Resource, Result, Scope, WorkKind, nearest,
};
use crate::queue::{Queue, placed, scope_folder};
use crate::sys::cargo::{MetadataDetail, metadata_command, read_metadata, real_path};
use crate::tools::cargo::{BuildDir, CargoInvocation, SharedTarget, build_dir, shared_target};

/// Resolves needs against one config. Where a method takes no command, it answers for the project's root.
pub(super) struct NeedResolver<'a> {
    config: &'a Config,
    /// The result of each `cargo metadata` command so far, since each takes tens of milliseconds.
    metadata: HashMap<String, Result<Rc<Metadata>, String>>,
    /// The state folder is opened only to ask whether a target folder is shared.
    queue: OnceCell<Option<Queue>>,
    pub(super) worktree: OwnWorktree<'a>,
}

/// The resources that one declared resource stands for, once its scope has been resolved.
pub(super) struct ScopedResources {
    pub(super) main: Resource,
    /// With the scope `target-dir`, a target folder that is apart from the build folder is a second resource.
    separate_target: Option<Resource>,
}

impl<'a> NeedResolver<'a> {
    pub(super) fn new(config: &'a Config) -> Self {
        Self { config, metadata: HashMap::new(), queue: OnceCell::new(), worktree: OwnWorktree::new(config) }
    }

    /// Returns the needs, without duplicates. A `capacity` overrules the declared one, and a resource that
    /// has neither has a capacity of 1.
    pub(super) fn resolve(
        &mut self,
        declared_needs: &[DeclaredNeed],
        capacity: Option<DeclaredCapacity>,
        command: Option<&CargoInvocation>,
    ) -> Result<Vec<Need>> {
        let mut needs = Vec::new();
        for wanted in declared_needs {
            let declared = match (self.config.resource(&wanted.resource).cloned(), capacity) {
                (Some(declared), None) => declared,
                (Some(declared), Some(capacity)) => declared.with_capacity(capacity),
                (None, _) => DeclaredResource::named(&wanted.resource)
                    .with_capacity(capacity.unwrap_or(DeclaredCapacity::Count(1))),
            };
            let mut unscoped = declared.need(wanted, &self.config.cpus)?;
            self.set_min_free_folders(&mut unscoped.limits, command);
            let scoped = self
                .resolve_scope(&declared, command)
                .map_err(|problem| problem.at(wanted.location.as_ref()))?;
            let mut resources = vec![scoped.main];
            // A budget is debited only once.
            if let Some(target) = scoped.separate_target
                && !declared.is_budget()
            {
                resources.push(target);
            }
            for resource in resources {
                let need = Need { resource, ..unscoped.clone() };
                if !needs.contains(&need) {
                    needs.push(need);
                }
            }
        }
        Ok(needs)
    }

    /// The scope `target-dir` depends on the command, and every other scope depends only on the project.
    pub(super) fn resolve_scope(
        &mut self,
        declared: &DeclaredResource,
        command: Option<&CargoInvocation>,
    ) -> Result<ScopedResources> {
        let name = &declared.name;
        let &AnyScope::Known(scope) = declared.scope() else {
            return Ok(ScopedResources { main: Resource::team_wide(name), separate_target: None });
        };
        if scope != Scope::TargetDir {
            let root = self.config.root();
            // A server keeps its port when its worktree is moved, so the path would not do for a port.
            let place = match declared.ports() {
                Some(_) => Ok(Some(self.worktree.place()?.into())),
                None => scope_folder(scope, root),
            };
            let main = placed(name, scope, root, place)?;
            return Ok(ScopedResources { main, separate_target: None });
        }
        let (build_path, separate_target) = match self.build_dir(command) {
            Ok(build_dir) => (Ok(Some(build_dir.path)), build_dir.separate_target),
            Err(cause) => (Err(cause), None),
        };
        let resource_at = |place| placed(name, scope, self.working_folder(command), place);
        Ok(ScopedResources {
            main: resource_at(build_path)?,
            separate_target: separate_target.map(|target| resource_at(Ok(Some(target)))).transpose()?,
        })
    }

    /// Returns how the step is measured and paced, or `None` if only its declared needs decide when it
    /// starts.
    pub(super) fn measured(
        &self,
        declared_needs: &[DeclaredNeed],
        needs: &[Need],
        command: Option<&CargoInvocation>,
    ) -> Option<Measured> {
        let needs_its_peak = declared_needs.iter().any(DeclaredNeed::is_learned);
        let is_paced = needs.iter().any(|need| need.limits.busy_slots.is_some());
        if !needs_its_peak && !is_paced {
            return None;
        }
        let paced = is_paced.then(|| Paced {
            cpus: self.config.cpus.count(),
            kind: command.map_or(WorkKind::Other, CargoInvocation::work_kind),
        });
        let memory_capacity = match needs.iter().find(|need| need.name() == MEMORY) {
            Some(need) => need.limits.capacity,
            None => {
                self.config.resource(MEMORY).and_then(|memory| memory.learned_capacity(&self.config.cpus))
            }
        };
        Some(Measured { memory_capacity, needs_its_peak, paced })
    }

    /// Says where a limit on free disk space is measured. That is the command's working folder, unless
    /// cargo's settings move the build elsewhere.
    pub(super) fn set_min_free_folders(&mut self, limits: &mut Limits, command: Option<&CargoInvocation>) {
        if limits.min_free.disk.is_none() {
            return;
        }
        let folders = if command.is_some_and(CargoInvocation::has_custom_build_dir)
            && let Ok(build_dir) = self.build_dir(command)
        {
            build_dir.into_folders()
        } else {
            vec![self.working_folder(command).to_owned()]
        };
        limits.min_free.folders =
            folders.iter().map(|folder| folder.to_string_lossy().into_owned()).collect();
    }

    /// Returns the folders that the command may build into, and that another checkout may too.
    ///
    /// A command that is not cargo counts if it names a cargo command, or if its `needs` say that it builds,
    /// as those of a step that runs make may.
    pub(super) fn shared_targets(&mut self, needs: &[Need], command: &CargoInvocation) -> Vec<SharedTarget> {
        let nested = command.nested_commands();
        let is_declared_to_build = needs
            .iter()
            .any(|need| has_target_dir_scope(need) || (need.name() == BUILD && !command.is_cargo()));
        let mut builds: Vec<&CargoInvocation> = nested.iter().filter(|command| command.may_build()).collect();
        if command.may_build() || is_declared_to_build {
            builds.push(command);
        }
        let mut targets = Vec::new();
        for build in builds {
            // Cargo takes tens of milliseconds to say where it builds, so it is asked only if that may matter.
            if !self.may_share_target(build) {
                continue;
            }
            let Ok(metadata) = self.metadata(Some(build)) else { continue };
            targets.extend(SharedTarget::find(&metadata, self.queue()));
        }
        targets
    }

    fn may_share_target(&self, command: &CargoInvocation) -> bool {
        let start =
            real_path(&command.invocation().folder().join(command.manifest_path().unwrap_or_default()));
        let workspaces: Vec<&Path> =
            start.ancestors().filter(|folder| folder.join("Cargo.toml").exists()).collect();
        let is_shared = |workspace: &&Path| {
            let target = build_dir::default_in(workspace);
            target.is_symlink()
                || self.queue().is_some_and(|queue| shared_target::is_recorded(queue, &target))
        };
        let may_be_in_workspace = !workspaces.is_empty() || command.may_build();
        may_be_in_workspace && (command.has_custom_build_dir() || workspaces.iter().any(is_shared))
    }

    fn queue(&self) -> Option<&Queue> {
        self.queue.get_or_init(|| Queue::open().ok()).as_ref()
    }

    /// Returns `None` if cargo cannot find the command's workspace.
    pub(super) fn workspace_root(&mut self, command: &CargoInvocation) -> Option<PathBuf> {
        Some(self.metadata(Some(command)).ok()?.workspace_root.clone().into())
    }

    fn working_folder<'c>(&'c self, command: Option<&'c CargoInvocation>) -> &'c Path {
        command.map_or(self.config.root(), |command| command.invocation().folder())
    }

    fn build_dir(&mut self, command: Option<&CargoInvocation>) -> Result<BuildDir, String> {
        Ok(BuildDir::new(&*self.metadata(command)?))
    }

    fn metadata(&mut self, command: Option<&CargoInvocation>) -> Result<Rc<Metadata>, String> {
        let mut query = match command {
            Some(command) => command.metadata_command(MetadataDetail::Workspace),
            None => metadata_command(self.config.root(), &[], MetadataDetail::Workspace),
        };
        let cached = self.metadata.entry(format!("{query:?}"));
        cached.or_insert_with(|| read_metadata(&mut query).map(Rc::new)).clone()
    }
}

pub(super) fn has_target_dir_scope(need: &Need) -> bool {
    need.resource.scope == AnyScope::Known(Scope::TargetDir)
}

pub(super) fn target_use(command: &CargoInvocation) -> TargetUse {
    let nested = command.nested_commands();
    let builds: Vec<&CargoInvocation> =
        nested.iter().chain([command]).filter(|cargo| cargo.may_build()).collect();
    let Some(first) = builds.first() else { return TargetUse::RunsPrograms };
    // One command of a script is found once for each folder that it may run in.
    let is_one_command = builds.iter().all(|build| build.invocation().args == first.invocation().args);
    if is_one_command && first.is_typed_as_run() { TargetUse::BuildsAndRuns } else { TargetUse::Builds }
}

/// Parses the value of a `--resource NAME[=N]` flag.
pub(super) fn parse_resource_flag(config: &Config, flag: &str) -> Result<DeclaredNeed> {
    let mut need = DeclaredNeed { resource: flag.to_owned(), ..DeclaredNeed::default() };
    // A declared name may itself have a `=` in it.
    if config.resource(flag).is_none()
        && let Some((name, quantity)) = flag.rsplit_once('=')
    {
        let quantity = value::quantity(quantity).map_err(|cause| {
            Problem::new(format!("bad `--resource {flag}`: {cause}"))
                .help(format!("if that is all one name, write `{flag}=1`"))
        })?;
        need.resource = name.to_owned();
        need.bare = Some(quantity);
    }
    Ok(need)
}

/// Returns a warning if the resource `name` is not declared, but is close to a name that is.
pub(super) fn misspelling_warning(config: &Config, name: &str) -> Option<Problem> {
    // Any two names of one letter are close to each other.
    if config.resource(name).is_some() || name.chars().count() <= 1 {
        return None;
    }
    let similar = nearest(name, config.resources.iter().map(|resource| resource.name.as_str()))?;
    let problem = Problem::new(format!(
        "`{name}` is not declared, so it is a new resource, and will not wait for `{similar}`"
    ));
    Some(problem.help(format!("did you mean `{similar}`?")))
}
