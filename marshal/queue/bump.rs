//! Moving a run to the front. Its owner does that, by raising its priority.

use super::live_registry::LiveRegistry;
use super::ticket_file::{self, bell_path};
use super::{Error, Queue};
use crate::model::{Seniority, Stage, TicketId};
use crate::policy;
use crate::sys::StateError;
use crate::sys::wake_pipe::{WakeMessage, WakePipe};

impl Queue {
    pub(crate) fn ask_to_bump(&self, id: TicketId) {
        WakePipe::ring(&bell_path(self.folder(), id), WakeMessage::Bump);
    }

    /// The priority that puts the run before every other waiter and paced run.
    pub(crate) fn front_priority(&self, id: TicketId, own: Seniority) -> Result<i32, StateError> {
        let others = self.in_contention()?.into_iter().filter(|(other, _)| *other != id);
        Ok(policy::front_priority(own, others.map(|(_, seniority)| seniority)))
    }

    /// None if the run neither waits nor is paced.
    pub(crate) fn seniority_of(&self, id: TicketId) -> Result<Option<Seniority>, Error> {
        Ok(self.in_contention()?.into_iter().find(|(found, _)| *found == id).map(|(_, seniority)| seniority))
    }

    fn in_contention(&self) -> Result<Vec<(TicketId, Seniority)>, StateError> {
        let line = ticket_file::list(self.folder(), Stage::Waiting)?.tickets;
        let runs = LiveRegistry::of_runs(self.folder()).records();
        let paced = runs.iter().filter_map(|run| Some((run.ticket, run.pacing?.seniority)));
        Ok(line.iter().map(|file| (file.name.id, file.name.seniority())).chain(paced).collect())
    }
}
