//! The transitions of the model: the steps of `Waiter`, `SnapshotReader`, `OwnTicket` and `Guard`, one at a
//! time.
//!
//! No waiter watches another's wake pipe here, so the explicit wake-ups must be enough by themselves.

use std::time::Duration;

use super::state::{Action, Command, Event, Grant, RunState, Runs, State, Step, StoredLedger, members};
use crate::model::{Extensible, Granted, Moment, Settlement, Ticket, TicketId, TicketStage};
use crate::policy::tests::support::{MINUTE, START, ask_lazily, id};
use crate::policy::{self, Answer, Asker, InLine, Ledger, RunEnd, Snapshot, TicketProbe, WaiterState};

/// The three runs, and the conditions under which they are checked.
pub struct System {
    pub plans: [RunPlan; 3],
    pub conditions: Conditions,
    defect: Option<Defect>,
}

/// What one run asks for and does.
pub struct RunPlan {
    pub ticket: Ticket,
    /// The run whose command starts it, and waits for it.
    pub parent: Option<usize>,
    /// What its command may report with `spend`.
    pub reports: Option<u32>,
}

/// Which mishaps the model may introduce.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Conditions {
    /// No process crashes, and no heartbeat makes up for a lost wake-up. A waiter may be cancelled.
    NoCrashesOrHeartbeats,
    /// Any marshal may crash, one may be stopped, and waiters read the queue on heartbeats.
    CrashesAndStops,
}

/// A way to break the protocol on purpose.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Defect {
    NoLock,
    CommandTakesNoLock,
    RenameBeforeDebit,
    SweepBeforeSettling,
    SettleWithoutLock,
    DeadSeemAlive,
    StoppedSeemAwake,
    EachThinksItselfLast,
    NoWakeAfterLeaving,
    NoWakeAfterGrant,
    NoWakeAfterOverspending,
    WakePipeEmptiedAfterReading,
}

impl System {
    pub fn new(plans: [RunPlan; 3], conditions: Conditions, defect: Option<Defect>) -> Self {
        Self { plans, conditions, defect }
    }

    pub fn possible_actions(&self, state: &State) -> Vec<Action> {
        let has_mishaps = self.conditions == Conditions::CrashesAndStops;
        let mut actions = Vec::new();
        for (me, run) in state.runs.iter().enumerate() {
            let is_asleep = run.next == Step::Sleep && !run.is_stopped;
            let is_running = run.command == Command::Running;
            let may_spend = self.plans[me].reports.is_some() && !run.has_reported && state.lock.is_none();
            let events = [
                (Event::TakeStep, !run.is_stopped),
                (Event::Heartbeat, has_mishaps && is_asleep),
                (Event::Cancel, !has_mishaps && is_asleep && !state.has_been_interrupted),
                (Event::Crash, has_mishaps && run.has_marshal()),
                (Event::Stop, has_mishaps && run.has_marshal() && !state.has_been_interrupted),
                (Event::Resume, run.is_stopped),
                (Event::CommandSpends, is_running && may_spend),
                (Event::CommandEnds, is_running),
            ];
            actions.extend(events.into_iter().filter(|(_, can)| *can).map(|(event, _)| Action(me, event)));
        }
        actions
    }

    /// Returns the state after an action, or `None` if the run cannot take its step yet.
    pub fn apply(&self, mut state: State, Action(me, event): Action) -> Option<State> {
        let run = &mut state.runs[me];
        match event {
            Event::TakeStep => state.runs[me].next = self.take_step(&mut state, me)?,
            Event::Heartbeat => run.has_wake_message = true,
            Event::Cancel => {
                run.next = Step::RemoveTicket;
                state.has_been_interrupted = true;
            }
            Event::Crash => {
                run.next = Step::Crashed;
                run.is_stopped = false;
                state.lock.take_if(|holder| *holder == me);
            }
            Event::Stop => {
                run.is_stopped = true;
                run.has_missed_heartbeats = true;
                state.has_been_interrupted = true;
            }
            Event::Resume => run.is_stopped = false,
            Event::CommandSpends => {
                run.has_reported = true;
                let (mut ledger, plan) = (self.settled_ledger(&state), &self.plans[me]);
                ledger.report(&[id(me)], plan.ticket.budgets().next()?.name(), plan.reports?.into());
                state.ledger = StoredLedger::new(ledger);
            }
            Event::CommandEnds => run.command = Command::Ended,
        }
        for run in &mut state.runs {
            forget_what_nobody_reads(run);
        }
        Some(state)
    }

