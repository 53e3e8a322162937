//! What a project declares, and what is wrong with the set-up.

use super::shell::{Shell, Tone, say};
use super::table::{Table, faint, plain};
use super::text;
use crate::config::{NO_PROJECT, Origin, Project, ResourceKey};
use crate::model::{Problem, Result};
use crate::ops::project::{CheckReply, ListReply, ResourceSettings, StepSummary};
use crate::setup::doctor::{Finding, Health};
use crate::sys::files::with_tilde;

pub(crate) fn steps(shell: Shell, ListReply { steps, project }: &ListReply) -> Result<()> {
    match (project, steps.as_slice()) {
        (Project::None, _) => return Err(Problem::new("there are no steps").help(NO_PROJECT)),
        (Project::File(path) | Project::Node(path), []) => {
            shell.note(&format!("`{}` has no steps", path.display()));
            return Ok(());
        }
        _ => {}
    }
    let mut table = Table::headed(&["STEP", "NEEDS", "DOES"]);
    for step in steps {
        let needs = step.needs_with_quantities.join(", ");
        table.row([(Tone::Good, step.name.clone()), plain(needs), plain(what_it_does(step))]);
    }
    shell.print(&table.render(shell.out, 0))?;
    if !matches!(project, Project::File(_)) {
        shell.note("these steps are built in; `cargo marshal init` writes a marshal.toml for your own");
    }
    Ok(())
}

pub(crate) fn checked(shell: Shell, reply: &CheckReply) -> Result<()> {
    let source = |origin: &Origin| faint(origin.file().map_or_else(|| "built in".to_owned(), with_tilde));
    let mut table = Table::headed(&["RESOURCE", "KEY", "HERE", "SET BY"]);
    for settings in &reply.resources {
        let name = &settings.resource.name;
        for (index, (key, origin)) in settings.set_by.iter().enumerate() {
            let name = if index == 0 { name.clone() } else { String::new() };
            table.row([
                (Tone::Good, name),
                plain(key.name()),
                plain(setting(*key, settings)),
                source(origin),
            ]);
        }
        if settings.set_by.is_empty() {
            table.row([
                (Tone::Good, name.clone()),
                plain(""),
                plain("unlimited"),
                source(&settings.declared_by),
            ]);
        }
    }
    table.row([plain(""), plain("cpus"), plain(reply.cpus.to_string()), source(&reply.cpus_set_by)]);
    shell.print(&table.render(shell.out, 0))?;

    let count = text::counted(reply.steps, "step");
    match &reply.project {
        Project::File(path) => {
            shell.status(Tone::Good, "Checked", &format!("{}, with {count}", with_tilde(path)))
        }
        Project::None => shell.note(NO_PROJECT),
        Project::Cargo | Project::Node(_) => {
            shell.status(Tone::Good, "Checked", &format!("{count}, built in since there is no marshal.toml"));
        }
    }
    Ok(())
}

pub(crate) fn findings(shell: Shell, findings: &[Finding]) -> Result<()> {
    let mut table = Table::default();
    for finding in findings {
        let verdict = match finding.verdict {
            Health::Ok => (Tone::Good, "ok".to_owned()),
            Health::Warning => (Tone::Caution, "warning".to_owned()),
            Health::Error => (Tone::Bad, "error".to_owned()),
        };
        table.row([verdict, plain(finding.check), plain(&finding.message)]);
        finding
            .fix
            .iter()
            .for_each(|fix| table.row([plain(""), plain(""), (Tone::Strong, format!("fix: {fix}"))]));
    }
    shell.print(&table.render(shell.out, 0))
}

/// The argument parser's message, which quotes what was typed.
pub(crate) fn usage_error(shell: Shell, message: &str) {
    let lines: String = message.lines().map(|line| text::safe(line) + "\n").collect();
    match lines.strip_prefix("error") {
        Some(rest) => say(&(shell.err.paint(Tone::Bad, "error") + rest)),
        None => say(&lines),
    }
}

fn what_it_does(step: &StepSummary) -> String {
    let mut parts = Vec::new();
    if let Some(does) = step.description.as_ref().or(step.command.as_ref()) {
        let on_one_line = does.split_whitespace().collect::<Vec<_>>().join(" ");
        parts.push(text::shortened(&on_one_line, 100));
    }
    if step.description.is_none() && !step.sequence.is_empty() {
        parts.push(step.sequence.join(", then "));
    }
    parts.extend(step.service.then(|| "(service)".to_owned()));
    for (key, names) in [("after", &step.after), ("finally", &step.finally)] {
        parts.extend((!names.is_empty()).then(|| format!("({key} {})", names.join(", "))));
    }
    parts.join(" ")
}

fn setting(key: ResourceKey, settings: &ResourceSettings) -> String {
    match key {
        ResourceKey::Capacity => match settings.capacity {
            Some(busy_slots) if settings.auto => format!("auto: {busy_slots} busy at once"),
            Some(capacity) => text::units(capacity, settings.measure),
            None => "unlimited".to_owned(),
        },
        ResourceKey::MinFreeMemory => settings.min_free_memory.map(text::size).unwrap_or_default(),
        ResourceKey::MinFreeDisk => settings.min_free_disk.map(text::size).unwrap_or_default(),
        ResourceKey::Exclusive => settings.exclusive.to_string(),
        ResourceKey::Tolerance => settings.tolerance.to_string(),
        ResourceKey::Windows => {
            let windows =
                settings.windows.iter().map(|window| format!("{} per {}", window.limit, window.every));
            windows.collect::<Vec<_>>().join(", ")
        }
        ResourceKey::Scope => match &settings.resource.place {
            Some(place) => format!("{} {}", settings.resource.scope.display_name(), with_tilde(place)),
            None => settings.resource.scope.display_name().to_owned(),
        },
    }
}
