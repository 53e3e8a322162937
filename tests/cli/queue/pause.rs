//! `pause` stops a run's commands, and `resume` continues them.

use nix::sys::signal::Signal;

use crate::support::*;

fn is_stopped(pid: i32) -> bool {
    state(pid) == Some(b'T')
}

/// Returns the id of the first holder or waiter of `r`.
fn first(world: &World, list: &str) -> String {
    world.resource("r")[list][0]["id"].as_str().unwrap().to_owned()
}

#[test]
fn a_paused_run_stops_its_whole_tree_and_keeps_its_resource() {
    let world = World::with(
        "resources.r.capacity = 1\nsteps.work = { shell = 'hold a & hold b; wait', needs = 'r' }",
    );
    let mut run = world.start("run work");
    let commands = ["a", "b"].map(|name| world.began(name));
    world.run("pause work").passes().says("Paused");
    assert!(commands.into_iter().all(is_stopped) && !is_stopped(run.pid()));
    run.until_it_says(&format!("Paused until `cargo marshal resume {}`", &first(&world, "holders")[..8]));
    let holder = &world.resource("r")["holders"][0];
    assert_eq!((&holder["paused"], &holder["state"]), (&json!(true), &json!("suspended")));
    world.run("status").shows(" paused ");
    assert_eq!(world.refusal("--resource r")["kind"], "no-capacity");
    world.run("run --no-wait --resource r -- true").exits(4).says("(paused until `cargo marshal resume ");
    world.run("why --resource r").exits(4).shows("(paused until `cargo marshal resume ");
    world.run("pause work").passes().says("already paused");

    world.release("a b");
    world.run("resume work").passes().says("Resumed");
    assert_eq!(run.finish().passes().says("Resumed").stderr.matches("Paused").count(), 1);
    assert!(world.json("history")["runs"][2]["paused_ms"].as_u64() > Some(0));
    world.run("resume work").exits(1).says("has already ended");
    world.has_no_tickets();
}

#[test]
fn a_pause_is_not_charged_toward_max_run() {
    let world = World::new();
    let mut run = world.holder("a", "--resource r --max-run 6s");
    let id = first(&world, "holders");
    world.run(&format!("pause {id}")).passes();
    world.run("run --resource clock --max-run 7s -- hold clock").exits(124);
    world.run(&format!("resume {id}")).passes();
    world.release("a");
    run.finish().passes();
    let record = &world.json("history --resource r")["runs"][0];
    assert!(record["paused_ms"].as_u64() >= Some(7000) && record["ran_ms"].as_u64() < Some(6000), "{record}");
}

#[test]
fn a_paused_waiter_lets_others_pass_and_keeps_its_place() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let _waiters = ["b", "c", "d"].map(|name| world.waiter(name, "--resource r"));
    let id = first(&world, "waiters");
    world.run(&format!("pause {id}")).passes();
    assert_eq!(each(&world.resource("r")["waiters"], "paused"), json!([true, false, false]));
    world.release("a");
    world.began("c");
    world.run(&format!("resume {id}")).passes();
    until("it waits again", || world.resource("r")["waiters"][0]["suspended"] == false);
    world.release("c b");
    world.began("d");
    assert_eq!(world.order(), "a c b d");
}

#[test]
fn a_paused_job_says_so_and_can_be_cancelled() {
    let world = World::new();
    let id = world.detach("--resource r -- hold a");
    let command = world.began("a");
    let follower = world.start(&format!("wait {id}"));
    world.run(&format!("pause {id}")).passes();
    follower.until_it_says("Paused until");
    assert_eq!((&world.job(&id)["state"], &world.job(&id)["paused"]), (&json!("running"), &json!(true)));
    world.run("jobs").shows("paused");
    world.run(&format!("cancel {id}")).passes();
    assert_eq!((&world.job(&id)["outcome"], &world.job(&id)["paused"]), (&json!("cancelled"), &json!(false)));
    assert!(!is_alive(command));
}

#[test]
fn a_signal_ends_a_paused_run_and_its_clean_up_runs() {
    let world =
        World::with("[steps]\nwork = { run = 'hold a', finally = 'tidy' }\ntidy.run = 'touch tidied'");
    let mut run = world.start("run work");
    world.began("a");
    world.run("pause work").passes();
    run.signal(Signal::SIGTERM);
    run.finish().dies_by(Signal::SIGTERM);
    assert!(world.has("tidied"));
}

