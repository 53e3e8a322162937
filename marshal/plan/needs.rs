//! From what a step or a flag asks for to needs, each at the place that its scope leads to.

use std::collections::HashMap;
use std::rc::Rc;

use cargo_metadata::Metadata;

use super::types::{Measured, Paced, WarmStart};
use crate::config::Config;
use crate::config::resource::{DeclaredNeed, DeclaredResource};
use crate::config::value::{self, DeclaredCapacity};
use crate::model::{AnyScope, Limits, MEMORY, Need, Problem, Resource, Result, Scope, WorkKind, nearest};
use crate::process::Invocation;
use crate::queue::{place_of, placed};
use crate::sys::cargo::{build_folder, metadata_command, read_metadata, real_path};
use crate::sys::git::other_worktrees;
use crate::tools::cargo::SharedTarget;
use crate::tools::cargo::build::CargoBuild;
use crate::tools::cargo::command::CargoCommand;
use crate::tools::cargo::shared_target::TargetAccess;

pub(super) struct NeedFinder<'a> {
    config: &'a Config,
    /// By the command that asks, since each `cargo metadata` costs tens of milliseconds.
    workspaces: HashMap<String, Result<Rc<Metadata>, String>>,
}

impl<'a> NeedFinder<'a> {
    pub(super) fn new(config: &'a Config) -> Self {
        Self { config, workspaces: HashMap::new() }
    }

    /// Each of them once. A `capacity` overrules the declared one, and a resource that has neither has 1.
    pub(super) fn needs(
        &mut self,
        all_wanted: &[DeclaredNeed],
        capacity: Option<DeclaredCapacity>,
        invocation: Option<&Invocation>,
    ) -> Result<Vec<Need>> {
        let mut needs = Vec::new();
        for wanted in all_wanted {
            let declared = match (self.config.resource(&wanted.resource).cloned(), capacity) {
                (Some(declared), None) => declared,
                (declared, _) => (declared.unwrap_or_else(|| DeclaredResource::named(&wanted.resource)))
                    .with_capacity(capacity.unwrap_or(DeclaredCapacity::Count(1))),
            };
            let mut unplaced = declared.need(wanted, &self.config.cpus)?;
            self.place_min_free(&mut unplaced.limits, invocation);
            let places =
                self.places(&declared, invocation).map_err(|problem| problem.at(wanted.location.as_ref()))?;
            // A budget is debited once.
            let places = std::iter::once(places.0).chain(places.1.filter(|_| !declared.is_budget()));
            for need in places.map(|resource| Need { resource, ..unplaced.clone() }) {
                if !needs.contains(&need) {
                    needs.push(need);
                }
            }
        }
        Ok(needs)
    }

    /// A target folder is the command's own, and the other scopes are the project's. A command with a
    /// separate build folder has two, of which the second is the target folder.
    pub(super) fn places(
        &mut self,
        declared: &DeclaredResource,
        invocation: Option<&Invocation>,
    ) -> Result<(Resource, Option<Resource>)> {
        let (name, root) = (&declared.name, self.config.root());
        let &AnyScope::Known(scope) = declared.scope() else {
            return Ok((Resource::of_the_team(name), None));
        };
        if scope != Scope::TargetDir {
            return Ok((placed(name, scope, root, place_of(scope, root))?, None));
        }
        let (folder, workspace) = (invocation.map_or(root, Invocation::folder), self.workspace(invocation));
        let build = placed(name, scope, folder, workspace.clone().map(|found| Some(build_folder(&found))))?;
        let target = workspace.map(|found| Some(real_path(found.target_directory.as_std_path())));
        let target = Some(placed(name, scope, folder, target)?).filter(|target| *target != build);
        Ok((build, target))
    }

    /// None if the step is admitted by what it declares alone.
    pub(super) fn measured(
        &self,
        wanted: &[DeclaredNeed],
        needs: &[Need],
        invocation: Option<&Invocation>,
    ) -> Option<Measured> {
        let needs_its_peak = wanted.iter().any(DeclaredNeed::is_learned);
        let paced = needs.iter().any(|need| need.limits.turns.is_some()).then(|| {
            let command = invocation.filter(|invocation| invocation.is_cargo()).map(CargoCommand::of);
            Paced {
                cpus: self.config.cpus.count(),
                kind: command.as_ref().map_or(WorkKind::Other, CargoCommand::kind),
                wrapper_from_option: command.and_then(|command| command.wrapper_from_option()),
            }
        });
        let memory_capacity = || match needs.iter().find(|need| need.name() == MEMORY) {
            Some(need) => need.limits.capacity,
            None => self.config.resource(MEMORY)?.learned_capacity(&self.config.cpus),
        };
        (needs_its_peak || paced.is_some()).then(|| Measured {
            memory_capacity: memory_capacity(),
            needs_its_peak,
            paced,
        })
    }

