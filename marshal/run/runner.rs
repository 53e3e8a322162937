//! One thread and one `poll` for every step's ticket, command and output.

use std::time::Duration;

use nix::sys::signal::Signal;
use uuid::Uuid;

use super::active::{self, Active, Draining, Started, StepStage, waiters};
use super::job_control::JobControl;
use super::queued::{Queued, milliseconds};
use super::running::{Over, Running};
use super::schedule::{Next, Schedule};
use super::stop::Stop;
use super::{Event, Observer, StepReport, Surface, upkeep};
use crate::model::{Ending, Outcome, Problem, Result, Run, Settled, TicketId};
use crate::pace::outlook;
use crate::process::signals::{self, Signals};
use crate::project::{CargoRun, Plan};
use crate::queue::{Error, Guard, Queue, Turn, Waiter};
use crate::records::{Forecast, history};
use crate::sys::bell::Bell;
use crate::sys::stdio::{Author, Outbox};
use crate::sys::{Moment, fail_point, platform};

/// How long output waits for a reader once a run or a step has been told to end.
const PATIENCE: Duration = Duration::from_secs(2);
/// Each step that waits reads the line for itself, and one thread must keep all their heartbeats.
const MOST_WAITING: usize = 64;

/// The job that a run is.
#[derive(Clone, Copy)]
pub(super) struct AsJob<'a> {
    pub(super) id: Uuid,
    pub(super) bell: &'a Bell,
    /// The runs around a `run --durable`, which cannot end before the job has.
    pub(super) awaited_by: &'a [TicketId],
}

pub(crate) struct Finished {
    pub(crate) ending: Ending,
    /// The signal that marshal got, and should now die by.
    pub(crate) signal: Option<Signal>,
    /// In the order that they ended.
    pub(crate) reports: Vec<StepReport>,
}

pub(crate) fn foreground(queue: &Queue, plan: &Plan, observer: &mut dyn Observer) -> Result<Finished> {
    let finished = run(queue, plan, observer, None)?;
    upkeep::start_if_due(queue);
    Ok(finished)
}

pub(super) fn run(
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
        stop: None,
        gave_up_at: None,
        reports: Vec::new(),
    };
    runner.run();
    runner.observer.notify(Event::Finished);
    runner.drain();
    Ok(runner.finish())
}

pub(super) struct Runner<'a> {
    queue: &'a Queue,
    pub(super) plan: &'a Plan,
    pub(super) observer: &'a mut dyn Observer,
    pub(super) job: Option<AsJob<'a>>,
    pub(super) signals: Signals,
    outbox: Outbox,
    pub(super) job_control: JobControl,
    pub(super) forecast: Forecast<'a>,
    pub(super) schedule: Schedule<'a>,
    pub(super) stop: Option<Stop>,
    /// When the last step that was told to end stopped waiting for a reader, or would have.
    gave_up_at: Option<Moment>,
    reports: Vec<StepReport>,
}

