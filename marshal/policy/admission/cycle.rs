//! Detects deadlocks, so that a wait which could never end is refused at once.
//!
//! A holder that has started a nested run cannot end until that run has. If the nested run needs what a
//! second holder has, and the second holder's nested run needs what the first has, all four wait for ever.
//!
//! The search assumes the best. Any holder that is not waiting for a waiter will end, so it is removed. Any
//! waiter that then fits will run and end, so it is removed too, which may let more holders end. If this
//! stops making progress while the waiter in question still does not fit, that waiter is deadlocked. Only
//! units are considered, since gates and budgets change with time.

use std::collections::BTreeSet;

use super::decision::QueueDecision;
use super::reservations::Reservations;
use super::{Snapshot, checks};
use crate::model::{Clocks, Need, Party, Shape, Ticket, TicketId, WaitReason};

/// A waiter, with the holders that cannot end before it has.
#[derive(Clone)]
struct AwaitedWaiter<'a> {
    shape: &'a Shape,
    /// The runs that wait for it, directly or through others, nearest first.
    awaited_by: Vec<TicketId>,
}

/// A need that can never be met, and the oldest holder in its way.
struct Deadlock<'a> {
    need: &'a Need,
    holder: Option<Party>,
}

/// Returns the deadlock that `ticket` is in, if it is a nested run or a job that a run waits for.
///
/// What this machine's runs hold and need of the team's resources is counted too.
pub(super) fn through_nesting(ticket: &Ticket, decision: &QueueDecision) -> Option<WaitReason> {
    let Snapshot { waiters: line, holders, now, .. } = decision.snapshot;
    if !ticket.name.has_ancestors {
        return None;
    }
    let ticket = ticket.with_team_needs();
    let holders: Vec<Ticket> = holders.iter().map(Ticket::with_team_needs).collect();
    let asker = AwaitedWaiter::new(&ticket.shape, &holders);

    // One ticket can stand for all of its shape, unless it has team needs, which the shape leaves out.
    let mut seen_shapes = BTreeSet::new();
    let mut distinct = Vec::new();
    for other in line.iter().filter(|waiter| waiter.name.has_ancestors).filter_map(|waiter| waiter.ticket()) {
        if seen_shapes.insert(other.name.shape) || !other.owner.team_needs.is_empty() {
            distinct.push(other.with_team_needs());
        }
    }
    let waiters = distinct.iter().map(|other| AwaitedWaiter::new(&other.shape, &holders)).collect();
    let Deadlock { need, holder } = find_deadlock(&asker, waiters, &holders, *now)?;

    let as_party = |id: &TicketId| {
        let ancestor = holders.iter().find(|holder| holder.id() == *id)?;
        Some(ancestor.party(Some(&ancestor.needs().first()?.resource), *now))
    };
    let inside = asker.awaited_by.iter().find_map(as_party)?;
    Some(WaitReason::Cycle { resource: need.name().to_owned(), by: holder.unwrap_or(inside.clone()), inside })
}

/// Returns the deadlock that the holders `callers` would be in if they waited for a job with `needs`.
///
/// A job borrows nothing from its callers. It cannot count on spare units either: their holders may be
/// waiting for jobs too, and a plain `wait` does not show in the queue. So the job is checked as if it
/// needed sole use of each limited resource that a caller holds.
pub(crate) fn deadlock_through_job(needs: &[&Need], callers: &[Ticket], now: Clocks) -> Option<WaitReason> {
    let callers: Vec<Ticket> = callers.iter().map(Ticket::with_team_needs).collect();
    callers.iter().find_map(|caller| {
        let is_contested = |held: &&Need| {
            let mut wanted = needs.iter().filter(|need| need.resource == held.resource);
            wanted.any(|need| need.limits.is_counted() || held.limits.is_counted())
        };
        let for_sole_use = caller.needs().iter().filter(is_contested).map(|held| held.clone().exclusive());
        let shape = Shape {
            needs: for_sole_use.collect(),
            ancestors: Vec::new(),
            awaited_by: vec![caller.id()],
            usage_estimate: None,
        };
        let job = AwaitedWaiter::new(&shape, &[]);
        let Deadlock { need, holder } = find_deadlock(&job, vec![job.clone()], &callers, now)?;
        holder.map(|by| WaitReason::Cycle { resource: need.name().to_owned(), inside: by.clone(), by })
    })
}

impl<'a> AwaitedWaiter<'a> {
    /// Follows the waits outward from `shape`. For example, a run that waits for an ancestor's job waits
    /// for this waiter as well.
    fn new(shape: &'a Shape, holders: &[Ticket]) -> Self {
        let mut awaited_by: Vec<TicketId> = shape.awaiting_runs().collect();
        let mut next = 0;
        while let Some(&id) = awaited_by.get(next) {
            let further = holders
                .iter()
                .filter(|holder| holder.id() == id)
                .flat_map(|holder| holder.shape.awaiting_runs());
            let unseen: Vec<TicketId> = further.filter(|id| !awaited_by.contains(id)).collect();
            awaited_by.extend(unseen);
            next += 1;
        }
        Self { shape, awaited_by }
    }
}

/// Runs the search that the module's comment describes. `asker` must be one of `waiters`.
fn find_deadlock<'a>(
    asker: &AwaitedWaiter<'a>,
    mut waiters: Vec<AwaitedWaiter>,
    holders: &[Ticket],
    now: Clocks,
) -> Option<Deadlock<'a>> {
    loop {
        let awaiting: BTreeSet<&TicketId> = waiters.iter().flat_map(|waiter| &waiter.awaited_by).collect();
        let stuck_holders = holders.iter().filter(|holder| awaiting.contains(&holder.id())).collect();
        let still_held = Reservations::for_holders(stuck_holders, &[]);
        let need = first_unmet_need(asker.shape, &still_held)?;
        let count_before = waiters.len();
        waiters.retain(|waiter| first_unmet_need(waiter.shape, &still_held).is_some());
        if waiters.len() == count_before {
            let holder = still_held.competing_parties(asker.shape, need, now).into_iter().next();
            return Some(Deadlock { need, holder });
        }
    }
}

fn first_unmet_need<'a>(shape: &'a Shape, reservations: &Reservations) -> Option<&'a Need> {
    let checks = checks::run_unit_checks(shape, reservations);
    checks.into_iter().find(|check| check.obstacle.is_some()).map(|check| check.need)
}
