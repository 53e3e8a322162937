//! Moves a run to the front. Another process only asks for that, and the run raises its own priority.

use crate::model::{Seniority, TicketId, TicketStage};
use crate::policy;
use crate::queue::live_registry::LiveRegistry;
use crate::queue::store::ticket_file;
use crate::queue::{Error, Queue};
use crate::sys::StateError;

impl Queue {
    /// Returns the priority that puts the run `id` ahead of every other waiter and paced run.
    pub(crate) fn front_priority(&self, id: TicketId, own: Seniority) -> Result<i32, StateError> {
        let others = self.seniorities()?.into_iter().filter(|(other, _)| *other != id);
        Ok(policy::front_priority(own, others.map(|(_, seniority)| seniority)))
    }

    /// Returns the run's seniority, or `None` if the run neither waits nor is paced.
    pub(crate) fn seniority_of(&self, id: TicketId) -> Result<Option<Seniority>, Error> {
        Ok(self.seniorities()?.into_iter().find(|(found, _)| *found == id).map(|(_, seniority)| seniority))
    }

    /// Returns the seniority of every run that competes with others: the waiters and the paced runs.
    fn seniorities(&self) -> Result<Vec<(TicketId, Seniority)>, StateError> {
        let waiters = ticket_file::list(self.folder(), TicketStage::Waiting)?.tickets;
        let runs = LiveRegistry::run_usage(self.folder()).records();
        let paced = runs.iter().filter_map(|run| Some((run.ticket, run.pacing?.seniority)));
        Ok(waiters.iter().map(|file| (file.name.id, file.name.seniority())).chain(paced).collect())
    }
}
