//! Two checkouts that build into one target folder never run each other's code.

use crate::support::*;

const CONFIG: &str = r#"
resources.target = { exclusive = true, scope = "target-dir" }
steps.app = { cargo = "run", needs = ["target"] }
steps.bare.cargo = "run"
steps.script.shell = "hold ${PWD##*/} && cargo run"
steps.smoke = { shell = "$CARGO_TARGET_DIR/debug/app", needs = ["target"] }
"#;

/// Creates the checkouts `../a` and `../b`. Each prints its name, and has a path dependency and a git dependency.
fn checkouts() -> World {
    let world = World::new();
    world.write("Cargo.toml", "[package]\nname = 'outside'\nedition = '2024'");
    world.write("src/lib.rs", "");
    world.worktrees(&[]);
    let manifest = format!(
        "[package]\nname = 'app'\nedition = '2024'\n[dependencies]\nown.path = 'own'\noutside.git = 'file://{}'",
        world.path("").display()
    );
    for name in ["a", "b"] {
        world.write(format!("../{name}/marshal.toml"), CONFIG);
        world.write(format!("../{name}/Cargo.toml"), &manifest);
        world.write(
            format!("../{name}/src/main.rs"),
            format!(r#"fn main() {{ print!("{name}{{}}", own::NAME) }}"#),
        );
        world.write(format!("../{name}/own/Cargo.toml"), "[package]\nname = 'own'\nedition = '2024'");
        world.write(format!("../{name}/own/src/lib.rs"), format!(r#"pub const NAME: &str = "{name}";"#));
    }
    world
}

fn start_in(world: &World, name: &str, line: &str) -> Process {
    let mut run = world.marshal(line);
    run.current_dir(world.path(format!("../{name}"))).env("CARGO_TARGET_DIR", world.path("../common")).start()
}

#[track_caller]
fn run_in(world: &World, name: &str, line: &str) -> Done {
    start_in(world, name, line).finish().passes()
}

#[test]
fn each_runs_its_own_code_and_the_dependencies_are_kept() {
    let world = checkouts();
    run_in(&world, "a", "run app").prints("aa").says("Compiling outside");
    run_in(&world, "b", "run app").prints("bb").never_mentions("Compiling outside");
    run_in(&world, "b", "run app").prints("bb").never_mentions("Compiling");
    run_in(&world, "a", "run --durable app").shows("aa").never_mentions("Compiling outside");
    run_in(&world, "b", "run --resource target -- cargo run").prints("bb").never_mentions("warning");
}

#[test]
fn a_build_that_marshal_never_saw_is_not_trusted() {
    let world = checkouts();
    world.sh("cd ../a && CARGO_TARGET_DIR=../common cargo run").finish().passes().prints("aa");
    run_in(&world, "b", "run app").prints("bb");
}

#[test]
fn without_the_scope_there_is_a_warning_until_a_step_with_it_has_run() {
    let world = checkouts();
    run_in(&world, "a", "run bare").never_mentions("warning");
    run_in(&world, "b", "run bare").says("was also built into").says("scope = \"target-dir\"");
    run_in(&world, "b", "run app").prints("bb");
    run_in(&world, "b", "run bare").prints("bb").never_mentions("warning");
}

#[test]
fn a_script_that_has_yet_to_build_is_not_forgotten() {
    let world = checkouts();
    let [mut first, mut second] = ["a", "b"].map(|name| {
        let run = start_in(&world, name, "run script");
        world.began(name);
        run
    });
    world.release("a");
    first.finish().passes().prints("aa").never_mentions("warning");
    world.release("b");
    second.finish().passes().says("was also built into");
    run_in(&world, "b", "run app").prints("bb");
}

#[test]
fn a_step_that_only_runs_the_program_never_gets_another_checkouts() {
    let world = checkouts();
    run_in(&world, "a", "run app");
    run_in(&world, "a", "run smoke").prints("aa").never_mentions("warning");
    run_in(&world, "b", "run app");
    start_in(&world, "a", "run smoke").finish().exits(127).prints("").says("is removed");
    run_in(&world, "a", "run app smoke").prints("aaaa");
}

#[test]
fn a_folder_is_one_resource_however_cargo_is_told_of_it() {
    let world = checkouts();
    world.write("../common.toml", format!("build.target-dir = '{}'", world.path("../common").display()));
    let _holder = world
        .marshal("run --resource target -- hold a")
        .current_dir(world.path("../a"))
        .env("CARGO_TARGET_DIR", "../common")
        .start();
    world.began("a");
    let attempt = |setting: &str, flags: &str| {
        world.sh(&format!("cd ../b && {setting} marshal run --no-wait app -- {flags}")).finish()
    };
    for (setting, flags) in [
        ("CARGO_BUILD_BUILD_DIR=../common", "-q"),
        ("CARGO_BUILD_BUILD_DIR=../apart CARGO_TARGET_DIR=../common", "-q"),
        ("", "--config 'build.target-dir=\"../common\"'"),
        ("", "--config ../common.toml"),
        ("", "--target-dir ../common"),
    ] {
        attempt(setting, flags).exits(4).says("`target` is held");
    }
    attempt("", "-q").passes();
}
