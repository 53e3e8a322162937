use std::time::Duration;

use toml::de::DeValue;

use super::document::{Entry, Fields, Value};
use super::resource::DeclaredNeed;
use super::service::DeclaredService;
use super::tracking::DeclaredFiles;
use super::variables::DeclaredVariables;
use super::{keys, value, words};
use crate::model::{Location, Result};
use crate::policy::MOST_NEEDS;
use crate::tools::long_running;
use crate::tools::npm::package;

const ACTION_KEYS: [&str; 5] = ["cargo", "npm", "run", "shell", "sequence"];
const GROUP_KEYS: [&str; 4] = ["after", "sequence", "finally", "description"];

/// A step as the file describes it. Built-in steps have no locations.
#[derive(Debug, Clone, Default)]
pub(crate) struct DeclaredStep {
    pub(crate) name: String,
    pub(crate) action: Action,
    pub(crate) action_location: Option<Location>,
    pub(crate) needs: Vec<DeclaredNeed>,
    pub(crate) after: Vec<(String, Location)>,
    pub(crate) sequence: Vec<(String, Location)>,
    pub(crate) finally: Vec<(String, Location)>,
    pub(crate) service: Option<DeclaredService>,
    pub(crate) files: Option<DeclaredFiles>,
    pub(crate) cwd: Option<(String, Location)>,
    pub(crate) variables: DeclaredVariables,
    pub(crate) description: Option<String>,
    pub(crate) priority: Option<i32>,
    pub(crate) max_wait: Option<Duration>,
    pub(crate) max_run: Option<Duration>,
    pub(crate) interactive: bool,
    pub(crate) jobserver: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Action {
    Cargo(Vec<String>),
    Npm(String),
    /// Never empty.
    Run(Vec<String>),
    /// Each line has a shell of its own. Never empty.
    Shell(Vec<String>),
    /// Or a sequence.
    #[default]
    Group,
}

impl DeclaredStep {
    pub(super) fn read(entry: &Entry) -> Result<Self> {
        if entry.name.is_empty() || entry.name.starts_with('-') {
            return Err(entry.location.problem("a step's name cannot be empty or begin with `-`"));
        }
        let fields = entry.value.fields(keys::STEP)?;
        let (action, action_location) = read_action(entry, &fields)?;
        let names = |key| fields.read(key, Value::texts).map(Option::unwrap_or_default);
        let max_run = |text: &str| value::duration(text).and_then(value::longer_than_zero);
        let interactive = fields.read("interactive", Value::flag)?.unwrap_or(false);
        Ok(Self {
            name: entry.name.to_owned(),
            action,
            action_location,
            needs: fields.read("needs", read_needs)?.unwrap_or_default(),
            after: names("after")?,
            sequence: names("sequence")?,
            finally: names("finally")?,
            service: DeclaredService::read(&fields, interactive)?,
            files: DeclaredFiles::read(&fields)?,
            cwd: fields.read("cwd", |value| Ok((value.text()?.to_owned(), value.location())))?,
            variables: DeclaredVariables::read(&fields)?,
            description: fields.read("description", Value::text)?.map(str::to_owned),
            priority: fields.read("priority", |value| value.parsed(value::priority))?,
            max_wait: fields.read("max-wait", |value| value.parsed(value::duration))?,
            max_run: fields.read("max-run", |value| value.parsed(max_run))?,
            interactive,
            jobserver: fields.read("jobserver", Value::flag)?,
        })
    }

    /// Every name of a step that it has.
    pub(crate) fn other_steps(&self) -> impl Iterator<Item = &(String, Location)> {
        self.after.iter().chain(&self.sequence).chain(&self.finally)
    }

    /// The steps that a group or a sequence consists of.
    pub(crate) fn members(&self) -> &[(String, Location)] {
        if self.action == Action::Group && self.sequence.is_empty() { &self.after } else { &self.sequence }
    }

    /// Whether a step after it has the services that it has.
    pub(crate) fn passes_on_services(&self) -> bool {
        self.action == Action::Group || self.service.is_some()
    }

