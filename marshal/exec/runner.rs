//! The event loop: one thread and one `poll` for every step's ticket, command and output.
//!
//! Nothing that may take long happens on this thread. A step's files are read on other threads, and the
//! team's server is reached through a helper process. `docs/architecture.md` lists the short waits that
//! remain.

use std::ops::Range;

use nix::poll::{PollTimeout, poll};
use nix::sys::signal::Signal;

use super::clean_up_watcher::CleanUpWatcher;
use super::context::{OutputWait, RunContext};
use super::disk_advice;
use super::event::{Event, Observer, StepReport, StepResult};
use super::job::Job;
use super::kind::RunKind;
use super::preview;
use super::schedule::{Next, Schedule};
use super::signal_handler::SignalHandler;
use super::step::{HandOverNeed, OUTPUT_TIMEOUT, RelatedSlots, Stage, StepContext, StepEvent, StepRun};
use super::stop::Stop;
use crate::gc::automatic;
use crate::model::{Ending, Moment, Outcome, Problem, Result};
use crate::plan::Plan;
use crate::policy::BudgetWait;
use crate::process::signals::Signals;
use crate::queue::Queue;
use crate::sys::platform;
use crate::sys::stdio::Author;
use crate::team::JointWaiter;

/// How a run ended.
pub(crate) struct Finished {
    pub(crate) ending: Ending,
    /// The signal that stopped marshal, and that it should now die by.
    pub(crate) signal: Option<Signal>,
    /// A report for each step that has a command, in the order that they ended.
    pub(crate) reports: Vec<StepReport>,
}

/// Carries out `plan`, and returns when every step is done.
pub(crate) fn run(
    queue: &Queue,
    plan: &Plan,
    observer: &mut dyn Observer,
    kind: RunKind,
) -> Result<Finished> {
    // This may read files and ask the team's server, so it is done while Ctrl-C still ends marshal at once.
    let (budget_refusal, clean_up_watcher, schedule) = match kind.abandoned() {
        Some(abandoned) => (None, None, Schedule::for_clean_up(plan, abandoned.step, &abandoned.remaining)),
        None => {
            let refusal = preview::budget_refusal(queue, plan);
            let watcher = CleanUpWatcher::start(queue, plan).map_err(|cause| {
                Problem::new(format!("cannot start the process that guards the clean-up steps: {cause}"))
            })?;
            (refusal, watcher, Schedule::new(plan))
        }
    };
    if let Some(note) = automatic::start_if_short(queue, plan) {
        observer.notify(Event::Note(&note));
    }
    let signals =
        Signals::catch().map_err(|cause| Problem::new(format!("cannot listen for signals: {cause}")))?;
    platform::adopt_orphans();
    let mut runner = Runner {
        context: RunContext::new(queue, plan, observer, kind, clean_up_watcher, signals),
        schedule,
        steps: Vec::new(),
        reports: Vec::new(),
    };
    if let Some(refusal) = budget_refusal {
        runner.refuse(refusal);
    }
    runner.run_steps();
    runner.await_disk_advice();
    runner.context.observer.notify(Event::Finished);
    runner.flush_own_output();
    Ok(runner.finish())
}

struct Runner<'a> {
    context: RunContext<'a>,
    schedule: Schedule<'a>,
    /// The steps that have begun, and have something left to do.
    steps: Vec<StepRun<'a>>,
    reports: Vec<StepReport>,
}

impl<'a> Runner<'a> {
    fn run_steps(&mut self) {
        loop {
            self.handle_signals();
            self.reap_children();
            self.check_baseline();
            self.pass_on_disk_advice();
            self.withdraw_unwanted_waiters();

            let reports_before = self.reports.len();
            for position in 0..self.steps.len() {
                self.with_step(position, StepRun::advance);
            }
            if self.reports.len() > reports_before {
                // A command that survived Ctrl-C may have ended before marshal read the signal.
                self.handle_signals();
            }
            self.begin_steps();
            self.hand_over();

            self.steps.retain(|step| !step.is_finished());

            if self.steps.is_empty() {
                return;
            }
            // A change may concern steps that this round has already passed, so it calls for another.
            // A step may have stood back for a signal whose byte has already been taken from the pipe.
            let has_unread = self.context.signals.are_unread() || self.context.pause_request.is_some();
            if !self.schedule.take_change() && !has_unread {
                self.sleep(None);
            }
        }
    }

    /// Refuses the whole run before its first step, because a later step could not get its budget in time.
    fn refuse(&mut self, BudgetWait { index, blocked, total, .. }: BudgetWait) {
        self.schedule.halt();
        self.context.warn(&Problem::new(format!(
            "no step is started, since the run would have spent {total} of `{}` with `{}`",
            blocked.resource(),
            self.context.plan.steps[index].label
        )));
        self.add_step(index, |step, context| step.refuse(blocked, context));
    }

