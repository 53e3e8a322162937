//! A warm start that is killed, or finds something wrong, leaves nothing that cargo wrongly trusts.

use nix::sys::signal::Signal;

use crate::support::*;

const ALL_CRATES: &str = "app base maker own top";

/// Creates these worktrees, and builds `../a` with plain cargo.
fn with_first_built(names: &str) -> Siblings {
    let world = Siblings::new(names);
    world.passes_in("a", "cargo build");
    world
}

#[test]
fn a_kill_in_the_copy_leaves_no_half_made_unit() {
    let world = with_first_built("a b c");
    for (point, name) in [("warm-copy", "b"), ("warm-publish", "c")] {
        world.sh_in(name, "marshal run app").env("MARSHAL_FAIL_AT", point).finish().exits(137);
    }
    assert!(world.has("../b/target/debug/.marshal/staging"));
    world.compare_with_cold_build("b", "", "").compiles("app own");
    assert!(!world.has("../b/target/debug/.marshal/staging"));
    world.passes_in("c", "cargo run").says("Compiling top").prints(Siblings::PRINTS);
}

#[test]
fn a_unit_that_is_half_cleaned_or_being_rebuilt_is_left_with_all_above_it() {
    let world = with_first_built("a b c");
    world.passes_in("a", "find target -name spare.txt -delete");
    world.compare_with_cold_build("b", "", "").compiles("app own top");
    world.passes_in("a", "rm -r ../b/target && : > $(find target -name lib-base)");
    world.compare_with_cold_build("c", "", "").compiles("app base own top");
}

#[test]
fn a_layout_or_a_fingerprint_that_is_unknown_means_a_cold_build() {
    let world = with_first_built("a b c");
    world
        .passes_in("a", "for file in $(find target -name '*.json'); do echo '{\"version\":2}' > $file; done");
    world.compare_with_cold_build("b", "", "").compiles(ALL_CRATES).never_mentions("Took");

    let cargo = world.sh("command -v cargo").finish().passes().stdout;
    let moves =
        r#"find "$CARGO_BUILD_BUILD_DIR" -depth -name '*fingerprint' -exec sh -c 'mv $0 $0.2' {} ';'"#;
    let script = format!("echo $1 >> $PROJECT/calls; {} \"$@\" && exit; {moves}; exit 101", cargo.trim());
    world.program("cargo", &script);
    world.app("c").compiles(ALL_CRATES).never_mentions("Took").prints(Siblings::PRINTS);
    world.write("calls", "");
    world.app("c");
    assert_eq!(world.read("calls"), "run\n");
}

#[test]
fn what_another_compiler_made_or_an_edited_download_is_not_taken() {
    let world = with_first_built("a b c");
    world.passes_in("a", "sed -i.old 's/base-/edited-/' ../cargo-home/registry/src/*/base-1.0.0/src/lib.rs");
    world.compare_with_cold_build("b", "", "").compiles("app base own top").shows("edited-1.0.0");
    world.passes_in("b", "rm -r ../a && perl -pi -e 's/rustc 1/rustc 9/' $(find target -name '*.rmeta')");
    world.compare_with_cold_build("c", "", "").compiles(ALL_CRATES).never_mentions("Took");
}

#[test]
fn sources_that_are_vendored_in_each_worktree_are_not_taken() {
    let world = Siblings::new("a b");
    for name in ["a", "b"] {
        world.passes_in(name, "cargo vendor --respect-source-config");
        let config = "source.crates-io.replace-with = 'vendored'\nsource.vendored.directory = 'vendor'";
        world.write(format!("../{name}/.cargo/config.toml"), config);
        world.app(name).compiles(ALL_CRATES).never_mentions("Took");
    }
}

#[test]
fn two_builds_of_one_dependency_are_never_mixed() {
    let world = Siblings::prepared("a b c", |world| {
        world.publish("above", &["top"], &[("src/lib.rs", "pub fn text() -> String { top::text() }")]);
        world.depend_on("above", "'1'");
        for name in ["leaf1", "leaf2", "leaf3", "leaf4"] {
            world.publish(name, &[], &[("src/lib.rs", "pub fn text() -> u8 { 1 }")]);
            world.depend_on(name, "'1'");
        }
    });
    // This worktree's `top` is older than the sibling's `above`, so cargo would trust the two together.
    world.passes_in("b", "cargo build -p top");
    world.passes_in("a", "cargo build");
    world.compare_with_cold_build("b", "", "").compiles("above app own").says("Took 5");
    // This worktree's `above` is newer than the sibling's `top`, so cargo would trust the two together.
    world.passes_in("c", "cargo build -p above && cargo clean -p top");
    world.compare_with_cold_build("c", "", "").compiles("above app own top").says("Took 5");
}

#[test]
fn a_copy_that_would_cost_more_than_the_build_is_skipped() {
    let script = r#"fn main() { std::fs::File::create(std::env::var("OUT_DIR").unwrap() + "/big").unwrap().set_len(40 << 30).unwrap() }"#;
    let world = Siblings::prepared("a b", |world| {
        world.publish("bulky", &["base"], &[("build.rs", script), ("src/lib.rs", "pub use base::text;")]);
        world.depend_on("bulky", "'1'");
    });
    world.passes_in("a", "cargo build");
    world.app("b").compiles("app bulky own");
}

