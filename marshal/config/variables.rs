//! A step's environment, which comes from `dotenv` and `env` at the top of the file and in the step.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use super::dotenv::Assignments;
use super::field_types::{Named, Strings};
use super::params::PARAM_PREFIX;
use super::team;
use super::template::{self, Piece, Template, TemplateValue};
use crate::model::{FENCE_PREFIX, Location, Problem, Result, SLOT_PREFIX, Source};
use crate::process::{CALLED_FROM_VARIABLE, Expanded, OUTCOME_VARIABLE, ROOT_VARIABLE};
use crate::team::URL_VARIABLE;
use crate::worktrees::{PORT_PREFIX, WorktreeVariables};

/// The longest chain of variables in which each one's value names the next.
const MAX_CHAIN_LENGTH: usize = 64;

/// The `dotenv` and `env` keys of one step, or of the top of the file.
#[derive(Debug, Clone, Default)]
pub(crate) struct DeclaredVariables {
    pub(crate) dotenv: Vec<(String, Location)>,
    env: Vec<(String, Template)>,
}

/// The variables that marshal sets for a step, and whose values it knows before the step waits.
#[derive(Clone, Copy)]
pub(crate) struct GivenVariables<'a> {
    pub(crate) called_from: &'a Path,
    pub(crate) root: &'a Path,
    pub(crate) worktree: &'a WorktreeVariables,
    /// The `MARSHAL_PARAM_*` variables.
    pub(crate) params: &'a BTreeMap<String, String>,
}

/// Expands the variables of one step. A value is expanded only if the step receives or uses it.
pub(crate) struct StepVariables<'a> {
    /// A later layer wins over an earlier one.
    layers: Vec<Layer<'a>>,
    /// The names of all the declared variables, in the order of the file.
    names: Vec<String>,
    slots: &'a BTreeSet<String>,
    given: GivenVariables<'a>,
    /// How many bytes have been copied from one variable into another.
    substituted_bytes: usize,
    /// The values that have been expanded so far.
    expanded: HashMap<EnvEntry, Expanded>,
    /// The entries that are being expanded, outermost first.
    in_progress: Vec<EnvEntry>,
}

/// The variables of one `dotenv` key or one `env` key.
enum Layer<'a> {
    Dotenv(Assignments),
    Env(HashMap<&'a str, &'a Template>),
}

/// Identifies one entry of an `env` table. Several layers can set the same name.
#[derive(Clone, PartialEq, Eq, Hash)]
struct EnvEntry {
    layer: usize,
    name: String,
}

impl DeclaredVariables {
    pub(super) fn new(
        Named(entries): Named<TemplateValue>,
        dotenv: Strings,
        source: &Arc<Source>,
    ) -> Result<Self> {
        let mut env = Vec::new();
        for (name, value) in entries {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(value
                    .key_location(source)
                    .problem("a variable's name cannot be empty or hold `=`"));
            }
            if name == URL_VARIABLE {
                return Err(team::refuse_in_project(&value.key_location(source)));
            }
            env.push((name, Template::new(value, source)?));
        }
        Ok(Self { dotenv: dotenv.with_locations(source), env })
    }

    /// Returns a warning for each literal that looks as if its author expected it to be expanded.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = Problem> {
        self.env.iter().filter_map(|(name, value)| {
            let inner = value.unexpanded_name()?;
            let problem =
                value.location.problem(format!("`{name}` is a literal, so `${inner}` in it is not expanded"));
            Some(problem.help(format!(
                "write `{{ expand = \"…${{{inner}}}…\" }}`, where `$$` stands for a dollar sign"
            )))
        })
    }
}

