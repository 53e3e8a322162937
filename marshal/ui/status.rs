//! The whole queue at a glance.

use std::time::Duration;

use super::identity::{self, short_id};
use super::screen::page_width;
use super::shell::{Palette, Shell, Tone};
use super::table::{Squeeze, Table, faint, paragraph, plain};
use super::{bars, jobs, reason, text};
use crate::model::{AnyScope, Party, Scope};
use crate::ops::ResourceFields;
use crate::ops::resource_status::{ResourceStatus, WaiterStatus, WindowStatus};
use crate::ops::status::StatusReply;
use crate::ops::usage::{HolderState, HolderStatus};
use crate::sys::files::with_tilde;

const GAUGE_WIDTH: usize = 20;
const UNDER_THE_ID: usize = 7;

pub(crate) fn page(shell: Shell, reply: &StatusReply) -> String {
    let palette = shell.out;
    let heading = |name: &str, rest: &str| {
        let name = text::shortened(name, page_width() / 2);
        let column = console::measure_text_width(&name) + 2;
        let rest = paragraph(palette, column, Tone::Plain, rest, page_width());
        format!("{}  {}", palette.paint(Tone::Strong, &name), rest.trim_start()).trim_end().to_owned() + "\n"
    };
    let mut sections: Vec<String> = reply
        .resources
        .iter()
        .map(|status| heading(&status.resource.name, &headline(status)) + &details(status, palette))
        .collect();
    if !reply.others.is_empty() {
        let mut table = Table::default();
        for other in &reply.others {
            add_party(&mut table, (Tone::Busy, "runs".to_owned()), &other.party, String::new(), Some(other));
        }
        sections.push(heading("other runs", "") + &table.render_within(palette, 2, &squeeze(&[2])));
    }
    if reply.compilers.running + reply.compilers.waiting > 0 {
        let counts = format!("{} running, {} waiting", reply.compilers.running, reply.compilers.waiting);
        sections.push(heading("compilers", &counts));
    }
    if let Some(free) = reply.memory.free_bytes {
        let figures =
            format!("{} by the runs, and {} is free", text::size(reply.memory.used_bytes), text::size(free));
        sections.push(heading("memory in use", &figures));
    }
    // A paced step may hold tokens that stand for no CPU.
    let loans: Vec<_> = reply.cpus.loans.iter().filter(|loan| !loan.is_paced).collect();
    if !loans.is_empty() {
        let lent: u64 = loans.iter().map(|loan| u64::from(loan.lent)).sum();
        let mut table = Table::default();
        for loan in &loans {
            table.row([
                plain(format!("1 + {} lent", loan.lent)),
                faint(short_id(&loan.run)),
                plain(&loan.label),
            ]);
        }
        let (steps, total) = (loans.len(), u64::from(reply.cpus.total));
        // A step has a CPU of its own whatever is free, and gives a lent one back only between jobs.
        let in_use = steps as u64 + lent;
        let shares = format!("1 for each of {}, and {lent} lent", text::counted(steps, "step"));
        let headline = match in_use.saturating_sub(total) {
            0 => format!("{in_use} of {total} in use: {shares}"),
            over => format!("all {total} in use, and {over} over for now: {shares}"),
        };
        sections.push(heading("CPUs", &headline) + &table.render_within(palette, 2, &squeeze(&[2])));
    }
    if !reply.jobs.is_empty() {
        sections.push(heading("jobs", "") + &jobs::table(&reply.jobs, palette, 2));
    }
    if sections.is_empty() { "nothing is held, and nobody waits\n".to_owned() } else { sections.join("\n") }
}

fn headline(status: &ResourceStatus) -> String {
    let units = |count| text::units(count, status.measure);
    let mut parts = match status.capacity {
        _ if status.resource.scope == AnyScope::Team && status.not_ready.is_some() => Vec::new(),
        Some(busy_slots) if status.auto => {
            vec![format!(
                "auto: {}, {} of {busy_slots} turns taken",
                text::counted(status.holders.len(), "holder"),
                status.held
            )]
        }
        Some(capacity) => vec![format!("{} of {} held", units(status.held), units(capacity))],
        None if status.holders.is_empty() && !status.windows.is_empty() => Vec::new(),
        None => vec![text::counted(status.holders.len(), "holder")],
    };
    parts.extend((!status.waiters.is_empty()).then(|| format!("{} waiting", status.waiters.len())));
    let ResourceFields { scope, place, .. } = &status.resource;
    let scope = match scope {
        AnyScope::Known(Scope::Machine) => return parts.join(", "),
        AnyScope::Unknown(_) => "unknown scope",
        known => known.name(),
    };
    parts.push(match place {
        Some(place) => format!("{scope} {}", with_tilde(place.trim_end_matches("/.git"))),
        None => scope.to_owned(),
    });
    parts.join(", ")
}

