//! Shows a run as it happens.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::time::Duration;

use console::{Alignment, Term, measure_text_width, pad_str};

use super::github::{self, LogGroups};
use super::identity::short_id;
use super::lone::LoneOutput;
use super::progress::ProgressDisplay;
use super::relay::Relay;
use super::rows::Rows;
use super::screen::Size;
use super::shell::{Shell, Tone};
use super::summary::Summary;
use super::{reason, text};
use crate::exec::{Event, Observer, StepOutcome, StepReport, StepResult, Surface};
use crate::model::{Activity, Ending, Outcome, Problem, ReuseTotals, Staleness};
use crate::plan::Plan;
use crate::process::command_line;
use crate::sys::stdio::{Author, Stream};

const MAX_LABEL_WIDTH: usize = 40;

/// How much marshal says beside the commands' own output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verbosity {
    /// Marshal announces each step's start, and prints a summary.
    Steps,
    /// Marshal wraps one command, and reports only waits and endings that the command did not choose.
    Wrapper,
    /// A shim reports only waits, a cancellation and the end of a `max-run`.
    Shim,
    /// The log of a one-step job gets only why its command could not start, since the job's record says the
    /// rest.
    JobLog,
}

/// The observer that prints a run's events and passes on its output.
pub(crate) struct RunView<'a> {
    plan: &'a Plan,
    shell: Shell,
    surface: Surface,
    verbosity: Verbosity,
    progress: ProgressDisplay,
    /// A relay for each stream of each step, by the index of the step.
    relays: BTreeMap<(usize, Stream), Relay>,
    /// Under GitHub Actions, all output goes through these in place of the relays.
    log_groups: Option<LogGroups<'a>>,
    summary: Summary,
    /// The narrowed steps that run for all their packages after all.
    widened: BTreeSet<usize>,
    /// A watched run is being ended because its files have changed, so how its steps end is no news.
    is_out_of_date: bool,
    label_width: usize,
    has_several_commands: bool,
}

impl Verbosity {
    pub(crate) fn for_plan(plan: &Plan, surface: Surface) -> Self {
        match surface {
            Surface::Log if plan.steps.len() == 1 => Self::JobLog,
            _ if plan.wraps_command() => Self::Wrapper,
            _ => Self::Steps,
        }
    }
}

impl<'a> RunView<'a> {
    pub(crate) fn new(shell: Shell, plan: &'a Plan, surface: Surface, verbosity: Verbosity) -> Self {
        let labels = plan.steps.iter().filter(|step| step.invocation.is_some());
        let label_width =
            labels.map(|step| measure_text_width(&step.label)).max().unwrap_or(0).min(MAX_LABEL_WIDTH);
        let progress = ProgressDisplay::new(shell, surface);
        let has_groups = surface == Surface::Plain && verbosity == Verbosity::Steps && github::is_active();
        Self {
            plan,
            shell,
            surface,
            verbosity,
            progress,
            relays: BTreeMap::new(),
            log_groups: if has_groups { LogGroups::new(plan) } else { None },
            summary: Summary::default(),
            widened: BTreeSet::new(),
            is_out_of_date: false,
            label_width,
            has_several_commands: plan.has_several_commands(),
        }
    }

    fn padded_label(&self, step: usize) -> String {
        let label = text::shortened(&self.plan.steps[step].label, MAX_LABEL_WIDTH);
        pad_str(&label, self.label_width, Alignment::Left, None).into_owned()
    }

    fn show_start(&mut self, activity: &Activity) {
        let step = &self.plan.steps[activity.step];
        let waited = self.progress.waited(activity.step);
        self.progress.retain(|other| other != activity.step);
        let label = text::shortened(&step.label, MAX_LABEL_WIDTH);
        match (self.verbosity, &step.invocation, waited) {
            (Verbosity::Steps, Some(invocation), _) => {
                let words = match &step.narrowing {
                    Some(narrowing) if self.widened.contains(&activity.step) => &narrowing.whole_shown_words,
                    _ => &step.shown_words,
                };
                let command = if invocation.is_script() {
                    String::new()
                } else {
                    format!(": {}", command_line(words.iter().map(OsString::as_os_str)))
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
                    &format!("{label}, after waiting {}", text::duration(waited)),
                );
            }
            _ => {}
        }
        if let Some(groups) = &mut self.log_groups {
            groups.begin(activity.step);
        }
        self.progress.set(activity);
        if step.interactive {
            self.progress.drop_bar(activity.step);
        }
    }

    fn new_relay(&self, step: usize, stream: Stream) -> Relay {
        let palette = if stream == Stream::Out { self.shell.out } else { self.shell.err };
        let prefix = palette.paint(Tone::Faint, &format!("{} | ", self.padded_label(step)));
        match self.surface {
            Surface::Bars if self.plan.steps[step].runs_alone => Relay::Lone(Box::new(LoneOutput::new())),
            Surface::Bars => Relay::Rows(Box::new(Rows::new(prefix, Size::measure(&Term::stdout())))),
            Surface::Plain | Surface::Log => Relay::Lines { prefix, unfinished: Vec::new() },
        }
    }