impl<'a> StepVariables<'a> {
    /// `declared` has the variables of the top of the file and then those of the step, each with the contents
    /// of its `dotenv` files. `slots` names the variables that the step gets when its needs are granted.
    pub(crate) fn new(
        declared: [(&'a DeclaredVariables, Assignments); 2],
        slots: &'a BTreeSet<String>,
        given: GivenVariables<'a>,
    ) -> Self {
        let mut layers = Vec::new();
        let mut names = Vec::new();
        for (DeclaredVariables { env, .. }, dotenv) in declared {
            names.extend(dotenv.keys().chain(env.iter().map(|(name, _)| name)).cloned());
            layers.push(Layer::Dotenv(dotenv));
            layers.push(Layer::Env(env.iter().map(|(name, value)| (name.as_str(), value)).collect()));
        }
        let mut seen = HashSet::new();
        names.retain(|name| !given.params.contains_key(name) && seen.insert(name.clone()));
        Self {
            layers,
            names,
            slots,
            given,
            substituted_bytes: 0,
            expanded: HashMap::new(),
            in_progress: Vec::new(),
        }
    }

    /// Returns every declared variable, and those of the parameters. A value is `None` if the caller's own
    /// value wins over a `dotenv` file.
    pub(crate) fn expand_all(&mut self) -> Result<Vec<(String, Option<Expanded>)>> {
        let mut variables = Vec::new();
        for name in std::mem::take(&mut self.names) {
            let value = self.declared_value(&name, self.layers.len())?;
            variables.push((name, value));
        }
        for (name, value) in self.given.params {
            variables.push((name.clone(), Some(Expanded::text(value))));
        }
        Ok(variables)
    }

    /// Expands a template that can use all of the step's variables.
    pub(super) fn expand(&mut self, template: &Template) -> Result<Expanded> {
        self.expand_pieces(&template.pieces, &template.location, self.layers.len())
    }

    /// Returns the value that the first `visible_layers` layers give to `name`.
    fn declared_value(&mut self, name: &str, visible_layers: usize) -> Result<Option<Expanded>> {
        for layer in (0..visible_layers).rev() {
            match &self.layers[layer] {
                Layer::Dotenv(values) => {
                    if let Some(value) = values.get(name)
                        && std::env::var_os(name).is_none()
                    {
                        return Ok(Some(Expanded::text(value)));
                    }
                }
                Layer::Env(templates) => {
                    // Inside its own value, as in `PATH.expand = "bin:${PATH}"`, a name refers to the layers
                    // below.
                    let is_self_reference = self
                        .in_progress
                        .last()
                        .is_some_and(|entry| entry.layer == layer && entry.name == name);
                    if !is_self_reference && let Some(&template) = templates.get(name) {
                        return self
                            .expand_entry(EnvEntry { layer, name: name.to_owned() }, template)
                            .map(Some);
                    }
                }
            }
        }
        Ok(None)
    }

    /// Expands one entry of `env`, which can use the variables of its own layer and of earlier ones.
    fn expand_entry(&mut self, entry: EnvEntry, template: &Template) -> Result<Expanded> {
        if let Some(value) = self.expanded.get(&entry) {
            return Ok(value.clone());
        }
        let location = &template.location;
        if let Some(start) = self.in_progress.iter().position(|outer| *outer == entry) {
            let cycle = self.in_progress[start..].iter().chain([&entry]);
            let names: Vec<&str> = cycle.map(|entry| entry.name.as_str()).collect();
            return Err(location.problem(format!("these variables form a cycle: {}", names.join(" -> "))));
        }
        if self.in_progress.len() == MAX_CHAIN_LENGTH {
            return Err(location.problem(format!(
                "at most {MAX_CHAIN_LENGTH} variables may refer to one another in a chain"
            )));
        }
        self.in_progress.push(entry.clone());
        let value = self.expand_pieces(&template.pieces, location, entry.layer + 1)?;
        self.in_progress.pop();
        self.expanded.insert(entry, value.clone());
        Ok(value)
    }

    fn expand_pieces(
        &mut self,
        pieces: &[Piece],
        location: &Location,
        visible_layers: usize,
    ) -> Result<Expanded> {
        let mut result = Expanded::default();
        for piece in pieces {
            let (name, default) = match piece {
                Piece::Text(text) => {
                    result.push(&Expanded::text(text));
                    continue;
                }
                Piece::Variable { name, default } => (name, default),
            };
            let value = self.look_up(name, visible_layers).map_err(|problem| problem.at(Some(location)))?;
            // As in a shell, the default replaces a value that is unset or empty.
            let value = match (value, default) {
                (Some(value), None) => value,
                (Some(value), Some(_)) if value.len() > 0 => value,
                (_, Some(default)) => self.expand_pieces(default, location, visible_layers)?,
                (None, None) => return Err(unset_variable(name).at(Some(location))),
            };
            result.push(&value);
            self.substituted_bytes += value.len();
            template::check_size(result.len(), self.substituted_bytes)
                .map_err(|cause| location.problem(cause))?;
        }
        Ok(result)
    }

    /// Returns what `${name}` stands for: a slot, a parameter, a declared variable, or one from the caller's environment.
    fn look_up(&mut self, name: &str, visible_layers: usize) -> Result<Option<Expanded>> {
        if self.slots.contains(name) {
            return Ok(Some(Expanded::slot(name)));
        }
        if let Some(value) = self.given.params.get(name) {
            return Ok(Some(Expanded::text(value)));
        }
        if let Some(declared) = self.declared_value(name, visible_layers)? {
            return Ok(Some(declared));
        }
        let inherited = match (name, self.given.worktree.0.get(name)) {
            (CALLED_FROM_VARIABLE, _) => Some(self.given.called_from.into()),
            (ROOT_VARIABLE, _) => Some(self.given.root.into()),
            (_, Some(value)) => value.as_ref().map(OsString::from),
            (_, None) => std::env::var_os(name),
        };
        let Some(value) = inherited else { return Ok(None) };
        match value.to_str() {
            Some(text) => Ok(Some(Expanded::text(text))),
            None => Err(Problem::new(format!("the value of `{name}` is not UTF-8"))),
        }
    }
}

fn unset_variable(name: &str) -> Problem {
    let problem = Problem::new(format!("the variable `{name}` is not set"));
    if name.starts_with(SLOT_PREFIX) {
        problem.help("a step has the slot numbers of its own `needs`, of its services, and of the step that it cleans up after")
    } else if name.starts_with(PORT_PREFIX) {
        problem.help("a step has the ports of its own `needs`, of its services, and of the step that it cleans up after")
    } else if name.starts_with(PARAM_PREFIX) {
        problem.help("a step has a variable for each of its own `params`")
    } else if name == OUTCOME_VARIABLE {
        problem
            .help("only a step that runs in a `finally` has it; `${MARSHAL_OUTCOME:-}` works elsewhere too")
    } else if name.starts_with(FENCE_PREFIX) {
        problem.help("a step has a fence for each resource with the scope \"team\" that it holds")
    } else {
        problem.help(format!("set it, or give it a default with `${{{name}:-…}}`"))
    }
}
