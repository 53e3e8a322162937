//! A detached job's own process: the foreground's runner, with its progress written down.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::record::Progress;
use super::results::Since;
use super::store::{JobStore, OpenJob};
use super::{checkout, prune};
use crate::exec::runner::{self, AsJob, JobLifetime};
use crate::exec::{Event, Observer, Surface};
use crate::model::{Ending, Moment, Problem, Result};
use crate::plan::Plan;
use crate::policy::Heartbeat;
use crate::process::{helper, signals};
use crate::queue::Queue;
use crate::sys::fail_point;
use crate::sys::stdio::Stream;

/// The hidden command that makes this binary a supervisor.
pub(crate) const SUPERVISE: &str = "__supervise";

/// What a submitter sends, as one line.
#[derive(Serialize, Deserialize)]
pub(super) struct Handover {
    pub(super) plan: Plan,
    pub(super) tie: JobLifetime,
    /// The files that the submitter's output goes to.
    pub(super) redirections: Vec<String>,
    /// The descriptor at which a bound job finds its caller's.
    pub(super) stdin: Option<RawFd>,
}

/// Its stdin is the handover, its stdout the log and its stderr the job's lock.
///
/// `view` makes the observer that writes the log.
pub(crate) fn supervise(
    id: Uuid,
    view: impl for<'a> FnOnce(&'a Plan) -> Box<dyn Observer + 'a>,
) -> Result<()> {
    let mut line = String::new();
    let handover: Option<Handover> =
        io::stdin().read_line(&mut line).ok().and_then(|_| serde_json::from_str(&line).ok());
    helper::close_inherited_but(handover.as_ref().and_then(|handover| handover.stdin));
    let take_lock = || {
        let lock = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        nix::unistd::dup2_stderr(io::stdout())?;
        Ok(lock)
    };
    let lock =
        take_lock().map_err(|cause: io::Error| Problem::new(format!("cannot take over the job: {cause}")))?;
    let queue = Queue::open()?;
    let mut job = JobStore(&queue).adopt(id, lock)?;

    let ending = match handover {
        Some(handover) => run(&queue, &handover, &mut job, view(&handover.plan).as_mut())
            .unwrap_or_else(|problem| Ending::not_started(&problem.message)),
        None => Ending::not_started("its submitter ended before it had handed the job over"),
    };
    fail_point::reach("complete");
    job.complete(ending).map_err(|cause| queue.folder().error(cause))?;
    prune::start_if_due(&queue);
    Ok(())
}

fn run(queue: &Queue, handover: &Handover, job: &mut OpenJob, view: &mut dyn Observer) -> Result<Ending> {
    let Handover { plan, tie, stdin, .. } = handover;
    let (id, bell) = (job.id, job.bell.try_clone().map_err(|cause| queue.folder().error(cause))?);
    if matches!(tie, JobLifetime::Bound(_)) {
        bind_to_caller(queue.clone(), id, *stdin)
            .map_err(|cause| Problem::new(format!("cannot watch the job's caller: {cause}")))?;
    }
    let next_beat = Heartbeat::SUPERVISOR.next_after(Moment::now());
    let mut recorder = Recorder { queue, handover, job, view, next_beat };
    let as_job = AsJob { id, bell: &bell, tie, has_stdin: stdin.is_some() };
    let ending = runner::run(queue, plan, &mut recorder, Some(as_job))?.ending;
    if ending.has_verdict() && !ending.is_success() {
        recorder.note_checkout(Since::End);
    }
    Ok(ending)
}

/// Has the job cancelled when the pipe of its plan closes, and takes the caller's `stdin` in its place.
fn bind_to_caller(queue: Queue, job: Uuid, stdin: Option<RawFd>) -> io::Result<()> {
    let mut lifeline = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    if let Some(inherited) = stdin {
        // SAFETY: the submitter has left it open for this, and nothing else here owns it.
        nix::unistd::dup2_stdin(unsafe { OwnedFd::from_raw_fd(inherited) })?;
    }
    let watch = move || {
        let _ = io::copy(&mut lifeline, &mut io::sink());
        JobStore(&queue).ask_to_cancel(job);
    };
    signals::spawn_with_signals_blocked(watch).map(drop)
}

struct Recorder<'a> {
    queue: &'a Queue,
    handover: &'a Handover,
    job: &'a mut OpenJob,
    view: &'a mut dyn Observer,
    next_beat: Moment,
}

impl Recorder<'_> {
    /// Call it before anything reads the checkout. Whoever then sees the job running finds its baseline.
    fn note_start(&mut self) {
        if self.job.status.progress < Progress::Running {
            self.note_checkout(Since::Start);
            self.job.status.progress = Progress::Running;
        }
    }

    fn note_checkout(&self, since: Since) {
        let Handover { plan, redirections, .. } = self.handover;
        checkout::baseline(self.queue, plan, redirections)
            .inspect(|baseline| self.job.set_baseline(since, baseline));
    }

    /// A write that fails, as on a full disk, is repeated at the next heartbeat.
    fn save(&mut self) {
        let _ = self.job.save();
        self.next_beat = Heartbeat::SUPERVISOR.next_after(Moment::now());
    }
}

impl Observer for Recorder<'_> {
    fn surface(&self) -> Surface {
        Surface::Log
    }

    fn is_quiet(&self) -> bool {
        self.view.is_quiet()
    }

    fn repeats_last_lines(&self) -> bool {
        self.view.repeats_last_lines()
    }

    fn notify(&mut self, event: Event<'_>) {
        self.view.notify(event);
        let status = &mut self.job.status;
        match event {
            Event::Changed(activity) | Event::Progressed(activity) if !status.active.contains(activity) => {
                status.progress = status.progress.max(Progress::Queued);
                status.active.retain(|earlier| earlier.step != activity.step);
                status.active.push(activity.clone());
                status.active.sort_by_key(|activity| activity.step);
                if activity.wait().is_none() {
                    self.note_start();
                }
                self.save();
            }
            Event::Ended(report) => {
                status.active.retain(|earlier| earlier.step != report.step);
                // Before the next sleep, unless the job's completion says it first.
                self.next_beat = Moment::now();
            }
            Event::Settling if status.progress < Progress::Running => {
                self.note_start();
                self.save();
            }
            Event::Asked => self.save(),
            _ => {}
        }
    }

    fn output(&mut self, step: usize, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.view.output(step, stream, bytes)
    }

    fn tick(&mut self) -> Option<Duration> {
        if Moment::now() >= self.next_beat {
            self.save();
        }
        self.view.tick().into_iter().chain([self.next_beat.since(Moment::now())]).min()
    }
}