    fn handle_signals(&mut self) {
        SignalHandler::new(&mut self.context, &mut self.steps).handle_messages();
        self.halt_if_stopped();
    }

    fn reap_children(&mut self) {
        SignalHandler::new(&mut self.context, &mut self.steps).reap_children();
        self.halt_if_stopped();
    }

    fn halt_if_stopped(&mut self) {
        if self.context.stop().is_some() {
            self.schedule.halt();
        }
    }

    fn check_baseline(&mut self) {
        if self.context.kind.job_mut().is_some_and(Job::has_just_recorded_baseline) {
            self.context.observer.notify(Event::BaselineRecorded);
        }
    }

    fn pass_on_disk_advice(&mut self) {
        if let Some(advice) = self.context.disk_advice.take() {
            self.context.observer.notify(Event::Note(&advice));
        }
    }

    /// Gives a run that was refused for lack of disk a moment to learn what `gc` would free.
    fn await_disk_advice(&mut self) {
        let deadline = Moment::now() + disk_advice::MAX_WAIT;
        let was_refused = self.reports.iter().any(|report| report.result.ending().was_not_admitted());
        while was_refused
            && self.context.disk_advice.poll_fd().is_some()
            && self.context.stop().is_none()
            && Moment::now() < deadline
        {
            self.sleep(Some(deadline));
            self.handle_signals();
            self.pass_on_disk_advice();
        }
        self.context.disk_advice = disk_advice::DiskAdvice::Over;
    }

    /// Takes the unwanted waiters out of the queue together, so that others are woken once and not for each.
    fn withdraw_unwanted_waiters(&mut self) {
        let unwanted = self.steps.iter_mut().filter(|step| step.is_called_off(&self.schedule));
        JointWaiter::leave_local_queue_together(unwanted.filter_map(|step| step.stage.waiter()));
    }

    fn begin_steps(&mut self) {
        while let Some(next) = self.schedule.next() {
            match next {
                Next::Begin(index) => self.add_step(index, StepRun::begin),
                Next::Skip(index) => {
                    tracing::debug!(step = self.context.plan.steps[index].name, "skipping a step");
                    let report = StepReport::new(index, StepResult::Skipped);
                    self.context.observer.notify(Event::Ended(&report));
                    self.add_report(report);
                }
            }
        }
    }

    /// Frees the slots of the steps that are done, as soon as the next steps have joined the queue. Any
    /// sooner, a later waiter could take a slot from between two steps of this run.
    fn hand_over(&mut self) {
        let Some(deadline) = self.steps.iter().filter_map(|step| step.stage.hand_over_deadline()).min()
        else {
            return;
        };
        let need = self.steps.iter().filter_map(|step| step.stage.hand_over_need()).max();
        if Moment::now() < deadline
            && matches!(need, Some(HandOverNeed::AboutToJoin | HandOverNeed::JoiningTeam))
        {
            return;
        }
        for position in 0..self.steps.len() {
            if matches!(self.steps[position].stage, Stage::HandingOver { .. }) {
                self.with_step(position, StepRun::hand_over);
            }
        }
    }

