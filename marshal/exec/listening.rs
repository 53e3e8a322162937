//! What a run does about signals, bells, and commands that stop or end.

use nix::sys::signal::Signal;

use super::active::{Active, StepStage, running};
use super::event::Event;
use super::job_control::AfterStop;
use super::runner::Runner;
use super::running::Running;
use super::stop::Stop;
use crate::model::{Ending, Moment};
use crate::pace::usage_monitor::UsageMonitor;
use crate::process::child::{self, Change};
use crate::process::signals::{Reach, Received};
use crate::process::tree::ECHO;
use crate::sys::wake_pipe::{WakeMessage, WakePipe};

impl Runner<'_> {
    pub(super) fn listen(&mut self, active: &mut [Active]) {
        self.signals.take().into_iter().for_each(|received| self.receive(received, active));
        // Every bell that was rung is read, so that none keeps the loop awake.
        let mut is_cancelled = self.job.is_some_and(|job| self.answer(job.bell));
        for one in active.iter_mut() {
            match self.guards.get_mut(&one.step).and_then(|guard| guard.hear(one.woken)) {
                Some(WakeMessage::Cancel) => {
                    is_cancelled = true;
                    // It was asked for by its own id.
                    self.called_off.extend(self.plan.steps[one.step].is_clean_up().then_some(one.step));
                }
                Some(WakeMessage::Bump) => one
                    .started()
                    .into_iter()
                    .flat_map(|started| &mut started.running.gauge)
                    .for_each(UsageMonitor::move_to_front),
                Some(WakeMessage::Wake) | None => {}
            }
        }
        if is_cancelled {
            self.halt(Stop::Cancelled, active);
        }
        // Here and not in `halt`, since a cancel may also come through a step that waits.
        if self.stop == Some(Stop::Cancelled) || is_cancelled {
            self.to_end(active).take(1).for_each(Running::claim_strays);
            let not_yet_ending = self.to_end(active).filter(|running| !running.is_ending());
            not_yet_ending.for_each(|running| running.end(Signal::SIGTERM, Ending::CANCELLED));
        }
    }

    /// The commands that end with the run. A clean-up goes on, and a service ends after its users.
    fn to_end<'a>(&self, active: &'a mut [Active]) -> impl Iterator<Item = &'a mut Running> {
        let ends = |one: &&mut Active| {
            let step = &self.plan.steps[one.step];
            (!step.is_clean_up() && step.users().is_empty()) || self.called_off.contains(&one.step)
        };
        active.iter_mut().filter(ends).filter_map(Active::started).map(|started| &mut started.running)
    }

    /// A second Ctrl-C or signal ends the clean-up that is under way.
    fn call_off_clean_up(&mut self, active: &[Active]) {
        if self.stopped_at.is_some_and(|moment| moment.elapsed() > ECHO) {
            let steps = active.iter().map(|one| one.step).filter(|&step| self.plan.steps[step].is_clean_up());
            self.called_off.extend(steps);
        }
    }

    /// Says whether the job's bell was rung to cancel it.
    fn answer(&mut self, bell: &WakePipe) -> bool {
        let ring = bell.take();
        if ring == Some(WakeMessage::Wake) {
            self.observer.notify(Event::Asked);
        }
        ring == Some(WakeMessage::Cancel)
    }

    fn receive(&mut self, received: Received, active: &mut [Active]) {
        let all_hold =
            active.iter_mut().all(|one| self.guards.contains_key(&one.step) || one.started().is_none());
        match received {
            Received::Keyboard(signal) => {
                self.observer.notify(Event::Interrupted);
                self.call_off_clean_up(active);
                self.to_end(active).for_each(|running| running.interrupt(signal));
                self.halt(Stop::Keyboard(signal), active);
            }
            // Once the shim's `cargo run` has compiled, a signal is meant for the program that it built.
            Received::Sent(signal, reach) if !all_hold => {
                running(active).for_each(|running| running.pass_on(signal, reach))
            }
            Received::Sent(signal, reach) => {
                if reach == Reach::Group {
                    running(active).for_each(|running| running.note_group_has_had(signal));
                }
                self.call_off_clean_up(active);
                self.halt(Stop::Sent(signal), active);
            }
            Received::User(signal) => {
                running(active).for_each(|running| running.pass_on(signal, Reach::Marshal))
            }
            Received::Resize(reach) => running(active).for_each(|running| running.resize(reach)),
            Received::Suspend(reach) => {
                running(active).for_each(|running| running.pass_on(Signal::SIGTSTP, reach));
                if is_one_at_work(active) && running(active).any(|running| running.tree().is_some()) {
                    self.job_control.follows_a_stop = true;
                } else {
                    self.suspend();
                    self.resume(active);
                }
            }
            Received::Resume => self.resume(active),
        }
    }

    pub(super) fn reap(&mut self, active: &mut [Active]) {
        while let Some((pid, change)) = child::next_change() {
            let is_alone = is_one_at_work(active);
            if let Change::Ended(exit) = change {
                running(active).for_each(|running| running.note_other_exit(pid, exit));
            }
            let Some(command) = running(active).find(|one| one.tree().is_some() && one.pid() == pid) else {
                continue;
            };
            match (change, command.tree()) {
                (Change::Ended(exit), _) => command.note_exit(exit),
                (Change::Stopped(signal), Some(tree))
                    if self.job_control.after_stop(tree, signal, is_alone) == AfterStop::StopToo =>
                {
                    // The Ctrl-Z that stopped the command must not stop marshal a second time.
                    let mut received = self.signals.take();
                    received.retain(|one| !matches!(one, Received::Suspend(_)));
                    if !received.contains(&Received::Resume) {
                        let wants_terminal = matches!(signal, Signal::SIGTTIN | Signal::SIGTTOU);
                        if self.suspend() || !wants_terminal {
                            self.resume(active);
                        } else if !command.is_ending() {
                            // Nobody can bring it to the front, so it is hung up, as the kernel would.
                            command.end(Signal::SIGHUP, Ending::signalled(Signal::SIGHUP as i32));
                        }
                    }
                    received.into_iter().for_each(|received| self.receive(received, active));
                }
                (Change::Stopped(_), _) => {}
            }
        }
    }

    fn suspend(&mut self) -> bool {
        self.observer.notify(Event::Suspending);
        self.signals.suspend()
    }

    fn resume(&mut self, active: &mut [Active]) {
        self.job_control.follows_a_stop = false;
        running(active).for_each(|running| _ = running.tree().inspect(|tree| tree.resume()));
    }

    pub(super) fn halt(&mut self, stop: Stop, active: &mut [Active]) {
        // A command may live on after Ctrl-C, so a later cause is the one that ends the run.
        if self.stop.is_none_or(|earlier| matches!(earlier, Stop::Keyboard(_))) {
            self.stop = Some(stop);
        }
        self.stopped_at.get_or_insert(Moment::now());
        self.schedule.halt();
        if let Stop::Sent(signal) = stop {
            // Every command ends, so it does not matter whose a stray is, so long as one takes it.
            self.to_end(active).take(1).for_each(Running::claim_strays);
            self.to_end(active).for_each(|running| running.end(signal, stop.ending()));
        }
    }
}

/// A step that only keeps its slot through its clean-up does not count.
fn is_one_at_work(active: &[Active]) -> bool {
    active.iter().filter(|one| !matches!(one.stage, StepStage::Holding(_))).count() == 1
}
