//! A place in line: when to look at the queue, and carrying out what `policy` answers.
//!
//! It never blocks for long, so one thread can have many and run commands too.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use nix::poll::PollFd;

use super::own_ticket::{Leaving, OwnTicket};
use super::places::Sighting;
use super::snapshot_reader::SnapshotReader;
use super::ticket_file::bell_path;
use super::{Error, Guard, Queue, Request, liveness, wake};
use crate::model::{Blocked, Clocks, Granted, LaneSet, Moment, Resource, Ticket, TicketId, Wait};
use crate::policy::{self, Admission, Answer, Asker, Delay, Heartbeat};
use crate::sys::lock::{self, Lock};
use crate::sys::wake_pipe::{WakeMessage, WakePipe, WakePipeWatch};
use crate::sys::{StateError, TimeLimit, fail_point};

/// How long the first attempt waits for the queue's lock before it lets its caller do other things.
const LOCK_SLICE: Duration = Duration::from_millis(250);
/// Even `--no-wait` gives the lock this long: a crowd that arrives at once is no reason to refuse.
const LOCK_GRACE: Duration = Duration::from_secs(3);
const MOST_WATCHES: usize = 8;
const FIRST_RETRY: Duration = Duration::from_millis(1);
/// Under the 250 ms within which the front of a line must notice a crash.
const SLOWEST_RETRY: Duration = Duration::from_millis(200);

pub(crate) struct Waiter {
    queue: Queue,
    ticket: Ticket,
    /// None until its first look.
    own: Option<OwnTicket>,
    timeout: Option<TimeLimit>,
    /// The beat that it last kept, with a stamp on its ticket once it has one.
    heartbeat: Moment,
    /// The file `pulse`, which says on which beat a waiter last looked.
    pulse: Option<File>,
    short_of: Option<Resource>,
    /// When the budget resets or the gate opens.
    obstacle_ends: Option<Timestamp>,
    watches: Vec<WakePipeWatch>,
    retry_at: Option<Moment>,
    retry_pause: Duration,
    lock_missed_since: Option<Moment>,
    /// Who had the lock at the last miss, and since when that has been so.
    lock_holder: Option<(Option<u32>, Moment)>,
    /// It was asked to go to the front, and has yet to.
    is_bumped: bool,
}

pub(crate) enum WaitStatus<G = Guard> {
    Granted(G),
    Waiting(Wait),
    /// Nothing called for a fresh look.
    Asleep,
    Refused(Blocked),
}

impl<G> WaitStatus<G> {
    pub(crate) fn map<H>(self, granted: impl FnOnce(G) -> H) -> WaitStatus<H> {
        match self {
            Self::Granted(grant) => WaitStatus::Granted(granted(grant)),
            Self::Waiting(wait) => WaitStatus::Waiting(wait),
            Self::Asleep => WaitStatus::Asleep,
            Self::Refused(blocked) => WaitStatus::Refused(blocked),
        }
    }
}

impl Queue {
    /// Waits in line for everything the request needs, up to its time-out.
    pub fn acquire(&self, request: &Request) -> Result<Guard, Error> {
        let mut waiter = Waiter::new(self, request)?;
        // Only a deserialized need can be so.
        if let Some(need) = waiter.ticket.owner.team_needs.first() {
            return Err(Error::Invalid(format!(
                "`{}` is the team's, and this queue is one machine's",
                need.name()
            )));
        }
        let mut woken = false;
        loop {
            match waiter.advance(woken)? {
                WaitStatus::Granted(guard) => return Ok(guard),
                WaitStatus::Refused(blocked) => return Err(Error::Refused(Box::new(blocked))),
                WaitStatus::Waiting(_) | WaitStatus::Asleep => woken = waiter.sleep(),
            }
        }
    }

    /// Takes everything the request needs if its turn is now, or says why not.
    pub fn try_acquire(&self, request: &Request) -> Result<Guard, Error> {
        self.acquire(&request.clone().timeout(Duration::ZERO))
    }
}

impl Waiter {
    pub(crate) fn new(queue: &Queue, request: &Request) -> Result<Self, Error> {
        let (ticket, now) = (queue.issue(request, Sighting::Recorded)?, Moment::now());
        Ok(Self {
            queue: queue.clone(),
            heartbeat: now,
            retry_at: Some(now),
            ticket,
            own: None,
            timeout: request.timeout.map(TimeLimit::new),
            pulse: None,
            short_of: None,
            obstacle_ends: None,
            watches: Vec::new(),
            retry_pause: FIRST_RETRY,
            lock_missed_since: None,
            lock_holder: None,
            is_bumped: false,
        })
    }

