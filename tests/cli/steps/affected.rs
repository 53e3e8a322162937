//! `run --affected`, which narrows cargo steps to the packages that have changed.

use serde_json::Value;

use crate::support::*;

const COMMIT: &str =
    "git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm change";

/// `c1` depends on `c0`, `c2` needs `c1` for its tests, and `c3` needs `c2` to build, if a feature is on. `c4` stands alone.
fn workspace(steps: &str) -> World {
    let world = World::with(steps);
    world.workspace("", 5);
    for (package, dependency) in [
        (1, "[dependencies]\nrenamed = { package = 'c0', path = '../c0' }"),
        (2, "[dev-dependencies]\nc1.path = '../c1'"),
        (3, "[build-dependencies]\nc2 = { path = '../c2', optional = true }"),
        (4, "[features]\nextra = []"),
    ] {
        let manifest = format!("c{package}/Cargo.toml");
        world.write(&manifest, format!("{}\n{dependency}", world.read(&manifest)));
    }
    world.write(".gitignore", "/target");
    world.sh("cargo generate-lockfile --offline && git init -qb main").finish().passes();
    commit(&world);
    world
}

fn commit(world: &World) {
    world.sh(COMMIT).finish().passes();
}

/// Returns the packages that the first step is narrowed to, which is null if it stays whole.
fn chosen(world: &World, line: &str) -> Value {
    world.json(&format!("run --dry-run {line}"))["steps"][0]["packages"].clone()
}

const CHECK: &str = "steps.check.cargo = 'check --workspace'";

#[test]
fn the_changed_packages_are_built_with_all_that_depend_on_them() {
    let world = workspace(CHECK);
    world
        .run("run --affected check")
        .passes()
        .says("no file differs")
        .says("Unaffected check")
        .never_mentions("Starting");
    world.write("c1/src/lib.rs", "// edited");
    world
        .run("run --affected check")
        .passes()
        .says("c1, c2, c3 (3 of 5 packages)")
        .says("Checking c3")
        .never_mentions("c4");
    world.write("c1/src/lib.rs", "broken");
    world.run("run --affected check").exits(101);

    for (change, packages) in [
        ("echo >> c0/src/lib.rs", json!(["c0", "c1", "c2", "c3"])),
        ("touch c4/untracked", json!(["c4"])),
        ("git mv c3/src/lib.rs c4/src/moved.rs && touch c3/src/main.rs", json!(["c3", "c4"])),
        ("touch README.md", json!(null)),
        ("echo >> Cargo.toml", json!(null)),
    ] {
        world.sh(&format!("git reset -q --hard && git clean -qfd && {change}")).finish().passes();
        assert_eq!(chosen(&world, "--affected check"), packages, "{change}");
    }
    world
        .run("run --affected check")
        .passes()
        .says("all its packages, since `Cargo.toml` belongs to no package");
}

#[test]
fn the_default_is_the_merge_base_with_the_default_branch() {
    let world = workspace(CHECK);
    let edit = |package| format!("echo >> {package}/src/lib.rs && {COMMIT}");
    world
        .sh(&format!("git branch work && {} && git checkout -q work && {}", edit("c3"), edit("c4")))
        .finish()
        .passes();
    assert_eq!(chosen(&world, "--affected check"), json!(["c4"]));
    assert_eq!(chosen(&world, "--affected=main check"), json!(["c3", "c4"]));
    assert_eq!(chosen(&world, "--affected=HEAD check"), json!([]));
    world.run("run --affected main check").exits(1).says("did you mean `--affected=main`?");
    world.run("run --affected=--output=file check").exits(1).says("git knows no commit");
    world.sh("git branch -qm main other").finish().passes();
    world.run("run --affected check").exits(1).says("cannot tell which branch is the default");
    world.sh("rm -rf .git").finish().passes();
    world.run("run --affected check").exits(1).says("not in git");
}

#[test]
fn a_step_is_never_widened_and_keeps_what_its_options_need() {
    let world = workspace(
        "[steps]
         some.cargo = 'check -qp c0 -p c[23]'
         except.cargo = 'check --all --exclude c2'
         featured.cargo = 'check --workspace --features extra'
         aliased.cargo = 'lint'
         inside = { cargo = 'check', cwd = 'c4' }
         build.cargo = 'build'
         other.run = 'true'
         use = { run = 'true', after = 'build' }",
    );
    world.write(".cargo/config.toml", "alias.lint = 'check --workspace'");
    commit(&world);
    world.write("c2/src/lib.rs", "// edited");
    for (step, packages) in [
        ("some", json!(["c2", "c3"])),
        ("except", json!(["c3"])),
        ("featured", json!(["c2", "c3", "c4"])),
        ("aliased", json!(["c2", "c3"])),
        ("inside", json!([])),
        ("build", json!(["c2", "c3"])),
        ("use", json!(null)),
        ("build other", json!(null)),
    ] {
        assert_eq!(chosen(&world, &format!("--affected {step}")), packages, "{step}");
        world.run(&format!("run --affected {step}")).passes();
    }
}

