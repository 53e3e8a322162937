//! A plain `cargo build` through the shim.

use std::process::Command;

use crate::support::*;

fn shimmed() -> World {
    let world = World::with("resources.build.capacity = 1");
    world.package("", r#"fn main() { std::process::Command::new("hold").arg("app").status().unwrap(); }"#);
    let line = world.marshal("shim install").env("SHELL", "/bin/sh").finish().passes().stdout;
    world.write("../profile", line);
    world
}

fn typed(world: &World, line: &str) -> Command {
    world.sh(&format!(". ../profile; {line}"))
}

#[test]
fn a_plain_build_waits_its_turn_and_is_silent_when_it_need_not() {
    let world = shimmed();
    let _holder = world.holder("a", "--resource build");
    let mut build = typed(&world, "cargo b").start();
    build.until_it_says("Waiting cargo b, 1st in line");
    assert!(!world.has("target"));
    world.release("a");
    build.finish().passes().says("Compiling app");

    assert_eq!(typed(&world, "cargo --quiet build").finish().passes().stderr, "");
    typed(&world, "cargo build --no-such-flag").finish().exits(1).says("--no-such-flag");
    assert_eq!(world.json("history")["runs"][1]["label"], "cargo --quiet build");
}

#[test]
fn everything_else_goes_straight_to_cargo() {
    let world = shimmed();
    let _holder = world.holder("a", "--resource build");
    for line in [
        "cargo --version",
        "cargo metadata --no-deps --format-version 1",
        "cargo build --help",
        "cargo marshal status",
        "MARSHAL_SHIM=off cargo check",
        "marshal run --resource other -- cargo check",
    ] {
        typed(&world, line).finish().passes().never_mentions("Waiting");
    }
}

#[test]
fn a_toolchain_and_the_other_compiling_commands_are_caught() {
    let world = shimmed();
    world.program("cargo", "echo \"$@\" ${MARSHAL_TICKETS:+queued}");
    for args in ["+nightly t", "--color never clippy", "d", "bench", "install x", "nextest run"] {
        typed(&world, &format!("cargo {args}")).finish().passes().prints(&format!("{args} queued\n"));
    }
}

#[test]
fn cargo_run_holds_its_slot_only_while_it_compiles() {
    let world = shimmed();
    let mut run = typed(&world, "cargo run").start();
    world.began("app");
    world.run("run --resource build -- true").passes();
    assert_eq!(world.json("status")["cpus"]["loans"], json!([]));
    world.release("app");
    run.finish().passes();
}

#[test]
fn a_broken_config_or_state_folder_warns_and_cargo_runs_unqueued() {
    let world = shimmed();
    typed(&world, "MARSHAL_DIR=/dev/null/state cargo check")
        .finish()
        .passes()
        .says("without waiting its turn")
        .says("Finished");
    world.write("marshal.toml", "nonsense");
    typed(&world, "cargo check").finish().passes().says("without waiting its turn").says("Finished");
}

#[test]
fn it_never_loops_into_itself() {
    let world = shimmed();
    typed(&world, ". ../profile; cargo --version").finish().passes().shows("cargo 1.");
    typed(&world, "PATH=$XDG_DATA_HOME/marshal/bin cargo build")
        .finish()
        .exits(1)
        .says("no cargo on PATH but marshal's shim");
    world.program("cargo", "exec cargo \"$@\"");
    typed(&world, "cargo build").finish().exits(1).says("keep calling each other");
}

#[test]
fn doctor_knows_whether_it_is_on_path_and_uninstall_removes_it() {
    let world = shimmed();
    world
        .run("doctor")
        .passes()
        .shows("is not the first cargo on PATH")
        .shows("fix: end your shell's profile with");
    typed(&world, "marshal doctor").finish().passes().shows("it stands before");
    world.run("shim uninstall").passes().says("Removed");
    assert!(world.files("../data/marshal/bin").is_empty());

    world.write("../data/marshal/bin/cargo", "someone else's");
    world.run("shim install").exits(1).says("not marshal's shim");
}
