//! Whether a step is up to date. Any doubt makes it run, since a wrong skip is a false pass.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::model::{Digest, FileChange, Recipe, Staleness, Stamp, Success};

/// The last success, if only the files are left to compare with it.
pub(crate) fn comparable<'a>(stamp: Option<&'a Stamp>, recipe: &Recipe) -> Result<&'a Success, Staleness> {
    let success = stamp.ok_or(Staleness::NeverRan)?.success.as_ref().ok_or(Staleness::LastRunUnproven)?;
    let (then, now) = (&success.recipe.variables, &recipe.variables);
    let changed_variable = now.keys().chain(then.keys()).find(|&name| then.get(name) != now.get(name));
    match changed_variable {
        _ if success.recipe.definition != recipe.definition => Err(Staleness::Definition),
        _ if success.recipe.arguments != recipe.arguments => Err(Staleness::Arguments),
        Some(name) => Err(Staleness::Variable(name.clone())),
        None => Ok(success),
    }
}

/// How two lists of paths and their contents differ.
pub(crate) fn file_changes(
    then: &BTreeMap<Cow<str>, Digest>,
    now: &BTreeMap<Cow<str>, Digest>,
) -> Vec<FileChange> {
    let present = now.iter().filter_map(|(path, content)| match then.get(path) {
        None => Some(FileChange::Added(path.to_string())),
        Some(earlier) => (earlier != content).then(|| FileChange::Edited(path.to_string())),
    });
    let removed = then.keys().filter(|&path| !now.contains_key(path));
    present.chain(removed.map(|path| FileChange::Removed(path.to_string()))).collect()
}
