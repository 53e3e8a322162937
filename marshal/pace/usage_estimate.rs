//! Makes estimates from a step's past runs, for its request to the queue and while it runs.

use std::cell::OnceCell;
use std::path::Path;
use std::time::Duration;

use uuid::Uuid;

use crate::history::past_runs;
use crate::model::{HistoryKey, MEMORY, MemoryDemand, WorkKind};
use crate::plan::Step;
use crate::policy::RunHistory;
use crate::process::Invocation;
use crate::queue::{Queue, Request};

/// The past runs that a step is compared with.
pub(crate) struct StepHistory {
    queue: Queue,
    label: String,
    pub(crate) key: HistoryKey,
    /// The runs are read when they are first needed.
    runs: OnceCell<RunHistory>,
}

impl StepHistory {
    pub(crate) fn new(queue: &Queue, step: &Step) -> Self {
        // A plain build needs no past runs. Its size comes from its crates, and each compiler waits for memory.
        let is_plain_build = step.paced().is_some_and(|paced| paced.kind == WorkKind::Cargo)
            && step.measured.as_ref().is_some_and(|measured| !measured.needs_its_peak);
        let runs = if is_plain_build { RunHistory::default().into() } else { OnceCell::new() };
        Self { queue: queue.clone(), label: step.label.clone(), key: history_key(step), runs }
    }

    /// Returns the step's request, with the memory and the size that its past runs suggest.
    pub(crate) fn request(&self, step: &Step) -> Request {
        let request = step.request();
        let Some(measured) = &step.measured else { return request };
        let bytes = self.runs().peak_bytes(&self.key);
        let declares_memory = !measured.needs_its_peak && step.needs.iter().any(|need| need.name() == MEMORY);
        let demand = if declares_memory {
            None
        } else {
            Some(MemoryDemand { bytes, capacity: measured.memory_capacity })
        };
        let request = if measured.needs_its_peak { request.with_memory(bytes) } else { request };
        let paced = step.paced().map(|paced| (paced.kind, paced.cpus));
        request.with_usage_estimate(self.runs().usage_estimate(&self.key, paced, demand))
    }

    /// Returns the CPU time that the step has left once it has compiled, of which it has used `so_far`.
    pub(super) fn late_cpu_left(&self, so_far: Duration) -> Option<Duration> {
        self.runs().late_cpu_left(&self.key, so_far)
    }

    fn runs(&self) -> &RunHistory {
        self.runs.get_or_init(|| past_runs::of_step(&self.queue, &self.label, &self.key))
    }
}

/// Returns the key under which the step's runs are kept in the run history.
fn history_key(step: &Step) -> HistoryKey {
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
