//! `run --watch`, which plans and runs again each time that the files change.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;

use super::foreground::run_and_report;
use super::report::RunReport;
use crate::config::Config;
use crate::exec::{RunKind, WatchedFiles};
use crate::model::{Moment, Problem, Result};
use crate::plan::Plan;
use crate::process::signals;
use crate::queue::Queue;
use crate::ui::{Shell, Tone, reason, text};
use crate::watch::{FileSet, RunTimes, Watcher};

/// The thread that watches during one run and after it. It gives the watcher back with the files that have changed.
type WatchThread = JoinHandle<(Watcher, Result<Vec<PathBuf>>)>;

/// Returns only if the first plan cannot be made, or the files cannot be watched. Otherwise a signal ends marshal.
pub(super) fn run(
    shell: Shell,
    report: &RunReport,
    make_plan: impl Fn() -> Result<(Config, Plan)>,
) -> Result<u8> {
    let queue = Queue::open()?;
    let (config, first_plan) = make_plan()?;
    let here = config.here.clone();
    let mut watcher = Watcher::new(FileSet::new(&queue, &config, &first_plan)?)?;
    let mut plan = Some(first_plan);
    let mut waiting_since = None;
    loop {
        let file_count = watcher.file_count();
        let times = Arc::new(RunTimes::begin());
        let has_changed = Arc::new(AtomicBool::new(false));
        let (thread, change_pipe) =
            start_watching(watcher, times.clone(), has_changed.clone(), shell, here.clone())
                .map_err(|cause| Problem::new(format!("cannot watch for changes: {cause}")))?;
        if let Some(plan) = &plan {
            let since = waiting_since.unwrap_or_else(Moment::now);
            let finished =
                run_and_report(shell, plan, report, RunKind::Watched(WatchedFiles::new(change_pipe, since)));
            signals::release();
            // Ctrl-C ends the watch, even if the command has taken it for something else.
            if let Some(signal) = signals::ending_signal() {
                signals::die_by(signal);
            }
            // A run that is restarted before anything has started keeps its place in the queue.
            let has_started = finished?.reports.iter().any(|report| report.ran.is_some());
            waiting_since = if !has_started && has_changed.load(SeqCst) { Some(since) } else { None };
        }
        times.end();
        if !has_changed.load(SeqCst) {
            shell.status(
                Tone::Busy,
                "Watching",
                &format!("{}; Ctrl-C ends it", text::counted(file_count, "file")),
            );
        }
        let changed;
        (watcher, changed) = thread.join().map_err(|_| Problem::new("the watcher has failed"))?;
        let names: Vec<String> = changed?.iter().map(|file| shown(file, &here)).collect();
        shell.status(Tone::Busy, "Changed", &reason::first_few(&names, String::clone));

        watcher.take_baseline()?;
        // A file may be broken for a moment while it is edited, so the old files stay watched.
        plan = match make_plan() {
            Ok((config, plan)) => {
                watcher.switch_to(FileSet::new(&queue, &config, &plan)?)?;
                Some(plan)
            }
            Err(problem) => {
                shell.error(&problem);
                None
            }
        };
    }
}

/// Returns the thread, and a pipe that it closes when the files have changed.
///
/// The thread sets `has_changed` before it closes the pipe, since the run may end before the thread does.
fn start_watching(
    mut watcher: Watcher,
    times: Arc<RunTimes>,
    has_changed: Arc<AtomicBool>,
    shell: Shell,
    here: PathBuf,
) -> io::Result<(WatchThread, io::PipeReader)> {
    let (change_pipe, writer) = io::pipe()?;
    let warn = move |file: &Path| {
        let message = format!("every run writes `{}`, so changes to it are now ignored", shown(file, &here));
        shell.warn(&Problem::new(message).help("list it in the step's `outputs`, or have git ignore it"));
    };
    let thread = signals::spawn_with_signals_blocked(move || {
        let changed = watcher.wait_for_change(&times, warn);
        has_changed.store(true, SeqCst);
        drop(writer);
        (watcher, changed)
    })?;
    Ok((thread, change_pipe))
}

fn shown(file: &Path, here: &Path) -> String {
    file.strip_prefix(here).unwrap_or(file).to_string_lossy().into_owned()
}
