//! A detached job's own process: the foreground's runner, with its progress written down.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use uuid::Uuid;

use super::runner::{self, AsJob, Tie};
use super::{Event, Observer, Surface, checkout, upkeep};
use crate::model::{Ending, Problem, Result};
use crate::policy::Heartbeat;
use crate::process::{helper, signals};
use crate::project::Plan;
use crate::queue::Queue;
use crate::records::{JobStore, OpenJob, Progress};
use crate::sys::stdio::Stream;
use crate::sys::{Moment, fail_point};

/// The hidden command that makes this binary a supervisor.
pub(crate) const SUPERVISE: &str = "__supervise";

/// Its stdin is a line with the plan and the tie, its stdout the log and its stderr the job's lock.
///
/// `view` makes the observer that writes the log.
pub(crate) fn supervise(
    id: Uuid,
    view: impl for<'a> FnOnce(&'a Plan) -> Box<dyn Observer + 'a>,
) -> Result<()> {
    helper::close_inherited_descriptors();
    let take_lock = || {
        let lock = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        nix::unistd::dup2_stderr(io::stdout())?;
        Ok(lock)
    };
    let lock =
        take_lock().map_err(|cause: io::Error| Problem::new(format!("cannot take over the job: {cause}")))?;
    let queue = Queue::open()?;
    let mut job = JobStore(&queue).adopt(id, lock)?;

    let mut line = String::new();
    let ending = match io::stdin().read_line(&mut line).ok().and_then(|_| serde_json::from_str(&line).ok()) {
        Some((plan, tie)) => run(&queue, &plan, &tie, &mut job, view(&plan).as_mut())
            .unwrap_or_else(|problem| Ending::not_started(&problem.message)),
        None => Ending::not_started("its submitter ended before it had handed the job over"),
    };
    fail_point::reach("complete");
    job.complete(ending).map_err(|cause| queue.folder().error(cause))?;
    upkeep::start_if_due(&queue);
    Ok(())
}

fn run(queue: &Queue, plan: &Plan, tie: &Tie, job: &mut OpenJob, view: &mut dyn Observer) -> Result<Ending> {
    let (id, bell) = (job.id, job.bell.try_clone().map_err(|cause| queue.folder().error(cause))?);
    if matches!(tie, Tie::Bound(_)) {
        cancel_when_stdin_closes(queue.clone(), id)
            .map_err(|cause| Problem::new(format!("cannot watch the job's caller: {cause}")))?;
    }
    let next_beat = Heartbeat::SUPERVISOR.next_after(Moment::now());
    let mut recorder = Recorder { queue, plan, job, view, next_beat };
    Ok(runner::run(queue, plan, &mut recorder, Some(AsJob { id, bell: &bell, tie }))?.ending)
}

fn cancel_when_stdin_closes(queue: Queue, job: Uuid) -> io::Result<()> {
    let watch = move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        JobStore(&queue).ask_to_cancel(job);
    };
    signals::spawn_deaf(watch).map(drop)
}

struct Recorder<'a> {
    queue: &'a Queue,
    plan: &'a Plan,
    job: &'a mut OpenJob,
    view: &'a mut dyn Observer,
    next_beat: Moment,
}

impl Recorder<'_> {
    /// Call it before anything reads the checkout. Whoever then sees the job running finds its baseline.
    fn note_start(&mut self) {
        if self.job.status.progress < Progress::Running {
            checkout::baseline(self.queue, self.plan).inspect(|baseline| self.job.set_baseline(baseline));
            self.job.status.progress = Progress::Running;
        }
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
