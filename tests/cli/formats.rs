//! What an earlier release stored opens whole, and what a later one stored is refused.

use std::fs::File;
use std::os::fd::AsRawFd;

use nix::libc;

use crate::support::*;

const CONFIG: &str = "resources.r.capacity = 2\nresources.api.windows = [{ limit = 10, every = '36500d' }]";

fn stored(version: u32) -> World {
    let world = World::with(CONFIG);
    let fixture = repository().join(format!("tests/fixtures/state-{version}"));
    world.command("cp").arg("-R").arg(fixture).arg("../state").finish().passes();
    world
}

/// Stands in for the processes that owned the tickets and the loan.
fn revive(world: &World) -> Vec<File> {
    let owners =
        |folder| world.files(folder).into_iter().map(|path| File::options().write(true).open(path).unwrap());
    let tickets =
        owners("../state/held").chain(owners("../state/tickets")).inspect(|file| file.lock().unwrap());
    let whole = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    // SAFETY: the descriptor is open, and the call takes a pointer to one `flock`.
    let lock = |file: &File| unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const whole) };
    let loans = owners("../state/cpus").inspect(|file| assert_eq!(lock(file), 0));
    tickets.chain(loans).collect()
}

#[test]
fn jobs_and_history_of_version_1_open() {
    let world = stored(1);
    let jobs = world.json("jobs");
    assert_eq!(each(&jobs, "label"), json!(["waiter", "holder", "refused", "finished"]));
    assert_eq!(each(&jobs, "state"), json!(["dead", "dead", "completed", "completed"]));
    assert_eq!(jobs[2]["blocked"]["reason"], "maintenance");
    world.run(&format!("wait {}", jobs[3]["id"])).exits(3);
    world.run(&format!("logs {}", jobs[3]["id"])).passes().prints("output\n");

    let runs = &world.json("history")["runs"];
    assert_eq!(each(runs, "outcome"), json!([null, "not-admitted", "exited"]));
    assert_eq!(runs[2]["budgets"][0]["actual"], 1.5);
}

#[test]
fn the_ledger_and_gates_of_version_1_still_bind() {
    let world = stored(1);
    assert_eq!(world.refusal("--resource closed")["reason"], "maintenance");
    // The finished job cost 1.5, and the dead holder reported 3 against its estimate of 2.
    assert_eq!(world.resource("api")["windows"][0]["spent"], 4.5);
    world.admits("--resource r=2 --resource api=5.5");
    assert_eq!(world.refusal("--resource api=0.1")["kind"], "budget-exhausted");
}

#[test]
fn live_tickets_and_loans_of_version_1_share_the_queue() {
    let world = stored(1);
    let _owners = revive(&world);
    assert_eq!(each(&world.refusal("--resource r=2")["holders"], "label"), json!(["holder"]));
    assert_eq!(each(&world.resource("r")["waiters"], "label"), json!(["waiter"]));
    assert_eq!(each(&world.json("status")["cpus"]["loans"], "label"), json!(["holder"]));
}

#[test]
fn a_newer_version_is_refused_and_left_as_it_is() {
    let world = stored(1);
    let _owners = revive(&world);
    let job = world.json("jobs")[3]["dir"].as_str().unwrap().to_owned();
    let only = |folder| world.files(folder).remove(0);
    for (file, line, code) in [
        (world.path("../state/ledger.json"), "spend api 1", 1),
        (only("../state/gates"), "open closed", 1),
        (world.path(&job).join("status.json"), &format!("wait {job}"), 1),
        (only("../state/history"), "history", 0),
        // Last, since a run prunes the fixture's jobs once they are 30 days old.
        (only("../state/held"), "run --resource r -- true", 1),
    ] {
        let before = world.read(&file);
        let newer = before.replace("\"version\":1", "\"version\":2");
        world.write(&file, &newer);
        world.run(line).exits(code).says("format version 2").says("upgrade cargo marshal");
        assert_eq!(world.read(&file), newer);
        world.write(&file, before);
    }
}
