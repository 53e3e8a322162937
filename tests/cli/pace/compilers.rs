//! Pacing decides which of real cargo's compilers may run.

use nix::sys::signal::Signal;

use crate::support::*;

/// The user's own compiler wrapper. It names the Nth compiler of run `a` as `a-N`, and runs `$WORK` until that is released.
pub const COMPILE: &str = r#"
if [ -n "$CARGO_CRATE_NAME" ]; then
    n=0
    while ! mkdir "$PROJECT/$RUN-$n.taken" 2>/dev/null; do n=$((n + 1)); done
    ${WORK:-spin} "$RUN-$n"
fi
exec "$@"
"#;

/// Creates a project with one lane and the steps `a` and `b`, each of which checks three crates, two at a time.
fn two_builds() -> World {
    let step = |name| {
        format!(
            "steps.{name} = {{ cargo = 'check -j2', cwd = '{name}', needs = ['build'], env.RUN = '{name}' }}\n"
        )
    };
    let steps = ["a", "b"].map(step).concat();
    let world = World::with(&format!("cpus = 1\nresources.build.capacity = 'auto'\n{steps}"));
    world.program("compile", COMPILE);
    world.write(".cargo/config.toml", "build.rustc-wrapper = 'compile'");
    for name in ["a", "b"] {
        world.workspace(name, 3);
    }
    world
}

pub fn holder(world: &World, label: &str) -> Value {
    let holders = world.resource("build")["holders"].as_array().unwrap().clone();
    holders.into_iter().find(|holder| holder["label"] == label).unwrap_or_default()
}

/// Starts the runs `a` and `b`, and returns once `a` has the lane and both have compilers waiting.
///
/// A compiler that spins makes its run's estimate grow without end, so only a high priority keeps `a` first.
fn start_competing_runs(world: &World, start_b: impl FnOnce() -> Process) -> [Process; 2] {
    let a = world.start("run a --priority 100");
    world.began("a-0");
    let b = start_b();
    until("b yields", || world.json("status")["compilers"] == json!({ "running": 1, "waiting": 3 }));
    [a, b]
}

fn release_all(world: &World) {
    world.release("a-0 a-1 a-2 b-0 b-1 b-2");
}

#[test]
fn a_paused_build_gives_its_cpu_to_the_next() {
    let world = two_builds();
    let [mut a, mut b] = start_competing_runs(&world, || world.start("run b"));
    world.run("pause a").passes();
    world.began("b-0");
    assert_eq!(state(world.began("a-0")), Some(b'T'));
    world.run("resume a").passes();
    release_all(&world);
    a.finish().passes();
    b.finish().passes();
}

#[test]
fn the_compilers_of_an_orphan_go_last() {
    let world = two_builds();
    let mut caller = world.sh("marshal run a --priority 100; true").start();
    world.began("a-0");
    let mut b = world.start("run b");
    b.until_it_says("its compilers wait for a CPU behind `a`");
    caller.signal(Signal::SIGKILL);
    caller.finish();
    // The first build in the order always gets a compiler, so this one starts beside the one that was there.
    world.began("b-0");
    assert_eq!((world.order().as_str(), &holder(&world, "a")["orphaned"]), ("a-0 b-0", &json!(true)));
    release_all(&world);
    b.finish().passes();
}

#[test]
fn the_first_run_gets_the_lane_and_the_other_says_whom_it_yields_to() {
    let world = two_builds();
    let [mut a, mut b] = start_competing_runs(&world, || world.start("run b"));
    b.until_it_says("its compilers wait for a CPU behind `a`");
    assert_eq!(each(&holder(&world, "b")["blocked"]["holders"], "label"), json!(["a"]));
    assert_eq!(holder(&world, "b")["state"], "yielding");
    world.run("status").passes().shows("2 runs: 1 compiling, 1 waiting for a CPU");

    world.release("a-0");
    world.began("a-1");
    assert_eq!(world.order(), "a-0 a-1");
    release_all(&world);
    a.finish().passes();
    b.finish().passes();

    let runs = world.json("history")["runs"].as_array().unwrap().clone();
    let run = runs.iter().find(|run| run["label"] == "b").unwrap();
    let paced = run["paced_ms"].as_u64().unwrap();
    assert!(paced >= 1000 && run["waited_ms"].as_u64() >= Some(paced), "{run}");
    assert_eq!(
        (&run["waited_for_ms"]["build"], &run["blocked"]["kind"]),
        (&json!(paced), &json!("no-capacity"))
    );
}

#[test]
fn priority_and_bump_put_a_younger_runs_compilers_first() {
    for flags in ["--priority 200", ""] {
        let world = two_builds();
        let _a = world.start("run a --priority 100");
        world.began("a-0");
        let b = world.start(&format!("run b {flags}"));
        if flags.is_empty() {
            b.until_it_says("its compilers wait for a CPU behind `a`");
            world.run(&format!("bump {}", holder(&world, "b")["id"])).passes().says("Bumped");
        }
        world.began("b-0");
        world.release("a-0 b-0");
        world.began("b-1");
        assert_eq!(world.order(), "a-0 b-0 b-1");
    }
}

