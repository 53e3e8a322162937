//! Marshal inside the sandboxes of coding agents, which give each command its own PID namespace.

use std::process::Command;

use crate::support::*;

/// The `unshare` flag for each kind of sandbox. Codex mounts a new `/proc`, and Claude Code keeps the outer one.
const KINDS: [&str; 2] = ["--mount-proc", "--mount"];

fn sandboxed(world: &World, kind: &str, script: &str) -> Command {
    let mut command = world.command("unshare");
    command.args([
        "--map-root-user",
        "--pid",
        "--kill-child",
        kind,
        "sh",
        "-c",
        &format!("{script}; exit $?"),
    ]);
    command
}

#[test]
fn a_job_that_would_die_with_the_sandbox_says_so_at_once() {
    let world = World::new();
    for kind in KINDS {
        for flag in ["--detach", "--durable"] {
            let line = format!("marshal -q run {flag} --resource r -- true");
            sandboxed(&world, kind, &line).finish().passes().says("the job will die");
        }
        let share = "marshal run --share --resource r -- echo fine";
        sandboxed(&world, kind, share).finish().passes().prints("fine\n").never_mentions("warning");
    }
    world.run("run --detach --resource r -- true").passes().never_mentions("sandbox");
}

#[test]
fn a_sandboxed_run_is_measured_named_by_its_id_and_ended_with_its_whole_tree() {
    for kind in KINDS {
        let world = World::new();
        let tree = "sh -c '(trap \"touch ended; exit\" TERM; spin a & wait) & wait'";
        let mut run =
            sandboxed(&world, kind, &format!("marshal run --resource r -- {tree}; hold after")).start();
        world.began("a");
        until("it is seen to be busy", || world.resource("r")["holders"][0]["state"] == "busy");
        let id = world.resource("r")["holders"][0]["id"].as_str().unwrap()[..8].to_owned();
        world.run("status").passes().never_mentions("pid ");
        world.run("run --no-wait --resource r -- true").exits(4).says(&format!("(run {id}, "));
        world.run(&format!("cancel {id}")).passes();
        world.began("after");
        assert!(world.has("ended"), "{kind}");
        world.release("after");
        run.finish().passes();
    }
}

#[test]
fn doctor_and_the_shim_say_when_a_sandbox_cannot_reach_the_queue() {
    let world = World::new();
    world.admits("--resource r");
    world.program("cargo", "echo built");
    world.install_shim();
    let read_only = |line| {
        let script = format!("mount --bind -o ro ../state ../state && . ../profile && {line}");
        sandboxed(&world, KINDS[0], &script).finish()
    };
    read_only("marshal doctor")
        .exits(1)
        .shows("a sandbox that cannot reach the queue")
        .shows("cargo marshal setup");
    read_only("cargo build")
        .passes()
        .prints("built\n")
        .says("without waiting its turn")
        .says("cargo marshal setup");
    sandboxed(&world, KINDS[0], "marshal doctor").finish().passes().shows("a job dies with its command here");
}

#[test]
fn a_wsl_distribution_without_systemd_is_no_sandbox() {
    // As in WSL2, the first process of the namespace is called `/init`, and leads no session.
    let world = World::new();
    let under = |first_program: &str, line: &str| {
        let script =
            format!("exec bash -c 'exec -a {first_program} bash -c \"setsid -w marshal {line}; exit\"'");
        sandboxed(&world, KINDS[0], &script).finish().passes()
    };
    under("/init", "run --detach --resource r -- true").never_mentions("sandbox");
    under("/init", "doctor").never_mentions("a job dies");
    under("/jail", "run --detach --resource r -- true").says("the job will die");
}
