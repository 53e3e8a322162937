//! Marshal copes with a state folder that something else has changed or locked.

use std::fs::{self, File};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sys::signal::Signal;

use crate::support::*;

#[cfg(target_os = "linux")]
#[test]
fn files_that_root_creates_in_a_users_folder_belong_to_that_user() {
    let world = World::with(
        "resources.api.windows = [{ limit = 9, every = '1d' }]\nresources.repo = { exclusive = true, scope = 'repo' }\n\
         steps.s = { run = 'true', needs = ['api', 'repo'], jobserver = true }",
    );
    world.worktrees(&[]);
    world.program(
        "scene",
        r#"set -e
        mkdir ../state && chown 4321:4321 ../state
        marshal run s && marshal run --durable s && marshal close gated && marshal spend api 1
        marshal run --resource r -- find ../state -name '*.*' -user 4321 -path '*/held/*' > own
        find ../state ! -user 4321"#,
    );
    let as_root = if nix::unistd::geteuid().is_root() { "scene" } else { "fakeroot scene" };
    world.sh(as_root).finish().passes().prints("");
    assert_eq!(world.read("own").lines().count(), 1);
}

#[test]
fn a_holder_whose_ticket_is_deleted_puts_it_back_and_warns() {
    for deleted in ["../state", "../state/held"] {
        let world = World::new();
        let mut holder = world.holder("a", "--resource r");
        world.suspend(&holder);
        fs::remove_dir_all(world.path(deleted)).unwrap();
        holder.signal_group(Signal::SIGCONT);
        holder.until_it_says("something deleted the queue's record of `a`");
        assert_eq!(each(&world.refusal("--resource r")["holders"], "label"), json!(["a"]));

        world.run(&format!("cancel {}", world.resource("r")["holders"][0]["id"])).passes();
        holder.finish().exits(143);
        world.has_no_tickets();
    }
}

#[test]
fn a_running_job_with_an_emptied_record_can_be_read_and_cancelled_and_is_not_started_again() {
    const WORK: &str = "run --durable --resource r --capacity 2 -- sh -c 'echo begun; hold a'";

    for record in ["status.json", "job.json"] {
        let world = World::new();
        let _first = world.start(WORK);
        let command = world.began("a");
        let id = world.json("jobs")[0]["id"].as_str().unwrap().to_owned();
        until("it is known to run", || world.job(&id)["state"] == "running");
        let empty = || world.write(format!("../state/jobs/{id}/{record}"), "");

        empty();
        assert!(!world.run(WORK).says(&id).status.success());
        empty();
        until("the log is read", || world.run(&format!("logs {id}")).passes().stdout == "begun\n");
        empty();
        world.run(&format!("cancel {id}")).passes().says("Cancelled");
        assert!(!is_alive(command));
        assert_eq!(world.order(), "a");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_entry_that_cannot_be_used_is_named_with_its_fix() {
    for (entry, harm, fix) in [
        ("lock", "chmod 400", "chmod u+rw"),
        ("held", "chmod 500", "chmod u+rwx"),
        ("commands", "chmod 500", "chmod u+rwx"),
        ("lock", "rm $0 && mkdir", "move it away"),
        ("ledger.json", "rm $0 && mkdir", "move it away"),
        ("commands", "rmdir $0 && touch", "move it away"),
    ] {
        let world = World::with("resources.api.windows = [{ limit = 9, every = '1d' }]");
        world.admits("--resource api");
        let path = world.path("../state").join(entry);
        world.sh(&format!("{harm} $0")).arg(&path).finish().passes();

        // In a user namespace of its own, root too must heed a file's mode.
        let unprivileged = |line| world.sh(&format!("unshare --user marshal {line}")).finish().exits(1);
        let named = format!("`{}`", path.display());
        unprivileged("doctor").shows(&named).shows(fix);
        unprivileged("run --resource api --resource r -- touch ran").says(&named).says(fix);
        assert!(!world.has("ran"));
    }
}

#[test]
fn a_lock_that_never_comes_free_is_no_closed_gate_and_close_waits_for_it() {
    let world = World::new();
    world.admits("--resource r");
    let lock = File::open(world.path("../state/lock")).unwrap();
    lock.lock().unwrap();
    // Marshal takes this record lock too, so that others can learn its pid.
    let whole_file = libc::flock { l_type: libc::F_RDLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    let is_named = fcntl(&lock, FcntlArg::F_SETLK(&whole_file)).is_ok();
    let mut close = world.start("close r");

    let done = world.run("run --timeout 1s --json --resource r -- true").exits(4);
    let refusal = done.says("has the queue's lock").never_mentions("closed").json();
    assert_eq!(refusal["lock_held_by"], if is_named { std::process::id() } else { 0 });
    // Whoever has the lock may be admitting a run, so the gate is not yet shut.
    assert!(close.is_running() && world.files("../state/gates").is_empty());
    lock.unlock().unwrap();
    close.finish().passes();
    assert_eq!(world.refusal("--resource r")["kind"], "not-ready");
}

#[test]
fn a_signal_is_handled_between_the_steps_that_wait_for_the_lock() {
    let names: Vec<String> = (0..8).map(|index| format!("s{index}")).collect();
    let step = |name| format!("steps.{name} = {{ run = 'true', needs = ['r'] }}\n");
    let steps: String = names.iter().map(step).collect();
    let world = World::with(&format!(
        "resources.r.capacity = 8\nsteps.first.run = 'hold a'\n{steps}steps.all.after = {names:?}"
    ));
    let mut run = world.start("run first all");
    world.began("a");
    let lock = File::open(world.path("../state/lock")).unwrap();
    lock.lock().unwrap();
    world.release("a");
    until("the first step is over", || world.files("../state/held").is_empty());

    run.signal(Signal::SIGTERM);
    lock.unlock().unwrap();
    run.finish().dies_by(Signal::SIGTERM);
    let runs = world.json("history")["runs"].take();
    let granted = runs.as_array().unwrap().iter().filter(|run| run["granted"] == true).count();
    // Only the first step, and the one that was waiting for the lock just then, may have been granted.
    assert!(granted <= 2, "{runs:#}");
}

#[test]
fn doctor_checks_every_folder_that_the_state_page_lists() {
    let page = std::fs::read_to_string(repository().join("docs/internals/formats.md")).unwrap();
    let rows = page.split("### Outside").next().unwrap().lines();
    let paths = rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let folders: std::collections::BTreeSet<&str> =
        paths.filter_map(|path| Some(path.split_once('/')?.0)).collect();
    assert!(folders.contains("warm"));

    for folder in folders {
        let world = World::new();
        world.write("../state/lock", "");
        world.write(format!("../state/{folder}"), "");
        let path = world.path("../state").join(folder);
        world.run("doctor").exits(1).shows(&format!("`{}`: it is a file", path.display()));
    }
}
