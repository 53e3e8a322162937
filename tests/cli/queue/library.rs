//! The library shares one queue with the command line.

use std::time::Duration;

use marshal::permit::Lanes;
use marshal::queue::{Blocked, Error, Need, Queue, Request, Window};

use crate::support::*;

fn queue(world: &World) -> Queue {
    Queue::at(world.path("../state")).unwrap()
}

fn build_request() -> Request {
    Request::new("an xtask").need(Need::new("build").capacity(1))
}

#[test]
fn the_library_and_the_command_line_exclude_each_other() {
    let world = World::new();
    let slot = queue(&world).acquire(&build_request()).unwrap();
    assert_eq!(each(&world.refusal("--resource build")["holders"], "label"), json!(["an xtask"]));
    let _waiter = world.waiter("a", "--resource build");
    drop(slot);
    world.began("a");

    let Err(Error::Refused(blocked)) = queue(&world).try_acquire(&build_request()) else {
        panic!("it got in")
    };
    assert!(matches!(*blocked, Blocked::NoCapacity { holders, .. } if holders[0].label == "a"));
    std::thread::scope(|scope| {
        let blocking =
            scope.spawn(|| queue(&world).acquire(&build_request().timeout(Duration::from_secs(90))));
        world.until_waiting("build", 1);
        world.release("a");
        assert_eq!(blocking.join().unwrap().unwrap().lane("build"), Some(0));
    });
    world.has_no_tickets();
}

#[test]
fn a_command_spawned_in_a_slot_borrows_it() {
    let world = World::new();
    let slot = queue(&world).acquire(&build_request()).unwrap();
    let nested = world.marshal("run --no-wait --resource build -- true");
    assert!(slot.spawn(nested).unwrap().wait().unwrap().success());
}

#[test]
fn a_guard_settles_its_budget_when_it_is_dropped() {
    let world = World::with("resources.api.windows = [{ limit = 10, every = '1h' }]");
    let budget = Need::new("api").window(Window::new(10, Duration::from_secs(3600))).amount(8);
    let slot = queue(&world).acquire(&Request::new("a script").need(budget)).unwrap();
    assert_eq!(world.refusal("--resource api=3")["kind"], "budget-exhausted");
    slot.spend("api", 2).unwrap();
    drop(slot);
    assert_eq!(world.resource("api")["windows"][0]["spent"], 2);
}

#[test]
fn a_blocked_acquire_can_be_cancelled() {
    let world = World::new();
    let _holder = world.holder("a", "--resource build");
    std::thread::scope(|scope| {
        let blocking =
            scope.spawn(|| queue(&world).acquire(&build_request().timeout(Duration::from_secs(90))));
        world.until_waiting("build", 1);
        world.run(&format!("cancel {}", world.resource("build")["waiters"][0]["id"])).passes();
        assert!(matches!(blocking.join().unwrap(), Err(Error::Cancelled)));
    });
}

#[test]
fn permits_take_the_lowest_free_lane_of_their_own_key() {
    let world = World::new();
    let lanes = Lanes::new(world.path("lanes"), "../any text", 2);
    let [first, _second] = ["first", "second"].map(|note| lanes.try_acquire(note).unwrap().unwrap());
    let holder = lanes.try_acquire("third").unwrap().unwrap_err();
    assert_eq!((holder.note.as_str(), holder.pid), ("first", std::process::id()));
    assert!(Lanes::new(world.path("lanes"), "another", 1).try_acquire("").unwrap().is_ok());
    drop(first);
    assert_eq!(lanes.try_acquire("x").unwrap().unwrap().lane(), 0);
}

#[test]
fn a_dropped_guard_holds_until_every_command_that_it_spawned_has_ended() {
    let world = World::new();
    let slot = queue(&world).acquire(&build_request()).unwrap();
    let commands = ["a", "b"].map(|name| (name, slot.spawn(world.sh(&format!("exec hold {name}"))).unwrap()));
    drop(slot);
    for (name, mut command) in commands {
        assert_eq!(world.refusal("--resource build")["kind"], "no-capacity");
        world.release(name);
        command.wait().unwrap();
    }
    world.run("run --resource build -- true").passes();
    world.has_no_tickets();
}
