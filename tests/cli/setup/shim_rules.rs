//! Which commands the shims queue.

use crate::support::*;

const SCRIPTS: &str = r#"{ "workspaces": ["packages/*"], "scripts": {
    "build": "tsc", "test": "jest", "test:unit": "jest", "lint:fix": "eslint .", "typecheck": "tsc --noEmit",
    "dev": "vite", "format": "prettier", "test:watch": "jest", "build:live": "tsc -w", "tests": "jest",
    "build:all": "npm run build && npm run build:live", "build:ring": "npm run build:ring", "test:app": "vitest",
    "test:every": "npm test -ws", "test:far": "npm run test:watch -w ui", "build:many": "run-p 'w:*'", "w:a": "sass -w"
} }"#;

/// Replaces cargo and each package manager with a script that prints `queued` if it runs with a ticket.
pub(super) fn with_fake_tools(config: &str) -> World {
    let world = World::with(config);
    for name in ["cargo", "npm", "pnpm", "yarn", "bun", "npx", "bunx"] {
        world.program(name, "echo ${MARSHAL_TICKETS:+queued} $MARSHAL_SLOT_DB");
    }
    world.write("package.json", SCRIPTS);
    world.install_shim();
    world
}

#[track_caller]
pub(super) fn assert_each_prints(world: &World, expected: &str, lines: &[&str]) {
    for line in lines {
        let done = world.sh(&format!(". ../profile; {line}")).finish().passes();
        assert_eq!((done.stdout.trim(), done.stderr.as_str()), (expected, ""), "{line}");
    }
}

#[test]
fn cargo_aliases_count_as_what_they_resolve_to() {
    let world = with_fake_tools("");
    world.write(".cargo/config.toml", "alias = { lint = 'tidy -- -D warnings', tidy = ['clippy'], deps = 'tree', w = 'watch -x test', ring = 'ring' }");
    assert_each_prints(
        &world,
        "queued",
        &[
            "cargo lint",
            "cargo xtask ci",
            "cargo xtask dist --profile dev",
            "cargo rustc",
            "cargo fix",
            "cargo package",
            "CARGO_ALIAS_GO=build cargo go",
        ],
    );
    assert_each_prints(&world, "", &["cargo deps", "cargo w", "cargo ring"]);
    assert_each_prints(
        &world,
        "",
        &[
            "cargo tidy --help",
            "cargo package --list",
            "cargo package --no-verify",
            "cargo xtask serve",
            "cargo xtask -v docs --watch",
            "cargo xtask book serve",
        ],
    );
}

#[test]
fn four_scripts_are_queued_under_every_manager_and_no_server_or_watcher_is() {
    let world = with_fake_tools("");
    world.write("packages/ui/package.json", r#"{ "name": "ui", "scripts": { "test": "jest --watchAll" } }"#);
    world.write("packages/api/package.json", r#"{ "name": "api", "scripts": { "test": "jest" } }"#);
    assert_each_prints(
        &world,
        "queued",
        &[
            "npm test",
            "npm run build",
            "npm run test:unit -- --watch=false",
            "pnpm lint:fix",
            "yarn typecheck",
            "yarn run build",
            "bun run test",
            "bun test",
            "npm test -w api",
            "pnpm --filter api test",
            "npm run build:ring",
            "npm run test:app",
            "npm it",
            "yarn workspaces foreach -A -v run build",
            "pnpm -r --resume-from x build",
            "pnpm --filter-prod x build",
        ],
    );
    assert_each_prints(
        &world,
        "",
        &[
            "npm install",
            "npm run dev",
            "npm run format",
            "npm run tests",
            "pnpm test:watch",
            "yarn build:live",
            "npm run build:all",
            "npm test -- --watch",
            "yarn test --watchAll",
            "bun --watch test",
            "npm test -w ui",
            "pnpm -r test",
            "npm --prefix packages/ui test",
            "npm test --help",
            "npm run test:every",
            "npm run test:far",
            "npm run build:many",
            "cd packages/api; pnpm --filter ui test",
            "MARSHAL_SHIM=off npm test",
        ],
    );
    let mut on_a_terminal =
        Terminal::open(&world, 80, "sh -c '. ../profile; npm run test:app; npm run test:app -- run'");
    on_a_terminal.finish();
    assert_eq!(on_a_terminal.shows("queued"), ["", "queued"]);
}

#[test]
fn a_shim_table_adds_and_removes_commands_and_sets_needs_and_the_users_table_wins() {
    let world = with_fake_tools(
        "resources.db.capacity = 1\n[shim.cargo]\ndoc = false\ndeny = true\nwatch = true\ntest = { needs = ['build', 'db'], priority = 7 }\n\
         [shim.npm]\nformat = true\nlint = false\ntest.needs = 'db'",
    );
    assert_each_prints(
        &world,
        "",
        &["cargo doc", "cargo d", "cargo watch", "yarn lint:fix", "npm run test:watch"],
    );
    assert_each_prints(&world, "queued", &["cargo deny check", "pnpm format", "cargo build"]);
    assert_each_prints(
        &world,
        "queued 0",
        &["npm run test:unit", "marshal run --resource other -- cargo test", "cargo t"],
    );
    let run = world.json("history")["runs"][0].clone();
    assert_eq!((&run["resources"], &run["rank"]["priority"]), (&json!(["build", "db"]), &json!(7)));

    world.write("../config/marshal/marshal.toml", "\u{feff}[shim.cargo]\r\ndoc = true\r\ndeny = false\r\n");
    assert_each_prints(&world, "queued", &["cargo doc"]);
    assert_each_prints(&world, "", &["cargo deny check"]);
}

#[test]
fn a_script_that_only_looks_like_a_server_is_queued() {
    let world = with_fake_tools("[shim.npm]\ndb = true\ndeploy = true\n'dev:once' = true\nsmoke = true");
    world.write(
        "package.json",
        r#"{ "scripts": {
            "test:e2e": "start-server-and-test 'vite preview' 4173 'cypress run'", "test:race": "run-p -r dev cy",
            "test:open": "start-test dev 4173 cy:open", "dev": "vite", "cy": "cypress run", "cy:open": "cypress open",
            "smoke": "vite preview & curl localhost", "smoke:more": "vite preview"
        } }"#,
    );
    assert_each_prints(
        &world,
        "queued",
        &[
            "yarn test:e2e",
            "yarn test:race",
            "npm run db:seed:dev",
            "pnpm deploy:preview",
            "yarn dev:once",
            "yarn smoke",
        ],
    );
    assert_each_prints(
        &world,
        "",
        &["yarn test:open", "yarn smoke:more", "yarn db:dev", "yarn smoke --watch"],
    );
}

