//! What `gc` chooses to remove, by hand and in the background.

use crate::support::*;

/// More than any disk has free.
const PLENTY: &str = "1000000GiB";

fn planned(world: &World, flags: &str) -> Value {
    each(&world.json(&format!("gc --dry-run {flags}"))["folders"], "path")
}

#[test]
fn old_output_goes_after_a_yes_and_cargo_builds_it_again() {
    let world = World::with_crates(&["../old", "../older"]);
    for (folder, days) in [(".", 13), ("../old", 15), ("../older", 40)] {
        world.build_days_ago(folder, days);
    }
    let [older, old, own] = ["../older/target", "../old/target", "target"].map(|folder| world.path(folder));
    assert_eq!(planned(&world, ""), json!([older, old]));
    assert_eq!(planned(&world, "--older-than 30d"), json!([older]));
    assert_eq!(planned(&world, &format!("--free {PLENTY}")), json!([older, old, own]));
    assert_eq!(planned(&world, "--free 1KiB"), json!([]));
    world.run("gc").exits(1).shows("built 40d 0h ago").says("nothing was changed");
    assert!(world.is_built("../older"));

    let size = || world.json("worktrees")[1]["build_bytes"].as_u64().unwrap();
    let (before, promised) = (size(), world.json("gc --dry-run")["folders"][1]["bytes"].as_u64().unwrap());
    world.sh("echo y | marshal gc").finish().passes().says("Freed");
    assert_eq!(before - size(), promised);
    assert_eq!([".", "../old", "../older"].map(|folder| world.is_built(folder)), [true, false, false]);
    assert_eq!(world.shell("cd ../old && cargo run -q"), "built\n");
    world.run("gc").passes().shows("there is nothing to remove");
}

#[test]
fn files_that_two_folders_share_count_once() {
    let world = World::with_crates(&["../copy"]);
    world.build_days_ago(".", 20);
    let alone = world.json("gc --dry-run")["bytes"].as_u64().unwrap();
    world.shell("cp -Rl target ../copy/target");
    let both = world.json("gc --dry-run");
    assert_eq!(both["folders"].as_array().unwrap().len(), 2);
    // Only the folders themselves are not shared.
    assert!((alone..alone * 11 / 10).contains(&both["bytes"].as_u64().unwrap()), "{alone} {both}");
}

