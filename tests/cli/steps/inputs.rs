//! What counts as a step's input beside its `sources`, and what lists of globs mean.

use super::command_runs;
use crate::support::*;

const CHAIN: &str = "
[steps]
lib = { shell = 'mkdir -p out && cut -c1 lib.in > out/lib', sources = 'lib.in', outputs = 'out', cwd = 'lib' }
middle.after = 'lib'
app = { shell = 'cat lib/out/lib app.in >> runs', sources = 'app.in', after = 'middle' }
";

fn chain(config: &str) -> World {
    let world = World::with(config);
    world.write("lib/lib.in", "a1");
    world.write("app.in", "");
    world
}

/// Runs the step `app`, and returns whether its command ran.
#[track_caller]
fn app_runs(world: &World) -> bool {
    !world.run("run app").passes().stderr.contains("Up to date app")
}

/// Checks that the step is up to date, that `change` makes it run for the reason `what`, and that it is then up
/// to date again. `before` is shell text that precedes each command from then on.
#[track_caller]
fn check_change(world: &World, change: &str, before: &str, what: &str) {
    world.sh(change).finish().passes();
    let why = world.sh(&format!("{before} marshal why s --json")).finish().passes().json();
    assert_eq!(why["steps"][0]["changed"]["what"], what, "{change} {before}");
    for summary in ["Passed s", "Up to date s"] {
        world.sh(&format!("{before} marshal run s")).finish().passes().says(summary);
    }
}

#[test]
fn the_outputs_of_earlier_steps_are_inputs() {
    let world = chain(CHAIN);
    assert!(app_runs(&world) && !app_runs(&world));
    world.write("lib/lib.in", "a2");
    assert!(!app_runs(&world));
    world.write("lib/lib.in", "b1");
    assert!(app_runs(&world) && !app_runs(&world));

    world.write("lib/lib.in", "c1");
    world.run("run lib").passes();
    world.run("why app").passes().shows("`lib/out/lib` was edited");
    assert!(app_runs(&world));
    assert_eq!(world.read("runs"), "a\nb\nc\n");
}

#[test]
fn an_earlier_step_with_no_outputs_counts_each_time_that_it_runs() {
    for outputs in ["", "outputs = 'misspelt', "] {
        let world = chain(&CHAIN.replace("outputs = 'out', ", outputs));
        assert!(app_runs(&world) && !app_runs(&world));
        world.write("lib/lib.in", "b1");
        assert!(app_runs(&world) && !app_runs(&world));
        world.run("run --force lib").passes();
        let changed = &world.json("why app")["steps"][1]["changed"];
        assert_eq!(*changed, json!({ "what": "earlier-step", "names": ["lib"] }));
        assert!(app_runs(&world) && !app_runs(&world));
    }
    let world = chain(&CHAIN.replace("outputs = 'out', ", ""));
    assert!(app_runs(&world));
    world.write("lib/lib.in", "b1");
    assert_eq!(each(&world.json("run --dry-run app")["steps"], "would"), json!(["run", "run"]));
}

#[test]
fn a_step_is_never_skipped_after_one_that_always_runs_and_declares_nothing() {
    for earlier in ["run = 'true'", "run = 'hold server', service = true"] {
        let world = World::with(&format!(
            "steps.first = {{ {earlier} }}\nsteps.app = {{ run = 'true', sources = 'marshal.toml', after = 'first' }}"
        ));
        world.run("check").passes().says("`app` is never skipped, since `first`");
        assert!(app_runs(&world) && app_runs(&world), "{earlier}");
    }
    let world = chain(&CHAIN.replace("sources = 'lib.in', ", ""));
    assert!(app_runs(&world) && !app_runs(&world));
}

