//! The runs that this process is inside.

use nix::unistd::Pid;

use super::liveness::{self, Found};
use super::request::inherited_ancestors;
use super::{Error, Queue, ticket_file};
use crate::model::{Stage, Ticket, TicketId};
use crate::sys::platform;

/// A reused pid could make a chain of parents a loop.
const MOST_GENERATIONS: usize = 256;

impl Queue {
    /// The live runs that this process is inside.
    pub(crate) fn ancestors(&self) -> Result<Vec<Ticket>, Error> {
        let ids = self.ancestor_ids();
        let mut holders = if ids.is_empty() { Vec::new() } else { self.holders()? };
        holders.retain(|holder| ids.contains(&holder.id()));
        Ok(holders)
    }

    /// Nearest first. Some may have ended.
    pub(super) fn ancestor_ids(&self) -> Vec<TicketId> {
        self.or_by_descent(inherited_ancestors())
    }

    /// A tool such as turbo filters the environment. With no ticket `named` there, the nearest run is
    /// the one whose command this process is, or descends from.
    pub(super) fn or_by_descent(&self, named: Vec<TicketId>) -> Vec<TicketId> {
        if named.is_empty() { self.by_descent().unwrap_or_default() } else { named }
    }

    fn by_descent(&self) -> Option<Vec<TicketId>> {
        let folder = self.folder();
        let held = ticket_file::list(folder, Stage::Held).ok()?.tickets;
        let command = |file: &ticket_file::TicketFile| liveness::command_pid(folder, file.name.id).ok()?;
        let commands: Vec<_> = held.iter().filter_map(|file| Some((command(file)?, file))).collect();
        commands.first()?;

        let parent = |&pid: &Pid| Some(platform::process(pid)?.parent).filter(|parent| parent.as_raw() > 0);
        let mut lineage = std::iter::successors(Some(Pid::this()), parent).take(MOST_GENERATIONS);
        let (_, nearest) =
            lineage.find_map(|pid| commands.iter().find(|(command, _)| *command == pid.as_raw()))?;
        let Found::Live(live) = liveness::probe(folder, nearest).ok()? else { return None };
        let further = live.read().map(|ticket| ticket.shape.ancestors).unwrap_or_default();
        Some(std::iter::once(nearest.name.id).chain(further).collect())
    }
}