#[cfg(target_os = "linux")]
#[test]
fn free_stops_once_the_disk_has_enough() {
    let world = World::with_crates(&[]);
    world.build_days_ago(".", 0);
    let script = r#"
        mkdir ../disk && mount -t tmpfs -o size=200m disk ../disk
        for day in 01 02 03; do
            git worktree add -q --detach ../disk/$day && cp -a target ../disk/$day
            head -c 30000000 /dev/zero > ../disk/$day/target/debug/deps/libbig-0123456789abcdef.rlib
            find ../disk/$day/target -type f -exec touch -t 202001${day}0000 {} +
        done
        head -c 1000000000 /dev/zero > ../disk/filler 2> /dev/null
        marshal gc --yes --free 50MB > /dev/null
        ls ../disk/*/target/debug/app"#;
    world
        .command("unshare")
        .args(["-rm", "sh", "-c", script])
        .finish()
        .passes()
        .prints("../disk/03/target/debug/app\n");
    assert!(world.is_built("."));
}

#[test]
fn the_folder_of_a_gone_worktree_goes_at_any_age_unless_another_uses_it() {
    let world = World::with_crates(&["../a", "../b", "../c", "../d", "../moved"]);
    let build = |folder, target| {
        world.at(folder, "run build").env("CARGO_TARGET_DIR", world.path(target)).finish().passes();
    };
    build("../a", "../own");
    world.shell("cargo test -q --target-dir ../older && git worktree add -q ../e");
    build("../e", "../older");
    build("../b", "../common");
    build("../c", "../common");
    build("../d", "../common-unseen");
    build("../moved", "../of-moved");
    world.package("../stranger", "fn main() {}");
    world.shell("cd ../stranger && cargo build -q --target-dir ../common-unseen");
    world.shell("git worktree remove ../a && rm -rf ../b ../d ../e && mv ../moved ../there");
    assert_eq!(world.json("worktrees")[0]["state"], "gone");

    let removed = world.json("gc --yes");
    assert_eq!(each(&removed["folders"], "path"), json!([world.path("../own")]));
    assert_eq!(removed["folders"][0]["reason"], "worktree-gone");
    assert!(!world.has("../own"));
    world.shell("git worktree remove ../c && marshal clean");
    assert_eq!(planned(&world, ""), json!([world.path("../common")]));
}

#[test]
fn a_separate_build_dir_and_documentation_go_too() {
    let world = World::with_crates(&[]);
    world.write(".cargo/config.toml", "build.build-dir = '../builds/{workspace-path-hash}'");
    world.shell("marshal run build && marshal run doc && marshal gc --yes --older-than 0s");
    assert_eq!(world.shell("find target ../builds -type f -size +20"), "");
    world.shell("cargo doc -q");
    assert!(world.has("target/doc/app/index.html") && world.has("target/doc/static.files"));
}

#[test]
fn the_store_of_compiled_crates_loses_what_is_old_or_over_its_limit() {
    let world = World::with_crates(&[]);
    world.write("../config/marshal/marshal.toml", "warm-start = true");
    world.run("run build").passes();
    let entries = || world.json("cache")["entries"].as_u64().unwrap();
    until("the results are stored", || world.files("../cache/marshal/crates/claims").is_empty());
    let stored = entries();
    assert!(stored > 1 && world.json("gc --yes")["cache_entries"] == 0);

    world.write("../config/marshal/marshal.toml", "cache.max-size = '1KiB'");
    assert_eq!(world.json("gc --dry-run")["cache_entries"], stored);
    world.write("../config/marshal/marshal.toml", "");
    world.age("../cache/marshal/crates", 15);
    assert_eq!(world.json("gc --yes")["cache_entries"], stored);
    assert_eq!(entries(), 0);
}

#[test]
fn keep_free_empties_other_folders_in_the_background_and_nothing_goes_without_it() {
    let world = World::with_crates(&["../old"]);
    world.build_days_ago("../old", 100);
    world.run("run build").passes().never_mentions("keep-free");
    world.write("../config/marshal/marshal.toml", "gc.keep-free = '1KiB'");
    world.run("run build").passes().never_mentions("keep-free");
    assert!(world.is_built("../old") && !world.has("../state/gc.lock"));

    world.write("../config/marshal/marshal.toml", format!("gc.keep-free = '{PLENTY}'"));
    world.run("run build").passes().says("as `gc.keep-free` asks");
    until("the old output is gone", || !world.is_built("../old"));
    std::fs::File::open(world.path("../state/gc.lock")).unwrap().lock().unwrap();
    assert!(world.is_built("."));

    world.write("marshal.toml", "gc.keep-free = '1GiB'");
    world.run("check").exits(1).says("a project's file cannot set `gc`");
}

#[test]
fn a_run_that_is_short_of_disk_says_what_gc_would_free() {
    let world = World::with_crates(&["../old"]);
    world.build_days_ago("../old", 1);
    let size = bytesize::ByteSize(world.json("gc --dry-run --older-than 0s")["bytes"].as_u64().unwrap());
    let advice = format!("`cargo marshal gc --free {PLENTY}` would free {size}");
    world.write("marshal.toml", format!("resources.build.min-free-disk = '{PLENTY}'"));
    world.start("run --resource build -- true").until_it_says(&advice);
    world.run("run --no-wait --resource build -- true").exits(4).says(&advice);
    assert!(world.is_built("../old"));
}

#[test]
fn a_goal_that_cannot_be_reached_is_pointed_out() {
    let world = World::with_crates(&[]);
    world.run("gc --dry-run --free 1000TiB").passes().says("leaves less than");
    world.run("gc --dry-run --free 1KiB").passes().never_mentions("leaves less than");
}
