//! Telling the observer what each step is doing, with an estimate where one will be shown.

use std::time::Duration;

use jiff::Timestamp;

use super::active::Started;
use super::event::{Event, Surface};
use super::runner::Runner;
use crate::model::{Activity, Moment, Phase, Run, Wait};

/// A run that outlasts its estimate gets a new one.
const ESTIMATE_EVERY: Duration = Duration::from_millis(450);

impl Runner<'_> {
    pub(super) fn tell_wait(&mut self, step: usize, run: &Run, wait: Wait, was_woken: bool) {
        let phase = Phase::Waiting { wait: Box::new(wait), max_wait: self.plan.steps[step].max_wait };
        let mut activity = activity(step, run, run.queued, phase);
        // A waiter is woken when a slot changes hands, and reading history then would slow that.
        let surface = self.observer.surface();
        if surface == Surface::Bars || (surface == Surface::Plain && !was_woken) {
            activity.expected_end = self.forecast.end_of(&activity, &run.cwd);
        }
        self.observer.notify(Event::Changed(&activity));
    }

    pub(super) fn tell_start(&mut self, step: usize, run: &Run) -> Activity {
        let activity = activity(step, run, Timestamp::now(), Phase::Running);
        self.observer.notify(Event::Changed(&activity));
        activity
    }

    pub(super) fn tell_progress(&mut self, started: &mut Started) {
        let has_bar =
            self.observer.surface() == Surface::Bars && !self.plan.steps[started.activity.step].interactive;
        if started.note_yielding() || (has_bar && started.told.elapsed() >= ESTIMATE_EVERY) {
            if has_bar {
                started.activity.expected_end = self.forecast.end_of(&started.activity, &started.run.cwd);
            }
            self.observer.notify(Event::Progressed(&started.activity));
            started.told = Moment::now();
        }
    }
}

fn activity(step: usize, run: &Run, since: Timestamp, phase: Phase) -> Activity {
    Activity {
        step,
        label: run.label.clone(),
        ticket: run.id.clone(),
        since,
        phase,
        yields_to: None,
        held_back: Duration::ZERO,
        expected_end: None,
    }
}
