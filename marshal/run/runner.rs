//! One thread and one `poll` for every step's ticket, command and output.

use std::time::Duration;

use jiff::Timestamp;
use nix::poll::{PollFd, PollTimeout, poll};
use nix::sys::signal::Signal;
use uuid::Uuid;

use super::queued::{Queued, milliseconds};
use super::running::Running;
use super::schedule::{Next, Schedule};
use super::{Event, Forecast, Observer, Report, Surface};
use crate::config::Plan;
use crate::job::history::{self, Cost, Level, Run};
use crate::job::{Activity, Ending, Outcome, Phase, upkeep};
use crate::problem::{Problem, Result};
use crate::process::signals::{Received, Signals};
use crate::queue::clock::Moment;
use crate::queue::{Bell, Error, Guard, Queue, Settled, Turn, fail_point};

pub(crate) struct Finished {
    pub(crate) ending: Ending,
    /// The signal that marshal got, and should now die by.
    pub(crate) signal: Option<Signal>,
    /// In the order that they ended.
    pub(crate) reports: Vec<Report>,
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
    reports: Vec<Report>,
}

struct Active {
    step: usize,
    /// One of its ticket's descriptors is ready.
    woken: bool,
    stage: Stage,
}

enum Stage {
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
                    Next::Skip(step) => self.report(Report::skipped(step)),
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
                // Once `cargo run` has compiled, marshal only stands between the caller and the program.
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
        let rung = |(woken, started): (bool, &mut Started)| {
            woken && started.guard.as_ref().is_some_and(Guard::was_cancelled)
        };
        // Every bell is read, so that none keeps the loop awake.
        let cancels = started(active).map(rung).filter(|&rung| rung).count();
        let job_cancelled = self.job.is_some_and(|(_, bell)| bell.was_cancelled());
        if cancels > 0 || job_cancelled {
            self.halt(Stop::Cancelled, active);
        }
        // Here and not in `halt`, since a cancel may also come through a step that waits.
        if self.stop == Some(Stop::Cancelled) {
            let unwarned = started(active).filter(|(_, started)| !started.running.is_ending());
            unwarned.for_each(|(_, started)| started.running.end(Signal::SIGTERM, Ending::CANCELLED));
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
            Ok(queued) => self.advance(Active { step, woken: false, stage: Stage::Queued(Box::new(queued)) }),
            Err(error) => self.fail(step, None, error.into()),
        }
    }

    fn advance(&mut self, Active { step, woken, stage }: Active) -> Option<Active> {
        let stage = match stage {
            Stage::Queued(queued) => self.wait(step, woken, queued)?,
            Stage::Started(started) => self.watch(step, started)?,
        };
        Some(Active { step, woken: false, stage })
    }

    fn wait(&mut self, step: usize, woken: bool, mut queued: Box<Queued>) -> Option<Stage> {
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
        Some(Stage::Queued(queued))
    }

    fn start(&mut self, index: usize, mut run: Run, guard: Guard) -> Option<Stage> {
        let step = &self.plan.steps[index];
        self.announce(index, &run, Timestamp::now(), Phase::Running);
        history::record(self.queue, &run);
        match Running::start(self.queue, step, step.invocation.as_ref()?, &guard, self.observer.surface()) {
            Ok(mut running) => {
                fail_point::reach("spawn");
                running.has_just_compiled();
                Some(Stage::Started(Box::new(Started { running, guard: Some(guard), run })))
            }
            Err(problem) => {
                self.note_costs(index, &mut run, guard.refund());
                self.fail(index, Some(run), problem)
            }
        }
    }

    fn watch(&mut self, step: usize, mut started: Box<Started>) -> Option<Stage> {
        let ended = started.running.advance(step, self.observer);
        if ended.is_some() || started.running.has_just_compiled() {
            started.run.ran_ms.get_or_insert(milliseconds(started.running.began.elapsed()));
            if let Some(guard) = started.guard.take() {
                self.note_costs(step, &mut started.run, guard.release());
            }
        }
        let Some((ending, cpu)) = ended else { return Some(Stage::Started(started)) };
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
            let levels = debit.windows.iter().map(|used| Level {
                every_ms: milliseconds(used.window.period.every()),
                limit: used.window.limit,
                spent: used.spent,
                resets: used.resets,
            });
            let windows = levels.collect();
            run.budgets.push(Cost {
                resource: debit.resource,
                estimate: debit.estimate,
                actual: debit.actual,
                windows,
            });
        }
    }

    /// With no ending, the step was called off because another failed.
    fn end<T>(&mut self, step: usize, run: Run, ending: Option<Ending>) -> Option<T> {
        self.close(Report { ending, ..Report::skipped(step) }, Some(run));
        None
    }

    fn fail<T>(&mut self, step: usize, run: Option<Run>, problem: Problem) -> Option<T> {
        let ending = Some(Ending::not_started(&problem.message));
        self.close(Report { ending, problem: Some(problem), ..Report::skipped(step) }, run);
        None
    }

    fn close(&mut self, mut report: Report, run: Option<Run>) {
        if let Some(mut run) = run {
            (report.waited, report.ran) =
                (Duration::from_millis(run.waited_ms), run.ran_ms.map(Duration::from_millis));
            run.ending = Some(report.ending.clone().unwrap_or(Ending::CANCELLED));
            history::record(self.queue, &run);
        }
        self.schedule.end(report.step, report.ending.as_ref().is_some_and(Ending::is_success));
        self.report(report);
    }

    fn report(&mut self, report: Report) {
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
                Stage::Queued(queued) => {
                    fds.extend(queued.waiter.poll_fds());
                    ticket_fds.push(first..fds.len());
                    Some(queued.waiter.wake_at())
                }
                Stage::Started(started) => {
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
        let woken: Vec<bool> =
            ticket_fds.into_iter().map(|own| fds[own].iter().any(|fd| fd.any() != Some(false))).collect();
        active.iter_mut().zip(woken).for_each(|(step, woken)| step.woken = woken);
    }

    fn finish(self) -> Finished {
        let last = self
            .reports
            .last()
            .filter(|report| self.plan.steps[report.step].alone)
            .and_then(|report| report.ending.as_ref());
        let survived_keyboard = last.is_some_and(|ending| ending.outcome == Outcome::Exited);
        let stop = self.stop.filter(|stop| !(matches!(stop, Stop::Keyboard(_)) && survived_keyboard));
        let first_failure = || {
            self.reports.iter().filter_map(|report| report.ending.clone()).find(|ending| !ending.is_success())
        };
        let ending = stop.map(Stop::ending).or_else(first_failure).unwrap_or(Ending::SUCCESS);
        Finished { ending, signal: stop.and_then(Stop::signal), reports: self.reports }
    }
}

fn started(active: &mut [Active]) -> impl Iterator<Item = (bool, &mut Started)> {
    active.iter_mut().filter_map(|step| match &mut step.stage {
        Stage::Started(started) => Some((step.woken, &mut **started)),
        Stage::Queued(_) => None,
    })
}