#[test]
fn a_pause_ends_when_its_marshal_is_killed() {
    let world = World::new();
    // In a session of its own, the command gets no signal from the kernel when its process group is orphaned.
    let id = world.detach("--resource r -- hold a");
    let command = world.began("a");
    world.run(&format!("pause {id}")).passes();
    signal(world.job(&id)["pid"].as_i64().unwrap() as i32, Signal::SIGKILL);
    until("the command goes on", || !is_stopped(command));
    assert!(is_alive(command));
    world.release("a");
    world.run("run --resource r -- true").passes();
}

#[test]
fn a_nested_run_is_paused_with_the_run_around_it() {
    let world = World::with("steps.outer.run = 'marshal run --resource r -- hold a'");
    let mut run = world.start("run outer");
    let command = world.began("a");
    world.run("pause outer").passes();
    assert!(is_stopped(command) && world.resource("r")["holders"][0]["paused"] == true);
    for verb in ["resume", "cancel"] {
        world.run(&format!("{verb} {}", first(&world, "holders"))).exits(1).says("which is paused");
    }
    world.run("run --resource clock --max-run 2s -- hold clock").exits(124);
    world.run("resume outer").passes();
    world.release("a");
    run.finish().passes();
    assert!(world.json("history --resource r")["runs"][0]["paused_ms"].as_u64() >= Some(1500));
}

#[test]
fn a_tree_is_never_stopped_while_it_holds_the_queues_lock() {
    // The loop has the lock for a large part of its time.
    let world =
        World::with("steps.busy.shell = 'hold a & while [ ! -e a.go ]; do marshal status >/dev/null; done'");
    let mut run = world.start("run busy");
    world.began("a");
    for _ in 0..25 {
        world.run("pause busy").passes();
        world.admits("--resource r");
        world.run("resume busy").passes();
    }
    world.release("a");
    run.finish().passes();
}

#[test]
fn a_run_cannot_pause_itself_and_a_suspended_one_is_not_paused_later() {
    let world = World::with("steps.work.run = 'marshal pause work'");
    world.run("run work").exits(1).says("would be paused with it");

    let mut run = world.holder("a", "--resource r");
    world.suspend(&run);
    world.run(&format!("pause {}", first(&world, "holders"))).exits(1).says("does not answer");
    run.signal_group(Signal::SIGCONT);
    world.release("a");
    run.finish().passes().never_mentions("Paused");
}

#[test]
fn the_pause_of_a_waiter_is_not_blamed_on_its_resource() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let mut waiter = world.waiter("b", "--resource r");
    let id = first(&world, "waiters");
    world.run(&format!("pause {id}")).passes();
    world.release("a b");
    world.run("run --resource clock --max-run 1s -- hold clock").exits(124);
    world.run(&format!("resume {id}")).passes();
    waiter.finish().passes();
    let record = &world.json("history --resource r")["runs"][0];
    let [waited, for_r] =
        [&record["waited_ms"], &record["waited_for_ms"]["r"]].map(|time| time.as_u64().unwrap());
    assert!(waited - for_r >= 1000, "{record}");
}

#[test]
fn the_shell_that_started_a_run_notices_no_pause() {
    let world = World::with("steps.work.run = 'hold a'");
    let terminal = Terminal::open(&world, 80, "bash --norc");
    terminal.press("marshal run work; echo status=$?\n");
    let command = world.began("a");
    world.run("pause work").passes();
    let rows = terminal.shows("Paused until").concat();
    assert!(!rows.contains("Stopped") && !rows.contains("Running work"), "{rows}");
    world.run("resume work").passes();
    terminal.shows("Running work");

    world.run("pause work").passes();
    terminal.press("\x1a");
    terminal.shows("Stopped");
    terminal.press("fg; echo ended=$?\n");
    until("it says again that it is paused", || {
        terminal.rows().concat().matches("Paused until").count() == 3
    });
    assert!(is_stopped(command));
    terminal.press("\x03");
    until("Ctrl-C ends the command", || !is_alive(command));
}

#[test]
fn the_shell_that_started_a_shims_cargo_run_notices_no_pause() {
    let world = World::new();
    world.package("", r#"fn main() { println!("it ran") }"#);
    world.write(
        "build.rs",
        r#"fn main() { std::process::Command::new("hold").arg("script").status().unwrap(); }"#,
    );
    world.install_shim();
    let terminal = Terminal::open(&world, 80, "bash --norc");
    terminal.press(". ../profile; cargo run; echo status=$?\n");
    let script = world.began("script");
    let id = world.resource("build")["holders"][0]["id"].clone();
    world.run(&format!("pause {id}")).passes();
    assert!(is_stopped(script));
    world.release("script");
    world.run(&format!("resume {id}")).passes();
    let rows = terminal.shows("status=0").concat();
    assert!(rows.contains("it ran") && !rows.contains("Stopped"), "{rows}");
}