    fn built_in(name: &str, action: Action) -> Self {
        Self { name: name.to_owned(), action, needs: vec![DeclaredNeed::of_build()], ..Self::default() }
    }
}

pub(super) fn cargo_defaults() -> Vec<DeclaredStep> {
    let step = |name: &str| DeclaredStep::built_in(name, Action::Cargo(vec![name.to_owned()]));
    ["build", "check", "test", "clippy", "doc"].map(step).into()
}

pub(super) fn npm_defaults(package: &package::Package) -> Vec<DeclaredStep> {
    let step = |(name, script): (&str, &str)| {
        let mut step = DeclaredStep::built_in(name, Action::Npm(name.to_owned()));
        step.description = Some(script.to_owned());
        if long_running::is_endless(name, script) {
            (step.needs, step.interactive) = (Vec::new(), true);
        }
        step
    };
    package.scripts().map(step).collect()
}

fn read_action(step: &Entry, fields: &Fields) -> Result<(Action, Option<Location>)> {
    let mut given = fields.all().iter().filter(|entry| ACTION_KEYS.contains(&entry.name));
    let first = given.next();
    if let Some((first, second)) = first.zip(given.next()) {
        let problem = second
            .location
            .problem(format!("a step has one command, not both `{}` and `{}`", first.name, second.name));
        return Err(problem.help("make two steps, and join them with `after`"));
    }
    let Some(first) = first.filter(|first| first.name != "sequence") else {
        let stray = fields.all().iter().find(|entry| !GROUP_KEYS.contains(&entry.name));
        return match (first.or(fields.entry("after")), stray) {
            (Some(_), None) => Ok((Action::Group, None)),
            (Some(_), Some(stray)) => {
                Err((stray.location.problem(format!("`{}` means nothing in a group", stray.name)))
                    .help("a step with no command only gathers others; set it on those"))
            }
            (None, _) => Err((step.location.problem(format!("step `{}` has nothing to run", step.name)))
                .help("give it `cargo`, `npm`, `run` or `shell`, or `after` or `sequence` to make a group")),
        };
    };
    let action = match first.name {
        "cargo" => Action::Cargo(words::read(first.value)?),
        "run" => Action::Run(words::read(first.value)?),
        "npm" => Action::Npm(first.value.text()?.trim().to_owned()),
        _ => Action::Shell(first.value.texts()?.into_iter().map(|(line, _)| line).collect()),
    };
    if action == Action::Shell(Vec::new()) {
        return Err(first.value.location().problem("the command is empty"));
    }
    if matches!(&action, Action::Cargo(words) if words[0] == "cargo") {
        return Err(first
            .value
            .location()
            .problem("this would run `cargo cargo`")
            .help("give only what follows `cargo`"));
    }
    Ok((action, Some(first.value.location())))
}

pub(super) fn read_needs(value: Value) -> Result<Vec<DeclaredNeed>> {
    let named = |name: Value| {
        let resource = name
            .raw()
            .as_str()
            .ok_or_else(|| name.mismatch("a list of names, or a table of name to number"))?;
        Ok(DeclaredNeed {
            resource: resource.to_owned(),
            location: Some(name.location()),
            ..DeclaredNeed::default()
        })
    };
    let needs: Vec<DeclaredNeed> = match value.raw() {
        DeValue::Table(_) => value.entries()?.iter().map(read_need).collect::<Result<_>>()?,
        _ => value.items().into_iter().map(named).collect::<Result<_>>()?,
    };
    match needs.get(MOST_NEEDS).and_then(|extra| extra.location.as_ref()) {
        Some(extra) => Err(extra.problem(format!("a step may have at most {MOST_NEEDS} needs"))),
        None => Ok(needs),
    }
}

fn read_need(entry: &Entry) -> Result<DeclaredNeed> {
    let mut wanted = DeclaredNeed {
        resource: entry.name.to_owned(),
        location: Some(entry.location.clone()),
        ..DeclaredNeed::default()
    };
    if entry.value.raw().is_table() {
        let fields = entry.value.fields(keys::NEED)?;
        wanted.units = fields.read("units", |value| value.parsed(value::quantity))?;
        wanted.amount = fields.read("amount", |value| value.parsed(value::amount))?;
    } else {
        wanted.bare = Some(entry.value.parsed(value::quantity)?);
    }
    Ok(wanted)
}
