//! Lending spare CPUs to steps, through a jobserver each.
//!
//! Each borrower holds a permit lane whose note says what it has been lent. The kernel frees the
//! lane when the borrower dies, and its pipe dies with it, so no crash can lose a CPU.

use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::jobserver::{self, TokenPipe};
use crate::config::{Invocation, Step};
use crate::permit::{Lanes, Permit};
use crate::queue::clock::Moment;
use crate::queue::folder::Folder;
use crate::queue::{Queue, TicketId, stored};

const FOLDER: &str = "cpus";
const MOST_BORROWERS: u32 = 4096;
const TICK: Duration = Duration::from_millis(50);
/// After giving CPUs back, a step does not ask again for this long.
const COOL_DOWN: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_millis(500);
/// A borrower that has been silent for this long is suspended, and so uses and wants nothing.
const SUSPENDED_AFTER: Duration = Duration::from_secs(2);
/// Lending is skipped for a tick rather than waited for.
const LOCK_PATIENCE: Duration = Duration::from_millis(5);

/// A step that uses one CPU, and has been lent `lent` more.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Loan {
    pub(crate) ticket: TicketId,
    pub(crate) label: String,
    pub(crate) lent: u32,
    since: Moment,
    seen: Moment,
    /// None of its tokens lies unused, so it may be able to use more.
    wants_more: bool,
}

pub(super) struct Borrower {
    folder: Folder,
    cpus: u32,
    pipe: TokenPipe,
    permit: Permit,
    loan: Loan,
    unused_before: u32,
    content_until: Moment,
    next_tick: Moment,
}

/// Every borrower, oldest first.
pub(crate) fn loans(queue: &Queue) -> Vec<Loan> {
    read_loans(queue.folder())
}

impl Borrower {
    /// None if the step borrows nothing. It then runs as it would without marshal.
    pub(super) fn join(
        queue: &Queue,
        step: &Step,
        invocation: &Invocation,
        ticket: TicketId,
        command: &mut Command,
    ) -> Option<Self> {
        let wanted = step.jobserver.filter(|_| !jobserver::is_inherited(invocation))?;
        let folder = queue.folder().clone();
        let now = Moment::now();
        let loan = Loan {
            ticket,
            label: step.label.chars().take(200).collect(),
            lent: 0,
            since: now,
            seen: now,
            wants_more: true,
        };
        let permit = lanes(&folder).try_acquire(&note(&loan)).ok()?.ok()?;
        let pipe = TokenPipe::offer(
            &folder.join(format!("{FOLDER}/{ticket}")),
            command,
            invocation,
            wanted.for_make,
        )
        .ok()?;
        let mut borrower = Self {
            folder,
            cpus: wanted.cpus,
            pipe,
            permit,
            loan,
            unused_before: 0,
            content_until: now,
            next_tick: now,
        };
        borrower.balance();
        Some(borrower)
    }

    pub(super) fn wake_at(&self) -> Moment {
        self.next_tick
    }

    /// Gives back what lies unused and is needed elsewhere, and takes what is free.
    pub(super) fn balance(&mut self) {
        let now = Moment::now();
        if now < self.next_tick {
            return;
        }
        self.next_tick = now + TICK;
        let Ok(_lock) = self.folder.lock_file("cpus/lock", LOCK_PATIENCE) else { return };
        let before = self.loan.clone();
        let mut others = read_loans(&self.folder);
        others.retain(|other| other.ticket != self.loan.ticket && now.since(other.seen) < SUSPENDED_AFTER);
        let in_use = others
            .iter()
            .chain([&self.loan])
            .fold(0_u32, |sum, loan| sum.saturating_add(loan.lent).saturating_add(1));
        let free = self.cpus.saturating_sub(in_use);

        let unused = self.pipe.unused();
        let long_unused = unused.min(std::mem::replace(&mut self.unused_before, unused));
        let wanted_elsewhere = free == 0 && others.iter().any(|other| other.wants_more);
        let to_return =
            in_use.saturating_sub(self.cpus).max(if wanted_elsewhere { long_unused } else { 0 }).min(unused);
        if to_return > 0 {
            self.loan.lent = self.loan.lent.saturating_sub(self.pipe.take(to_return));
            self.content_until = now + COOL_DOWN;
        }

        self.loan.wants_more = unused == 0 && now >= self.content_until;
        let is_oldest_in_want = !others.iter().any(|other| other.wants_more && other.since < self.loan.since);
        if self.loan.wants_more && is_oldest_in_want && free > 0 {
            self.loan.lent += self.pipe.put(free);
        }
        if self.loan != before || now.since(self.loan.seen) >= HEARTBEAT {
            self.loan.seen = now;
            let _ = self.permit.set_note(&note(&self.loan));
        }
    }

    /// Stops counting the step, and leaves it the tokens that it would have had without marshal.
    pub(super) fn set_free(self) {
        self.pipe.put(self.cpus.saturating_sub(1 + self.loan.lent));
    }
}

fn lanes(folder: &Folder) -> Lanes {
    Lanes::new(folder.join(FOLDER), "borrowers", MOST_BORROWERS)
}

fn note(loan: &Loan) -> String {
    String::from_utf8_lossy(&stored::encode(loan).unwrap_or_default()).into_owned()
}

fn read_loans(folder: &Folder) -> Vec<Loan> {
    let holders = lanes(folder).holders().unwrap_or_default();
    let mut loans: Vec<Loan> = holders
        .iter()
        .filter_map(|holder| stored::decode(holder.note.as_bytes(), folder.path()).ok())
        .collect();
    loans.sort_by_key(|loan| loan.since);
    loans
}
