//! A cold build waits for a sibling that is compiling its dependencies, and takes over if that one stops.

use nix::sys::signal::Signal;

use crate::support::*;

const RUN: &str = "exec marshal run app";
const WAITS: &str = "that `app` in";

/// Starts a build in the worktree `name`, and returns once it has printed these words.
fn follower(world: &Siblings, name: &str, words: &str) -> Process {
    let process = world.sh_in(name, RUN).start();
    process.until_it_says(words);
    process
}

#[test]
fn only_one_of_several_worktrees_that_start_together_compiles_the_dependencies() {
    let world = Siblings::new("a b c d");
    let runs = ["a", "b", "c", "d"].map(|name| world.sh_in(name, RUN).start());
    let messages = runs.map(|mut run| run.finish().passes().prints(Siblings::PRINTS).stderr).concat();
    assert_eq!(
        [messages.matches("Compiling top").count(), messages.matches("Took 3").count()],
        [1, 3],
        "{messages}"
    );
}

#[test]
fn a_build_says_whom_it_waits_for_and_the_wait_is_not_run_time() {
    let world = Siblings::new("a b");
    let mut first = world.start_paused_build("a", "hold", RUN);
    let mut second =
        follower(&world, "b", &format!("waiting to reuse 1 crate {WAITS} {}", world.path("../a").display()));
    let holders = world.resource("build")["holders"].clone();
    let waiting = holders.as_array().unwrap().iter().find(|holder| holder["pid"] == second.pid()).unwrap();
    assert_eq!((&waiting["state"], &waiting["blocked"]["awaited_crates"]), (&json!("yielding"), &json!(1)));
    world.release("a");
    first.finish().passes();
    second.finish().passes().compiles("app own").says("Took 3").prints(Siblings::PRINTS);
    let runs = world.json("history")["runs"].clone();
    let run =
        runs.as_array().unwrap().iter().find(|run| run["cwd"].as_str().unwrap().ends_with("/b")).unwrap();
    assert!(
        run["paced_ms"].as_u64() > Some(0) && run["waited_ms"].as_u64() >= run["paced_ms"].as_u64(),
        "{run}"
    );
}

#[test]
fn one_waiter_takes_over_from_a_sibling_that_is_killed_and_the_other_waits_for_that_one() {
    let world = Siblings::new("a b c");
    let first = world.start_paused_build("a", "hold", RUN);
    let others = ["b", "c"].map(|name| follower(&world, name, &format!("1 crate {WAITS}")));
    first.signal_group(Signal::SIGKILL);
    let messages = others.map(|mut run| run.finish().passes().prints(Siblings::PRINTS).stderr).concat();
    assert_eq!(
        [messages.matches("Compiling top").count(), messages.matches("Compiling base").count()],
        [1, 0],
        "{messages}"
    );
}

#[test]
fn a_build_takes_over_from_a_sibling_that_fails_is_suspended_or_vanishes() {
    let world = Siblings::new("a b c d e f");
    let words = format!("1 crate {WAITS}");
    let mut first = world.start_paused_build("a", "hold", &format!("FAIL=1 {RUN}"));
    let mut second = follower(&world, "b", &words);
    world.release("a");
    first.finish().exits(101);
    second.finish().passes().compiles("app own top").prints(Siblings::PRINTS);

    world.sh("rm -r ../a ../b").finish().passes();
    let first = world.start_paused_build("c", "hold", RUN);
    let mut second = follower(&world, "d", &words);
    world.suspend(&first);
    second.finish().passes().compiles("app own top").prints(Siblings::PRINTS);
    drop(first);

    world.sh("rm -r ../c ../d").finish().passes();
    let _first = world.start_paused_build("e", "hold", RUN);
    let mut second = follower(&world, "f", &words);
    world.sh("rm -r ../e").finish().passes();
    second.finish().passes().says("Compiling top").prints(Siblings::PRINTS);
}