    fn finish_output(&mut self, step: usize) {
        if let Some(groups) = &mut self.log_groups {
            groups.end(step);
        }
        for stream in [Stream::Out, Stream::Err] {
            if let Some(mut relay) = self.relays.remove(&(step, stream)) {
                let _ = self.progress.output(stream, Author::Step(step), &relay.finish());
            }
        }
        self.progress.retain(|other| other != step);
    }

    fn show_end(&mut self, report: &StepReport) {
        self.finish_output(report.step);
        if self.is_out_of_date && report.outcome() != StepOutcome::Failed {
            return;
        }
        let label = &self.plan.steps[report.step].label;
        let should_report = |ending: &&Ending| match self.verbosity {
            _ if ending.outcome == Outcome::Exited || ending.killed_at_bytes.is_some() => true,
            // A shell says nothing of a closed pipe either.
            Verbosity::Wrapper => ending.signal() != Some(nix::libc::SIGPIPE),
            Verbosity::Steps => true,
            Verbosity::Shim => matches!(ending.outcome, Outcome::Cancelled | Outcome::Overran),
            Verbosity::JobLog => matches!(ending.outcome, Outcome::NotStarted(_)),
        };
        let reported = match &report.result {
            StepResult::Ended(ending) => Some(ending).filter(should_report),
            StepResult::CutShort(ending) => Some(ending).filter(|ending| !ending.faults.is_empty()),
            StepResult::UpToDate if self.verbosity == Verbosity::JobLog => {
                self.progress.shell().status(Tone::Good, "Up to date", label);
                None
            }
            StepResult::FolderGone => {
                let warning =
                    Problem::new(format!("the clean-up `{label}` is skipped, since its folder is gone"));
                self.progress.shell().warn(&warning);
                None
            }
            StepResult::UpToDate
            | StepResult::Unaffected
            | StepResult::Stopped
            | StepResult::Reused
            | StepResult::Skipped
            | StepResult::Unobserved => None,
        };
        if let Some(problem) = reported
            .and_then(|ending| report.problem.clone().or_else(|| reason::ending_problem(label, ending)))
        {
            self.progress.shell().error(&problem);
        } else if self.verbosity == Verbosity::Wrapper
            && reported.is_some_and(|ending| ending.signal().is_some() && ending.is_interrupt())
        {
            self.progress.shell().status(
                Tone::Caution,
                "Interrupted",
                &text::shortened(label, MAX_LABEL_WIDTH),
            );
        }
        self.summary.record_end(report);
    }

    fn show_summary(&mut self) {
        let shell = self.progress.shell();
        self.summary.print_steps(shell, |step| self.padded_label(step));
        if self.repeats_last_lines() {
            self.summary.print_failure(shell, |step| self.padded_label(step));
        }
    }

    fn show_retry(&mut self, index: usize, ending: &Ending, attempt: u32) {
        self.summary.forget_output(index);
        let step = &self.plan.steps[index];
        let (label, (_, cause)) =
            (text::shortened(&step.label, MAX_LABEL_WIDTH), reason::short_result(ending));
        let message = format!("{label}, which failed ({cause}): attempt {attempt} of {}", step.retries + 1);
        self.progress.shell().status(Tone::Caution, "Retrying", &message);
    }

    fn show_ready(&mut self, step: usize, after: Duration) {
        self.progress.drop_bar(step);
        let service = &self.plan.steps[step];
        let remark = if service.is_persistent() { "; it runs until it is stopped" } else { "" };
        let message = format!(
            "{}, after {}{remark}",
            text::shortened(&service.label, MAX_LABEL_WIDTH),
            text::duration(after)
        );
        self.progress.shell().status(Tone::Good, "Ready", &message);
    }

    fn show_reusing(&mut self, step: usize, owner: &str) {
        self.progress.retain(|other| other != step);
        let label = text::shortened(&self.plan.steps[step].label, MAX_LABEL_WIDTH);
        self.progress.shell().status(
            Tone::Good,
            "Reusing",
            &format!("{label}, which run {} started", short_id(owner)),
        );
    }

    fn show_kept_up(&mut self, step: usize, run: &str) {
        let label = text::shortened(&self.plan.steps[step].label, MAX_LABEL_WIDTH);
        let message = format!(
            "until another run has finished with {label}; `cargo marshal cancel {}` ends it now",
            short_id(run)
        );
        self.progress.shell().wrapped_status(Tone::Busy, "Waiting", &message);
    }

