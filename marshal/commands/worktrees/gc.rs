//! The `gc` command. It shows what build output it would remove, asks, and says what it has freed.

use std::time::Duration;

use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use super::current;
use crate::commands::confirm;
use crate::commands::context::Context;
use crate::commands::flags::Format;
use crate::config::{max_cache_bytes, value};
use crate::gc::{FolderReason, GcPlan, Goal, KeptBecause, KeptFolder, PlannedFolder};
use crate::model::{Problem, Result, exit};
use crate::queue::Queue;
use crate::sys::agent;
use crate::sys::files::with_tilde;
use crate::ui::table::{Table, faint, plain};
use crate::ui::{Shell, Tone, text};

const DEFAULT_AGE: Duration = Duration::from_secs(14 * 24 * 3600);

#[derive(Args)]
pub(crate) struct GcArgs {
    /// Remove what was last built longer ago than this [default: 14d, or any age with --free]
    #[arg(long, value_name = "TIME", value_parser = value::minutes_or_duration)]
    older_than: Option<Duration>,

    /// Stop once this much of the disk is free, as in 50GiB
    #[arg(long, value_name = "SIZE", value_parser = value::size)]
    free: Option<u64>,

    /// Do not ask
    #[arg(short, long)]
    yes: bool,

    /// Show the plan, and remove nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    format: Format,
}

/// What would be removed, or what has been.
#[derive(Serialize)]
struct GcReply {
    folders: Vec<FolderReply>,
    kept: Vec<KeptReply>,
    cache_entries: usize,
    cache_bytes: u64,
    /// The disk that the folders and the cache's entries free together.
    bytes: u64,
}

#[derive(Serialize)]
struct FolderReply {
    path: String,
    bytes: u64,
    last_build: Option<Timestamp>,
    reason: FolderReason,
}

#[derive(Serialize)]
struct KeptReply {
    path: String,
    #[serde(flatten)]
    because: KeptBecause,
}

impl GcArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<u8> {
        let shell = context.shell;
        if !self.dry_run && agent::is_sandboxed() {
            let problem = Problem::new("`gc` cannot see from a sandbox which programs are running");
            return Err(problem.help("run it outside the sandbox"));
        }
        if self.format.json && !self.yes && !self.dry_run {
            return Err(Problem::new("`gc --json` does not ask").help("add `--yes` or `--dry-run`"));
        }
        let goal = Goal {
            older_than: if self.free.is_some() {
                self.older_than
            } else {
                self.older_than.or(Some(DEFAULT_AGE))
            },
            free_bytes: self.free,
            max_cache_bytes: Some(max_cache_bytes()?),
            current: current::root(context),
            for_build: None,
        };
        let queue = Queue::open()?;
        let mut plan = GcPlan::new(&queue, &goal)?;
        if let Some(wanted) = self.free
            && plan.falls_short
        {
            shell.note(&format!(
                "removing all unused build output leaves less than {} free",
                text::size(wanted)
            ));
        }
        if self.dry_run || plan.is_empty() {
            context.reply(&self.format, &GcReply::from(&plan), print_plan)?;
            return Ok(exit::SUCCESS);
        }
        if !self.format.json {
            print_plan(shell, &GcReply::from(&plan))?;
        }
        if !self.yes {
            confirm::ask("Remove this build output?")?;
        }
        let kept_before = plan.kept.len();
        let problems = plan.carry_out(&queue);
        context.reply(&self.format, &GcReply::from(&plan), |shell, reply| {
            for kept in &reply.kept[kept_before..] {
                shell.status(
                    Tone::Caution,
                    "Kept",
                    &format!("{}: {}", with_tilde(&kept.path), why_kept(&kept.because)),
                );
            }
            shell.status(Tone::Good, "Freed", &text::size(reply.bytes));
            Ok(())
        })?;
        problems.iter().for_each(|problem| shell.error(problem));
        Ok(if problems.is_empty() { exit::SUCCESS } else { exit::ERROR })
    }
}

impl From<&GcPlan> for GcReply {
    fn from(plan: &GcPlan) -> Self {
        let folder = |&PlannedFolder { ref path, bytes, last_build, reason, .. }: &PlannedFolder| {
            FolderReply { path: path.to_string_lossy().into_owned(), bytes, last_build, reason }
        };
        let kept = |KeptFolder { path, because }: &KeptFolder| KeptReply {
            path: path.to_string_lossy().into_owned(),
            because: because.clone(),
        };
        Self {
            folders: plan.folders.iter().map(folder).collect(),
            kept: plan.kept.iter().map(kept).collect(),
            cache_entries: plan.cache.len(),
            cache_bytes: plan.cache_bytes(),
            bytes: plan.bytes(),
        }
    }
}

fn print_plan(shell: Shell, reply: &GcReply) -> Result<()> {
    let mut table = Table::default();
    for folder in &reply.folders {
        let why = match (folder.reason, folder.last_build) {
            (FolderReason::WorktreeGone, _) => "its worktree is gone".to_owned(),
            (_, Some(last_build)) => format!("built {}", text::ago(last_build)),
            (_, None) => "left over".to_owned(),
        };
        table.row([
            plain("remove"),
            plain(text::size(folder.bytes)),
            faint(why),
            plain(with_tilde(&folder.path)),
        ]);
    }
    if reply.cache_entries > 0 {
        let entries = text::counted(reply.cache_entries, "result");
        let size = text::size(reply.cache_bytes);
        table.row([plain("remove"), plain(size), faint(entries), plain("the crate cache")]);
    }
    for kept in &reply.kept {
        table.row([faint("keep"), plain(""), faint(why_kept(&kept.because)), plain(with_tilde(&kept.path))]);
    }
    shell.print(&table.render(shell.out, 0))?;
    if reply.folders.is_empty() && reply.cache_entries == 0 {
        shell.line("there is nothing to remove")
    } else {
        shell.line(&format!("{} in all; only what cargo can make again is removed", text::size(reply.bytes)))
    }
}

fn why_kept(because: &KeptBecause) -> String {
    match because {
        KeptBecause::Locked => "a build has locked it".to_owned(),
        KeptBecause::Process { pid } => format!("pid {pid} is using it"),
        KeptBecause::Run => "its worktree has a run".to_owned(),
        KeptBecause::BuiltMeanwhile => "it has just been built".to_owned(),
        KeptBecause::Unconfirmed => "only sandboxes have used it; run `gc` in it".to_owned(),
    }
}