impl Runner<'_> {
    fn run(&mut self) {
        let mut active: Vec<Active> = Vec::new();
        loop {
            self.listen(&mut active);
            if signals::child_has_changed() {
                self.reap(&mut active);
            }
            if self.schedule.is_halted() {
                Waiter::leave_together(waiters(&mut active));
            }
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
                    Next::Begin(step) => active.extend(self.begin(step)),
                    Next::Skip(step) => self.report(StepReport::skipped(step)),
                }
            }
            if active.is_empty() {
                return;
            }
            // An ending may have called off steps that this round had already passed.
            if self.reports.len() == ended_before {
                self.sleep(&mut active, None);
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

    fn begin(&mut self, step: usize) -> Option<Active> {
        let subject = outlook::subject(&self.plan.steps[step]);
        let mut request = outlook::request(self.queue, &self.plan.steps[step], &subject);
        if let Some(job) = self.job {
            request = request.for_job(job.id, job.awaited_by);
        }
        match Queued::new(self.queue, &self.plan.steps[step], &request, subject) {
            Ok(queued) => {
                self.advance(Active { step, woken: false, stage: StepStage::Queued(Box::new(queued)) })
            }
            Err(error) => self.fail(step, None, error.into()),
        }
    }

    fn advance(&mut self, Active { step, woken, stage }: Active) -> Option<Active> {
        let stage = match stage {
            StepStage::Queued(queued) => self.wait(step, woken, queued)?,
            StepStage::Started(started) => self.watch(step, started)?,
            StepStage::Draining(draining) => self.deliver(step, draining)?,
        };
        Some(Active { step, woken: false, stage })
    }

    fn wait(&mut self, step: usize, woken: bool, mut queued: Box<Queued>) -> Option<StepStage> {
        if self.schedule.is_halted() {
            return self.end(step, queued.into_run(), self.stop.map(Stop::ending));
        }
        // A look may wait for the queue's lock, and a signal must not wait for one look a step.
        if self.signals.are_unread() {
            return Some(StepStage::Queued(queued));
        }
        let refresh =
            Duration::from_millis(if self.observer.surface() == Surface::Bars { 500 } else { 29_000 });
        match queued.advance(woken, refresh) {
            Ok(Turn::Asleep) => {}
            Ok(Turn::Waiting(wait)) => self.tell_wait(step, &queued.run, wait, woken),
            Ok(Turn::Granted(guard)) => return self.start(step, queued.into_run(), guard),
            Ok(Turn::Refused(blocked)) => {
                return self.end(step, queued.into_run(), Some(Ending::not_admitted(blocked)));
            }
            Err(Error::Cancelled) => {
                self.halt(Stop::Cancelled, &mut []);
                return self.end(step, queued.into_run(), Some(Ending::CANCELLED));
            }
            Err(error) => return self.fail(step, Some(queued.into_run()), error.into()),
        }
        Some(StepStage::Queued(queued))
    }

    fn start(&mut self, index: usize, run: Run, guard: Guard) -> Option<StepStage> {
        let step = &self.plan.steps[index];
        let activity = self.tell_start(index, &run);
        history::add(self.queue, &run);
        let invocation = step.invocation.as_ref()?;
        match step.shared_target.as_ref().map(|target| target.take_over(self.queue, guard.id())) {
            Some(Ok(Some(warning))) => self.observer.notify(Event::Warning(&warning)),
            Some(Err(problem)) => return self.refund(index, run, guard, problem),
            Some(Ok(None)) | None => {}
        }
        self.job_control.before_start();
        match Running::start(self.queue, step, invocation, &guard, self.observer.surface()) {
            Ok(running) => {
                fail_point::reach("spawn");
                self.job_control.after_start();
                Some(StepStage::Started(Box::new(Started {
                    running,
                    guard: Some(guard),
                    run,
                    activity,
                    told: Moment::now(),
                })))
            }
            Err(problem) => self.refund(index, run, guard, problem),
        }
    }

    fn refund<T>(&mut self, step: usize, mut run: Run, guard: Guard, problem: Problem) -> Option<T> {
        self.note_costs(step, &mut run, guard.refund());
        self.fail(step, Some(run), problem)
    }

    fn watch(&mut self, step: usize, mut started: Box<Started>) -> Option<StepStage> {
        let Some(Over { mut ending, cpu }) =
            started.running.advance(step, self.observer, self.job_control.terminal())
        else {
            if started.running.has_just_compiled() {
                self.schedule.note_compiled(step);
                if self.plan.steps[step].cargo_run == Some(CargoRun::FreesItsNeeds) {
                    started.running.stop_borrowing();
                    self.release(step, &mut started);
                }
            }
            if let Some(warning) = started.guard.as_mut().and_then(Guard::keep_claim) {
                self.observer.notify(Event::Warning(&warning));
            }
            self.tell_progress(&mut started);
            return Some(StepStage::Started(started));
        };
        let has_company = self.plan.steps.len() > 1;
        let left_in = self.job_control.after_end(started.running.pid(), &ending, has_company);
        let was_ended = started.running.is_ending();
        ending.killed_at_bytes = self.release(step, &mut started).filter(|_| !was_ended);
        self.observer.notify(Event::Silent(step));
        left_in.into_iter().for_each(|left_in| self.observer.notify(Event::Restored(left_in)));
        let run = Run { cpu_ms: Some(milliseconds(cpu)), ..started.run };
        self.deliver(step, Box::new(Draining { run, ending, gives_up_at: None }))
    }

    /// Returns its peak, if it was killed for memory.
    fn release(&mut self, step: usize, started: &mut Started) -> Option<u64> {
        let guard = started.guard.take()?;
        let killed_at_bytes = started.record_use();
        self.note_costs(step, &mut started.run, guard.release());
        killed_at_bytes
    }

    fn deliver(&mut self, step: usize, mut draining: Box<Draining>) -> Option<StepStage> {
        if self.stop.is_some() || draining.ending.outcome == Outcome::Overran {
            self.gave_up_at = Some(*draining.gives_up_at.get_or_insert(Moment::now() + PATIENCE));
        }
        let is_patient = draining.gives_up_at.is_none_or(|moment| Moment::now() < moment);
        if is_patient && self.outbox.holds(Author::Step(step)) {
            return Some(StepStage::Draining(draining));
        }
        let Draining { run, mut ending, .. } = *draining;
        if let Err(cause) = self.outbox.close(Author::Step(step)) {
            ending = ending.with_lost_output(&cause.to_string());
        }
        fail_point::reach("record");
        self.end(step, run, Some(ending))
    }

    fn note_costs(&mut self, step: usize, run: &mut Run, settled: Result<Vec<Settled>, Error>) {
        let debits =
            settled.map_err(|error| self.observer.notify(Event::Warning(&error.into()))).unwrap_or_default();
        for debit in debits {
            if debit.beyond_tolerance {
                self.observer.notify(Event::Drifted { step, debit: &debit });
            }
            run.budgets.push(debit.into());
        }
    }

    /// With no ending, the step was called off because another failed.
    fn end<T>(&mut self, step: usize, run: Run, ending: Option<Ending>) -> Option<T> {
        self.close(StepReport { ending, ..StepReport::skipped(step) }, Some(run));
        None
    }

    fn fail<T>(&mut self, step: usize, run: Option<Run>, problem: Problem) -> Option<T> {
        let ending = Some(Ending::not_started(&problem.message));
        self.close(StepReport { ending, problem: Some(problem), ..StepReport::skipped(step) }, run);
        None
    }

    fn close(&mut self, mut report: StepReport, run: Option<Run>) {
        if let Some(mut run) = run {
            (report.waited, report.ran) =
                (Duration::from_millis(run.waited_ms), run.ran_ms.map(Duration::from_millis));
            run.ending = Some(report.ending.clone().unwrap_or(Ending::CANCELLED));
            history::add(self.queue, &run);
        }
        self.schedule.end(report.step, report.ending.as_ref().is_some_and(Ending::is_success));
        self.report(report);
    }

    fn report(&mut self, report: StepReport) {
        self.observer.notify(Event::Ended(&report));
        self.reports.push(report);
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
        active::sleep(active, fds, [next_tick, until, at_once].into_iter().flatten().min());
        self.outbox.flush();
    }

    fn finish(self) -> Finished {
        let last_alone = self.reports.last().filter(|report| self.plan.steps[report.step].alone);
        let its_outcome = last_alone.and_then(|report| Some(report.ending.as_ref()?.outcome));
        let all_ran = self.reports.iter().all(|report| report.ran.is_some());
        let stop = match self.stop {
            // A lone command that survives Ctrl-C exits with its own code.
            Some(Stop::Keyboard(_)) if all_ran && its_outcome == Some(Outcome::Exited) => None,
            stop => stop,
        };
        let mut endings = self.reports.iter().filter_map(|report| report.ending.clone());
        let first_failure = endings.find(|ending| !ending.is_success());
        let ending = stop.map(Stop::ending).or(first_failure).unwrap_or(Ending::SUCCESS);
        Finished { ending, signal: stop.and_then(Stop::signal), reports: self.reports }
    }
}