    fn show_reuse(&mut self, step: usize, totals: ReuseTotals) {
        let step = &self.plan.steps[step];
        let has_reused = totals.reused_crates > 0 || totals.saved_cpu_ms > 0;
        if !has_reused || step.is_quiet {
            return;
        }
        let all = totals.reused_crates.saturating_add(totals.compiled_crates);
        let mut message = format!("{} of {}", totals.reused_crates, text::counted(all as usize, "crate"));
        if self.has_several_commands {
            message += &format!(" in {}", text::shortened(&step.label, MAX_LABEL_WIDTH));
        }
        message += &format!(", saving {} of CPU time", text::milliseconds(totals.saved_cpu_ms));
        self.progress.shell().status(Tone::Good, "Reused", &message);
    }

    /// Says why a step that passed got no stamp, and so will not be skipped next time.
    fn warn_not_stamped(&mut self, step: usize, cause: &Staleness) {
        let (label, why) = (&self.plan.steps[step].label, reason::staleness(cause));
        match cause {
            Staleness::Files(..) | Staleness::Overlapped => {
                self.progress.shell().note(&format!("`{label}` will run again, since while it ran {why}"))
            }
            _ => self.progress.shell().warn(&Problem::new(format!("`{label}` cannot be skipped: {why}"))),
        }
    }
}

impl Observer for RunView<'_> {
    fn surface(&self) -> Surface {
        self.surface
    }

    fn repeats_last_lines(&self) -> bool {
        self.has_several_commands && !self.shell.quiet
    }

    fn notify(&mut self, event: Event<'_>) {
        match event {
            Event::Changed(activity) if activity.wait().is_some() => self.progress.set(activity),
            Event::Changed(activity) => self.show_start(activity),
            Event::Progressed(activity) => self.progress.set(activity),
            Event::OutputEnded(step) => self.finish_output(step),
            Event::TerminalRestored(left_in) => self.progress.reset_terminal(left_in),
            Event::Ready { step, after } => self.show_ready(step, after),
            Event::Reusing { step, owner } => self.show_reusing(step, owner),
            Event::KeptUp { step, run } => self.show_kept_up(step, run),
            Event::Widened { step, cause } => {
                self.widened.insert(step);
                let message =
                    format!("{}: all its packages after all, since {cause}", self.plan.steps[step].label);
                self.progress.shell().wrapped_status(Tone::Caution, "Affected", &message);
            }
            Event::Retrying { step, ending, attempt } => self.show_retry(step, ending, attempt),
            Event::RetryRefused { step, reason } => self.progress.shell().warn(&Problem::new(format!(
                "`{}` is not retried: {}",
                self.plan.steps[step].label,
                reason::sentence(reason)
            ))),
            Event::Ended(report) => self.show_end(report),
            Event::Reused { step, totals } => self.show_reuse(step, totals),
            Event::NotStamped { step, cause } => self.warn_not_stamped(step, cause),
            Event::CostDrifted { step, settlement } => self.progress.shell().warn(&Problem::new(format!(
                "`{}` was estimated to cost {} of `{}`, and cost {}",
                self.plan.steps[step].label, settlement.estimate, settlement.resource, settlement.actual
            ))),
            Event::Warning(problem) => self.progress.shell().warn(problem),
            Event::Note(note) => self.progress.shell().note(note),
            Event::Interrupted => self.progress.record_echo(),
            Event::OutOfDate => {
                self.is_out_of_date = true;
                let label = text::shortened(&self.plan.label, MAX_LABEL_WIDTH);
                self.progress.shell().status(
                    Tone::Busy,
                    "Stopping",
                    &format!("{label}, which is out of date"),
                );
            }
            Event::Paused { run } => self.progress.pause(run),
            Event::Resumed => self.progress.resume(),
            Event::Suspending => self.progress.clear_bars(),
            Event::Finished if self.verbosity == Verbosity::Steps && !self.is_out_of_date => {
                self.show_summary()
            }
            Event::Finished | Event::RecordRequested | Event::BaselineRecorded => {}
        }
    }

    fn output(&mut self, step: usize, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        if self.repeats_last_lines() {
            self.summary.record_output(step, bytes);
        }
        if let Some(groups) = &mut self.log_groups {
            return groups.output(step, stream, bytes);
        }
        if self.plan.steps[step].runs_alone && self.surface != Surface::Bars {
            return self.progress.output(stream, Author::Step(step), bytes);
        }
        let mut relay = self.relays.remove(&(step, stream)).unwrap_or_else(|| self.new_relay(step, stream));
        if let Relay::Rows(rows) = &mut relay {
            rows.resize(Size::measure(&Term::stdout()));
        }
        let ready = relay.feed(bytes);
        self.progress.set_cargo_progress(step, relay.cargo_progress());
        if relay.owns_screen() {
            self.progress.drop_bar(step);
        }
        self.relays.insert((step, stream), relay);
        self.progress.output(stream, Author::Step(step), &ready)
    }

    fn tick(&mut self) -> Option<Duration> {
        for (&(step, stream), relay) in &mut self.relays {
            if relay.due_in() == Some(Duration::ZERO) {
                let _ = self.progress.output(stream, Author::Step(step), &relay.flush_due());
            }
        }
        self.relays.values().filter_map(Relay::due_in).chain(self.progress.tick()).min()
    }
}
