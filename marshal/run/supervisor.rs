//! A detached job's own process: the foreground's runner, with its progress written down.

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::time::Duration;

use uuid::Uuid;

use super::runner::{self, AsJob};
use super::{Event, Observer, Surface, upkeep};
use crate::model::{Ending, Problem, Result, TicketId};
use crate::policy::Heartbeat;
use crate::process::helper;
use crate::project::Plan;
use crate::queue::Queue;
use crate::records::{JobStore, OpenJob, Progress};
use crate::sys::stdio::Stream;
use crate::sys::{Moment, fail_point};

/// The hidden command that makes this binary a supervisor.
pub(crate) const SUPERVISE: &str = "__supervise";

/// Its stdin is the plan and the runs that await the job, its stdout the log and its stderr the job's lock.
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

    let ending = match serde_json::from_reader::<_, (Plan, Vec<TicketId>)>(BufReader::new(io::stdin())) {
        Ok((plan, awaited_by)) => run(&queue, &plan, &awaited_by, &mut job, view(&plan).as_mut())
            .unwrap_or_else(|problem| Ending::not_started(&problem.message)),
        Err(_) => Ending::not_started("its submitter ended before it had handed the job over"),
    };
    fail_point::reach("complete");
    job.complete(ending).map_err(|cause| queue.folder().error(cause))?;
    upkeep::start_if_due(&queue);
    Ok(())
}

fn run(
    queue: &Queue,
    plan: &Plan,
    awaited_by: &[TicketId],
    job: &mut OpenJob,
    view: &mut dyn Observer,
) -> Result<Ending> {
    let (id, bell) = (job.id, job.bell.try_clone().map_err(|cause| queue.folder().error(cause))?);
    let mut recorder = Recorder { job, view, next_beat: Heartbeat::SUPERVISOR.next_after(Moment::now()) };
    Ok(runner::run(queue, plan, &mut recorder, Some(AsJob { id, bell: &bell, awaited_by }))?.ending)
}

struct Recorder<'a> {
    job: &'a mut OpenJob,
    view: &'a mut dyn Observer,
    next_beat: Moment,
}

impl Recorder<'_> {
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
                let reached = if activity.wait().is_some() { Progress::Queued } else { Progress::Running };
                status.progress = status.progress.max(reached);
                status.active.retain(|earlier| earlier.step != activity.step);
                status.active.push(activity.clone());
                status.active.sort_by_key(|activity| activity.step);
                self.save();
            }
            Event::Ended(report) => {
                status.active.retain(|earlier| earlier.step != report.step);
                // Before the next sleep, unless the job's completion says it first.
                self.next_beat = Moment::now();
            }
            Event::Settling if status.progress < Progress::Running => {
                status.progress = Progress::Running;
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
