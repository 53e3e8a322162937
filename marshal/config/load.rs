use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use super::file::{FILE_NAME, File, Role};
use super::resource::DeclaredResource;
use super::setting::Cpus;
use super::shim_rules::ShimRules;
use super::step::{self, DeclaredStep};
use super::team::DeclaredTeam;
use super::variables::DeclaredVariables;
use super::warm_start::{DeclaredWarmStart, unknown_exception};
use super::{document, graph};
use crate::model::{BUILD, Need, Problem, Result, nearest};
use crate::sys::git::{within_worktree, worktree_root};
use crate::team::Server;
use crate::tools::cargo::lock_file::LockFile;
use crate::tools::npm::package;

pub(crate) const NO_PROJECT: &str =
    "no marshal.toml, Cargo.toml or package.json is here or above; `cargo marshal init` writes a start";

/// The project's file and the user's, merged.
pub(crate) struct Config {
    /// Where marshal was started.
    pub(crate) here: PathBuf,
    pub(crate) project: Project,
    pub(crate) user_file: Option<PathBuf>,
    pub(crate) resources: Vec<DeclaredResource>,
    steps: OnceCell<Vec<DeclaredStep>>,
    /// Those of every step.
    pub(crate) variables: DeclaredVariables,
    pub(crate) cpus: Cpus,
    pub(crate) shim: ShimRules,
    team: DeclaredTeam,
    pub(crate) warm_start: DeclaredWarmStart,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Project {
    /// A `marshal.toml`.
    File(PathBuf),
    /// No file, but a `Cargo.toml`.
    Cargo,
    /// No file, but this `package.json`.
    Node(PathBuf),
    None,
}

impl Config {
    /// As seen from `here`, unless a project's file is `named`.
    pub(crate) fn load(here: PathBuf, named: Option<&Path>) -> Result<Self> {
        let project = match named {
            Some(file) => Project::File(here.join(file).components().collect()),
            None => find_project(&here),
        };
        let mut config = Self::bare(here, project);
        if matches!(config.project, Project::Cargo | Project::Node(_)) {
            config.resources.push(DeclaredResource::build());
        }
        if let Project::File(path) = &config.project {
            let mut file = File::read(path, Role::Project)?;
            config.steps = std::mem::take(&mut file.steps).into();
            config.variables = std::mem::take(&mut file.variables);
            config.overlay(file);
        }
        if let Some(path) = user_file_path().filter(|path| path.exists()) {
            config.overlay(File::read(&path, Role::User)?);
            config.user_file = Some(path);
        }
        config.resources.iter_mut().for_each(DeclaredResource::default_to_auto);
        config.resources.iter().try_for_each(DeclaredResource::check_scope)?;
        if let Some(steps) = config.steps.get() {
            graph::check(steps)?;
            steps.iter().try_for_each(|step| config.check_needs(step, steps))?;
        }
        config.check_shim_needs()?;
        Ok(config)
    }

    /// False if neither file can have that key. It costs far less than loading them.
    pub(crate) fn may_have(key: &str, here: &Path) -> bool {
        let project = if let Project::File(path) = find_project(here) { Some(path) } else { None };
        let mentions_one = |path: PathBuf| document::read(&path).is_ok_and(|file| file.text.contains(key));
        project.into_iter().chain(user_file_path()).any(mentions_one)
    }

    /// What is known with no file at all.
    pub(crate) fn bare(here: PathBuf, project: Project) -> Self {
        Self {
            here,
            project,
            user_file: None,
            resources: vec![DeclaredResource::memory()],
            steps: OnceCell::new(),
            variables: DeclaredVariables::default(),
            cpus: Cpus(None),
            shim: ShimRules::default(),
            team: DeclaredTeam::default(),
            warm_start: DeclaredWarmStart::Unsaid,
        }
    }

    /// The file's steps, or the built-in ones. Those are read late: wrapping a command needs none.
    pub(crate) fn steps(&self) -> Result<&[DeclaredStep]> {
        if let Some(steps) = self.steps.get() {
            return Ok(steps);
        }
        let built_in = match &self.project {
            Project::Cargo => step::cargo_defaults(),
            Project::Node(manifest) => step::npm_defaults(&package::Package::read(manifest)?),
            Project::File(_) | Project::None => Vec::new(),
        };
        Ok(self.steps.get_or_init(|| built_in))
    }

    /// The folder that a step's `cwd` is relative to.
    pub(crate) fn root(&self) -> &Path {
        match &self.project {
            Project::File(path) | Project::Node(path) => path.parent().unwrap_or(path),
            Project::Cargo | Project::None => &self.here,
        }
    }

    pub(crate) fn resource(&self, name: &str) -> Option<&DeclaredResource> {
        self.resources.iter().find(|resource| resource.name == name)
    }

    pub(crate) fn server(&self) -> Option<Server> {
        self.team.server()
    }

    /// If a resource is declared the team's, and no server is set.
    pub(crate) fn missing_server(&self) -> Option<Problem> {
        let shared = self.resources.iter().find(|resource| resource.is_the_teams())?;
        self.server().is_none().then(|| Server::is_missing_for(&shared.name))
    }

