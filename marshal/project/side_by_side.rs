//! Which steps of a plan could run at the same time.

use std::collections::{HashMap, HashSet};

use super::Step;
use super::cargo::CargoCommand;
use crate::sys::cargo::read_metadata;

/// Cargo is asked only if the cargo steps start from more than one place.
pub(super) fn number_workspaces(steps: &mut [Step]) {
    if steps.iter().filter(|step| step.workspace.is_some()).count() <= 1 {
        return;
    }
    let start = |step: &Step| {
        let invocation = step.invocation.as_ref().filter(|_| step.workspace.is_some())?;
        Some((invocation.cwd.clone(), CargoCommand::of(invocation).manifest_path().map(str::to_owned)))
    };
    let starts: Vec<_> = steps.iter().map(start).collect();
    let distinct: HashSet<_> = starts.iter().flatten().collect();
    if distinct.len() <= 1 {
        return;
    }
    let mut by_start = HashMap::new();
    let mut by_root = HashMap::new();
    for (index, (step, start)) in steps.iter_mut().zip(starts).enumerate() {
        if let (Some(start), Some(invocation)) = (start, &step.invocation) {
            let ask_cargo = || match read_metadata(&mut CargoCommand::of(invocation).metadata()) {
                Ok(metadata) => *by_root.entry(metadata.workspace_root).or_insert(index),
                // The step itself will say what is wrong.
                Err(_) => index,
            };
            step.workspace = Some(*by_start.entry(start).or_insert_with(ask_cargo));
        }
    }
}

pub(super) fn mark_lone_steps(steps: &mut [Step]) {
    let mut comes_after: Vec<Vec<bool>> = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        let mut earlier = vec![false; index];
        for direct in step.waits_for() {
            earlier[direct] = true;
            earlier.iter_mut().zip(&comes_after[direct]).for_each(|(known, indirect)| *known |= indirect);
        }
        comes_after.push(earlier);
    }
    for index in 0..steps.len() {
        let apart = |other: usize| {
            other == index
                || steps[other].invocation.is_none()
                || comes_after[index.max(other)][index.min(other)]
                || steps[index].excludes(&steps[other])
        };
        steps[index].alone = (0..steps.len()).all(apart);
    }
}
