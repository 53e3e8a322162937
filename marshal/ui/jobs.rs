//! Detached jobs: as a list, and followed as they go.

use std::io;

use nix::sys::signal::Signal;
use uuid::Uuid;

use super::identity::{self, short_id};
use super::progress::ProgressDisplay;
use super::screen::page_width;
use super::shell::{Palette, Shell, Tone, say};
use super::table::{Squeeze, Table, faint, plain};
use super::{reason, text};
use crate::exec::Surface;
use crate::jobs::submit::FollowedJob;
use crate::jobs::{State, StoredJob};
use crate::model::{Ending, Outcome, Problem, Result};
use crate::ops::follow::{Followed, Follower};
use crate::ops::jobs::JobReply;
use crate::ops::wait::WaitReply;
use crate::sys::files::with_tilde;
use crate::sys::stdio::{Author, Stream};

pub(crate) fn list(shell: Shell, jobs: &[JobReply]) -> Result<()> {
    if jobs.is_empty() {
        shell.note("there are no jobs; `cargo marshal run --detach` starts one");
        return Ok(());
    }
    shell.print(&table(jobs, shell.out, 0))
}

pub(super) fn table(jobs: &[JobReply], palette: Palette, indent: usize) -> String {
    let has_branch = jobs.iter().any(|job| job.provenance.branch.is_some());
    let has_agent = jobs.iter().any(|job| job.provenance.agent.is_some());
    let [branch, agent] =
        [(has_branch, "BRANCH"), (has_agent, "AGENT")].map(|(has, name)| if has { name } else { "" });
    let mut table = Table::headed(&["JOB", "STATE", "AGE", "LABEL", "WORKTREE", branch, agent]);
    for job in jobs {
        table.row([
            plain(short_id(job.id)),
            state(job),
            plain(text::age(job.created)),
            plain(&job.label),
            faint(identity::folder_name(&job.cwd, &job.provenance)),
            faint(job.provenance.branch.clone().unwrap_or_default()),
            faint(identity::agent(&job.provenance).unwrap_or_default()),
        ]);
    }
    table.render_within(palette, indent, &Squeeze { width: page_width(), shrinking: &[3, 4, 5], spare: &[] })
}

/// Says which job a run follows. One that `outlives` its caller goes on without it.
pub(crate) fn announce(shell: Shell, attached: &FollowedJob, outlives: bool) {
    let what = match (attached.is_joined(), outlives) {
        (true, _) if !attached.job.is_in_flight() => {
            "which did the same on these same files, and whose result nobody has had"
        }
        (true, _) => "which does the same, and goes on if this command ends",
        (false, true) => "which goes on if this command ends",
        (false, false) => "which ends with this sandbox",
    };
    shell.status(Tone::Good, "Following", &format!("job {}, {what}", attached.job.id()));
}

/// Says what could make a result be taken for another.
pub(crate) fn qualify(shell: Shell, WaitReply { job, outdated, is_from_elsewhere }: &WaitReply) {
    if *is_from_elsewhere {
        shell.note(&format!("{} was started in {}", title(job.id, &job.label), with_tilde(&job.cwd)));
    }
    if outdated.is_none() && job.ending.as_ref().is_some_and(Ending::has_verdict) {
        shell.note("marshal cannot tell whether its files have changed since it started");
    }
    if *outdated == Some(true) {
        let problem = Problem::new(format!(
            "the checkout has changed since {} started, so its result may be for other code",
            title(job.id, &job.label)
        ));
        shell.warn(&problem.help("run it again with `cargo marshal run --share`"));
    }
}

fn state(job: &JobReply) -> (Tone, String) {
    match (job.state, &job.ending) {
        (State::Completed, Some(ending)) => {
            let (tone, result) = reason::result(ending);
            (tone, format!("completed: {result}"))
        }
        (State::Dead, _) if job.command_alive => (Tone::Bad, "dead: command still runs".to_owned()),
        (State::Dead, _) => (Tone::Bad, "dead".to_owned()),
        (State::Unknown, _) => (Tone::Caution, "unknown".to_owned()),
        (state, _) if job.stale => (Tone::Caution, format!("{}: stale", state.name())),
        (state, _) => (Tone::Busy, state.name().to_owned()),
    }
}

/// What is said of a job while it goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    States,
    Waits,
}

pub(crate) struct JobView {
    detail: Detail,
    progress: ProgressDisplay,
    surface: Surface,
    state: Option<State>,
    was_stale: bool,
    /// A tail has ended with no newline, where no bars see to that.
    is_mid_line: bool,
}

impl JobView {
    /// On `Surface::Log` it shows the log and nothing else.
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

    /// Clears the way for a last message, after any `signal` that ended the following.
    pub(crate) fn leave(mut self, signal: Option<Signal>) -> Shell {
        if signal == Some(Signal::SIGINT) {
            self.progress.note_echo();
        }
        if self.is_mid_line {
            say("\n");
        }
        self.progress.shell()
    }

    /// Says how the job has ended, or that it has not.
    pub(crate) fn conclude(self, Followed { job, signal }: &Followed) {
        let shell = self.leave(*signal);
        let id = job.id();
        match (job.state, &job.status.ending) {
            (State::Completed, Some(ending)) => {
                if let Some(problem) = reason::of_ending(&job.description.label, ending) {
                    shell.error(&problem);
                }
                let (tone, result) = reason::result(ending);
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
            (State::Dead, _) => shell.error(&if job.command_alive {
                Problem::new(format!("job {id} is dead: its supervisor is gone, but its command still runs"))
                    .help(format!(
                        "watch it with `cargo marshal logs --follow {id}`, or end it with `cancel`"
                    ))
            } else {
                Problem::new(format!(
                    "job {id} is dead: its supervisor and its command are gone, with no result recorded"
                ))
                .help(format!("see how far it came with `cargo marshal logs {id}`"))
            }),
            (State::Unknown, _) => {
                let problem = Problem::new(format!("job {id} is in a state unknown to this release"));
                shell.error(&problem.help(reason::UPGRADE));
            }
            (state, _) => shell
                .note(&format!("the job is still {}; go on with `cargo marshal wait {id}`", state.name())),
        }
    }
}

impl Follower for JobView {
    fn draws(&self) -> bool {
        self.surface == Surface::Bars
    }

    fn show(&mut self, job: &StoredJob) {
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
                "the job is stale: its supervisor lives, but has been silent for {silence}"
            )));
        }
        let active = if job.is_in_flight() { job.status.active.as_slice() } else { &[] };
        self.progress.retain(|step| active.iter().any(|activity| activity.step == step));
        active.iter().for_each(|activity| self.progress.set(activity));
        self.progress.tick();
    }

    fn output(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.is_mid_line = self.detail == Detail::Waits && !self.draws() && !bytes.ends_with(b"\n");
        self.progress.output(Stream::Out, Author::Marshal, bytes)
    }

    fn clear_bars(&mut self) {
        self.progress.clear_bars();
    }
}

fn title(id: Uuid, label: &str) -> String {
    format!("job {} ({})", short_id(id), text::shortened(label, 60))
}
