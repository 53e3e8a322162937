//! One thread and one `poll` for every step's ticket, command and output.

use std::time::Duration;

use jiff::Timestamp;
use nix::poll::{PollFd, PollTimeout, poll};
use nix::sys::signal::Signal;
use uuid::Uuid;

use super::queued::{Queued, milliseconds};
use super::running::Running;
use super::schedule::{Next, Schedule};
use super::{Event, Observer, StepReport, Surface};
use crate::model::{Ending, Outcome, Problem, Result, Run, Settled};
use crate::process::signals::{Received, Signals};
use crate::project::Plan;
use crate::queue::{Error, Guard, Queue, Turn};
use crate::records::{Activity, Forecast, Phase, history, upkeep};
use crate::sys::bell::Bell;
use crate::sys::{Moment, fail_point};

pub(crate) struct Finished {
    pub(crate) ending: Ending,
    /// The signal that marshal got, and should now die by.
    pub(crate) signal: Option<Signal>,
    /// In the order that they ended.
    pub(crate) reports: Vec<StepReport>,
}

pub(crate) fn foreground(queue: &Queue, plan: &Plan, observer: &mut dyn Observer) -> Result<Finished> {
    let finished = run(queue, plan, observer, None)?;
    upkeep::daily(queue);
    Ok(finished)
}

/// `job` is the id and the bell of the job that this run is.
pub(super) fn run(
    queue: &Queue,
    plan: &Plan,
    observer: &mut dyn Observer,
    job: Option<(Uuid, &Bell)>,
) -> Result<Finished> {
    let signals = Signals::catch(observer.surface() == Surface::Bars)
        .map_err(|cause| Problem::new(format!("cannot listen for signals: {cause}")))?;
    let forecast = Forecast::new(queue);
    let mut runner = Runner {
        queue,
        plan,
        observer,
        job,
        signals,
        forecast,
        schedule: Schedule::new(plan),
        stop: None,
        reports: Vec::new(),
    };
    runner.run();
    runner.observer.notify(Event::Finished);
    Ok(runner.finish())
}

/// Why the whole run is ending early.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    Keyboard(Signal),
    Sent(Signal),
    Cancelled,
}

impl Stop {
    fn signal(self) -> Option<Signal> {
        match self {
            Self::Keyboard(signal) | Self::Sent(signal) => Some(signal),
            Self::Cancelled => None,
        }
    }

    fn ending(self) -> Ending {
        self.signal().map_or(Ending::CANCELLED, |signal| Ending::signalled(signal as i32))
    }
}

struct Runner<'a> {
    queue: &'a Queue,
    plan: &'a Plan,
    observer: &'a mut dyn Observer,
    job: Option<(Uuid, &'a Bell)>,
    signals: Signals,
    forecast: Forecast<'a>,
    schedule: Schedule<'a>,
    stop: Option<Stop>,
    reports: Vec<StepReport>,
}

struct Active {
    step: usize,
    /// One of its ticket's descriptors is ready.
    woken: bool,
    stage: StepStage,
}

enum StepStage {
    Queued(Box<Queued>),
    Started(Box<Started>),
}

struct Started {
    running: Running,
    /// None once `cargo run` has compiled.
    guard: Option<Guard>,
    run: Run,
}

