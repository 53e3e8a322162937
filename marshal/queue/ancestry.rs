//! The runs that this process is inside.

use nix::unistd::Pid;

use super::liveness::{self, Found};
use super::request::inherited_ancestors;
use super::ticket_file::{self, TicketFile};
use super::{Error, Queue};
use crate::model::{Stage, Ticket, TicketId};
use crate::sys::lineage::{is_marshals, lineage};
use crate::sys::platform;

impl Queue {
    /// The live runs that this process is inside.
    pub(crate) fn ancestors(&self) -> Result<Vec<Ticket>, Error> {
        self.holders_among(&self.ancestor_ids())
    }

    pub(crate) fn holders_among(&self, ids: &[TicketId]) -> Result<Vec<Ticket>, Error> {
        let mut holders = if ids.is_empty() { Vec::new() } else { self.holders()? };
        holders.retain(|holder| ids.contains(&holder.id()));
        Ok(holders)
    }

    /// Nearest first. Some may have ended.
    pub(crate) fn ancestor_ids(&self) -> Vec<TicketId> {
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
        held.first()?;
        let command = |file: &TicketFile| liveness::command_pid(folder, file.name.id).ok()?;
        let commands: Vec<_> = held.iter().filter_map(|file| Some((command(file)?, file))).collect();
        let commanded_by = |pid: Pid| {
            let (_, file) = commands.iter().find(|(command, _)| *command == pid.as_raw())?;
            let Found::Live(live) = liveness::probe(folder, file).ok()? else { return None };
            Some((file.name.id, live.read().map(|ticket| ticket.shape.ancestors).unwrap_or_default()))
        };
        let (nearest, further) = lineage().find_map(|pid| commanded_by(pid).or_else(|| self.run_by(pid)))?;
        Some(std::iter::once(nearest).chain(further).collect())
    }

    /// The one holder of a marshal above this process, and its ancestors. This finds a run whose command
    /// has closed its lock, and the run that has adopted an orphan.
    fn run_by(&self, pid: Pid) -> Option<(TicketId, Vec<TicketId>)> {
        platform::executable(pid).filter(|file| pid != Pid::this() && is_marshals(file))?;
        let mut holders = self.holders().ok()?;
        holders.retain(|holder| {
            holder.owner.process() == (platform::pid_namespace(), pid.as_raw().cast_unsigned())
        });
        let [only] = <[Ticket; 1]>::try_from(holders).ok()?;
        Some((only.id(), only.shape.ancestors))
    }
}
