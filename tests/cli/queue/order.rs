//! The order in which waiters are admitted.

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn waiters_go_in_order_and_status_says_why_they_wait() {
    let world = World::new();
    let holder = world.holder("a", "--resource r");
    let mut waiters = ["b", "c", "d"].map(|name| world.waiter(name, "--resource r"));

    let resource = world.resource("r");
    assert_eq!((&resource["scope"], &resource["capacity"]), (&json!("machine"), &json!(1)));
    assert_eq!(
        (&resource["holders"][0]["pid"], &resource["holders"][0]["units"]),
        (&json!(holder.pid()), &json!(1))
    );
    assert_eq!(each(&resource["waiters"], "label"), json!(["b", "c", "d"]));
    for field in ["id", "label", "pid", "since", "units", "cwd"] {
        assert_eq!(
            each(&resource["waiters"][2]["blocked"]["holders"], field),
            each(&resource["holders"], field)
        );
    }
    world.run("status").passes().shows("1 of 1 in use by ").shows(", 3 waiting").shows("waiting for r");

    world.release("d c b a");
    waiters[2].finish().passes().says("d, 3rd in line: `r` is held by `a`").says("Starting d, after");
    assert_eq!(world.order(), "a b c d");
}

#[test]
fn a_crowd_never_passes_the_capacity_or_shares_a_lane() {
    let world = World::new();
    let line = "run --resource my-db --capacity 3 -- sh -c 'mkdir $MARSHAL_SLOT_MY_DB && echo $MARSHAL_SLOT_MY_DB && rmdir $MARSHAL_SLOT_MY_DB'";
    for mut run in (0..40).map(|_| world.start(line)).collect::<Vec<_>>() {
        assert!(["0\n", "1\n", "2\n"].contains(&run.finish().passes().stdout.as_str()));
    }
    world.has_no_tickets();
}

#[test]
fn a_command_gets_the_lowest_free_lane() {
    let world = World::with("resources.db.capacity = 3");
    let mut first = world.holder("a", "--resource db");
    let _second = world.holder("b", "--resource db");
    let lane = || world.run("run --resource db -- printenv MARSHAL_SLOT_DB").passes();
    lane().prints("2\n");
    world.release("a");
    first.finish();
    lane().prints("0\n");
}

#[test]
fn weights_and_sizes_add_up() {
    let world =
        World::with("resources.r.capacity = 4\nresources.memory.capacity = '8GiB'\nresources.free = {}");
    let _holder = world.holder("a", "--resource r=3 --resource memory=6GiB --resource free");
    world.admits("--resource r --resource memory=2GiB --resource free=1000");
    for flag in ["r=2", "r=all", "memory=2049MiB"] {
        assert_eq!(world.refusal(&format!("--resource {flag}"))["kind"], "no-capacity");
    }
    assert_eq!(world.refusal("--resource free=all")["kind"], "resource-held");
}

#[test]
fn a_waiter_for_several_resources_holds_none_of_them() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let _waiter = world.waiter("b", "--resource s --resource r");
    assert_eq!(world.resource("s")["holders"], json!([]));
    world.release("a");
    world.began("b");
    assert_eq!(each(&world.resource("s")["holders"], "label"), json!(["b"]));
}

#[test]
fn a_wide_job_is_not_overtaken() {
    let world = World::with("resources.r.capacity = 2");
    let _holder = world.holder("a", "--resource r");
    let _wide = world.waiter("wide", "--resource r=2");
    let refusal = world.refusal("--resource r");
    assert_eq!((&refusal["kind"], &refusal["by"]["label"]), (&json!("behind"), &json!("wide")));

    let mut narrow = world.waiter("narrow", "--resource r");
    world.release("narrow wide a");
    narrow.finish().passes().says("reserved for an earlier run, `wide`");
    assert_eq!(world.order(), "a wide narrow");
}

#[test]
fn a_job_stuck_on_a_scarce_resource_idles_no_plentiful_one() {
    let world = World::with("resources.db.exclusive = true\nresources.build.capacity = 2");
    let _holder = world.holder("a", "--resource db");
    let _stuck = world.waiter("b", "--resource build=2 --resource db");
    world.admits("--resource build=2");
}

#[test]
fn priority_is_a_head_start_from_the_flag_or_the_step() {
    let world = World::with(
        "resources.r.capacity = 1\nsteps.urgent = { run = 'hold urgent', needs = ['r'], priority = 20 }",
    );
    let _holder = world.holder("a", "--resource r");
    let mut low = world.waiter("low", "--resource r --priority -10");
    let _others = (world.waiter("usual", "--resource r"), world.waiter("high", "--resource r --priority 10"));
    let _step = world.start("run urgent");
    world.until_waiting("r", 4);
    world.release("low usual high urgent a");
    low.finish().passes();
    assert_eq!(world.order(), "a urgent high usual low");
}