#[test]
fn a_build_waits_for_a_plain_cargo_too_until_that_has_stalled() {
    let world = Siblings::new("a b");
    let mut first = world.start_paused_build("a", "rest", "exec cargo build");
    let mut second =
        follower(&world, "b", &format!("that cargo in {} is compiling", world.path("../a").display()));
    second.finish().passes().compiles("app own top").prints(Siblings::PRINTS);
    assert!(first.is_running());
}

#[test]
fn a_build_does_not_wait_past_its_time_out_or_for_what_it_cannot_use() {
    let world = Siblings::new("a b c");
    let _first = world.start_paused_build("a", "hold", RUN);
    world
        .passes_in("b", "RUSTFLAGS='--cfg flag' marshal run app")
        .never_mentions("waiting to reuse")
        .shows("flag=true");
    world
        .passes_in("c", "marshal run --no-wait app")
        .never_mentions("waiting to reuse")
        .prints(Siblings::PRINTS);
}

#[test]
fn ctrl_c_and_cancel_end_the_wait_and_leave_nothing() {
    let world = Siblings::new("a b");
    let mut first = world.start_paused_build("a", "hold", RUN);
    let mut second = follower(&world, "b", WAITS);
    second.signal_group(Signal::SIGINT);
    second.finish().dies_by(Signal::SIGINT);
    let job = world.passes_in("b", "marshal run --detach app").stdout;
    until("the job waits", || world.job(job.trim())["blocked"]["awaited_crates"].is_u64());
    world.run(&format!("cancel {job}")).passes();
    assert!(!world.has("../b/target"));
    world.release("a");
    first.finish().passes();
    world.app("b").compiles("app own");
}

#[test]
fn a_build_waits_for_a_cargo_in_its_own_worktree_before_it_touches_the_folder() {
    let world = Siblings::new("a b");
    world.passes_in("a", "cargo build");
    let mut check = world.start_paused_build("b", "hold", "exec cargo check");
    let mut build = follower(&world, "b", "Blocking waiting for file lock on build directory");
    world.release("b");
    check.finish().passes();
    build.finish().passes().prints(Siblings::PRINTS);
}

#[test]
fn a_build_does_not_wait_for_units_that_an_earlier_build_left_unfinished() {
    let world = Siblings::new("a b c");
    drop(world.start_paused_build("a", "hold", RUN));
    world.write(
        "../a/other/Cargo.toml",
        "[package]\nname = 'other'\nedition = '2024'\n[workspace]\n[dependencies]\nbase = '1'",
    );
    world.write("../a/other/src/lib.rs", "");
    world.write(
        "../a/other/build.rs",
        r#"fn main() { std::process::Command::new("spin").arg("a").status(); }"#,
    );
    let unrelated = "cargo check --manifest-path other/Cargo.toml --target-dir target";

    world.sh("rm a.pid").finish().passes();
    let plain = world.start_paused_build("a", "spin", &format!("exec {unrelated}"));
    world.passes_in("a", "find target -type d -exec touch -t 200101010000 {} +");
    world.app("b").never_mentions("waiting to reuse");
    drop(plain);

    world
        .sh("rm -r a.pid ../b ../a/target/debug/.marshal && find ../a/target -name '*.rmeta' -delete")
        .finish()
        .passes();
    let _busy =
        world.start_paused_build("a", "spin", &format!("exec marshal run --resource build -- {unrelated}"));
    assert!(world.has("../a/target/debug/.marshal/builder.json"));
    world.app("c").never_mentions("waiting to reuse");
}

#[test]
fn a_cargo_in_a_script_keeps_to_its_steps_time_out() {
    let world = Siblings::new("a b");
    world.install_shim();
    let _first = world.start_paused_build("a", "spin", RUN);
    world.append("../b/marshal.toml", "steps.script.shell = 'cargo run'");
    world
        .passes_in("b", ". ../profile; marshal run --timeout 5s script")
        .says("waiting to reuse")
        .prints(Siblings::PRINTS);
}