    /// A command builds in its own folder, unless cargo's settings say otherwise.
    pub(super) fn place_min_free(&mut self, limits: &mut Limits, invocation: Option<&Invocation>) {
        if limits.min_free.disk.is_none() {
            return;
        }
        let elsewhere = invocation.filter(|invocation| CargoCommand::of(invocation).builds_elsewhere());
        let mut folders = match elsewhere.and_then(|invocation| self.workspace(Some(invocation)).ok()) {
            Some(found) => vec![build_folder(&found), real_path(found.target_directory.as_std_path())],
            None => vec![invocation.map_or(self.config.root(), Invocation::folder).to_owned()],
        };
        folders.dedup();
        limits.min_free.folders =
            folders.iter().map(|folder| folder.to_string_lossy().into_owned()).collect();
    }

    /// None if the command has no reason to be building where another checkout does.
    pub(super) fn shared_target(&mut self, needs: &[Need], invocation: &Invocation) -> Option<SharedTarget> {
        let mut scoped =
            needs.iter().filter(|need| need.resource.scope == AnyScope::Known(Scope::TargetDir)).peekable();
        let builds = invocation.is_cargo() || invocation.spells_out_a_build();
        if scoped.peek().is_none() && !(builds && CargoCommand::of(invocation).may_share_target()) {
            return None;
        }
        let access = match (scoped.any(Need::is_for_sole_use), builds) {
            (true, true) => TargetAccess::Sole,
            (true, false) => TargetAccess::SoleUser,
            (false, _) => TargetAccess::Unguarded,
        };
        Some(SharedTarget::new(&*self.workspace(Some(invocation)).ok()?, access))
    }

    /// None unless the command could take something from another worktree.
    pub(super) fn warm_start(&mut self, invocation: &Invocation) -> Option<WarmStart> {
        let except = self.config.warm_start.exceptions()?.iter().map(|(name, _)| name.clone()).collect();
        let build = CargoBuild::of(invocation)?;
        other_worktrees(&build.start()).next()?;
        let folders = match build.builds_elsewhere() {
            true => vec![build_folder(&*self.workspace(Some(invocation)).ok()?)],
            false => build.default_folders(),
        };
        let mark = build.mark();
        let marks = folders.iter().map(|folder| folder.join(&mark).into_os_string().into_string().ok());
        Some(WarmStart { marks: marks.collect::<Option<_>>()?, except, cpus: self.config.cpus.count() })
    }

    fn workspace(&mut self, invocation: Option<&Invocation>) -> Result<Rc<Metadata>, String> {
        let mut command = match invocation {
            Some(invocation) => CargoCommand::of(invocation).metadata(),
            None => metadata_command(self.config.root(), &[]),
        };
        let known = self.workspaces.entry(format!("{command:?}"));
        known.or_insert_with(|| read_metadata(&mut command).map(Rc::new)).clone()
    }
}

/// What a `--resource NAME[=N]` asks for.
pub(super) fn flagged(config: &Config, flag: &str) -> Result<DeclaredNeed> {
    let mut wanted = DeclaredNeed { resource: flag.to_owned(), ..DeclaredNeed::default() };
    if let Some((name, quantity)) = flag.rsplit_once('=').filter(|_| config.resource(flag).is_none()) {
        let bad = |cause| {
            Problem::new(format!("bad `--resource {flag}`: {cause}"))
                .help(format!("if that is all one name, write `{flag}=1`"))
        };
        (wanted.resource, wanted.bare) = (name.to_owned(), Some(value::quantity(quantity).map_err(bad)?));
    }
    Ok(wanted)
}

/// A warning if `name` is not declared, and is nearly a name that is.
pub(super) fn misspelling(config: &Config, name: &str) -> Option<Problem> {
    let declared = config.resources.iter().map(|resource| resource.name.as_str());
    // Any two names of one letter are that near.
    let meant =
        nearest(name, declared).filter(|_| config.resource(name).is_none() && name.chars().count() > 1)?;
    let problem = Problem::new(format!(
        "`{name}` is not declared, so it is a new resource that excludes nobody who uses `{meant}`"
    ));
    Some(problem.help(format!("did you mean `{meant}`?")))
}
