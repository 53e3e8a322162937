//! What a warm start is given, what it has found, and what it has to say.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::own_folder::{BuildClaim, Holdings, OwnFolder};
use super::sibling::{Sibling, WantedUnits};
use crate::model::{Ticket, TicketId};
use crate::plan::WarmStart;
use crate::queue::Queue;

#[derive(Serialize, Deserialize)]
pub(crate) struct WarmTerms {
    pub(crate) planned: WarmStart,
    pub(crate) is_quiet: bool,
}

pub(crate) enum WarmNews<'a> {
    /// What cargo said in the trial, or would say now.
    OfCargo {
        verb: &'a str,
        rest: &'a str,
    },
    Took {
        crates: usize,
        bytes: u64,
        from: &'a Path,
        baked: &'a BTreeSet<String>,
    },
    DiskIsShort {
        needed: u64,
        free: u64,
        from: &'a Path,
    },
}

pub(super) struct WarmUp<'a> {
    pub(super) cpus: u32,
    pub(super) queue: &'a Queue,
    pub(super) folder: OwnFolder<'a>,
    /// Those that this process is inside, nearest first.
    pub(super) runs: Vec<TicketId>,
    /// That of the nearest, whose limits hold for the warm start too.
    pub(super) ticket: Option<Ticket>,
    pub(super) wanted: WantedUnits,
    pub(super) holdings: Holdings,
    pub(super) siblings: Vec<Sibling>,
}

impl WarmUp<'_> {
    pub(super) fn refresh(&mut self) {
        self.siblings.iter_mut().for_each(|sibling| sibling.refresh(&self.wanted, self.folder.build));
    }

    /// Shows siblings what is about to be compiled here.
    pub(super) fn claim(&self) -> io::Result<()> {
        let units = self.wanted.units.iter().map(|id| id.hash.clone()).collect();
        self.folder.claim(&BuildClaim {
            run: self.runs.first().copied(),
            units,
            wrapper: self.wanted.wrapper,
        })
    }
}