impl Runner<'_> {
    fn run(&mut self) {
        let mut active: Vec<Active> = Vec::new();
        loop {
            self.listen(&mut active);
            let ended_before = self.reports.len();
            active = active.into_iter().filter_map(|step| self.advance(step)).collect();
            if self.reports.len() > ended_before {
                // A command that survived Ctrl-C may have ended before marshal read of it.
                self.listen(&mut active);
            }
            while let Some(next) = self.schedule.next() {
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
                self.sleep(&mut active);
            }
        }
    }

    fn listen(&mut self, active: &mut [Active]) {
        for received in self.signals.take() {
            match received {
                Received::Keyboard(signal) => {
                    self.observer.notify(Event::Interrupted);
                    started(active).for_each(|(_, started)| started.running.note_interrupt());
                    self.halt(Stop::Keyboard(signal), active);
                }
                // Once `cargo run` has compiled, a signal is meant for the program that it built.
                Received::Sent(signal) if started(active).all(|(_, started)| started.guard.is_some()) => {
                    self.halt(Stop::Sent(signal), active)
                }
                Received::Sent(signal) | Received::User(signal) => {
                    started(active).for_each(|(_, started)| started.running.pass_on(signal))
                }
                Received::Resize => started(active).for_each(|(_, started)| started.running.resize()),
                Received::Suspend => {
                    self.observer.notify(Event::Suspending);
                    self.signals.suspend();
                }
            }
        }
        // Every bell that was rung is read, so that none keeps the loop awake.
        let mut step_cancelled = false;
        for (woken, started) in started(active) {
            step_cancelled |= woken && started.guard.as_ref().is_some_and(Guard::was_cancelled);
        }
        let job_cancelled = self.job.is_some_and(|(_, bell)| bell.was_cancelled());
        if step_cancelled || job_cancelled {
            self.halt(Stop::Cancelled, active);
        }
        // Here and not in `halt`, since a cancel may also come through a step that waits.
        if self.stop == Some(Stop::Cancelled) {
            let not_yet_ending = started(active).filter(|(_, started)| !started.running.is_ending());
            not_yet_ending.for_each(|(_, started)| started.running.end(Signal::SIGTERM, Ending::CANCELLED));
        }
    }

    fn halt(&mut self, stop: Stop, active: &mut [Active]) {
        // A command may live on after Ctrl-C, so a later cause is the one that ends the run.
        if self.stop.is_none_or(|earlier| matches!(earlier, Stop::Keyboard(_))) {
            self.stop = Some(stop);
        }
        self.schedule.halt();
        if let Stop::Sent(signal) = stop {
            started(active).for_each(|(_, started)| started.running.end(signal, stop.ending()));
        }
    }

    fn begin(&mut self, step: usize) -> Option<Active> {
        match Queued::new(self.queue, &self.plan.steps[step], self.job.map(|(id, _)| id)) {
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
        };
        Some(Active { step, woken: false, stage })
    }

    fn wait(&mut self, step: usize, woken: bool, mut queued: Box<Queued>) -> Option<StepStage> {
        if self.schedule.is_halted() {
            return self.end(step, queued.into_run(), self.stop.map(Stop::ending));
        }
        let refresh =
            Duration::from_millis(if self.observer.surface() == Surface::Bars { 500 } else { 29_000 });
        match queued.advance(woken, refresh) {
            Ok(Turn::Asleep) => {}
            Ok(Turn::Waiting(wait)) => {
                let phase = Phase::Waiting { wait: Box::new(wait), max_wait: self.plan.steps[step].max_wait };
                self.announce(step, &queued.run, queued.run.queued, phase);
            }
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

    fn start(&mut self, index: usize, mut run: Run, guard: Guard) -> Option<StepStage> {
        let step = &self.plan.steps[index];
        self.announce(index, &run, Timestamp::now(), Phase::Running);
        history::add(self.queue, &run);
        match Running::start(self.queue, step, step.invocation.as_ref()?, &guard, self.observer.surface()) {
            Ok(mut running) => {
                fail_point::reach("spawn");
                running.has_just_compiled();
                Some(StepStage::Started(Box::new(Started { running, guard: Some(guard), run })))
            }
            Err(problem) => {
                self.note_costs(index, &mut run, guard.refund());
                self.fail(index, Some(run), problem)
            }
        }
    }

    fn watch(&mut self, step: usize, mut started: Box<Started>) -> Option<StepStage> {
        let ended = started.running.advance(step, self.observer);
        if ended.is_some() || started.running.has_just_compiled() {
            started.run.ran_ms.get_or_insert(milliseconds(started.running.began.elapsed()));
            if let Some(guard) = started.guard.take() {
                self.note_costs(step, &mut started.run, guard.release());
            }
        }
        let Some((ending, cpu)) = ended else { return Some(StepStage::Started(started)) };
        started.run.cpu_ms = Some(milliseconds(cpu));
        fail_point::reach("record");
        self.end(step, started.run, Some(ending))
    }

    fn announce(&mut self, step: usize, run: &Run, since: Timestamp, phase: Phase) {
        let mut activity = Activity {
            step,
            label: run.label.clone(),
            ticket: run.id.clone(),
            since,
            phase,
            expected_end: None,
        };
        let has_bar = activity.wait().is_some() || !self.plan.steps[step].interactive;
        if self.observer.surface() == Surface::Bars && has_bar {
            activity.expected_end = self.forecast.end_of(&activity, &run.cwd);
        }
        self.observer.notify(Event::Changed(&activity));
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

    fn sleep(&mut self, active: &mut [Active]) {
        let mut wake_at = self.observer.tick().map(|pause| Moment::now() + pause);
        let mut fds: Vec<PollFd> =
            [self.signals.poll_fd()].into_iter().chain(self.job.map(|(_, bell)| bell.poll_fd())).collect();
        let mut ticket_fds = Vec::new();
        for Active { stage, .. } in active.iter() {
            let first = fds.len();
            let due = match stage {
                StepStage::Queued(queued) => {
                    fds.extend(queued.waiter.poll_fds());
                    ticket_fds.push(first..fds.len());
                    Some(queued.waiter.wake_at())
                }
                StepStage::Started(started) => {
                    fds.extend(started.guard.as_ref().and_then(Guard::poll_fd));
                    ticket_fds.push(first..fds.len());
                    fds.extend(started.running.poll_fds());
                    started.running.wake_at()
                }
            };
            wake_at = wake_at.into_iter().chain(due).min();
        }
        // A signal interrupts it, and is then found on its pipe.
        let _ = poll(&mut fds, wake_at.map_or(PollTimeout::NONE, Moment::poll_timeout));
        let is_ready: Vec<bool> = fds.iter().map(|fd| fd.any() != Some(false)).collect();
        for (step, own) in active.iter_mut().zip(ticket_fds) {
            step.woken = is_ready[own].contains(&true);
        }
    }

    fn finish(self) -> Finished {
        let last_alone = self.reports.last().filter(|report| self.plan.steps[report.step].alone);
        let its_outcome = last_alone.and_then(|report| Some(report.ending.as_ref()?.outcome));
        let stop = match self.stop {
            // A lone command that survives Ctrl-C exits with its own code.
            Some(Stop::Keyboard(_)) if its_outcome == Some(Outcome::Exited) => None,
            stop => stop,
        };
        let mut endings = self.reports.iter().filter_map(|report| report.ending.clone());
        let first_failure = endings.find(|ending| !ending.is_success());
        let ending = stop.map(Stop::ending).or(first_failure).unwrap_or(Ending::SUCCESS);
        Finished { ending, signal: stop.and_then(Stop::signal), reports: self.reports }
    }
}

fn started(active: &mut [Active]) -> impl Iterator<Item = (bool, &mut Started)> {
    active.iter_mut().filter_map(|step| match &mut step.stage {
        StepStage::Started(started) => Some((step.woken, &mut **started)),
        StepStage::Queued(_) => None,
    })
}