#[cfg(target_os = "linux")]
#[test]
fn a_copy_that_would_leave_the_disk_short_is_skipped() {
    let world = with_first_built("a b");
    world.program("scene", "mkdir target && mount -t tmpfs -o size=200m small target && marshal run app");
    world
        .passes_in("b", "unshare -Urm scene")
        .compiles(ALL_CRATES)
        .says("nothing is taken from")
        .prints(Siblings::PRINTS);
}

#[test]
fn a_command_that_cargo_refuses_fails_as_it_would_and_keeps_its_warm_start() {
    let world = with_first_built("a b");
    let done = world.sh_in("b", "marshal run app -- --features bogus").finish().exits(101);
    assert_eq!(done.stderr.matches("error:").count(), 1, "{}", done.stderr);
    assert!(!world.has("../b/target"));
    world.app("b").compiles("app own");
}

#[test]
fn a_trial_that_hangs_ends_with_its_run() {
    let world = with_first_built("a b");
    let cargo = world.sh("command -v cargo").finish().passes().stdout;
    let hangs = "trap 'touch $PROJECT/ended; exit' TERM; hold trial & wait";
    world.program("cargo", &format!("[ $1 = metadata ] && exec {} \"$@\"; {hangs}", cargo.trim()));
    let mut run = world.sh_in("b", "exec marshal run app").start();
    let trial = world.began("trial");
    run.signal(Signal::SIGTERM);
    run.finish().dies_by(Signal::SIGTERM);
    assert!(world.has("ended") && !is_alive(trial));
}

#[test]
fn the_trial_never_runs_the_program_whatever_the_flags() {
    let world = Siblings::prepared("a b", |world| {
        world.write("src/main.rs", r#"fn main() { std::process::Command::new("sh").args(["-c", "echo run >> runs"]).status().unwrap(); }"#);
    });
    world.passes_in("b", "RUSTFLAGS=--print=native-static-libs marshal run app");
    assert_eq!(world.read("../b/runs"), "run\n");
}

#[test]
fn a_build_script_never_runs_again_among_the_siblings_files() {
    let script = r#"fn main() { println!("cargo::rerun-if-env-changed=MODE\ncargo::rerun-if-changed=data");
        let file = std::env::var("OUT_DIR").unwrap() + "/mode";
        let mode = format!("{:?} {:?} {}", std::env::var("MODE").ok(), option_env!("BUILT"), std::fs::read_to_string("data").unwrap());
        if !std::fs::exists(&file).unwrap() { std::fs::write(file, mode).unwrap() } }"#;
    let library = r#"pub fn text() -> &'static str { include_str!(concat!(env!("OUT_DIR"), "/mode")) }"#;
    let world = Siblings::prepared("a b c d e f", |world| {
        world.publish("once", &[], &[("build.rs", script), ("src/lib.rs", library), ("data", "first")]);
        world.depend_on("once", "'1'");
    });
    world.passes_in("a", "cargo build");
    world.compare_with_cold_build("b", "MODE=b", "").compiles("app once own").shows("Some(\"b\") None first");
    world.write("../c/.cargo/config.toml", "env.MODE = 'c'");
    world.compare_with_cold_build("c", "", "").compiles("app once own").shows("Some(\"c\") None");
    world.compare_with_cold_build("d", "BUILT=d", "").compiles("app once own").shows("None Some(\"d\")");
    world.sh("rm -r ../b ../c ../d").finish().passes();
    world.compare_with_cold_build("e", "", "").compiles("app own");
    world.passes_in(
        "a",
        "for file in ../cargo-home/registry/src/*/once-1.0.0/data; do echo edited > $file; done",
    );
    world.compare_with_cold_build("f", "", "").compiles("app once own").shows("None None edited");
}

#[test]
fn nothing_is_taken_from_a_sibling_with_another_compiler_wrapper() {
    let world = with_first_built("a b c d e");
    world.program("flagged", r#"exec "$@" --cfg flag"#);
    world.compare_with_cold_build("b", "RUSTC_WRAPPER=flagged", "").compiles(ALL_CRATES).shows("flag=true");
    world.write("../c/.cargo/config.toml", "build.rustc-wrapper = 'flagged'");
    world.compare_with_cold_build("c", "", "").compiles("app own").says("/b").shows("flag=true");
    world.sh("rm -r ../a ../c/target/debug/.marshal").finish().passes();
    world.compare_with_cold_build("d", "", "").compiles(ALL_CRATES).shows("flag=false");
    world.program("sccache", r#"exec "$@""#);
    world.compare_with_cold_build("e", "RUSTC_WRAPPER=sccache", "").compiles("app own").says("/d");
}

#[test]
fn nothing_is_taken_where_the_config_overrides_paths() {
    let world = Siblings::new("a b");
    let overridden = world.path("../sources/base-1.0.0");
    world.append("../cargo-home/config.toml", &format!("paths = ['{}']", overridden.display()));
    world.app("a");
    world.app("b").compiles(ALL_CRATES);
}
