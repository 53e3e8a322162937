//! The text of `status`, which shows the whole queue at a glance.

use std::time::Duration;

use super::orphan::OrphanFields;
use super::query::{CpuStatus, StatusReply};
use super::resources::{ResourceStatus, WaiterStatus};
use super::usage::{HolderState, HolderStatus};
use crate::commands::fields::{ResourceFields, WindowStatus};
use crate::commands::jobs;
use crate::model::{AnyScope, Party, Scope};
use crate::sys::files::with_tilde;
use crate::ui::identity::{self, short_id};
use crate::ui::table::{Fit, Table, faint, paragraph, plain};
use crate::ui::{Palette, Shell, Tone, bars, page_width, reason, text};

const BUDGET_BAR_WIDTH: usize = 20;
/// The remarks under a run's row are indented to where its id starts.
const ID_COLUMN: usize = 7;

pub(super) fn render(shell: Shell, reply: &StatusReply) -> String {
    let palette = shell.out;
    let mut sections: Vec<String> = reply
        .resources
        .iter()
        .map(|status| heading(palette, &status.resource.name, &headline(status)) + &details(status, palette))
        .collect();
    if !reply.others.is_empty() {
        let mut table = Table::default();
        for other in &reply.others {
            add_party(
                &mut table,
                (Tone::Busy, "runs".to_owned()),
                &other.party,
                String::new(),
                Some(other),
                other.orphan,
            );
        }
        sections.push(heading(palette, "other runs", "") + &table.render_within(palette, 2, &fit(&[2])));
    }
    if reply.compilers.running + reply.compilers.waiting > 0 {
        let counts = format!("{} running, {} waiting", reply.compilers.running, reply.compilers.waiting);
        sections.push(heading(palette, "compilers", &counts));
    }
    if let Some(free) = reply.memory.free_bytes {
        let figures =
            format!("{} by the runs, and {} is free", text::size(reply.memory.used_bytes), text::size(free));
        sections.push(heading(palette, "memory in use", &figures));
    }
    if let Some(section) = cpu_section(&reply.cpus, palette) {
        sections.push(section);
    }
    if !reply.jobs.is_empty() {
        sections.push(heading(palette, "jobs", "") + &jobs::list::render_table(&reply.jobs, palette, 2));
    }
    if sections.is_empty() { "nothing is held, and nobody waits\n".to_owned() } else { sections.join("\n") }
}

/// Returns the section on lent CPUs, or `None` if no step has a loan.
fn cpu_section(cpus: &CpuStatus, palette: Palette) -> Option<String> {
    // A paced step may hold tokens that stand for no CPU.
    let loans: Vec<_> = cpus.loans.iter().filter(|loan| !loan.is_paced).collect();
    if loans.is_empty() {
        return None;
    }
    let lent: u64 = loans.iter().map(|loan| u64::from(loan.lent)).sum();
    let mut table = Table::default();
    for loan in &loans {
        table.row([plain(format!("1 + {} lent", loan.lent)), faint(short_id(&loan.run)), plain(&loan.label)]);
    }
    let steps = loans.len();
    let total = u64::from(cpus.total);
    // A step has a CPU of its own whatever is free, and gives a lent one back only between jobs.
    let in_use = steps as u64 + lent;
    let shares = format!("1 for each of {}, and {lent} lent", text::counted(steps, "step"));
    let headline = match in_use.saturating_sub(total) {
        0 => format!("{in_use} of {total} in use: {shares}"),
        over => format!("all {total} in use, and {over} over for now: {shares}"),
    };
    Some(heading(palette, "CPUs", &headline) + &table.render_within(palette, 2, &fit(&[2])))
}

