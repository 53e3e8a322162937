//! Taking over and giving back the cargo target folders that a step shares with other checkouts.

use super::slot::Slot;
use crate::exec::context::RunContext;
use crate::model::{Problem, Result, TicketId};
use crate::plan::{Step, TargetUse};
use crate::sys::files::with_tilde;
use crate::worktrees::marker;

pub(super) fn take_over(step: &Step, ticket: TicketId, run: &mut RunContext) -> Result<()> {
    for target in &step.shared_targets {
        // A step that builds will replace what was removed, so it gets no warning.
        if let Some(other) = target.take_over(run.queue, ticket)?
            && step.target_use == TargetUse::RunsPrograms
        {
            let problem = Problem::new(format!(
                "what {} built into {} is removed, so it cannot be taken for this worktree's",
                with_tilde(other),
                with_tilde(target.folder())
            ));
            run.warn(&problem.help("if this step runs what was built, have it build that too"));
        }
    }
    Ok(())
}

/// Records the end of the step's builds, unless it no longer holds its folders. If that fails, the next run
/// only builds the crates again.
pub(super) fn give_back(step: &Step, slot: &Slot, run: &RunContext) {
    if slot.guard().is_some_and(|guard| !guard.ticket().has_built()) {
        for target in &step.shared_targets {
            let _ = target.give_back(run.queue);
            if let Some(worktree) = &run.plan.worktree {
                let _ = marker::write(target.folder(), worktree);
            }
        }
    }
}

/// Frees the folders of a step that has just started, if it only runs a program and may do so for ever.
pub(super) fn free_if_interactive(step: &Step, slot: &mut Slot, run: &mut RunContext) {
    if step.interactive && step.name.is_some() && step.target_use == TargetUse::RunsPrograms {
        free_early(step, slot, run);
    }
}

/// Frees the folders of a step that has built its program and may now run it for ever. One that may be
/// retried keeps them, since it may build again.
pub(super) fn free_early(step: &Step, slot: &mut Slot, run: &mut RunContext) {
    if step.shared_targets.is_empty() || step.retries > 0 {
        return;
    }
    give_back(step, slot, run);
    if let Err(problem) = slot.free_target_folders() {
        run.warn(&problem);
    }
}
