//! Finds the project's file and the user's own, merges them, and checks the names that they refer to.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use etcetera::BaseStrategy;

use super::dotenv::OnSlowFile;
use super::file::{ConfigFile, FILE_NAME, FileKind};
use super::gc::GcTable;
use super::resource::DeclaredResource;
use super::setting::Cpus;
use super::shim_rules::ShimRules;
use super::step::{self, DeclaredStep};
use super::step_names::StepNames;
use super::team::TeamTable;
use super::variables::DeclaredVariables;
use super::warm_start::{CacheTable, DeclaredWarmStart, warn_if_not_locked};
use super::{graph, source};
use crate::model::{BUILD, Need, Problem, Result, nearest};
use crate::sys::cargo::real_path;
use crate::sys::git::{within_worktree, worktree_root};
use crate::team::Server;
use crate::tools::cargo::lock_file::LockFile;
use crate::tools::npm::package;
use crate::worktrees::port_variable;

/// The help for a command that needs steps, in a folder that belongs to no project.
pub(crate) const NO_PROJECT: &str =
    "no marshal.toml, Cargo.toml or package.json is here or above; `cargo marshal init` writes a first file";

/// The project's file and the user's, merged.
pub(crate) struct Config {
    /// The folder that marshal was started in.
    pub(crate) here: PathBuf,
    pub(crate) project: Project,
    pub(crate) user_file: Option<PathBuf>,
    pub(crate) resources: Vec<DeclaredResource>,
    /// This starts empty if there is no project file. [`Self::steps`] then fills in the built-in steps.
    steps: OnceCell<Vec<DeclaredStep>>,
    /// The variables that the top of the project's file sets for every step.
    pub(crate) variables: DeclaredVariables,
    pub(crate) cpus: Cpus,
    /// What is added to the priority of each run that a coding agent starts.
    pub(crate) agent_priority: i32,
    pub(crate) shim: ShimRules,
    team: TeamTable,
    pub(crate) warm_start: DeclaredWarmStart,
    pub(crate) cache: CacheTable,
    pub(crate) gc: GcTable,
    /// A `dotenv` file is read only when a plan needs it, and may then keep marshal waiting.
    pub(crate) on_slow_file: OnSlowFile,
}

/// What defines the project's steps.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Project {
    /// The project has a config file at this path.
    File(PathBuf),
    /// There is no config file, but there is a `Cargo.toml`.
    Cargo,
    /// There is no config file, but there is a `package.json` at this path.
    Node(PathBuf),
    None,
}

impl Config {
    /// Loads the config that applies in the folder `here`. `project_file` is the value of `--config`.
    pub(crate) fn load(here: PathBuf, project_file: Option<&Path>) -> Result<Self> {
        let mut config = Self::unread(here, project_file);
        if matches!(config.project, Project::Cargo | Project::Node(_)) {
            config.resources.push(DeclaredResource::built_in_build());
        }
        if let Project::File(path) = &config.project {
            let mut file = ConfigFile::read(path, FileKind::Project)?;
            config.steps = std::mem::take(&mut file.steps).into();
            config.variables = std::mem::take(&mut file.variables);
            config.overlay(file);
        }
        if let Some(path) = existing_user_file() {
            tracing::debug!(path = %path.display(), "applying the user's config file");
            config.overlay(ConfigFile::read(&path, FileKind::User)?);
            config.user_file = Some(path);
        }
        for resource in &mut config.resources {
            resource.check_ports()?;
            resource.apply_default_capacity();
            resource.check_scope()?;
        }
        config.check_port_variables()?;
        if let Some(steps) = config.steps.get_mut() {
            graph::resolve(steps)?;
        }
        let declared_steps = config.steps.get().into_iter().flatten();
        if declared_steps.flat_map(|step| &step.needs).any(|need| need.resource == BUILD) {
            config.declare_build();
        }
        if let Some(steps) = config.steps.get() {
            for step in steps {
                config.check_needs(step, steps)?;
            }
        }
        config.check_shim_needs()?;
        Ok(config)
    }