    /// None if none of the needs is the team's.
    pub(crate) fn server_for<'a>(&self, needs: impl IntoIterator<Item = &'a Need>) -> Result<Option<Server>> {
        let shared = needs.into_iter().find(|need| need.resource.is_the_teams());
        shared.map(|need| self.server().ok_or_else(|| Server::is_missing_for(need.name()))).transpose()
    }

    /// Of the project's file, since the user's own serves other projects too.
    pub(crate) fn unknown_exceptions(&self) -> Vec<Problem> {
        let all = self.warm_start.exceptions().unwrap_or_default().iter();
        let own = all.filter(|(_, location)| Some(&location.source.path) != self.user_file.as_ref());
        let Some(lock) = LockFile::of(self.root()) else { return Vec::new() };
        own.filter_map(|exception| unknown_exception(exception, &lock)).collect()
    }

    /// Gives `build` its built-in capacity, unless a file has declared the resource.
    pub(crate) fn declare_build(&mut self) {
        if self.resource(BUILD).is_none() {
            self.resources.push(DeclaredResource::build());
        }
    }

    pub(crate) fn unknown_step(&self, name: &str, steps: &[DeclaredStep]) -> Problem {
        let problem = Problem::new(format!("there is no step `{name}`"));
        match self.project {
            Project::None => problem.help(NO_PROJECT),
            Project::File(_) if steps.is_empty() => problem.help(format!(
                "the built-in steps serve only where there is no {FILE_NAME}; declare `[steps.{name}]`"
            )),
            _ => problem.suggest(name, steps.iter().map(|step| step.name.as_str())),
        }
    }

    fn overlay(&mut self, file: File) {
        self.cpus = Cpus(file.cpus.or(self.cpus.0.take()));
        self.shim.0.extend(file.shim.0);
        self.team = file.team;
        self.warm_start.overlay(file.warm_start);
        let known = self.resources.len();
        for resource in file.resources {
            match self.resources[..known].iter_mut().find(|earlier| earlier.name == resource.name) {
                Some(earlier) => earlier.overlay(resource),
                None => self.resources.push(resource),
            }
        }
    }

    fn check_needs(&self, step: &DeclaredStep, steps: &[DeclaredStep]) -> Result<()> {
        for wanted in &step.needs {
            match self.resource(&wanted.resource) {
                Some(resource) => resource.check_kind(wanted)?,
                None => {
                    return Err(self
                        .unknown_resource(&wanted.resource, step, steps)
                        .at(wanted.location.as_ref()));
                }
            }
        }
        Ok(())
    }

    fn check_shim_needs(&self) -> Result<()> {
        for rule in &self.shim.0 {
            for wanted in rule.terms.iter().flat_map(|terms| terms.needs.iter().flatten()) {
                match self.resource(&wanted.resource) {
                    Some(resource) => resource.check_kind(wanted)?,
                    None if wanted.resource == BUILD => {}
                    None => {
                        let name = &wanted.resource;
                        let message = format!(
                            "the shim's `{}` needs `{name}`, which is not a declared resource",
                            rule.name
                        );
                        let help = format!(
                            "declare it in the same file, as in `[resources.{name}]` with `capacity = 1`"
                        );
                        return Err(Problem::new(message).help(help).at(wanted.location.as_ref()));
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
            Some(meant) => format!("did you mean `{meant}`?"),
            None if is_another_step => {
                format!("to wait for the step of that name, write `after = [\"{name}\"]`")
            }
            None => format!("declare it, as in `[resources.{name}]` with `capacity = 1`"),
        })
    }
}

/// The worktree that `folder` is in. Outside git, the folder of its `marshal.toml`, or else itself.
pub(crate) fn checkout_of(folder: &Path) -> &Path {
    let with_file = || folder.ancestors().find(|above| above.join(FILE_NAME).exists());
    worktree_root(folder).or_else(with_file).unwrap_or(folder)
}

/// It does not depend on the project, or on the folder.
pub(crate) fn team_server() -> Result<Option<Server>> {
    let file = user_file_path().filter(|path| path.exists()).map(|path| File::read(&path, Role::User));
    Ok(file.transpose()?.map(|file| file.team).unwrap_or_default().server())
}

pub(crate) fn user_file_path() -> Option<PathBuf> {
    Some(etcetera::base_strategy::Xdg::new().ok()?.config_dir().join("marshal").join(FILE_NAME))
}

/// A `marshal.toml` wins over a nearer manifest.
fn find_project(here: &Path) -> Project {
    let found = |folder: &Path, name| Some(folder.join(name)).filter(|path| path.symlink_metadata().is_ok());
    let folders = within_worktree(here);
    if let Some(file) = folders.clone().find_map(|folder| found(folder, FILE_NAME)) {
        return Project::File(file);
    }
    for folder in folders {
        if found(folder, "Cargo.toml").is_some() {
            return Project::Cargo;
        }
        if let Some(manifest) = found(folder, package::MANIFEST) {
            return Project::Node(manifest);
        }
    }
    Project::None
}
