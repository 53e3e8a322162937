//! `.env` files. No message quotes one, since they hold secrets.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use dotenv::{EnvLoader, EnvMap, EnvSequence};

use super::document;
use crate::model::{Location, Problem, Result};
use crate::team::URL_VARIABLE;

pub(super) type Assignments = Rc<BTreeMap<String, String>>;

/// Reads each list of files once.
#[derive(Default)]
pub(crate) struct DotenvFiles(HashMap<Vec<PathBuf>, Assignments>);

impl DotenvFiles {
    /// A later file wins, and may use the variables of an earlier one.
    pub(crate) fn read(&mut self, folder: &Path, names: &[(String, Location)]) -> Result<Assignments> {
        let paths: Vec<PathBuf> = names.iter().map(|(name, _)| folder.join(name)).collect();
        if let Some(known) = self.0.get(&paths) {
            return Ok(known.clone());
        }
        let (mut texts, mut values) = (Vec::new(), EnvMap::new());
        // A Python environment is often a folder called `.env`.
        for (path, (_, location)) in
            paths.iter().zip(names).filter(|(path, _)| path.exists() && !path.is_dir())
        {
            let at_its_name = |problem: Problem| problem.at(Some(location));
            texts.push(document::read(path).map_err(at_its_name)?.text.to_string());
            values =
                load(&texts, EnvSequence::InputOnly).map_err(|error| at_its_name(explain(path, &error)))?;
        }
        // Only this way does the caller's value win inside another, but it adds all the caller's names.
        let as_called = load(&texts, EnvSequence::InputThenEnv).unwrap_or_default();
        let value =
            |(name, own): (String, String)| (name.clone(), as_called.get(&name).cloned().unwrap_or(own));
        // A marshal inside the step would take its server from the project.
        let wanted = values.into_iter().filter(|(name, _)| name != URL_VARIABLE);
        let assignments: Assignments = Rc::new(wanted.map(value).collect());
        self.0.insert(paths, assignments.clone());
        Ok(assignments)
    }
}

fn load(texts: &[String], sequence: EnvSequence) -> Result<EnvMap, dotenv::Error> {
    if texts.is_empty() {
        return Ok(EnvMap::new());
    }
    let callers =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let loader = EnvLoader::with_readers(texts.iter().map(String::as_bytes));
    loader.sequence(sequence).substitution(true).substitutions(callers).load()
}

fn explain(path: &Path, error: &dotenv::Error) -> Problem {
    let dotenv::Error::Parse(wrong, _) = error else { return Problem::cannot("read", path, error) };
    let problem = Problem::cannot("read", path, format!("line {}: {}", wrong.line(), wrong.kind()));
    match wrong.source_line().chars().find_map(document::look_alike) {
        Some((name, fix)) => problem.help(format!("it holds {name}: {fix}")),
        None => problem,
    }
}
