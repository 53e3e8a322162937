//! Reads `.env` files. No message quotes their contents, since they hold secrets.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use dotenv::{EnvLoader, EnvMap, EnvSequence};

use super::source::{self, LookAlike};
use crate::model::{Location, Problem, Result};
use crate::team::URL_VARIABLE;

/// The variables that a list of files sets, by name.
pub(super) type Assignments = Rc<BTreeMap<String, String>>;

/// A cache, so that a list of files that several steps share is read only once.
#[derive(Default)]
pub(crate) struct DotenvFiles(HashMap<Vec<PathBuf>, Assignments>);

impl DotenvFiles {
    /// Reads the files `names` in `folder`. A later file wins, and may use the variables of an earlier one.
    pub(crate) fn read(&mut self, folder: &Path, names: &[(String, Location)]) -> Result<Assignments> {
        let paths: Vec<PathBuf> = names.iter().map(|(name, _)| folder.join(name)).collect();
        if let Some(cached) = self.0.get(&paths) {
            return Ok(cached.clone());
        }
        let mut texts = Vec::new();
        let mut from_files = EnvMap::new();
        for (path, (_, location)) in paths.iter().zip(names) {
            // A folder is skipped too, because a Python environment is often a folder called `.env`.
            if !path.exists() || path.is_dir() {
                tracing::debug!(path = %path.display(), "skipped a dotenv file that is missing or is a folder");
                continue;
            }
            let file = source::read(path).map_err(|problem| problem.at(Some(location)))?;
            texts.push(file.text.clone());
            // Loading after each file shows which file an error is in.
            from_files = load(&texts, EnvSequence::InputOnly)
                .map_err(|error| explain(path, &error).at(Some(location)))?;
        }
        // The caller's value of a variable must also win where a file uses it inside another value. Only this
        // sequence does that, but it adds all of the caller's variables, so the names come from the first
        // load.
        let with_callers = load(&texts, EnvSequence::InputThenEnv).unwrap_or_default();
        let mut assignments = BTreeMap::new();
        for (name, value) in from_files {
            // The project must not choose the team's server for a marshal that runs inside the step.
            if name == URL_VARIABLE {
                tracing::debug!(variable = URL_VARIABLE, "ignored a variable that a dotenv file may not set");
                continue;
            }
            let value = with_callers.get(&name).cloned().unwrap_or(value);
            assignments.insert(name, value);
        }
        let assignments = Rc::new(assignments);
        self.0.insert(paths, assignments.clone());
        Ok(assignments)
    }
}

fn load(texts: &[String], sequence: EnvSequence) -> Result<EnvMap, dotenv::Error> {
    if texts.is_empty() {
        return Ok(EnvMap::new());
    }
    let callers_variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let loader = EnvLoader::with_readers(texts.iter().map(String::as_bytes));
    loader.sequence(sequence).substitution(true).substitutions(callers_variables).load()
}

/// Describes a syntax error by its line number and kind, without the text of the line.
fn explain(path: &Path, error: &dotenv::Error) -> Problem {
    let dotenv::Error::Parse(syntax, _) = error else { return Problem::cannot("read", path, error) };
    let problem = Problem::cannot("read", path, format!("line {}: {}", syntax.line(), syntax.kind()));
    match syntax.source_line().chars().find_map(source::look_alike) {
        Some(LookAlike { name, fix }) => problem.help(format!("it holds {name}: {fix}")),
        None => problem,
    }
}
