//! Shows a run as it happens.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use console::{Alignment, measure_text_width, pad_str};

use super::progress::ProgressDisplay;
use super::relay::Relay;
use super::shell::{Shell, Tone};
use super::{reason, text};
use crate::model::{Ending, Outcome, Problem};
use crate::project::{Plan, command_line};
use crate::records::Activity;
use crate::run::{Event, Observer, StepReport, Stream, Surface};

const WIDEST_LABEL: usize = 40;

/// How much marshal says beside the commands' own output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verbosity {
    /// Each step's start, and a summary.
    Steps,
    /// Waits, and endings that the command did not choose.
    Wrapper,
    /// Waits alone.
    Shim,
    /// Only why a command could not start: the record of a one-step job says the rest.
    Record,
}

pub(crate) struct RunView<'a> {
    plan: &'a Plan,
    shell: Shell,
    surface: Surface,
    verbosity: Verbosity,
    progress: ProgressDisplay,
    relays: BTreeMap<(usize, Stream), Relay>,
    reports: Vec<StepReport>,
    label_width: usize,
}

impl Verbosity {
    pub(crate) fn of(plan: &Plan, surface: Surface) -> Self {
        match surface {
            Surface::Log if plan.steps.len() == 1 => Self::Record,
            _ if plan.wraps_command() => Self::Wrapper,
            _ => Self::Steps,
        }
    }
}

impl<'a> RunView<'a> {
    pub(crate) fn new(shell: Shell, plan: &'a Plan, surface: Surface, verbosity: Verbosity) -> Self {
        let labels = plan.steps.iter().filter(|step| step.invocation.is_some());
        let label_width =
            labels.map(|step| measure_text_width(&step.label)).max().unwrap_or(0).min(WIDEST_LABEL);
        let progress = ProgressDisplay::new(shell, surface);
        Self {
            plan,
            shell,
            surface,
            verbosity,
            progress,
            relays: BTreeMap::new(),
            reports: Vec::new(),
            label_width,
        }
    }

    fn padded_label(&self, step: usize) -> String {
        let label = text::shortened(&self.plan.steps[step].label, WIDEST_LABEL);
        pad_str(&label, self.label_width, Alignment::Left, None).into_owned()
    }

    fn start(&mut self, activity: &Activity) {
        let step = &self.plan.steps[activity.step];
        let waited = self.progress.waited(activity.step);
        self.progress.retain(|other| other != activity.step);
        let label = text::shortened(&step.label, WIDEST_LABEL);
        match (self.verbosity, &step.invocation, waited) {
            (Verbosity::Steps, Some(invocation), _) => {
                let command = if invocation.is_script() {
                    String::new()
                } else {
                    format!(": {}", command_line(invocation.words()))
                };
                self.progress.shell().status(
                    Tone::Good,
                    "Starting",
                    &format!("{label}{}", text::shortened(&command, 200)),
                );
            }
            (Verbosity::Wrapper | Verbosity::Shim, _, Some(waited)) => {
                self.progress.shell().status(
                    Tone::Good,
                    "Starting",
                    &format!("{label}, after {} in line", text::length(waited)),
                );
            }
            _ => {}
        }
        if !step.interactive {
            self.progress.set(activity);
        }
    }

    fn end(&mut self, report: &StepReport) {
        for stream in [Stream::Out, Stream::Err] {
            if let Some(mut relay) = self.relays.remove(&(report.step, stream)) {
                let _ = self.progress.output(stream, &relay.flush());
            }
        }
        self.progress.retain(|other| other != report.step);
        let label = &self.plan.steps[report.step].label;
        let is_told = |ending: &&Ending| match self.verbosity {
            // A shell says nothing of a closed pipe either.
            Verbosity::Wrapper => ending.signal != Some(nix::libc::SIGPIPE),
            Verbosity::Steps => true,
            Verbosity::Shim => ending.outcome == Outcome::Cancelled,
            Verbosity::Record => ending.outcome == Outcome::NotStarted,
        };
        let told = report.ending.as_ref().filter(is_told);
        if let Some(problem) =
            told.and_then(|ending| report.problem.clone().or_else(|| reason::of_ending(label, ending)))
        {
            self.progress.shell().error(&problem);
        }
        self.reports.push(report.clone());
    }

    fn summarise(&mut self) {
        self.reports.sort_by_key(|report| report.step);
        let shell = self.progress.shell();
        for report in &self.reports {
            let label = self.padded_label(report.step);
            let Some(ending) = &report.ending else {
                shell.status(Tone::Faint, "Skipped", label.trim_end());
                continue;
            };
            let (tone, result) = reason::result(ending);
            let ran = report.ran.map(|ran| format!(", ran {}", text::length(ran))).unwrap_or_default();
            let (verb, result) = if ending.is_success() {
                ("Passed", String::new())
            } else {
                ("Failed", format!(": {result}"))
            };
            shell.status(
                tone,
                verb,
                &format!("{label}  waited {}{ran}{result}", text::length(report.waited)),
            );
        }
    }
}

impl Observer for RunView<'_> {
    fn surface(&self) -> Surface {
        self.surface
    }

    fn notify(&mut self, event: Event<'_>) {
        match event {
            Event::Changed(activity) if activity.wait().is_some() => self.progress.set(activity),
            Event::Changed(activity) => self.start(activity),
            Event::Ended(report) => self.end(report),
            Event::Drifted { step, debit } => self.progress.shell().warn(&Problem::new(format!(
                "`{}` was estimated to cost {} of `{}`, and cost {}",
                self.plan.steps[step].label, debit.estimate, debit.resource, debit.actual
            ))),
            Event::Warning(problem) => self.progress.shell().warn(problem),
            Event::Interrupted => self.progress.note_echo(),
            Event::Suspending => self.progress.clear_bars(),
            Event::Finished if self.verbosity == Verbosity::Steps => self.summarise(),
            Event::Finished => {}
        }
    }

    fn output(&mut self, step: usize, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        let (alone, under_bars) = (self.plan.steps[step].alone, self.surface == Surface::Bars);
        if alone && !under_bars {
            return self.progress.output(stream, bytes);
        }
        let palette = if stream == Stream::Out { self.shell.out } else { self.shell.err };
        let prefix = (!alone).then(|| palette.paint(Tone::Faint, &format!("{} | ", self.padded_label(step))));
        let relay = self.relays.entry((step, stream)).or_insert_with(|| Relay::new(prefix, under_bars));
        let ready = relay.take(bytes);
        self.progress.set_units(step, relay.units.as_ref());
        self.progress.output(stream, &ready)
    }

    fn tick(&mut self) -> Option<Duration> {
        for ((_, stream), relay) in &mut self.relays {
            if relay.due_in() == Some(Duration::ZERO) {
                let _ = self.progress.output(*stream, &relay.flush());
            }
        }
        self.relays.values().filter_map(Relay::due_in).chain(self.progress.tick()).min()
    }
}