    /// Takes its place in line and looks no further, so that a slot which is about to be freed is kept
    /// for it. If this fails, its first look does the same.
    pub(crate) fn join(&mut self) {
        let Ok(lock) = self.queue.lock(LOCK_SLICE) else { return };
        let own = self.enqueue_or_repair(&lock).ok();
        self.own = own.filter(|own| own.stamp_heartbeat(Heartbeat::WAITER.last_by(Moment::now())).is_ok());
    }

    /// Call it when one of its descriptors is ready, with `woken`, and at `wake_at`.
    pub(crate) fn advance(&mut self, woken: bool) -> Result<WaitStatus, Error> {
        self.proceed(woken, |_, own, admission, lock| take(own, admission, Vec::new(), lock))
    }

    /// The same for a run that has just been granted these lanes by the team. It looks at once.
    pub(crate) fn advance_beside(&mut self, team_lanes: Vec<LaneSet>) -> Result<WaitStatus, Error> {
        self.proceed(true, |_, own, admission, lock| take(own, admission, team_lanes, lock))
    }

    /// As `advance`, but it stays in line when its turn has come. Others pass it once it has idled for two beats.
    pub(crate) fn peek(&mut self, woken: bool) -> Result<WaitStatus<()>, Error> {
        self.proceed(woken, |waiter, own, _, _| waiter.stay(own))
    }

    /// Lets others pass it at once, as if it were suspended. Its next look takes up its place again.
    pub(crate) fn stand_aside(&mut self) -> Result<(), Error> {
        self.watches.clear();
        self.own.iter().try_for_each(|own| own.stamp_heartbeat(Moment::from_nanos(0)))?;
        self.queue.wake_those_who_can_go();
        Ok(())
    }

    /// In place of `advance` while it waits for something else. It answers its bell, and does not look.
    pub(crate) fn idle(&mut self, woken: bool) -> Result<(), Error> {
        if self.hear(woken)?.is_some()
            && let Ok(lock) = self.queue.lock(LOCK_SLICE)
        {
            self.own = Some(self.enqueue_or_repair(&lock)?);
        }
        self.own.iter().find(|own| own.has_vanished()).map_or(Ok(()), |own| Err(own.why_gone()))
    }

    pub(crate) fn is_in_line(&self) -> bool {
        self.own.is_some()
    }

    fn hear(&mut self, woken: bool) -> Result<Option<WakeMessage>, Error> {
        let ring = self.own.as_ref().filter(|_| woken).and_then(OwnTicket::hear);
        self.is_bumped |= ring == Some(WakeMessage::Bump);
        if ring == Some(WakeMessage::Cancel) { Err(Error::Cancelled) } else { Ok(ring) }
    }

    /// `admit` is what it does under the lock once its turn has come.
    fn proceed<G>(
        &mut self,
        woken: bool,
        admit: impl FnOnce(&mut Self, OwnTicket, Admission, &Lock) -> Result<G, StateError>,
    ) -> Result<WaitStatus<G>, Error> {
        let ring = self.hear(woken)?;
        let now = Clocks::now();
        let looks_on_this_beat = self.keep_heartbeat(now.moment)?;
        let is_due = self.next_look(now).is_some_and(|moment| moment <= now.moment);
        if !(woken || looks_on_this_beat || is_due) {
            return Ok(WaitStatus::Asleep);
        }
        self.watches.clear();
        let patience = if self.lock_missed_since.is_some() { Duration::ZERO } else { LOCK_SLICE };
        match self.queue.lock(patience) {
            Ok(lock) => self.look(lock, ring == Some(WakeMessage::Wake) && !looks_on_this_beat, admit),
            Err(StateError::LockStuck(path)) => Ok(self.miss_lock(now.moment, path)),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        let bell = self.own.as_ref().and_then(|own| own.bell.as_ref());
        bell.map(WakePipe::poll_fd).into_iter().chain(self.watches.iter().map(WakePipeWatch::poll_fd))
    }

    pub(crate) fn wake_at(&self) -> Moment {
        let next_beat = Heartbeat::WAITER.next_after(self.heartbeat);
        self.next_look(Clocks::now()).map_or(next_beat, |next_look| next_look.min(next_beat))
    }

    /// Takes them all out of the line, and only then looks for whom to wake.
    pub(crate) fn leave_together<'a>(waiters: impl Iterator<Item = &'a mut Self>) {
        let mut tickets: Vec<OwnTicket> = waiters.filter_map(|waiter| waiter.own.take()).collect();
        tickets.iter_mut().rev().skip(1).for_each(|own| own.leaving = Leaving::Quietly);
    }

