//! The store stays within its size, survives damage and kills, and keeps sandboxes apart.

use std::path::PathBuf;

use crate::support::*;

const STORE: &str = "../cache/marshal/crates";

fn stored_files(world: &World, name: &str) -> Vec<PathBuf> {
    let entries = world
        .files(&format!("{STORE}/units"))
        .into_iter()
        .flat_map(|unit| world.files(unit.to_str().unwrap()));
    entries.map(|entry| entry.join(name)).filter(|file| file.exists()).collect()
}

/// A large result of an edit is stored in the background.
fn settled_store(world: &World) -> Value {
    until("nothing is being stored", || world.files(&format!("{STORE}/claims")).is_empty());
    world.json("cache")
}

#[test]
fn an_edit_loop_stays_incremental_and_keeps_only_its_first_and_newest_results() {
    let world = Siblings::new("a b");
    world.app("a");
    for name in ["one", "two", "three"] {
        world.write("../a/own/src/lib.rs", format!("pub const NAME: &str = {name:?};"));
        world.app("a").shows(name);
        assert_eq!(settled_store(&world)["entries"], Siblings::CRATES + 2);
    }
    assert_eq!(world.files("../a/target/debug/incremental").len(), 2);
    world.app("b").prints(Siblings::PRINTS);
    world.assert_all_reused("b");
}

#[test]
fn the_store_drops_what_was_used_longest_ago() {
    let world = World::with("warm-start = true");
    let build = |name: &str| {
        world.package(name, &format!("fn main() {{ print!({name:?}) }}"));
        let script = format!("cd {name} && rm -rf target && marshal run --resource build -- cargo run");
        world.sh(&script).finish().passes().prints(name)
    };
    build("kept");
    let limit = world.json("cache")["bytes"].as_u64().unwrap() * 5 / 2;
    world.write("../config/marshal/marshal.toml", format!("cache.max-size = '{limit} B'"));
    build("dropped");
    build("kept").says("Reused");
    build("newest");
    assert!(world.json("cache")["bytes"].as_u64().unwrap() <= limit);
    build("kept").says("Reused");
    build("dropped").never_mentions("Reused");
}

#[test]
fn a_damaged_entry_is_compiled_again_and_replaced() {
    let world = Siblings::new("a b");
    world.app("a");
    let flip_a_byte = |file: &PathBuf| {
        let mut bytes = std::fs::read(file).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        std::fs::write(file, bytes).unwrap();
    };
    let truncate = |file: &PathBuf| std::fs::write(file, "").unwrap();
    let remove = |file: &PathBuf| std::fs::remove_file(file).unwrap();
    let damages =
        [("0", flip_a_byte as fn(&PathBuf)), ("entry.json", flip_a_byte), ("0", truncate), ("0", remove)];
    for (name, damage) in damages {
        stored_files(&world, name).iter().for_each(damage);
        world
            .passes_in("b", "cargo clean && marshal run app")
            .prints(Siblings::PRINTS)
            .never_mentions("Reused");
    }
    world.passes_in("a", "cargo clean && marshal run app").says("Reused 6 of 6");
}

#[test]
fn a_kill_while_storing_or_restoring_leaves_nothing_that_a_build_would_trust() {
    let world = Siblings::new("a b");
    for (worktree, point) in [("a", "cache-store"), ("b", "cache-restore")] {
        world
            .sh_in(worktree, &format!("MARSHAL_FAIL_AT={point} marshal run app"))
            .finish()
            .exits(101)
            .says("SIGKILL");
        world.app(worktree).prints(Siblings::PRINTS);
        assert_eq!(world.files(&format!("{STORE}/incoming")), [] as [PathBuf; 0]);
    }
    world.assert_all_reused("b");
}

#[test]
fn a_store_that_has_no_room_or_cannot_be_made_means_an_ordinary_compile() {
    let world = Siblings::new("a b");
    world.write("../config/marshal/marshal.toml", "cache.max-size = '1 B'");
    world.app("a").prints(Siblings::PRINTS);
    world.passes_in("a", "marshal cache explain").shows("larger than `cache.max-size`");
    assert_eq!(world.json("cache")["entries"], 0);

    world.write("../config/marshal/marshal.toml", "");
    world.sh(&format!("rm -r {STORE} && touch {STORE}")).finish().passes();
    world.app("b").prints(Siblings::PRINTS).never_mentions("warning");
}

#[test]
fn changing_a_reused_file_changes_no_other_worktree() {
    let world = Siblings::new("a b c");
    world.app("a");
    world.app("b");
    for worktree in ["a", "b"] {
        world.passes_in(worktree, "for file in target/debug/deps/*; do echo spoiled > $file; done");
    }
    world.app("c").prints(Siblings::PRINTS);
    world.assert_all_reused("c");
}

#[test]
fn a_sandbox_reads_the_users_store_and_only_sandboxes_read_what_it_stores() {
    let world = Siblings::new("a b c d");
    world.app("a");
    let run_edited = |worktree: &str, variables: &str| {
        world.write(format!("../{worktree}/own/src/lib.rs"), r#"pub const NAME: &str = "sandboxed";"#);
        world.passes_in(worktree, &format!("{variables} marshal run app"))
    };
    run_edited("b", "SANDBOX_RUNTIME=1").says("Reused 4 of 6");
    let store = world.json("cache");
    assert!(store["entries"] == Siblings::CRATES && store["sandbox_bytes"] != 0, "{store}");
    run_edited("c", "SANDBOX_RUNTIME=1").says("Reused 6 of 6");
    run_edited("d", "").says("Reused 4 of 6");

    world.run("clean").passes();
    assert_eq!(world.json("cache")["sandbox_bytes"], 0);
}