#[test]
fn the_toolchain_and_cargos_settings_are_inputs() {
    let rustc = "printf '#!/bin/sh\\n%s \"$@\" || exit\\ntest \"$1\" != -vV || cat \"$PROJECT/../version\"' \"$(command -v rustc)\"";
    for command in ["cargo = 'check'", "shell = 'cd . && cargo check'"] {
        let world = World::with(&format!("steps.s = {{ {command}, sources = 'src' }}"));
        world.package("", "fn main() { let unused = 1; }");
        world.write("../version", "");
        world.sh(&format!("{rustc} > ../rustc && chmod +x ../rustc && mv ../rustc ../bin")).finish().passes();
        check_change(&world, "true", "", "never-ran");
        world.marshal("run s").env("RUSTFLAGS", "-Dwarnings").finish().exits(101);
        check_change(&world, "true", "", "last-run");

        check_change(&world, "echo 'another: build' > ../version", "", "tools");
        check_change(&world, "mkdir .cargo && echo 'env.A = \"1\"' > .cargo/config.toml", "", "tools");
        check_change(
            &world,
            "mkdir -p ../cargo-home && echo 'env.B = \"1\"' > ../cargo-home/config.toml",
            "",
            "tools",
        );
        check_change(&world, "printf '[profile.dev]\\nopt-level = 1' >> Cargo.toml", "", "tools");
        check_change(&world, "true", "CARGO_PROFILE_DEV_DEBUG=0", "variable");

        world.install_shim();
        let harmless = ". ../profile; CARGO_PROFILE_DEV_DEBUG=0 CARGO_TERM_COLOR=never CARGO_BUILD_JOBS=1";
        world.sh(&format!("{harmless} cargo marshal run s")).finish().passes().says("Up to date s");
    }
}

#[test]
fn the_programs_and_the_variables_that_a_script_names_are_inputs() {
    let world =
        World::with("steps.s = { shell = 'tool && ./own \"${STAGE:-}\" | copy', sources = 'marshal.toml' }");
    world.program("tool", "true");
    world.program("../project/own", "true");
    world.sh("cp \"$(command -v cat)\" ../bin/copy").finish().passes();
    check_change(&world, "true", "", "never-ran");
    check_change(&world, "echo ': 2' >> ../bin/tool", "", "tools");
    check_change(&world, "echo ': 2' >> own", "", "tools");
    check_change(&world, "touch -t 200001010000 ../bin/copy", "", "tools");
    check_change(&world, "true", "STAGE=production", "variable");
}

#[test]
fn an_edit_during_a_run_that_rewrites_its_sources_is_not_recorded_as_passed() {
    for (sources, outputs) in
        [("['src', 'marshal.toml']", "'src/**/*.rs'"), ("['**', '!runs']", "'src'"), ("'src'", "'src'")]
    {
        for is_in_git in [false, true] {
            let world = World::with(&format!(
                "steps.fix = {{ shell = 'echo >> runs; touch src/a.rs; eval \"$(printenv THEN)\"', sources = {sources}, outputs = {outputs} }}"
            ));
            world.write("src/a.rs", "");
            world.write("src/notes.txt", "");
            if is_in_git {
                world.worktrees(&[]);
            }
            for edit in ["echo broken >> src/a.rs", "echo broken > src/new.rs"] {
                assert!(command_runs(&world, &format!("THEN='{edit}' run --force fix")));
                assert!(
                    command_runs(&world, "run fix") && !command_runs(&world, "run fix"),
                    "{sources} {edit}"
                );
            }
        }
    }
}

#[test]
fn what_a_step_generates_under_a_wide_glob_is_no_source() {
    for has_built_before in [false, true] {
        let world = World::with(
            "[steps.build]\nshell = 'echo >> runs; mkdir -p dist/cache; echo $$ | tee dist/app > dist/cache/$$'
             sources = ['**', '!runs']\noutputs = ['dist/**', '!dist/cache/**', '*.optional']",
        );
        if has_built_before {
            world.write(".gitignore", "dist");
            world.write("dist/app", "");
            world.worktrees(&[]);
        }
        for change in ["true", "echo 1 > source", "echo 2 > source", "rm dist/app"] {
            world.sh(change).finish().passes();
            assert!(command_runs(&world, "run build"), "{change}");
            world.write("dist/cache/other", change);
            assert!(!command_runs(&world, "run build"), "{change}");
        }
    }
}

#[test]
fn a_later_glob_puts_back_what_an_exclusion_took_away() {
    let world = World::with(
        "steps.s = { shell = 'echo >> runs', sources = ['!**/*.log', 'src', '!src/gen', 'src/gen/by-hand*'] }",
    );
    world.write("src/a", "");
    world.write("src/gen/by-hand", "");
    assert!(command_runs(&world, "run s"));
    for (file, counts) in [("src/gen/made", false), ("src/gen/by-hand.log", false), ("src/gen/by-hand", true)]
    {
        world.write(file, "edited");
        assert_eq!(command_runs(&world, "run s"), counts, "{file}");
    }
}
