//! Tells one waiter what to do now: start, keep waiting, or give up.
//!
//! The answer starts from the waiter's verdict in `decide`, and adds what its process needs in order to
//! act: the grant and the debited ledger, or the reason to wait and the tickets to watch. With no daemon,
//! the waiters also have to wake each other, so the answer says whom to wake.

use super::decision::{QueueDecision, QueueEntry, Shortfall};
use super::{Snapshot, UnreadTickets, UnreadableRecord, Verdict, cycle, decide, wake};
use crate::model::{
    Clocks, Extensible, Granted, LaneSet, Moment, Resource, Ticket, TicketId, Wait, WaitReason,
};
use crate::policy::budgets::Ledger;

/// How many holders and waiters one queue may have in all.
pub(crate) const MAX_TICKETS: usize = 4096;

/// The waiter that asks. The snapshot must have its ticket as live, and not as blocked locally.
pub(crate) struct Asker<'a> {
    pub(crate) id: TicketId,
    /// When the waiter gives up, if it has a time limit.
    pub(crate) deadline: Option<Moment>,
    /// The resource that the waiter was short of in its previous answer.
    pub(crate) short_of: Option<&'a Resource>,
    /// Whether the waiter asks because another process woke it, and not because of a heartbeat.
    pub(crate) was_woken: bool,
}

/// What a waiter must do now.
#[derive(Debug, Clone)]
pub(crate) enum Answer {
    /// Take the grant and start.
    Admit(Admission),
    /// Stay in the queue.
    Wait(WaitInstructions),
    /// Leave the queue, because the wait could not end before the deadline, or at all.
    Refuse(WaitReason),
    /// Report that this record cannot be read.
    Unreadable(UnreadableRecord),
    /// The snapshot has no active waiter with the asker's id.
    NotQueued,
}

/// What an admitted waiter must store, and whom it must wake.
#[derive(Debug, Clone)]
pub(crate) struct Admission {
    pub(crate) grant: Granted,
    /// The ledger with the waiter's debits, if it needs a budget. It must be written before the grant.
    pub(crate) ledger: Option<Extensible<Ledger>>,
    pub(crate) wake: Vec<TicketId>,
}

/// Why a waiter must keep waiting, and what it must do before it sleeps.
#[derive(Debug, Clone)]
pub(crate) struct WaitInstructions {
    pub(crate) wait: Wait,
    /// The resource of the first check that the waiter failed.
    pub(crate) short_of: Resource,
    /// The tickets whose end should wake the waiter. It has to watch them itself, because a process that
    /// crashes wakes nobody.
    pub(crate) watch: Vec<TicketId>,
    pub(crate) wake: Vec<TicketId>,
}

/// Answers the asker, or names the tickets that must be read first.
pub(crate) fn answer(snapshot: &Snapshot, asker: &Asker) -> Result<Answer, UnreadTickets> {
    let decision = decide(snapshot)?;
    let (Some(ticket), Some((ahead, own))) = (snapshot.waiter(asker.id), decision.split_at_waiter(asker.id))
    else {
        return Ok(Answer::NotQueued);
    };
    let mut wake = wake::waiters_that_must_act(&decision);
    wake.retain(|id| *id != asker.id);

    Ok(match &own.verdict {
        Verdict::Ready(lanes) => {
            // The waiter is ready on its machine, but its wait for the team's resources may be a deadlock.
            if !ticket.owner.team_needs.is_empty()
                && let Some(cycle) = cycle::through_nesting(ticket, &decision)
            {
                return Ok(Answer::Refuse(cycle));
            }
            Answer::Admit(admit(&decision, ticket, lanes, wake))
        }
        Verdict::Blocked(shortfall) => {
            let blocked =
                cycle::through_nesting(ticket, &decision).unwrap_or_else(|| decision.reason(shortfall));
            if let Some(refusal) = reason_to_give_up(&decision, ticket, &blocked, asker.deadline) {
                return Ok(Answer::Refuse(refusal));
            }
            let short_of = shortfall.resource.clone();
            if asker.short_of.is_some_and(|before| *before != short_of) {
                wake.extend(wake::next_waiter_for_each_need(&decision, ticket));
            } else if asker.was_woken && blocked.is_about_free_space() {
                // The process that woke this waiter may not see the shortage, as from another container.
                // The two would then wake each other without end.
                wake.clear();
            }
            let wait = Wait { blocked, position: position_for(ahead, &short_of) };
            let watch = tickets_to_watch(snapshot, ahead, shortfall)?;
            Answer::Wait(WaitInstructions { wait, short_of, watch, wake })
        }
        Verdict::Unreadable(record) => Answer::Unreadable(record.clone()),
        Verdict::BlockedLocally(_) | Verdict::Suspended | Verdict::Damaged => Answer::NotQueued,
    })
}

