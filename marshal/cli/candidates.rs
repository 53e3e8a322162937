//! What an argument can be completed to. An error gives no candidates.

use clap_complete::CompletionCandidate;

use crate::ops::{self, Caller};

pub(super) fn steps() -> Vec<CompletionCandidate> {
    let Ok(reply) = ops::project::list(&Caller::default()) else { return Vec::new() };
    reply.steps.into_iter().map(|step| candidate(step.name, step.description)).collect()
}

pub(super) fn resources() -> Vec<CompletionCandidate> {
    let Ok(config) = Caller::default().config() else { return Vec::new() };
    config.resources.into_iter().map(|resource| candidate(resource.name, None)).collect()
}

pub(super) fn jobs() -> Vec<CompletionCandidate> {
    let Ok(reply) = ops::jobs::jobs(&Caller::default(), 20) else { return Vec::new() };
    reply.jobs.into_iter().map(|job| candidate(job.id.to_string(), Some(job.label))).chain(steps()).collect()
}

fn candidate(value: String, meaning: Option<String>) -> CompletionCandidate {
    CompletionCandidate::new(value).help(meaning.map(Into::into))
}
