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

#[test]
fn cancel_all_ends_this_checkouts_runs_and_starts_none_of_its_waiters() {
    let world = World::with(
        "resources.r.capacity = 2\n[steps]\nwork = { run = 'hold a', needs = 'r', finally = 'tidy' }\ntidy.run = 'touch tidied'",
    );
    world.worktrees(&["../other"]);
    let mut runs = vec![world.start("run work")];
    world.began("a");
    let job = world.detach("--resource r -- hold b");
    world.began("b");
    runs.extend(["c", "d", "e", "f"].map(|name| world.waiter(name, "--resource r")));
    let queued_job = world.detach("--resource r -- hold g");
    let mut stranger =
        world.marshal("run --resource r -- hold h").current_dir(world.path("../other")).start();
    stranger.until_it_says("in line");

    assert_eq!(world.run("cancel --all").passes().stderr.matches("Cancelled").count(), 7);
    for run in &mut runs {
        run.finish().exits(143);
    }
    assert!(
        [job, queued_job].iter().all(|id| world.job(id)["outcome"] == "cancelled") && world.has("tidied")
    );
    world.release("h");
    stranger.finish().passes();
    assert_eq!(world.order(), "a b h");
    assert_eq!(each(&world.json("history")["runs"], "granted").to_string().matches("true").count(), 4);
    world.run("cancel --all").passes().says("this worktree has no runs");
}

#[test]
fn cancel_all_spares_the_run_that_it_is_part_of() {
    let world = World::new();
    let mut other = world.holder("a", "--resource r");
    world.run("run --resource own -- marshal cancel --all").passes();
    other.finish().exits(143);
}