/// Returns whether the queue has too many tickets. The snapshot must include the newcomer's.
pub(crate) fn is_overfull(snapshot: &Snapshot) -> Result<bool, UnreadTickets> {
    let waiters = snapshot.waiters.iter().filter(|waiter| !waiter.is_gone()).count();
    if waiters + snapshot.holders.len() <= MAX_TICKETS {
        return Ok(false);
    }
    // Some of the unread tickets may prove to be dead, and those do not count.
    snapshot.require_all_read()?;
    Ok(true)
}

/// Returns whether the wait is known to be endless, or to last until the deadline.
pub(crate) fn must_give_up(blocked: &WaitReason, deadline: Option<Moment>, now: Clocks) -> bool {
    let earliest_start = blocked.known_end().map_or(now.moment, |end| now.moment_of(end));
    matches!(blocked, WaitReason::Cycle { .. }) || deadline.is_some_and(|deadline| deadline <= earliest_start)
}

fn admit(decision: &QueueDecision, ticket: &Ticket, lanes: &[LaneSet], mut wake: Vec<TicketId>) -> Admission {
    let Snapshot { now, ledger, .. } = decision.snapshot;
    wake.extend(wake::next_waiter_for_each_need(decision, ticket));
    let mut ledger = if ticket.has_budget() { ledger.clone() } else { None };
    if let Some(ledger) = &mut ledger {
        ledger.debit(ticket, now.wall);
        wake.extend(wake::waiters_over_budget(decision, ticket, ledger));
    }
    Admission { grant: decision.grant(lanes), ledger, wake: wake::without_duplicates(wake) }
}

/// Returns the obstacle for which the waiter must give up, if there is one.
///
/// The `first` obstacle is not the only candidate: a gate or a budget that is checked after it may also
/// outlast the deadline. A cycle is always the better explanation.
fn reason_to_give_up(
    decision: &QueueDecision,
    ticket: &Ticket,
    first: &WaitReason,
    deadline: Option<Moment>,
) -> Option<WaitReason> {
    let now = decision.snapshot.now;
    if !matches!(first, WaitReason::Cycle { .. })
        && let Some(longest) = decision.last_obstacle_to_end(ticket)
        && must_give_up(&longest, deadline, now)
    {
        return Some(longest);
    }
    must_give_up(first, deadline, now).then(|| first.clone())
}

/// Returns a waiter's position among the blocked waiters that need `resource`, counting from 1.
fn position_for(ahead: &[QueueEntry], resource: &Resource) -> usize {
    let blocked = ahead.iter().filter_map(QueueEntry::shortfall);
    1 + blocked.filter(|shortfall| shortfall.checked_ticket.need(resource).is_some()).count()
}

/// Chooses the tickets whose end should wake a blocked waiter.
///
/// The first waiter for a resource watches everyone who holds it or has it reserved. Each later waiter
/// watches only the one before it. So the end of one ticket wakes one waiter, and not all of them.
fn tickets_to_watch(
    snapshot: &Snapshot,
    ahead: &[QueueEntry],
    shortfall: &Shortfall,
) -> Result<Vec<TicketId>, UnreadTickets> {
    let resource = shortfall.resource;
    let nearest_first = ahead.iter().rev().filter(|entry| entry.is_short_of(resource));
    if let Some(previous) = nearest_first.clone().next() {
        if !previous.waiter.is_unread() {
            return Ok(vec![previous.id()]);
        }
        // The previous waiter may prove to be dead, suspended or damaged. Asking for one more ticket for
        // each that has proved so keeps the rounds few.
        let gone = snapshot.waiters.iter().filter(|waiter| waiter.is_gone()).count();
        let passed_over =
            ahead.iter().filter(|entry| matches!(entry.verdict, Verdict::Suspended | Verdict::Damaged));
        let quota = 1 + gone + passed_over.count();
        let unread = nearest_first.filter(|entry| entry.waiter.is_unread());
        return Err(UnreadTickets(unread.take(quota).map(|entry| entry.index).collect()));
    }

    let ready = ahead.iter().filter(|entry| matches!(entry.verdict, Verdict::Ready(_)));
    let holding_or_ready = snapshot.holders.iter().chain(ready.filter_map(|entry| entry.waiter.ticket()));
    let mut watch: Vec<TicketId> =
        holding_or_ready.filter(|ticket| ticket.need(resource).is_some()).map(Ticket::id).collect();
    if let Some(earlier) = shortfall.reserved_for
        && !watch.contains(&earlier.id())
    {
        watch.push(earlier.id());
    }
    watch.extend(snapshot.damaged_holders.iter().filter_map(|holder| holder.id.parse::<TicketId>().ok()));
    Ok(watch)
}
