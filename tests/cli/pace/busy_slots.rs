//! With `build` on `auto`, only busy work takes a busy slot, and shorter work goes first.

use nix::sys::signal::Signal;

use crate::support::*;

const AUTO: &str = "cpus = 2\nresources.build.capacity = 'auto'\n";

fn busy_holder(world: &World, name: &str) -> Process {
    let process = world.start(&format!("run --resource build --label {name} -- spin {name}"));
    world.began(name);
    process
}

/// Fills the ordinary busy slots and the extra ones.
fn fill_every_slot(world: &World) -> [Process; 4] {
    ["a", "b", "c", "d"].map(|name| busy_holder(world, name))
}

fn busy_waiter(world: &World, name: &str) -> Process {
    let process = world.start(&format!("run --resource build --label {name} -- spin {name}"));
    process.until_it_says("in line");
    process
}

/// Makes history say that `spin NAME` has run once, on both CPUs, with this much CPU time.
fn teach(world: &World, name: &str, cpu_seconds: u64) {
    world.release(name);
    world.run(&format!("run --resource build --label {name} -- spin {name}")).passes();
    world.sh(&format!("rm $HOLDS/{name}.* $HOLDS/order")).finish().passes();
    world.rewrite_history(|run| {
        if run["label"] == name {
            run["cpu_ms"] = json!(cpu_seconds * 1000);
            run["ran_ms"] = json!(cpu_seconds * 500);
        }
    });
}

#[test]
fn a_paused_command_gives_up_its_busy_slot() {
    let world = World::with(AUTO);
    let _busy = fill_every_slot(&world);
    let _next = busy_waiter(&world, "e");
    world.run("status").shows("waiting for a CPU");
    for holder in &world.resource("build")["holders"].as_array().unwrap()[..3] {
        world.run(&format!("pause {}", holder["id"])).passes();
    }
    world.began("e");
}

#[test]
fn only_busy_holders_count_and_each_holder_has_a_slot_of_its_own() {
    let world = World::with(AUTO);
    let slot = "echo $MARSHAL_SLOT_BUILD > $0.slot; exec $1 $0";
    let start = |name, work| {
        world.start(&format!("run --resource build --label {name} -- sh -c '{slot}' {name} {work}"))
    };
    let _runs = [("a", "rest"), ("b", "spin"), ("c", "spin")].map(|(name, work)| {
        let run = start(name, work);
        world.began(name);
        run
    });
    assert_eq!(["a", "b", "c"].map(|name| world.read(format!("{name}.slot"))), ["0\n", "1\n", "2\n"]);
    until("the first sleeps", || world.resource("build")["holders"][0]["state"] == "idle");

    let build = world.resource("build");
    assert_eq!((&build["capacity"], &build["auto"]), (&json!(2), &json!(true)));
    assert_eq!(each(&build["holders"], "state"), json!(["idle", "busy", "busy"]));
    world.run("status").passes().shows("3 runs: 1 idle, 2 running").shows("idle");
    assert_eq!(world.json("check")["resources"][1]["capacity"], 2);

    let _extra = ["d", "e"].map(|name| busy_holder(&world, name));
    assert_eq!(each(&world.refusal("--resource build")["holders"], "label"), json!(["b", "c", "d", "e"]));
}

#[test]
fn a_holder_that_wakes_goes_on_and_nobody_starts_until_there_is_room() {
    let world = World::with(AUTO);
    let [a, mut b, _c, _d] = fill_every_slot(&world);
    let _e = busy_waiter(&world, "e");
    world.suspend(&a);
    world.began("e");

    a.signal_group(Signal::SIGCONT);
    until("all five are busy", || {
        each(&world.resource("build")["holders"], "state") == json!(vec!["busy"; 5])
    });
    let _f = busy_waiter(&world, "f");
    world.release("b");
    b.finish().passes();
    assert_eq!(each(&world.resource("build")["waiters"], "label"), json!(["f"]));
    world.release("a");
    world.began("f");
}

