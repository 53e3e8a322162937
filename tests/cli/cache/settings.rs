//! Turning reuse on and off, and the commands that do so.

use crate::support::*;

#[test]
fn the_exceptions_of_both_files_add_up_and_either_can_turn_reuse_off() {
    let world = Siblings::new("a b c d e");
    world.app("a");
    let project = world.read("marshal.toml");
    let run_with = |name: &str, in_project: &str, in_user_file: &str| {
        world.write(format!("../{name}/marshal.toml"), project.replace("warm-start = true", in_project));
        world.write("../config/marshal/marshal.toml", in_user_file);
        world.app(name)
    };
    run_with("b", "", "").never_mentions("Reused");
    assert!(!world.has("../b/target/.marshal"));
    run_with("c", "warm-start = false", "warm-start = true").never_mentions("Reused");
    run_with("d", "warm-start = { except = ['base'] }", "warm-start.except = 'Maker'");
    world.assert_misses("d", "app excepted, base excepted, maker excepted, top excepted, top excepted");
    run_with("e", "", "warm-start = { except = ['top', 'elsewhere'] }").says("Reused 3 of 6 crates");
    world.passes_in("e", "marshal check").never_mentions("warning");
}

#[test]
fn a_cargo_in_a_script_follows_its_own_project() {
    let world = Siblings::new("a b c");
    world.install_shim();
    world.app("a");
    world.write("../c/marshal.toml", "warm-start = false");
    world.write("../elsewhere/marshal.toml", "");
    let nested = |outer: &str, inner: &str| {
        world.passes_in(
            outer,
            &format!(". ../profile; marshal run --resource build -- sh -c 'cd ../{inner}; cargo run'"),
        )
    };
    nested("elsewhere", "b").prints(Siblings::PRINTS);
    world.assert_all_reused("elsewhere");
    nested("a", "c").prints(Siblings::PRINTS).never_mentions("Reused");
}

#[test]
fn a_bad_setting_is_an_error_and_an_unknown_exception_a_warning() {
    let world = Siblings::new("a");
    let check = |setting: &str| {
        world.write("marshal.toml", format!("warm-start = {setting}"));
        world.run("check")
    };
    check("'yes'").exits(1).says("write true, false, or `{ except");
    check("{ exclude = ['top'] }").exits(1).says("did you mean `except`?");
    check("{ except = 'top, base' }").exits(1).says("not the name of one package");
    check("{ except = ['bsae'] }").passes().says("Cargo.lock has no package `bsae`").says("`base`");
}

#[test]
fn only_the_users_own_file_sets_the_size_of_the_store() {
    let world = World::with("cache.max-size = '1 GiB'");
    world.run("check").exits(1).says("a project's file cannot set `cache`");
    world.write("marshal.toml", "");
    assert_eq!(world.json("cache")["max_bytes"], 20u64 << 30);
    world.write("../config/marshal/marshal.toml", "[cache]\nmax-size = '3 GiB'");
    assert_eq!(world.json("cache")["max_bytes"], 3u64 << 30);
    world.write("../config/marshal/marshal.toml", "cache.size = '3 GiB'");
    world.run("cache").exits(1).says("did you mean `max-size`?");
}

#[test]
fn init_turns_reuse_on() {
    let world = World::new();
    world.package("", "");
    world.run("cache").passes().says("`warm-start` is off");
    world.run("init").passes();
    assert_eq!(world.json("cache")["enabled"], true);
}

#[test]
fn setup_turns_reuse_on_for_the_machine_unless_the_user_has_chosen_and_undo_takes_it_back() {
    const USER_FILE: &str = "../config/marshal/marshal.toml";
    let world = World::new();
    let setup =
        |flags: &str| world.marshal(&format!("setup {flags}")).env("SHELL", "/bin/bash").finish().passes();
    world.write(USER_FILE, "# Mine.\n[resources.gpu]\ncapacity = 1\n");
    setup("--dry-run").shows("+ warm-start = true");
    setup("--yes");
    assert_eq!(world.json("cache")["enabled"], true);
    world.write(USER_FILE, world.read(USER_FILE).replace("= 1", "= 2"));
    setup("--undo --yes");
    assert_eq!(world.read(USER_FILE), "# Mine.\n[resources.gpu]\ncapacity = 2\n");

    world.write(USER_FILE, "warm-start = false");
    setup("--yes").never_mentions("warm-start");
}

#[test]
fn doctor_suggests_warm_start_where_a_cargo_project_has_several_worktrees() {
    let world = World::new();
    world.package("", "");
    let finding = || {
        let all = world.json("doctor");
        all.as_array().unwrap().iter().find(|finding| finding["check"] == "warm start").cloned()
    };
    world.worktrees(&[]);
    assert_eq!(finding(), None);
    world.sh("git worktree add -q --detach ../a").finish().passes();
    assert!(finding().unwrap()["fix"].as_str().unwrap().contains("`warm-start = true`"));
    world.write("../config/marshal/marshal.toml", "warm-start = true");
    assert_eq!(finding().unwrap()["fix"], Value::Null);
}
