//! Steps that run through the real npm, pnpm, yarn, bun and turbo.

use nix::sys::signal::Signal;

use crate::support::*;

const LOCK_FILES: [(&str, &str); 4] =
    [("npm", "package-lock.json"), ("pnpm", "pnpm-lock.yaml"), ("yarn", "yarn.lock"), ("bun", "bun.lock")];

fn package(manager: &str, scripts: Value) -> World {
    let world = World::new();
    world.install("pnpm yarn bun turbo");
    world.write("package.json", json!({ "name": "app", "scripts": scripts }).to_string());
    let (_, lock_file) = LOCK_FILES.into_iter().find(|(name, _)| *name == manager).unwrap();
    world.write(lock_file, if manager == "npm" { r#"{ "lockfileVersion": 3, "packages": {} }"# } else { "" });
    world
}

#[test]
fn each_manager_runs_its_scripts_with_their_arguments_and_list_names_it() {
    for (manager, _) in LOCK_FILES {
        let world =
            package(manager, json!({ "show": "printf '[%s]' \"$npm_config_user_agent\"", "fail": "exit 3" }));
        world.run("run show -- --flag 'a b'").passes().shows(&format!("[{manager}/")).shows("][--flag][a b]");
        world.run("run fail").exits(3);
        world.write("marshal.toml", "steps.s.npm = 'show'");
        world.run("list").passes().shows(&format!(" {manager} run show"));
    }
}

#[test]
fn a_script_receives_a_signal_once_through_each_manager() {
    for (manager, _) in LOCK_FILES {
        let scripts = json!({
            "direct": "exec node count.js",
            "below": "node count.js; true",
            "nested": "exec marshal run --resource r -- node count.js",
        });
        let world = package(manager, scripts);
        world.write("count.js", COUNTS_SIGNALS);
        for script in ["direct", "below", "nested"] {
            world.write("heard", "");
            let mut run = world.start(&format!("run {script}"));
            run.until_it_says("is ready");
            run.signal(Signal::SIGTERM);
            run.finish().dies_by(Signal::SIGTERM);
            assert_eq!(world.read("heard"), "1", "{manager} {script}");
        }
    }
}

#[test]
fn a_run_behind_turbo_is_nested_though_turbo_filters_the_environment() {
    let world = package("npm", json!({}));
    let inner = format!(
        "MARSHAL_DIR={} marshal run --no-wait --resource r -- echo inside",
        world.path("../state").display()
    );
    let scripts = json!({ "work": format!("test -z \"$MARSHAL_TICKETS\" && {inner}") });
    world.write(
        "package.json",
        json!({ "name": "app", "packageManager": "npm@11.0.0", "scripts": scripts }).to_string(),
    );
    world.write("turbo.json", r#"{ "tasks": { "work": { "cache": false } } }"#);
    let mut run = world.marshal("run --resource r -- turbo run work");
    let offline =
        [("TURBO_TELEMETRY_DISABLED", "1"), ("TURBO_NO_UPDATE_NOTIFIER", "1"), ("TURBO_DAEMON", "false")];
    run.envs(offline).finish().passes().shows("work: inside");
}

#[test]
fn bun_is_the_manager_beside_a_lock_file_that_it_has_left_or_written() {
    for other in ["package-lock.json", "yarn.lock", "pnpm-lock.yaml"] {
        let world = package("bun", json!({ "build": "true" }));
        world.write(other, "");
        world.run("run build").passes().says("bun run build");
    }
}

#[test]
fn a_manifest_that_npm_accepts_is_accepted() {
    for field in [
        &br#""packageManager": 7"#[..],
        br#""packageManager": "other@1.0.0""#,
        br#""scripts": null"#,
        br#""size": 1e999"#,
        br#""description": "\ud800""#,
        b"\"description\": \"caf\xe9\"",
    ] {
        let world = World::new();
        world.write(
            "package.json",
            [b"{ ", field, br#", "scripts": { "build": "echo built", "odd": 1 } }"#].concat(),
        );
        for line in ["npm run build", "marshal run build"] {
            world.sh(line).finish().passes().shows("\nbuilt\n");
        }
    }
}

#[test]
fn servers_and_watchers_hold_no_build_slot() {
    let scripts = json!({
        "build": "tsc", "test:dev": "jest",
        "dev": "true", "start": "true", "watch": "true", "types": "tsc --watch", "ui": "vite",
    });
    let world = package("npm", scripts);
    let expected = json!([["build"], ["build"], [], [], [], [], []]);
    assert_eq!(each(&world.json("list"), "needs"), expected);
    world.run("init").passes();
    assert_eq!(each(&world.json("list"), "needs"), expected);
}