fn details(status: &ResourceStatus, palette: Palette) -> String {
    let mut page = String::new();
    for refusal in status.gate.iter().map(|gate| &gate.refusal).chain(&status.not_ready) {
        page += &paragraph(palette, 2, Tone::Caution, &reason::sentence(refusal), page_width());
    }
    page += &gauges(&status.windows).render_within(palette, 2, &squeeze(&[1]));

    let size = |party: &Party| {
        if party.units > 1 {
            format!("×{}", text::units(party.units, status.measure))
        } else {
            String::new()
        }
    };
    let of_waiter = |waiter: &WaiterStatus| match &waiter.blocked {
        Some(blocked) if waiter.is_blocked_locally => {
            format!("on its own machine, {}", reason::sentence(blocked))
        }
        Some(blocked) => reason::sentence(blocked),
        None if waiter.suspended => "suspended, so others pass it".to_owned(),
        None => "about to start".to_owned(),
    };
    let holders = status.holders.iter().map(|holder| {
        (
            (Tone::Good, "holds".to_owned()),
            &holder.party,
            Some(holder),
            holder.blocked.as_ref().map(reason::yielding),
        )
    });
    let waiters = status.waiters.iter().enumerate().map(|(index, waiter)| {
        ((Tone::Caution, text::ordinal(index + 1)), &waiter.party, None, Some(of_waiter(waiter)))
    });
    let (mut table, mut last_reason) = (Table::default(), None);
    for (role, party, used, why) in holders.chain(waiters) {
        add_party(&mut table, role, party, size(party), used);
        // A reason stands under the first of each run of rows that share it.
        if let Some(why) = why.as_ref().filter(|_| why != last_reason) {
            table.aside(UNDER_THE_ID, Tone::Faint, why.clone());
        }
        last_reason = why;
    }
    page + &table.render_within(palette, 2, &squeeze(&[2]))
}

fn squeeze(shrinking: &[usize]) -> Squeeze<'_> {
    Squeeze { width: page_width(), shrinking, spare: &[] }
}

fn add_party(
    table: &mut Table,
    role: (Tone, String),
    party: &Party,
    size: String,
    used: Option<&HolderStatus>,
) {
    let cpus = used.and_then(|used| match used.state? {
        HolderState::Busy => Some(format!("{:.1} CPUs", used.cpus?)),
        HolderState::Yielding => Some("yields".to_owned()),
        HolderState::Idle => Some("idle".to_owned()),
        HolderState::Suspended => Some("suspended".to_owned()),
    });
    let is_clean_up = used.is_some_and(|used| used.is_clean_up);
    table.row([
        role,
        plain(short_id(party.run_id())),
        plain(&party.label),
        plain(size),
        plain(text::age(party.since)),
        plain(cpus.unwrap_or_default()),
        plain(used.and_then(|used| used.memory_bytes).map(text::size).unwrap_or_default()),
    ]);
    let more =
        if is_clean_up { Some(format!("clean-up {}", short_id(&party.id))) } else { identity::pid(party) };
    let room = page_width().saturating_sub(2 + UNDER_THE_ID);
    let whence = identity::whence(party.cwd.as_deref().unwrap_or_default(), &party.provenance, more, room);
    if !whence.is_empty() {
        table.aside(UNDER_THE_ID, Tone::Faint, whence);
    }
}

fn gauges(windows: &[WindowStatus]) -> Table {
    let mut table = Table::default();
    for &WindowStatus { ref every, limit, spent, resets } in windows {
        let share = if spent >= limit { 1.0 } else { spent.to_f64() / limit.to_f64() };
        let gauge = (
            if share < 1.0 { Tone::Plain } else { Tone::Bad },
            bars::draw(Some(share), GAUGE_WIDTH, Duration::ZERO),
        );
        let resets = resets.map_or_else(
            || "opens at its first debit".to_owned(),
            |resets| format!("resets {}", text::upcoming(resets)),
        );
        table.row([plain(every), gauge, plain(format!("{spent} of {limit}")), faint(resets)]);
    }
    table
}