    /// Finds the project as `load` does, and reads no file.
    pub(crate) fn unread(here: PathBuf, project_file: Option<&Path>) -> Self {
        let project = match project_file {
            Some(file) => Project::File(here.join(file).components().collect()),
            None => find_project(&here),
        };
        tracing::debug!(?project, "chose the project");
        Self::without_files(here, project)
    }

    /// Returns `false` if neither file can have `key`. This only searches their text, which costs far less
    /// than loading them.
    pub(crate) fn may_have_key(key: &str, here: &Path) -> bool {
        let project_file = if let Project::File(path) = find_project(here) { Some(path) } else { None };
        let mentions_key = |path: PathBuf| source::read(&path).is_ok_and(|file| file.text.contains(key));
        project_file.into_iter().chain(user_file_path()).any(mentions_key)
    }

    /// Returns the config that applies before any file is read.
    pub(crate) fn without_files(here: PathBuf, project: Project) -> Self {
        Self {
            here,
            project,
            user_file: None,
            resources: vec![DeclaredResource::built_in_memory()],
            steps: OnceCell::new(),
            variables: DeclaredVariables::default(),
            cpus: Cpus(None),
            agent_priority: 0,
            shim: ShimRules::default(),
            team: TeamTable::default(),
            warm_start: DeclaredWarmStart::Unset,
            cache: CacheTable::default(),
            gc: GcTable::default(),
            on_slow_file: Rc::new(|_| {}),
        }
    }

    /// Returns a config that has only the steps in `text`, and nothing from the developer's own file.
    #[cfg(test)]
    pub(crate) fn with_steps(text: &str) -> Self {
        let source = crate::model::Source { path: FILE_NAME.into(), text: text.into() };
        let mut steps = ConfigFile::parse(&source.into(), FileKind::Project).unwrap().steps;
        graph::resolve(&mut steps).unwrap();
        Self { steps: steps.into(), ..Self::without_files(PathBuf::new(), Project::None) }
    }

    /// Returns the file's steps, or else the built-in ones. Built-in steps are made on first use, because
    /// wrapping a command does not need them.
    pub(crate) fn steps(&self) -> Result<&[DeclaredStep]> {
        if let Some(steps) = self.steps.get() {
            return Ok(steps);
        }
        let built_in = match &self.project {
            Project::Cargo => step::built_in_cargo_steps(),
            Project::Node(manifest) => step::built_in_npm_steps(&package::Package::read(manifest)?),
            Project::File(_) | Project::None => Vec::new(),
        };
        Ok(self.steps.get_or_init(|| built_in))
    }

    /// Returns the folder that a step's `cwd` is relative to.
    pub(crate) fn root(&self) -> &Path {
        match &self.project {
            Project::File(path) | Project::Node(path) => path.parent().unwrap_or(path),
            Project::Cargo | Project::None => &self.here,
        }
    }

    /// Returns the root of the project's worktree, without symlinks. Outside git, that is the project's own folder.
    pub(crate) fn checkout(&self) -> PathBuf {
        // The current folder has no symlinks, and resolving them costs a call for each part of the path.
        let root =
            if self.here.starts_with(self.root()) { self.root().into() } else { real_path(self.root()) };
        let folder_with = |file: &str| root.ancestors().find(|folder| folder.join(file).exists());
        let checkout = match worktree_root(&root) {
            None if self.project == Project::Cargo => {
                folder_with("Cargo.lock").or_else(|| folder_with("Cargo.toml"))
            }
            found => found,
        };
        checkout.unwrap_or(&root).to_owned()
    }

    /// Returns `false` in a folder that is neither in git nor in any project, such as the user's home.
    pub(crate) fn has_checkout(&self) -> bool {
        self.project != Project::None || worktree_root(&self.here).is_some()
    }

