//! From `marshal.toml` to a checked plan of steps.

pub(crate) mod cargo;
mod document;
mod file;
mod graph;
mod keys;
pub(crate) mod npm;
mod plan;
mod planner;
mod readiness;
mod resource;
pub(crate) mod schema;
pub(crate) mod starter;
mod step;
pub(crate) mod value;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

pub(crate) use plan::{Invocation, Jobserver, Plan, Step, command_line};
pub(crate) use planner::{Overrides, Planner};
pub(crate) use readiness::explain_spawn_failure;
pub(crate) use resource::{Declaration, Origin};
pub(crate) use step::{Action, Declared};

use crate::problem::{Problem, Result};
use crate::queue::scope::worktree_root;
use file::{File, Role};
use resource::Setting;

pub(crate) const FILE_NAME: &str = "marshal.toml";
/// The resource that the built-in steps and the cargo shim queue on.
pub(crate) const BUILD: &str = "build";
pub(crate) const MEMORY: &str = "memory";
pub(crate) const NO_PROJECT: &str =
    "no marshal.toml, Cargo.toml or package.json is here or above; `cargo marshal init` writes a start";

/// The project's file and the user's, merged.
pub(crate) struct Config {
    /// Where marshal was started.
    pub(crate) here: PathBuf,
    pub(crate) project: Project,
    pub(crate) user_file: Option<PathBuf>,
    pub(crate) resources: Vec<Declaration>,
    steps: OnceCell<Vec<Declared>>,
    cpus: Option<Setting<u32>>,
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
    pub(crate) fn load(named: Option<&Path>) -> Result<Self> {
        let here = current_folder()?;
        let project = named.map_or_else(
            || find_project(&here),
            |file| Project::File(here.join(file).components().collect()),
        );
        let mut config = Self::bare(here, project);
        if matches!(config.project, Project::Cargo | Project::Node(_)) {
            config.resources.push(Declaration::build());
        }
        if let Project::File(path) = &config.project {
            let mut file = File::read(path, Role::Project)?;
            config.steps = std::mem::take(&mut file.steps).into();
            config.overlay(file);
        }
        if let Some(path) = user_file_path().filter(|path| path.exists()) {
            config.overlay(File::read(&path, Role::User)?);
            config.user_file = Some(path);
        }
        if let Some(steps) = config.steps.get() {
            graph::check(steps)?;
            steps.iter().try_for_each(|step| config.check_needs(step, steps))?;
        }
        Ok(config)
    }

    /// What is known with no file at all.
    pub(crate) fn bare(here: PathBuf, project: Project) -> Self {
        Self {
            here,
            project,
            user_file: None,
            resources: vec![Declaration::memory()],
            steps: OnceCell::new(),
            cpus: None,
        }
    }

    /// The file's steps, or the built-in ones. Those are read late: wrapping a command needs none.
    pub(crate) fn steps(&self) -> Result<&[Declared]> {
        if let Some(steps) = self.steps.get() {
            return Ok(steps);
        }
        let built_in = match &self.project {
            Project::Cargo => step::cargo_defaults(),
            Project::Node(manifest) => step::npm_defaults(&npm::Package::read(manifest)?),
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

    pub(crate) fn resource(&self, name: &str) -> Option<&Declaration> {
        self.resources.iter().find(|resource| resource.name == name)
    }

    pub(crate) fn cpus(&self) -> u32 {
        let machine = || std::thread::available_parallelism().map_or(1, |count| count.get() as u32);
        self.cpus.as_ref().map_or_else(machine, |cpus| cpus.value)
    }

    pub(crate) fn cpus_origin(&self) -> Origin {
        self.cpus.as_ref().map_or(Origin::BuiltIn, |cpus| cpus.origin.clone())
    }

    /// Gives `build` its built-in capacity, unless a file has declared the resource.
    pub(crate) fn declare_build(&mut self) {
        if self.resource(BUILD).is_none() {
            self.resources.push(Declaration::build());
        }
    }

    fn unknown_step(&self, name: &str, steps: &[Declared]) -> Problem {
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
        self.cpus = file.cpus.or(self.cpus.take());
        let known = self.resources.len();
        for resource in file.resources {
            match self.resources[..known].iter_mut().find(|earlier| earlier.name == resource.name) {
                Some(earlier) => earlier.overlay(resource),
                None => self.resources.push(resource),
            }
        }
    }

    fn check_needs(&self, step: &Declared, steps: &[Declared]) -> Result<()> {
        for wish in &step.needs {
            let name = &wish.resource;
            let Some(resource) = self.resource(name) else {
                let unknown = Problem::new(format!(
                    "step `{}` needs `{name}`, which is not a declared resource",
                    step.name
                ))
                .at(wish.place.as_ref())
                .suggest(name, self.resources.iter().map(|resource| resource.name.as_str()));
                return Err(if unknown.help.as_ref().is_some_and(|help| help.starts_with("did you")) {
                    unknown
                } else if *name != step.name && steps.iter().any(|other| other.name == *name) {
                    unknown.help(format!("to wait for the step of that name, write `after = [\"{name}\"]`"))
                } else {
                    unknown.help(format!("declare it, as in `[resources.{name}]` with `capacity = 1`"))
                });
            };
            resource.check_wish(wish)?;
        }
        Ok(())
    }
}

pub(crate) fn current_folder() -> Result<PathBuf> {
    std::env::current_dir().map_err(|cause| Problem::new(format!("cannot tell the current folder: {cause}")))
}

pub(crate) fn user_file_path() -> Option<PathBuf> {
    Some(etcetera::base_strategy::Xdg::new().ok()?.config_dir().join("marshal").join(FILE_NAME))
}

/// `folder` and those above it, up to the root of its git worktree: above that lies another tree.
fn within_worktree(folder: &Path) -> impl Iterator<Item = &Path> + Clone {
    let root = worktree_root(folder);
    folder.ancestors().take_while(move |ancestor| root.is_none_or(|root| ancestor.starts_with(root)))
}

fn find_project(here: &Path) -> Project {
    let folders = within_worktree(here);
    let found = |folder: &Path, name| Some(folder.join(name)).filter(|path| path.symlink_metadata().is_ok());
    let manifest = |folder| {
        found(folder, "Cargo.toml")
            .map(|_| Project::Cargo)
            .or_else(|| found(folder, npm::MANIFEST).map(Project::Node))
    };
    (folders.clone().find_map(|folder| found(folder, FILE_NAME)).map(Project::File))
        .or_else(|| folders.into_iter().find_map(manifest))
        .unwrap_or(Project::None)
}
