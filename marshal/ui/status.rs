//! The whole queue at a glance.

use std::time::Duration;

use super::shell::{Palette, Shell, Tone};
use super::table::{Table, faint, plain};
use super::{bars, jobs, reason, text};
use crate::model::{AnyScope, Party, Scope};
use crate::ops::ResourceFields;
use crate::ops::status::{ResourceStatus, StatusReply, WindowStatus};
use crate::sys::files::with_tilde;

const GAUGE_WIDTH: usize = 20;

pub(crate) fn page(shell: Shell, reply: &StatusReply) -> String {
    let palette = shell.out;
    let heading = |name: &str, rest: &str| {
        format!("{}  {}", palette.paint(Tone::Strong, name), text::safe(rest)).trim_end().to_owned() + "\n"
    };
    let mut sections: Vec<String> = reply
        .resources
        .iter()
        .map(|status| heading(&status.resource.name, &headline(status)) + &details(status, palette))
        .collect();
    if !reply.others.is_empty() {
        let mut table = Table::default();
        reply
            .others
            .iter()
            .for_each(|party| table.row(party_row((Tone::Busy, "runs".to_owned()), party, String::new())));
        sections.push(heading("other runs", "") + &table.render(palette, 2));
    }
    if !reply.cpus.loans.is_empty() {
        let lent: u64 = reply.cpus.loans.iter().map(|loan| u64::from(loan.lent)).sum();
        let mut table = Table::default();
        for loan in &reply.cpus.loans {
            table.row([
                plain(format!("1 + {} lent", loan.lent)),
                faint(loan.id.to_string()),
                plain(&loan.label),
            ]);
        }
        let (steps, total) = (reply.cpus.loans.len(), u64::from(reply.cpus.total));
        // A step has a CPU of its own whatever is free, and gives a lent one back only between jobs.
        let in_use = steps as u64 + lent;
        let shares = format!("1 for each of {}, and {lent} lent", text::counted(steps, "step"));
        let headline = match in_use.saturating_sub(total) {
            0 => format!("{in_use} of {total} in use: {shares}"),
            over => format!("all {total} in use, and {over} over for now: {shares}"),
        };
        sections.push(heading("CPUs", &headline) + &table.render(palette, 2));
    }
    if !reply.jobs.is_empty() {
        sections.push(heading("jobs", "") + &jobs::table(&reply.jobs, palette, 2));
    }
    if sections.is_empty() { "nothing is held, and nobody waits\n".to_owned() } else { sections.join("\n") }
}

fn headline(status: &ResourceStatus) -> String {
    let units = |count| text::units(count, status.measure);
    let mut parts = match status.capacity {
        Some(capacity) => vec![format!("{} of {} held", units(status.held), units(capacity))],
        None if status.holders.is_empty() && !status.windows.is_empty() => Vec::new(),
        None => vec![text::counted(status.holders.len(), "holder")],
    };
    parts.extend((!status.waiters.is_empty()).then(|| format!("{} waiting", status.waiters.len())));
    let ResourceFields { scope, place, .. } = &status.resource;
    let scope = match scope {
        AnyScope::Known(Scope::Machine) => return parts.join(", "),
        AnyScope::Known(scope) => scope.name(),
        AnyScope::Unknown(_) => "unknown scope",
    };
    parts.push(match place {
        Some(place) => format!("{scope} {}", with_tilde(place.trim_end_matches("/.git"))),
        None => scope.to_owned(),
    });
    parts.join(", ")
}

fn details(status: &ResourceStatus, palette: Palette) -> String {
    let mut page = String::new();
    if let Some(gate) = &status.gate {
        page += &format!("  {}\n", palette.paint(Tone::Caution, &reason::sentence(&gate.refusal)));
    }
    page += &gauges(&status.windows).render(palette, 2);

    let size = |party: &Party| {
        if party.units > 1 {
            format!("×{}", text::units(party.units, status.measure))
        } else {
            String::new()
        }
    };
    let mut table = Table::default();
    for holder in &status.holders {
        table.row(party_row((Tone::Good, "holds".to_owned()), holder, size(holder)));
    }
    for (index, waiter) in status.waiters.iter().enumerate() {
        table.row(party_row((Tone::Caution, text::ordinal(index + 1)), &waiter.party, size(&waiter.party)));
    }
    // A reason stands under the first of each run of waiters that share it.
    let mut last_reason = None;
    for (index, row) in table.render(palette, 2).lines().enumerate() {
        page.extend([row, "\n"]);
        let Some(waiter) =
            index.checked_sub(status.holders.len()).and_then(|index| status.waiters.get(index))
        else {
            continue;
        };
        let why = match &waiter.blocked {
            Some(blocked) => reason::sentence(blocked),
            None if waiter.suspended => "suspended, so others pass it".to_owned(),
            None => "about to start".to_owned(),
        };
        if last_reason.replace(why.clone()).as_ref() != Some(&why) {
            page += &format!("         {}\n", palette.paint(Tone::Faint, &why));
        }
    }
    page
}

fn party_row(role: (Tone, String), party: &Party, size: String) -> [(Tone, String); 7] {
    let (age, folder) = (text::age(party.since), party.cwd.as_ref().map(with_tilde).unwrap_or_default());
    [
        role,
        plain(&party.id),
        plain(&party.label),
        plain(size),
        plain(age),
        faint(format!("pid {}", party.pid)),
        faint(folder),
    ]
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
