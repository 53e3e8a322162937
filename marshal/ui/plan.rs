//! What a run would do: `run --dry-run` and `why`.

use super::shell::{Shell, Tone, VERB_WIDTH};
use super::{reason, text};
use crate::model::Result;
use crate::ops::preview::{PlanReply, PlannedNeed, PlannedStep, Would};
use crate::ops::why::{WhyObstacle, WhyReply};

const UNLESS_CHANGED: &str = "unless the steps before it change its files";

pub(crate) fn steps(shell: Shell, reply: &PlanReply) -> Result<()> {
    let mut page = String::new();
    for step in &reply.steps {
        let (tone, verb) = match step.would {
            Would::Run => (Tone::Good, "Would run"),
            Would::Wait => (Tone::Caution, "Would wait"),
            Would::BeRefused => (Tone::Bad, "Refused"),
            Would::BeUpToDate => (Tone::Faint, "Up to date"),
            Would::Skip => (Tone::Faint, "Would skip"),
        };
        let verb = shell.out.paint(tone, &format!("{verb:>VERB_WIDTH$}"));
        page += &format!(
            "{verb} {}{}\n",
            shell.out.paint(Tone::Strong, &step.label),
            text::safe(&circumstances(step))
        );
        let commands = step
            .command
            .lines()
            .filter(|line| !line.trim().is_empty())
            .map(|line| (Tone::Plain, format!("$ {line}")));
        let changed = step.changed.iter().map(|changed| (Tone::Faint, reason::staleness(&changed.staleness)));
        let blocked = step.blocked.iter().map(|blocked| (Tone::Caution, reason::sentence(blocked)));
        let again = (step.would == Would::BeUpToDate && step.comes_later)
            .then(|| (Tone::Faint, UNLESS_CHANGED.to_owned()));
        for (tone, line) in commands.chain(changed).chain(blocked).chain(again) {
            page += &format!("{:VERB_WIDTH$} {}\n", "", shell.out.paint(tone, &line.replace('\t', "    ")));
        }
    }
    shell.print(&page)
}

/// A line for each step that has something to say, and one for the whole if nothing would wait.
pub(crate) fn why(shell: Shell, reply: &WhyReply) -> Result<()> {
    let steps = reply.steps.as_deref().unwrap_or_default();
    for step in steps {
        let name = &step.label;
        if let Some(changed) = &step.changed {
            shell.line(&format!("`{name}` is not up to date: {}", reason::staleness(&changed.staleness)))?;
        }
        match (step.would, &step.blocked) {
            (Would::BeUpToDate, _) if step.comes_later => {
                shell.line(&format!("`{name}` is up to date, {UNLESS_CHANGED}"))?
            }
            (Would::BeUpToDate, _) => shell.line(&format!("`{name}` is up to date"))?,
            (Would::BeRefused, Some(blocked)) => shell.line(&format!(
                "`{name}` would be refused, before any step starts: {}",
                reason::sentence(blocked)
            ))?,
            (_, Some(blocked)) => {
                shell.line(&format!("`{name}` would wait: {}", reason::sentence(blocked)))?
            }
            (_, None) => {}
        }
    }
    let has_work = steps.is_empty() || steps.iter().any(|step| step.would == Would::Run);
    match (&reply.obstacle, &reply.named) {
        (WhyObstacle::Some(blocked), None) => {
            shell.line(&format!("it would wait: {}", reason::sentence(blocked)))
        }
        (WhyObstacle::None { .. }, None) => shell.line("it would start now"),
        (WhyObstacle::None { .. }, Some(name)) if has_work => {
            shell.line(&format!("`{name}` would start now"))
        }
        (_, Some(_)) => Ok(()),
    }
}

fn circumstances(step: &PlannedStep) -> String {
    let needs: Vec<String> = step.needs.iter().map(need).collect();
    let parts = [
        step.service.then(|| "a service".to_owned()),
        step.cleans_up.as_ref().map(|owner| format!("cleans up after {owner}")),
        (!step.after.is_empty()).then(|| format!("after {}", step.after.join(", "))),
        (!needs.is_empty()).then(|| format!("needs {}", needs.join(", "))),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if parts.is_empty() { String::new() } else { format!(" ({})", parts.join("; ")) }
}

fn need(PlannedNeed { resource, units, amount, measure }: &PlannedNeed) -> String {
    match (amount, units) {
        (Some(amount), _) => format!("{resource}={amount}"),
        (None, 1) => resource.clone(),
        (None, _) => format!("{resource}={}", text::units(*units, *measure)),
    }
}
