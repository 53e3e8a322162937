//! Decides how many spare CPUs to lend to a step, in the form of jobserver tokens.
//!
//! Each such step counts as using one CPU, and has a token pipe of its own. It calls `rebalance` on a
//! timer. Spare CPUs go to the oldest step that has used all its tokens, and tokens that lie unused go back
//! when another step wants them.

use super::ranking::Standing;
use crate::model::{Loan, Moment};
use crate::policy::Heartbeat;

/// What one borrowing step knows when it rebalances its loan.
#[derive(Clone, Copy)]
pub(crate) struct Borrowing<'a> {
    pub(crate) now: Moment,
    pub(crate) cpus: u32,
    pub(crate) own: &'a Loan,
    pub(crate) others: &'a [Loan],
    /// The step's place among the paced runs.
    pub(crate) standing: &'a Standing,
    /// How many tokens lie in the step's pipe now.
    pub(crate) unused: u32,
    /// How many lay there when it last rebalanced.
    pub(crate) unused_before: u32,
    /// The step asks for no CPUs before this moment, because it has just given some back.
    pub(crate) asks_from: Moment,
}

/// What a step must do with its loan.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum LoanChange {
    /// Return this many unused tokens, which other steps need.
    GiveBack(u32),
    /// Add this many tokens. With 0, the step wants more but none are available to it.
    Take(u32),
    /// Change nothing, and ask for nothing.
    Keep,
}

/// Decides how the loan of one step changes.
pub(crate) fn rebalance(borrowing: Borrowing) -> LoanChange {
    let Borrowing { now, cpus, own, unused, .. } = borrowing;
    // A suspended step uses and wants nothing.
    let is_running = |loan: &&Loan| !Heartbeat::BORROWER.has_stopped(now.since(loan.heartbeat));
    let others: Vec<&Loan> = borrowing.others.iter().filter(is_running).collect();
    if own.paced.is_some() {
        return rebalance_paced(borrowing, &others);
    }
    let in_use = others.iter().fold(cpus_in_use(own), |sum, loan| sum.saturating_add(cpus_in_use(loan)));
    let free = cpus.saturating_sub(in_use);

    let is_wanted_elsewhere = free == 0 && others.iter().any(|other| other.wants_more);
    // Only tokens that have lain unused twice in a row are spare, since a build often pauses briefly.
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

/// Decides for a cargo whose compilers are paced.
///
/// Compiler permits already bound its CPU use, so it need leave no CPU to a run that is behind it. It does need
/// tokens of its own, or it would have no compiler waiting when a permit became free.
fn rebalance_paced(borrowing: Borrowing, others: &[&Loan]) -> LoanChange {
    let Standing { behind, share } = borrowing.standing;
    let ahead = others.iter().filter(|other| !behind.contains(&other.ticket));
    let available =
        ahead.fold(borrowing.cpus, |left, other| left.saturating_sub(cpus_in_use(other))).max(*share);
    // The step's first CPU needs no token.
    let due = available.saturating_sub(1);
    let spare = borrowing.own.lent.saturating_sub(due).min(borrowing.unused);
    if spare > 0 {
        LoanChange::GiveBack(spare)
    } else {
        LoanChange::Take(due.saturating_sub(borrowing.own.lent))
    }
}

fn cpus_in_use(loan: &Loan) -> u32 {
    loan.paced.map_or(loan.lent.saturating_add(1), |paced| paced.in_use)
}
