//! One thread and one `poll` for every step's ticket, command and output.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::active::{self, Active, StepStage, waiters};
use super::event::{Event, Observer, StepReport, StepResult};
use super::job_control::JobControl;
use super::schedule::{Next, Schedule};
use super::stop::Stop;
use crate::files::up_to_date::UpToDateCheck;
use crate::history::Forecast;
use crate::model::{Ending, Moment, Outcome, Problem, Result, Run, TicketId};
use crate::plan::Plan;
use crate::process::signals::{self, Signals};
use crate::queue::Queue;
use crate::sys::platform;
use crate::sys::stdio::{Author, Outbox};
use crate::sys::wake_pipe::WakePipe;
use crate::team::{JointGuard, JointWaiter};

/// How long output waits for a reader once a run or a step has been told to end.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);
/// Each step that waits reads the line for itself, and one thread must keep all their heartbeats.
const MOST_WAITING: usize = 64;

/// The job that a run is.
#[derive(Clone, Copy)]
pub(crate) struct AsJob<'a> {
    pub(crate) id: Uuid,
    pub(crate) bell: &'a WakePipe,
    pub(crate) tie: &'a JobLifetime,
    pub(crate) has_stdin: bool,
}

/// How a job stands to its caller, with the runs that the caller is inside.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum JobLifetime {
    Detached,
    /// It outlives its caller, and those runs cannot end while the caller follows it.
    Followed(Vec<TicketId>),
    /// It ends with its caller, and so may borrow from them.
    Bound(Vec<TicketId>),
}

impl JobLifetime {
    pub(crate) fn inside(&self) -> &[TicketId] {
        if let Self::Bound(runs) = self { runs } else { &[] }
    }

    pub(super) fn awaited_by(&self) -> &[TicketId] {
        if let Self::Followed(runs) = self { runs } else { &[] }
    }
}

pub(crate) struct Finished {
    pub(crate) ending: Ending,
    /// The signal that marshal got, and should now die by.
    pub(crate) signal: Option<Signal>,
    /// In the order that they ended.
    pub(crate) reports: Vec<StepReport>,
}

pub(crate) fn run(
    queue: &Queue,
    plan: &Plan,
    observer: &mut dyn Observer,
    job: Option<AsJob>,
) -> Result<Finished> {
    let signals =
        Signals::catch().map_err(|cause| Problem::new(format!("cannot listen for signals: {cause}")))?;
    platform::adopt_orphans();
    let mut runner = Runner {
        queue,
        plan,
        observer,
        job,
        signals,
        outbox: Outbox::open(),
        job_control: JobControl::default(),
        forecast: Forecast::new(queue),
        schedule: Schedule::new(plan),
        began: Moment::now(),
        guards: BTreeMap::new(),
        trackers: BTreeMap::new(),
        leaving: Vec::new(),
        called_off: BTreeSet::new(),
        stop: None,
        stopped_at: None,
        gave_up_at: None,
        reports: Vec::new(),
    };
    runner.run();
    runner.observer.notify(Event::Finished);
    runner.drain();
    Ok(runner.finish())
}

pub(super) struct Runner<'a> {
    pub(super) queue: &'a Queue,
    pub(super) plan: &'a Plan,
    pub(super) observer: &'a mut dyn Observer,
    pub(super) job: Option<AsJob<'a>>,
    pub(super) signals: Signals,
    pub(super) outbox: Outbox,
    pub(super) job_control: JobControl,
    pub(super) forecast: Forecast<'a>,
    pub(super) schedule: Schedule<'a>,
    /// Every step stands in line as if it had arrived then.
    pub(super) began: Moment,
    /// By step.
    pub(super) guards: BTreeMap<usize, JointGuard>,
    pub(super) trackers: BTreeMap<usize, Box<UpToDateCheck>>,
    pub(super) leaving: Vec<Outgoing>,
    /// Clean-up steps that the caller has insisted on ending.
    pub(super) called_off: BTreeSet<usize>,
    pub(super) stop: Option<Stop>,
    pub(super) stopped_at: Option<Moment>,
    /// When the last step that was told to end stopped waiting for a reader, or would have.
    pub(super) gave_up_at: Option<Moment>,
    pub(super) reports: Vec<StepReport>,
}

/// A step that is over, and keeps its slot until the next steps are in line. A later waiter would take it otherwise.
pub(super) struct Outgoing {
    pub(super) step: usize,
    pub(super) run: Option<Box<Run>>,
    pub(super) at_the_latest: Moment,
}

