//! What `gc` must never remove, and what it leaves when it is killed.

use std::fs::File;

use nix::sys::signal::Signal;

use crate::support::*;

const GC: &str = "gc --yes --older-than 0s";

#[track_caller]
fn kept_for(world: &World) -> Value {
    let reply = world.json(GC);
    assert_eq!(reply["folders"], json!([]));
    each(&reply["kept"], "reason")
}

#[test]
fn files_that_people_keep_under_target_stay() {
    let world = World::with_crates(&[]);
    world.shell("cargo build -q && cargo test -q && cargo doc -q && cp -R target/debug target/baseline");
    let kept = [
        "postgres-0/base/1/1259",
        "criterion/parse/base/estimates.json",
        "tmp/fixture",
        "notes.d",
        "doc/CNAME",
        "doc/book/index.html",
        "debug/app.db",
        "debug/app-before",
        "debug/app.v1.exe",
        "debug/app.s",
        "debug/libapp.before.so",
        "debug/data/app.sqlite",
        "debug/deps/app-0123456789abcdef.db",
        "debug/deps/libhand-made.so",
        "debug/build/mine/file",
        "debug/incremental/mine/file",
        "debug/examples/input.txt",
    ];
    kept.iter().for_each(|file| world.write(format!("target/{file}"), "mine"));
    world.run(GC).passes();
    for file in kept {
        assert_eq!(world.read(format!("target/{file}")), "mine", "{file}");
    }
    assert_eq!(world.shell("target/baseline/app"), "built\n");
    assert_eq!(world.shell("find target -type f -size +20 ! -path 'target/baseline/*'"), "");
}

#[test]
fn a_copy_of_a_profile_or_a_build_folder_stays_and_the_output_of_a_moved_worktree_goes() {
    let world = World::with_crates(&["../moved"]);
    world.shell("cargo build -q && cp -a target saved && mkdir target/old && cp -a target/debug target/old");
    world.shell("cp -a target/debug target/debug-old");
    world.shell("cd ../moved && cargo build -q && git worktree move ../moved ../there");
    world.run(GC).passes();
    assert!(!world.is_built(".") && !world.is_built("../there"));
    assert_eq!(
        world.shell("saved/debug/app; target/old/debug/app; target/debug-old/app"),
        "built\n".repeat(3)
    );
}

#[test]
fn a_read_only_folder_of_a_build_script_goes_too() {
    let world = World::with_crates(&[]);
    world.shell("cargo build -q && cd target/debug/build/part-*/out && mkdir m && touch m/f && chmod 555 m");
    // Root may write to any folder, unless it is mapped to another user and so loses its capabilities.
    let as_user = if nix::unistd::geteuid().is_root() { "unshare --map-user=1000" } else { "" };
    world.shell(&format!("{as_user} marshal {GC}"));
    assert_eq!(world.shell("ls -A target/debug/build"), "");
}

#[test]
fn no_link_is_followed_out() {
    let world = World::with_crates(&["../linked"]);
    world.shell("cargo build -q && cp -R target ../outside && cp -R target ../pristine");
    world.shell(
        "ln -s ../outside ../linked/target && cd target && ln -s ../../outside/debug release && cd debug && \
         rm -r deps && ln -s ../../../outside/debug/deps deps && \
         ln -s ../../../../outside build/link-0123456789abcdef && \
         for out in build/part-*/out; do ln -s \"$PROJECT/../outside\" $out/link; done",
    );
    world.run(GC).passes();
    assert!(!world.is_built("."));
    world.shell("diff -r ../outside ../pristine");
}

#[test]
fn a_folder_that_is_locked_has_a_running_program_or_has_a_run_is_kept() {
    let world = World::with_crates(&[]);
    world.shell("cargo build -q");
    let lock = File::open(world.path("target/debug/.cargo-lock")).unwrap();
    lock.lock_shared().unwrap();
    assert_eq!(kept_for(&world), json!(["locked"]));
    lock.unlock().unwrap();

    world.write("going", "");
    let mut program =
        world.command(world.path("target/debug/app")).arg(world.path("going")).current_dir("/").start();
    program.until_it_says("built");
    assert_eq!(kept_for(&world), json!(["process"]));
    world.shell("rm going");
    program.finish().passes();

    let mut run = world.holder("step", "--resource r");
    assert_eq!(kept_for(&world), json!(["run"]));
    world.release("step");
    run.finish().passes();
    assert!(world.is_built("."));
    world.run(GC).passes();
    assert!(!world.is_built("."));
}

#[test]
fn a_folder_that_is_built_while_gc_waits_for_its_answer_is_kept() {
    let world = World::with_crates(&[]);
    world.build_days_ago(".", 20);
    let mut gc = world.sh("(hold answer; echo y) | marshal gc").start();
    gc.until_it_says("[y/N]");
    world.shell("touch src/main.rs && cargo build -q");
    world.release("answer");
    gc.finish().passes().says("it has just been built");
    assert!(world.is_built("."));
}

#[test]
fn a_path_that_a_sandbox_wrote_into_the_state_folder_is_not_trusted() {
    let world = World::with_crates(&["../gone"]);
    world.package("../victim", "fn main() {}");
    world.shell("cd ../victim && cargo build -q");
    world.at("../gone", "run build").env("CARGO_TARGET_DIR", world.path("../outer")).finish().passes();
    world.shell("git worktree remove ../gone");
    for record in world.files("../state/worktrees") {
        world.write(&record, world.read(&record).replace("/outer", "/victim/target"));
    }
    assert_eq!(world.json(GC)["folders"], json!([]));

    // Sandboxed code can write a record that is right in every detail.
    world.at("../victim", "env").env("CODEX_SANDBOX", "1").finish().passes();
    assert_eq!(kept_for(&world), json!(["unconfirmed"]));
    world.marshal(GC).env("CODEX_SANDBOX", "1").finish().exits(1).says("outside the sandbox");
    assert!(world.is_built("../victim"));

    world.at("../victim", "env").finish().passes();
    world.run(GC).passes();
    assert!(!world.is_built("../victim"));
}

#[test]
fn a_worktree_that_only_sandboxes_use_is_collected_if_git_lists_it_beside_a_confirmed_one() {
    let world = World::with_crates(&["../agent"]);
    world.run("env").passes();
    world.at("../agent", "run build").env("CODEX_SANDBOX", "1").finish().passes();
    world.at("../home", GC).finish().passes();
    assert!(!world.is_built("../agent"));
}

#[test]
fn a_kill_after_any_removal_leaves_a_folder_that_cargo_builds_correctly() {
    let world = World::with_crates(&[]);
    let killed_at = |point| world.marshal(GC).env("MARSHAL_FAIL_AT", point).finish();
    world.shell("cargo build -q && cp -a target ../whole");
    // Each round removes one more path than the last, until none is left.
    let mut removals = 0;
    while killed_at("gc").status.code().is_none() {
        removals += 1;
        if removals % 3 == 1 {
            let printed = world
                .shell("cp -a target ../partial && cargo run -q && rm -r target && mv ../partial target");
            assert_eq!(printed, "built\n", "after {removals} removals");
        }
    }
    assert!(removals > 10 && !world.is_built("."));

    world.shell("rm -r target && mv ../whole target");
    killed_at("gc-rename").dies_by(Signal::SIGKILL);
    assert_eq!(world.shell("cargo run -q"), "built\n");
    world.run(GC).passes();
    assert_eq!(world.shell("find target -name '.marshal-gc-*'"), "");
}