    pub(crate) fn resource(&self, name: &str) -> Option<&DeclaredResource> {
        self.resources.iter().find(|resource| resource.name == name)
    }

    /// Returns the team's server, if one is set.
    pub(crate) fn server(&self) -> Option<Server> {
        self.team.server()
    }

    /// Returns an error if a resource has the scope "team" and no server is set.
    pub(crate) fn missing_server(&self) -> Option<Problem> {
        let shared = self.resources.iter().find(|resource| resource.is_shared_with_team())?;
        match self.server() {
            Some(_) => None,
            None => Some(Server::missing_for(&shared.name)),
        }
    }

    /// Returns the server that `needs` require, or `None` if none of them is for a team's resource.
    pub(crate) fn server_for<'a>(&self, needs: impl IntoIterator<Item = &'a Need>) -> Result<Option<Server>> {
        let Some(shared) = needs.into_iter().find(|need| need.resource.is_team_wide()) else {
            return Ok(None);
        };
        match self.server() {
            Some(server) => Ok(Some(server)),
            None => Err(Server::missing_for(shared.name())),
        }
    }

    /// Returns a warning for each package in `warm-start.except` that is not in `Cargo.lock`. The user's own
    /// file is not checked, since it serves other projects too.
    pub(crate) fn warn_of_unknown_exceptions(&self) -> Vec<Problem> {
        let Some(lock) = LockFile::read(self.root()) else { return Vec::new() };
        let exceptions = self.warm_start.exceptions().unwrap_or_default().iter();
        exceptions
            .filter(|(_, location)| Some(&location.source.path) != self.user_file.as_ref())
            .filter_map(|(name, location)| warn_if_not_locked(name, location, &lock))
            .collect()
    }

    /// Gives `build` its built-in capacity, unless a file has declared the resource.
    pub(crate) fn declare_build(&mut self) {
        if self.resource(BUILD).is_none() {
            self.resources.push(DeclaredResource::built_in_build());
        }
    }

    /// Returns the error for a step name on the command line that is not one of `steps`.
    pub(crate) fn unknown_step(&self, name: &str, steps: &[DeclaredStep]) -> Problem {
        let problem = StepNames::new(steps).unknown(name);
        match self.project {
            Project::None => problem.help(NO_PROJECT),
            Project::File(_) if steps.is_empty() => problem.help(format!(
                "the built-in steps apply only where there is no {FILE_NAME}; declare `[steps.{name}]`"
            )),
            _ => problem,
        }
    }

    /// Merges in a file, which wins over whatever was merged before it.
    fn overlay(&mut self, file: ConfigFile) {
        self.cpus = Cpus(file.cpus.or(self.cpus.0.take()));
        self.shim.overlay(file.shim);
        self.agent_priority = file.agent_priority;
        self.team = file.team;
        self.cache = file.cache;
        self.gc = file.gc;
        self.warm_start.overlay(file.warm_start);
        let earlier_count = self.resources.len();
        for resource in file.resources {
            match self.resources[..earlier_count].iter_mut().find(|earlier| earlier.name == resource.name) {
                Some(earlier) => earlier.overlay(resource),
                None => self.resources.push(resource),
            }
        }
    }

    fn check_port_variables(&self) -> Result<()> {
        let mut resources_by_variable = HashMap::new();
        for resource in self.resources.iter().filter(|resource| resource.ports().is_some()) {
            let variable = port_variable(&resource.name);
            if let Some(other) = resources_by_variable.insert(variable.clone(), &resource.name) {
                let problem =
                    Problem::new(format!("`{other}` and `{}` would both set `{variable}`", resource.name));
                return Err(problem.help("rename one of them").at(resource.ports_location().as_ref()));
            }
        }
        Ok(())
    }

    /// Checks that each need of `step` names a declared resource, and is of the right kind for it.
    fn check_needs(&self, step: &DeclaredStep, steps: &[DeclaredStep]) -> Result<()> {
        for need in &step.needs {
            match self.resource(&need.resource) {
                Some(resource) => resource.check_kind(need)?,
                None => {
                    return Err(self
                        .unknown_resource(&need.resource, step, steps)
                        .at(need.location.as_ref()));
                }
            }
        }
        Ok(())
    }

    /// Checks the needs of the shim rules as those of steps are checked. A shim declares `build` when it runs.
    fn check_shim_needs(&self) -> Result<()> {
        for rule in &self.shim.rules {
            for need in
                rule.queue_settings.iter().flat_map(|queue_settings| queue_settings.needs.iter().flatten())
            {
                match self.resource(&need.resource) {
                    Some(resource) => resource.check_kind(need)?,
                    None if need.resource == BUILD => {}
                    None => {
                        let name = &need.resource;
                        let message = format!(
                            "the shim's `{}` needs `{name}`, which is not a declared resource",
                            rule.name
                        );
                        let help = format!(
                            "declare it in the same file, as in `[resources.{name}]` with `capacity = 1`"
                        );
                        return Err(Problem::new(message).help(help).at(need.location.as_ref()));
                    }
                }
            }
        }
        Ok(())
    }

    fn unknown_resource(&self, name: &str, step: &DeclaredStep, steps: &[DeclaredStep]) -> Problem {
        let message = format!("step `{}` needs `{name}`, which is not a declared resource", step.name);
        let declared = self.resources.iter().map(|resource| resource.name.as_str());
        let is_another_step = name != step.name && steps.iter().any(|other| other.name == name);
        Problem::new(message).help(match nearest(name, declared) {
            Some(suggestion) => format!("did you mean `{suggestion}`?"),
            None if is_another_step => {
                format!("to wait for the step of that name, write `after = [\"{name}\"]`")
            }
            None => format!("declare it, as in `[resources.{name}]` with `capacity = 1`"),
        })
    }
}

