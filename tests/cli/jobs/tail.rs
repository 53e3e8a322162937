//! `run --tail` prints only the end of a run's output.

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn only_the_last_lines_the_verdict_and_the_logs_path_are_printed() {
    let world = World::with("steps.test.shell = 'seq 1000 && echo failed >&2 && exit 3'");
    for flags in ["", "--share", "--durable"] {
        let done = world.run(&format!("run --tail 2 {flags} test")).exits(3).prints("1000\nfailed\n");
        let [verdict, log] = Vec::from_iter(done.stderr.lines()).try_into().unwrap();
        assert!(verdict.ends_with("(test): exit 3"), "{verdict}");
        assert_eq!(world.read(log.trim().strip_prefix("Log ").unwrap()).lines().count(), 1001);
    }
    world.run("run --tail 0 test").exits(3).prints("");
    world.run("run --tail 1 --detach test").exits(1);
}

#[test]
fn a_tail_run_says_why_it_waits_and_ends_with_its_caller() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let run = world.start("run --tail 5 --resource r -- hold b");
    run.until_it_says("1st in line");
    let mut sharer = world.start("run --share --resource r -- hold b");
    world.until_waiting("r", 2);
    world.release("a");
    let command = world.began("b");
    run.signal(Signal::SIGKILL);
    until("its command has ended", || !is_alive(command));
    world.release("b");
    sharer.finish().passes();
}

#[test]
fn inside_a_step_a_tail_run_borrows_as_any_run_does() {
    let world = World::new();
    world.run("run --resource r -- marshal run --tail 1 --resource r -- seq 9").passes().prints("9\n");
}

#[test]
fn waiting_input_reaches_the_command_or_the_run_is_refused() {
    let world = World::new();
    world.sh("seq 5 | marshal run --tail 1 --resource r -- cat").finish().passes().prints("5\n");
    world.write("input", "text");
    world.sh("marshal run --share --resource r -- cat < input").finish().passes().prints("text");
    let durable = world.sh("marshal run --durable --resource r -- touch ran < input").finish();
    durable.exits(1).says("would lose this input");
    assert!(!world.has("ran"));
}
