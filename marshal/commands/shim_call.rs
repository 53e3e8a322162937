//! What this binary does when it is started as a shim.

use std::ffi::OsString;
use std::process::Command;

use nix::sys::signal::Signal;

use super::run;
use crate::cache;
use crate::exec::RunKind;
use crate::exec::shim_process::{self, Forked, ShimOrder};
use crate::model::{Problem, Result, exit};
use crate::pace::wrapper_path;
use crate::plan::{CargoRun, Plan, WrapperSettings};
use crate::process::{channel, child, signals};
use crate::queue::Queue;
use crate::shim::link::ShimCall;
use crate::shim::{self, ShimDecision, ShimProgram};
use crate::sys::process_info::ANCESTORS_VARIABLE;
use crate::ui::{self, RunView, Shell, Verbosity};

/// Acts as the shim for `program`. If the command is not queued, or this machine's queue cannot be used,
/// this process becomes the real program.
pub(super) fn act_as(program: ShimProgram, args: &[OsString]) -> Result<u8> {
    let call = ShimCall::enter(program, args)?;
    let order = match shim::decide(program, &call.real, args) {
        Ok(ShimDecision::Queue(plan)) => Some(queue(program, &plan)),
        Ok(ShimDecision::Nested(warm_start, cargo)) => {
            let mut command = call.command(args);
            if let Some(settings) = warm_start.as_ref().and_then(|_| WrapperSettings::of(&cargo)) {
                wrapper_path::install(&settings, cargo.invocation(), &mut command);
            }
            cache::settings::pass_to(&mut command, warm_start.as_ref(), None);
            return Err(become_real_program(&call, command));
        }
        Ok(ShimDecision::PassThrough) => None,
        Ok(ShimDecision::Refuse(problem)) => return Err(problem),
        Err(problem) => {
            let unqueued = run_unqueued(program, problem);
            match shim::decide_without_config(program, &call.real, args) {
                Ok(ShimDecision::Queue(plan)) => Some(queue(program, &plan)),
                _ => Some(unqueued),
            }
        }
    };
    let command = match order {
        Some(ShimOrder::Become(command)) => command.into_command(),
        Some(ShimOrder::End { exit_code, signal }) => {
            if let Some(signal) = signal.and_then(|signal| Signal::try_from(signal).ok()) {
                signals::die_by(signal);
            }
            return Ok(exit_code);
        }
        Some(ShimOrder::RunUnqueued) => {
            shim::discard_shared_builds(&call.real, args)?;
            call.command(args)
        }
        None => call.command(args),
    };
    Err(become_real_program(&call, command))
}

/// Returns only if the program cannot be run.
fn become_real_program(call: &ShimCall, mut command: Command) -> Problem {
    Problem::cannot(
        "run",
        &call.real,
        child::become_program(&mut command, child::name_behind_shim(&call.real)),
    )
}

/// Carries out the plan, and returns what is left for the shim's process to do.
fn queue(program: ShimProgram, plan: &Plan) -> ShimOrder {
    let keeps_its_pid = plan.steps.iter().any(|step| step.cargo_run == Some(CargoRun::FreesItsNeeds));
    let result = if keeps_its_pid { run_beside_shim(program, plan) } else { run(plan, RunKind::Foreground) };
    result.unwrap_or_else(|problem| after_failure(program, plan, problem))
}

/// Has another process carry out the plan. That process never returns from this function.
fn run_beside_shim(program: ShimProgram, plan: &Plan) -> Result<ShimOrder> {
    let cannot_fork = |cause| Problem::new(format!("cannot wait in the queue: {cause}"));
    // The new process has no parent, and so cannot look for enclosing runs among its ancestors.
    let ancestors = Vec::from_iter(Queue::open()?.ancestor_ids().into_iter().map(String::from)).join(",");
    // SAFETY: a shim has started no other thread.
    let shim = match unsafe { shim_process::fork_runner() }.map_err(cannot_fork)? {
        Forked::Shim(order) => return Ok(order),
        Forked::Runner(shim) => shim,
    };
    // SAFETY: this is the only thread of a fresh fork.
    unsafe { std::env::set_var(ANCESTORS_VARIABLE, ancestors) };
    if let Ok(orders) = shim.orders() {
        let result = run(plan, RunKind::ForShim(Some(shim)));
        // A shim that has become cargo no longer listens.
        let _ =
            channel::send(orders, &result.unwrap_or_else(|problem| after_failure(program, plan, problem)));
    }
    std::process::exit(0)
}

/// Runs the queued command, and has the shim end as that did: with its exit code, or by the same signal.
fn run(plan: &Plan, kind: RunKind) -> Result<ShimOrder> {
    signals::survive_file_size_limit();
    let shell = Shell::default();
    let mut view = RunView::new(shell, plan, ui::choose_surface(shell), Verbosity::Shim);
    let finished = run::run_in_foreground(plan, &mut view, kind)?;
    if let Some(problem) = finished.reports.into_iter().find_map(|report| report.problem) {
        return Err(problem);
    }
    let signal = finished.signal.map(|signal| signal as i32).or(finished.ending.signal());
    Ok(ShimOrder::End { exit_code: finished.ending.exit_code, signal })
}

fn after_failure(program: ShimProgram, plan: &Plan, problem: Problem) -> ShimOrder {
    // Other machines rely on a team's resource being held, so the command must not run without it.
    if plan.server.is_some() {
        Shell::default().error(&problem);
        return ShimOrder::End { exit_code: exit::ERROR, signal: None };
    }
    run_unqueued(program, problem)
}

fn run_unqueued(program: ShimProgram, problem: Problem) -> ShimOrder {
    let message = format!("{} runs without waiting its turn: {}", program.name(), problem.message);
    Shell::default().warn(&Problem { message, ..problem });
    ShimOrder::RunUnqueued
}
