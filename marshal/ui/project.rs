//! What a project declares, and what is wrong with the set-up.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::shell::{Shell, Tone, say};
use super::table::{Table, faint, plain};
use super::text;
use crate::config::value::written;
use crate::config::{Action, Config, Declaration, Declared, Origin, command_line};
use crate::problem::Result;
use crate::queue::Need;

/// One thing that `doctor` looked at.
#[derive(Serialize)]
pub(crate) struct Finding {
    pub(crate) check: &'static str,
    pub(crate) verdict: Verdict,
    pub(crate) message: String,
    pub(crate) fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Verdict {
    Ok,
    Warning,
    Error,
}

pub(crate) fn steps_json(steps: &[Declared]) -> Value {
    let step = |step: &Declared| {
        let needs: Vec<&str> = step.needs.iter().map(|wish| wish.resource.as_str()).collect();
        json!({ "name": step.name, "description": step.description, "command": command(step), "needs": needs, "after": after(step) })
    };
    steps.iter().map(step).collect()
}

pub(crate) fn steps(shell: Shell, steps: &[Declared]) -> Result<()> {
    let mut table = Table::headed(&["STEP", "NEEDS", "DOES"]);
    for step in steps {
        let needs: Vec<String> = step.needs.iter().map(ToString::to_string).collect();
        let does = step
            .description
            .clone()
            .or_else(|| command(step))
            .map(|does| does.split_whitespace().collect::<Vec<_>>().join(" "));
        let after = (!step.after.is_empty()).then(|| format!("(after {})", after(step).join(", ")));
        let does: Vec<String> =
            does.map(|does| text::shortened(&does, 100)).into_iter().chain(after).collect();
        table.row([(Tone::Good, step.name.clone()), plain(needs.join(", ")), plain(does.join(" "))]);
    }
    shell.print(&table.render(shell.out, 0))
}

pub(crate) fn resources_json(config: &Config, resources: &[(&Declaration, Need)]) -> Value {
    let resource = |(declared, need): &(&Declaration, Need)| {
        let windows = need.windows.iter().map(|window| {
            json!({ "every": written(window.period.every()), "limit": window.limit, "from": window.period.from })
        });
        let set_by: Map<_, _> = declared
            .origins()
            .into_iter()
            .map(|(key, origin)| (key.to_owned(), json!(origin.file().map(|file| file.to_string_lossy()))))
            .collect();
        json!({
            "name": declared.name,
            "scope": need.resource.scope,
            "place": need.resource.place,
            "capacity": need.capacity,
            "exclusive": need.exclusive,
            "windows": windows.collect::<Vec<_>>(),
            "tolerance": need.tolerance,
            "set_by": set_by,
        })
    };
    json!({ "cpus": config.cpus(), "resources": resources.iter().map(resource).collect::<Vec<_>>() })
}

pub(crate) fn resources(shell: Shell, config: &Config, resources: &[(&Declaration, Need)]) -> Result<()> {
    let source = |origin: &Origin| faint(origin.file().map_or_else(|| "built in".to_owned(), text::folder));
    let mut table = Table::headed(&["RESOURCE", "KEY", "HERE", "SET BY"]);
    for (declared, need) in resources {
        let mut name = Some(declared.name.clone());
        for (key, origin) in declared.origins() {
            table.row([
                (Tone::Good, name.take().unwrap_or_default()),
                plain(key),
                plain(setting(key, need)),
                source(origin),
            ]);
        }
        if let Some(name) = name {
            table.row([(Tone::Good, name), plain(""), plain("unlimited"), source(&declared.origin)]);
        }
    }
    table.row([plain(""), plain("cpus"), plain(config.cpus().to_string()), source(&config.cpus_origin())]);
    shell.print(&table.render(shell.out, 0))
}

pub(crate) fn findings(shell: Shell, findings: &[Finding]) -> Result<()> {
    let mut table = Table::default();
    for finding in findings {
        let verdict = match finding.verdict {
            Verdict::Ok => (Tone::Good, "ok".to_owned()),
            Verdict::Warning => (Tone::Caution, "warning".to_owned()),
            Verdict::Error => (Tone::Bad, "error".to_owned()),
        };
        table.row([verdict, plain(finding.check), plain(&finding.message)]);
        finding
            .fix
            .iter()
            .for_each(|fix| table.row([plain(""), plain(""), (Tone::Strong, format!("fix: {fix}"))]));
    }
    shell.print(&table.render(shell.out, 0))
}

/// The argument parser's complaint, which quotes what was typed.
pub(crate) fn usage_error(shell: Shell, complaint: &str) {
    let lines: String = complaint.lines().map(|line| text::safe(line) + "\n").collect();
    say(&lines.replacen(
        "error",
        &shell.err.paint(Tone::Bad, "error"),
        usize::from(lines.starts_with("error")),
    ));
}

fn setting(key: &str, need: &Need) -> String {
    match key {
        "capacity" => need
            .capacity
            .map_or_else(|| "unlimited".to_owned(), |capacity| text::units(capacity, need.measure)),
        "exclusive" => need.exclusive.to_string(),
        "tolerance" => need.tolerance.to_string(),
        "windows" => {
            let windows = need
                .windows
                .iter()
                .map(|window| format!("{} per {}", window.limit, written(window.period.every())));
            windows.collect::<Vec<_>>().join(", ")
        }
        _ => [need.resource.scope.name().to_owned()]
            .into_iter()
            .chain(need.resource.place.iter().map(text::folder))
            .collect::<Vec<_>>()
            .join(" "),
    }
}

fn command(step: &Declared) -> Option<String> {
    let line = |words: &[String]| command_line(words.iter().map(AsRef::as_ref));
    match &step.action {
        Action::Cargo(args) => Some(format!("cargo {}", line(args))),
        Action::Npm(script) => Some(format!("npm run {script}")),
        Action::Run(words) => Some(line(words)),
        Action::Shell(script) => Some(script.clone()),
        Action::Group => None,
    }
}

fn after(step: &Declared) -> Vec<&str> {
    step.after.iter().map(|(name, _)| name.as_str()).collect()
}
