//! Nested runs borrow from the runs around them, and cycles are refused.

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn a_nested_run_borrows_at_once_even_past_waiters() {
    let world = World::new();
    let inner = "marshal run --no-wait --resource r -- marshal run --no-wait --resource r -- echo inside";
    let mut outer = world.start(&format!("run --resource r -- sh -c 'hold a; {inner}'"));
    world.began("a");
    let _waiter = world.waiter("b", "--resource r");
    world.release("a");
    outer.finish().passes().prints("inside\n");
}

#[test]
fn a_nested_run_queues_for_another_resource_at_the_front() {
    let world = World::new();
    let _holder = world.holder("a", "--resource s");
    let mut earlier = world.waiter("earlier", "--resource s");
    let _outer = world.start("run --resource r -- marshal run --resource s -- hold nested");
    world.until_waiting("s", 2);
    world.release("earlier nested a");
    earlier.finish().passes();
    assert_eq!(world.order(), "a nested earlier");
}

#[test]
fn the_environment_of_a_finished_parent_grants_nothing() {
    let world = World::new();
    let stale = world.run("run --resource r -- printenv MARSHAL_TICKETS").passes().stdout;
    let _holder = world.holder("a", "--resource r");
    world
        .marshal("run --no-wait --resource r -- true")
        .env("MARSHAL_TICKETS", stale.trim())
        .finish()
        .exits(4);
}

#[test]
fn borrowers_queue_within_the_lenders_units() {
    let world = World::with("resources.r.capacity = 3");
    let script = "for name in a b c; do marshal run --resource r -- hold $name & done; wait";
    let mut outer = world.start(&format!("run --resource r=2 -- sh -c '{script}'"));
    until("two have begun", || world.order().len() == 3);
    world.until_waiting("r", 1);
    world.admits("--resource r");
    world.release("a b c");
    outer.finish().passes();
}

#[test]
fn borrowed_units_stay_held_after_the_lender_is_gone() {
    let world = World::new();
    let script = "marshal run --resource r --label child -- hold child & hold parent";
    let mut outer = world.start(&format!("run --resource r -- sh -c '{script}'"));
    let child = world.began("child");
    world.release("parent");
    outer.finish().passes();
    assert_eq!(each(&world.refusal("--resource r")["holders"], "label"), json!(["child"]));
    signal(child, Signal::SIGTERM);
    world.run("run --resource r -- true").passes();
}

/// Has two holders each ask for the other's resource with these flags, and returns the second one's output.
fn cross_requests(world: &World, flags: &str) -> Done {
    let cross = |name, own, other| {
        let script = format!("hold {name}; marshal run {flags} --resource {other} -- true");
        let run = world.start(&format!("run --label {name} --resource {own} -- sh -c '{script}'"));
        world.began(name);
        run
    };
    let mut left = cross("left", "r", "s");
    let mut right = cross("right", "s", "r");
    world.release("left");
    world.until_waiting("s", 1);
    world.release("right");
    let second = right.finish();
    left.finish().passes();
    second
}

#[test]
fn a_true_cycle_is_refused_naming_both_sides() {
    cross_requests(&World::new(), "").exits(4).says("cycle").says("`left`").says("`right`");
}

#[test]
fn a_detached_job_is_never_nested_and_a_durable_one_would_wait_for_ever() {
    let world = World::new();
    world
        .run("run --resource r -- marshal run --durable --resource r -- true")
        .exits(4)
        .says("waiting for this run");
    let script = "marshal wait $(marshal run --detach --no-wait --resource r -- true)";
    world.run(&format!("run --resource r -- sh -c '{script}'")).exits(4).says("refused");
}

#[test]
fn exclusive_use_cannot_be_borrowed_from_a_run_that_shares() {
    let world = World::with("resources.free = {}");
    let nested = "run --resource free -- marshal run --no-wait --resource free=all -- true";
    world.run(nested).passes();
    let _stranger = world.holder("a", "--resource free");
    world.run(nested).exits(4).says("held by `a`");
}

#[test]
fn a_run_behind_a_tool_that_filters_the_environment_is_nested() {
    let world = World::with("resources.api.windows = [{ limit = 10, every = '1d' }]");
    world.program("filtered", r#"env -i PATH="$PATH" MARSHAL_DIR="$MARSHAL_DIR" "$@"; exit $?"#);
    let inner =
        "filtered marshal run --no-wait --resource r -- filtered marshal run --no-wait --resource r -- true";
    for mode in ["", "--durable"] {
        world.run(&format!("run {mode} --resource r -- {inner}")).passes();
    }
    world
        .run("run --resource r -- filtered marshal run --durable --resource r -- true")
        .exits(4)
        .says("waiting for this run");
    world.run("run --resource api=8 -- filtered marshal spend api 2").passes();
    assert_eq!(world.resource("api")["windows"][0]["spent"], 2);

    let _holder = world.holder("a", "--resource r");
    world.sh(inner).finish().exits(4);
}

#[test]
fn a_filtered_run_is_nested_though_the_command_has_closed_its_lock_or_it_is_an_orphan() {
    let world = World::new();
    world.program("inner", "env -u MARSHAL_TICKETS marshal run --no-wait --resource r -- echo nested");
    world.program("closing", r#"exec perl -MPOSIX -e 'POSIX::close($_) for 3..1024; exit !!system "inner"'"#);
    world.run("run --resource r -- closing").passes().prints("nested\n");
    if cfg!(target_os = "linux") {
        world.program("orphaning", "{ ( (hold orphan; inner) & ); touch orphan.go; } | cat");
        world.run("run --resource r -- orphaning").passes().prints("nested\n");
    }
}

#[test]
fn a_cycle_through_a_durable_job_and_a_second_resource_is_refused() {
    let world = World::new();
    let through_a_job = "marshal run --durable --resource s -- marshal run --resource r -- true";
    world.run(&format!("run --resource r -- {through_a_job}")).exits(4).shows("waits in a cycle");
    cross_requests(&world, "--durable").exits(4).says("cycle");
}
