//! Needs that no amount of waiting could meet.

use super::UnitLimit;
use crate::model::{AnyScope, Measure, Need, Scope, Window};
use crate::pick::Amount;
use crate::pick::checks::{Allowance, Units, exhausted_until};

pub(crate) const MOST_NEEDS: usize = 64;
const LONGEST_NAME: usize = 4096;

/// The error is a sentence for people.
pub(crate) fn check_needs(needs: &[Need]) -> Result<(), String> {
    if needs.len() > MOST_NEEDS {
        return Err(format!("a run may have at most {MOST_NEEDS} needs"));
    }
    for (index, need) in needs.iter().enumerate() {
        if need.name().len() > LONGEST_NAME {
            return Err(format!("a resource's name may be at most {LONGEST_NAME} bytes"));
        }
        check_need(need)?;
        // A build may have two target folders: one for what it makes, and one to work in.
        let is_second_folder = |earlier: &Need| {
            earlier.resource != need.resource
                && [earlier, need].iter().all(|one| one.resource.scope == AnyScope::Known(Scope::TargetDir))
        };
        if needs[..index].iter().any(|earlier| earlier.name() == need.name() && !is_second_folder(earlier)) {
            return Err(format!("`{}` is needed twice, in different ways", need.name()));
        }
    }
    Ok(())
}

pub(crate) fn check_need(need: &Need) -> Result<(), String> {
    let (name, limits) = (need.name(), &need.limits);
    let (units, amount) = (need.demand.units, need.demand.amount);
    let is_too_small = |&capacity: &u64| !Units { capacity, used: 0 }.fit(units);
    let is_too_low = |window: &&Window| {
        exhausted_until([Allowance { limit: window.limit, spent: Amount::ZERO, resets: () }], amount)
            .is_some()
    };
    Err(if name.is_empty() {
        "a resource's name cannot be empty".to_owned()
    } else if matches!(need.resource.scope, AnyScope::Unknown(_)) || limits.measure == Measure::Unknown {
        // Only a deserialized need can be so, and release 81766bf would call its ticket damaged.
        format!("`{name}` has a scope or a measure that this release does not know")
    } else if units == 0 {
        format!("a need of `{name}` must be for at least 1 unit")
    } else if let Some(capacity) = limits.nominal_capacity().filter(is_too_small) {
        let bytes = if limits.measure == Measure::Bytes { " bytes" } else { "" };
        format!("{units}{bytes} of `{name}` can never fit its capacity of {capacity}{bytes}")
    } else if limits.exclusive && limits.capacity.is_none() && units > 1 {
        format!("{units} of `{name}` can never fit: it is exclusive, so there is 1")
    } else if limits.windows.iter().any(|window| window.period.every_ms <= 0) {
        format!("a window of `{name}` must last at least a millisecond")
    } else if let Some(window) = limits.windows.iter().find(is_too_low) {
        format!("{amount} of `{name}` can never fit its window's limit of {}", window.limit)
    } else {
        return Ok(());
    })
}

/// The first of `needs` that could not be met even if only those that are `held` were in its way.
pub(crate) fn first_that_never_fits<'a>(needs: &'a [Need], held: &[&Need]) -> Option<&'a Need> {
    needs.iter().find(|need| {
        let others = held.iter().filter(|other| other.resource == need.resource);
        let limit = others
            .clone()
            .fold(UnitLimit::default().and(&need.limits), |limit, other| limit.and(&other.limits));
        let used: u128 = others.map(|other| u128::from(other.demand.units)).sum();
        (limit.exclusive && used > 0)
            || limit.capacity.is_some_and(|capacity| !Units { capacity, used }.fit(need.demand.units))
    })
}
