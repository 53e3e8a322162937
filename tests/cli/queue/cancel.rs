//! `cancel` ends someone else's run.

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn a_cancelled_job_is_143_even_if_its_command_exits_0() {
    let world = World::new();
    let running = world.detach(r#"--resource r -- sh -c 'trap "exit 0" TERM; hold a & wait'"#);
    let command = world.began("a");
    let queued = world.detach("--resource r -- touch ran");
    for id in [queued, running] {
        world.run(&format!("cancel {}", &id[..13])).passes().says("Cancelled");
        assert_eq!(
            world.run(&format!("wait {id} --timeout 0 --json")).exits(143).json()["outcome"],
            "cancelled"
        );
        world.run(&format!("cancel {id}")).passes().says("already ended");
    }
    assert!(!is_alive(command) && !world.has("ran"));
    world.has_no_tickets();
}

#[test]
fn any_holder_or_waiter_in_status_can_be_cancelled() {
    let world = World::new();
    let holder = world.holder("a", "--resource r");
    let waiter = world.waiter("b", "--resource r");
    for (list, mut run) in [("waiters", waiter), ("holders", holder)] {
        world.run(&format!("cancel {}", world.resource("r")[list][0]["id"])).passes();
        run.finish().exits(143).says("was cancelled");
    }
    assert_eq!(world.order(), "a");
    world.has_no_tickets();
}

#[test]
fn a_suspended_waiter_or_holder_can_be_cancelled() {
    let world = World::new();
    let mut holder = world.holder("a", "--resource r");
    let mut waiter = world.waiter("b", "--resource r");
    world.suspend(&holder);
    world.suspend(&waiter);

    for list in ["waiters", "holders"] {
        world.run(&format!("cancel {}", world.resource("r")[list][0]["id"])).passes();
    }
    holder.finish().exits(143);
    waiter.signal(Signal::SIGCONT);
    waiter.finish().exits(143);
    assert_eq!(world.order(), "a");
}

#[test]
fn the_command_of_a_dead_job_can_be_cancelled() {
    let world = World::new();
    let id = world.detach("--resource r -- hold a");
    let command = world.began("a");
    signal(world.job(&id)["pid"].as_i64().unwrap() as i32, Signal::SIGKILL);
    world.run(&format!("wait {id}")).exits(4);
    world.run(&format!("cancel {id}")).passes();
    assert!(!is_alive(command));
    world.admits("--resource r");
}

#[test]
fn cancelling_a_run_just_as_it_ends_is_no_error() {
    let world = World::new();
    for round in 0..15 {
        let name = format!("a{round}");
        let mut run = world.holder(&name, "--resource r");
        let cancel = format!("cancel {}", world.resource("r")["holders"][0]["id"]);
        signal(world.began(&name), Signal::SIGKILL);
        world.run(&cancel).passes();
        run.finish();
        world.run(&cancel).passes().says("already ended");
    }
}
