//! What a step asks of the queue, given its past runs.

use std::path::Path;

use uuid::Uuid;

use crate::model::{MEMORY, MemoryDemand, Outlook, Subject, WorkKind};
use crate::project::{Invocation, Step};
use crate::queue::{Queue, Request};
use crate::records::experience;

pub(crate) fn subject(step: &Step) -> Subject {
    let place = experience::subject_at(&std::env::current_dir().unwrap_or_default());
    // Nothing in it may differ between worktrees, or between the shim and a step.
    let command = |invocation: &Invocation| {
        let folder = invocation.folder().strip_prefix(&place.checkout).unwrap_or(invocation.folder());
        let program = Path::new(&invocation.program).file_name().unwrap_or_default();
        let words = [folder.as_os_str(), program].into_iter().chain(invocation.words().skip(1));
        let bytes: Vec<&[u8]> = words.map(|word| word.as_encoded_bytes()).collect();
        Uuid::new_v5(&Uuid::NAMESPACE_OID, &bytes.join(&0))
    };
    Subject { command: step.invocation.as_ref().map(command), ..place }
}

pub(crate) fn request(queue: &Queue, step: &Step, subject: &Subject) -> Request {
    let request = step.request();
    let Some(measured) = &step.measured else { return request };
    let kind = step.paced().map_or(WorkKind::Other, |paced| paced.kind);
    if kind == WorkKind::Cargo && !measured.needs_its_peak {
        return request.with_outlook(Outlook { skips_turn: true, memory: None });
    }
    let past = experience::of_step(queue, &step.label, subject);
    let bytes = past.peak_bytes(subject);
    let declares_memory = !measured.needs_its_peak && step.needs.iter().any(|need| need.name() == MEMORY);
    let demand = (!declares_memory).then_some(MemoryDemand { bytes, capacity: measured.memory_capacity });
    let request = if measured.needs_its_peak { request.with_memory(bytes) } else { request };
    request.with_outlook(past.outlook(subject, kind, demand))
}
