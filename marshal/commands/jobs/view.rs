//! Shows a job that another process runs: its state, its waits, its log and how it ended.

use std::io;

use nix::sys::signal::Signal;
use uuid::Uuid;

use crate::exec::Surface;
use crate::jobs::{State, StoredJob};
use crate::model::{Outcome, Problem};
use crate::sys::stdio::{Author, Stream};
use crate::ui::identity::short_id;
use crate::ui::{ProgressDisplay, Shell, Tone, reason, text, write_stderr};

/// How much is said about a job before it ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Each change of state, and each reason to wait.
    States,
    /// Only the reasons to wait, as `--tail` wants.
    Waits,
}

pub(crate) struct JobView {
    detail: Detail,
    progress: ProgressDisplay,
    surface: Surface,
    /// The state that was last shown.
    state: Option<State>,
    was_stale: bool,
    /// Whether the printed tail has ended with no newline. When bars are drawn, `progress` tracks that
    /// instead.
    is_mid_line: bool,
}

impl JobView {
    /// On `Surface::Log`, the view shows the log and nothing else.
    pub(crate) fn new(shell: Shell, surface: Surface, detail: Detail) -> Self {
        Self {
            detail,
            progress: ProgressDisplay::new(shell, surface),
            surface,
            state: None,
            was_stale: false,
            is_mid_line: false,
        }
    }

    /// Clears the bars, and returns the shell for a last message. `signal` is the one that this process got,
    /// if any.
    pub(crate) fn close(mut self, signal: Option<Signal>) -> Shell {
        if signal == Some(Signal::SIGINT) {
            self.progress.record_echo();
        }
        if self.is_mid_line {
            write_stderr("\n");
        }
        self.progress.shell()
    }

    /// Says how the job has ended, or that it has not.
    pub(crate) fn conclude(self, job: &StoredJob, signal: Option<Signal>) {
        let shell = self.close(signal);
        let id = job.id();
        match (job.state, &job.status.ending) {
            (State::Completed, Some(ending)) => {
                if let Some(problem) = reason::ending_problem(&job.description.label, ending) {
                    shell.error(&problem);
                }
                let (tone, result) = reason::short_result(ending);
                let code = if ending.outcome == Outcome::Exited && !ending.is_success() {
                    String::new()
                } else {
                    format!(", exit {}", ending.exit_code)
                };
                shell.status(
                    tone,
                    "Completed",
                    &format!("{}: {result}{code}", title(job.id(), &job.description.label)),
                );
            }
            (State::Dead, _) if job.command_alive => {
                let problem = Problem::new(format!(
                    "job {id} is dead: the marshal that ran it is gone, but its command still runs"
                ));
                let help =
                    format!("watch it with `cargo marshal logs --follow {id}`, or end it with `cancel`");
                shell.error(&problem.help(help));
            }
            (State::Dead, _) => {
                let problem = Problem::new(format!(
                    "job {id} is dead: its marshal and its command are gone, with no result recorded"
                ));
                shell.error(&problem.help(format!("see how far it got with `cargo marshal logs {id}`")));
            }
            (State::Unknown, _) => {
                let problem = Problem::new(format!("job {id} is in a state unknown to this release"));
                shell.error(&problem.help(reason::UPGRADE));
            }
            (state, _) => shell.note(&format!(
                "the job is still {}; keep waiting with `cargo marshal wait {id}`",
                state.name()
            )),
        }
    }

    pub(super) fn draws_bars(&self) -> bool {
        self.surface == Surface::Bars
    }

    /// Brings the display up to date with the job as it has just been read.
    pub(super) fn show(&mut self, job: &StoredJob) {
        let is_new = self.state.replace(job.state) != Some(job.state);
        if is_new && job.is_in_flight() && self.surface == Surface::Plain && self.detail == Detail::States {
            let name = job.state.name();
            self.progress.shell().status(
                Tone::Busy,
                &(name[..1].to_uppercase() + &name[1..]),
                &title(job.id(), &job.description.label),
            );
        }
        if job.is_stale() && !std::mem::replace(&mut self.was_stale, true) {
            let silence = text::age(job.status.heartbeat);
            self.progress.shell().warn(&Problem::new(format!(
                "the job is stale: its marshal is alive, but has been silent for {silence}"
            )));
        }
        match (job.is_paused(), self.progress.is_paused()) {
            (true, false) => self.progress.pause(&job.id().to_string()),
            (false, true) => self.progress.resume(),
            _ => {}
        }
        let active = if job.is_in_flight() { job.status.active.as_slice() } else { &[] };
        self.progress.retain(|step| active.iter().any(|activity| activity.step == step));
        for activity in active {
            self.progress.set(activity);
        }
        self.progress.tick();
    }

    /// Prints a part of the job's log.
    pub(super) fn output(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.is_mid_line = self.detail == Detail::Waits && !self.draws_bars() && !bytes.ends_with(b"\n");
        self.progress.output(Stream::Out, Author::Marshal, bytes)
    }

    pub(super) fn clear_bars(&mut self) {
        self.progress.clear_bars();
    }
}

/// Names a job in a message, as in `job 1a2b3c4d (test)`.
pub(super) fn title(id: Uuid, label: &str) -> String {
    format!("job {} ({})", short_id(id), text::shortened(label, 60))
}