impl Runner<'_> {
    fn run(&mut self) {
        let mut active: Vec<Active> = Vec::from_iter(self.refuse_what_cannot_be_paid());
        loop {
            self.listen(&mut active);
            if signals::child_has_changed() {
                self.reap(&mut active);
            }
            JointWaiter::leave_together(waiters(
                active.iter_mut().filter(|one| self.is_called_off(one.step)),
            ));
            let ended_before = self.reports.len();
            active = active.into_iter().filter_map(|step| self.advance(step)).collect();
            if self.reports.len() > ended_before {
                // A command that survived Ctrl-C may have ended before marshal read of it.
                self.listen(&mut active);
            }
            while waiters(&mut active).count() < MOST_WAITING
                && let Some(next) = self.schedule.next()
            {
                match next {
                    Next::Begin(step) => {
                        active.extend(self.begin(step).map(|stage| Active { step, woken: false, stage }))
                    }
                    Next::Skip(step) => self.report(StepReport::new(step, StepResult::Skipped)),
                }
            }
            self.hand_over(&active);
            if active.is_empty() {
                return;
            }
            // A change may concern steps that this round had already passed.
            if !self.schedule.take_change() {
                self.sleep(&mut active, self.leaving.first().map(|leaving| leaving.at_the_latest));
            }
        }
    }

    /// Waits until marshal's own last words are written.
    fn drain(&mut self) {
        while self.outbox.holds(Author::Marshal) {
            if self.stop.is_some() {
                self.gave_up_at.get_or_insert(Moment::now() + PATIENCE);
            }
            if self.gave_up_at.is_some_and(|moment| moment <= Moment::now()) {
                return;
            }
            self.sleep(&mut [], self.gave_up_at);
            self.listen(&mut []);
        }
    }

    fn advance(&mut self, Active { step, woken, stage }: Active) -> Option<Active> {
        if let Some(warning) = self.guards.get_mut(&step).and_then(JointGuard::repair_ticket) {
            self.observer.notify(Event::Warning(&warning));
        }
        let stage = match stage {
            StepStage::Judging(judging) => self.judge(step, judging)?,
            StepStage::Queued(queued) => self.wait(step, woken, queued)?,
            StepStage::Started(started) => self.watch(step, started)?,
            StepStage::Draining(draining) => self.deliver(step, draining)?,
            StepStage::Holding(run) => self.hold(step, run)?,
            StepStage::Recording(errand, run) => self.record(step, errand, run)?,
        };
        Some(Active { step, woken: false, stage })
    }

    fn sleep(&mut self, active: &mut [Active], until: Option<Moment>) {
        let next_tick = self.observer.tick().map(|pause| Moment::now() + pause);
        // The tick may have written the last of what a step waits for.
        let is_delivered = |one: &Active| {
            matches!(one.stage, StepStage::Draining(_)) && !self.outbox.holds(Author::Step(one.step))
        };
        let at_once = active.iter().any(is_delivered).then(Moment::now);
        let mut fds = vec![self.signals.poll_fd()];
        fds.extend(self.job.map(|job| job.bell.poll_fd()));
        fds.extend(self.outbox.poll_fds());
        active::sleep(active, &self.guards, fds, [next_tick, until, at_once].into_iter().flatten().min());
        self.outbox.flush();
    }

    fn finish(self) -> Finished {
        let steps = &self.plan.steps;
        let work: Vec<&StepReport> =
            self.reports.iter().filter(|report| !steps[report.step].is_clean_up()).collect();
        let has_exited = |report: &StepReport| matches!(&report.result, StepResult::Ended(ending) if ending.outcome == Outcome::Exited);
        let all_ran = work.iter().all(|report| report.ran.is_some() || report.result == StepResult::UpToDate);
        let stop = match self.stop {
            // A lone command that survives Ctrl-C exits with its own code.
            Some(Stop::Keyboard(_))
                if all_ran && work.last().is_some_and(|last| steps[last.step].alone && has_exited(last)) =>
            {
                None
            }
            stop => stop,
        };
        let first_failure = StepReport::first_failure(&self.reports).map(|(_, ending)| ending.clone());
        let ending = stop.map(Stop::ending).or(first_failure).unwrap_or(Ending::SUCCESS);
        Finished { ending, signal: stop.and_then(Stop::signal), reports: self.reports }
    }
}
