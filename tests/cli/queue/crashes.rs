//! The queue recovers when marshal dies at any step of the protocol. Only debug builds have the fail points.

use nix::sys::signal::Signal;

use crate::support::*;

const CONFIG: &str = r#"
resources.r.capacity = 1
resources.api.windows = [{ limit = 100, every = "1d" }]
steps.s = { shell = "marshal spend api 3; echo ran >> ran", needs = { r = 1, api = 5 }, env.MARSHAL_FAIL_AT = "" }
"#;

/// Each fail point, whether the command runs, how much is then spent, and whether history records the grant.
const POINTS: [(&str, bool, u32, bool); 7] = [
    ("enqueue", false, 0, false),
    ("debit", false, 0, false),
    ("grant", false, 5, false),
    ("spawn", true, 3, true),
    ("settle", true, 3, true),
    ("release", true, 3, true),
    ("record", true, 3, true),
];

#[track_caller]
fn assert_recovers(world: &World, point: &str, runs: bool, spent: u32) {
    world.run("run --label next --resource r --resource api=10 -- true").passes();
    assert_eq!(world.read("ran"), if runs { "ran\n" } else { "" }, "{point}");
    assert_eq!(world.resource("api")["windows"][0]["spent"], spent + 10, "{point}");
    world.has_no_tickets();
}

#[test]
fn after_a_crash_at_any_point_the_next_run_is_admitted_and_the_ledger_adds_up() {
    for (point, runs, spent, recorded) in POINTS {
        let world = World::with(CONFIG);
        world.marshal("run s").env("MARSHAL_FAIL_AT", point).finish().dies_by(Signal::SIGKILL);
        assert_recovers(&world, point, runs, spent);
        // An ending that marshal did not live to record is unknown, never a success.
        let outcomes = if recorded { json!(["exited", null]) } else { json!(["exited"]) };
        assert_eq!(each(&world.json("history")["runs"], "outcome"), outcomes, "{point}");
    }
}

#[test]
fn a_supervisor_that_crashes_at_any_point_leaves_a_dead_job() {
    for (point, runs, spent, _) in POINTS.into_iter().chain([("complete", true, 3, true)]) {
        let world = World::with(CONFIG);
        let id = world.marshal("run --detach s").env("MARSHAL_FAIL_AT", point).finish().passes().stdout;
        let job = world.run(&format!("wait --json {id}")).exits(4).json();
        assert_eq!((&job["state"], &job["outcome"]), (&json!("dead"), &Value::Null), "{point}");
        assert_recovers(&world, point, runs, spent);
    }
}

#[test]
fn a_submitter_that_crashes_leaves_a_job_that_says_it_never_ran() {
    for (point, code, state) in [("publish", 4, "dead"), ("launch", 1, "completed")] {
        let world = World::with(CONFIG);
        world.marshal("run --detach s").env("MARSHAL_FAIL_AT", point).finish().dies_by(Signal::SIGKILL);
        let job = world.run(&format!("wait --json {}", world.json("jobs")[0]["id"])).exits(code).json();
        assert_eq!((&job["state"], &job["command_alive"]), (&json!(state), &json!(false)));
        assert_recovers(&world, point, false, 0);
    }
}

#[test]
fn a_waiter_goes_even_if_the_holder_dies_before_waking_it() {
    let world = World::new();
    let mut holder = world.marshal("run --resource r -- hold a").env("MARSHAL_FAIL_AT", "release").start();
    world.began("a");
    let _waiter = world.waiter("b", "--resource r");
    world.release("a");
    holder.finish().dies_by(Signal::SIGKILL);
    world.began("b");
}
