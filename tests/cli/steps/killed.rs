//! The clean-up steps of a run whose marshal is killed with SIGKILL.

use nix::sys::signal::Signal;

use crate::support::*;

const CONFIG: &str = "
resources.r.capacity = 2
[steps]
work = { run = 'hold work', needs = ['r'], finally = ['tidy', 'last'] }
tidy = { shell = 'echo $DB > slot; hold tidy', env.DB.expand = 'db${MARSHAL_SLOT_R}', needs = ['r'] }
last.run = 'hold last'
up.run = 'true'
group = { sequence = ['up', 'work'], finally = ['down'] }
down.run = 'hold down'
";

fn until_order_is(world: &World, order: &str) {
    until(order, || world.order() == order);
}

#[test]
fn the_clean_up_runs_once_the_command_has_ended_and_inside_its_slot() {
    for kills_the_command in [false, true] {
        let world = World::with(CONFIG);
        let _first = world.holder("first", "--resource r");
        let mut run = world.start("run work");
        world.began("work");
        let mut next = world.waiter("next", "--resource r");
        if kills_the_command {
            run.signal_group(Signal::SIGKILL);
        } else {
            run.signal(Signal::SIGKILL);
        }
        run.finish();
        if !kills_the_command {
            world.refusal("--resource r");
            assert_eq!(world.order(), "first work");
            world.release("work");
        }
        world.began("tidy");
        assert_eq!(world.read("slot"), "db1\n");
        world.release("tidy last next");
        next.finish().passes();
        assert_eq!(world.order(), "first work tidy last next");
    }
}

#[test]
fn an_inner_clean_up_comes_before_that_of_its_group() {
    let world = World::with(CONFIG);
    let run = world.start("run group");
    world.began("work");
    world.release("tidy last down");
    run.signal_group(Signal::SIGKILL);
    until_order_is(&world, "work tidy last down");
}

#[test]
fn a_clean_up_step_runs_again_only_if_it_was_killed_too() {
    let world = World::with(CONFIG);
    world.release("work tidy");
    let run = world.start("run work");
    world.began("last");
    run.signal_group(Signal::SIGKILL);
    until_order_is(&world, "work tidy last last");
}

#[test]
fn the_clean_up_of_a_dead_job_runs_and_that_of_a_finished_run_is_not_repeated() {
    let world = World::with(CONFIG);
    let id = world.detach("work");
    world.began("work");
    signal(world.job(&id)["pid"].as_i64().unwrap() as i32, Signal::SIGKILL);
    world.release("work tidy last");
    until_order_is(&world, "work tidy last");

    world.run("run work").passes();
    world.run("run --resource r=all -- true").passes();
    assert_eq!(world.order(), "work tidy last work tidy last");
}

#[test]
fn a_clean_up_outlives_the_reader_of_marshals_output() {
    let world = World::with(
        "steps.work = { run = 'hold work', finally = 'tidy' }\nsteps.tidy.shell = 'seq 100000; seq 100000 >&2; touch tidied'",
    );
    let run = world.sh("marshal run work 2>&1 | cat").start();
    world.began("work");
    run.signal_group(Signal::SIGKILL);
    until("the clean-up has finished", || world.has("tidied"));
}
