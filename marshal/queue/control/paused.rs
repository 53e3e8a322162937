//! Tells which runs are paused.

use crate::model::{RunKey, Ticket, WaitReason};
use crate::queue::Queue;
use crate::queue::live_registry::LiveRegistry;

impl Queue {
    pub(crate) fn paused_runs(&self) -> Vec<RunKey> {
        LiveRegistry::paused_runs(self.folder()).records().into_iter().map(|paused| paused.run).collect()
    }

    /// Returns the holders of the paused runs.
    pub(crate) fn paused_holders(&self) -> Vec<Ticket> {
        let paused = self.paused_runs();
        let mut holders = if paused.is_empty() { Vec::new() } else { self.holders().unwrap_or_default() };
        holders.retain(|holder| paused.contains(&holder.run_key()));
        holders
    }

    /// Marks the paused runs among those that `reason` names, so that nobody waits for one without knowing.
    pub(crate) fn mark_paused(&self, reason: &mut WaitReason) {
        reason.mark_paused(&self.paused_runs());
    }
}
