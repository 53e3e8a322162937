//! Decides whether a step is up to date, by comparing it with its last successful run.
//!
//! Any doubt makes the step run, because a wrong skip would be a false pass.

use std::borrow::Cow;
use std::collections::BTreeMap;

use uuid::Uuid;

use crate::model::{Digest, FileChange, Recipe, Staleness, Stamp, Success};

/// Returns the step's last success if it had the same `recipe`, so that only the files are left to compare.
/// Otherwise it returns why the step must run.
pub(crate) fn comparable<'a>(stamp: Option<&'a Stamp>, recipe: &Recipe) -> Result<&'a Success, Staleness> {
    let stamp = stamp.ok_or(Staleness::NeverRan)?;
    let success = stamp.success.as_ref().ok_or(Staleness::LastRunUnproven)?;
    let before = &success.recipe;
    if before.definition != recipe.definition {
        return Err(Staleness::Definition);
    }
    if before.arguments != recipe.arguments {
        return Err(Staleness::Arguments);
    }
    if let Some(name) = first_difference(&before.variables, &recipe.variables) {
        return Err(Staleness::Variable(name.clone()));
    }
    if let Some(name) = first_difference(&before.tools, &recipe.tools) {
        return Err(Staleness::Tool(name.clone()));
    }
    // The last run may have had more steps before it, as part of a sequence. Those do not count now.
    let has_run_since = |(name, run): &(&String, &Uuid)| before.earlier_runs.get(*name) != Some(run);
    match recipe.earlier_runs.iter().find(has_run_since) {
        Some((name, _)) => Err(Staleness::EarlierStep(name.clone())),
        None => Ok(success),
    }
}

fn first_difference<'a>(
    before: &'a BTreeMap<String, Digest>,
    now: &'a BTreeMap<String, Digest>,
) -> Option<&'a String> {
    now.keys().chain(before.keys()).find(|&name| before.get(name) != now.get(name))
}

/// Compares two maps from path to content hash. Added and edited files come first, then removed ones.
pub(crate) fn file_changes(
    before: &BTreeMap<Cow<str>, Digest>,
    now: &BTreeMap<Cow<str>, Digest>,
) -> Vec<FileChange> {
    let mut changes = Vec::new();
    for (path, content) in now {
        match before.get(path) {
            None => changes.push(FileChange::Added(path.to_string())),
            Some(earlier) if earlier != content => changes.push(FileChange::Edited(path.to_string())),
            Some(_) => {}
        }
    }
    let removed = before.keys().filter(|&path| !now.contains_key(path));
    changes.extend(removed.map(|path| FileChange::Removed(path.to_string())));
    changes
}