#[test]
fn the_smallest_declared_capacity_governs() {
    let world = World::new();
    let mut strict = world.holder("a", "--resource r --capacity 1");
    assert_eq!(world.refusal("--resource r --capacity 5")["kind"], "no-capacity");
    world.release("a");
    strict.finish();

    let _lenient = world.holder("b", "--resource r --capacity 5");
    world.admits("--resource r --capacity 2");
    let _ahead = world.waiter("c", "--resource r --capacity 1");
    assert_eq!(world.refusal("--resource r --capacity 5")["by"]["label"], "c");
}

#[test]
fn a_wait_that_times_out_is_exit_4_and_runs_nothing() {
    let world = World::with(
        "resources.r.exclusive = true\nsteps.s = { run = 'touch ran', needs = ['r'], max-wait = '50ms' }",
    );
    let _holder = world.holder("a", "--resource r");
    for line in ["s", "--timeout 0 s", "--max-wait 0.002 s", "--timeout 100ms --resource r -- touch ran"] {
        world
            .run(&format!("run {line}"))
            .exits(4)
            .prints("")
            .says("did not get its turn: `r` is held by `a`");
    }
    assert!(!world.has("ran"));
    assert_eq!(world.resource("r")["waiters"], json!([]));
}

#[test]
fn why_answers_and_changes_nothing() {
    let world = World::with("resources.r.exclusive = true\nsteps.s = { run = 'touch ran', needs = ['r'] }");
    world.run("why s").passes().prints("`s` would start now\n");
    assert_eq!(world.json("why --resource r"), json!({ "kind": null }));
    assert!(!world.has("../state") && !world.has("ran"));

    let _holder = world.holder("a", "--resource r");
    world.run("why s").exits(4).shows("`s` would wait: `r` is held by `a`");
    let mut refusal = world.run("why s --json").exits(4).json();
    let steps = refusal.as_object_mut().unwrap().remove("steps").unwrap();
    assert_eq!(each(&steps, "blocked"), json!([refusal]));
    assert_eq!((&refusal["kind"], &refusal["by"]["label"]), (&json!("resource-held"), &json!("a")));
    assert_eq!(refusal, world.refusal("--resource r"));
}

#[test]
fn status_watch_prints_each_change() {
    let world = World::new();
    let pages = world.start("status --watch");
    let lines = world.start("status --watch --json");
    pages.until_it_says("nothing is running");
    let _holder = world.holder("newcomer", "--resource r");
    pages.until_it_says("newcomer");
    lines.until_it_says(r#""label":"newcomer""#);
}

#[test]
fn a_suspended_waiter_is_passed_and_keeps_its_place() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let waiters = ["b", "c", "d"].map(|name| world.waiter(name, "--resource r"));
    world.suspend(&waiters[0]);
    world.release("a");
    world.began("c");

    waiters[0].signal(Signal::SIGCONT);
    until("b is awake", || world.resource("r")["waiters"][0]["suspended"] == false);
    world.release("b c");
    world.began("d");
    assert_eq!(world.order(), "a c b d");
}

#[test]
fn a_waiter_that_was_suspended_far_back_in_a_long_queue_is_passed_too() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let names: Vec<String> = (0..12).map(|place| place.to_string()).collect();
    let mut waiters: Vec<Process> = names.iter().map(|name| world.waiter(name, "--resource r")).collect();
    world.suspend(&waiters[10]);
    world.release(&(names.join(" ") + " a"));
    waiters[11].finish().passes();
    waiters[10].signal(Signal::SIGCONT);
    waiters[10].finish().passes();
    assert!(world.order().ends_with("9 11 10"));
}

#[test]
fn a_stuck_lock_does_not_outlast_the_time_out() {
    let world = World::new();
    world.admits("--resource r");
    let lock = std::fs::File::open(world.path("../state/lock")).unwrap();
    lock.lock().unwrap();
    world.run("run --timeout 300ms --resource r -- true").exits(4).says("lock");
}

#[cfg(target_os = "linux")]
#[test]
fn a_clock_that_jumps_changes_no_holder_and_no_order() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let _first = world.waiter("b", "--resource r");
    let _back = world.marshal_with_clock_shift("-1h", "run --resource r --label c -- hold c").start();
    world.until_waiting("r", 2);
    let _ahead = world.marshal_with_clock_shift("+9h", "run --resource r --label d -- hold d").start();
    world.until_waiting("r", 3);
    let mut last = world.waiter("e", "--resource r");

    for shift in ["-1h", "+9h"] {
        let resource =
            &world.marshal_with_clock_shift(shift, "status --json").finish().passes().json()["resources"][0];
        assert_eq!(each(&resource["holders"], "label"), json!(["a"]));
        assert_eq!(each(&resource["waiters"], "label"), json!(["b", "c", "d", "e"]));
        world.marshal_with_clock_shift(shift, "status").finish().passes().never_mentions(" -");
    }
    world.release("e d c b a");
    last.finish().passes();
    assert_eq!(world.order(), "a b c d e");
}
