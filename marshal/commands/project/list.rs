//! The `list` command, which shows the project's steps.

use clap::Args;
use serde::Serialize;

use crate::commands::context::Context;
use crate::commands::flags::Format;
use crate::config::{DeclaredStep, NO_PROJECT, Project};
use crate::model::{Location, Problem, Result};
use crate::plan::{Overrides, Planner};
use crate::ui::table::{Table, plain};
use crate::ui::{Shell, Tone, text};

#[derive(Args)]
pub(crate) struct ListArgs {
    #[command(flatten)]
    format: Format,
}

impl ListArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<()> {
        context.reply(&self.format, &list_steps(context)?, print_steps)
    }
}

#[derive(Serialize)]
#[serde(transparent)]
pub(crate) struct ListReply {
    steps: Vec<StepSummary>,
    #[serde(skip)]
    project: Project,
}

#[derive(Serialize)]
struct StepSummary {
    name: String,
    description: Option<String>,
    /// This is `None` for a step that only groups others.
    command: Option<String>,
    needs: Vec<String>,
    after: Vec<String>,
    sequence: Vec<String>,
    finally: Vec<String>,
    service: bool,
    #[serde(skip)]
    needs_with_quantities: Vec<String>,
}

pub(crate) fn list_steps(context: &Context) -> Result<ListReply> {
    let config = context.load_config()?;
    let mut planner = Planner::new(&config, Overrides::default());
    let steps =
        config.steps()?.iter().map(|step| StepSummary::new(step, planner.command_text(step))).collect();
    Ok(ListReply { steps, project: config.project.clone() })
}

impl StepSummary {
    fn new(step: &DeclaredStep, command: Option<String>) -> Self {
        let names = |steps: &[(String, Location)]| steps.iter().map(|(name, _)| name.clone()).collect();
        Self {
            name: step.name.clone(),
            description: step.description.clone(),
            command,
            needs: step.needs.iter().map(|need| need.resource.clone()).collect(),
            after: names(&step.after),
            sequence: names(&step.sequence),
            finally: names(&step.finally),
            service: step.service.is_some(),
            needs_with_quantities: step.needs.iter().map(ToString::to_string).collect(),
        }
    }
}

pub(crate) fn print_steps(shell: Shell, ListReply { steps, project }: &ListReply) -> Result<()> {
    match (project, steps.as_slice()) {
        (Project::None, _) => return Err(Problem::new("there are no steps").help(NO_PROJECT)),
        (Project::File(path) | Project::Node(path), []) => {
            shell.note(&format!("`{}` has no steps", path.display()));
            return Ok(());
        }
        _ => {}
    }
    let mut table = Table::with_headings(&["STEP", "NEEDS", "DOES"]);
    for step in steps {
        let needs = step.needs_with_quantities.join(", ");
        table.row([(Tone::Good, step.name.clone()), plain(needs), plain(describe(step))]);
    }
    shell.print(&table.render(shell.out, 0))?;
    if !matches!(project, Project::File(_)) {
        shell.note("these steps are built in; `cargo marshal init` writes a marshal.toml for your own");
    }
    Ok(())
}

/// Returns the text of the column `DOES`.
fn describe(step: &StepSummary) -> String {
    let mut parts = Vec::new();
    if let Some(summary) = step.description.as_ref().or(step.command.as_ref()) {
        let on_one_line = summary.split_whitespace().collect::<Vec<_>>().join(" ");
        parts.push(text::shortened(&on_one_line, 100));
    }
    if step.description.is_none() && !step.sequence.is_empty() {
        parts.push(step.sequence.join(", then "));
    }
    if step.service {
        parts.push("(service)".to_owned());
    }
    for (key, names) in [("after", &step.after), ("finally", &step.finally)] {
        if !names.is_empty() {
            parts.push(format!("({key} {})", names.join(", ")));
        }
    }
    parts.join(" ")
}
