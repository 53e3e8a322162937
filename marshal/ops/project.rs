//! `list` and `check`: what the project declares.

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::{Caller, ResourceFields};
use crate::config::{DeclaredResource, DeclaredStep, Origin, Project, ResourceKey, value};
use crate::model::{Limits, Location, Measure, Problem, Resource, Result, Window};
use crate::pick::Amount;
use crate::plan::{Overrides, Planner};

#[derive(Serialize)]
#[serde(transparent)]
pub(crate) struct ListReply {
    pub(crate) steps: Vec<StepSummary>,
    #[serde(skip)]
    pub(crate) project: Project,
}

#[derive(Serialize)]
pub(crate) struct StepSummary {
    pub(crate) name: String,
    pub(crate) description: Option<String>,
    /// None for a group.
    pub(crate) command: Option<String>,
    needs: Vec<String>,
    pub(crate) after: Vec<String>,
    pub(crate) sequence: Vec<String>,
    pub(crate) finally: Vec<String>,
    pub(crate) service: bool,
    #[serde(skip)]
    pub(crate) needs_with_quantities: Vec<String>,
}

pub(crate) enum Checked {
    Valid(CheckReply),
    /// What would stop each of some steps from starting.
    Invalid(Vec<Problem>),
}

#[derive(Serialize)]
pub(crate) struct CheckReply {
    pub(crate) cpus: u32,
    pub(crate) resources: Vec<ResourceSettings>,
    #[serde(skip)]
    pub(crate) cpus_set_by: Origin,
    #[serde(skip)]
    pub(crate) project: Project,
    #[serde(skip)]
    pub(crate) steps: usize,
    #[serde(skip)]
    pub(crate) warnings: Vec<Problem>,
}

/// A resource as it stands on this machine.
#[derive(Serialize)]
pub(crate) struct ResourceSettings {
    #[serde(flatten)]
    pub(crate) resource: ResourceFields,
    pub(crate) capacity: Option<u64>,
    /// Only busy holders count toward the capacity.
    pub(crate) auto: bool,
    pub(crate) exclusive: bool,
    pub(crate) min_free_memory: Option<u64>,
    pub(crate) min_free_disk: Option<u64>,
    pub(crate) windows: Vec<WindowSettings>,
    pub(crate) tolerance: f64,
    #[serde(serialize_with = "file_of_each_key")]
    pub(crate) set_by: Vec<(ResourceKey, Origin)>,
    #[serde(skip)]
    pub(crate) declared_by: Origin,
    #[serde(skip)]
    pub(crate) measure: Measure,
}

#[derive(Serialize)]
pub(crate) struct WindowSettings {
    pub(crate) every: String,
    pub(crate) limit: Amount,
    from: Option<Timestamp>,
}

pub(crate) fn list(caller: &Caller) -> Result<ListReply> {
    let config = caller.config()?;
    let mut planner = Planner::new(&config, Overrides::default());
    let steps =
        config.steps()?.iter().map(|step| StepSummary::new(step, planner.command_text(step))).collect();
    Ok(ListReply { steps, project: config.project.clone() })
}

pub(crate) fn check(caller: &Caller) -> Result<Checked> {
    let config = caller.config()?;
    let mut planner = Planner::new(&config, Overrides::default());
    let steps = config.steps()?;
    let problems = planner.check()?;
    if !problems.is_empty() {
        return Ok(Checked::Invalid(problems));
    }
    let mut resources = Vec::new();
    for declared in &config.resources {
        let (resource, limits) = planner.resource(&declared.name)?;
        resources.push(ResourceSettings::new(declared, resource, &limits));
    }
    Ok(Checked::Valid(CheckReply {
        cpus: config.cpus.count(),
        resources,
        cpus_set_by: config.cpus.origin().clone(),
        project: config.project.clone(),
        steps: steps.len(),
        warnings: planner.warnings,
    }))
}

impl StepSummary {
    fn new(step: &DeclaredStep, command: Option<String>) -> Self {
        let names = |steps: &[(String, Location)]| steps.iter().map(|(name, _)| name.clone()).collect();
        Self {
            name: step.name.clone(),
            description: step.description.clone(),
            command,
            needs: step.needs.iter().map(|need| need.resource.clone()).collect(),
            after: names(&step.after),
            sequence: names(&step.sequence),
            finally: names(&step.finally),
            service: step.service.is_some(),
            needs_with_quantities: step.needs.iter().map(ToString::to_string).collect(),
        }
    }
}

impl ResourceSettings {
    fn new(declared: &DeclaredResource, resource: Resource, limits: &Limits) -> Self {
        let window = |&Window { limit, period, .. }: &Window| WindowSettings {
            every: value::format_duration(period.every()),
            limit,
            from: period.from,
        };
        Self {
            resource: resource.into(),
            capacity: limits.nominal_capacity(),
            auto: limits.busy_slots.is_some(),
            min_free_memory: limits.min_free.memory,
            min_free_disk: limits.min_free.disk,
            exclusive: limits.exclusive,
            windows: limits.windows.iter().map(window).collect(),
            tolerance: limits.tolerance,
            set_by: declared.origins().into_iter().map(|(key, origin)| (key, origin.clone())).collect(),
            declared_by: declared.origin.clone(),
            measure: limits.measure,
        }
    }
}

/// A built-in value has null.
fn file_of_each_key<S: Serializer>(keys: &[(ResourceKey, Origin)], serializer: S) -> Result<S::Ok, S::Error> {
    let file = |origin: &Origin| origin.file().map(|file| file.to_string_lossy().into_owned());
    serializer.collect_map(keys.iter().map(|(key, origin)| (key.name(), file(origin))))
}
