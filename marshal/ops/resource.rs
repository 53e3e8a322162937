//! `close`, `open` and `spend`, which each act on one resource.

use std::time::Duration;

use jiff::Timestamp;

use super::Caller;
use super::resource_status::WindowStatus;
use crate::config::Config;
use crate::model::{ClosedGate, Limits, Problem, Resource, Result, Ticket, TicketId, WindowUse};
use crate::pick::Amount;
use crate::plan::{Overrides, Planner};
use crate::queue::places::Sighting;
use crate::team::{Team, TeamError};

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
    let until = if resource.is_the_teams() {
        change_on_server(caller, name, |team| team.close(&resource, length, reason))?
    } else {
        let gate = ClosedGate::new(resource, Timestamp::now(), length, reason);
        caller.queue()?.close(gate.clone()).map(|()| gate.until)?
    };
    Ok(CloseReply { until, is_declared: config.resource(name).is_some() })
}

pub(crate) fn open(caller: &Caller, name: &str) -> Result<OpenReply> {
    let (resource, _) = resolve(caller, &caller.config()?, name)?;
    let was_closed = if resource.is_the_teams() {
        change_on_server(caller, name, |team| team.reopen(&resource))?
    } else {
        caller.queue()?.reopen(&resource)?
    };
    Ok(if was_closed { OpenReply::Opened } else { OpenReply::WasNotClosed })
}

pub(crate) fn spend(caller: &Caller, name: &str, amount: Amount) -> Result<SpendReply> {
    let queue = caller.queue()?;
    let around = queue.ancestor_ids();
    let holders = queue.holders_among(&around)?;
    let nearest_first = around.iter().filter_map(|&id| holders.iter().find(|holder| holder.id() == id));
    let mut needs = nearest_first.flat_map(Ticket::all_needs);
    if let Some(need) = needs.find(|need| need.name() == name && need.limits.is_budget())
        && need.resource.is_the_teams()
    {
        return spend_with_the_team(caller, &around, &need.resource, &need.limits, amount);
    }
    if queue.spend_inside(&around, name, amount)?.is_some() {
        return Ok(SpendReply::Reported);
    }
    let config = caller.config()?;
    let (resource, limits) = resolve(caller, &config, name)?;
    if !limits.is_budget() {
        let message = format!("`{name}` is not a resource with `windows`, so there is no budget to debit");
        let budgets = config.resources.iter().filter(|resource| resource.is_budget());
        return Err(Problem::new(message).suggest(name, budgets.map(|resource| resource.name.as_str())));
    }
    if resource.is_the_teams() {
        return spend_with_the_team(caller, &around, &resource, &limits, amount);
    }
    Ok(debited(queue.spend_directly(&resource, &limits, amount)?))
}

fn spend_with_the_team(
    caller: &Caller,
    around: &[TicketId],
    resource: &Resource,
    limits: &Limits,
    amount: Amount,
) -> Result<SpendReply> {
    let windows =
        change_on_server(caller, &resource.name, |team| team.spend(around, resource, limits, amount))?;
    Ok(windows.map_or(SpendReply::Reported, debited))
}

fn change_on_server<T>(
    caller: &Caller,
    name: &str,
    change: impl FnOnce(&mut Team) -> Result<T, TeamError>,
) -> Result<T> {
    let mut team = caller.team_for(name)?;
    change(&mut team).map_err(|error| match error {
        TeamError::Down { .. } if team.has_written() => Problem::from(error)
            .help("it may have been done all the same; look at `cargo marshal status` before you repeat it"),
        _ => error.into(),
    })
}

fn debited(windows: Vec<WindowUse>) -> SpendReply {
    SpendReply::Debited(windows.into_iter().map(WindowStatus::from).collect())
}

fn resolve(caller: &Caller, config: &Config, name: &str) -> Result<(Resource, Limits)> {
    let (mut resource, limits) = Planner::new(config, Overrides::default()).resource(name)?;
    caller.queue()?.identify(&mut resource, Sighting::Recorded);
    Ok((resource, limits))
}
