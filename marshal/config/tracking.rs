//! `sources` and `outputs`, and all else that decides whether a step is up to date.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use super::document::{Fields, Value};
use crate::files::{TrackedFiles, globs};
use crate::model::{Digest, Location, Problem, Recipe, Result, SLOT_PREFIX};
use crate::process::{CALLED_FROM_VARIABLE, Expanded, Invocation, lookup};

/// The first means nothing to the command, and the values of the others are compared one by one.
const NO_PART_OF_THE_DEFINITION: [&str; 3] = ["description", "env", "dotenv"];

#[derive(Debug, Clone)]
pub(crate) struct DeclaredFiles {
    sources: Vec<String>,
    outputs: Vec<String>,
    /// The step's keys and values.
    definition: Vec<String>,
    location: Location,
}

/// What a step is given, beside its files.
pub(crate) struct Given<'a> {
    pub(crate) invocation: &'a Invocation,
    /// The arguments after `--`.
    pub(crate) extra: &'a [OsString],
    /// None where the caller's value wins.
    pub(crate) variables: &'a [(String, Option<Expanded>)],
    /// What an `npm` step may run.
    pub(crate) scripts: Vec<String>,
    pub(crate) called_from: &'a Path,
    /// The `MARSHAL_SLOT_*` variables that it will have.
    pub(crate) slots: &'a BTreeSet<String>,
}

impl DeclaredFiles {
    pub(super) fn read(step: &Fields) -> Result<Option<Self>> {
        let Some(first) = step.entry("sources").or(step.entry("outputs")) else { return Ok(None) };
        let checked = |(glob, location): (String, Location)| match globs::check(&glob) {
            Ok(()) => Ok(glob),
            Err(cause) => Err(location.problem(cause)),
        };
        let globs = |key| -> Result<Vec<String>> {
            step.read(key, Value::texts)?.into_iter().flatten().map(checked).collect()
        };
        let parts = step.all().iter().filter(|entry| !NO_PART_OF_THE_DEFINITION.contains(&entry.name));
        let mut definition: Vec<String> =
            parts.map(|entry| format!("{}={}", entry.name, entry.value.canonical())).collect();
        definition.sort();
        Ok(Some(Self {
            sources: globs("sources")?,
            outputs: globs("outputs")?,
            definition,
            location: first.location.clone(),
        }))
    }

    /// The warning for a step that has nothing to be judged by.
    pub(crate) fn lack_of_sources(&self) -> Option<Problem> {
        self.sources.iter().all(|glob| globs::excludes(glob)).then(|| {
            let problem = self.location.problem("a step with no `sources` is never skipped");
            problem.help("give it globs of the files that it reads")
        })
    }

    /// None if it is never skipped. `file` and `name` tell the step from all others on this machine.
    pub(crate) fn plan(&self, file: &Path, name: &str, given: &Given) -> Option<TrackedFiles> {
        if self.lack_of_sources().is_some() {
            return None;
        }
        let Given { invocation, extra, scripts, called_from, .. } = given;
        let texts = || self.definition.iter().chain(scripts);
        let variable = |(name, value): &(String, Option<Expanded>)| {
            let callers = std::env::var_os(name).unwrap_or_default();
            let value = value.as_ref().map_or(callers.as_encoded_bytes(), Expanded::as_bytes);
            (name.clone(), Digest::of([name.as_bytes(), value]))
        };
        let place = texts().any(|text| text.contains(CALLED_FROM_VARIABLE)).then(|| {
            (CALLED_FROM_VARIABLE.to_owned(), Digest::of([called_from.as_os_str().as_encoded_bytes()]))
        });
        let recipe = Recipe {
            definition: Digest::of(
                texts().map(String::as_bytes).chain([invocation.program.as_encoded_bytes()]),
            ),
            arguments: Digest::of(extra.iter().map(|word| word.as_encoded_bytes())),
            variables: given.variables.iter().map(variable).chain(place).collect(),
        };
        let is_named = |slot: &&String| {
            let mut values = given.variables.iter().filter_map(|(_, value)| value.as_ref());
            texts().any(|text| text.contains(*slot)) || values.any(|value| value.has_the_slot(slot))
        };
        // An edit of the script that it runs is as good as one of its definition.
        let is_own_script =
            lookup::has_folder(&invocation.program) && Path::new(&invocation.program).is_relative();
        let script = invocation.program.to_str().filter(|_| is_own_script).map(globset::escape);
        let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
        Some(TrackedFiles {
            key: Digest::of([file.as_os_str().as_encoded_bytes(), name.as_bytes()]),
            recipe,
            // A fence is new in every run, and changes nothing of the work.
            slots: given
                .slots
                .iter()
                .filter(|name| name.starts_with(SLOT_PREFIX))
                .filter(is_named)
                .cloned()
                .collect(),
            sources: self.sources.iter().cloned().chain(script).collect(),
            outputs: self.outputs.clone(),
        })
    }
}
