//! What a run does about signals, bells, and commands that stop or end.

use nix::sys::signal::Signal;

use super::Event;
use super::active::{Active, running};
use super::job_control::AfterStop;
use super::runner::Runner;
use super::running::Running;
use super::stop::Stop;
use crate::model::Ending;
use crate::pace::gauge::Gauge;
use crate::process::child::{self, Change};
use crate::process::signals::{Reach, Received};
use crate::queue::Guard;
use crate::sys::bell::{Bell, Ring};

impl Runner<'_> {
    pub(super) fn listen(&mut self, active: &mut [Active]) {
        self.signals.take().into_iter().for_each(|received| self.receive(received, active));
        // Every bell that was rung is read, so that none keeps the loop awake.
        let mut is_cancelled = self.job.is_some_and(|job| self.answer(job.bell));
        for started in active.iter_mut().filter(|step| step.woken).filter_map(Active::started) {
            match started.guard.as_ref().and_then(Guard::hear) {
                Some(Ring::Cancel) => is_cancelled = true,
                Some(Ring::Bump) => started.running.gauge.iter_mut().for_each(Gauge::move_to_front),
                Some(Ring::Wake) | None => {}
            }
        }
        if is_cancelled {
            self.halt(Stop::Cancelled, active);
        }
        // Here and not in `halt`, since a cancel may also come through a step that waits.
        if self.stop == Some(Stop::Cancelled) {
            running(active).take(1).for_each(Running::claim_strays);
            let not_yet_ending = running(active).filter(|running| !running.is_ending());
            not_yet_ending.for_each(|running| running.end(Signal::SIGTERM, Ending::CANCELLED));
        }
    }

    /// Says whether the job's bell was rung to cancel it.
    fn answer(&mut self, bell: &Bell) -> bool {
        let ring = bell.take();
        if ring == Some(Ring::Wake) {
            self.observer.notify(Event::Asked);
        }
        ring == Some(Ring::Cancel)
    }

    fn receive(&mut self, received: Received, active: &mut [Active]) {
        let all_hold = active.iter_mut().filter_map(Active::started).all(|started| started.guard.is_some());
        match received {
            Received::Keyboard(signal) => {
                self.observer.notify(Event::Interrupted);
                running(active).for_each(|running| running.interrupt(signal));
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
                self.halt(Stop::Sent(signal), active);
            }
            Received::User(signal) => {
                running(active).for_each(|running| running.pass_on(signal, Reach::Marshal))
            }
            Received::Resize(reach) => running(active).for_each(|running| running.resize(reach)),
            Received::Suspend(reach) => {
                running(active).for_each(|running| running.pass_on(Signal::SIGTSTP, reach));
                if active.len() == 1 && running(active).any(|running| running.tree().is_some()) {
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
            let is_alone = active.len() == 1;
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
        self.schedule.halt();
        if let Stop::Sent(signal) = stop {
            // Every command ends, so it does not matter whose a stray is, so long as one takes it.
            running(active).take(1).for_each(Running::claim_strays);
            running(active).for_each(|running| running.end(signal, stop.ending()));
        }
    }
}