#[test]
fn only_a_command_that_is_new_or_shorter_takes_an_extra_slot() {
    let world = World::with(AUTO);
    for (name, cpu_seconds) in [("a", 36_000), ("b", 36_000), ("equal", 36_000), ("shorter", 3600)] {
        teach(&world, name, cpu_seconds);
    }
    let _long = ["a", "b"].map(|name| busy_holder(&world, name));
    let equal = busy_waiter(&world, "equal");
    equal.until_it_says("with ~10h 00m of CPU left: `build` is held by `a`");
    let _extra = ["shorter", "new"].map(|name| busy_holder(&world, name));
    assert_eq!(world.resource("build")["waiters"][0]["cpu_seconds_left"], 36_000);
    world.run("status").passes().shows("5 runs: 4 running, 1 waiting for a CPU");
}

#[test]
fn a_history_of_quick_runs_does_not_lift_the_limit_and_the_shortest_waiter_goes_first() {
    let world = World::with(AUTO);
    for (name, cpu_seconds) in [("long", 36_000), ("short", 3600), ("cached", 0)] {
        teach(&world, name, cpu_seconds);
    }
    let _busy = fill_every_slot(&world);
    let _waiters = ["long", "short", "cached"].map(|name| busy_waiter(&world, name));
    assert_eq!(each(&world.resource("build")["waiters"], "label"), json!(["cached", "short", "long"]));
    world.release("a");
    world.began("cached");
    assert_eq!(world.order(), "a b c d cached");
}

#[test]
fn a_history_of_one_worktree_serves_another_and_cargo_needs_no_slot() {
    let world = World::with(&format!(
        "{AUTO}steps.lint = {{ run = 'true', needs = ['build'] }}\nsteps.build = {{ cargo = 'build', needs = ['build'] }}"
    ));
    world.package(".", "fn main() {}");
    world.worktrees(&["../other"]);
    world.run("run lint").passes();
    world.rewrite_history(|run| run["cpu_ms"] = json!(36_000_000));
    let _busy = ["a", "b"].map(|name| busy_holder(&world, name));

    world.run("why lint").exits(4);
    world.marshal("run lint --no-wait").current_dir(world.path("../other")).finish().exits(4);
    world.run("run lint --no-wait -- with other arguments").passes();

    let _more = ["c", "d"].map(|name| busy_holder(&world, name));
    world.run("run build --no-wait").passes();
}

#[test]
fn cargo_test_needs_a_busy_slot_once_it_is_known_to_be_mostly_tests() {
    let world = World::with(&format!("{AUTO}steps.test = {{ cargo = 'test', needs = ['build'] }}"));
    let suite = r#"#[test] fn long() { std::process::Command::new("spin").arg("suite").status().unwrap(); panic!(); }"#;
    world.package(".", &format!("fn main() {{}}\n{suite}"));
    let mut first = world.start("run test");
    let pid = world.began("suite");
    until("it counts as busy", || {
        world.files("../state/pace").iter().any(|lane| lane.is_file() && world.read(lane).contains("heavy"))
    });
    until("it has had 5 s of CPU time", || cpu_seconds(pid) >= 5);
    world.release("suite");
    first.finish().exits(101);

    let _busy = fill_every_slot(&world);
    assert_eq!(world.run("run test --no-wait --json").exits(4).json()["kind"], "no-capacity");
    world.run("run test --no-wait -- no_such_test").passes();
}

