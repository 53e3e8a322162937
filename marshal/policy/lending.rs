//! Who gets the spare CPUs: the oldest step that can use more.

use super::{Heartbeat, head_start};
use crate::model::{Loan, Moment, PacedLoan};

/// One borrower's view of the machine.
#[derive(Clone, Copy)]
pub(crate) struct Borrowing<'a> {
    pub(crate) now: Moment,
    pub(crate) cpus: u32,
    pub(crate) own: &'a Loan,
    pub(crate) others: &'a [Loan],
    /// The tokens that lie in its pipe now, and that lay there when it last looked.
    pub(crate) unused: u32,
    pub(crate) unused_before: u32,
    /// Having given CPUs back, it asks for none until then.
    pub(crate) asks_from: Moment,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum LoanChange {
    /// It has tokens that lie unused, and that others need.
    GiveBack(u32),
    /// It uses all that it has, and may take this many more.
    Take(u32),
    Keep,
}

pub(crate) fn rebalance(borrowing: Borrowing) -> LoanChange {
    let Borrowing { now, cpus, own, unused, .. } = borrowing;
    // A suspended step uses and wants nothing.
    let is_running = |loan: &&Loan| !Heartbeat::BORROWER.has_stopped(now.since(loan.heartbeat));
    let others: Vec<&Loan> = borrowing.others.iter().filter(is_running).collect();
    if let Some(paced) = own.paced {
        return rebalance_paced(borrowing, paced, &others);
    }
    let in_use = others.iter().fold(cpus_of(own), |sum, loan| sum.saturating_add(cpus_of(loan)));
    let free = cpus.saturating_sub(in_use);

    let is_wanted_elsewhere = free == 0 && others.iter().any(|other| other.wants_more);
    let spare = if is_wanted_elsewhere { borrowing.unused_before } else { 0 };
    let to_give_back = in_use.saturating_sub(cpus).max(spare).min(unused);
    if to_give_back > 0 {
        LoanChange::GiveBack(to_give_back)
    } else if unused > 0 || now < borrowing.asks_from {
        LoanChange::Keep
    } else if others.iter().any(|other| other.wants_more && other.since < own.since) {
        LoanChange::Take(0)
    } else {
        LoanChange::Take(free)
    }
}

/// Lanes bound its compilers, so it need leave no CPU to a younger paced run. Without tokens of its
/// own it would have no compiler waiting when a lane came free.
fn rebalance_paced(borrowing: Borrowing, own: PacedLoan, others: &[&Loan]) -> LoanChange {
    let is_ahead = |paced: PacedLoan| head_start(paced.seniority) < head_start(own.seniority);
    let ahead = others.iter().filter(|other| !own.is_early && other.paced.is_none_or(is_ahead));
    let due = ahead.fold(borrowing.cpus, |left, other| left.saturating_sub(cpus_of(other))).saturating_sub(1);
    match borrowing.own.lent.saturating_sub(due).min(borrowing.unused) {
        0 => LoanChange::Take(due.saturating_sub(borrowing.own.lent)),
        spare => LoanChange::GiveBack(spare),
    }
}

fn cpus_of(loan: &Loan) -> u32 {
    loan.paced.map_or(loan.lent.saturating_add(1), |paced| paced.in_use)
}