#[test]
fn a_package_at_the_root_does_not_own_the_files_of_the_whole_workspace() {
    let world = workspace(CHECK);
    world.write(
        "Cargo.toml",
        format!("{}\n[package]\nname = 'root'\nedition = '2024'", world.read("Cargo.toml")),
    );
    world.write("src/main.rs", "fn main() {}");
    world.run("run check").passes();
    commit(&world);
    world.write("src/module.rs", "");
    assert_eq!(chosen(&world, "--affected check"), json!(["root"]));
    world.write("rustfmt.toml", "");
    assert_eq!(chosen(&world, "--affected check"), json!(null));
}

#[test]
fn a_package_that_reads_another_ones_file_is_affected_by_it() {
    let world = workspace(CHECK);
    world.write("c3/data", "");
    world.write("c3/linked", "");
    world.write("c4/src/lib.rs", r#"pub const DATA: &str = include_str!("../../c3/data");"#);
    world.sh("ln -s ../c3/linked c4/link").finish().passes();
    commit(&world);
    for (file, packages) in
        [("data", json!(["c3", "c4"])), ("linked", json!(["c3", "c4"])), ("other", json!(["c3"]))]
    {
        world.sh(&format!("git reset -q --hard && echo >> c3/{file}")).finish().passes();
        assert_eq!(chosen(&world, "--affected check"), packages, "{file}");
    }
}

#[test]
fn a_narrowed_pass_is_no_pass_of_the_whole_step() {
    let world = workspace("steps.check = { cargo = 'check --workspace', sources = 'c*/src' }");
    world.write("c4/src/lib.rs", "broken");
    commit(&world);
    world.run("run --affected check").passes();
    world.run("run check").exits(101);

    world.write("c3/src/lib.rs", "// edited");
    world.run("run --affected check").passes();
    world.run("run --affected check").passes().says("Up to date");
    world.run("run check").exits(101);

    // A result that nobody has had is given to the next `--share` of the same work.
    for edit in ["// edited again", ""] {
        world.write("c3/src/lib.rs", edit);
        world.detach("--affected check");
        world.until_jobs_end();
        world.run("run --share check").exits(101);
    }
}

#[test]
fn a_change_of_features_can_break_a_package_that_does_not_depend_on_it() {
    let world = workspace(CHECK);
    let append = |file: &str, text: &str| world.write(file, format!("{}\n{text}", world.read(file)));
    append("c0/Cargo.toml", "[dependencies]\nc4.path = '../c4'");
    append("c3/Cargo.toml", "[dependencies]\nc4 = { path = '../c4', features = ['extra'] }");
    append("c4/src/lib.rs", "#[cfg(feature = \"extra\")] pub fn extra() {}");
    append("c0/src/lib.rs", "pub use c4::extra;");
    world.run("run check").passes();
    commit(&world);
    append("c3/Cargo.toml", "[lints.rust]\nunsafe_code = 'deny'");
    assert_eq!(chosen(&world, "--affected check"), json!(["c3"]));
    world.write("c3/Cargo.toml", world.read("c3/Cargo.toml").replace("'extra'", ""));
    world
        .run("run --affected check")
        .exits(101)
        .says("`c3/Cargo.toml` has changed its dependencies or features");
}

#[test]
fn a_step_runs_whole_if_an_earlier_one_changes_more_files() {
    let world = workspace(&format!("{CHECK}\nsteps.gen.run = 'cp c3/template c4/src/lib.rs'"));
    world.write("c3/template", "");
    commit(&world);
    world.write("c3/src/lib.rs", "// edited");
    for _ in 0..2 {
        world.run("run --affected --summary summary.json gen check").passes().says("cargo check -p c3");
    }
    world.write("c3/template", "broken");
    world
        .run("run --affected --summary summary.json gen check")
        .exits(101)
        .says("`c4/src/lib.rs` has changed since");
    assert!(!world.read("summary.json").contains("c3"));
}
