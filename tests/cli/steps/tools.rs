//! Steps that run the real cargo and npm.

use crate::support::*;

#[test]
fn built_in_steps_serve_a_workspace_and_switching_to_plain_cargo_recompiles_nothing() {
    let world = World::new();
    world.package("", "fn main() {}");
    world.write("build.rs", r#"fn main() { println!("cargo::rerun-if-env-changed=PATH"); }"#);
    assert_eq!(each(&world.json("list"), "name"), json!(["build", "check", "test", "clippy", "doc"]));
    world.sh("cargo build").finish().passes().says("Compiling app");
    for line in ["cargo marshal run build", "cargo build", "marshal run --durable build", "cargo build"] {
        world.sh(line).finish().passes().never_mentions("Compiling");
    }
    let mut terminal = Terminal::open(&world, 80, "cargo marshal run build");
    assert!(terminal.finish().success());
    assert!(!terminal.shows("Passed").concat().contains("Compiling"));
}

#[test]
fn a_compile_error_is_cargos_own_exit_code() {
    let world = World::new();
    world.package("", "fn main() { nonsense }");
    world.run("run check").exits(101).says("cannot find value `nonsense`");
}

#[test]
fn cargo_steps_of_one_workspace_compile_one_at_a_time_and_others_do_not() {
    let world = World::with(
        r#"[steps]
        one = { cargo = "run -q -- one", cwd = "app" }
        two = { cargo = "run -q -- two", cwd = "app/src" }
        apart = { cargo = "run -q -- apart", cwd = "other" }
        all.after = ["one", "two", "apart"]"#,
    );
    for folder in ["app", "other"] {
        world.package(folder, r#"fn main() { std::process::Command::new("hold").args(std::env::args().nth(1)).status().unwrap(); }"#);
        world.write(
            format!("{folder}/build.rs"),
            format!(
                r#"fn main() {{ std::process::Command::new("hold").arg("{folder}").status().unwrap(); }}"#
            ),
        );
    }
    let mut run = world.start("run all");
    world.began("app");
    world.began("other");
    assert_eq!(each(&world.json("status")["others"], "label"), json!(["one", "apart"]));

    // Like a server and its client, the programs run side by side.
    world.release("app other");
    for name in ["one", "two", "apart"] {
        world.began(name);
    }
    world.release("one two apart");
    run.finish().passes();
}

#[test]
fn the_toolchain_chosen_on_the_way_in_does_not_reach_a_step_unless_it_was_asked_for() {
    let world = World::with("steps.show.shell = 'echo \"$CARGO/$RUSTUP_TOOLCHAIN\"'");
    let chosen_by = |source| {
        let leaked =
            [("CARGO", "/leaked/cargo"), ("RUSTUP_TOOLCHAIN", "leaked"), ("RUSTUP_TOOLCHAIN_SOURCE", source)];
        world.marshal("marshal run show").envs(leaked).finish().passes()
    };
    chosen_by("toolchain-file").prints("/\n");
    chosen_by("cli").prints("/leaked\n");
}

#[test]
fn the_scripts_of_a_package_are_steps_and_get_their_arguments() {
    let world = World::new();
    world.write(
        "package.json",
        "\u{feff}{ \"scripts\": { \"show:args\": \"printf '[%s]'\", \"fail\": \"exit 3\" } }\r\n",
    );
    world.run("run show:args -- --flag 'a b'").passes().shows("[--flag][a b]");
    world.run("run fail").exits(3);
    assert_eq!(world.json("list")[0]["needs"], json!(["build"]));
}

#[test]
fn the_package_manager_is_the_named_one_or_else_the_lock_files() {
    for (field, lock_file, expected) in [
        ("null", "pnpm-lock.yaml", "pnpm run build --flag\n"),
        ("null", "yarn.lock", "yarn run build --flag\n"),
        ("null", "bun.lock", "bun run build --flag\n"),
        ("null", "package-lock.json", "npm run build -- --flag\n"),
        ("\"pnpm@10.1.0\"", "yarn.lock", "pnpm run build --flag\n"),
    ] {
        let world = World::with("steps.web = { npm = 'build', cwd = 'packages/web' }");
        for name in ["npm", "pnpm", "yarn", "bun"] {
            world.program(name, &format!("echo {name} \"$@\""));
        }
        world.write("package.json", format!(r#"{{ "packageManager": {field} }}"#));
        world.write(lock_file, "");
        world.write("packages/web/package.json", r#"{ "scripts": { "build": "true" } }"#);
        world.run("run web -- --flag").passes().prints(expected);
    }
}

#[test]
fn a_missing_script_or_package_is_found_before_the_wait() {
    let world = World::with("steps.web.npm = 'biuld'");
    world.run("run web").exits(1).says("there is no package.json");
    world.write("package.json", r#"{ "scripts": { "build": "true" } }"#);
    world.run("run web").exits(1).says("did you mean `build`?");
}

#[test]
fn a_rustup_that_does_not_say_who_chose_the_toolchain_is_asked() {
    let world = World::with("steps.show.shell = 'echo \"$RUSTUP_TOOLCHAIN\"'");
    world.program("rustup", "echo \"${RUSTUP_TOOLCHAIN:-stable} (default)\"");
    let given = |toolchain| {
        let mut run = world.marshal("marshal run show");
        run.env_remove("RUSTUP_TOOLCHAIN_SOURCE").env("RUSTUP_TOOLCHAIN", toolchain).finish().passes()
    };
    given("nightly").prints("nightly\n");
    given("stable").prints("\n");
}
