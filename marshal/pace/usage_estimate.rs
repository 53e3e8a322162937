//! What a step asks of the queue, given its past runs.

use std::path::Path;

use uuid::Uuid;

use crate::history::past_runs;
use crate::model::{HistoryKey, MEMORY, MemoryDemand, UsageEstimate, WorkKind};
use crate::plan::Step;
use crate::process::Invocation;
use crate::queue::{Queue, Request};

pub(crate) fn subject(step: &Step) -> HistoryKey {
    let place = past_runs::subject_at(&std::env::current_dir().unwrap_or_default());
    // Nothing in it may differ between worktrees, or between the shim and a step.
    let command = |invocation: &Invocation| {
        let folder = invocation.folder().strip_prefix(&place.checkout).unwrap_or(invocation.folder());
        let program = Path::new(&invocation.program).file_name().unwrap_or_default();
        let words = [folder.as_os_str(), program].into_iter().chain(invocation.words().skip(1));
        let bytes: Vec<&[u8]> = words.map(|word| word.as_encoded_bytes()).collect();
        Uuid::new_v5(&Uuid::NAMESPACE_OID, &bytes.join(&0))
    };
    HistoryKey { command: step.invocation.as_ref().map(command), ..place }
}

pub(crate) fn request(queue: &Queue, step: &Step, subject: &HistoryKey) -> Request {
    let request = step.request();
    let Some(measured) = &step.measured else { return request };
    let kind = step.paced().map_or(WorkKind::Other, |paced| paced.kind);
    if kind == WorkKind::Cargo && !measured.needs_its_peak {
        return request.with_outlook(UsageEstimate { skips_turn: true, memory: None });
    }
    let past = past_runs::of_step(queue, &step.label, subject);
    let bytes = past.peak_bytes(subject);
    let declares_memory = !measured.needs_its_peak && step.needs.iter().any(|need| need.name() == MEMORY);
    let demand = (!declares_memory).then_some(MemoryDemand { bytes, capacity: measured.memory_capacity });
    let request = if measured.needs_its_peak { request.with_memory(bytes) } else { request };
    request.with_outlook(past.outlook(subject, kind, demand))
}
