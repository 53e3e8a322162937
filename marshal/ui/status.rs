//! The whole queue at a glance.

use std::time::Duration;

use super::shell::{Palette, Shell, Tone};
use super::table::{Table, faint, plain};
use super::{bars, jobs, reason, text};
use crate::model::{AnyScope, Party, Scope};
use crate::ops::ResourceFields;
use crate::ops::status::{ResourceStatus, StatusReply, WaiterStatus, WindowStatus};
use crate::ops::usage::{HolderState, HolderStatus};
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
        for other in &reply.others {
            table.row(party_row((Tone::Busy, "runs".to_owned()), &other.party, String::new(), Some(other)));
        }
        sections.push(heading("other runs", "") + &table.render(palette, 2));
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
                faint(loan.id.to_string()),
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
        Some(turns) if status.auto => {
            vec![format!(
                "auto: {}, {} of {turns} turns taken",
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
    for refusal in status.gate.iter().map(|gate| &gate.refusal).chain(&status.not_ready) {
        page += &format!("  {}\n", palette.paint(Tone::Caution, &reason::sentence(refusal)));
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
        table.row(party_row(
            (Tone::Good, "holds".to_owned()),
            &holder.party,
            size(&holder.party),
            Some(holder),
        ));
    }
    for (index, waiter) in status.waiters.iter().enumerate() {
        table.row(party_row(
            (Tone::Caution, text::ordinal(index + 1)),
            &waiter.party,
            size(&waiter.party),
            None,
        ));
    }
    let of_waiter = |waiter: &WaiterStatus| match &waiter.blocked {
        Some(blocked) => reason::sentence(blocked),
        None if waiter.suspended => "suspended, so others pass it".to_owned(),
        None => "about to start".to_owned(),
    };
    let of_holders = status.holders.iter().map(|holder| holder.blocked.as_ref().map(reason::yielding));
    let reasons = of_holders.chain(status.waiters.iter().map(|waiter| Some(of_waiter(waiter))));
    // A reason stands under the first of each run of rows that share it.
    let mut last_reason = None;
    for (row, why) in table.render(palette, 2).lines().zip(reasons) {
        page.extend([row, "\n"]);
        if let Some(why) = why.as_ref().filter(|_| why != last_reason) {
            page += &format!("         {}\n", palette.paint(Tone::Faint, why));
        }
        last_reason = why;
    }
    page
}

fn party_row(
    role: (Tone, String),
    party: &Party,
    size: String,
    used: Option<&HolderStatus>,
) -> [(Tone, String); 9] {
    let (age, folder) = (text::age(party.since), party.cwd.as_ref().map(with_tilde).unwrap_or_default());
    let cpus = used.and_then(|used| match used.state? {
        HolderState::Busy => Some(format!("{:.1} CPUs", used.cpus?)),
        HolderState::Yielding => Some("yields".to_owned()),
        HolderState::Idle => Some("idle".to_owned()),
        HolderState::Suspended => Some("suspended".to_owned()),
    });
    [
        role,
        plain(&party.id),
        plain(&party.label),
        plain(size),
        plain(age),
        plain(cpus.unwrap_or_default()),
        plain(used.and_then(|used| used.memory_bytes).map(text::size).unwrap_or_default()),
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
