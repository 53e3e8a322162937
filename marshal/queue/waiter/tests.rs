//! Cases that need control over a waiter's clock readings, which tests of the binary do not have.

use super::*;
use crate::model::Need;

#[test]
fn one_of_two_that_arrive_on_the_same_tick_goes_first() {
    let folder = tempfile::tempdir().unwrap();
    let queue = Queue::at(folder.path()).unwrap();
    let request = Request::new("same tick").need(Need::new("r").capacity(1));
    let holder = queue.acquire(&request).unwrap();
    let mut waiters = [(); 2].map(|()| Waiter::new(&queue, &request).unwrap());
    waiters[1].ticket.name.since = waiters[0].ticket.name.since;
    let mut count_granted = || {
        let statuses = waiters.each_mut().map(|waiter| waiter.advance(true).unwrap());
        statuses.iter().filter(|status| matches!(status, WaitStatus::Granted(_))).count()
    };

    assert_eq!(count_granted(), 0);
    drop(holder);
    assert_eq!(count_granted(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_lock_is_called_stuck_only_if_its_holder_stays_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let queue = Queue::at(folder.path()).unwrap();
    for (earlier_holder, is_stuck) in [(1, false), (std::process::id(), true)] {
        let _held = queue.lock(LOCK_SLICE).unwrap();
        let mut waiter = Waiter::new(&queue, &Request::new("late").need(Need::new("r"))).unwrap();
        let long_ago = Moment::from_nanos(0);
        waiter.lock_contention =
            Some(LockContention { first_miss: long_ago, holder: Some(earlier_holder), held_since: long_ago });
        let status: WaitStatus = waiter.miss_lock(Moment::now(), folder.path().join("lock"));
        assert_eq!(matches!(status, WaitStatus::Waiting(_)), is_stuck);
    }
}

#[test]
fn a_waiter_that_cannot_get_the_lock_sleeps_between_its_attempts() {
    let folder = tempfile::tempdir().unwrap();
    let queue = Queue::at(folder.path()).unwrap();
    let _stuck = queue.lock(LOCK_SLICE).unwrap();
    let mut waiter = Waiter::new(&queue, &Request::new("late").need(Need::new("r"))).unwrap();
    let next_heartbeat = Heartbeat::WAITER.next_after(waiter.heartbeat);

    let mut last_attempt = Moment::now();
    while last_attempt <= next_heartbeat {
        last_attempt = Moment::now();
        waiter.advance(false).unwrap();
        assert!(waiter.wake_at() > last_attempt);
        waiter.sleep();
    }
}
