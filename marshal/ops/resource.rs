//! `close`, `open` and `spend`, which each act on one resource.

use std::time::Duration;

use jiff::Timestamp;

use super::Caller;
use crate::config::Config;
use crate::model::{Limits, Problem, Resource, Result, Ticket};
use crate::pick::Amount;
use crate::plan::{Overrides, Planner};
use crate::queue::places::NewPlace;
use crate::team::Spent;

pub(crate) struct CloseReply {
    pub(crate) until: Option<Timestamp>,
    /// If not, the machine-wide resource of that name was closed.
    pub(crate) is_declared: bool,
}

pub(crate) enum OpenReply {
    Opened,
    WasNotClosed,
}

pub(crate) fn close(
    caller: &Caller,
    name: &str,
    length: Option<Duration>,
    reason: Option<String>,
) -> Result<CloseReply> {
    let config = caller.config()?;
    let (resource, _) = resolve(caller, &config, name)?;
    let until = caller.queue_of(&resource)?.close(&resource, length, reason)?;
    Ok(CloseReply { until, is_declared: config.resource(name).is_some() })
}

pub(crate) fn open(caller: &Caller, name: &str) -> Result<OpenReply> {
    let (resource, _) = resolve(caller, &caller.config()?, name)?;
    let was_closed = caller.queue_of(&resource)?.reopen(&resource)?;
    Ok(if was_closed { OpenReply::Opened } else { OpenReply::WasNotClosed })
}

pub(crate) fn spend(caller: &Caller, name: &str, amount: Amount) -> Result<Spent> {
    let queue = caller.queue()?;
    let around = queue.ancestor_ids();
    let holders = queue.holders_among(&around)?;
    let nearest_first = around.iter().filter_map(|&id| holders.iter().find(|holder| holder.id() == id));
    let mut needs = nearest_first.flat_map(Ticket::all_needs);
    if let Some(need) = needs.find(|need| need.name() == name && need.limits.is_budget()) {
        return caller.queue_of(&need.resource)?.spend(&around, &need.resource, &need.limits, amount);
    }
    if queue.spend_inside(&around, name, amount)?.is_some() {
        return Ok(Spent::Reported);
    }
    let config = caller.config()?;
    let (resource, limits) = resolve(caller, &config, name)?;
    if !limits.is_budget() {
        let message = format!("`{name}` is not a resource with `windows`, so there is no budget to debit");
        let budgets = config.resources.iter().filter(|resource| resource.is_budget());
        return Err(Problem::new(message).suggest(name, budgets.map(|resource| resource.name.as_str())));
    }
    caller.queue_of(&resource)?.spend(&around, &resource, &limits, amount)
}

fn resolve(caller: &Caller, config: &Config, name: &str) -> Result<(Resource, Limits)> {
    let (mut resource, limits) = Planner::new(config, Overrides::default()).resource(name)?;
    caller.queue()?.canonicalize_place(&mut resource, NewPlace::Record);
    Ok((resource, limits))
}