    /// Carries out the run's next step, and returns the step after it.
    fn take_step(&self, state: &mut State, me: usize) -> Option<Step> {
        let plan = &self.plans[me];
        Some(match state.runs[me].next.clone() {
            Step::Arrive
                if plan.parent.is_some_and(|parent| state.runs[parent].command != Command::Running) =>
            {
                return None;
            }
            Step::Arrive => Step::Lock,
            Step::Sleep => {
                let run = &mut state.runs[me];
                let is_woken = std::mem::take(&mut run.has_wake_message)
                    | std::mem::take(&mut run.has_missed_heartbeats);
                is_woken.then_some(Step::Lock)?
            }
            Step::Lock => {
                self.lock(state, me)?;
                if state.runs[me].file.is_none() { Step::Enqueue } else { self.begin_reading(state) }
            }
            Step::Enqueue => {
                state.runs[me].file = Some(TicketStage::Waiting);
                self.begin_reading(state)
            }
            Step::SettleDead => {
                if !self.has(Defect::SweepBeforeSettling) {
                    state.ledger = StoredLedger::new(self.settled_ledger(state));
                }
                Step::Sweep(state.runs_where(|run| run.file.is_some() && !self.is_alive(run)))
            }
            Step::Sweep(dead) => {
                for run in members(dead) {
                    state.runs[run].file = None;
                }
                Step::ReadHolders
            }
            Step::ReadHolders => Step::Decide { holders: self.holders(state) },
            Step::Decide { holders } => self.decide(state, me, holders),
            Step::Debit(grant) => {
                state.ledger = grant.ledger.clone()?;
                if self.has(Defect::RenameBeforeDebit) { self.start(grant) } else { Step::Rename(grant) }
            }
            Step::Rename(grant) => {
                state.runs[me].file = Some(TicketStage::Held);
                state.runs[me].lanes = Some(grant.lanes.clone());
                if self.has(Defect::RenameBeforeDebit) { Step::Debit(grant) } else { self.start(grant) }
            }
            Step::Unlock { wake, then } => {
                state.lock.take_if(|holder| *holder == me);
                state.runs[me].has_wake_message &= !self.has(Defect::WakePipeEmptiedAfterReading);
                wake_then(wake, *then)
            }
            Step::Wake { mut wake, then } => {
                let first = members(wake).next()?;
                state.runs[first].has_wake_message = true;
                wake[first] = false;
                wake_then(wake, *then)
            }
            Step::Spawn => {
                state.runs[me].command = Command::Running;
                Step::AwaitCommand
            }
            Step::AwaitCommand if state.runs[me].command == Command::Running => return None,
            Step::AwaitCommand if !plan.ticket.has_budget() => Step::RemoveTicket,
            Step::AwaitCommand if self.has(Defect::SettleWithoutLock) => Step::Settle,
            Step::AwaitCommand => Step::LockToSettle,
            Step::LockToSettle => self.lock(state, me).map(|()| Step::Settle)?,
            Step::Settle => {
                let mut ledger = state.ledger.read();
                let settled = ledger.settle(id(me), RunEnd::Ran, START.wall);
                state.runs[me].is_overspent = settled.iter().any(Settlement::is_overspent)
                    && !self.has(Defect::NoWakeAfterOverspending);
                Step::WriteSettled(StoredLedger::new(ledger))
            }
            Step::WriteSettled(ledger) => {
                state.ledger = ledger;
                unlock(Runs::default(), Step::RemoveTicket)
            }
            Step::RemoveTicket => {
                state.runs[me].file = None;
                if self.has(Defect::NoWakeAfterLeaving) {
                    wake_and_exit(state, me, Runs::default())
                } else {
                    Step::ListWaiters
                }
            }
            Step::ListWaiters => match state.runs_where(|run| run.file == Some(TicketStage::Waiting)) {
                [false, false, false] => wake_and_exit(state, me, Runs::default()),
                line => Step::ListHolders { line },
            },
            Step::ListHolders { line } => Step::ChooseWhomToWake { line, holders: self.holders(state) },
            Step::ChooseWhomToWake { line, holders } => {
                let (snapshot, left) = (self.snapshot(state, me, line, holders), self.ticket(state, me));
                let overspent = state.runs[me].is_overspent.then_some(&left);
                let wake = ask_lazily(&snapshot, None, |snapshot| policy::after_leaving(snapshot, overspent));
                wake_and_exit(state, me, runs_of(&wake.answer))
            }
            Step::Exited | Step::Crashed => return None,
        })
    }

    fn lock(&self, state: &mut State, me: usize) -> Option<()> {
        (self.has(Defect::NoLock) || state.lock.replace(me).is_none()).then_some(())
    }

    fn begin_reading(&self, state: &State) -> Step {
        let has_dead = state.runs.iter().any(|run| run.file.is_some() && !self.is_alive(run));
        if has_dead { Step::SettleDead } else { Step::ReadHolders }
    }

    fn decide(&self, state: &mut State, me: usize, holders: Runs) -> Step {
        match self.answer(state, me, holders) {
            Answer::Admit(admission) => {
                let ledger = admission.ledger.map(StoredLedger::new);
                let grant = Grant { lanes: admission.grant.lanes, ledger, wake: runs_of(&admission.wake) };
                let debits_first = grant.ledger.is_some() && !self.has(Defect::RenameBeforeDebit);
                if debits_first { Step::Debit(grant) } else { Step::Rename(grant) }
            }
            Answer::Wait(instructions) => {
                state.runs[me].has_missed_heartbeats = false;
                state.someone_has_waited = true;
                unlock(runs_of(&instructions.wake), Step::Sleep)
            }
            Answer::Refuse(_) => Step::RemoveTicket,
            other => panic!("{other:?}"),
        }
    }

