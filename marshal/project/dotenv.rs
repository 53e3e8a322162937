//! `.env` files. No message quotes one, since they hold secrets.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::document;
use crate::model::{Location, Problem, Result};

pub(super) type Assignments = Rc<BTreeMap<String, String>>;

/// Reads each list of files once.
#[derive(Default)]
pub(super) struct DotenvFiles(HashMap<Vec<PathBuf>, Assignments>);

impl DotenvFiles {
    /// A later file wins, and may use the variables of an earlier one.
    pub(super) fn read(&mut self, folder: &Path, names: &[(String, Location)]) -> Result<Assignments> {
        let paths: Vec<PathBuf> = names.iter().map(|(name, _)| folder.join(name)).collect();
        if let Some(known) = self.0.get(&paths) {
            return Ok(known.clone());
        }
        let mut all = String::new();
        // A Python environment is often a folder called `.env`.
        for (path, (_, location)) in
            paths.iter().zip(names).filter(|(path, _)| path.exists() && !path.is_dir())
        {
            all += &checked_text(path).map_err(|problem| problem.at(Some(location)))?;
        }
        let assignments: Assignments = Rc::new(dotenvy::from_read_iter(all.as_bytes()).flatten().collect());
        self.0.insert(paths, assignments.clone());
        Ok(assignments)
    }
}

fn checked_text(path: &Path) -> Result<String> {
    let text = format!("{}\n", document::read(path)?.text);
    let wrong = match dotenvy::from_read_iter(text.as_bytes()).find_map(Result::err) {
        Some(dotenvy::Error::LineParse(wrong, _)) => wrong,
        _ => match text.lines().find(|line| line.contains('\0')) {
            Some(wrong) => wrong.to_owned(),
            None => return Ok(text),
        },
    };
    let first_line = wrong.lines().next().unwrap_or_default().trim();
    let is_it = |line: &str| line.contains(first_line) && !line.trim_start().starts_with('#');
    let number = text.lines().position(is_it).unwrap_or(0) + 1;
    let help = match first_line.chars().find_map(document::look_alike) {
        Some((name, fix)) => format!("it holds {name}: {fix}"),
        None => {
            "put a value with spaces, quotes or backslashes in single quotes, and close each quote".to_owned()
        }
    };
    Err(Problem::cannot("read", path, format!("line {number} is not of the form NAME=value")).help(help))
}
