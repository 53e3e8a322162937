//! A step's environment, from `dotenv` and `env` at the top of the file and in the step.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::document::{Entry, Fields, Value};
use super::dotenv::Assignments;
use super::team;
use super::template::{Piece, Template};
use crate::model::{FENCE_PREFIX, Location, Problem, Result, SLOT_PREFIX};
use crate::process::{CALLED_FROM_VARIABLE, Expanded};
use crate::team::URL_VARIABLE;

/// Linux passes no longer variable to a command.
const LONGEST_VALUE: usize = 128 * 1024;
const LONGEST_CHAIN: usize = 64;

#[derive(Debug, Clone, Default)]
pub(crate) struct DeclaredVariables {
    pub(crate) dotenv: Vec<(String, Location)>,
    env: Vec<(String, Template)>,
}

/// Each wins over those before it.
enum Layer<'a> {
    Dotenv(Assignments),
    Env(HashMap<&'a str, &'a Template>),
}

/// The variables of one step. A value is worked out only if the step gets it.
pub(crate) struct StepVariables<'a> {
    layers: Vec<Layer<'a>>,
    /// In the order of the file.
    names: Vec<String>,
    slots: &'a BTreeSet<String>,
    called_from: &'a Path,
    /// By layer and name.
    known: HashMap<(usize, String), Expanded>,
    /// Those that are being worked out, outermost first.
    chain: Vec<(usize, String)>,
}

impl DeclaredVariables {
    pub(super) fn read(fields: &Fields) -> Result<Self> {
        let variable = |entry: &Entry| {
            if entry.name.is_empty() || entry.name.contains(['=', '\0']) {
                return Err(entry.location.problem("a variable's name cannot be empty or hold `=`"));
            }
            if entry.name == URL_VARIABLE {
                return Err(team::not_for_a_project(&entry.location));
            }
            Ok((entry.name.to_owned(), Template::read(entry.value)?))
        };
        Ok(Self {
            dotenv: fields.read("dotenv", Value::texts)?.unwrap_or_default(),
            env: fields
                .read("env", |table| table.entries()?.iter().map(variable).collect())?
                .unwrap_or_default(),
        })
    }

    /// One for each literal that seems meant to be expanded.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = Problem> {
        self.env.iter().filter_map(|(name, value)| {
            let inner = value.unexpanded_name()?;
            let problem =
                value.location.problem(format!("`{name}` is a literal, so `${inner}` in it is not expanded"));
            Some(problem.help(format!(
                "write `{{ expand = \"…${{{inner}}}…\" }}`, where `$$` is a dollar sign that is meant"
            )))
        })
    }
}

impl<'a> StepVariables<'a> {
    /// `slots` are the variables that come with the step's grant.
    pub(crate) fn new(
        declared: [(&'a DeclaredVariables, Assignments); 2],
        slots: &'a BTreeSet<String>,
        called_from: &'a Path,
    ) -> Self {
        let (mut layers, mut names) = (Vec::new(), Vec::new());
        for (DeclaredVariables { env, .. }, dotenv) in declared {
            names.extend(dotenv.keys().chain(env.iter().map(|(name, _)| name)).cloned());
            layers.push(Layer::Dotenv(dotenv));
            layers.push(Layer::Env(env.iter().map(|(name, value)| (name.as_str(), value)).collect()));
        }
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        Self { layers, names, slots, called_from, known: HashMap::new(), chain: Vec::new() }
    }

    /// Each that is declared. It has no value here if the caller's wins.
    pub(crate) fn all(&mut self) -> Result<Vec<(String, Option<Expanded>)>> {
        let names = std::mem::take(&mut self.names).into_iter();
        names.map(|name| self.declared(&name, self.layers.len()).map(|value| (name, value))).collect()
    }

    /// Text that sees all of the step's variables.
    pub(super) fn expand(&mut self, template: &Template) -> Result<Expanded> {
        self.join(&template.pieces, &template.location, self.layers.len())
    }

    /// Its value in the first `visible` layers.
    fn declared(&mut self, name: &str, visible: usize) -> Result<Option<Expanded>> {
        for index in (0..visible).rev() {
            match &self.layers[index] {
                Layer::Dotenv(values) if std::env::var_os(name).is_none() && values.contains_key(name) => {
                    return Ok(Some(Expanded::text(&values[name])));
                }
                // In its own value, a name means what it would be without that value.
                Layer::Env(_) if self.chain.last().is_some_and(|own| own.0 == index && own.1 == name) => {}
                Layer::Env(values) if values.contains_key(name) => {
                    return self.work_out((index, name.to_owned()), values[name]).map(Some);
                }
                Layer::Dotenv(_) | Layer::Env(_) => {}
            }
        }
        Ok(None)
    }

    fn work_out(&mut self, key: (usize, String), template: &Template) -> Result<Expanded> {
        if let Some(known) = self.known.get(&key) {
            return Ok(known.clone());
        }
        if self.chain.contains(&key) {
            let ring = self.chain.iter().skip_while(|link| **link != key).chain([&key]);
            let names: Vec<&str> = ring.map(|(_, name)| name.as_str()).collect();
            return Err(template
                .location
                .problem(format!("these variables form a cycle: {}", names.join(" -> "))));
        }
        if self.chain.len() == LONGEST_CHAIN {
            return Err(template
                .location
                .problem(format!("at most {LONGEST_CHAIN} variables may lead one to the next")));
        }
        self.chain.push(key.clone());
        let value = self.join(&template.pieces, &template.location, key.0 + 1)?;
        self.chain.pop();
        self.known.insert(key, value.clone());
        Ok(value)
    }

    fn join(&mut self, pieces: &[Piece], location: &Location, visible: usize) -> Result<Expanded> {
        let mut joined = Expanded::default();
        for piece in pieces {
            let (name, default) = match piece {
                Piece::Text(text) => {
                    joined.push(&Expanded::text(text));
                    continue;
                }
                Piece::Variable { name, default } => (name, default),
            };
            let value = self.value(name, visible).map_err(|problem| problem.at(Some(location)))?;
            joined.push(&match (value, default) {
                (Some(value), None) => value,
                (Some(value), Some(_)) if value.len() > 0 => value,
                (_, Some(default)) => self.join(default, location, visible)?,
                (None, None) => return Err(unset(name).at(Some(location))),
            });
            if joined.len() > LONGEST_VALUE {
                return Err(location.problem("this expands to more than the limit of 128 KiB"));
            }
        }
        Ok(joined)
    }

    fn value(&mut self, name: &str, visible: usize) -> Result<Option<Expanded>> {
        if self.slots.contains(name) {
            return Ok(Some(Expanded::slot(name)));
        }
        if let Some(declared) = self.declared(name, visible)? {
            return Ok(Some(declared));
        }
        let given =
            if name == CALLED_FROM_VARIABLE { Some(self.called_from.into()) } else { std::env::var_os(name) };
        let not_text = || Problem::new(format!("the value of `{name}` is not UTF-8"));
        given.map(|value| value.to_str().map(Expanded::text).ok_or_else(not_text)).transpose()
    }
}

fn unset(name: &str) -> Problem {
    Problem::new(format!("the variable `{name}` is not set")).help(if name.starts_with(SLOT_PREFIX) {
        "a step has the slots of its own `needs`, of its services, and of the step that it cleans up after"
            .to_owned()
    } else if name.starts_with(FENCE_PREFIX) {
        "a step has a fence for each resource with the scope \"team\" that it holds".to_owned()
    } else {
        format!("set it, or give it a default with `${{{name}:-…}}`")
    })
}
