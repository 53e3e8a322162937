//! Finds the runs that this process is nested in, which are called its ancestors.
//!
//! A holder names itself and its own ancestors to its command in an environment variable. Some tools, such
//! as turbo, filter the environment. If the variable is missing, this process walks up its parent processes
//! until it meets a holder's command or a holder's marshal.

use nix::unistd::Pid;

use super::request::inherited_ancestors;
use super::store::liveness::{self, Liveness};
use super::store::ticket_file::{self, TicketFile};
use super::{Error, Queue};
use crate::model::{Ticket, TicketId, TicketStage};
use crate::sys::lineage::{is_marshals, lineage};
use crate::sys::platform;

impl Queue {
    /// Returns the tickets of the live runs that this process is nested in.
    pub(crate) fn ancestors(&self) -> Result<Vec<Ticket>, Error> {
        self.holders_among(&self.ancestor_ids())
    }

    /// Returns the tickets of those `ids` that are live holders.
    pub(crate) fn holders_among(&self, ids: &[TicketId]) -> Result<Vec<Ticket>, Error> {
        let mut holders = if ids.is_empty() { Vec::new() } else { self.holders()? };
        holders.retain(|holder| ids.contains(&holder.id()));
        Ok(holders)
    }

    /// Returns the ids of this process's ancestors, nearest first. Some of those runs may have ended.
    pub(crate) fn ancestor_ids(&self) -> Vec<TicketId> {
        let inherited = inherited_ancestors();
        if inherited.is_empty() { self.ancestors_from_process_tree().unwrap_or_default() } else { inherited }
    }

    /// Finds the nearest holder among this process and its parents, and returns its id followed by those of
    /// its own ancestors.
    pub(super) fn ancestors_from_process_tree(&self) -> Option<Vec<TicketId>> {
        let folder = self.folder();
        let held = ticket_file::list(folder, TicketStage::Held).ok()?.tickets;
        if held.is_empty() {
            return None;
        }
        let command = |file: &TicketFile| liveness::command_pid(folder, file.name.id).ok()?;
        let commands: Vec<_> = held.iter().filter_map(|file| Some((command(file)?, file))).collect();
        let holder_of_command = |pid: Pid| {
            let (_, file) = commands.iter().find(|(command, _)| *command == pid.as_raw())?;
            let Liveness::Live(live) = liveness::probe(folder, file).ok()? else { return None };
            Some((file.name.id, live.read().map(|ticket| ticket.shape.ancestors).unwrap_or_default()))
        };
        let (nearest, further) =
            lineage().find_map(|pid| holder_of_command(pid).or_else(|| self.sole_holder_of_marshal(pid)))?;
        Some(std::iter::once(nearest).chain(further).collect())
    }

    /// Returns the holder whose marshal is the process `pid`, with its ancestors, if that marshal has
    /// exactly one. This finds a run whose command has closed its lock, and a run that has adopted an
    /// orphan.
    fn sole_holder_of_marshal(&self, pid: Pid) -> Option<(TicketId, Vec<TicketId>)> {
        let executable = platform::executable(pid)?;
        if pid == Pid::this() || !is_marshals(&executable) {
            return None;
        }
        let mut holders = self.holders().ok()?;
        holders.retain(|holder| {
            holder.owner.process() == (platform::pid_namespace(), pid.as_raw().cast_unsigned())
        });
        let [only] = <[Ticket; 1]>::try_from(holders).ok()?;
        Some((only.id(), only.shape.ancestors))
    }
}
