//! The whole queue at a glance.

use std::time::Duration;

use serde_json::{Value, json};

use super::shell::{Palette, Shell, Tone};
use super::table::{Table, faint, plain};
use super::{bars, jobs, reason, text};
use crate::config::value::written;
use crate::queue::{Blocked, Party, Scope, WindowUse};
use crate::run::overview::{Overview, Usage};

const GAUGE_WIDTH: usize = 20;

pub(crate) fn json(overview: &Overview) -> Value {
    let resource = |usage: &Usage| {
        let waiters = usage.waiters.iter().map(|waiter| {
            let mut fields = json!(waiter.party);
            (fields["blocked"], fields["suspended"]) = (json!(waiter.blocked), json!(waiter.suspended));
            fields
        });
        let gate = usage
            .gate
            .as_ref()
            .map(|gate| json!({ "since": gate.since, "until": gate.until, "reason": gate.reason }));
        json!({
            "name": usage.resource.name,
            "scope": usage.resource.scope,
            "place": usage.resource.place,
            "capacity": usage.capacity,
            "holders": usage.holders,
            "waiters": waiters.collect::<Vec<_>>(),
            "windows": usage.windows.iter().map(window_json).collect::<Vec<_>>(),
            "gate": gate,
        })
    };
    let loans = overview
        .loans
        .iter()
        .map(|loan| json!({ "id": loan.ticket, "label": loan.label, "lent": loan.lent }));
    json!({
        "resources": overview.resources.iter().map(resource).collect::<Vec<_>>(),
        "others": overview.others,
        "cpus": { "total": overview.cpus, "loans": loans.collect::<Vec<_>>() },
        "jobs": overview.jobs.iter().map(jobs::json).collect::<Vec<_>>(),
    })
}

fn window_json(used: &WindowUse) -> Value {
    json!({ "every": written(used.window.period.every()), "limit": used.window.limit, "spent": used.spent, "resets": used.resets })
}

pub(crate) fn page(shell: Shell, overview: &Overview) -> String {
    let palette = shell.out;
    let heading = |name: &str, rest: &str| {
        format!("{}  {}", palette.paint(Tone::Strong, name), text::safe(rest)).trim_end().to_owned() + "\n"
    };
    let mut sections: Vec<String> = overview
        .resources
        .iter()
        .map(|usage| heading(&usage.resource.name, &headline(usage)) + &details(usage, palette))
        .collect();
    if !overview.others.is_empty() {
        let mut table = Table::default();
        overview
            .others
            .iter()
            .for_each(|party| table.row(party_row((Tone::Busy, "runs".to_owned()), party, String::new())));
        sections.push(heading("other runs", "") + &table.render(palette, 2));
    }
    if !overview.loans.is_empty() {
        let lent: u64 = overview.loans.iter().map(|loan| u64::from(loan.lent)).sum();
        let mut table = Table::default();
        for loan in &overview.loans {
            table.row([
                plain(format!("1 + {} lent", loan.lent)),
                faint(loan.ticket.to_string()),
                plain(&loan.label),
            ]);
        }
        let headline = format!("{} used and {lent} lent, of {}", overview.loans.len(), overview.cpus);
        sections.push(heading("CPUs", &headline) + &table.render(palette, 2));
    }
    if !overview.jobs.is_empty() {
        sections.push(heading("jobs", "") + &jobs::table(&overview.jobs, palette, 2));
    }
    if sections.is_empty() { "nothing is held, and nobody waits\n".to_owned() } else { sections.join("\n") }
}

fn headline(usage: &Usage) -> String {
    let units = |count| text::units(count, usage.measure);
    let mut parts = match usage.capacity {
        Some(capacity) => vec![format!("{} of {} held", units(usage.held), units(capacity))],
        None if usage.holders.is_empty() && !usage.windows.is_empty() => Vec::new(),
        None => vec![text::counted(usage.holders.len(), "holder")],
    };
    parts.extend((!usage.waiters.is_empty()).then(|| format!("{} waiting", usage.waiters.len())));
    if let Some(place) = usage.resource.place.as_ref().filter(|_| usage.resource.scope != Scope::Machine) {
        parts.push(format!(
            "{} {}",
            usage.resource.scope.name(),
            text::folder(place.trim_end_matches("/.git"))
        ));
    }
    parts.join(", ")
}

fn details(usage: &Usage, palette: Palette) -> String {
    let mut page = String::new();
    if let Some(gate) = &usage.gate {
        let closed = Blocked::NotReady {
            resource: gate.resource.name.clone(),
            until: gate.until,
            reason: gate.reason.clone(),
        };
        page += &format!("  {}\n", palette.paint(Tone::Caution, &reason::sentence(&closed)));
    }
    page += &gauges(&usage.windows).render(palette, 2);

    let size = |party: &Party| {
        if party.units > 1 { format!("×{}", text::units(party.units, usage.measure)) } else { String::new() }
    };
    let mut table = Table::default();
    for holder in &usage.holders {
        table.row(party_row((Tone::Good, "holds".to_owned()), holder, size(holder)));
    }
    for (index, waiter) in usage.waiters.iter().enumerate() {
        table.row(party_row((Tone::Caution, text::ordinal(index + 1)), &waiter.party, size(&waiter.party)));
    }
    // A reason stands under the first of each run of waiters that share it.
    let mut last_reason = None;
    for (index, row) in table.render(palette, 2).lines().enumerate() {
        page.extend([row, "\n"]);
        let Some(waiter) = index.checked_sub(usage.holders.len()).and_then(|index| usage.waiters.get(index))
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

fn party_row(standing: (Tone, String), party: &Party, size: String) -> [(Tone, String); 7] {
    let (age, folder) = (text::age(party.since), party.cwd.as_ref().map(text::folder).unwrap_or_default());
    [
        standing,
        plain(&party.id),
        plain(&party.label),
        plain(size),
        plain(age),
        faint(format!("pid {}", party.pid)),
        faint(folder),
    ]
}

fn gauges(windows: &[WindowUse]) -> Table {
    let mut table = Table::default();
    for &WindowUse { window, spent, resets } in windows {
        let share = if spent >= window.limit { 1.0 } else { spent.to_f64() / window.limit.to_f64() };
        let gauge = (
            if share < 1.0 { Tone::Plain } else { Tone::Bad },
            bars::draw(Some(share), GAUGE_WIDTH, Duration::ZERO),
        );
        let resets = resets.map_or_else(
            || "opens at its first debit".to_owned(),
            |resets| format!("resets {}", text::upcoming(resets)),
        );
        table.row([
            plain(written(window.period.every())),
            gauge,
            plain(format!("{spent} of {}", window.limit)),
            faint(resets),
        ]);
    }
    table
}
