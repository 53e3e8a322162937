//! The decision itself: one pass through the jobs in order of rank.
//!
//! Each job is checked against a working copy of the capacity, and a granted job's needs are taken out of
//! that copy. Unlike the queue, `pick` reserves nothing for a job that it refuses.

use std::collections::{BTreeMap, BTreeSet};

use super::checks::Units;
use super::{
    Amount, Capacity, Decision, Error, Grant, Holder, Holding, Job, Need, Ranked, Refusal, Refused, Time,
    Window, checks,
};

/// The units in use of each counted resource, so that a check need not sum its holders again.
type Used<'a> = BTreeMap<&'a str, u128>;

/// Gives each job a grant or a refusal, in the order that `rank` returns.
///
/// A job gets all of its needs or none, and what it gets is not available to the jobs after it. Each need
/// is checked against a gate, an exclusive holder, a budget and a count, in that order, and the first
/// obstacle becomes the refusal.
///
/// `cost` gives the price of a need on a budget, if the need has no amount of its own. With no price from
/// either, the need is free.
pub fn pick(
    jobs: &[Job],
    capacity: &Capacity,
    rank: impl FnOnce(&[Job], Time) -> Vec<Ranked>,
    cost: impl FnMut(&Job, &str) -> Option<Amount>,
    now: Time,
) -> Result<Decision, Error> {
    pick_while(jobs, capacity, rank, cost, now, |_| true)
}

/// Works like `pick`, but stops at the first refusal for which `should_continue` returns false. That job
/// and the later ones are left out of the decision.
pub(crate) fn pick_while(
    jobs: &[Job],
    capacity: &Capacity,
    rank: impl FnOnce(&[Job], Time) -> Vec<Ranked>,
    mut cost: impl FnMut(&Job, &str) -> Option<Amount>,
    now: Time,
    mut should_continue: impl FnMut(&Refusal) -> bool,
) -> Result<Decision, Error> {
    let mut ids = BTreeSet::new();
    if let Some(repeated) = jobs.iter().find(|job| !ids.insert(&job.id)) {
        return Err(Error::DuplicateJob(repeated.id.clone()));
    }
    let needs = jobs.iter().map(distinct_needs).collect::<Result<Vec<_>, _>>()?;
    let order = rank(jobs, now);
    let mut indexes: Vec<usize> = order.iter().map(|ranked| ranked.index).collect();
    indexes.sort_unstable();
    if !indexes.into_iter().eq(0..jobs.len()) {
        return Err(Error::BadRanking);
    }

    let mut remaining = capacity.clone();
    let mut used: Used =
        capacity.counting.iter().map(|(name, counting)| (name.as_str(), counting.used())).collect();
    let mut decision = Decision::default();
    for Ranked { index, rank } in order {
        let job = &jobs[index];
        let priced: Result<Vec<(&Need, Amount)>, Refusal> = (needs[index].iter())
            .map(|&need| {
                let price = || need.amount.or_else(|| cost(job, &need.resource)).unwrap_or_default();
                Ok((need, check(&remaining, &used, need, price, now)?))
            })
            .collect();
        match priced {
            Ok(priced) => {
                let holder = Holder::new(&job.id, &job.id, now.to_string());
                for &(need, price) in &priced {
                    record_grant(&mut remaining, need, price, &holder);
                    used.entry(&need.resource).and_modify(|units| *units += u128::from(need.units));
                }
                let holds = priced.iter().map(|(need, _)| need.resource.clone()).collect();
                decision.granted.push(Grant { job: job.id.clone(), holds, rank });
            }
            Err(blocked) if !should_continue(&blocked) => break,
            Err(blocked) => decision.refused.push(Refused::new(&job.id, blocked)),
        }
    }
    Ok(decision)
}

/// Returns the job's needs without exact repeats, or an error if one of them is invalid.
fn distinct_needs(job: &Job) -> Result<Vec<&Need>, Error> {
    let mut seen = BTreeMap::new();
    let mut distinct = Vec::new();
    for need in &job.needs {
        if need.units == 0 {
            return Err(Error::ZeroUnits { job: job.id.clone(), resource: need.resource.clone() });
        }
        match seen.insert(&need.resource, need) {
            None => distinct.push(need),
            Some(earlier) if earlier == need => {}
            Some(_) => {
                return Err(Error::ConflictingNeeds { job: job.id.clone(), resource: need.resource.clone() });
            }
        }
    }
    Ok(distinct)
}

/// Returns the need's price if the need fits, and otherwise its first obstacle.
fn check(
    remaining: &Capacity,
    used: &Used,
    need: &Need,
    price: impl FnOnce() -> Amount,
    now: Time,
) -> Result<Amount, Refusal> {
    let resource = || need.resource.clone();
    let gate = remaining.unavailable.get(&need.resource);
    let exclusive = remaining.exclusive.get(&need.resource);
    let windows = remaining.budget.get(&need.resource);
    let counting = remaining.counting.get(&need.resource);

    if gate.is_none() && exclusive.is_none() && windows.is_none() && counting.is_none() {
        return Err(Refusal::NotReady { resource: resource(), until: None });
    }
    if let Some(gate) = gate.filter(|gate| checks::is_closed(gate.until, now)) {
        return Err(Refusal::NotReady { resource: resource(), until: gate.until });
    }
    if let Some(by) = exclusive.and_then(|exclusive| exclusive.by.clone()) {
        return Err(Refusal::ResourceHeld { resource: resource(), by });
    }
    let price = if windows.is_some() { price() } else { Amount::ZERO };
    let allowances = windows.into_iter().flatten().map(Window::allowance);
    if let Some(resets) = checks::exhausted_until(allowances, price) {
        return Err(Refusal::BudgetExhausted { resource: resource(), resets });
    }
    if let Some(counting) = counting {
        let used = used.get(need.resource.as_str()).copied().unwrap_or(0);
        if !(Units { capacity: counting.limit, used }).has_room_for(need.units) {
            let holders = counting.holders.iter().map(|holding| holding.holder.clone()).collect();
            return Err(Refusal::NoCapacity { resource: resource(), holders });
        }
    }
    Ok(price)
}

/// Records in `remaining` that `holder` has been granted `need` at this `price`.
fn record_grant(remaining: &mut Capacity, need: &Need, price: Amount, holder: &Holder) {
    if let Some(exclusive) = remaining.exclusive.get_mut(&need.resource) {
        exclusive.by = Some(holder.clone());
    }
    for window in remaining.budget.get_mut(&need.resource).into_iter().flatten() {
        window.spent = window.spent.saturating_add(price);
    }
    if let Some(counting) = remaining.counting.get_mut(&need.resource) {
        counting.holders.push(Holding { holder: holder.clone(), units: need.units });
    }
}