    pub(crate) fn ticket(&self) -> &Ticket {
        &self.ticket
    }

    /// Sleeps until there is something to do, and says whether a descriptor was the cause.
    fn sleep(&self) -> bool {
        let mut fds: Vec<PollFd> = self.poll_fds().collect();
        nix::poll::poll(&mut fds, self.wake_at().poll_timeout()).is_ok_and(|ready| ready > 0)
    }

    fn deadline(&self, now: Clocks) -> Option<Moment> {
        self.timeout.map(|timeout| now.moment + timeout.left())
    }

    /// When it must look even if nobody rings.
    fn next_look(&self, now: Clocks) -> Option<Moment> {
        if self.lock_missed_since.is_some() {
            return self.retry_at;
        }
        let obstacle_ends = self.obstacle_ends.map(|end| now.moment_of(end));
        [self.retry_at, self.deadline(now), obstacle_ends].into_iter().flatten().min()
    }

    /// Stamps the ticket once a beat, and says whether this waiter should also look at the line.
    ///
    /// The first to wake on each beat does, for all. That passes over the suspended, and makes up
    /// for a ring that a crash prevented.
    fn keep_heartbeat(&mut self, now: Moment) -> Result<bool, Error> {
        let beat = Heartbeat::WAITER.last_by(now);
        if beat <= self.heartbeat {
            return Ok(false);
        }
        let was_suspended = Heartbeat::WAITER.has_stopped(now.since(self.heartbeat));
        self.heartbeat = beat;
        let Some(own) = &self.own else { return Ok(false) };
        own.stamp_heartbeat(beat)?;
        if own.has_vanished() {
            return Err(own.why_gone());
        }
        Ok(self.is_first_on(beat) || was_suspended)
    }

    fn is_first_on(&mut self, beat: Moment) -> bool {
        if self.pulse.is_none() {
            self.pulse = self.queue.folder().join("pulse").open_or_create().ok();
        }
        let Some(pulse) = &self.pulse else { return true };
        let is_first = liveness::stamped_heartbeat(pulse) != Some(beat);
        if is_first {
            let _ = liveness::stamp_heartbeat(pulse, beat);
        }
        is_first
    }

    fn look<G>(
        &mut self,
        lock: Lock,
        was_rung: bool,
        admit: impl FnOnce(&mut Self, OwnTicket, Admission, &Lock) -> Result<G, StateError>,
    ) -> Result<WaitStatus<G>, Error> {
        (self.lock_missed_since, self.lock_holder) = (None, None);
        let is_newcomer = self.own.is_none();
        let own = self.enqueue_or_repair(&lock)?;
        fail_point::reach("enqueue");

        let folder = self.queue.folder().clone();
        let mut look = SnapshotReader::take(&folder, Some(&lock))?;
        if !look.include(&own.ticket) {
            return Err(own.why_gone());
        }
        if is_newcomer && look.ask(policy::is_overfull)? {
            return Err(Error::Full);
        }
        let asker = Asker {
            id: own.ticket.id(),
            deadline: self.deadline(look.snapshot.now),
            short_of: self.short_of.as_ref(),
            was_rung,
        };
        let (turn, to_wake) = match look.ask(|snapshot| policy::answer(snapshot, &asker))? {
            Answer::Admit(mut admission) => {
                let wake = std::mem::take(&mut admission.wake);
                (WaitStatus::Granted(admit(self, own, admission, &lock)?), wake)
            }
            Answer::Wait(Delay { wait, short_of, watch, wake }) => {
                self.stay(own)?;
                self.short_of = Some(short_of);
                self.prepare_to_sleep(&wait, &watch);
                (WaitStatus::Waiting(wait), wake)
            }
            // The ticket is dropped before the lock is, so that nobody is refused for its sake.
            Answer::Refuse(blocked) => return Ok(WaitStatus::Refused(blocked)),
            Answer::Unreadable(record) => return Err(look.take_error(&record).into()),
            Answer::NotInLine => return Err(own.why_gone()),
        };
        drop(lock);
        wake::ring(&folder, &to_wake);
        Ok(turn)
    }

    fn stay(&mut self, own: OwnTicket) -> Result<(), StateError> {
        self.heartbeat = Heartbeat::WAITER.last_by(Moment::now());
        self.own.insert(own).stamp_heartbeat(self.heartbeat)
    }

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

