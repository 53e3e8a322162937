//! A build's size is estimated from the crates that real cargo has yet to compile, and the smaller goes first.

use super::compilers::{COMPILE, holder};
use crate::support::*;

const BY_UNIT: [(&str, &str); 2] =
    [("RUSTC_BOOTSTRAP", "1"), ("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", "true")];
/// The CPU time that history is made to show for every crate. It dwarfs what a test's compilers really use.
const HOUR_SECONDS: u64 = 3600;

/// Creates a project with one lane, and the steps `large` and `small`. Their workspaces have nine crates and
/// four, and in each `c1` and `c2` depend on `c0`.
fn two_workspaces() -> World {
    let step = |name| {
        format!(
            "steps.{name} = {{ cargo = 'check -j2', cwd = '{name}', needs = ['build'], env.RUN = '{name}' }}\n"
        )
    };
    let world = World::with(&format!(
        "cpus = 1\nresources.build.capacity = 'auto'\n{}{}",
        step("large"),
        step("small")
    ));
    world.program("compile", COMPILE);
    world.write(".cargo/config.toml", "build.rustc-wrapper = 'compile'");
    for (name, crates) in [("large", 9), ("small", 4)] {
        world.workspace(name, crates);
        for manifest in [1, 2].map(|index| format!("{name}/c{index}/Cargo.toml")) {
            world.write(&manifest, world.read(&manifest) + "\n[dependencies]\nc0.path = '../c0'");
        }
    }
    world
}

/// Builds both workspaces once, and then makes history say that each crate took an hour.
fn learn_sizes(world: &World, variables: &[(&str, &str)]) {
    for step in ["run large", "run small"] {
        world.marshal(step).env("WORK", "true").envs(variables.iter().copied()).finish().passes();
    }
    for file in world.files("../state/crates") {
        let mut record: Value = serde_json::from_str(&world.read(&file)).unwrap();
        if !record["cpu_ms"].is_null() {
            record["cpu_ms"]["first_build"] = json!(HOUR_SECONDS * 1000);
            world.write(&file, record.to_string());
        }
    }
    world.sh("rm -r *.taken").finish().passes();
}

fn cold_with_known_sizes() -> World {
    let world = two_workspaces();
    learn_sizes(&world, &[]);
    world.sh("rm -r large/target small/target").finish().passes();
    world
}

fn until_hours_left(world: &World, label: &str, hours: u64) {
    until(&format!("{label} has {hours} hours left"), || {
        holder(world, label)["cpu_seconds_left"] == hours * HOUR_SECONDS
    });
}

#[test]
fn a_smaller_build_goes_first_although_it_is_younger() {
    let world = cold_with_known_sizes();
    let _large = world.start("run large");
    world.began("large-0");
    until_hours_left(&world, "large", 9);
    let _small = world.start("run small");
    until_hours_left(&world, "small", 4);

    // The larger build's compiler is never stopped, and the smaller does not wait for it.
    world.release("small-0 small-1 small-2 small-3");
    until("the smaller has ended", || holder(&world, "small").is_null());
    assert_eq!(world.order(), "large-0 small-0 small-1 small-2 small-3");
}

#[test]
fn a_larger_build_waits_and_says_for_whom() {
    let world = cold_with_known_sizes();
    let _small = world.start("run small");
    until_hours_left(&world, "small", 4);
    let large = world.start("run large");
    until_hours_left(&world, "large", 9);
    // A build gets one compiler before its size is known.
    world.release("large-0");
    large.until_it_says("of CPU left: its compilers wait for a CPU behind `small`");
    large.until_it_says("~4h 00m of CPU left)");
    assert_eq!(holder(&world, "large")["blocked"]["holders"][0]["cpu_seconds_left"], 4 * HOUR_SECONDS);
    world.run("status").passes().shows("~4h 00m").shows("waiting for a CPU");
}

#[test]
fn an_edit_counts_the_crates_that_are_out_of_date_in_either_layout() {
    for variables in [&[][..], &BY_UNIT] {
        let world = two_workspaces();
        learn_sizes(&world, variables);
        world.write("large/c0/src/lib.rs", "pub fn edited() {}");
        let _edit = world.marshal("run large").envs(variables.iter().copied()).start();
        until_hours_left(&world, "large", 3);
        world.release("large-0");
        until_hours_left(&world, "large", 2);
    }
}

#[test]
fn a_build_that_was_interrupted_counts_what_it_has_left() {
    let world = cold_with_known_sizes();
    let mut first = world.start("run small");
    world.began("small-0");
    world.run("cancel small").passes();
    first.finish();
    let _second = world.start("run small");
    until_hours_left(&world, "small", 4);
}

#[test]
fn with_no_history_crates_are_counted_and_a_build_that_outlasts_that_gets_a_larger_estimate() {
    let world = two_workspaces();
    let _small = world.start("run small");
    world.began("small-0");
    let _large = world.start("run large");
    world.began("large-0");
    until("its estimate has grown", || holder(&world, "small")["cpu_seconds_left"].as_u64() > Some(9));
}
