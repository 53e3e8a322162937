//! The `worktrees` command, which lists worktrees with their build output, ports and runs.

use std::collections::BTreeMap;
use std::path::Path;

use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use super::current;
use crate::commands::context::Context;
use crate::commands::flags::Format;
use crate::gc::build_folders;
use crate::gc::contents::{Contents, SizeCounter};
use crate::model::{Party, Problem, Result};
use crate::queue::{Inspection, Queue};
use crate::sys::files::with_tilde;
use crate::sys::git;
use crate::ui::table::{self, Fit, StyledLine, Table, faint, plain};
use crate::ui::{Tone, page_width, text};
use crate::worktrees::{KnownWorktree, Registry, Selection, Whereabouts, survey};

#[derive(Args)]
pub(crate) struct WorktreesArgs {
    /// List every worktree that marshal has seen, of any repository
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    format: Format,
}

pub(crate) struct WorktreeListing {
    worktrees: Vec<WorktreeReply>,
    /// The size of all their build folders, with each file counted once.
    total_bytes: u64,
}

#[derive(Serialize)]
struct WorktreeReply {
    path: String,
    /// The value of `MARSHAL_CHECKOUT`.
    name: String,
    state: WorktreeState,
    branch: Option<String>,
    build_folders: Vec<String>,
    build_bytes: u64,
    last_build: Option<Timestamp>,
    ports: BTreeMap<String, u16>,
    runs: Vec<LiveRun>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum WorktreeState {
    Present,
    Unreachable,
    Gone,
}

#[derive(Serialize)]
struct LiveRun {
    #[serde(flatten)]
    party: Party,
    run: String,
    waiting: bool,
}

impl WorktreesArgs {
    pub(crate) fn execute(self, context: &Context) -> Result<()> {
        let current = current::root(context);
        if current.is_none() && !self.all {
            let problem = Problem::new("this folder is in no repository or project");
            return Err(problem.help("`--all` lists every worktree that marshal has seen"));
        }
        let selection = if self.all { Selection::All } else { Selection::Repository };
        let listing = WorktreeListing::read(current.as_deref(), selection)?;
        context.reply(&self.format, &listing.worktrees, |shell, _| {
            shell.print(&table::page(shell.out, &listing.lines(page_width())))
        })
    }
}

impl WorktreeListing {
    /// Measures every build folder, which may take seconds. `current` is the worktree of the current folder.
    pub(crate) fn read(current: Option<&Path>, selection: Selection) -> Result<Self> {
        let queue = Queue::open()?;
        let known = survey(Registry(&queue), current, selection)?;
        let folders = build_folders::find(&known, current);
        let scanned: Vec<_> = folders
            .iter()
            .filter_map(|(path, users)| Some((path.as_path(), users, Contents::scan(path)?)))
            .collect();
        let inspection = queue.inspect_without_lock()?;
        let describe = |(index, worktree)| {
            let own = scanned.iter().filter(|(_, users, _)| users.contains(&index));
            WorktreeReply::new(worktree, own.map(|(path, _, contents)| (*path, contents)), &inspection)
        };
        let mut worktrees: Vec<WorktreeReply> = known.iter().enumerate().map(describe).collect();
        worktrees.retain(WorktreeReply::is_worth_listing);

        let mut counter = SizeCounter::default();
        let total_bytes =
            scanned.iter().map(|(_, _, contents)| counter.add_taken(&contents.whole_size)).sum();
        Ok(Self { worktrees, total_bytes })
    }

    pub(crate) fn lines(&self, width: usize) -> Vec<StyledLine> {
        const MAX_PATH_WIDTH: usize = 28;

        if self.worktrees.is_empty() {
            return vec![vec![plain("marshal has seen no worktree yet")]];
        }
        let mut table = Table::with_headings(&["WORKTREE", "BRANCH", "BUILD", "LAST BUILD", "PORTS", "RUNS"]);
        for worktree in &self.worktrees {
            let ports: Vec<String> =
                worktree.ports.iter().map(|(name, port)| format!("{name} {port}")).collect();
            let runs: Vec<&str> = worktree.runs.iter().map(|run| run.party.label.as_str()).collect();
            table.row([
                plain(text::shortened_at_start(&with_tilde(&worktree.path), MAX_PATH_WIDTH.max(width / 3))),
                match worktree.state {
                    WorktreeState::Present => plain(worktree.branch.clone().unwrap_or_default()),
                    WorktreeState::Unreachable => faint("(unreachable)"),
                    WorktreeState::Gone => (Tone::Caution, "(gone)".to_owned()),
                },
                plain(if worktree.build_folders.is_empty() {
                    String::new()
                } else {
                    text::size(worktree.build_bytes)
                }),
                plain(worktree.last_build.map(text::ago).unwrap_or_default()),
                plain(ports.join(", ")),
                plain(runs.join(", ")),
            ]);
        }
        let mut lines = table.lines_within(0, &Fit { width, shrinkable: &[1, 4, 5], optional: &[] });
        lines.push(vec![plain(format!("{} of build folders in all", text::size(self.total_bytes)))]);
        lines
    }
}

impl WorktreeReply {
    fn new<'a>(
        worktree: &KnownWorktree,
        folders: impl Iterator<Item = (&'a Path, &'a Contents)>,
        queue: &Inspection,
    ) -> Self {
        let state = match worktree.whereabouts {
            Whereabouts::At(_) => WorktreeState::Present,
            Whereabouts::Unreachable => WorktreeState::Unreachable,
            Whereabouts::Gone => WorktreeState::Gone,
        };
        let runs = queue.tickets().filter(|ticket| worktree.has_run(ticket)).map(|ticket| {
            let party = ticket.party(None, queue.now);
            LiveRun { run: party.run_id(), party, waiting: ticket.grant.is_none() }
        });
        let mut reply = Self {
            path: worktree.path().to_string_lossy().into_owned(),
            name: worktree.record.name.to_string(),
            state,
            branch: worktree.root().and_then(git::branch),
            build_folders: Vec::new(),
            build_bytes: 0,
            last_build: None,
            ports: if state == WorktreeState::Gone { BTreeMap::new() } else { worktree.record.ports.clone() },
            runs: runs.collect(),
        };
        let mut counter = SizeCounter::default();
        for (path, contents) in folders {
            reply.build_folders.push(path.to_string_lossy().into_owned());
            reply.build_bytes += counter.add_taken(&contents.whole_size);
            reply.last_build = reply.last_build.max(contents.last_build);
        }
        reply
    }

    /// A worktree that is gone is listed only for what it has left behind.
    fn is_worth_listing(&self) -> bool {
        self.state != WorktreeState::Gone || !self.build_folders.is_empty() || !self.runs.is_empty()
    }
}
