//! What is reused, through which commands, and what marshal says about it.

use crate::support::*;

#[test]
fn a_second_worktree_starts_no_compiler_even_after_the_first_is_gone() {
    let world = Siblings::new("a b");
    world.program("logging", r#"echo $CARGO_CRATE_NAME >> "$PROJECT/../compiles"; exec "$@""#);
    let compiles = || world.read("../compiles").split_whitespace().count() as u64;
    world.passes_in("a", "RUSTC_WRAPPER=logging marshal run app").never_mentions("Reused");
    assert_eq!(compiles(), Siblings::CRATES);
    world.sh("git worktree remove --force ../a").finish().passes();
    world
        .passes_in("b", "RUSTC_WRAPPER=logging marshal run app")
        .prints(Siblings::PRINTS)
        .says("Reused 6 of 6 crates");
    assert_eq!(compiles(), Siblings::CRATES);

    let [second, first] = [0, 1].map(|index| world.json("history")["runs"][index].clone());
    assert_eq!([&first["reused_crates"], &first["saved_cpu_ms"], &second["reused_crates"]], [0, 0, 6]);
    assert!(
        second["saved_cpu_ms"].as_u64() > Some(0)
            && second["saved_cpu_ms"].as_u64() <= first["cpu_ms"].as_u64()
    );
    assert_eq!(world.json("history")["saved"]["saved_cpu_ms"], second["saved_cpu_ms"]);
    assert!(world.run("history").stdout.starts_with("6 crates reused, "));
    let store = world.json("cache");
    assert_eq!((&store["hit_rate"], &store["entries"]), (&json!(0.5), &json!(6)));
    world.run("cache").passes().shows("50%: 6 crates reused and 6 compiled").shows("of 20.0 GiB");
}

#[test]
fn every_kind_of_build_is_reused_and_plain_cargo_finds_it_fresh() {
    let world = Siblings::new("a b");
    let host = world.sh("rustc --print host-tuple").finish().stdout;
    let for_target = format!("build --target {}", host.trim());
    for command in ["check", "clippy", "test --no-run", "build --release", &for_target] {
        for worktree in ["a", "b"] {
            world.passes_in(worktree, &format!("marshal run --resource build -- cargo {command}"));
        }
        world.assert_all_reused("b");
        for worktree in ["a", "b", "b"] {
            world
                .passes_in(worktree, &format!("cargo {command}"))
                .never_mentions("Compiling")
                .never_mentions("Checking");
        }
    }
}

#[test]
fn plain_cargo_builds_on_what_was_reused_and_marshal_on_what_plain_cargo_built() {
    let world = Siblings::new("a b c");
    world.app("a");
    world.app("b");
    world.write("../b/own/src/lib.rs", r#"pub const NAME: &str = "plain";"#);
    world.passes_in("b", "cargo run").shows("main plain").never_mentions("Compiling top");
    world.append("../b/src/main.rs", "// Edited.");
    world.app("b").shows("main plain");
    world.write("../b/own/src/lib.rs", r#"pub const NAME: &str = "again";"#);
    world.passes_in("b", "cargo build -p own");
    world.app("b").shows("main again");

    world.passes_in("c", "cargo build -p maker -p base");
    world.compare_with_cold_build("c", "", "");
    world.assert_all_reused("c");
}

#[test]
fn the_shim_a_script_a_job_and_a_fixed_capacity_all_reuse() {
    let world = Siblings::new("a b c d e f g");
    world.install_shim();
    world.app("a");
    world.passes_in("b", ". ../profile; cargo build").says("Reused 6 of 6");
    world.passes_in("c", "marshal run --resource other -- sh -c 'cargo build'").says("Reused 6 of 6");
    let job = world.passes_in("d", "marshal run --detach app").stdout;
    world.run(&format!("wait {job}")).passes();
    assert_eq!(world.json(&format!("cache explain {job}"))["reused_crates"], 6);
    world.write("../e/marshal.toml", world.read("marshal.toml").replace("'auto'", "1"));
    world.app("e").says("Reused 6 of 6");
    world.passes_in("f", ". ../profile; cargo run -q").prints(Siblings::PRINTS).never_mentions("Reused");
    until("the run is in history", || {
        world.sh_in("f", "marshal cache explain").finish().stdout.contains("reused 6")
    });
    world.passes_in("g", "CARGO_TARGET_DIR='../some where' marshal run app").prints(Siblings::PRINTS);
    world.assert_all_reused("g");
}

#[test]
fn a_branch_that_was_built_before_and_uncommitted_work_are_reused() {
    let world = Siblings::new("a b");
    world.app("a");
    world.publish_base("1.1.0");
    world.passes_in("a", "cargo update");
    world.write("../a/own/src/lib.rs", r#"pub const NAME: &str = "next";"#);
    world.commit("a");
    world.app("a").shows("main next macro top(base-1.1.0");
    let next = world.passes_in("a", "git rev-parse HEAD && git checkout -q HEAD~").stdout;
    world.app("a").prints(Siblings::PRINTS);
    world.assert_all_reused("a");

    world.passes_in("b", &format!("git checkout -q {next}"));
    world.app("b").shows("main next macro top(base-1.1.0");
    world.assert_all_reused("b");
    world.passes_in("a", &format!("git checkout -q {next}"));
    for worktree in ["b", "a"] {
        world.write(format!("../{worktree}/own/src/lib.rs"), r#"pub const NAME: &str = "draft";"#);
        world.app(worktree).shows("main draft");
    }
    world.assert_all_reused("a");
}

#[test]
fn warnings_and_artifacts_reach_cargo_with_this_worktrees_paths() {
    let world = Siblings::prepared("a b c", |world| world.append("own/src/lib.rs", "\nfn unused() {}"));
    let build = "cargo build --message-format=json | grep -v '\"fresh\":true' | sort";
    world.passes_in("a", &format!("marshal run --resource build -- {build}"));
    let reused =
        world.passes_in("b", &format!("marshal run --resource build -- {build}")).shows("never used");
    world.assert_all_reused("b");
    reused.prints(&world.passes_in("b", &format!("cargo clean && {build}")).stdout);

    let short = world.passes_in("c", "marshal run app -- --message-format=short");
    short.says("own/src/lib.rs:2:4: warning");
    world.assert_misses("c", "own message-format");
}

#[test]
fn explain_names_only_the_crates_with_a_reason_of_their_own() {
    let world = Siblings::new("a b");
    world.run("cache explain").exits(1).says("no recent run in this worktree");
    world.run("cache explain 12345678").exits(1).says("there is no run `12345678`");
    world.app("a");
    world.append("../b/own/src/lib.rs", "pub fn more() {}");
    world.app("b").says("Reused 4 of 6 crates");
    world.app("b").never_mentions("Reused");
    let explanation = world.passes_in("b", "marshal cache explain").shows("reused 4 crates and compiled 2");
    explanation.shows("own  the file `own/src/lib.rs` differs").shows("1 more").never_mentions("app");
    world
        .passes_in("a", "marshal cache explain app")
        .shows("top (build script)")
        .shows("the cache has no build");
}

#[test]
fn a_crate_that_is_compiled_again_to_the_same_result_does_not_spread_its_miss() {
    let world = Siblings::prepared("a b", |world| {
        let source = [("src/lib.rs", "pub fn text() -> u8 { 1 }")];
        world.add_member("low", "", &source);
        world.add_member("mid", "[dependencies]\nlow.path = '../low'", &source);
    });
    let build = |package| format!("marshal run --resource build -- cargo build -p {package}");
    world.passes_in("a", &build("mid"));
    world.passes_in("b", &format!("SOURCE_DATE_EPOCH=1 {}", build("low")));
    world.assert_misses("b", "low variable SOURCE_DATE_EPOCH");
    world.passes_in("b", &build("mid"));
    world.assert_all_reused("b");
}

#[test]
fn real_sccache_compiles_what_the_store_lacks() {
    let world = Siblings::new("a b");
    world.install("sccache");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let set_up = format!("export RUSTC_WRAPPER=sccache SCCACHE_SERVER_PORT={port} SCCACHE_IDLE_TIMEOUT=90;");
    let requests = || {
        let stats =
            world.passes_in("a", &format!("{set_up} sccache --show-stats --stats-format json")).json();
        stats["stats"]["requests_executed"].as_u64().unwrap()
    };
    world.passes_in("a", &format!("{set_up} marshal run app")).prints(Siblings::PRINTS);
    let after_first = requests();
    world.passes_in("b", &format!("{set_up} marshal run app")).prints(Siblings::PRINTS);
    let after_second = requests();
    world.passes_in("a", &format!("{set_up} sccache --stop-server"));
    assert!(after_first > 0 && after_second == after_first, "{after_first} {after_second}");
    // A server cannot be watched, so the crate that uses an unknown macro is never stored.
    world.assert_misses("b", "app not-observed");
}

#[test]
fn the_layout_with_a_folder_for_each_unit_is_reused_too() {
    const BY_UNIT: &str = "RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT=true";
    let world = Siblings::new("a b");
    world.passes_in("a", &format!("{BY_UNIT} marshal run app"));
    assert!(world.has("../a/target/debug/build/top"));
    world.compare_with_cold_build("b", BY_UNIT, "");
    world.assert_all_reused("b");
}