#[test]
fn all_excludes_everyone_and_a_number_binds_those_on_auto() {
    let world = World::with(AUTO);
    world.program("cargo", "true");
    let _sleeper = world.start("run --resource build -- rest a");
    until("it sleeps", || world.resource("build")["holders"][0]["state"] == "idle");
    let _all = world.waiter("all", "--resource build=all");
    let cargo = || world.run("run --no-wait --json --resource build -- cargo build");
    assert_eq!(cargo().exits(4).json()["kind"], "behind");
    world.release("a");
    world.began("all");
    assert_eq!(cargo().exits(4).json()["kind"], "no-capacity");
    world.release("all");
    until("it has ended", || world.resource("build")["holders"] == json!([]));

    let _fixed = world.start("run --resource build --capacity 1 -- rest b");
    until("it sleeps", || world.resource("build")["holders"][0]["state"] == "idle");
    assert_eq!(cargo().exits(4).json()["kind"], "no-capacity");
}

#[test]
fn a_nested_run_shares_its_holders_busy_slot_however_full_the_machine_is() {
    let world = World::with(AUTO);
    let inner = "rest outer && marshal run --no-wait --resource build -- echo inner";
    let mut outer = world.start(&format!("run --resource build -- sh -c '{inner}'"));
    world.began("outer");
    let _busy = fill_every_slot(&world);
    world.release("outer");
    outer.finish().passes().prints("inner\n");
}

#[test]
fn bump_moves_a_waiter_to_the_front() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let _first = world.waiter("b", "--resource r --priority 7");
    let _second = world.waiter("c", "--resource r");
    let id = |list: &str, index: usize| world.resource("r")[list][index]["id"].clone();

    world.run(&format!("bump {}", id("waiters", 1))).passes().says("still waits: `r` is held by `a`");
    assert_eq!(each(&world.resource("r")["waiters"], "label"), json!(["c", "b"]));
    world.run(&format!("bump {}", id("holders", 0))).exits(1).says("is not waiting for anything");
    world.run("bump nothing").exits(1).says("there is no job or live run");
    world.release("a");
    world.began("c");
    assert_eq!(world.order(), "a c");
}

#[test]
fn doctor_says_when_a_fixed_capacity_is_costing_time() {
    let world = World::with("resources.build.capacity = 1");
    let finding = || {
        world.json("doctor").as_array().unwrap().iter().find(|finding| finding["check"] == "build").cloned()
    };
    let _holder = world.holder("a", "--resource build");
    assert_eq!(finding().unwrap()["verdict"], "ok");
    world.run("run --resource build --timeout 1s -- true").exits(4);
    assert_eq!(finding().unwrap()["verdict"], "warning");
    assert!(finding().unwrap()["fix"].as_str().unwrap().contains("auto"));
    world.write("marshal.toml", AUTO);
    assert_eq!(finding(), None);
}

#[test]
fn an_estimate_tells_a_cold_run_from_a_warm_one_and_outlives_its_worktree() {
    let world = World::with("resources.r.capacity = 1\nsteps.work = { run = 'hold work', needs = ['r'] }");
    world.worktrees(&["../gone", "../new"]);
    world.release("work");
    for _ in 0..4 {
        world.marshal("run work").current_dir(world.path("../gone")).finish().passes();
    }
    let mut lengths = [600_000, 120_000, 120_000, 120_000].into_iter();
    world.rewrite_history(|run| run["ran_ms"] = json!(lengths.next()));
    let estimate = |folder: &str| {
        world.sh("rm -f work.*").finish().passes();
        let _holder = world.marshal("run work").current_dir(world.path(folder)).start();
        world.began("work");
        let mut waiter = world.start("run work");
        waiter.until_it_says("in line, starts in ~");
        waiter.signal(Signal::SIGTERM);
        waiter.finish()
    };
    estimate("../gone").says("starts in ~1m");
    std::fs::remove_dir_all(world.path("../gone")).unwrap();
    estimate("../new").says("starts in ~9m");
}

#[test]
fn build_is_on_auto_unless_a_file_limits_it() {
    for (keys, is_auto) in
        [("", true), ("min-free-disk = '1MiB'", true), ("exclusive = true", false), ("capacity = 2", false)]
    {
        assert_eq!(
            World::with(&format!("[resources.build]\n{keys}")).resource("build")["auto"],
            is_auto,
            "{keys}"
        );
    }
}
