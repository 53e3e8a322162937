//! Adds estimates from a step's past runs to its request to the queue.

use std::path::Path;

use uuid::Uuid;

use crate::history::past_runs;
use crate::model::{HistoryKey, MEMORY, MemoryDemand, UsageEstimate, WorkKind};
use crate::plan::Step;
use crate::process::Invocation;
use crate::queue::{Queue, Request};

/// Returns the key under which the step's runs are kept in the run history.
pub(crate) fn history_key(step: &Step) -> HistoryKey {
    let place = past_runs::history_key_at(&std::env::current_dir().unwrap_or_default());
    // The hash must be the same in every worktree, and whether a shim or a step runs the command.
    let hash_command = |invocation: &Invocation| {
        let folder = invocation.folder().strip_prefix(&place.checkout).unwrap_or(invocation.folder());
        let program = Path::new(&invocation.program).file_name().unwrap_or_default();
        let words = [folder.as_os_str(), program].into_iter().chain(invocation.words().skip(1));
        let bytes: Vec<&[u8]> = words.map(|word| word.as_encoded_bytes()).collect();
        Uuid::new_v5(&Uuid::NAMESPACE_OID, &bytes.join(&0))
    };
    HistoryKey { command: step.invocation.as_ref().map(hash_command), ..place }
}

/// Returns the step's request, with the memory and the kind of work that its past runs suggest.
pub(crate) fn request(queue: &Queue, step: &Step, history_key: &HistoryKey) -> Request {
    let request = step.request();
    let Some(measured) = &step.measured else { return request };
    let kind = step.paced().map_or(WorkKind::Other, |paced| paced.kind);
    // A plain build needs no busy slot and no history, because each of its compilers waits for a permit.
    if kind == WorkKind::Cargo && !measured.needs_its_peak {
        return request.with_usage_estimate(UsageEstimate { skips_busy_slot: true, memory: None });
    }
    let past = past_runs::of_step(queue, &step.label, history_key);
    let bytes = past.peak_bytes(history_key);
    let declares_memory = !measured.needs_its_peak && step.needs.iter().any(|need| need.name() == MEMORY);
    let demand =
        if declares_memory { None } else { Some(MemoryDemand { bytes, capacity: measured.memory_capacity }) };
    let request = if measured.needs_its_peak { request.with_memory(bytes) } else { request };
    request.with_usage_estimate(past.usage_estimate(history_key, kind, demand))
}
