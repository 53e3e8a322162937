//! A step's command, from its start until nothing of it is left to wait for.

use std::ffi::OsStr;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use nix::poll::PollFd;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::compiling::{self, CompileWatch};
use super::event::{Observer, Surface};
use super::output::Output;
use super::readiness::ReadyWatch;
use crate::cache::{WarmTerms, prelude};
use crate::model::{Ending, Moment, Problem, Result, exit};
use crate::pace::lending::Borrower;
use crate::pace::usage_monitor::{Measurements, UsageMonitor};
use crate::plan::{Step, WarmStart, explain_spawn_failure};
use crate::process::child::{self, Exit};
use crate::process::run_limit::RunLimit;
use crate::process::signals::{self, Reach};
use crate::process::terminal::Terminal;
use crate::process::tree::{self, Strays, Tree};
use crate::process::watchdog::Watchdog;
use crate::process::{CALLED_FROM_VARIABLE, Invocation, Slots};
use crate::queue::Queue;
use crate::sys::platform;
use crate::team::JointGuard;

/// How long output is awaited from what outlives the command, such as a `tee` that it wrote through.
const LATE_OUTPUT_WAIT: Duration = Duration::from_millis(200);

pub(super) struct Running {
    tree: Tree,
    pub(super) began: Moment,
    limit: Option<RunLimit>,
    _watchdog: Option<Watchdog>,
    output: Output,
    borrower: Option<Borrower>,
    /// None once the step has given up its needs.
    pub(super) gauge: Option<UsageMonitor>,
    exit: Option<(Exit, Moment)>,
    interrupted: bool,
    /// Set once marshal has told the command to end: the ending that this stands for.
    ending: Option<Ending>,
    compiling: Option<CompileWatch>,
    /// Of a service, until it is ready.
    ready: Option<ReadyWatch>,
    leftovers: Leftovers,
}

/// What becomes of the rest of the tree when the command ends by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Leftovers {
    LiveOn,
    MustEnd,
    AreEnding,
}

/// All that a command is started with.
pub(super) struct Launch<'a> {
    pub(super) step: &'a Step,
    pub(super) invocation: &'a Invocation,
    pub(super) guard: &'a JointGuard,
    /// Of the steps that it cleans up after, outermost first.
    pub(super) owners: Vec<&'a JointGuard>,
    pub(super) services: Vec<&'a JointGuard>,
    pub(super) slots: Slots,
    pub(super) called_from: &'a OsStr,
    pub(super) surface: Surface,
    pub(super) has_stdin: bool,
    pub(super) repeats_last_lines: bool,
    pub(super) is_quiet: bool,
}

pub(super) struct Over {
    pub(super) ending: Ending,
    pub(super) cpu: Duration,
}

impl Launch<'_> {
    /// With its warm start in front of it, if that is due.
    fn program(&self) -> Command {
        let program = self.invocation.program.as_os_str();
        let name = Path::new(program).file_name().filter(|_| self.step.is_shimmed).unwrap_or(program);
        let due = self.step.warm_start.clone().filter(WarmStart::is_due);
        let terms = due.map(|planned| WarmTerms { planned, is_quiet: self.is_quiet });
        terms.and_then(|terms| prelude::command(&terms, program, name).ok()).unwrap_or_else(|| {
            let mut command = Command::new(program);
            command.arg0(name);
            command
        })
    }

    /// Gives a command the step's folder and variables.
    fn surround(&self, command: &mut Command) {
        let folder = self.invocation.folder();
        command.current_dir(folder);
        if self.step.name.is_some() {
            command.env("PWD", folder.canonicalize().as_deref().unwrap_or(folder));
        }
        command.env(CALLED_FROM_VARIABLE, self.called_from).envs(self.invocation.variables(&self.slots));
        command.envs(self.slots.iter().map(|(name, lane)| (name, lane.to_string())));
    }
}