    fn start(&self, grant: Grant) -> Step {
        unlock(if self.has(Defect::NoWakeAfterGrant) { Runs::default() } else { grant.wake }, Step::Spawn)
    }

    /// Asks `policy` on behalf of `me`. The deadline is before the budget resets, so a run that does not
    /// fit the budget must give up.
    pub fn answer(&self, state: &State, me: usize, holders: Runs) -> Answer {
        let line = state.runs_where(|run| run.file == Some(TicketStage::Waiting));
        let asker =
            Asker { id: id(me), deadline: Some(START.moment + MINUTE), short_of: None, was_woken: false };
        let snapshot = self.snapshot(state, me, line, holders);
        ask_lazily(&snapshot, Some(asker.id), |snapshot| policy::answer(snapshot, &asker)).answer
    }

    pub fn holders(&self, state: &State) -> Runs {
        state.runs_where(|run| run.file == Some(TicketStage::Held) && self.is_alive(run))
    }

    pub fn settled_ledger(&self, state: &State) -> Extensible<Ledger> {
        let probe = |(me, run): (usize, &RunState)| {
            Some(TicketProbe { id: id(me), stage: run.file?, is_live: self.is_alive(run) })
        };
        let files: Vec<TicketProbe> = state.runs.iter().enumerate().filter_map(probe).collect();
        let mut ledger = state.ledger.read();
        ledger.settle_dead(&files, START.wall);
        ledger
    }

    /// Returns the snapshot that `me` has, if it listed the waiters `line` and read `holders` in earlier
    /// steps.
    fn snapshot(&self, state: &State, me: usize, line: Runs, holders: Runs) -> Snapshot {
        let as_waiter = |other: usize| {
            let (run, mut ticket) = (&state.runs[other], self.plans[other].ticket.clone());
            if other == me && self.has(Defect::EachThinksItselfLast) {
                ticket.name.since = START.moment + Duration::from_nanos(1);
            }
            let seems_stopped =
                other != me && run.has_missed_heartbeats && !self.has(Defect::StoppedSeemAwake);
            let live = InLine::live(ticket, if seems_stopped { Moment::from_nanos(0) } else { START.moment });
            let is_there = run.file == Some(TicketStage::Waiting) && self.is_alive(run);
            if is_there { live } else { InLine { state: WaiterState::Gone, ..live } }
        };
        let needs = self.plans.iter().flat_map(|plan| plan.ticket.needs());
        Snapshot {
            holders: members(holders).map(|holder| self.ticket(state, holder)).collect(),
            waiters: members(line).map(as_waiter).collect(),
            gates: needs.map(|need| (need.resource.clone(), None)).collect(),
            ledger: Some(self.settled_ledger(state)),
            ..Snapshot::empty(START)
        }
    }

    fn ticket(&self, state: &State, me: usize) -> Ticket {
        let lanes = state.runs[me].lanes.clone();
        let grant = lanes.map(|lanes| Granted {
            has_built: false,
            since: START.wall,
            moment: START.moment,
            lanes,
            team_lanes: Vec::new(),
        });
        Ticket { grant, ..self.plans[me].ticket.clone() }
    }

    fn is_alive(&self, run: &RunState) -> bool {
        let command_has_lock = run.command == Command::Running && !self.has(Defect::CommandTakesNoLock);
        run.has_marshal() || command_has_lock || self.has(Defect::DeadSeemAlive)
    }

    fn has(&self, defect: Defect) -> bool {
        self.defect == Some(defect)
    }
}

fn unlock(wake: Runs, then: Step) -> Step {
    Step::Unlock { wake, then: Box::new(then) }
}

/// Returns the step that wakes these runs one by one, and goes on to `then`.
fn wake_then(wake: Runs, then: Step) -> Step {
    if wake.contains(&true) { Step::Wake { wake, then: Box::new(then) } } else { then }
}

/// Wakes these runs and exits. A waiter that was refused still has the lock, and releases it last.
fn wake_and_exit(state: &State, me: usize, wake: Runs) -> Step {
    wake_then(wake, if state.lock == Some(me) { unlock(Runs::default(), Step::Exited) } else { Step::Exited })
}

fn runs_of(tickets: &[TicketId]) -> Runs {
    [0, 1, 2].map(|run| tickets.contains(&id(run)))
}

/// Clears the flags that nothing will read, so that states which differ only in those count as one.
fn forget_what_nobody_reads(run: &mut RunState) {
    let waits = run.has_marshal() && run.file == Some(TicketStage::Waiting);
    run.has_wake_message &= waits;
    run.has_missed_heartbeats &= waits;
    run.is_overspent &= run.has_marshal();
}
