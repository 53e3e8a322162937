use std::time::Duration;

use toml::de::DeValue;

use super::document::{self, Entry, Fields, Value};
use super::resource::DeclaredNeed;
use super::{keys, npm, value};
use crate::model::{BUILD, Location, Result};
use crate::policy::MOST_NEEDS;

const ACTION_KEYS: [&str; 4] = ["cargo", "npm", "run", "shell"];

/// A step as the file describes it. Built-in steps have no locations.
#[derive(Debug, Clone, Default)]
pub(crate) struct DeclaredStep {
    pub(crate) name: String,
    pub(crate) action: Action,
    pub(super) action_location: Option<Location>,
    pub(crate) needs: Vec<DeclaredNeed>,
    pub(crate) after: Vec<(String, Location)>,
    pub(super) cwd: Option<(String, Location)>,
    pub(super) env: Vec<(String, String)>,
    pub(crate) description: Option<String>,
    pub(super) priority: Option<i32>,
    pub(super) max_wait: Option<Duration>,
    pub(super) max_run: Option<Duration>,
    pub(super) interactive: bool,
    pub(super) jobserver: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Action {
    Cargo(Vec<String>),
    Npm(String),
    /// Never empty.
    Run(Vec<String>),
    Shell(String),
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
        let placed = |value: Value| Ok((value.text()?.to_owned(), value.location()));
        let priority =
            |text: &str| text.parse().map_err(|_| "write a whole number, such as 5 or -1".to_owned());
        let max_run = |text: &str| value::duration(text).and_then(value::longer_than_zero);
        Ok(Self {
            name: entry.name.to_owned(),
            action,
            action_location,
            needs: fields.read("needs", read_needs)?.unwrap_or_default(),
            after: fields
                .read("after", |list| list.items().into_iter().map(placed).collect())?
                .unwrap_or_default(),
            cwd: fields.read("cwd", placed)?,
            env: fields
                .read("env", |table| table.entries()?.iter().map(read_variable).collect())?
                .unwrap_or_default(),
            description: fields.read("description", Value::text)?.map(str::to_owned),
            priority: fields.read("priority", |value| value.parsed(priority))?,
            max_wait: fields.read("max-wait", |value| value.parsed(value::duration))?,
            max_run: fields.read("max-run", |value| value.parsed(max_run))?,
            interactive: fields.read("interactive", Value::flag)?.unwrap_or(false),
            jobserver: fields.read("jobserver", Value::flag)?,
        })
    }

    fn built_in(name: &str, action: Action) -> Self {
        let needs = vec![DeclaredNeed { resource: BUILD.to_owned(), ..DeclaredNeed::default() }];
        Self { name: name.to_owned(), action, needs, ..Self::default() }
    }
}

pub(super) fn cargo_defaults() -> Vec<DeclaredStep> {
    let step = |name: &str| DeclaredStep::built_in(name, Action::Cargo(vec![name.to_owned()]));
    ["build", "check", "test", "clippy", "doc"].map(step).into()
}

pub(super) fn npm_defaults(package: &npm::Package) -> Vec<DeclaredStep> {
    let step = |(name, script): (&str, &str)| {
        let mut step = DeclaredStep::built_in(name, Action::Npm(name.to_owned()));
        step.description = Some(script.to_owned());
        if npm::is_endless(name, script) {
            (step.needs, step.interactive) = (Vec::new(), true);
        }
        step
    };
    package.scripts().map(step).collect()
}

fn read_action(step: &Entry, fields: &Fields) -> Result<(Action, Option<Location>)> {
    let mut given = fields.all().iter().filter(|entry| ACTION_KEYS.contains(&entry.name));
    let Some(first) = given.next() else {
        let stray = fields.all().iter().find(|entry| !matches!(entry.name, "after" | "description"));
        return match (fields.entry("after"), stray) {
            (Some(_), None) => Ok((Action::Group, None)),
            (Some(_), Some(stray)) => {
                Err((stray.location.problem(format!("`{}` means nothing in a group", stray.name)))
                    .help("a step with no command only gathers others; set it on those"))
            }
            (None, _) => Err((step.location.problem(format!("step `{}` has nothing to run", step.name)))
                .help("give it `cargo`, `npm`, `run` or `shell`, or `after` to make a group")),
        };
    };
    if let Some(second) = given.next() {
        let problem = second
            .location
            .problem(format!("a step has one command, not both `{}` and `{}`", first.name, second.name));
        return Err(problem.help("make two steps, and join them with `after`"));
    }
    let action = match first.name {
        "cargo" => Action::Cargo(read_words(first.value)?),
        "run" => Action::Run(read_words(first.value)?),
        "npm" => Action::Npm(first.value.text()?.trim().to_owned()),
        _ => Action::Shell(first.value.text()?.to_owned()),
    };
    if matches!(&action, Action::Cargo(words) if words[0] == "cargo") {
        return Err(first
            .value
            .location()
            .problem("this would run `cargo cargo`")
            .help("give only what follows `cargo`"));
    }
    Ok((action, Some(first.value.location())))
}

fn read_words(value: Value) -> Result<Vec<String>> {
    let words = match value.raw() {
        DeValue::String(_) => split(value.text()?, &value.location())?,
        DeValue::Array(_) => value
            .items()
            .into_iter()
            .map(|word| Ok(word.scalar("a list of words")?.into()))
            .collect::<Result<_>>()?,
        _ => return Err(value.mismatch("a string or a list of strings")),
    };
    if words.first().is_none_or(String::is_empty) {
        Err(value.location().problem("the command is empty"))
    } else {
        Ok(words)
    }
}

fn split(text: &str, location: &Location) -> Result<Vec<String>> {
    // To shlex a `#` would start a comment, so it is swapped for a NUL, which the text cannot hold.
    let words = shlex::split(&text.replace('#', "\0"))
        .ok_or_else(|| location.problem("a quote in this command is never closed"))?;
    let words: Vec<String> = words.iter().map(|word| word.replace('\0', "#")).collect();
    // A word that splitting left as it was written had no quotes round it.
    for bare in text.split_ascii_whitespace().filter(|bare| words.iter().any(|word| word == bare)) {
        let redirects = bare.trim_start_matches(['1', '2', '&']).starts_with(['>', '<']);
        if redirects || matches!(bare, "|" | "||" | "&") || bare.contains("&&") || bare.ends_with(';') {
            let problem = location.problem(format!("`{bare}` needs a shell, and this command gets none"));
            return Err(problem.help("use `shell = \"…\"`, or quote it to pass it on as it is"));
        }
        if let Some((name, fix)) = bare.chars().find_map(document::look_alike) {
            return Err(location
                .problem(format!("`{bare}` holds {name}"))
                .help(format!("{fix}, or quote the word")));
        }
    }
    Ok(words)
}

fn read_needs(value: Value) -> Result<Vec<DeclaredNeed>> {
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

fn read_variable(entry: &Entry) -> Result<(String, String)> {
    if entry.name.is_empty() || entry.name.contains(['=', '\0']) {
        return Err(entry.location.problem("a variable's name cannot be empty or hold `=`"));
    }
    Ok((entry.name.to_owned(), entry.value.scalar("a string")?.into()))
}
