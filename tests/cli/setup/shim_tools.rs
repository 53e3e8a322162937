//! Tools are queued through `npx` and its like, and through shims of their own.

use super::machine::setup;
use super::shim_rules::{assert_each_prints, with_fake_tools};
use crate::support::*;

const SHIMS: &str = "../data/marshal/bin";
const PRINT_IF_QUEUED: &str = "echo ${MARSHAL_TICKETS:+queued} $MARSHAL_SLOT_DB";

#[test]
fn well_known_tools_are_queued_in_every_form() {
    let world = with_fake_tools("");
    assert_each_prints(
        &world,
        "queued",
        &[
            "npx vitest",
            "npx -y vitest@1.2 run",
            "npx -p typescript tsc --noEmit",
            "npx -c 'echo a && tsc'",
            "npx cross-env A=1 jest",
            "npx @playwright/test test",
            "npx vite build",
            "npx nx run-many -t build",
            "npm exec tsc",
            "npm x -- eslint .",
            "pnpm exec tsc",
            "pnpm dlx @biomejs/biome check",
            "pnpm turbo test",
            "yarn vitest",
            "yarn dlx jest",
            "yarn exec 'tsc -b'",
            "bunx --bun vitest",
            "bun x tsc",
        ],
    );
}

#[test]
fn other_tools_servers_and_questions_go_straight_through() {
    let world = with_fake_tools("");
    world
        .write("packages/ui/package.json", r#"{ "scripts": { "check": "tsc -w", "jest": "jest --watch" } }"#);
    assert_each_prints(
        &world,
        "",
        &[
            "npx",
            "npx cowsay tsc",
            "npx vitest --watch",
            "npx vitest --ui",
            "npx tsc -w",
            "npx turbo dev",
            "npx turbo run build dev",
            "npx turbo check",
            "npx nx serve web",
            "npx vite",
            "npx vite build --watch",
            "npx webpack serve",
            "npx playwright install",
            "npx playwright test --ui",
            "npx typescript-language-server --stdio",
            "npx tsgo --lsp",
            "npx -y @playwright/mcp@latest",
            "npx eslint --mcp",
            "npx tsc --version",
            "npx jest --help",
            "npx -c 'tsc && vite'",
            "npx -c 'tsc && npm run dev'",
            "npm exec -- tsc -w",
            "pnpm add vitest",
            "pnpm run vitest",
            "pnpm -C packages/ui jest",
            "bunx next dev",
        ],
    );
    let mut on_a_terminal = Terminal::open(&world, 80, "sh -c '. ../profile; npx vitest; CI=1 npx vitest'");
    on_a_terminal.finish();
    assert_eq!(on_a_terminal.shows("queued"), ["", "queued"]);
}

#[test]
fn a_rule_for_a_tool_applies_however_it_is_called() {
    let world = with_fake_tools(
        "resources.db.capacity = 1\n[shim.tools]\neslint = false\npytest.needs = 'db'\nmake = true\nabsent = true",
    );
    for name in ["pytest", "make", "eslint"] {
        world.program(name, PRINT_IF_QUEUED);
    }
    world.install_shim();
    assert!(!world.has(&format!("{SHIMS}/absent")) && !world.has(&format!("{SHIMS}/eslint")));
    assert_each_prints(&world, "queued 0", &["pytest -v", "npx pytest", "pnpm exec pytest", "yarn pytest"]);
    assert_each_prints(
        &world,
        "queued",
        &["make", "XDG_DATA_HOME=/elsewhere make", "../data/marshal/bin/make", "npx absent", "npx tsc"],
    );
    assert_each_prints(
        &world,
        "",
        &["npx eslint .", "yarn eslint", "make dev", "pytest --version", "cd ../home; pytest"],
    );
}

#[test]
fn a_tool_is_started_by_its_path_so_that_it_can_find_its_own_files() {
    let world = World::with("shim.tools.node = true");
    world.install_shim();
    for switch in ["on", "off"] {
        let line = format!(". ../profile; MARSHAL_SHIM={switch} node -p process.argv0");
        world.sh(&line).finish().passes().shows("/node").never_mentions("marshal/bin");
    }
}

#[test]
fn a_link_of_the_users_own_is_still_marshal() {
    let world = World::with("shim.tools.cm = true");
    world.sh("ln -s marshal ../bin/cm; cm --version").finish().passes().shows("marshal");
}

#[test]
fn setup_adds_the_missing_shims_and_undo_removes_them_all() {
    let world = World::new();
    let doctor = |before: &str| {
        world.sh(&format!("PATH={before}$XDG_DATA_HOME/marshal/bin:$PATH marshal doctor")).finish().passes()
    };
    setup(&world, "--yes").finish().passes();
    std::fs::remove_file(world.path(format!("{SHIMS}/npx"))).unwrap();
    doctor("").shows("npx has none");
    setup(&world, "--yes").finish().passes().says("bin/npx");

    world.program("pytest", "");
    world.write("../config/marshal/marshal.toml", "shim.tools.pytest = true");
    doctor("").shows("pytest has none");
    setup(&world, "--yes").finish().passes().says("bin/pytest");
    doctor("").shows("it comes before");
    world.sh("mkdir venv; cp ../bin/pytest venv").finish().passes();
    doctor("$PWD/venv:").shows("venv/pytest comes before the shim");

    world.write("../config/marshal/marshal.toml", "nonsense");
    setup(&world, "--yes").finish().exits(1).says("is left alone").says("no shim is made for `[shim.tools]`");
    setup(&world, "--undo --yes").finish().exits(1).says("is left alone");
    assert!(world.files(SHIMS).is_empty());
}

#[test]
fn a_shim_that_has_lost_its_program_says_so_and_can_be_uninstalled() {
    let world = World::with("shim.tools.gone = true");
    world.program("gone", "");
    world.install_shim();
    world.sh("rm ../bin/gone marshal.toml; . ../profile; gone").finish().exits(1).says("no gone on PATH");
    world.run("shim uninstall").passes().says("bin/gone");
    assert!(world.files(SHIMS).is_empty());
}

#[test]
fn a_name_that_cannot_have_a_shim_is_refused() {
    for name in ["", "..", "../x", "go test", "-x", "tsc@5", "a\\u0000", &"a".repeat(256)] {
        World::with(&format!("shim.tools.\"{name}\" = true")).run("check").exits(1).says("file name");
    }
    for (name, message) in [("cargo", "[shim.cargo]"), ("npx", "already has"), ("git", "runs it itself")] {
        World::with(&format!("shim.tools.{name} = true")).run("check").exits(1).says(message);
    }
}

#[test]
fn the_real_launchers_wait_and_then_run_the_tool() {
    let world = World::with("resources.build.capacity = 1");
    world.install("pnpm yarn bun bunx");
    world.write("package.json", "{}");
    world.program("tsc", "echo compiled \"$@\"; exit 3");
    world.sh("mkdir -p node_modules/.bin; mv ../bin/tsc node_modules/.bin").finish().passes();
    world.install_shim();
    let lines = ["npx --no-install", "npm exec --no --", "pnpm exec", "yarn -s", "bunx --no-install"];
    for (index, line) in lines.into_iter().enumerate() {
        let _holder = world.holder(&index.to_string(), "--resource build");
        let mut run = world.sh(&format!(". ../profile; {line} tsc -b")).start();
        run.until_it_says(&format!("Waiting {line} tsc -b"));
        world.release(&index.to_string());
        run.finish().exits(3).shows("compiled -b");
    }
}
