//! A place in line. It never blocks for long, so one thread can hold many and run commands too.

use std::fs::File;
use std::time::Duration;

use jiff::Timestamp;
use nix::poll::PollFd;

use super::bell::Watch;
use super::clock::{Beat, Moment};
use super::folder::{Folder, Lock, private};
use super::guard::Guard;
use super::line::{self, Line, Stuck, Subject, Verdict};
use super::need::Resource;
use super::own_ticket::OwnTicket;
use super::ticket::Ticket;
use super::{Blocked, Error, Queue, Request, fail_point, liveness};
use crate::pick::{Aging, Rank};

/// How long one attempt waits for the queue's lock before it lets its caller do other things.
const LOCK_SLICE: Duration = Duration::from_millis(250);
/// Even `--no-wait` gives the lock this long: a crowd that arrives at once is no reason to refuse.
const LOCK_GRACE: Duration = Duration::from_secs(3);
/// Behind this place, a waiter whose ticket nobody reads skips beats: waking is most of its cost.
const LAST_ALERT_PLACE: usize = 8;
const BEATS_DOZED: u64 = 5;
const MOST_WATCHES: usize = 8;
const FIRST_RETRY: Duration = Duration::from_millis(1);
/// Under the 250 ms within which the front of a line must notice a crash.
const SLOWEST_RETRY: Duration = Duration::from_millis(200);

pub(crate) struct Waiter {
    folder: Folder,
    ticket: Ticket,
    own: Option<OwnTicket>,
    timeout: Option<Duration>,
    /// The last beat that its stamp vouches for.
    beat: Beat,
    beats_dozed: u64,
    pulse: Option<File>,
    short_of: Option<Resource>,
    /// When the budget resets or the gate opens.
    lifts: Option<Timestamp>,
    watches: Vec<Watch>,
    retry_at: Option<Moment>,
    retry_pause: Duration,
    lock_missed_since: Option<Moment>,
}

pub(crate) enum Turn {
    Granted(Guard),
    Waiting(Wait),
    /// Nothing called for a fresh look.
    Asleep,
    Refused(Blocked),
}

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Wait {
    pub(crate) blocked: Blocked,
    /// From 1.
    pub(crate) place: usize,
}

impl Waiter {
    pub(crate) fn new(queue: &Queue, request: &Request) -> Result<Self, Error> {
        request.check()?;
        let ticket = Ticket::new(request).map_err(|cause| queue.folder.error(cause))?;
        Ok(Self {
            folder: queue.folder.clone(),
            beat: ticket.name.since.beat(),
            retry_at: Some(ticket.name.since),
            ticket,
            own: None,
            timeout: request.timeout,
            beats_dozed: 0,
            pulse: None,
            short_of: None,
            lifts: None,
            watches: Vec::new(),
            retry_pause: FIRST_RETRY,
            lock_missed_since: None,
        })
    }

