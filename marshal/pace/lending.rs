//! Lending spare CPUs to steps, through a jobserver each.
//!
//! Each borrower holds a permit lane whose note says what it has been lent. The kernel frees the
//! lane when the borrower dies, and its pipe dies with it, so no crash can lose a CPU.

use std::process::Command;
use std::time::Duration;

use super::jobserver::{self, TokenPipe};
use super::usage_monitor::UsageMonitor;
use crate::model::{Loan, Moment, PacedLoan, RunUsage};
use crate::plan::Step;
use crate::policy::{self, Borrowing, Heartbeat, LoanChange};
use crate::process::Invocation;
use crate::queue::Queue;
use crate::queue::live_registry::{LiveRegistry, OwnEntry};
use crate::sys::StateFolder;
use crate::sys::lock::Lock;
use crate::sys::record::Record;

const FOLDER: &str = "cpus";
const TICK: Duration = Duration::from_millis(50);
/// A step that is held back has no use for a token, and its ticks would cost the run that it yields to.
const HELD_BACK_TICK: Duration = Duration::from_millis(500);
/// After giving CPUs back, a step does not ask again for this long.
const COOL_DOWN: Duration = Duration::from_millis(250);
/// Past this the holder is stopped or starved. Lending a CPU twice for a tick beats lending none.
const LOCK_TIMEOUT: Duration = Duration::from_millis(5);

impl Record for Loan {
    const VERSION: u64 = 1;
}

pub(crate) struct Borrower {
    folder: StateFolder,
    cpus: u32,
    pipe: TokenPipe,
    note: OwnEntry<Loan>,
    /// Lanes bound only the jobs of cargo, and not those of make.
    is_cargo: bool,
    loan: Loan,
    unused_before: u32,
    asks_from: Moment,
    next_tick: Moment,
}

/// Every borrower, oldest first.
pub(crate) fn loans(queue: &Queue) -> Vec<Loan> {
    read_loans(queue.folder())
}

impl Borrower {
    /// None if the step borrows nothing. It then runs as it would without marshal.
    pub(crate) fn join(
        queue: &Queue,
        step: &Step,
        invocation: &Invocation,
        gauge: &UsageMonitor,
        command: &mut Command,
    ) -> Option<Self> {
        let wanted = step.jobserver.filter(|_| !jobserver::is_inherited(invocation))?;
        let folder = queue.folder().clone();
        let (now, ticket) = (Moment::now(), gauge.usage.ticket);
        let loan = Loan {
            ticket,
            label: step.label.chars().take(200).collect(),
            lent: 0,
            since: now,
            heartbeat: now,
            wants_more: true,
            paced: None,
        };
        let note = board(&folder).post(&loan)?;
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
            note,
            is_cargo: !wanted.for_make,
            loan,
            unused_before: 0,
            asks_from: now,
            next_tick: now,
        };
        borrower.balance(gauge);
        Some(borrower)
    }

    pub(crate) fn wake_at(&self) -> Moment {
        self.next_tick
    }

    /// Gives back what lies unused and is needed elsewhere, and takes what is free.
    pub(crate) fn balance(&mut self, gauge: &UsageMonitor) {
        let now = Moment::now();
        if now < self.next_tick {
            return;
        }
        self.next_tick = now + if gauge.yields_to.is_some() { HELD_BACK_TICK } else { TICK };
        let _lock = Lock::take(&self.folder, &format!("{FOLDER}/lock"), LOCK_TIMEOUT);
        let mut others = read_loans(&self.folder);
        others.retain(|other| other.ticket != self.loan.ticket);
        let (unused, before) = (self.pipe.unused(), self.loan.clone());
        let RunUsage { pacing, tree, .. } = &gauge.usage;
        self.loan.paced = pacing.filter(|_| self.is_cargo).map(|pacing| PacedLoan {
            seniority: pacing.seniority,
            is_early: gauge.is_early,
            in_use: if tree.is_busy { (1 + before.lent).saturating_sub(unused) } else { 0 },
        });
        let change = policy::rebalance(Borrowing {
            now,
            cpus: self.cpus,
            own: &self.loan,
            others: &others,
            unused,
            unused_before: std::mem::replace(&mut self.unused_before, unused),
            asks_from: self.asks_from,
        });

        self.loan.wants_more = unused == 0 && matches!(change, LoanChange::Take(_));
        match change {
            LoanChange::GiveBack(tokens) => {
                self.loan.lent = self.loan.lent.saturating_sub(self.pipe.take(tokens));
                self.asks_from = now + COOL_DOWN;
            }
            LoanChange::Take(tokens @ 1..) => self.loan.lent += self.pipe.put(tokens),
            LoanChange::Take(0) | LoanChange::Keep => {}
        }
        if self.loan != before || now >= Heartbeat::BORROWER.next_after(self.loan.heartbeat) {
            self.loan.heartbeat = now;
            self.note.rewrite(&self.loan);
        }
    }

    /// Stops counting the step, and leaves it the tokens that it would have had without marshal.
    pub(crate) fn stop_borrowing(self) {
        self.pipe.put(self.cpus.saturating_sub(1 + self.loan.lent));
    }
}

fn board(folder: &StateFolder) -> LiveRegistry<Loan> {
    LiveRegistry::new(folder, FOLDER, "borrowers")
}

fn read_loans(folder: &StateFolder) -> Vec<Loan> {
    let mut loans = board(folder).records();
    loans.sort_by_key(|loan| loan.since);
    loans
}
