//! Memory is measured, learned, and waited for.

use nix::sys::signal::Signal;

use crate::support::*;

const MIB: u64 = 1 << 20;
/// The script `grow MIB NAME`, which allocates that much memory and holds it until it is released.
const GROW: &str =
    r#"exec perl -e 'vec($kept, ($ARGV[0] << 20) - 1, 8) = 1; system($ENV{WORK} || "rest", $ARGV[1])' "$@""#;

fn world_with_grow(config: &str) -> World {
    let world = World::with(config);
    world.program("grow", GROW);
    world
}

fn with_step(capacity_mib: u64, needs: &str) -> World {
    world_with_grow(&format!(
        "cpus = 16\nresources.build.capacity = 'auto'\nresources.memory.capacity = '{capacity_mib}MiB'\n\
         steps.grow = {{ shell = 'grow 80 $NAME', needs = {needs} }}"
    ))
}

fn start(world: &World, name: &str) -> Process {
    world.marshal("run grow").env("NAME", name).start()
}

fn learn_peak(world: &World) {
    world.release("first");
    start(world, "first").finish().passes();
}

#[test]
fn status_shows_what_a_tree_uses_and_history_and_the_report_keep_its_peak() {
    let world = world_with_grow("");
    world.program("apart", r#"exec perl -MPOSIX -e 'setsid; exec @ARGV' "$@""#);
    let mut run =
        world.start("run --resource memory=1MiB -- sh -c '(grow 60 orphan &); apart grow 60 child; true'");
    let used = || world.resource("memory")["holders"][0]["memory_bytes"].as_u64().unwrap_or(0);
    until("both are counted", || used() > 120 * MIB);
    assert!(used() < 160 * MIB);
    world.run("status").passes().shows("memory  1.0 MiB of ").shows(" MiB used by runs");

    world.release("orphan child");
    run.finish().passes();
    let history = world.json("history");
    assert!(
        (120 * MIB..160 * MIB).contains(&history["runs"][0]["peak_bytes"].as_u64().unwrap()),
        "{history}"
    );
    assert_eq!(history["steps"][0]["peak_bytes"], history["runs"][0]["peak_bytes"]);
    world.run("report --output -").passes().shows("<th>MEMORY").shows("MiB of memory");
}

#[test]
fn pages_that_many_forks_share_count_once() {
    let world = world_with_grow("resources.memory.capacity = '400MiB'");
    world.program(
        "forks",
        r#"exec perl -e 'vec($kept, (100 << 20) - 1, 8) = 1;
            for (1..20) { fork or do { sleep 1 until -e "it.go" or !-e "marshal.toml"; exit } }
            vec($later, (20 << 20) - 1, 8) = 1; system("rest", "it")'"#,
    );
    let mut server = world.start("run --resource memory=auto -- forks");
    world.began("it");
    let used = || world.resource("memory")["holders"][0]["memory_bytes"].as_u64().unwrap_or(0);
    until("it is measured after it has forked", || used() > 115 * MIB);
    world.admits("--resource memory=100MiB");

    world.release("it");
    server.finish().passes();
    let peak = world.json("history")["runs"][1]["peak_bytes"].as_u64().unwrap();
    assert!((115 * MIB..170 * MIB).contains(&peak), "{peak}");
}

#[test]
fn runs_that_each_grow_to_two_fifths_of_the_capacity_go_two_at_a_time() {
    for needs in ["{ memory = 'auto' }", "['build']"] {
        let world = with_step(220, needs);
        learn_peak(&world);
        let [mut a, _b] = ["a", "b"].map(|name| start(&world, name));
        world.began("a");
        world.began("b");
        let refusal = world.run("why grow --json").exits(4).json();
        assert_eq!((&refusal["kind"], &refusal["resource"]), (&json!("no-capacity"), &json!("memory")));
        assert_eq!(refusal["holders"].as_array().unwrap().len(), 2);

        let c = start(&world, "c");
        c.until_it_says("in line");
        world.release("a");
        a.finish().passes();
        world.began("c");
    }
}

#[test]
fn what_a_holder_really_uses_counts_and_a_run_that_can_never_fit_goes_alone() {
    let world = with_step(50, "{ memory = 'auto' }");
    learn_peak(&world);
    let _unknown = world.start("run --resource build -- grow 20 small");
    world.began("small");
    let too_large = start(&world, "large");
    too_large.until_it_says("MiB of memory, and");
    world.release("small");
    world.began("large");
    let refusal = world.refusal("--resource build");
    assert_eq!((&refusal["resource"], &refusal["free_bytes"]), (&json!("memory"), &json!(0)));
}

#[test]
fn a_compiler_waits_for_memory_as_a_run_does() {
    let world =
        world_with_grow("cpus = 4\nresources.build.capacity = 'auto'\nresources.memory.capacity = '500MiB'");
    world.workspace(".", 2);
    world.program("compile", r#"[ -z "$CARGO_CRATE_NAME" ] || grow 300 $CARGO_CRATE_NAME; exec "$@""#);
    let check = || {
        world
            .marshal("run --resource build -- cargo check -j2")
            .envs([("RUSTC_WRAPPER", "compile"), ("WORK", "spin")])
            .start()
    };
    world.release("c0 c1");
    check().finish().passes();

    world.sh("rm -r target order c0.* c1.*").finish().passes();
    let mut second = check();
    until("one waits", || world.json("status")["compilers"] == json!({ "running": 1, "waiting": 1 }));
    until("the other has grown", || world.json("status")["memory"]["used_bytes"].as_u64() > Some(300 * MIB));
    assert_eq!(world.order().split(' ').count(), 1);
    world.release("c0 c1");
    second.finish().passes();
}

#[test]
fn a_run_that_is_killed_for_memory_says_so_and_reserves_more_next_time() {
    let killed = |capacity_mib| {
        let world = with_step(capacity_mib, "{ memory = 'auto' }");
        let mut run = world.start("run --resource memory=auto -- grow 80 it");
        let perl = parent(world.began("it"));
        signal(perl, Signal::SIGKILL);
        (run.finish().exits(137), world)
    };
    killed(1000).0.never_mentions("lack of memory");

    let (done, world) = killed(85);
    done.says("was killed for lack of memory, at a peak of 8");
    let past = world.json("history")["runs"][0].clone();
    assert_eq!(past["out_of_memory"], true);
    world.write("marshal.toml", "");
    let default_capacity = world.resource("memory")["capacity"].as_u64().unwrap();
    world.sh("rm it.pid").finish().passes();
    let _again = world.start("run --resource memory=auto -- grow 80 it");
    world.began("it");
    let asked = world.resource("memory")["holders"][0]["units"].as_u64().unwrap();
    assert_eq!(asked / MIB, past["peak_bytes"].as_u64().unwrap() * 3 / 2 / MIB);
    assert_eq!(world.resource("memory")["capacity"].as_u64().unwrap() / MIB, default_capacity / 8 * 9 / MIB);
}

#[test]
fn a_resource_is_closed_while_too_little_memory_or_disk_is_free() {
    for (key, what) in [("min-free-memory", "the machine has"), ("min-free-disk", "project has")] {
        let world =
            World::with(&format!("resources.r = {{ {key} = '1PiB' }}\nresources.s = {{ {key} = '1KiB' }}"));
        let refusal = world.refusal("--resource r");
        assert_eq!(
            (&refusal["kind"], &refusal["min_free_bytes"]),
            (&json!("not-ready"), &json!(1_u64 << 50))
        );
        assert!(refusal["free_bytes"].as_u64().unwrap() > 1024);
        world.run("why --resource r").exits(4).shows(what).shows(&format!("free, and `{key}` is 1.0 PiB"));
        world.run("status").passes().shows("`r` is closed");
        world.run("check").passes().shows(key).shows("1.0 PiB");
        world.admits("--resource s");
    }
}

#[test]
fn the_disk_that_counts_is_that_of_the_target_folder() {
    let world =
        World::with("resources.r.min-free-disk = '1PiB'\nsteps.build = { cargo = 'build', needs = ['r'] }");
    world.package(".", "fn main() {}");
    let mut why = world.marshal("why build");
    why.env("CARGO_TARGET_DIR", world.path("../elsewhere")).finish().exits(4).shows("/elsewhere has");
}

#[cfg(target_os = "linux")]
#[test]
fn a_waiter_starts_when_the_disk_has_room_again() {
    let world = World::with("resources.r.min-free-disk = '6MiB'");
    let script = "mount -t tmpfs -o size=8m none small && cd small && head -c 4000000 /dev/zero > filler && \
                  { marshal run --resource r -- echo started & hold full; rm filler; wait; }";
    world.write("small/.keep", "");
    let mut run = world.command("unshare").args(["--map-root-user", "--mount", "sh", "-c", script]).start();
    run.until_it_says("free, and `min-free-disk` is 6.0 MiB");
    world.release("full");
    run.finish().passes().prints("started\n");
}

#[test]
fn auto_and_sizes_are_refused_where_they_mean_nothing() {
    for (config, message) in [
        ("resources.r.capacity = 2\nsteps.s = { run = 'true', needs.r = 'auto' }", "only a need of `memory`"),
        ("resources.memory.capacity = 'auto'", "write a size"),
        ("resources.r.min-free-disk = 10", "is not a size"),
        ("resources.r.min-free-memory = '10%'", "is not a size"),
    ] {
        World::with(config).run("check").exits(1).says(message);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_whole_tree_is_measured_on_a_kernel_that_lists_no_children() {
    let world = world_with_grow("");
    let _run = world
        .marshal("run --resource memory=1MiB -- sh -c '(grow 60 orphan &); grow 60 child; true'")
        .env("MARSHAL_FAIL_AT", "no-children-file")
        .start();
    let used = || world.resource("memory")["holders"][0]["memory_bytes"].as_u64().unwrap_or(0);
    until("both are counted", || used() > 120 * MIB);
}

#[cfg(target_os = "linux")]
#[test]
fn the_lower_of_a_cgroups_two_limits_bounds_the_capacity_and_the_free_memory() {
    let world = World::with("resources.r.min-free-memory = '1PiB'");
    let (low, high) = ((500 * MIB).to_string(), (900 * MIB).to_string());
    for (max, throttle) in [("max", low.as_str()), (&high, &low), (&low, &high), (&low, "max")] {
        world.write("cgroup/memory.max", max);
        world.write("cgroup/memory.high", throttle);
        world.write("cgroup/memory.current", (200 * MIB).to_string());
        let in_cgroup = |line: &str| {
            let script = format!("mount --bind cgroup /sys/fs/cgroup && marshal {line} --json");
            world.command("unshare").args(["--map-root-user", "--mount", "sh", "-c", &script]).finish().json()
        };
        assert_eq!(in_cgroup("status --resource memory")["resources"][0]["capacity"], 400 * MIB);
        assert_eq!(in_cgroup("why --resource r")["free_bytes"], 300 * MIB);
    }
}