    /// Call it when one of its descriptors is ready, with `woken`, and at `wake_at`.
    pub(crate) fn advance(&mut self, woken: bool) -> Result<Turn, Error> {
        if woken && self.own.as_ref().is_some_and(OwnTicket::was_cancelled) {
            return Err(Error::Cancelled);
        }
        let now = Moment::now();
        let due = self.keep_beat(now.beat())?
            || woken
            || [self.retry_at, self.deadline()].into_iter().flatten().any(|moment| moment <= now)
            || self.lifts.is_some_and(|lifts| lifts <= Timestamp::now());
        if !due {
            return Ok(Turn::Asleep);
        }
        self.watches.clear();
        match self.folder.lock(LOCK_SLICE) {
            Ok(lock) => self.attempt(lock),
            Err(stuck @ Error::LockStuck(_)) => Ok(self.miss_lock(now, &stuck)),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        let bell = self.own.as_ref().and_then(|own| own.bell.as_ref());
        bell.map(|bell| bell.poll_fd()).into_iter().chain(self.watches.iter().map(Watch::poll_fd))
    }

    pub(crate) fn wake_at(&self) -> Moment {
        let lifts = self.lifts.map(|lifts| Moment::now() + time_until(lifts));
        [self.retry_at, self.deadline(), lifts].into_iter().flatten().fold(self.beat.end(), Moment::min)
    }

    /// Sleeps until there is something to do, and says whether a descriptor was the cause.
    pub(super) fn sleep(&self) -> bool {
        let mut fds: Vec<PollFd> = self.poll_fds().collect();
        nix::poll::poll(&mut fds, self.wake_at().poll_timeout()).is_ok_and(|ready| ready > 0)
    }

    pub(crate) fn id(&self) -> super::name::TicketId {
        self.ticket.id()
    }

    pub(crate) fn label(&self) -> &str {
        &self.ticket.owner.label
    }

    pub(crate) fn cwd(&self) -> Option<&str> {
        self.ticket.owner.cwd.as_deref()
    }

    pub(crate) fn rank(&self) -> Rank {
        let name = self.ticket.name;
        Aging::by_the_minute().rank(
            name.priority.into(),
            name.since.milliseconds(),
            Moment::now().milliseconds(),
        )
    }

    fn deadline(&self) -> Option<Moment> {
        self.timeout.map(|timeout| self.ticket.name.since + timeout)
    }

    /// Shows that this waiter is not suspended, and says whether it should also look at the line.
    ///
    /// The first to wake on each beat does, for all: that passes over the suspended, and makes
    /// good a wake-up that a crash swallowed.
    fn keep_beat(&mut self, beat: Beat) -> Result<bool, Error> {
        let Some(own) = self.own.as_ref().filter(|_| beat > self.beat) else { return Ok(false) };
        let was_suspended = self.beat.is_stale_at(beat);
        self.beat = Beat(beat.0 + self.beats_dozed);
        own.stamp(self.beat).map_err(|cause| self.folder.error(cause))?;
        if own.has_vanished() {
            return Err(own.loss());
        }
        if self.pulse.is_none() {
            self.pulse = private().create(true).open(self.folder.join("pulse")).ok();
        }
        let is_first = self.pulse.as_ref().is_none_or(|pulse| {
            let taken = Beat::stamped_on(pulse) == Some(beat);
            if !taken {
                let _ = beat.stamp(pulse);
            }
            !taken
        });
        Ok(was_suspended || is_first)
    }

    fn attempt(&mut self, lock: Lock) -> Result<Turn, Error> {
        self.lock_missed_since = None;
        let folder = self.folder.clone();
        let is_new = self.own.is_none();
        let mut own = match self.own.take() {
            Some(own) => own.repair().map(|()| own),
            None => OwnTicket::enqueue(&folder, self.ticket.clone(), &lock),
        }
        .map_err(|cause| folder.error(cause))?;
        self.ticket.name = own.ticket.name;
        fail_point::reach("enqueue");

        let mut line = Line::read(&folder, Some(&lock))?;
        if !line.has_waiter(own.ticket.id()) {
            return Err(own.loss());
        }
        if is_new && line.is_overfull()? {
            return Err(Error::Full);
        }
        let mut verdict = line.walk(Subject::One(&own.ticket))?.pop();
        // Gates and budgets are checked first, and one behind the first may outlast the time-out.
        if let Some((
            _,
            Verdict::Blocked(Stuck {
                blocked: first @ (Blocked::NotReady { .. } | Blocked::BudgetExhausted { .. }),
                ..
            }),
        )) = &mut verdict
            && let Some(last) = line.standing.last_to_lift(&own.ticket, &mut line.books)?
            && self.must_give_up(&last)
        {
            *first = last;
        }
        let (turn, to_wake) = match verdict {
            Some((_, Verdict::Ready(granted))) => {
                take_grant(&mut own, granted, &mut line, &lock)?;
                let to_wake = line.take_wake_ups(Some(&own.ticket));
                (Turn::Granted(Guard::new(own)), to_wake)
            }
            Some((_, Verdict::Blocked(stuck))) if self.must_give_up(&stuck.blocked) => {
                // Gone before the lock is, so that nobody is refused for its sake.
                drop(own);
                (Turn::Refused(stuck.blocked), Vec::new())
            }
            Some((_, Verdict::Blocked(stuck))) => {
                let moved = self
                    .short_of
                    .replace(stuck.resource.clone())
                    .is_some_and(|before| before != stuck.resource);
                let to_wake = line.take_wake_ups(moved.then_some(&own.ticket));
                self.beats_dozed =
                    if stuck.is_unread && stuck.place > LAST_ALERT_PLACE { BEATS_DOZED } else { 0 };
                self.beat = Beat(Moment::now().beat().0 + self.beats_dozed);
                own.stamp(self.beat).map_err(|cause| folder.error(cause))?;
                self.own = Some(own);
                (Turn::Waiting(self.settle_in(stuck)), to_wake)
            }
            _ => return Err(own.loss()),
        };
        drop(line);
        drop(lock);
        line::ring(&folder, to_wake);
        Ok(turn)
    }

    fn must_give_up(&self, blocked: &Blocked) -> bool {
        let earliest = Moment::now() + blocked.ends().map_or(Duration::ZERO, time_until);
        matches!(blocked, Blocked::Cycle { .. })
            || self.deadline().is_some_and(|deadline| deadline <= earliest)
    }

    fn settle_in(&mut self, stuck: Stuck) -> Wait {
        let open = |&id| Watch::open(&liveness::bell_path(&self.folder, id)).ok();
        self.watches = stuck.watch.iter().take(MOST_WATCHES).filter_map(open).collect();
        // A command that has outlived its marshal has no bell to watch.
        let all_watched = self.watches.len() == stuck.watch.len() && (Watch::IS_RELIABLE || stuck.place > 1);
        self.retry_at = (!all_watched).then(|| Moment::now() + self.retry_pause);
        self.retry_pause = if all_watched { FIRST_RETRY } else { (self.retry_pause * 2).min(SLOWEST_RETRY) };
        self.lifts = stuck.blocked.ends();
        Wait { blocked: stuck.blocked, place: stuck.place }
    }

    fn miss_lock(&mut self, began: Moment, stuck: &Error) -> Turn {
        let missed_for = self.lock_missed_since.get_or_insert(began).elapsed();
        self.retry_at = Some(Moment::now());
        let resource = self.ticket.shape.needs.first().map(|need| need.name().to_owned()).unwrap_or_default();
        let blocked = Blocked::NotReady { resource, until: None, reason: Some(stuck.to_string()) };
        let is_late = missed_for >= LOCK_GRACE;
        match self.timeout {
            Some(Duration::ZERO) if !is_late => Turn::Asleep,
            _ if self.must_give_up(&blocked) => Turn::Refused(blocked),
            _ if is_late => Turn::Waiting(Wait { blocked, place: 1 }),
            _ => Turn::Asleep,
        }
    }
}

/// Debits first and renames second. `Books` refunds a debit whose ticket died between the two.
fn take_grant(own: &mut OwnTicket, granted: Ticket, line: &mut Line, lock: &Lock) -> Result<(), Error> {
    let folder = own.folder.clone();
    let budgets: Vec<_> = granted.shape.needs.iter().filter(|need| !need.windows.is_empty()).collect();
    if budgets.is_empty() {
        own.hold(granted, lock).map_err(|cause| folder.error(cause))?;
    } else {
        let now = line.books.now;
        let ledger = line.books.ledger()?;
        let mut before = ledger.clone();
        budgets.into_iter().for_each(|need| ledger.debit(granted.id(), need, now));
        ledger.write(&folder, lock)?;
        fail_point::reach("debit");
        // Were the rename lost in a power cut, a run that did spend would be refunded.
        let held = own.hold(granted, lock).and_then(|()| File::open(folder.join("held"))?.sync_all());
        if let Err(cause) = held {
            before.write(&folder, lock)?;
            return Err(folder.error(cause));
        }
    }
    fail_point::reach("grant");
    Ok(())
}

fn time_until(moment: Timestamp) -> Duration {
    Duration::try_from(moment.duration_since(Timestamp::now())).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::queue::Need;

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
            turns.iter().filter(|turn| matches!(turn, Turn::Granted(_))).count()
        };

        assert_eq!(granted(), 0);
        drop(holder);
        assert_eq!(granted(), 1);
    }
}
