//! Reads the files of a `dotenv` key.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc;
use std::time::Duration;

use super::scope::Scope;
use super::syntax::{self, Assignment, LineError};
use crate::config::source::{self, LookAlike};
use crate::model::{Location, Problem, Result, Source};
use crate::process::signals;
use crate::team::URL_VARIABLE;

/// How long a FIFO may take before the user is told what marshal waits for, and how much longer after that.
const SILENT_WAIT: Duration = Duration::from_millis(500);
const ANNOUNCED_WAIT: Duration = Duration::from_millis(9500);

/// The variables that a list of files sets, by name.
pub(crate) type Assignments = Rc<BTreeMap<String, String>>;

/// Tells the user that marshal is waiting for this file.
pub(crate) type OnSlowFile = Rc<dyn Fn(&Path)>;

/// A cache, so that a file or a list of files that several steps share is read only once.
pub(crate) struct DotenvFiles {
    files: HashMap<PathBuf, Result<Rc<ParsedFile>>>,
    lists: HashMap<Vec<PathBuf>, Assignments>,
    on_slow_file: OnSlowFile,
}

struct ParsedFile {
    source: Arc<Source>,
    assignments: Vec<Assignment>,
}

impl DotenvFiles {
    pub(crate) fn new(on_slow_file: OnSlowFile) -> Self {
        Self { files: HashMap::new(), lists: HashMap::new(), on_slow_file }
    }

    /// Reads the files `names` in `folder`. A later file wins, and may use the variables of an earlier one.
    pub(crate) fn read(&mut self, folder: &Path, names: &[(String, Location)]) -> Result<Assignments> {
        let paths: Vec<PathBuf> = names.iter().map(|(name, _)| folder.join(name)).collect();
        if let Some(cached) = self.lists.get(&paths) {
            return Ok(cached.clone());
        }
        let mut scope = Scope::default();
        for (path, (_, location)) in paths.iter().zip(names) {
            // A folder is skipped too, because a Python environment is often a folder called `.env`.
            if !path.exists() || path.is_dir() {
                tracing::debug!(path = %path.display(), "skipped a dotenv file that is missing or is a folder");
                continue;
            }
            let parsed = self.files.entry(path.clone()).or_insert_with(|| parse(path, &self.on_slow_file));
            let file = parsed.clone().map_err(|problem| problem.at(Some(location)))?;
            for assignment in &file.assignments {
                scope.assign(assignment).map_err(|error| explain(&file.source, error).at(Some(location)))?;
            }
        }
        let mut assignments = scope.into_values();
        // The project must not choose the team's server for a marshal that runs inside the step.
        if assignments.remove(URL_VARIABLE).is_some() {
            tracing::debug!(variable = URL_VARIABLE, "ignored a variable that a dotenv file may not set");
        }
        let assignments = Rc::new(assignments);
        self.lists.insert(paths, assignments.clone());
        Ok(assignments)
    }
}

fn parse(path: &Path, on_slow_file: &OnSlowFile) -> Result<Rc<ParsedFile>> {
    let source = if path.is_file() { source::read(path)? } else { read_served_file(path, on_slow_file)? };
    let assignments = syntax::parse(&source.text).map_err(|error| explain(&source, error))?;
    Ok(Rc::new(ParsedFile { source, assignments }))
}

/// Reads a FIFO, through which a password manager serves its secrets. Opening one blocks until somebody
/// writes it, so another thread does that.
fn read_served_file(path: &Path, on_slow_file: &OnSlowFile) -> Result<Arc<Source>> {
    let (sender, receiver) = mpsc::channel();
    let fifo = path.to_owned();
    signals::spawn_with_signals_blocked(move || drop(sender.send(source::read_bytes(&fifo))))
        .map_err(|cause| Problem::cannot("read", path, cause))?;
    let received = receiver.recv_timeout(SILENT_WAIT).or_else(|_| {
        on_slow_file(path);
        receiver.recv_timeout(ANNOUNCED_WAIT)
    });
    match received {
        Ok(bytes) => source::decode(path, bytes),
        Err(_) => Err(Problem::cannot("read", path, "it is a pipe, and nothing has written it within 10 s")
            .help("start or unlock the program that serves it")),
    }
}

/// Describes an error by its line number, without the text of the line.
fn explain(source: &Source, LineError { line, cause, help }: LineError) -> Problem {
    let problem = Problem::cannot("read", &source.path, format!("line {line}: {cause}"));
    let text = source.text.lines().nth(line - 1).unwrap_or_default();
    match (help, text.chars().find_map(source::look_alike)) {
        (Some(help), _) => problem.help(help),
        (None, Some(LookAlike { name, fix })) => problem.help(format!("it holds {name}: {fix}")),
        (None, None) => problem,
    }
}