    fn add_step(&mut self, index: usize, act: impl FnOnce(&mut StepRun<'a>, &mut StepContext<'_, 'a>)) {
        self.steps.push(StepRun::new(index, &self.context.plan.steps[index]));
        self.with_step(self.steps.len() - 1, act);
    }

    /// Lets the step at `position` of `steps` act, and then takes in its events and its new status.
    fn with_step(&mut self, position: usize, act: impl FnOnce(&mut StepRun<'a>, &mut StepContext<'_, 'a>)) {
        let (before, [step, after @ ..]) = self.steps.split_at_mut(position) else { return };
        let index = step.index;
        let find = |other: usize| before.iter().chain(&*after).find(|step| step.index == other);
        let related = RelatedSlots::new(
            self.context.plan,
            index,
            |other| find(other)?.slot.guard(),
            |other| find(other)?.stage.reused_service(),
        );
        let mut context =
            StepContext { run: &mut self.context, schedule: &self.schedule, related, events: Vec::new() };
        act(step, &mut context);

        let events = context.events;
        self.schedule.update(index, step.status());
        for event in events {
            self.apply(index, event);
        }
    }

    fn apply(&mut self, index: usize, event: StepEvent) {
        match event {
            StepEvent::Ended(report) => {
                if report.result.failure().is_some() {
                    self.schedule.record_failure();
                }
                self.add_report(*report);
            }
            StepEvent::Cancelled => {
                self.context.request_stop(Stop::Cancelled);
                self.schedule.halt();
            }
            StepEvent::NeedsBaseline => {
                if let Some(Err(cause)) = self.context.kind.job_mut().map(Job::record_baseline) {
                    tracing::debug!(%cause, "the job has no baseline, so its result will not be shared");
                    self.context.observer.notify(Event::BaselineRecorded);
                }
            }
            StepEvent::NeedsLeaseConfirmation => {
                let plan = self.context.plan;
                let services = plan.steps[index].links.services.iter().copied();
                let lenders: Vec<usize> =
                    plan.cleaned_up_steps(index).chain(services).chain([index]).collect();
                for step in self.steps.iter_mut().filter(|step| lenders.contains(&step.index)) {
                    step.slot.request_confirmation();
                }
            }
        }
    }

    fn add_report(&mut self, report: StepReport) {
        if let Some(watcher) = &self.context.clean_up_watcher {
            watcher.report_end(report.step, report.outcome());
        }
        self.context.outcomes.insert(report.step, report.outcome());
        self.reports.push(report);
    }

    /// Sleeps until a descriptor is ready, a step is due, or the time is `until`.
    fn sleep(&mut self, until: Option<Moment>) {
        // The tick comes first, since it may write the last of the output that a step waits for.
        let next_tick = self.context.observer.tick().map(|pause| Moment::now() + pause);
        let context = &self.context;
        let steps_due = self.steps.iter().filter_map(|step| step.wake_at(context));
        let wake_at = steps_due.chain(next_tick).chain(until).min();

        let mut fds = vec![context.signals.poll_fd()];
        match &context.kind {
            RunKind::Job(job) => fds.extend(job.poll_fds()),
            RunKind::Watched(files) => fds.extend(files.poll_fd()),
            RunKind::ForShim(Some(shim)) => fds.extend(shim.poll_fd()),
            _ => {}
        }
        fds.extend(context.outbox.poll_fds().chain(context.disk_advice.poll_fd()));
        let mut ticket_fds: Vec<Range<usize>> = Vec::new();
        for step in &self.steps {
            let first = fds.len();
            fds.extend(step.slot.poll_fds().chain(step.stage.ticket_fds()));
            ticket_fds.push(first..fds.len());
            fds.extend(step.stage.other_fds());
        }
        // A signal interrupts the call, and is then found on its pipe.
        let _ = poll(&mut fds, wake_at.map_or(PollTimeout::NONE, Moment::poll_timeout));

        let is_ready: Vec<bool> = fds.iter().map(|fd| fd.any() != Some(false)).collect();
        for (step, range) in self.steps.iter_mut().zip(ticket_fds) {
            step.is_woken = is_ready[range].contains(&true);
        }
        self.context.outbox.flush();
    }

    /// Waits until marshal's own last lines are written. A run that has had to end something gives up on them
    /// after a while.
    fn flush_own_output(&mut self) {
        let mut deadline = None;
        while self.context.outbox.holds(Author::Marshal) && self.context.output_wait != OutputWait::GivenUp {
            if self.context.stop().is_some() || self.context.output_wait == OutputWait::Limited {
                deadline.get_or_insert(Moment::now() + OUTPUT_TIMEOUT);
            }
            if deadline.is_some_and(|deadline| deadline <= Moment::now()) {
                return;
            }
            self.sleep(deadline);
            self.handle_signals();
            self.check_baseline();
        }
    }

    fn finish(self) -> Finished {
        let stop = match self.context.stop() {
            Some(Stop::Keyboard(_)) if self.survived_interrupt() => None,
            stop => stop,
        };
        let first_failure = StepReport::first_failure(&self.reports).map(|(_, ending)| ending.clone());
        let ending = stop.map(Stop::ending).or(first_failure).unwrap_or(Ending::SUCCESS);
        Finished { ending, signal: stop.and_then(Stop::signal), reports: self.reports }
    }

    /// Whether Ctrl-C cut nothing short: every step ran, and the last one ran alone and exited by itself.
    /// The run then has that command's exit code, as it would without marshal.
    fn survived_interrupt(&self) -> bool {
        let steps = &self.context.plan.steps;
        let work: Vec<&StepReport> =
            self.reports.iter().filter(|report| !steps[report.step].is_clean_up()).collect();
        let all_ran = work.iter().all(|report| {
            report.ran.is_some() || matches!(report.result, StepResult::UpToDate | StepResult::Unaffected)
        });
        let exited_alone = |last: &&StepReport| {
            steps[last.step].runs_alone
                && matches!(&last.result, StepResult::Ended(ending) if ending.outcome == Outcome::Exited)
        };
        all_ran && work.last().is_some_and(exited_alone)
    }
}
