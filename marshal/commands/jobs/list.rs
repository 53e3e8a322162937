//! The `jobs` command. Its JSON is also how other commands show a job.

use clap::Args;
use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use crate::commands::context::Context;
use crate::commands::fields::EndingFields;
use crate::commands::flags::Format;
use crate::jobs::{JobStore, State, StoredJob};
use crate::model::{Ending, Provenance, Result, WaitReason};
use crate::queue::Queue;
use crate::ui::identity::{self, short_id};
use crate::ui::table::{Fit, Table, faint, plain};
use crate::ui::{Palette, Tone, page_width, reason, text};

#[derive(Args)]
pub(crate) struct JobsArgs {
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,

    #[command(flatten)]
    format: Format,
}

impl JobsArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<()> {
        let (jobs, warnings) = JobStore(&Queue::open()?).newest(self.limit)?;
        context.shell.warn_of_each(&warnings);
        let replies: Vec<JobReply> = jobs.iter().map(JobReply::from).collect();
        context.reply(&self.format, &replies, |shell, jobs| {
            if jobs.is_empty() {
                shell.note("there are no jobs; `cargo marshal run --detach` starts one");
                return Ok(());
            }
            shell.print(&render_table(jobs, shell.out))
        })
    }
}

/// One job in the JSON.
#[derive(Serialize)]
pub(crate) struct JobReply {
    pub(super) id: Uuid,
    run: Uuid,
    state: State,
    #[serde(flatten)]
    ending_fields: EndingFields,
    blocked: Option<WaitReason>,
    error: Option<String>,
    pub(super) label: String,
    resources: Vec<String>,
    pub(super) cwd: String,
    #[serde(flatten)]
    provenance: Provenance,
    pid: Option<u32>,
    command_alive: bool,
    created: Timestamp,
    heartbeat: Timestamp,
    stale: bool,
    paused: bool,
    dir: String,
    log: String,
    #[serde(skip)]
    pub(super) ending: Option<Ending>,
}

impl From<&StoredJob> for JobReply {
    fn from(job: &StoredJob) -> Self {
        let StoredJob { description, status, .. } = job;
        let mut resources: Vec<String> = description.all_needs().map(|need| need.name().to_owned()).collect();
        resources.sort_unstable();
        resources.dedup();
        Self {
            id: description.id,
            run: description.id,
            state: job.state,
            ending_fields: EndingFields::new(status.ending.as_ref()),
            blocked: job.blocked().cloned(),
            error: status.ending.as_ref().and_then(Ending::error_message),
            label: description.label.clone(),
            resources,
            cwd: description.cwd.clone(),
            provenance: description.provenance.clone(),
            pid: status.pid,
            command_alive: job.command_alive,
            created: description.created,
            heartbeat: status.heartbeat,
            stale: job.is_stale(),
            paused: job.is_paused(),
            dir: job.folder.shown().to_string_lossy().into_owned(),
            log: job.log().shown().to_string_lossy().into_owned(),
            ending: status.ending.clone(),
        }
    }
}

fn render_table(jobs: &[JobReply], palette: Palette) -> String {
    let has_branch = jobs.iter().any(|job| job.provenance.branch.is_some());
    let has_agent = jobs.iter().any(|job| job.provenance.agent.is_some());
    // A column with no heading and no cells takes no room.
    let branch = if has_branch { "BRANCH" } else { "" };
    let agent = if has_agent { "AGENT" } else { "" };
    let mut table = Table::with_headings(&["JOB", "STATE", "AGE", "LABEL", "WORKTREE", branch, agent]);
    for job in jobs {
        table.row([
            plain(short_id(job.id)),
            state_cell(job),
            plain(text::age(job.created)),
            plain(&job.label),
            faint(identity::folder_name(&job.cwd, &job.provenance)),
            faint(job.provenance.branch.clone().unwrap_or_default()),
            faint(identity::agent(&job.provenance).unwrap_or_default()),
        ]);
    }
    table.render_within(palette, 0, &Fit { width: page_width(), shrinkable: &[3, 4, 5], optional: &[] })
}

fn state_cell(job: &JobReply) -> (Tone, String) {
    match (job.state, &job.ending) {
        (State::Completed, Some(ending)) => {
            let (tone, result) = reason::short_result(ending);
            (tone, format!("completed: {result}"))
        }
        (State::Dead, _) if job.command_alive => (Tone::Bad, "dead: command still runs".to_owned()),
        (State::Dead, _) => (Tone::Bad, "dead".to_owned()),
        (State::Unknown, _) => (Tone::Caution, "unknown".to_owned()),
        _ if job.paused => (Tone::Caution, "paused".to_owned()),
        (state, _) if job.stale => (Tone::Caution, format!("{}: stale", state.name())),
        (state, _) => (Tone::Busy, state.name().to_owned()),
    }
}
