//! `close`, `open` and `spend`, which each act on one resource.

use std::time::Duration;

use jiff::Timestamp;

use super::Caller;
use super::status::WindowStatus;
use crate::model::{ClosedGate, Limits, Problem, Resource, Result};
use crate::pick::Amount;
use crate::project::{Config, Overrides, Planner};
use crate::queue::places::Sighting;

pub(crate) struct CloseReply {
    pub(crate) until: Option<Timestamp>,
    /// If not, the machine-wide resource of that name was closed.
    pub(crate) is_declared: bool,
}

pub(crate) enum OpenReply {
    Opened,
    WasNotClosed,
}

pub(crate) enum SpendReply {
    /// Added to the cost of the run that the caller is inside.
    Reported,
    /// Debited at once, which leaves the windows so.
    Debited(Vec<WindowStatus>),
}

pub(crate) fn close(
    caller: &Caller,
    name: &str,
    length: Option<Duration>,
    reason: Option<String>,
) -> Result<CloseReply> {
    let config = caller.config()?;
    let (resource, _) = resolve(caller, &config, name)?;
    let since = Timestamp::now();
    let until = length.map(|length| since.checked_add(length).unwrap_or(Timestamp::MAX));
    caller.queue()?.close(ClosedGate { resource, since, until, reason })?;
    Ok(CloseReply { until, is_declared: config.resource(name).is_some() })
}

pub(crate) fn open(caller: &Caller, name: &str) -> Result<OpenReply> {
    let (resource, _) = resolve(caller, &caller.config()?, name)?;
    Ok(if caller.queue()?.reopen(&resource)? { OpenReply::Opened } else { OpenReply::WasNotClosed })
}

pub(crate) fn spend(caller: &Caller, name: &str, amount: Amount) -> Result<SpendReply> {
    let queue = caller.queue()?;
    if queue.spend_inside(name, amount)?.is_some() {
        return Ok(SpendReply::Reported);
    }
    let config = caller.config()?;
    let (resource, limits) = resolve(caller, &config, name)?;
    if !limits.is_budget() {
        let message = format!("`{name}` is not a resource with `windows`, so there is no budget to debit");
        let budgets = config.resources.iter().filter(|resource| resource.is_budget());
        return Err(Problem::new(message).suggest(name, budgets.map(|resource| resource.name.as_str())));
    }
    let windows = queue.spend_directly(&resource, &limits, amount)?;
    Ok(SpendReply::Debited(windows.into_iter().map(WindowStatus::from).collect()))
}

fn resolve(caller: &Caller, config: &Config, name: &str) -> Result<(Resource, Limits)> {
    let (mut resource, limits) = Planner::new(config, Overrides::default()).resource(name)?;
    caller.queue()?.identify(&mut resource, Sighting::Recorded);
    Ok((resource, limits))
}
