//! Checks that nothing else listens on a step's ports, just before its command starts.

use crate::exec::context::RunContext;
use crate::model::{Problem, Result, Ticket};
use crate::plan::Step;
use crate::worktrees::{Listener, Port};

/// A service must have its ports to itself. Any other step may be meant to talk to a server that an earlier one has
/// left running, as `docker compose up -d` does, so it fails only if the listener is known to be a stranger.
pub(super) fn check(step: &Step, ticket: &Ticket, run: &mut RunContext) -> Result<()> {
    let Some(worktree) = &run.plan.worktree else { return Ok(()) };
    for Port { resource, number } in &step.ports {
        let Some(listener) = Listener::on(*number, &worktree.name) else { continue };
        if step.is_clean_up() || is_borrowed(resource, ticket, run)? {
            continue;
        }
        let problem = Problem::new(format!(
            "port {number}, which is this worktree's for `{resource}`, is in use by {}",
            listener.describe()
        ));
        match listener {
            Listener::Own(_) if step.service.is_none() => {}
            Listener::Hidden if step.service.is_none() => run.warn(&problem),
            Listener::Own(_) => return Err(problem.help("end that process")),
            Listener::Stranger(_) | Listener::Hidden => {
                return Err(
                    problem.help(format!("end that program, or give `{resource}` a range without {number}"))
                );
            }
        }
    }
    Ok(())
}

/// Whether an enclosing run holds the port, and so is the one that may be listening.
fn is_borrowed(resource: &str, ticket: &Ticket, run: &RunContext) -> Result<bool> {
    let ancestors = run.queue.holders_among(&ticket.shape.ancestors)?;
    let mut needs = ticket.needs().iter().filter(|need| need.name() == resource);
    Ok(needs.any(|need| ancestors.iter().any(|outer| outer.need(&need.resource).is_some())))
}
