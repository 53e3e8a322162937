use std::path::Path;

use super::document::{self, Value};
use super::resource::DeclaredResource;
use super::setting::{Origin, Setting};
use super::shim_rules::ShimRules;
use super::step::DeclaredStep;
use super::team::{self, DeclaredTeam};
use super::variables::DeclaredVariables;
use super::warm_start::DeclaredWarmStart;
use super::{keys, value};
use crate::model::Result;

pub(crate) const FILE_NAME: &str = "marshal.toml";
const MOST_STEPS: usize = 1000;
/// A jobserver's tokens must fit its pipe.
pub(crate) const MOST_CPUS: u32 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Project,
    User,
}

/// What one file says, before it is merged with the other.
pub(super) struct File {
    pub(super) cpus: Option<Setting<u32>>,
    pub(super) resources: Vec<DeclaredResource>,
    pub(super) steps: Vec<DeclaredStep>,
    pub(super) variables: DeclaredVariables,
    pub(super) shim: ShimRules,
    pub(super) team: DeclaredTeam,
    pub(super) warm_start: DeclaredWarmStart,
}

impl File {
    pub(super) fn read(path: &Path, role: Role) -> Result<Self> {
        Self::read_in_the_clear(path, role).map_err(team::hide_values)
    }

    fn read_in_the_clear(path: &Path, role: Role) -> Result<Self> {
        let source = document::read(path)?;
        let root = document::parse(&source)?;
        let top = Value::root(&source, &root).fields(keys::TOP)?;
        let origin = Origin::File(source.clone());

        let of_a_project = ["steps", "env", "dotenv"].into_iter().find_map(|key| top.entry(key));
        if let Some(stray) = of_a_project.filter(|_| role == Role::User) {
            let problem = stray
                .location
                .problem("your own file holds only `resources`, `cpus`, `shim`, `team` and `warm-start`");
            return Err(problem.help("steps and their variables belong in a project's marshal.toml"));
        }
        if let Some(stray) = top.entry("team").filter(|_| role == Role::Project) {
            return Err(team::not_for_a_project(&stray.location));
        }
        let steps = top.read("steps", Value::entries)?.unwrap_or_default();
        if let Some(extra) = steps.get(MOST_STEPS) {
            return Err(extra.location.problem(format!("a file may have at most {MOST_STEPS} steps")));
        }
        let resources = top.read("resources", Value::entries)?.unwrap_or_default();
        let cpus = |text: &str| match value::count(text)? {
            cpus @ ..=MOST_CPUS => Ok(cpus),
            _ => Err(format!("the most is {MOST_CPUS}")),
        };
        Ok(Self {
            cpus: top
                .read("cpus", |value| value.parsed(cpus))?
                .map(|value| Setting { value, origin: origin.clone() }),
            resources: resources
                .iter()
                .map(|entry| DeclaredResource::read(entry, &origin))
                .collect::<Result<_>>()?,
            steps: steps.iter().map(DeclaredStep::read).collect::<Result<_>>()?,
            variables: DeclaredVariables::read(&top)?,
            shim: ShimRules::read(&top)?,
            team: DeclaredTeam::read(&top)?,
            warm_start: DeclaredWarmStart::read(&top)?,
        })
    }
}