#[test]
fn max_run_ends_a_command_in_each_table_and_inside_another_run() {
    let world = with_fake_tools(
        "[shim]\ncargo.test.max-run = '200ms'\nnpm.test.max-run = '200ms'\ntools.tsc.max-run = '200ms'",
    );
    for name in ["cargo", "npm", "npx"] {
        world.program(name, "exec hold forever");
    }
    for line in ["cargo test", "npm test", "npx tsc", "marshal run --resource build -- npx tsc"] {
        world.sh(&format!(". ../profile; {line}")).finish().exits(124).says("max-run");
    }
}

#[test]
fn false_in_either_file_turns_the_shims_off_whatever_the_other_says() {
    let lines = ["cargo build", "cargo check", "npm test", "npx tsc"];
    let (on, off) = ("shim.cargo.build = true", "shim = false");
    for (project, personal, expected) in [(off, on, ""), (on, off, ""), ("shim = true", on, "queued")] {
        let world = with_fake_tools(project);
        world.write("../config/marshal/marshal.toml", personal);
        assert_each_prints(&world, expected, &lines);
    }
}

#[test]
fn a_wrong_rule_is_named() {
    for (config, message) in [
        ("shim.cargo.test.needs = 'db'", "not a declared resource"),
        ("shim.cargo.test = 'db'", "write true, false, or a table"),
        ("shim.cargo.'nextest run' = true", "must be one word"),
        ("shim.npm.test.timeout = '1m'", "did you mean `max-run`"),
        ("shim.yarn.test = true", "did you mean `npm`"),
        ("shim.cargo.'*' = false", "write `shim = false`"),
        ("shim = 'never'", "write false, or a table"),
    ] {
        World::with(config).run("check").exits(1).says(message);
    }
}

#[test]
fn a_real_npm_test_is_queued_and_keeps_its_exit_code() {
    let world = World::with("resources.build.capacity = 1");
    world.write(
        "package.json",
        r#"{ "scripts": { "test": "npm run -s build && exit 3", "build": "echo built" } }"#,
    );
    world.install_shim();
    let _holder = world.holder("a", "--resource build");
    let mut test = world.sh(". ../profile; npm test").start();
    test.until_it_says("Waiting npm test, 1st in line");
    world.release("a");
    test.finish().exits(3).shows("built");
}

#[test]
fn xtask_keeps_its_slot_while_it_runs() {
    let world = World::with("resources.build.capacity = 1");
    world.package("", r#"fn main() { std::process::Command::new("hold").args(std::env::args().nth(1)).status().unwrap(); }"#);
    world.write(".cargo/config.toml", "alias = { xtask = 'run -q --', ci = 'xtask ci' }");
    world.install_shim();
    let _server = world.sh(". ../profile; cargo xtask serve").start();
    world.began("serve");
    let _task = world.sh(". ../profile; cargo ci").start();
    world.began("ci");
    assert_eq!(each(&world.refusal("--resource build")["holders"], "label"), json!(["cargo ci"]));
}

#[test]
fn a_version_manager_that_calls_the_shim_again_is_skipped() {
    let world = World::new();
    world.write("package.json", "{}");
    world.program("npm", "exec npm \"$@\"");
    world.install_shim();
    world.sh(". ../profile; npm root").finish().passes().shows("node_modules");
    world.sh(". ../profile; npm run build --if-present").finish().passes();
}
