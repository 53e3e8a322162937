//! Pausing a run, for `cargo marshal pause`.
//!
//! Only the commands are stopped. Marshal itself keeps running, so its shell sees no change, its leases are renewed,
//! and it still answers a cancel. Its waiting steps let others pass, and no step starts.

use super::context::RunContext;
use super::event::Event;
use super::step::StepRun;
use crate::model::{PausedRun, RunKey, run_id};
use crate::queue::live_registry::LiveRegistry;
use crate::sys::platform;
use crate::sys::wake_pipe::PauseRequest;

/// Carries out the run's latest request to pause or resume, if it has one.
pub(super) fn apply_request(run: &mut RunContext, steps: &mut [StepRun]) {
    match run.pause_request.take() {
        Some(PauseRequest::Pause) => pause(run, steps),
        Some(PauseRequest::Resume) => resume(run, steps),
        None => {}
    }
}

/// Stops the commands of a paused run again, since `fg` and `bg` continue its whole process group.
pub(super) fn restore(run: &mut RunContext, steps: &mut [StepRun]) {
    stop_commands(run, steps);
    announce(run, steps);
}

fn pause(run: &mut RunContext, steps: &mut [StepRun]) {
    if run.paused.is_some() {
        return;
    }
    stop_commands(run, steps);
    // The entry comes last, since `cargo marshal pause` returns when it sees it.
    let key = RunKey::new(run.kind.job().map(|job| job.id), platform::pid_namespace(), std::process::id());
    run.paused = LiveRegistry::paused_runs(run.queue.folder()).publish(&PausedRun { run: key });
    if run.paused.is_none() {
        tracing::debug!("the run is not paused, because nobody could see that it is");
        return resume(run, steps);
    }
    tracing::debug!("the run is paused");
    announce(run, steps);
}

fn stop_commands(run: &RunContext, steps: &mut [StepRun]) {
    for command in steps.iter_mut().filter_map(|step| step.stage.command()) {
        command.pause(run.queue);
    }
}

fn announce(run: &mut RunContext, steps: &mut [StepRun]) {
    let ticket = steps.iter_mut().find_map(StepRun::ticket_id).map(String::from).unwrap_or_default();
    run.observer.notify(Event::Paused { run: &run_id(run.kind.job().map(|job| job.id), &ticket) });
}

fn resume(run: &mut RunContext, steps: &mut [StepRun]) {
    // The observer hears first, so that its line comes before the commands' next output.
    if run.paused.is_some() {
        tracing::debug!("the run is resumed");
        run.observer.notify(Event::Resumed);
    }
    for command in steps.iter_mut().filter_map(|step| step.stage.command()) {
        command.resume();
    }
    run.paused = None;
}