/// Returns what follows a resource's name: how much of it is held, how many wait, and its scope.
fn headline(status: &ResourceStatus) -> String {
    let units = |count| text::units(count, status.measure);
    let mut parts = match status.capacity {
        _ if status.resource.scope == AnyScope::Team && status.not_ready.is_some() => Vec::new(),
        Some(busy_slots) if status.auto => {
            let extra = match status.held.saturating_sub(busy_slots) {
                0 => String::new(),
                extra => format!(" and {extra} extra"),
            };
            vec![format!(
                "auto: {}, {} of {busy_slots} busy slots in use{extra}",
                text::counted(status.holders.len(), "holder"),
                status.held.min(busy_slots)
            )]
        }
        Some(capacity) => vec![format!("{} of {} held", units(status.held), units(capacity))],
        None if status.holders.is_empty() && !status.windows.is_empty() => Vec::new(),
        None => vec![text::counted(status.holders.len(), "holder")],
    };
    if !status.waiters.is_empty() {
        parts.push(format!("{} waiting", status.waiters.len()));
    }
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

/// Returns the lines under a resource's headline: its gate, its budget, its holders and its waiters.
fn details(status: &ResourceStatus, palette: Palette) -> String {
    let mut page = String::new();
    for refusal in status.gate.iter().map(|gate| &gate.refusal).chain(&status.not_ready) {
        page += &paragraph(palette, 2, Tone::Caution, &reason::sentence(refusal), page_width());
    }
    page += &budget_table(&status.windows).render_within(palette, 2, &fit(&[1]));

    let units = |party: &Party| {
        if party.units > 1 {
            format!("×{}", text::units(party.units, status.measure))
        } else {
            String::new()
        }
    };
    let waiter_reason = |waiter: &WaiterStatus| match &waiter.blocked {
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
            holder.orphan,
            holder.blocked.as_ref().map(reason::yielding),
        )
    });
    let waiters = status.waiters.iter().enumerate().map(|(index, waiter)| {
        (
            (Tone::Caution, text::ordinal(index + 1)),
            &waiter.party,
            None,
            waiter.orphan,
            Some(waiter_reason(waiter)),
        )
    });
    let (mut table, mut last_reason) = (Table::default(), None);
    for (role, party, holder, orphan, why) in holders.chain(waiters) {
        add_party(&mut table, role, party, units(party), holder, orphan);
        // Consecutive rows that have the same reason show it once, under the first of them.
        if why != last_reason
            && let Some(why) = &why
        {
            table.remark(ID_COLUMN, Tone::Faint, why.clone());
        }
        last_reason = why;
    }
    page + &table.render_within(palette, 2, &fit(&[2]))
}

/// Returns the first line of a section: its name, and then `rest`, wrapped to the page.
fn heading(palette: Palette, name: &str, rest: &str) -> String {
    let name = text::shortened(name, page_width() / 2);
    let column = console::measure_text_width(&name) + 2;
    let rest = paragraph(palette, column, Tone::Plain, rest, page_width());
    format!("{}  {}", palette.paint(Tone::Strong, &name), rest.trim_start()).trim_end().to_owned() + "\n"
}

fn fit(shrinkable: &[usize]) -> Fit<'_> {
    Fit { width: page_width(), shrinkable, optional: &[] }
}

/// Adds the row of a holder or a waiter, and under it where the run comes from. `holder` is `None` for a
/// waiter.
fn add_party(
    table: &mut Table,
    role: (Tone, String),
    party: &Party,
    units: String,
    holder: Option<&HolderStatus>,
    orphan: OrphanFields,
) {
    let cpus = holder.and_then(|holder| match holder.state? {
        HolderState::Busy => Some(format!("{:.1} CPUs", holder.cpus?)),
        HolderState::Yielding => Some("yields".to_owned()),
        HolderState::Idle => Some("idle".to_owned()),
        HolderState::Suspended => Some("suspended".to_owned()),
    });
    let is_clean_up = holder.is_some_and(|holder| holder.is_clean_up);
    table.row([
        role,
        plain(short_id(party.run_id())),
        plain(&party.label),
        plain(units),
        plain(text::age(party.since)),
        plain(cpus.unwrap_or_default()),
        plain(holder.and_then(|holder| holder.memory_bytes).map(text::size).unwrap_or_default()),
        plain(party.cpu_seconds_left.map(text::cpu_left).unwrap_or_default()),
    ]);
    let process =
        if is_clean_up { Some(format!("clean-up {}", short_id(&party.id))) } else { identity::pid(party) };
    let room = page_width().saturating_sub(2 + ID_COLUMN);
    let origin = identity::origin(party.cwd.as_deref().unwrap_or_default(), &party.provenance, process, room);
    if !origin.is_empty() {
        table.remark(ID_COLUMN, Tone::Faint, origin);
    }
    if let Some(remark) = orphan.remark() {
        table.remark(ID_COLUMN, Tone::Caution, remark);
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
            || "opens at its first debit".to_owned(),
            |resets| format!("resets {}", text::upcoming(resets)),
        );
        table.row([plain(every), bar, plain(format!("{spent} of {limit}")), faint(resets)]);
    }
    table
}
