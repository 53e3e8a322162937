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

fn pause(run: &mut RunContext, steps: &mut [StepRun]) {
    for command in steps.iter_mut().filter_map(|step| step.stage.command()) {
        command.pause(run.queue);
    }
    let job = run.kind.job().map(|job| job.id);
    if run.paused.is_none() {
        // The entry comes last, since `cargo marshal pause` returns when it sees it.
        let process = RunKey::Process { pid_namespace: platform::pid_namespace(), pid: std::process::id() };
        let entry = PausedRun { run: job.map_or(process, RunKey::Job) };
        run.paused = LiveRegistry::paused_runs(run.queue.folder()).publish(&entry);
    }
    if run.paused.is_none() {
        tracing::debug!("the run is not paused, because nobody could see that it is");
        return resume(run, steps);
    }
    tracing::debug!("the run is paused");
    let ticket = steps.iter_mut().find_map(StepRun::ticket_id).map(String::from).unwrap_or_default();
    run.observer.notify(Event::Paused { run: &run_id(job, &ticket) });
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
