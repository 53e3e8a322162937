//! Of several worktrees that need the same crate, one compiles it, and another takes over if that one stops.

use nix::sys::signal::Signal;

use crate::support::*;

const RUN: &str = "RUSTC_WRAPPER=pausing exec marshal run app";
const WAITS: &str = "waiting to reuse 1 crate that `app` in";

/// Makes worktrees whose compiles are logged. The compile of `own` in the worktree `a` first runs `spin a`.
fn with_pause(names: &str) -> Siblings {
    let world = Siblings::new(names);
    let log = r#"echo $CARGO_CRATE_NAME >> "$PROJECT/../compiles""#;
    world.program(
        "pausing",
        &format!(r#"{log}; case "$CARGO_CRATE_NAME $PWD" in own*/a) spin a; esac; exec "$@""#),
    );
    world
}

fn start_paused(world: &Siblings) -> Process {
    let process = world.sh_in("a", RUN).start();
    world.began("a");
    process
}

fn start_waiter(world: &Siblings, name: &str) -> Process {
    let process = world.sh_in(name, RUN).start();
    process.until_it_says(WAITS);
    process
}

fn compiles_of_own(world: &Siblings) -> usize {
    world.read("../compiles").lines().filter(|name| *name == "own").count()
}

#[test]
fn worktrees_that_start_together_compile_each_crate_once() {
    // A worktree named `c` would find its own path at the start of that of `cargo-home`, and share nothing.
    let world = with_pause("w x y z");
    for mut run in ["w", "x", "y", "z"].map(|name| world.sh_in(name, RUN).start()) {
        run.finish().passes().prints(Siblings::PRINTS);
    }
    assert_eq!(world.read("../compiles").split_whitespace().count() as u64, Siblings::CRATES);
}

#[test]
fn a_build_says_whom_it_waits_for_and_holds_no_compiler_meanwhile() {
    let world = with_pause("a b");
    let mut first = start_paused(&world);
    let mut second = start_waiter(&world, "b");
    until("only the paused compiler is left", || {
        let status = world.json("status");
        let holders = world.resource("build")["holders"].clone();
        let waiting =
            holders.as_array().unwrap().iter().find(|holder| holder["pid"] == second.pid()).unwrap();
        status["compilers"] == json!({ "running": 1, "waiting": 0 })
            && waiting["blocked"]["awaited_crates"] == 1
    });
    world.release("a");
    first.finish().passes();
    second.finish().passes().prints(Siblings::PRINTS);
    assert_eq!(compiles_of_own(&world), 1);
    let runs = world.json("history")["runs"].clone();
    let run =
        runs.as_array().unwrap().iter().find(|run| run["cwd"].as_str().unwrap().ends_with("/b")).unwrap();
    assert!(run["paced_ms"].as_u64() > Some(0), "{run}");
}

#[test]
fn one_waiter_takes_over_from_a_build_that_is_killed_or_suspended() {
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let world = with_pause("a b c");
        let first = start_paused(&world);
        let others = ["b", "c"].map(|name| start_waiter(&world, name));
        first.signal_group(signal);
        for mut run in others {
            run.finish().passes().prints(Siblings::PRINTS);
        }
        assert_eq!(compiles_of_own(&world), 2);
    }
}

#[test]
fn a_waiter_takes_over_from_a_compiler_that_has_stopped_working() {
    let world = with_pause("a b");
    let _first = start_paused(&world);
    let mut second = start_waiter(&world, "b");
    signal(world.began("a"), Signal::SIGSTOP);
    second.finish().passes().prints(Siblings::PRINTS);
}

#[test]
fn a_build_waits_neither_for_other_sources_nor_past_its_time_out() {
    let world = with_pause("a b c");
    let _first = start_paused(&world);
    world.append("../b/own/src/lib.rs", "// Edited.");
    world.passes_in("b", RUN).prints(Siblings::PRINTS);
    world.passes_in("c", &RUN.replace("run app", "run --no-wait app")).prints(Siblings::PRINTS);
}

#[test]
fn cancel_ends_a_wait() {
    let world = with_pause("a b");
    let _first = start_paused(&world);
    let mut second = start_waiter(&world, "b");
    world.passes_in("b", "marshal cancel app");
    second.finish().says("cancelled");
    assert_eq!(compiles_of_own(&world), 1);
}
