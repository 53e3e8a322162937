//! The thread that reads what `top` shows. It takes none of the queue's locks, so watching delays no run.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::unistd::Pid;

use super::details::Details;
use super::load::{Load, Scan};
use super::recent::RecentRuns;
use super::row::RunRow;
use crate::commands::context::{Context, current_folder};
use crate::commands::status::{self, RunStatus, StatusQuery, StatusReply};
use crate::commands::worktrees::{WorktreeListing, current};
use crate::history::Forecast;
use crate::model::{Moment, Problem, Result};
use crate::process::signals::spawn_with_signals_blocked;
use crate::queue::Queue;
use crate::sys::files;
use crate::ui::identity;
use crate::worktrees::Selection;

const RUNS_INTERVAL: Duration = Duration::from_secs(1);
const LOAD_INTERVAL: Duration = Duration::from_secs(2);
/// The first load is measured over this shorter time, so that the header is not left empty.
const FIRST_LOAD_INTERVAL: Duration = Duration::from_millis(300);
const RECENT_INTERVAL: Duration = Duration::from_secs(3);
/// Measuring build folders reads every file's size, so it is done this seldom, and only while it is shown.
const WORKTREES_INTERVAL: Duration = Duration::from_secs(60);
/// History is read again this often, so that the estimates learn from the runs that have ended.
const FORECAST_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Tab {
    #[default]
    Runs,
    Resources,
    Worktrees,
    Recent,
}

/// What the user is looking at. Anything else is not read.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Focus {
    pub(super) tab: Tab,
    /// The `RunRow::key` of the selected run.
    pub(super) selected: Option<String>,
    /// An action has changed the runs, so they are read without waiting for the next time.
    pub(super) wants_runs_now: bool,
}

pub(super) enum Update {
    Runs(Runs),
    Resources(Box<StatusReply>),
    /// What is wrong with the config, the state folder or the team's server, if anything is.
    Warning(Option<Problem>),
    Details(Details),
    Load(Load),
    Worktrees(Result<WorktreeListing>),
    Recent(RecentRuns),
}

#[derive(Default)]
pub(super) struct Runs {
    pub(super) rows: Vec<RunRow>,
    /// The count of the runs in each state, in words.
    pub(super) summary: String,
}

pub(super) struct Reader<F> {
    queue: Queue,
    query: StatusQuery,
    send: F,
    /// The worktree of the current folder, and a folder on the disk whose free space is shown.
    worktree: Option<PathBuf>,
    disk: PathBuf,
    focus: Focus,
    runs: Vec<RunStatus>,
    scan: Scan,
    worktree_scan: Option<JoinHandle<()>>,
}

/// When a reading is next due.
struct Timer(Moment);

impl Timer {
    /// Returns whether it is due, and if so sets the next time.
    fn restart_if_due(&mut self, interval: Duration) -> bool {
        let is_due = self.0 <= Moment::now();
        if is_due {
            self.0 = Moment::now() + interval;
        }
        is_due
    }
}

impl<F: Fn(Update) + Clone + Send + 'static> Reader<F> {
    /// Starts the thread, which calls `send` with each reading. It ends when the result is dropped.
    pub(super) fn start(context: &Context, query: StatusQuery, send: F) -> Result<Sender<Focus>> {
        let queue = Queue::open()?;
        let reader = Self {
            disk: current_folder().unwrap_or_else(|_| queue.path().to_owned()),
            queue,
            query,
            send,
            worktree: current::root(context),
            focus: Focus::default(),
            runs: Vec::new(),
            scan: Scan::take(None),
            worktree_scan: None,
        };
        let (sender, focuses) = mpsc::channel();
        spawn_with_signals_blocked(move || reader.run(&focuses))
            .map_err(|cause| Problem::new(format!("cannot start to read the queue: {cause}")))?;
        Ok(sender)
    }

    fn run(mut self, focuses: &Receiver<Focus>) {
        let queue = self.queue.clone();
        let mut forecast = Forecast::new(&queue);
        let [mut runs, mut recent, mut worktrees, mut estimates] = [(); 4].map(|()| Timer(Moment::now()));
        let mut load = Timer(Moment::now() + FIRST_LOAD_INTERVAL);
        loop {
            if estimates.restart_if_due(FORECAST_INTERVAL) {
                forecast = Forecast::new(&queue);
            }
            let is_load_due = load.restart_if_due(LOAD_INTERVAL);
            // The load is split by the runs that exist at that moment, so those are read with it.
            if is_load_due || std::mem::take(&mut self.focus.wants_runs_now) {
                runs = Timer(Moment::now());
            }
            if runs.restart_if_due(RUNS_INTERVAL) {
                self.read_runs(&forecast);
            }
            match self.focus.tab {
                Tab::Runs => self.read_details(),
                Tab::Recent if recent.restart_if_due(RECENT_INTERVAL) => {
                    (self.send)(Update::Recent(RecentRuns::read(&queue)))
                }
                Tab::Worktrees if worktrees.restart_if_due(WORKTREES_INTERVAL) => self.start_worktree_scan(),
                Tab::Resources | Tab::Recent | Tab::Worktrees => {}
            }
            if is_load_due {
                self.read_load();
            }
            match focuses.recv_timeout(runs.0.min(load.0).since(Moment::now())) {
                Ok(focus) => self.focus = focuses.try_iter().last().unwrap_or(focus),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn read_runs(&mut self, forecast: &Forecast) {
        let reply = match self.query.read_without_lock() {
            Ok(reply) => reply,
            Err(problem) => return (self.send)(Update::Warning(Some(problem))),
        };
        self.runs.clone_from(&reply.runs);
        let rows = self.runs.iter().map(|run| RunRow::new(run, forecast)).collect();
        (self.send)(Update::Runs(Runs { rows, summary: status::summary(&self.runs) }));
        (self.send)(Update::Warning(reply.warnings.iter().chain(&self.query.warnings).next().cloned()));
        (self.send)(Update::Resources(Box::new(reply)));
    }

    fn read_details(&self) {
        if let Some(run) =
            self.runs.iter().find(|run| Some(&run.ticket.party.id) == self.focus.selected.as_ref())
        {
            (self.send)(Update::Details(Details::read(&self.queue, run)));
        }
    }

    fn read_load(&mut self) {
        let scan = Scan::take(Some(&self.scan));
        (self.send)(Update::Load(Load {
            free_disk_bytes: files::free_disk(&self.disk),
            ..scan.load_since(&self.scan, &self.processes_of_runs())
        }));
        self.scan = scan;
    }

    /// Returns each run's marshal and its command. Only the kernel can name the command of a run in a sandbox, and the
    /// command of a shim's `cargo run` is no child of its marshal.
    fn processes_of_runs(&self) -> HashSet<Pid> {
        let parties = self.runs.iter().map(|run| &run.ticket.party);
        let marshals = parties.clone().filter_map(identity::pid).map(u32::cast_signed);
        let commands = parties.filter_map(|party| self.queue.command_pid(party.id.parse().ok()?).ok()?);
        marshals.chain(commands).filter(|&pid| pid > 0).map(Pid::from_raw).collect()
    }

    /// Measures the worktrees on another thread, so that the header goes on changing.
    fn start_worktree_scan(&mut self) {
        if self.worktree_scan.as_ref().is_none_or(JoinHandle::is_finished) {
            let (send, current) = (self.send.clone(), self.worktree.clone());
            let scan =
                move || send(Update::Worktrees(WorktreeListing::read(current.as_deref(), Selection::All)));
            self.worktree_scan = spawn_with_signals_blocked(scan).ok();
        }
    }
}
