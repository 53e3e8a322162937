//! A request that waits in the queue: when it reads the queue, and how it acts on `policy`'s answer.
//!
//! A `Waiter` is a state machine that never blocks for long, so one thread can drive many of them and run
//! commands too. Its caller polls `poll_fds` until `wake_at`, and then calls `advance`.
//!
//! Reading the queue takes its lock, so a waiter does that only when something may have changed:
//!
//! - Another process has written to its wake pipe, or a ticket that it watches has ended.
//! - Its deadline has come, or the gate or the budget that blocks it has ended.
//! - It could not watch everything that it waits for, or could not get the lock, and is polling.
//! - It is the first waiter to wake on a heartbeat. It then reads the queue on behalf of all, which lets
//!   others pass a suspended waiter and makes up for a wake-up that a crash prevented.

mod heartbeat;
mod lock_contention;
mod status;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use nix::poll::PollFd;
use tracing::debug;

use super::own_ticket::{OnDrop, OwnTicket};
use super::places::NewPlace;
use super::store::snapshot_reader::SnapshotReader;
use super::store::ticket_file::wake_pipe_path;
use super::{Error, Guard, Queue, Request, wake};
use crate::model::{Clocks, Granted, LaneSet, Moment, Resource, Ticket, TicketId, Wait};
use crate::policy::{self, Admission, Answer, Asker, Heartbeat, WaitInstructions};
use crate::sys::lock::Lock;
use crate::sys::wake_pipe::{PauseRequest, WakeMessage, WakePipe, WakePipeWatch};
use crate::sys::{Backoff, StateError, TimeLimit, fail_point};
use heartbeat::SharedHeartbeat;
use lock_contention::LockContention;

pub(crate) use status::WaitStatus;

/// How long the first attempt waits for the queue's lock before it lets its caller do other things.
const LOCK_SLICE: Duration = Duration::from_millis(250);
/// How many other tickets a waiter watches. With more in its way, it polls as well.
const MAX_WATCHES: usize = 8;
const FIRST_RETRY: Duration = Duration::from_millis(1);
/// The longest pause in polling. The first waiter for a resource must notice a crash within 250 ms.
const SLOWEST_RETRY: Duration = Duration::from_millis(200);

/// A request that has not been granted yet. Dropping it leaves the queue.
pub(crate) struct Waiter {
    queue: Queue,
    ticket: Ticket,
    /// The ticket's files, from when it is enqueued until it is granted or refused.
    own: Option<OwnTicket>,
    timeout: Option<TimeLimit>,
    /// The time of its latest heartbeat, which is also written on its ticket once it has one.
    heartbeat: Moment,
    shared_heartbeat: SharedHeartbeat,
    /// The resource that it was short of when it last read the queue.
    short_of: Option<Resource>,
    /// When the budget that blocks it resets, or the gate opens.
    obstacle_ends: Option<Timestamp>,
    /// The wake pipes of the tickets whose end should wake it.
    watches: Vec<WakePipeWatch>,
    /// When it next reads the queue, if it has to poll.
    retry_at: Option<Moment>,
    retry: Backoff,
    /// Set for as long as its attempts to take the queue's lock keep failing.
    lock_contention: Option<LockContention>,
    /// Whether it has been asked to move to the front, and has not done so yet.
    is_bumped: bool,
    /// The latest request to pause or resume. It concerns the whole run, so the waiter's caller acts on it.
    pause_request: Option<PauseRequest>,
}

impl Waiter {
    /// Makes the request's ticket. It enters the queue at the first `advance` or `enqueue`.
    pub(crate) fn new(queue: &Queue, request: &Request) -> Result<Self, Error> {
        let ticket = queue.new_ticket(request, NewPlace::Record)?;
        let now = Moment::now();
        Ok(Self {
            queue: queue.clone(),
            ticket,
            own: None,
            timeout: request.timeout.map(TimeLimit::new),
            heartbeat: now,
            shared_heartbeat: SharedHeartbeat::default(),
            short_of: None,
            obstacle_ends: None,
            watches: Vec::new(),
            retry_at: Some(now),
            retry: Backoff::doubling(FIRST_RETRY, SLOWEST_RETRY),
            lock_contention: None,
            is_bumped: false,
            pause_request: None,
        })
    }

    /// Reads the queue if there is a reason to, and takes the grant if it is admitted.
    ///
    /// Call it at `wake_at`, and with `woken` set whenever one of `poll_fds` is ready.
    pub(crate) fn advance(&mut self, woken: bool) -> Result<WaitStatus, Error> {
        self.advance_with(woken, |_, own, admission, lock| take_grant(own, admission, Vec::new(), lock))
    }

