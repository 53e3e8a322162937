//! A plain `cargo build` goes through the shim.

use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::*;

fn project_with_shim() -> World {
    let world = World::with("resources.build.capacity = 1");
    world.package("", r#"fn main() { std::process::Command::new("hold").arg("app").status().unwrap(); }"#);
    world.install_shim();
    world
}

fn with_shim(world: &World, line: &str) -> Command {
    world.sh(&format!(". ../profile; {line}"))
}

#[test]
fn a_plain_build_is_queued_and_is_silent_when_it_need_not_wait() {
    let world = project_with_shim();
    let _holder = world.holder("a", "--resource build");
    let mut build = with_shim(&world, "cargo b").start();
    build.until_it_says("Waiting cargo b, 1st in line");
    assert!(!world.has("target"));
    world.release("a");
    build.finish().passes().says("Compiling app");

    assert_eq!(with_shim(&world, "cargo --quiet build").finish().passes().stderr, "");
    with_shim(&world, "cargo build --no-such-flag").finish().exits(1).says("--no-such-flag");
    assert_eq!(world.json("history")["runs"][1]["label"], "cargo --quiet build");
}

#[test]
fn everything_else_goes_straight_to_cargo() {
    let world = project_with_shim();
    let _holder = world.holder("a", "--resource build");
    for line in [
        "cargo --version",
        "cargo metadata --no-deps --format-version 1",
        "cargo build --help",
        "cargo clippy --version",
        "cargo marshal status",
        "MARSHAL_SHIM=off cargo check",
        "marshal run --resource other -- cargo check",
    ] {
        with_shim(&world, line).finish().passes().never_mentions("Waiting");
    }
}

#[test]
fn a_toolchain_and_the_other_compiling_commands_are_queued() {
    let world = project_with_shim();
    world.program("cargo", "echo \"$@\" ${MARSHAL_TICKETS:+queued}");
    for args in ["+nightly t", "--color never clippy", "d", "bench", "install x --version 1", "nextest run"] {
        with_shim(&world, &format!("cargo {args}")).finish().passes().prints(&format!("{args} queued\n"));
    }
}

#[test]
fn cargo_run_holds_its_slot_only_while_it_compiles() {
    let world = project_with_shim();
    let mut run = with_shim(&world, "cargo run").start();
    world.began("app");
    world.run("run --resource build -- true").passes();
    assert_eq!(world.json("status")["cpus"]["loans"], json!([]));
    world.release("app");
    run.finish().passes();
}

#[test]
fn the_program_of_cargo_run_has_the_pid_that_it_has_without_the_shim() {
    let world = project_with_shim();
    let children = r#"std::process::Command::new("ps").args(["-A", "-o", "ppid=,comm="]).status().unwrap()"#;
    world.package(
        "",
        &format!(
            r#"fn main() {{ println!("pid {{}}.", std::process::id()); {children}; std::process::exit(7) }}"#
        ),
    );
    let _holder = world.holder("a", "--resource build");
    let mut run = with_shim(&world, "exec cargo run").start();
    run.until_it_says("in line");
    world.release("a");
    let pid = run.pid();
    let done = run.finish().exits(7).shows(&format!("pid {pid}."));
    let children = done.stdout.lines().filter(|line| line.trim_start().starts_with(&format!("{pid} ")));
    assert_eq!(children.count(), 1, "only `ps` is its child: {done:#?}");

    world.package("", "does not compile");
    with_shim(&world, "cargo run").finish().exits(101);
    world.run("run --resource build -- true").passes();
}

#[test]
fn a_cargo_run_that_waits_leaves_the_queue_however_it_is_ended() {
    let world = project_with_shim();
    let _holder = world.holder("a", "--resource build");
    let start = || {
        let run = with_shim(&world, "exec cargo run").start();
        world.until_waiting("build", 1);
        run
    };
    for sent in [Signal::SIGTERM, Signal::SIGKILL] {
        let mut run = start();
        run.signal(sent);
        run.finish().dies_by(sent);
        world.until_waiting("build", 0);
    }
    let mut run = start();
    let id = world.resource("build")["waiters"][0]["id"].clone();
    world.run(&format!("cancel {id}")).passes();
    run.finish().exits(143);
    assert!(!world.has("target"));
}

#[test]
fn a_command_that_needs_a_teams_resource_never_runs_without_it() {
    let world = project_with_shim();
    let config =
        "resources.staging = { exclusive = true, scope = 'team' }\nshim.cargo.check.needs = ['staging']";
    for (config, cause) in [(config, "server"), (&format!("{config}\nnonsense"), "marshal.toml:3")] {
        world.write("marshal.toml", config);
        with_shim(&world, "cargo check").finish().exits(1).says(cause);
    }
    assert!(!world.has("target"));
}

#[test]
fn a_broken_config_or_state_folder_warns_and_cargo_runs_unqueued() {
    let world = project_with_shim();
    with_shim(&world, "MARSHAL_DIR=/dev/null/state cargo check")
        .finish()
        .passes()
        .says("without waiting its turn")
        .says("Finished");
    world.write("marshal.toml", "nonsense");
    with_shim(&world, "cargo check").finish().passes().says("without waiting its turn").says("Finished");
}

#[test]
fn the_shim_never_loops_into_itself() {
    let world = project_with_shim();
    with_shim(&world, ". ../profile; cargo --version").finish().passes().shows("cargo 1.");
    with_shim(&world, "PATH=$XDG_DATA_HOME/marshal/bin cargo build")
        .finish()
        .exits(1)
        .says("no cargo on PATH but marshal's shim");
    world.program("cargo", "cargo \"$@\"; exit $?");
    with_shim(&world, "cargo build").finish().exits(1).says("keep calling each other");
}

#[test]
fn doctor_knows_whether_the_shim_is_on_path_and_uninstall_removes_it() {
    let world = project_with_shim();
    world
        .run("doctor")
        .passes()
        .shows("is not the first cargo on PATH")
        .shows("fix: end your shell's profile with");
    with_shim(&world, "marshal doctor").finish().passes().shows("it comes before");
    world.run("shim uninstall").passes().says("Removed");
    assert!(world.files("../data/marshal/bin").is_empty());

    world.write("../data/marshal/bin/cargo", "someone else's");
    world.run("shim install").exits(1).says("not marshal's shim");
}

#[test]
fn the_program_of_cargo_run_takes_signals_as_it_would_without_the_shim() {
    let world = project_with_shim();
    world.program("server", "trap 'echo reloaded' HUP; trap 'echo rotated' USR1; trap 'exit 0' TERM; while :; do hold $1 & wait; done");
    world.package("", r#"use std::os::unix::process::CommandExt; fn main() { _ = std::process::Command::new("server").args(std::env::args().nth(1)).exec(); }"#);
    let serve = |name| {
        let run = with_shim(&world, &format!("exec cargo run -q {name}")).start();
        world.began(name);
        world.run("run --resource build -- true").passes();
        run
    };
    let mut run = serve("a");
    for (sent, answer) in [(Signal::SIGHUP, "reloaded"), (Signal::SIGUSR1, "rotated")] {
        run.signal(sent);
        run.until_it_says(answer);
    }
    run.signal(Signal::SIGTERM);
    run.finish().passes();
}

#[cfg(target_os = "linux")]
#[test]
fn killing_the_shim_kills_cargo() {
    let world = project_with_shim();
    world.program("cargo", "exec hold cargo");
    let run = with_shim(&world, "exec cargo build").start();
    let cargo = world.began("cargo");
    run.signal(Signal::SIGKILL);
    until("cargo has ended", || !is_alive(cargo));
}

#[test]
fn cargo_run_behind_another_wrapper_holds_its_slot_only_while_it_compiles() {
    let world = project_with_shim();
    let real = world.sh("command -v cargo").finish().passes().stdout;
    world.program("cargo", &format!("{} \"$@\"; exit $?", real.trim()));
    let mut run = with_shim(&world, "cargo run").start();
    world.began("app");
    world.run("run --resource build -- true").passes();
    world.release("app");
    run.finish().passes();
}

#[test]
fn max_run_limits_cargo_run_only_while_it_compiles() {
    let world = project_with_shim();
    with_shim(&world, "cargo build").finish().passes();
    world.write("marshal.toml", "shim.cargo.run.max-run = '3s'");
    let mut run = with_shim(&world, "cargo run").start();
    world.began("app");
    // This later run outlasts the limit, so the program has outlived it too.
    world.run("run --resource other --max-run 4s -- hold clock").exits(124);
    world.release("app");
    run.finish().passes();

    world.program("cargo", "exec hold compiler");
    world.write("marshal.toml", "shim.cargo.run.max-run = '200ms'");
    let done = with_shim(&world, "cargo run").finish();
    assert!(!done.status.success(), "{done:#?}");
}
