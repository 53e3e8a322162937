//! The text about each resource: how much of it is in use, its gate and its budget.

use std::time::Duration;

use super::query::StatusReply;
use super::resources::ResourceStatus;
use super::runs;
use super::usage::HolderStatus;
use crate::commands::fields::{ResourceFields, WindowStatus};
use crate::model::{AnyScope, MEMORY, Scope};
use crate::sys::files::with_tilde;
use crate::ui::identity::short_id;
use crate::ui::table::{Fit, StyledLine, Table, faint, labelled, paragraph, plain};
use crate::ui::{Tone, bars, reason, text};

const BUDGET_BAR_WIDTH: usize = 10;

/// Returns lines of at most `width` columns about every resource, and about memory.
pub(crate) fn resource_lines(reply: &StatusReply, width: usize) -> Vec<StyledLine> {
    let names = reply.resources.iter().map(|status| status.resource.name.as_str()).chain([MEMORY]);
    let widest_name = names.map(|name| console::measure_text_width(&text::safe(name))).max().unwrap_or(0);
    let indent = widest_name.min(width / 4) + 2;
    let mut lines = Vec::new();
    // The resource `memory` comes last, so that what is measured stands under what is declared.
    let (memory, others): (Vec<_>, Vec<_>) =
        reply.resources.iter().partition(|status| status.resource.name == MEMORY);
    for status in others.iter().chain(&memory) {
        let name = (Tone::Strong, status.resource.name.as_str());
        lines.extend(labelled(name, indent, (Tone::Plain, &headline(status, reply)), width));
        for refusal in status.gate.iter().map(|gate| &gate.refusal).chain(&status.not_ready) {
            lines.extend(paragraph(indent, Tone::Caution, &reason::sentence(refusal), width));
        }
        let fit = Fit { width, shrinkable: &[3], optional: &[] };
        lines.extend(budget_table(&status.windows).lines_within(indent, &fit));
    }
    if let Some(free) = reply.memory.free_bytes {
        let figures =
            format!("{} used by runs, {} free", text::size(reply.memory.used_bytes), text::size(free));
        let label = if memory.is_empty() { MEMORY } else { "" };
        lines.extend(labelled((Tone::Strong, label), indent, (Tone::Plain, &figures), width));
    }
    lines
}

/// Returns what follows a resource's name: who uses it, how many wait, and its scope.
fn headline(status: &ResourceStatus, reply: &StatusReply) -> String {
    let ResourceFields { scope, place, .. } = &status.resource;
    let is_unknown = *scope == AnyScope::Team && status.not_ready.is_some();
    let mut parts = if is_unknown { Vec::new() } else { vec![in_use(status, reply)] };
    let reasons = status.waiters.iter().filter_map(|waiter| waiter.blocked.as_ref());
    let waiting = reasons.filter(|blocked| blocked.resource() == status.resource.name).count();
    if waiting > 0 && !status.auto {
        parts.push(format!("{waiting} waiting"));
    }
    let scope = match scope {
        AnyScope::Known(Scope::Machine) => return parts.join(", "),
        AnyScope::Unknown(_) => "unknown scope",
        known => known.name(),
    };
    let scope = match place {
        Some(place) => format!("({scope} {})", with_tilde(place.trim_end_matches("/.git"))),
        None => format!("({scope})"),
    };
    format!("{} {scope}", parts.join(", ")).trim_start().to_owned()
}

fn in_use(status: &ResourceStatus, reply: &StatusReply) -> String {
    if status.auto {
        let holders = status.holders.iter().map(|holder| &holder.ticket);
        let tickets = holders.chain(status.waiters.iter().map(|waiter| &waiter.ticket));
        let ids: Vec<&str> = tickets.map(|ticket| ticket.party.id.as_str()).collect();
        return runs::summary(reply.runs.iter().filter(|run| ids.contains(&run.ticket.party.id.as_str())));
    }
    let units = |count| text::units(count, status.measure);
    let holders = reason::first_few(&status.holders, |holder: &HolderStatus| short_id(&holder.ticket.run));
    match status.capacity {
        Some(capacity) if holders.is_empty() => format!("0 of {} in use", units(capacity)),
        Some(capacity) => format!("{} of {} in use by {holders}", units(status.held), units(capacity)),
        None if holders.is_empty() => "not in use".to_owned(),
        None => format!("in use by {holders}"),
    }
}

fn budget_table(windows: &[WindowStatus]) -> Table {
    let mut table = Table::default();
    for &WindowStatus { ref every, limit, spent, resets } in windows {
        let share = if spent >= limit { 1.0 } else { spent.to_f64() / limit.to_f64() };
        let bar = (
            if share < 1.0 { Tone::Plain } else { Tone::Bad },
            bars::draw(Some(share), BUDGET_BAR_WIDTH, Duration::ZERO),
        );
        let resets = resets.map_or_else(
            || "starts when something is spent".to_owned(),
            |resets| format!("resets {}", text::upcoming(resets)),
        );
        table.row([plain(every), bar, plain(format!("{spent} of {limit}")), faint(resets)]);
    }
    table
}