    /// Advances a run to which the team's server has just granted `team_lanes`. It reads the queue at once.
    pub(crate) fn advance_with_team_lanes(&mut self, team_lanes: Vec<LaneSet>) -> Result<WaitStatus, Error> {
        self.advance_with(true, |_, own, admission, lock| take_grant(own, admission, team_lanes, lock))
    }

    /// Works like `advance`, but stays in the queue when it is admitted. If it then only idles, others pass
    /// it after two heartbeats.
    pub(crate) fn advance_without_taking(&mut self, woken: bool) -> Result<WaitStatus<()>, Error> {
        self.advance_with(woken, |waiter, own, _, _| waiter.stay_queued(own))
    }

    /// Enters the queue without reading it, so that a slot which is about to be freed is reserved for this
    /// waiter. A failure is ignored, since the first `advance` tries again.
    pub(crate) fn enqueue(&mut self) {
        let Ok(lock) = self.queue.lock(LOCK_SLICE) else { return };
        if let Ok(own) = self.enqueue_or_repair(&lock)
            && own.write_heartbeat(Heartbeat::WAITER.last_by(Moment::now())).is_ok()
        {
            self.own = Some(own);
        }
    }

    /// Lets others pass at once, by making this waiter look suspended. It keeps its position, and takes
    /// that up again when it next reads the queue.
    pub(crate) fn let_others_pass(&mut self) -> Result<(), Error> {
        debug!(ticket = %self.ticket.id(), "letting later waiters pass");
        self.watches.clear();
        if let Some(own) = &self.own {
            own.write_heartbeat(Moment::from_nanos(0))?;
        }
        self.queue.wake_ready_waiters();
        Ok(())
    }

    pub(crate) fn take_pause_request(&mut self) -> Option<PauseRequest> {
        self.pause_request.take()
    }

    /// Handles cancel and bump messages without trying to acquire anything. Call it in place of `advance`
    /// while the run waits for something else.
    pub(crate) fn handle_messages(&mut self, woken: bool) -> Result<(), Error> {
        if self.receive_message(woken)?.is_some()
            && let Ok(lock) = self.queue.lock(LOCK_SLICE)
        {
            self.own = Some(self.enqueue_or_repair(&lock)?);
        }
        match &self.own {
            Some(own) if own.has_vanished() => Err(own.removal_error()),
            _ => Ok(()),
        }
    }

