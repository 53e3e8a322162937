//! `run --durable` lets a caller that was killed try again.

use nix::sys::signal::Signal;

use crate::support::*;

const WORK: &str = "run --durable --resource r -- sh -c 'hold work; echo result; exit 3'";

#[test]
fn a_retry_joins_the_queued_job_and_keeps_its_place() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let first = world.start(WORK);
    world.until_waiting("r", 1);
    first.signal_group(Signal::SIGKILL);
    world.run(&WORK.replace("--durable", "--durable --no-wait")).exits(4);
    let mut later = world.waiter("later", "--resource r");

    let mut retry =
        world.marshal(WORK).envs([("SHLVL", "9"), ("OLDPWD", "/"), ("MARSHAL_NOTE", "x")]).start();
    retry.until_it_says("Following");
    world.release("later work a");
    retry.finish().exits(3).prints("result\n");
    later.finish().passes();
    assert_eq!(world.order(), "a work later");
}

#[test]
fn a_retry_after_the_start_exits_5_and_names_the_wait_command() {
    let world = World::new();
    let mut first = world.start(WORK);
    world.began("work");
    first.signal(Signal::SIGTERM);
    first.finish();

    let id = world.json("jobs")[0]["id"].as_str().unwrap().to_owned();
    world.run(WORK).exits(5).says(&format!("cargo marshal wait {id}"));
    world.release("work");
    world.run(&format!("wait {id}")).exits(3);
    assert_eq!(world.order(), "work");
}

#[test]
fn racing_retries_make_one_job_and_another_environment_makes_its_own() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let mut clients: Vec<Process> = (0..6).map(|_| world.start(WORK)).collect();
    clients.push(world.marshal(WORK).env("RUSTFLAGS", "-g").start());
    for client in &clients {
        client.until_it_says("Following");
    }
    world.release("work a");
    for client in &mut clients {
        client.finish().exits(3);
    }
    assert_eq!(world.order(), "a work work");
}
