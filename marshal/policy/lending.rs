//! Who gets the spare CPUs: the oldest step that can use more.

use super::Heartbeat;
use crate::model::Loan;
use crate::sys::Moment;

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
    let cpus_of = |loan: &Loan| loan.lent.saturating_add(1);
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