    /// Takes all the `waiters` out of the queue, and works out whom to wake only once, after the last.
    pub(crate) fn leave_together<'a>(waiters: impl Iterator<Item = &'a mut Self>) {
        let mut tickets: Vec<OwnTicket> = waiters.filter_map(|waiter| waiter.own.take()).collect();
        if let Some((_last, earlier)) = tickets.split_last_mut() {
            for own in earlier {
                own.on_drop = OnDrop::RemoveQuietly;
            }
        }
        drop(tickets);
    }

    /// Returns the descriptors to poll: its own wake pipe, and those that it watches.
    pub(crate) fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        let wake_pipe = self.own.as_ref().and_then(|own| own.wake_pipe.as_ref());
        wake_pipe.map(WakePipe::poll_fd).into_iter().chain(self.watches.iter().map(WakePipeWatch::poll_fd))
    }

    /// Returns when `advance` must be called even if no descriptor is ready.
    pub(crate) fn wake_at(&self) -> Moment {
        let next_heartbeat = Heartbeat::WAITER.next_after(self.heartbeat);
        self.next_read(Clocks::now()).map_or(next_heartbeat, |next_read| next_read.min(next_heartbeat))
    }

    /// Sleeps until there is something to do, and returns whether a descriptor was the cause.
    pub(super) fn sleep(&self) -> bool {
        let mut fds: Vec<PollFd> = self.poll_fds().collect();
        nix::poll::poll(&mut fds, self.wake_at().poll_timeout()).is_ok_and(|ready| ready > 0)
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.own.is_some()
    }

    pub(crate) fn ticket(&self) -> &Ticket {
        &self.ticket
    }

    /// Reads the queue if there is a reason to. `on_admit` runs under the lock if the waiter is admitted.
    fn advance_with<G>(
        &mut self,
        woken: bool,
        on_admit: impl FnOnce(&mut Self, OwnTicket, Admission, &Lock) -> Result<G, StateError>,
    ) -> Result<WaitStatus<G>, Error> {
        let message = self.receive_message(woken)?;
        let now = Clocks::now();
        let reads_on_heartbeat = self.keep_heartbeat(now.moment)?;
        let is_due = self.next_read(now).is_some_and(|moment| moment <= now.moment);
        if !(woken || reads_on_heartbeat || is_due) {
            return Ok(WaitStatus::Asleep);
        }
        self.watches.clear();
        let was_woken_by_another = message == Some(WakeMessage::Wake) && !reads_on_heartbeat;
        let lock_timeout = if self.lock_contention.is_some() { Duration::ZERO } else { LOCK_SLICE };
        match self.queue.lock(lock_timeout) {
            Ok(lock) => self.read_queue(lock, was_woken_by_another, on_admit),
            Err(StateError::LockStuck(path)) => Ok(self.miss_lock(now.moment, path)),
            Err(error) => Err(error.into()),
        }
    }

    /// Enqueues the ticket if that has not been done, asks `policy`, and carries out its answer.
    fn read_queue<G>(
        &mut self,
        lock: Lock,
        was_woken_by_another: bool,
        on_admit: impl FnOnce(&mut Self, OwnTicket, Admission, &Lock) -> Result<G, StateError>,
    ) -> Result<WaitStatus<G>, Error> {
        self.lock_contention = None;
        let is_newcomer = self.own.is_none();
        let own = self.enqueue_or_repair(&lock)?;
        fail_point::reach("enqueue");
        // A cancel or a pause that was sent before this waiter got the lock must come before its grant.
        let late_message = if is_newcomer { None } else { own.take_message() };
        self.handle_message(late_message)?;
        if self.pause_request == Some(PauseRequest::Pause) || self.is_bumped {
            self.stay_queued(own)?;
            self.retry_at = Some(Moment::now());
            return Ok(WaitStatus::Asleep);
        }

        let folder = self.queue.folder().clone();
        let mut reader = SnapshotReader::new(&folder, Some(&lock))?;
        let is_listed = reader.include(&own.ticket);
        if !is_listed {
            return Err(own.removal_error());
        }
        if is_newcomer && reader.ask(policy::is_overfull)? {
            return Err(Error::Full);
        }
        let id = own.ticket.id();
        let asker = Asker {
            id,
            deadline: self.deadline(reader.snapshot.now),
            short_of: self.short_of.as_ref(),
            was_woken: was_woken_by_another || late_message == Some(WakeMessage::Wake),
        };
        let (status, to_wake) = match reader.ask(|snapshot| policy::answer(snapshot, &asker))? {
            Answer::Admit(mut admission) => {
                let wake = std::mem::take(&mut admission.wake);
                (WaitStatus::Granted(on_admit(self, own, admission, &lock)?), wake)
            }
            Answer::Wait(WaitInstructions { wait, short_of, watch, wake }) => {
                debug!(
                    ticket = %id,
                    reason = %wait.blocked.kind(),
                    resource = %wait.blocked.resource(),
                    position = wait.position,
                    watching = ?watch,
                    "waiting"
                );
                self.stay_queued(own)?;
                self.short_of = Some(short_of);
                self.prepare_to_sleep(&wait, &watch);
                (WaitStatus::Waiting(wait), wake)
            }
            Answer::Refuse(blocked) => {
                debug!(ticket = %id, reason = %blocked.kind(), resource = %blocked.resource(), "refused");
                // The ticket is dropped before the lock is, so that nobody else is refused because of it.
                return Ok(WaitStatus::Refused(blocked));
            }
            Answer::Unreadable(record) => return Err(reader.take_error(&record).into()),
            Answer::NotQueued => return Err(own.removal_error()),
        };
        drop(lock);
        wake::wake_all(&folder, &to_wake);
        Ok(status)
    }

    /// Empties the wake pipe if the waiter was `woken`. A cancel is returned as an error.
    fn receive_message(&mut self, woken: bool) -> Result<Option<WakeMessage>, Error> {
        let message = match &self.own {
            Some(own) if woken => own.take_message(),
            _ => None,
        };
        self.handle_message(message)?;
        Ok(message)
    }

    fn handle_message(&mut self, message: Option<WakeMessage>) -> Result<(), Error> {
        match message {
            Some(WakeMessage::Cancel) => return Err(Error::Cancelled),
            Some(WakeMessage::Bump) => self.is_bumped = true,
            Some(WakeMessage::Pause) => self.pause_request = Some(PauseRequest::Pause),
            Some(WakeMessage::Resume) => self.pause_request = Some(PauseRequest::Resume),
            Some(WakeMessage::Wake) | None => {}
        }
        Ok(())
    }

    /// Writes a heartbeat on the ticket if one is due, and returns whether to read the queue as well. A
    /// waiter does so if it is the first on this heartbeat, or has just resumed from a suspension.
    fn keep_heartbeat(&mut self, now: Moment) -> Result<bool, Error> {
        let heartbeat = Heartbeat::WAITER.last_by(now);
        if heartbeat <= self.heartbeat {
            return Ok(false);
        }
        let was_suspended = Heartbeat::WAITER.has_stopped(now.since(self.heartbeat));
        self.heartbeat = heartbeat;
        let Some(own) = &self.own else { return Ok(false) };
        own.write_heartbeat(heartbeat)?;
        if own.has_vanished() {
            return Err(own.removal_error());
        }
        Ok(self.shared_heartbeat.try_be_first(self.queue.folder(), heartbeat) || was_suspended)
    }

    fn deadline(&self, now: Clocks) -> Option<Moment> {
        self.timeout.map(|timeout| now.moment + timeout.left())
    }

    /// Returns when the waiter must read the queue even if nobody wakes it.
    fn next_read(&self, now: Clocks) -> Option<Moment> {
        if self.lock_contention.is_some() {
            return self.retry_at;
        }
        let obstacle_ends = self.obstacle_ends.map(|end| now.moment_of(end));
        [self.retry_at, self.deadline(now), obstacle_ends].into_iter().flatten().min()
    }

    /// Takes the ticket's files back into `self`, with a fresh heartbeat.
    fn stay_queued(&mut self, own: OwnTicket) -> Result<(), StateError> {
        self.heartbeat = Heartbeat::WAITER.last_by(Moment::now());
        self.own.insert(own).write_heartbeat(self.heartbeat)
    }

    /// Creates the ticket's files, or repairs those that it has, and carries out a pending bump. The files
    /// are moved out of `self`, so that any early return of the caller leaves the queue.
    fn enqueue_or_repair(&mut self, lock: &Lock) -> Result<OwnTicket, StateError> {
        let own = match self.own.take() {
            Some(own) => own.repair().map(|()| own),
            None => OwnTicket::enqueue(&self.queue, self.ticket.clone(), lock),
        };
        let mut own = own.map_err(|cause| self.queue.folder().error(cause))?;
        if std::mem::take(&mut self.is_bumped) && !own.has_vanished() {
            own.move_to_front(lock)?;
        }
        self.ticket.name = own.ticket.name;
        Ok(own)
    }

    /// Starts watching the tickets `to_watch`, and falls back on polling if it cannot watch them all.
    fn prepare_to_sleep(&mut self, wait: &Wait, to_watch: &[TicketId]) {
        let open = |&id| WakePipeWatch::open(&wake_pipe_path(self.queue.folder(), id)).ok();
        self.watches = to_watch.iter().take(MAX_WATCHES).filter_map(open).collect();
        self.obstacle_ends = wait.blocked.known_end();
        // A command that has outlived its marshal has no wake pipe to watch. Where watching is unreliable,
        // only the first waiter polls.
        let watches_all =
            self.watches.len() == to_watch.len() && (WakePipeWatch::IS_RELIABLE || wait.position > 1);
        if watches_all {
            self.retry_at = None;
            self.retry.reset();
        } else {
            self.retry_at = Some(Moment::now() + self.retry.next_pause());
        }
    }

    /// Handles a failed attempt, begun at `began`, to take the queue's lock at `path`.
    fn miss_lock<G>(&mut self, began: Moment, path: PathBuf) -> WaitStatus<G> {
        let contention = LockContention::after_miss(self.lock_contention, &path, began);
        self.lock_contention = Some(contention);
        // A crowd of waiters that retried at once would take the CPU from whoever has the lock.
        self.retry_at = Some(Moment::now() + (contention.first_miss.elapsed() / 8).min(SLOWEST_RETRY));

        let id = self.ticket.id();
        let resource = self.ticket.needs().first().map(|need| need.name().to_owned()).unwrap_or_default();
        let blocked = contention.reason(resource, path);
        let is_stuck = contention.is_stuck();
        // Even `--no-wait` waits for a lock that is only busy: a crowd that arrives at once is no reason to
        // refuse.
        if !is_stuck && self.timeout.is_some_and(|timeout| timeout.length.is_zero()) {
            return WaitStatus::Asleep;
        }
        let now = Clocks::now();
        if policy::must_give_up(&blocked, self.deadline(now), now) {
            debug!(ticket = %id, holder_pid = contention.holder, "refused: could not get the queue's lock");
            WaitStatus::Refused(blocked)
        } else if is_stuck {
            debug!(ticket = %id, holder_pid = contention.holder, "waiting: the queue's lock is stuck");
            WaitStatus::Waiting(Wait { blocked, position: 1 })
        } else {
            WaitStatus::Asleep
        }
    }
}

fn take_grant(
    mut own: OwnTicket,
    admission: Admission,
    team_lanes: Vec<LaneSet>,
    lock: &Lock,
) -> Result<Guard, StateError> {
    own.take_grant(Granted { team_lanes, ..admission.grant }, admission.ledger, lock)?;
    fail_point::reach("grant");
    debug!(
        ticket = %own.ticket.id(),
        lanes = ?own.ticket.held().map(|(need, lanes)| (need.name(), lanes)).collect::<Vec<_>>(),
        "granted"
    );
    Ok(Guard::new(own))
}