#[test]
fn agent_priority_lets_a_person_go_first() {
    let world = two_builds();
    world.write("../config/marshal/marshal.toml", "agent-priority = -100");
    let _person = world.start("run a");
    world.began("a-0");
    let mut agent = world.marshal("run b").env("CLAUDECODE", "1").start();
    agent.until_it_says("its compilers wait for a CPU behind `a`");
    release_all(&world);
    agent.finish().passes();
    let runs = world.json("history")["runs"].clone();
    let priority = |label| {
        runs.as_array().unwrap().iter().find(|run| run["label"] == label).unwrap()["rank"]["priority"].clone()
    };
    assert_eq!(["a", "b"].map(priority), [json!(0), json!(-100)]);

    world.write("marshal.toml", "agent-priority = -1");
    world.run("check").exits(1).says("a project's file cannot set `agent-priority`");
}

#[test]
fn time_spent_yielding_is_charged_to_no_max_run_around_it() {
    let world = two_builds();
    let [_a, mut b] = start_competing_runs(&world, || {
        world.start("run --resource outer --max-run 15s -- marshal run b --max-run 15s")
    });
    until("it is older than its limit", || {
        let since: jiff::Timestamp = holder(&world, "b")["since"].as_str().unwrap().parse().unwrap();
        jiff::Timestamp::now().duration_since(since).as_secs() > 15
    });
    release_all(&world);
    b.finish().passes();
}

#[test]
fn compilers_under_a_script_and_behind_the_shim_are_paced_too() {
    for line in
        ["marshal run --resource build -- sh -c 'cargo check -j2'", ". ../../profile && cargo check -j2"]
    {
        let world = two_builds();
        world.install_shim();
        let [_a, mut b] =
            start_competing_runs(&world, || world.sh(&format!("cd b && {line}")).env("RUN", "b").start());
        b.until_it_says("its compilers wait for a CPU behind `a`");
        release_all(&world);
        b.finish().passes();
    }
}

#[test]
fn a_bar_and_a_job_say_whom_a_build_yields_to() {
    let world = two_builds();
    let mut terminal = None;
    let _runs = start_competing_runs(&world, || {
        terminal = Some(Terminal::open(&world, 100, "marshal run b"));
        world.sh("true").start()
    });
    terminal.unwrap().shows("its compilers wait for a CPU behind `a`");

    let world = two_builds();
    let mut id = String::new();
    let [_a, mut waiting] = start_competing_runs(&world, || {
        id = world.detach("b");
        world.start(&format!("wait {id}"))
    });
    waiting.until_it_says("its compilers wait for a CPU behind `a`");
    assert_eq!(world.job(&id)["state"], "running");
    world.run(&format!("bump {id}")).passes();
    release_all(&world);
    waiting.finish().passes();
}

#[test]
fn the_lane_of_a_run_that_is_suspended_or_killed_goes_to_the_next() {
    for sent in [Signal::SIGSTOP, Signal::SIGKILL] {
        let world = two_builds();
        let [mut a, _b] = start_competing_runs(&world, || world.start("run b"));
        a.signal_group(sent);
        world.began("b-0");
        if sent == Signal::SIGSTOP {
            a.signal_group(Signal::SIGCONT);
            release_all(&world);
            a.finish().passes();
        }
    }
}

#[test]
fn a_compiler_that_sleeps_gives_up_its_lane() {
    let world = two_builds();
    let _run = world.marshal("run a").env("WORK", "rest").start();
    world.began("a-1");
    assert!(is_alive(world.began("a-0")));
}

#[test]
fn a_build_goes_on_unpaced_once_its_marshal_or_the_state_folder_is_gone() {
    let world = two_builds();
    let [_a, b] = start_competing_runs(&world, || world.start("run b"));
    b.signal(Signal::SIGKILL);
    world.began("b-1");
    world.release("b-0 b-1 b-2");
    until("cargo has ended", || holder(&world, "b").is_null());

    let world = two_builds();
    let [mut a, mut b] = start_competing_runs(&world, || world.start("run b"));
    // A running compiler may write to the folder during its removal, so the removal is retried.
    until("it is gone", || std::fs::remove_dir_all(world.path("../state")).is_ok());
    release_all(&world);
    a.finish().passes();
    b.finish().passes();
}

#[test]
fn cancel_ends_the_compilers_that_run_and_those_that_wait() {
    let world = two_builds();
    let [mut a, mut b] = start_competing_runs(&world, || world.start("run b"));
    for (label, run) in [("b", &mut b), ("a", &mut a)] {
        world.run(&format!("cancel {}", holder(&world, label)["id"])).passes();
        run.finish().exits(143);
    }
    assert!(!is_alive(world.began("a-0")));
    assert_eq!(world.json("status")["compilers"], json!({ "running": 0, "waiting": 0 }));
}