/// Returns the root of the worktree that `folder` is in. Outside git, returns the nearest folder that has a
/// `marshal.toml`, or else `folder` itself.
pub(crate) fn checkout_of(folder: &Path) -> &Path {
    let folder_with_config = || folder.ancestors().find(|above| above.join(FILE_NAME).exists());
    worktree_root(folder).or_else(folder_with_config).unwrap_or(folder)
}

/// Returns the team's server without loading a project, since only the user's file or environment can set it.
pub(crate) fn team_server() -> Result<Option<Server>> {
    Ok(read_user_file()?.map(|file| file.team).unwrap_or_default().server())
}

/// Returns the limit on the cache of compiled crates, which also needs no project.
pub(crate) fn max_cache_bytes() -> Result<u64> {
    Ok(read_user_file()?.map(|file| file.cache).unwrap_or_default().max_bytes())
}

fn read_user_file() -> Result<Option<ConfigFile>> {
    existing_user_file().map(|path| ConfigFile::read(&path, FileKind::User)).transpose()
}

/// Returns where the user's own file belongs, whether or not it exists.
pub(crate) fn user_file_path() -> Option<PathBuf> {
    Some(etcetera::base_strategy::Xdg::new().ok()?.config_dir().join("marshal").join(FILE_NAME))
}

fn existing_user_file() -> Option<PathBuf> {
    user_file_path().filter(|path| path.exists())
}

/// Searches `here` and the folders above it, within the worktree. A `marshal.toml` wins over a nearer
/// manifest.
fn find_project(here: &Path) -> Project {
    let find_in =
        |folder: &Path, name| Some(folder.join(name)).filter(|path| path.symlink_metadata().is_ok());
    let folders = within_worktree(here);
    if let Some(file) = folders.clone().find_map(|folder| find_in(folder, FILE_NAME)) {
        return Project::File(file);
    }
    for folder in folders {
        if find_in(folder, "Cargo.toml").is_some() {
            return Project::Cargo;
        }
        if let Some(manifest) = find_in(folder, package::MANIFEST) {
            return Project::Node(manifest);
        }
    }
    Project::None
}
