//! Detached jobs: as a list, as JSON, and followed as they go.

use std::io;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::board::Board;
use super::shell::{Palette, Shell, Tone};
use super::table::{Table, faint, plain};
use super::{reason, text};
use crate::job::{Job, Outcome, State};
use crate::problem::{Problem, Result};
use crate::run::follow::{Followed, Follower};
use crate::run::{Stream, Surface};

/// Enough of an id to be unique among a month of jobs.
const SHORT_ID: usize = 8;

pub(crate) fn json(job: &Job) -> Value {
    let ending = job.status.ending.as_ref();
    let mut resources: Vec<&str> = job.description.needs.iter().map(|need| need.name()).collect();
    resources.sort_unstable();
    resources.dedup();
    json!({
        "id": job.id(),
        "state": job.state.name(),
        "outcome": ending.map(|ending| ending.outcome),
        "exit_code": ending.map(|ending| ending.exit_code),
        "signal": ending.and_then(|ending| ending.signal),
        "blocked": job.blocked(),
        "error": ending.and_then(|ending| ending.error.as_ref()),
        "label": job.description.label,
        "resources": resources,
        "cwd": job.description.cwd,
        "pid": job.status.pid,
        "command_alive": job.command_alive,
        "created": job.description.created,
        "heartbeat": job.status.heartbeat,
        "stale": job.is_stale(),
        "dir": job.folder.to_string_lossy(),
        "log": job.log().to_string_lossy(),
    })
}

pub(crate) fn list(shell: Shell, jobs: &[Job]) -> Result<()> {
    if jobs.is_empty() {
        shell.note("there are no jobs; `cargo marshal run --detach` starts one");
        return Ok(());
    }
    shell.print(&table(jobs, shell.out, 0))
}

pub(super) fn table(jobs: &[Job], palette: Palette, indent: usize) -> String {
    let mut table = Table::headed(&["JOB", "STATE", "AGE", "LABEL", "FOLDER"]);
    for job in jobs {
        let description = &job.description;
        let (age, folder) = (text::age(description.created), text::folder(&description.cwd));
        table.row([plain(short_id(job)), state(job), plain(age), plain(&description.label), faint(folder)]);
    }
    table.render(palette, indent)
}

fn short_id(job: &Job) -> String {
    job.id().to_string().chars().take(SHORT_ID).collect()
}

fn state(job: &Job) -> (Tone, String) {
    match (job.state, &job.status.ending) {
        (State::Completed, Some(ending)) => {
            let (tone, result) = reason::result(ending);
            (tone, format!("completed: {result}"))
        }
        (State::Dead, _) if job.command_alive => (Tone::Bad, "dead: command still runs".to_owned()),
        (State::Dead, _) => (Tone::Bad, "dead".to_owned()),
        (state, _) if job.is_stale() => (Tone::Caution, format!("{}: stale", state.name())),
        (state, _) => (Tone::Busy, state.name().to_owned()),
    }
}

pub(crate) struct JobView {
    board: Board,
    surface: Surface,
    state: Option<State>,
    was_stale: bool,
}

impl JobView {
    /// On `Surface::Log` it shows the log and nothing else.
    pub(crate) fn new(shell: Shell, surface: Surface) -> Self {
        Self { board: Board::new(shell, surface), surface, state: None, was_stale: false }
    }

    /// Says how the job has ended, or that it has not.
    pub(crate) fn conclude(mut self, Followed { job, signal }: &Followed) {
        if *signal == Some(Signal::SIGINT) {
            self.board.note_echo();
        }
        let shell = self.board.shell();
        let id = job.id();
        match (job.state, &job.status.ending) {
            (State::Completed, Some(ending)) => {
                if let Some(problem) = reason::complaint(&job.description.label, ending) {
                    shell.error(&problem);
                }
                let (tone, result) = reason::result(ending);
                let code = if ending.outcome == Outcome::Exited && !ending.is_success() {
                    String::new()
                } else {
                    format!(", exit {}", ending.exit_code)
                };
                shell.status(tone, "Completed", &format!("{}: {result}{code}", title(job)));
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
            (state, _) => shell
                .note(&format!("the job is still {}; go on with `cargo marshal wait {id}`", state.name())),
        }
    }
}

impl Follower for JobView {
    fn draws(&self) -> bool {
        self.surface == Surface::Bars
    }

    fn show(&mut self, job: &Job) {
        let is_new = self.state.replace(job.state) != Some(job.state);
        if is_new && job.is_in_flight() && self.surface == Surface::Plain {
            let name = job.state.name();
            self.board.shell().status(Tone::Busy, &(name[..1].to_uppercase() + &name[1..]), &title(job));
        }
        if job.is_stale() && !std::mem::replace(&mut self.was_stale, true) {
            let silence = text::age(job.status.heartbeat);
            self.board.shell().warn(&Problem::new(format!(
                "the job is stale: its supervisor lives, but has been silent for {silence}"
            )));
        }
        let active = if job.is_in_flight() { job.status.active.as_slice() } else { &[] };
        self.board.retain(|step| active.iter().any(|activity| activity.step == step));
        active.iter().for_each(|activity| self.board.set(activity));
        self.board.tick();
    }

    fn output(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.board.output(Stream::Out, bytes)
    }

    fn step_aside(&mut self) {
        self.board.step_aside();
    }
}

fn title(job: &Job) -> String {
    format!("job {} ({})", short_id(job), text::shortened(&job.description.label, 60))
}
