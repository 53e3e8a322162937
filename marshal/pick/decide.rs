use std::collections::{BTreeMap, BTreeSet};

use super::checks::Units;
use super::{
    Amount, Capacity, Decision, Error, Grant, Holder, Holding, Job, Need, Ranked, Refusal, Refused, Time,
    Window, checks,
};

/// The units held of each counted resource, so that no check sums its holders again.
type Used<'a> = BTreeMap<&'a str, u128>;

/// Gives each job a grant or a refusal, in the order that `rank` returns.
///
/// A job gets all its needs or none, and what it gets is gone for the jobs after it. Within one
/// need the checks are gate, exclusive, budget, counting, and the first obstacle is the refusal.
/// `cost` prices a need on a budget that has no amount of its own; with neither, it is free.
pub fn pick(
    jobs: &[Job],
    capacity: &Capacity,
    rank: impl FnOnce(&[Job], Time) -> Vec<Ranked>,
    cost: impl FnMut(&Job, &str) -> Option<Amount>,
    now: Time,
) -> Result<Decision, Error> {
    pick_while(jobs, capacity, rank, cost, now, |_| true)
}

/// The same, but it stops short after a refusal for which `goes_on` is false.
pub(crate) fn pick_while(
    jobs: &[Job],
    capacity: &Capacity,
    rank: impl FnOnce(&[Job], Time) -> Vec<Ranked>,
    mut cost: impl FnMut(&Job, &str) -> Option<Amount>,
    now: Time,
    mut goes_on: impl FnMut(&Refusal) -> bool,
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

    let mut left = capacity.clone();
    let mut used: Used =
        capacity.counting.iter().map(|(name, counting)| (name.as_str(), counting.used())).collect();
    let mut decision = Decision::default();
    for Ranked { index, rank } in order {
        let job = &jobs[index];
        let priced: Result<Vec<(&Need, Amount)>, Refusal> = (needs[index].iter())
            .map(|&need| {
                let price = || need.amount.or_else(|| cost(job, &need.resource)).unwrap_or_default();
                Ok((need, check(&left, &used, need, price, now)?))
            })
            .collect();
        match priced {
            Ok(priced) => {
                let holder = Holder::new(&job.id, &job.id, now.to_string());
                for &(need, price) in &priced {
                    take(&mut left, need, price, &holder);
                    used.entry(&need.resource).and_modify(|units| *units += u128::from(need.units));
                }
                let holds = priced.iter().map(|(need, _)| need.resource.clone()).collect();
                decision.granted.push(Grant { job: job.id.clone(), holds, rank });
            }
            Err(blocked) if !goes_on(&blocked) => break,
            Err(blocked) => decision.refused.push(Refused::new(&job.id, blocked)),
        }
    }
    Ok(decision)
}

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

/// The need's price if it fits, else its first obstacle.
fn check(
    left: &Capacity,
    used: &Used,
    need: &Need,
    price: impl FnOnce() -> Amount,
    now: Time,
) -> Result<Amount, Refusal> {
    let resource = || need.resource.clone();
    let gate = left.unavailable.get(&need.resource);
    let exclusive = left.exclusive.get(&need.resource);
    let windows = left.budget.get(&need.resource);
    let counting = left.counting.get(&need.resource);

    if gate.is_none() && exclusive.is_none() && windows.is_none() && counting.is_none() {
        return Err(Refusal::NotReady { resource: resource(), until: None });
    }
    if let Some(gate) = gate.filter(|gate| checks::is_closed(gate.until, now)) {
        return Err(Refusal::NotReady { resource: resource(), until: gate.until });
    }
    if let Some(by) = exclusive.and_then(|exclusive| exclusive.by.clone()) {
        return Err(Refusal::ResourceHeld { resource: resource(), by });
    }
    let price = windows.map_or(Amount::ZERO, |_| price());
    if let Some(resets) = checks::exhausted_until(windows.into_iter().flatten().map(Window::allowance), price)
    {
        return Err(Refusal::BudgetExhausted { resource: resource(), resets });
    }
    let used = used.get(need.resource.as_str()).copied().unwrap_or(0);
    if let Some(counting) =
        counting.filter(|counting| !Units { capacity: counting.limit, used }.fit(need.units))
    {
        let holders = counting.holders.iter().map(|holding| holding.holder.clone()).collect();
        return Err(Refusal::NoCapacity { resource: resource(), holders });
    }
    Ok(price)
}

fn take(left: &mut Capacity, need: &Need, price: Amount, holder: &Holder) {
    if let Some(exclusive) = left.exclusive.get_mut(&need.resource) {
        exclusive.by = Some(holder.clone());
    }
    for window in left.budget.get_mut(&need.resource).into_iter().flatten() {
        window.spent = window.spent.saturating_add(price);
    }
    if let Some(counting) = left.counting.get_mut(&need.resource) {
        counting.holders.push(Holding { holder: holder.clone(), units: need.units });
    }
}
