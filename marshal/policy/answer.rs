//! What one waiter is to do now.

use super::decision::{LineDecision, Place, Shortfall};
use super::{Ledger, Snapshot, Unread, Unreadable, Verdict, cycle, decide, wake};
use crate::model::{Blocked, Clocks, Extensible, Granted, LaneSet, Moment, Resource, Ticket, TicketId, Wait};

pub(crate) const MOST_TICKETS: usize = 4096;

/// The waiter that asks. Its ticket is live in the snapshot's line, and is not held up.
pub(crate) struct Asker<'a> {
    pub(crate) id: TicketId,
    pub(crate) deadline: Option<Moment>,
    /// What its last answer said it was short of.
    pub(crate) short_of: Option<&'a Resource>,
    /// It looks because its bell was rung, and not on a beat.
    pub(crate) was_rung: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Answer {
    Admit(Admission),
    Wait(Delay),
    Refuse(Blocked),
    Unreadable(Unreadable),
    NotInLine,
}

#[derive(Debug, Clone)]
pub(crate) struct Admission {
    pub(crate) grant: Granted,
    /// With its debits, if it has any. This must be written before the grant is.
    pub(crate) ledger: Option<Extensible<Ledger>>,
    pub(crate) wake: Vec<TicketId>,
}

#[derive(Debug, Clone)]
pub(crate) struct Delay {
    pub(crate) wait: Wait,
    pub(crate) short_of: Resource,
    /// Those whose end should wake it, since one that crashes rings nobody.
    pub(crate) watch: Vec<TicketId>,
    pub(crate) wake: Vec<TicketId>,
}

/// Whether a newcomer, whose ticket is in the snapshot, is one too many.
pub(crate) fn is_overfull(snapshot: &Snapshot) -> Result<bool, Unread> {
    let waiters = snapshot.line.iter().filter(|waiter| !waiter.is_gone()).count();
    if waiters + snapshot.holders.len() <= MOST_TICKETS {
        return Ok(false);
    }
    // Some may prove to be dead.
    snapshot.require(|_| true).map(|()| true)
}

pub(crate) fn answer(snapshot: &Snapshot, asker: &Asker) -> Result<Answer, Unread> {
    let decision = decide(snapshot)?;
    let (Some(ticket), Some((ahead, own))) = (snapshot.waiter(asker.id), decision.up_to(asker.id)) else {
        return Ok(Answer::NotInLine);
    };
    let mut wake = wake::with_something_to_do(&decision);
    wake.retain(|id| *id != asker.id);

    Ok(match &own.verdict {
        Verdict::Ready(lanes) => {
            // Its machine is ready, and the team may never be.
            let cycle =
                ticket.owner.team_needs.first().and_then(|_| cycle::through_nesting(ticket, &decision));
            cycle.map_or_else(|| Answer::Admit(admit(&decision, ticket, lanes, wake)), Answer::Refuse)
        }
        Verdict::Blocked(shortfall) => {
            let blocked =
                cycle::through_nesting(ticket, &decision).unwrap_or_else(|| decision.reason(shortfall));
            if let Some(refusal) = refusal(&decision, ticket, &blocked, asker.deadline) {
                return Ok(Answer::Refuse(refusal));
            }
            let short_of = shortfall.resource.clone();
            if asker.short_of.is_some_and(|before| *before != short_of) {
                wake.extend(wake::first_in_each_line(&decision, ticket));
            } else if asker.was_rung && blocked.is_of_free_space() {
                // Whoever rang may not see the shortage, and the two would wake each other without end.
                wake.clear();
            }
            let wait = Wait { blocked, place: place_number(ahead, &short_of) };
            Answer::Wait(Delay { wait, short_of, watch: to_watch(snapshot, ahead, shortfall)?, wake })
        }
        Verdict::Unreadable(record) => Answer::Unreadable(record.clone()),
        Verdict::HeldUp(_) | Verdict::Suspended | Verdict::Damaged => Answer::NotInLine,
    })
}

/// Whether it is known that the wait cannot end before the deadline.
pub(crate) fn must_give_up(blocked: &Blocked, deadline: Option<Moment>, now: Clocks) -> bool {
    let earliest_start = blocked.ends().map_or(now.moment, |end| now.moment_of(end));
    matches!(blocked, Blocked::Cycle { .. }) || deadline.is_some_and(|deadline| deadline <= earliest_start)
}

fn admit(decision: &LineDecision, ticket: &Ticket, lanes: &[LaneSet], mut wake: Vec<TicketId>) -> Admission {
    let Snapshot { now, ledger, .. } = decision.snapshot;
    wake.extend(wake::first_in_each_line(decision, ticket));
    let mut ledger = if ticket.has_budget() { ledger.clone() } else { None };
    if let Some(ledger) = &mut ledger {
        ledger.debit(ticket, now.wall);
        wake.extend(wake::over_budget(decision, ticket, ledger));
    }
    Admission { grant: decision.grant(lanes), ledger, wake: wake::each_once(wake) }
}

/// A gate or a budget behind its first obstacle may also outlast the deadline.
fn refusal(
    decision: &LineDecision,
    ticket: &Ticket,
    first: &Blocked,
    deadline: Option<Moment>,
) -> Option<Blocked> {
    let last = match first {
        Blocked::Cycle { .. } => None,
        _ => decision.last_to_end(ticket),
    };
    let mut obstacles = last.iter().chain([first]);
    obstacles.find(|blocked| must_give_up(blocked, deadline, decision.snapshot.now)).cloned()
}

/// Among the blocked waiters that need the resource, from 1.
fn place_number(ahead: &[Place], resource: &Resource) -> usize {
    let blocked = ahead.iter().filter_map(Place::shortfall);
    1 + blocked.filter(|shortfall| shortfall.example.need(resource).is_some()).count()
}

/// The front of a resource's line watches all who have a claim on it, and each of the others the
/// waiter before it. So one end wakes one waiter.
fn to_watch(snapshot: &Snapshot, ahead: &[Place], shortfall: &Shortfall) -> Result<Vec<TicketId>, Unread> {
    let resource = shortfall.resource;
    let nearest_first = ahead.iter().rev().filter(|place| place.is_short_of(resource));
    if let Some(previous) = nearest_first.clone().next() {
        if !previous.waiter.is_unread() {
            return Ok(vec![previous.id()]);
        }
        // It may prove dead, suspended or damaged. Ask for one more for each that has, to keep the rounds few.
        let gone = snapshot.line.iter().filter(|waiter| waiter.is_gone()).count();
        let passed_over =
            ahead.iter().filter(|place| matches!(place.verdict, Verdict::Suspended | Verdict::Damaged));
        let unread = nearest_first.filter(|place| place.waiter.is_unread());
        return Err(Unread(unread.take(1 + gone + passed_over.count()).map(|place| place.index).collect()));
    }

    let ready = ahead.iter().filter(|place| matches!(place.verdict, Verdict::Ready(_)));
    let claimants = snapshot.holders.iter().chain(ready.filter_map(|place| place.waiter.ticket()));
    let mut watch: Vec<TicketId> =
        claimants.filter(|ticket| ticket.need(resource).is_some()).map(Ticket::id).collect();
    let kept_for = shortfall.kept_for.map(Ticket::id).filter(|id| !watch.contains(id));
    watch.extend(kept_for);
    watch.extend(snapshot.damaged_holders.iter().filter_map(|holder| holder.id.parse::<TicketId>().ok()));
    Ok(watch)
}