impl Running {
    pub(super) fn start(queue: &Queue, launch: &Launch) -> Result<Self> {
        let &Launch { step, invocation, guard, .. } = launch;
        let surround_probe = |probe: &mut Command| launch.surround(probe);
        let ready = step
            .service
            .as_ref()
            .map(|service| ReadyWatch::new(service, &launch.slots, surround_probe))
            .transpose()?;
        let mut command = launch.program();
        command.args(&invocation.args);
        if step.is_shimmed {
            platform::tie_to_this_process(&mut command);
        }
        let cannot = |what, cause| Problem::new(format!("cannot {what} of `{}`: {cause}", step.label));
        if step.alone && launch.has_stdin {
            child::keep_closed(&mut command, &[0]);
        } else {
            command.stdin(Stdio::null());
        }
        let output = Output::connect(&mut command, step, launch.surface, launch.repeats_last_lines)
            .map_err(|cause| cannot("capture the output", cause))?;
        launch.surround(&mut command);
        let compiling = step.cargo_run.map(|_| CompileWatch::new(&mut command));
        let mut gauge = UsageMonitor::new(queue, step, invocation, guard.ticket(), &mut command);
        let borrower = Borrower::join(queue, step, invocation, &gauge, &mut command);
        let limit = step.max_run.map(|length| RunLimit::arm(length, guard.id(), &mut command));
        let limit = limit.transpose().map_err(|cause| cannot("watch the `max-run`", cause))?;
        // In a group of its own it outlasts Ctrl-C, until its users have cleaned up. It must not outlast marshal.
        let watchdog = (!step.users().is_empty())
            .then(|| Watchdog::start(Duration::ZERO, guard.id(), command.process_group(0)));
        let watchdog = watchdog.transpose().map_err(|cause| cannot("watch the tree", cause))?;
        if step.is_clean_up() {
            signals::spare(&mut command);
        }
        signals::restore_for(&mut command);
        // With their locks, its owners' slots stay taken even if marshal is killed.
        launch.owners.iter().chain([&guard]).try_for_each(|guard| guard.prepare(&mut command))?;
        let mut turns = launch.owners.iter().chain(&launch.services).chain([&guard]);
        turns.try_for_each(|turn| turn.tie_to_team_turn(&mut command, guard.id()))?;

        let child = command.spawn().map_err(|cause| explain_spawn_failure(invocation, &cause))?;
        let strays = if step.alone { Strays::Claim } else { Strays::Leave };
        let tree = Tree::of(Pid::from_raw(child.id().cast_signed()), guard.id(), strays);
        let began = Moment::now();
        gauge.begin();
        Ok(Self {
            tree,
            began,
            limit,
            _watchdog: watchdog,
            output,
            borrower,
            gauge: Some(gauge),
            exit: None,
            interrupted: false,
            ending: None,
            compiling,
            leftovers: if ready.is_some() { Leftovers::MustEnd } else { Leftovers::LiveOn },
            ready,
        })
    }

    /// None once the command has been reaped, since its pid may be another's by now.
    pub(super) fn tree(&self) -> Option<&Tree> {
        self.exit.is_none().then_some(&self.tree)
    }

    pub(super) fn pid(&self) -> Pid {
        self.tree.root()
    }

    pub(super) fn claim_strays(&mut self) {
        self.tree.claim_strays();
    }

    pub(super) fn note_group_has_had(&mut self, signal: Signal) {
        self.tree.note_group_has_had(signal);
    }

    /// Signals the whole tree. The first cause is the one that is reported.
    pub(super) fn end(&mut self, signal: Signal, cause: Ending) {
        if self.exit.is_none() || self.interrupted || self.is_ending() {
            self.ending.get_or_insert(cause);
            self.tree.end(signal);
        }
    }

    /// The same with a time for the kill, and even if the command itself is over. It may be called again and again.
    pub(super) fn end_by(&mut self, kill_at: Moment, cause: Ending) {
        if !self.is_ending() {
            self.ending = Some(cause);
            self.tree.end(Signal::SIGTERM);
        }
        self.tree.kill_by(kill_at);
    }

    /// Signals the command, and expects nothing of it.
    pub(super) fn pass_on(&self, signal: Signal, reach: Reach) {
        self.tree().inspect(|tree| tree.pass_on(signal, reach));
    }

    pub(super) fn interrupt(&mut self, signal: Signal) {
        self.interrupted = true;
        self.pass_on(signal, Reach::Group);
    }

    pub(super) fn note_exit(&mut self, exit: Exit) {
        self.interrupted |= exit.status.signal() == Some(Signal::SIGINT as i32);
        self.exit = Some((exit, Moment::now()));
    }

    /// Of any child of marshal's, which may be a service's probe.
    pub(super) fn note_other_exit(&mut self, pid: Pid, exit: Exit) {
        self.ready.iter_mut().for_each(|watch| watch.note_exit(pid, exit));
    }

    pub(super) fn is_ending(&self) -> bool {
        self.ending.is_some()
    }

    /// Whether the command still runs, and has been neither interrupted nor told to end.
    pub(super) fn is_undisturbed(&self) -> bool {
        self.exit.is_none() && !self.interrupted && !self.is_ending()
    }

    pub(super) fn is_ready(&self) -> bool {
        self.ready.as_ref().is_none_or(ReadyWatch::has_seen_it)
    }

    /// True once. The error says why it never will be.
    pub(super) fn has_just_got_ready(&mut self) -> Result<bool, String> {
        let is_building =
            self.compiling.is_some() || self.gauge.as_ref().is_some_and(|gauge| gauge.yields_to.is_some());
        let is_ready = self.ready.as_mut().map_or(Ok(false), |watch| watch.look(is_building))?;
        Ok(self.ready.take_if(|_| is_ready).is_some())
    }

