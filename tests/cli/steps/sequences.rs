//! `sequence`, lists of `shell` lines, and a run's place in the queue.

use crate::support::*;

const FLOW: &str = r#"
[steps]
tools.shell = "echo tools >> order"
first = { shell = "echo first >> order", after = "tools" }
part.shell = "echo part >> order"
second = { shell = "echo second >> order", after = ["part", "tools"] }
bad.shell = "echo bad >> order; exit 3"
inner.sequence = ["first", "second"]
last.shell = "echo last >> order"
outer.sequence = ["inner", "last"]
broken.sequence = ["first", "bad", "second"]
"#;

#[test]
fn entries_run_in_order_each_after_its_own_dependencies() {
    let world = World::with(FLOW);
    world.run("run outer").passes();
    assert_eq!(world.order(), "tools first part second last");
}

#[test]
fn a_sequence_stops_at_its_first_failure_even_when_the_run_keeps_going() {
    let world = World::with(FLOW);
    world.run("run --keep-going broken last").exits(3).says("Skipped part").says("Skipped second");
    assert_eq!(world.order(), "tools first bad last");
}

#[test]
fn sequences_in_a_group_run_side_by_side() {
    let world = World::with(
        "[steps]\na1.run = 'hold a1'\na2.run = 'hold a2'\nb1.run = 'hold b1'\nb2.run = 'hold b2'
         a.sequence = ['a1', 'a2']\nb.sequence = ['b1', 'b2']\nboth.after = ['a', 'b']",
    );
    let mut run = world.start("run both");
    world.began("a1");
    world.release("b1");
    world.began("b2");
    assert!(!world.has("a2.pid"));
    world.release("a1 a2 b2");
    run.finish().passes();
}

#[test]
fn an_order_that_cannot_be_kept_is_an_error_at_its_line() {
    let steps = "[steps]\na.run = 'touch ran'\nb = { run = 'true', after = 'a' }\n";
    for wrong in ["s.sequence = ['b', 'a']", "s.sequence = ['a', 'a']", "s.sequence = ['a', 's']"] {
        let world = World::with(&format!("{steps}{wrong}"));
        world.run("check").exits(1).says("cycle").says("marshal.toml:4:");
        world.run("run s").exits(1).says("cycle");
        assert!(!world.has("ran"));
    }
    for (wrong, cause) in [
        ("s.sequence = ['a', 'c']", "there is no step `c`"),
        ("s = { sequence = ['a'], run = 'true' }", "not both `sequence` and `run`"),
        ("s = { sequence = ['a'], max-run = '1m' }", "`max-run` means nothing in a group"),
    ] {
        World::with(&format!("{steps}{wrong}")).run("check").exits(1).says(cause).says("marshal.toml:4:");
    }
}

#[test]
fn later_steps_keep_the_runs_place_in_the_queue() {
    for flags in ["ci", "one two three", "--durable ci"] {
        let world = World::with(
            "resources.r.capacity = 1\n[steps]
             one = { run = 'hold one', needs = ['r'] }
             two = { run = 'hold two', needs = ['r'], sources = ['marshal.toml'] }
             three = { run = 'hold three', needs = ['r'] }
             ci.sequence = ['one', 'two', 'three']",
        );
        let mut run = world.start(&format!("run {flags}"));
        world.began("one");
        let mut later = world.waiter("later", "--resource r");
        world.release("one two three later");
        run.finish().passes();
        later.finish().passes();
        assert_eq!(world.order(), "one two three later", "{flags}");
    }
}

#[test]
fn a_later_step_goes_ahead_of_those_who_came_after_its_run_and_of_nobody_else() {
    let world = World::with(
        "resources.r.capacity = 1\nsteps.one.run = 'hold one'\nsteps.two = { run = 'hold two', needs = ['r'] }",
    );
    let _holder = world.holder("holder", "--resource r");
    let _earlier = world.waiter("earlier", "--resource r");
    let _run = world.start("run one two");
    world.began("one");
    let mut later = world.waiter("later", "--resource r");
    world.release("one");
    world.until_waiting("r", 3);
    world.release("holder earlier two later");
    later.finish().passes();
    assert_eq!(world.order(), "holder one earlier two later");
}

#[test]
fn a_later_steps_time_limit_counts_from_when_it_joins_the_queue() {
    let world = World::with(
        "resources.r.capacity = 1\nsteps.one.run = 'hold one'\nsteps.two = { run = 'true', needs = ['r'], max-wait = '1s' }",
    );
    let _holder = world.holder("holder", "--resource r");
    let mut run = world.start("run one two");
    world.began("one");
    world.run("run --resource r --timeout 1s -- true").exits(4);
    world.release("one");
    run.finish().exits(4);
    let two = &world.json("history")["runs"][0];
    assert_eq!(two["step"], "two");
    assert!(two["waited_ms"].as_u64().unwrap() >= 1000, "{two}");
}
