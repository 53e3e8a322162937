//! Two checkouts that build into one target folder never run each other's code.

use crate::support::*;

const CONFIG: &str = r#"
resources.build.capacity = 2
resources.target = { exclusive = true, scope = "target-dir" }
steps.app = { cargo = "run", needs = ["target"] }
steps.bare.cargo = "run"
steps.script.shell = "hold ${PWD##*/} && cargo run"
steps.smoke = { shell = "$CARGO_TARGET_DIR/debug/app", needs = ["target"] }
steps.versioned.shell = "cargo build && $CARGO_TARGET_DIR/debug/app --version"
steps.made = { run = "make", needs = ["build"] }
steps.build.cargo = "build"
steps.then-run = { shell = "$CARGO_TARGET_DIR/debug/app", after = ["build"] }
"#;

/// Creates the checkouts `../a` and `../b`. Each prints its name, and has a path dependency and a git dependency.
fn checkouts() -> World {
    let world = World::new();
    world.write("Cargo.toml", "[package]\nname = 'outside'\nedition = '2024'");
    world.write("src/lib.rs", "");
    world.worktrees(&[]);
    world.program("cargo-third-party", "exec $CARGO run");
    let manifest = format!(
        "[package]\nname = 'app'\nedition = '2024'\n[dependencies]\nown.path = 'own'\noutside.git = 'file://{}'",
        world.path("").display()
    );
    for name in ["a", "b"] {
        world.write(format!("../{name}/marshal.toml"), CONFIG);
        world.write(format!("../{name}/Cargo.toml"), &manifest);
        world.write(format!("../{name}/Makefile"), "run:\n\t@cargo run");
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

fn shell_in(world: &World, name: &str, script: &str) -> std::process::Command {
    let mut shell = world.sh(script);
    shell.current_dir(world.path(format!("../{name}"))).env("CARGO_TARGET_DIR", world.path("../common"));
    shell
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

    run_in(&world, "a", "run app").prints("aa");
    shell_in(&world, "b", "touch src/main.rs own/src/lib.rs && cargo run").finish().passes().prints("bb");
    run_in(&world, "a", "run app").prints("aa");
    run_in(&world, "a", "run app").prints("aa").never_mentions("Compiling");
}

#[test]
fn every_cargo_command_runs_its_own_checkouts_code_with_no_need_declared() {
    let world = checkouts();
    world.install_shim();
    let separate = "unset CARGO_TARGET_DIR; CARGO_BUILD_BUILD_DIR=../intermediate";
    for line in [
        "marshal run bare",
        "marshal run --share --tail 60 bare",
        "marshal run versioned",
        "marshal run made",
        "marshal run then-run",
        "marshal run --resource other -- sh -c 'cd own && cd .. && cargo run'",
        "cd .. && marshal run --resource other -- cargo run --manifest-path $OLDPWD/Cargo.toml",
        ". ../profile; cargo run",
        ". ../profile; marshal run --resource other -- make",
        ". ../profile; cargo third-party",
        &format!("{separate} marshal run bare"),
        "CARGO_BUILD_BUILD_DIR=own-build marshal run versioned",
    ] {
        for name in ["a", "b"] {
            let done = shell_in(&world, name, line).finish().passes();
            assert!(done.stdout.contains(&name.repeat(2)), "{line}: {done:#?}");
        }
    }
}

#[test]
fn a_failing_test_fails_beside_a_checkout_where_it_passes() {
    let world = checkouts();
    world.install_shim();
    world.write("../a/tests/t.rs", "#[test] fn t() {}");
    world.write("../b/tests/t.rs", "#[test] fn t() { panic!() }");
    let test_in = |name| shell_in(&world, name, ". ../profile; cargo test -q").finish();
    test_in("a").passes();
    test_in("b").exits(101);
    test_in("a").passes();

    world.write("../b/marshal.toml", "nonsense");
    test_in("b").exits(101).says("without waiting its turn");
}

#[test]
fn a_checkout_with_a_broken_config_still_waits_for_the_folder() {
    let world = checkouts();
    world.install_shim();
    world.write("../b/marshal.toml", "nonsense");
    let mut first = start_in(&world, "a", "run script");
    world.began("a");
    let mut waiting = Vec::new();
    for (line, printed) in [("cargo build", ""), ("cargo run", "bb")] {
        let second = shell_in(&world, "b", &format!(". ../profile; {line}")).start();
        second.until_it_says("`cargo's target folder` is held by `script`");
        waiting.push((second, printed));
    }
    world.release("a");
    first.finish().passes().prints("aa");
    for (mut second, printed) in waiting {
        second.finish().passes().prints(printed);
    }
}

#[test]
fn a_checkout_waits_for_anothers_command_but_not_for_its_own_or_for_a_server() {
    let world = checkouts();
    let mut first = start_in(&world, "a", "run script");
    world.began("a");
    run_in(&world, "a", "run --no-wait bare").prints("aa");
    let mut second = start_in(&world, "b", "run bare");
    second.until_it_says("`cargo's target folder` is held by `script`");
    world.release("a");
    first.finish().passes().prints("aa");
    second.finish().passes().prints("bb");

    world.write(
        "../a/src/main.rs",
        r#"fn main() { std::process::Command::new("hold").arg("app").status().unwrap(); }"#,
    );
    let _server = start_in(&world, "a", "run bare");
    world.began("app");
    run_in(&world, "b", "run bare").prints("bb");
}

#[test]
fn another_project_in_the_same_folder_neither_waits_nor_is_rebuilt() {
    let world = checkouts();
    world.write("../c/Cargo.toml", "[package]\nname = 'unrelated'\nedition = '2024'");
    world.write("../c/src/main.rs", "fn main() {}");
    run_in(&world, "c", "run build");
    let _holder = start_in(&world, "a", "run script");
    world.began("a");
    run_in(&world, "c", "run --no-wait build").never_mentions("Compiling");
}

#[test]
fn a_checkout_whose_own_target_folder_another_links_to_is_guarded_too() {
    let world = checkouts();
    world.sh("mkdir ../a/target && ln -s ../a/target ../b/target").finish().passes();
    for name in ["a", "b", "a", "b"] {
        shell_in(&world, name, "unset CARGO_TARGET_DIR; marshal run bare")
            .finish()
            .passes()
            .prints(&name.repeat(2));
    }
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
