//! Gates, which `close` and `open` put on a resource and take off.

use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn a_gate_lets_holders_finish_and_waiters_go_when_it_opens() {
    let world = World::with("resources.r = {}");
    let mut holder = world.holder("a", "--resource r");
    world.run("close r --reason 'being upgraded'").passes();
    assert_eq!(
        world.refusal("--resource r"),
        json!({ "kind": "not-ready", "resource": "r", "reason": "being upgraded" })
    );
    assert_eq!(world.resource("r")["gate"]["reason"], "being upgraded");
    world.run("status").passes().shows("`r` is closed: being upgraded");

    let mut waiter = world.waiter("b", "--resource r");
    world.release("a b");
    holder.finish().passes();
    assert_eq!(world.order(), "a");
    world.run("open r").passes().says("Opened");
    waiter.finish().passes().says("`r` is closed: being upgraded");
    world.run("open r").passes().says("was not closed");
}

#[test]
fn a_gate_with_an_end_opens_by_itself() {
    let world = World::new();
    world.run("close r --for 10m").passes();
    let mut waiter = world.waiter("a", "--resource r");
    waiter.until_it_says("`r` is closed until");
    world.release("a");

    let before = Instant::now();
    world.run("close r --for 1s").passes();
    waiter.finish().passes();
    assert!(before.elapsed() >= Duration::from_secs(1), "it started while the gate was closed");
    assert_eq!(world.resource("r")["gate"], Value::Null);
}

#[test]
fn an_end_past_the_time_out_is_refused_at_once_even_for_one_already_waiting() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let mut waiter = world.waiter("b", "--resource r --json");
    world.run("close r --for 2h").passes();
    let refusal = waiter.finish().exits(4).says("is closed until").json();
    assert_eq!(refusal["until"], world.resource("r")["gate"]["until"]);
    world.run("run --resource r -- true").exits(4);
}

#[test]
fn a_damaged_gate_stays_closed_until_it_is_opened() {
    let world = World::new();
    world.run("close r").passes();
    world.write(world.files("../state/gates").remove(0), "{");
    world.run("run --resource r -- true").exits(1).says("damaged").says("cargo marshal open");
    world.admits("--resource other");
    world.run("open r").passes();
    world.admits("--resource r");
}
