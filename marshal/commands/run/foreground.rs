//! Runs a plan in this process, as a plain `run` and a shim do.

use crate::exec::{Finished, runner};
use crate::jobs::prune;
use crate::model::Result;
use crate::plan::Plan;
use crate::queue::Queue;
use crate::ui::RunView;

/// Runs the plan to its end, and then has old jobs and history pruned if that is due.
pub(crate) fn run_in_foreground(plan: &Plan, view: &mut RunView) -> Result<Finished> {
    let queue = Queue::open()?;
    let finished = runner::run(&queue, plan, view, None)?;
    prune::start_if_due(&queue);
    Ok(finished)
}
