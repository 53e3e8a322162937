//! The values that an argument can be completed to. An error gives no candidates.

use clap_complete::CompletionCandidate;

use super::context::Context;
use crate::jobs::JobStore;
use crate::queue::Queue;

const MAX_JOBS: usize = 20;

pub(super) fn steps() -> Vec<CompletionCandidate> {
    let Ok(config) = Context::default().load_config() else { return Vec::new() };
    let Ok(steps) = config.steps() else { return Vec::new() };
    steps.iter().map(|step| candidate(step.name.clone(), step.description.clone())).collect()
}

pub(super) fn resources() -> Vec<CompletionCandidate> {
    let Ok(config) = Context::default().load_config() else { return Vec::new() };
    config.resources.into_iter().map(|resource| candidate(resource.name, None)).collect()
}

/// Returns the ids of the newest jobs, and the steps, since a step's name stands for its newest run.
pub(super) fn jobs() -> Vec<CompletionCandidate> {
    let Ok(queue) = Queue::open() else { return Vec::new() };
    let Ok((jobs, _)) = JobStore(&queue).newest(MAX_JOBS) else { return Vec::new() };
    let ids = jobs.into_iter().map(|job| candidate(job.id().to_string(), Some(job.description.label)));
    ids.chain(steps()).collect()
}

fn candidate(value: String, description: Option<String>) -> CompletionCandidate {
    CompletionCandidate::new(value).help(description.map(Into::into))
}