    pub(super) fn advance(
        &mut self,
        step: usize,
        observer: &mut dyn Observer,
        terminal: Option<&Terminal>,
    ) -> Option<Over> {
        let seems_late = self.is_late();
        // What it has been held back since the last reading may save it.
        if seems_late || self.gauge.as_ref().is_some_and(|gauge| gauge.wake_at() <= Moment::now()) {
            self.measure();
        }
        if seems_late && self.is_late() {
            self.end(Signal::SIGTERM, Ending::OVERRAN);
        }
        if let Some((borrower, gauge)) = self.borrower.as_mut().zip(self.gauge.as_ref()) {
            borrower.balance(gauge);
        }
        let tree_is_gone =
            !(self.is_ending() || self.leftovers == Leftovers::AreEnding) || self.tree.is_gone();
        let exit = self.exit.filter(|_| tree_is_gone);
        if exit.is_some() {
            self.output.note_exit();
        }
        let see =
            |stream, bytes: &[u8]| self.ready.iter_mut().for_each(|watch| watch.note_output(stream, bytes));
        self.output.relay(step, observer, terminal, see);
        let (Exit { status, cpu, .. }, _) =
            exit.filter(|(_, when)| !self.awaits_leftovers(when.elapsed()))?;
        if self.leftovers == Leftovers::MustEnd && !self.is_ending() {
            self.leftovers = Leftovers::AreEnding;
            self.tree.end(Signal::SIGTERM);
            return None;
        }
        Some(Over { ending: self.ending.clone().unwrap_or_else(|| ending_of(status)), cpu })
    }

    fn is_late(&mut self) -> bool {
        self.limit.as_mut().is_some_and(RunLimit::is_up) && self.exit.is_none() && !self.is_ending()
    }

    fn measure(&mut self) {
        let Some(gauge) = self.gauge.as_mut().filter(|_| self.exit.is_none()) else { return };
        let before = gauge.held_back;
        gauge.measure(self.tree.roots());
        if let Some(limit) = self.limit.as_mut().filter(|_| gauge.held_back > before) {
            limit.give_back(gauge.held_back - before);
        }
    }

    /// It is measured no further.
    pub(super) fn finish_measuring(&mut self) -> Option<Measurements> {
        Some(self.gauge.take()?.finish(self.exit.map(|(exit, _)| exit)))
    }

    /// Whether what the command left behind is still writing, or still cleaning up after Ctrl-C.
    fn awaits_leftovers(&mut self, since_exit: Duration) -> bool {
        (since_exit < LATE_OUTPUT_WAIT && self.output.is_captured())
            || (since_exit < tree::GRACE && self.interrupted && self.tree.is_cleaning_up())
    }

    /// True once, when `cargo run` has started the program that it built.
    pub(super) fn has_just_compiled(&mut self) -> bool {
        self.compiling.take_if(|watch| watch.has_compiled(&mut self.tree)).is_some()
    }

    pub(super) fn stop_borrowing(&mut self) {
        self.borrower.take().into_iter().for_each(Borrower::stop_borrowing);
    }

    pub(super) fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        self.output.poll_fds()
    }

    pub(super) fn wake_at(&self) -> Option<Moment> {
        let pauses = [
            (self.is_ending() || self.exit.is_some()).then_some(tree::RESCAN),
            self.compiling.as_ref().map(|_| compiling::LOOK),
            self.limit.as_ref().map(RunLimit::next_lap),
        ];
        let soon = pauses.into_iter().flatten().map(|pause| Moment::now() + pause);
        let reading = self.gauge.as_ref().filter(|_| self.exit.is_none()).map(UsageMonitor::wake_at);
        let probe =
            self.ready.as_ref().filter(|_| self.exit.is_none() && !self.is_ending()).map(ReadyWatch::wake_at);
        soon.chain(reading).chain(probe).chain(self.borrower.as_ref().map(Borrower::wake_at)).min()
    }

    pub(super) fn resize(&mut self, reach: Reach) {
        if self.output.is_captured() && reach == Reach::Group {
            self.output.resize();
            // The terminal's own signal came while the pseudo-terminal still had the old size.
            self.tree.members().for_each(|member| _ = kill(member.pid, Signal::SIGWINCH));
        } else {
            self.pass_on(Signal::SIGWINCH, reach);
        }
    }
}

fn ending_of(status: ExitStatus) -> Ending {
    match status.signal() {
        Some(signal) => Ending::signalled(signal),
        None => Ending::exited(status.code().map_or(exit::ERROR, |code| code as u8)),
    }
}
