//! Rejects needs that are malformed, or that no amount of waiting could meet.

use super::UnitLimit;
use crate::model::{AnyScope, Demand, Measure, Need, Scope};
use crate::pick::Amount;
use crate::pick::checks::{Allowance, Units, exhausted_until};

/// How many needs one run may have.
pub(crate) const MAX_NEEDS: usize = 64;
const MAX_NAME_BYTES: usize = 4096;

/// Checks all the needs of one run. The error is a message for the user.
pub(crate) fn check_needs(needs: &[Need]) -> Result<(), String> {
    if needs.len() > MAX_NEEDS {
        return Err(format!("a run may have at most {MAX_NEEDS} needs"));
    }
    for (index, need) in needs.iter().enumerate() {
        if need.name().len() > MAX_NAME_BYTES {
            return Err(format!("a resource's name may be at most {MAX_NAME_BYTES} bytes"));
        }
        check_need(need)?;
        // One name may appear twice as a target folder, because a build may have two of those: one for its
        // final artifacts, and one for its intermediate files.
        let is_second_folder = |earlier: &Need| {
            earlier.resource != need.resource
                && [earlier, need]
                    .iter()
                    .all(|either| either.resource.scope == AnyScope::Known(Scope::TargetDir))
        };
        if needs[..index].iter().any(|earlier| earlier.name() == need.name() && !is_second_folder(earlier)) {
            return Err(format!("`{}` is needed twice, in different ways", need.name()));
        }
    }
    Ok(())
}

/// Checks one need against the limits that it declares itself. The error is a message for the user.
pub(crate) fn check_need(need: &Need) -> Result<(), String> {
    let name = need.name();
    let limits = &need.limits;
    let Demand { units, amount } = need.demand;
    if name.is_empty() {
        return Err("a resource's name cannot be empty".to_owned());
    }
    // Only a deserialized need can fail here. This release cannot tell who shares such a resource or what
    // its units mean, so a grant of it would promise nothing.
    if matches!(need.resource.scope, AnyScope::Unknown(_)) || limits.measure == Measure::Unknown {
        return Err(format!("`{name}` has a scope or a measure that this release does not know"));
    }
    if units == 0 {
        return Err(format!("a need of `{name}` must be for at least 1 unit"));
    }
    if let Some(capacity) = limits.nominal_capacity()
        && !(Units { capacity, used: 0 }).has_room_for(units)
    {
        let bytes = if limits.measure == Measure::Bytes { " bytes" } else { "" };
        return Err(format!("{units}{bytes} of `{name}` can never fit its capacity of {capacity}{bytes}"));
    }
    if limits.exclusive && limits.capacity.is_none() && units > 1 {
        return Err(format!("{units} of `{name}` can never fit, since an exclusive resource has only 1"));
    }
    if limits.windows.iter().any(|window| window.period.every_ms <= 0) {
        return Err(format!("a window of `{name}` must last at least a millisecond"));
    }
    for window in &limits.windows {
        let unspent = Allowance { limit: window.limit, spent: Amount::ZERO, resets: () };
        if exhausted_until([unspent], amount).is_some() {
            return Err(format!("{amount} of `{name}` can never fit its window's limit of {}", window.limit));
        }
    }
    Ok(())
}

/// Returns the first of `needs` that could not be met even if nothing but `held` were in its way.
pub(crate) fn first_that_never_fits<'a>(needs: &'a [Need], held: &[&Need]) -> Option<&'a Need> {
    needs.iter().find(|need| {
        let mut limit = UnitLimit::default().tightened_by(&need.limits);
        let mut used = 0;
        for other in held.iter().filter(|other| other.resource == need.resource) {
            limit = limit.tightened_by(&other.limits);
            used += u128::from(other.demand.units);
        }
        let is_too_small = |capacity| !Units { capacity, used }.has_room_for(need.demand.units);
        (limit.exclusive && used > 0) || limit.capacity.is_some_and(is_too_small)
    })
}