    fn prepare_to_sleep(&mut self, wait: &Wait, to_watch: &[TicketId]) {
        let open = |&id| WakePipeWatch::open(&bell_path(self.queue.folder(), id)).ok();
        self.watches = to_watch.iter().take(MOST_WATCHES).filter_map(open).collect();
        self.obstacle_ends = wait.blocked.ends();
        // A command that has outlived its marshal has no bell to watch.
        let watches_all =
            self.watches.len() == to_watch.len() && (WakePipeWatch::IS_RELIABLE || wait.place > 1);
        if watches_all {
            (self.retry_at, self.retry_pause) = (None, FIRST_RETRY);
        } else {
            self.retry_at = Some(Moment::now() + self.retry_pause);
            self.retry_pause = (self.retry_pause * 2).min(SLOWEST_RETRY);
        }
    }

    fn miss_lock<G>(&mut self, began: Moment, path: PathBuf) -> WaitStatus<G> {
        let missed_for = self.lock_missed_since.get_or_insert(began).elapsed();
        // A crowd that kept asking would take the CPU from whoever has the lock.
        self.retry_at = Some(Moment::now() + (missed_for / 8).min(SLOWEST_RETRY));
        let resource = self.ticket.needs().first().map(|need| need.name().to_owned()).unwrap_or_default();
        // A lock that changes hands is only busy.
        let holder = lock::holder_of(&path);
        let (_, held_since) = *self
            .lock_holder
            .insert(self.lock_holder.filter(|&(last, _)| last == holder).unwrap_or((holder, began)));
        let lock_held_by = Some(holder.unwrap_or(0));
        let reason = Some(Error::LockStuck(path).to_string());
        let blocked = Blocked::NotReady {
            resource,
            until: None,
            reason,
            lock_held_by,
            min_free_bytes: None,
            free_bytes: None,
            server: None,
        };
        let (is_late, now) = (held_since.elapsed() >= LOCK_GRACE, Clocks::now());
        match self.timeout.map(|timeout| timeout.length) {
            Some(Duration::ZERO) if !is_late => WaitStatus::Asleep,
            _ if policy::must_give_up(&blocked, self.deadline(now), now) => WaitStatus::Refused(blocked),
            _ if is_late => WaitStatus::Waiting(Wait { blocked, place: 1 }),
            _ => WaitStatus::Asleep,
        }
    }
}

fn take(
    mut own: OwnTicket,
    admission: Admission,
    team_lanes: Vec<LaneSet>,
    lock: &Lock,
) -> Result<Guard, StateError> {
    own.take_grant(Granted { team_lanes, ..admission.grant }, admission.ledger, lock)?;
    fail_point::reach("grant");
    Ok(Guard::new(own))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Need;

    #[test]
    fn one_of_two_that_arrive_on_the_same_tick_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        let queue = Queue::at(folder.path()).unwrap();
        let request = Request::new("twin").need(Need::new("r").capacity(1));
        let holder = queue.acquire(&request).unwrap();
        let mut twins = [(); 2].map(|()| Waiter::new(&queue, &request).unwrap());
        twins[1].ticket.name.since = twins[0].ticket.name.since;
        let mut granted = || {
            let turns = twins.each_mut().map(|twin| twin.advance(true).unwrap());
            turns.iter().filter(|turn| matches!(turn, WaitStatus::Granted(_))).count()
        };

        assert_eq!(granted(), 0);
        drop(holder);
        assert_eq!(granted(), 1);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_lock_is_called_stuck_only_if_its_holder_stays_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let queue = Queue::at(folder.path()).unwrap();
        for (earlier_holder, is_stuck) in [(1, false), (std::process::id(), true)] {
            let _held = queue.lock(LOCK_SLICE).unwrap();
            let mut waiter = Waiter::new(&queue, &Request::new("late").need(Need::new("r"))).unwrap();
            waiter.lock_holder = Some((Some(earlier_holder), Moment::from_nanos(0)));
            let turn: WaitStatus = waiter.miss_lock(Moment::now(), folder.path().join("lock"));
            assert_eq!(matches!(turn, WaitStatus::Waiting(_)), is_stuck);
        }
    }

    #[test]
    fn one_that_cannot_get_the_lock_sleeps_between_its_tries() {
        let folder = tempfile::tempdir().unwrap();
        let queue = Queue::at(folder.path()).unwrap();
        let _stuck = queue.lock(LOCK_SLICE).unwrap();
        let mut waiter = Waiter::new(&queue, &Request::new("late").need(Need::new("r"))).unwrap();
        let next_beat = Heartbeat::WAITER.next_after(waiter.heartbeat);

        let mut tried = Moment::now();
        while tried <= next_beat {
            tried = Moment::now();
            waiter.advance(false).unwrap();
            assert!(waiter.wake_at() > tried);
            waiter.sleep();
        }
    }
}
