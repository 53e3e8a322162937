//! Codex gets the shims without losing a project's `PATH`, and the state folder under each kind of sandbox.

use super::machine::{CODEX, dump_files, setup, with_agents};
use crate::support::*;

/// Returns what `doctor` finds about Codex.
fn finding(world: &World) -> Value {
    let findings = world.marshal("doctor --json").env("SHELL", "/bin/bash").finish().json();
    findings.as_array().unwrap().iter().find(|finding| finding["check"] == "codex").unwrap().clone()
}

#[track_caller]
fn assert_warns(world: &World, message: &str, fix: &str) {
    let finding = finding(world);
    let has = |field: &str, words| finding[field].as_str().is_some_and(|text| text.contains(words));
    assert!(finding["verdict"] == "warning" && has("message", message) && has("fix", fix), "{finding}");
}

#[test]
fn the_path_of_the_shell_that_ran_setup_is_stored_nowhere() {
    let world = with_agents();
    let path = format!("/one/venv/bin:{}", world.search_path());
    setup(&world, "--yes").env("PATH", path).finish().passes();
    world.sh("grep -r one/venv ../home ../data/marshal/setup.json").finish().exits(1);
    assert!(!world.read(CODEX).contains("PATH"));
    let expected = format!("{}:/other/venv/bin\n", world.path("../data/marshal/bin").display());
    world.sh("PATH=/other/venv/bin; . ../home/.codex/.env; echo $PATH").finish().prints(&expected);
}

#[test]
fn the_login_shell_of_codex_finds_the_shims_although_the_user_works_in_another() {
    let world = with_agents();
    setup(&world, "--yes").env("SHELL", "fish").finish().passes();
    let shim = format!("{}\n", world.path("../data/marshal/bin/cargo").display());
    let finds_shim =
        |shell: &str| world.command(shell).args(["-lic", "command -v cargo"]).finish().stdout == shim;
    assert!(finds_shim("bash") || finds_shim("zsh"));
}

/// Creates the config and the receipt that release 7c39848 left, moved into a new world.
fn set_up_by_earlier_release() -> World {
    let world = World::new();
    let root = world.path("../").display().to_string();
    for file in ["home/.codex/config.toml", "data/marshal/setup.json"] {
        let stored = std::fs::read_to_string(repository().join("tests/fixtures/every-format-1").join(file));
        world.write(
            format!("../{file}"),
            stored.unwrap().replace("/tmp/marshal-fixture", root.trim_end_matches('/')),
        );
    }
    world
}

#[test]
fn a_path_that_an_earlier_release_copied_is_reported_and_repaired_and_the_rest_can_still_be_undone() {
    let world = set_up_by_earlier_release();
    assert_warns(&world, "replaces each project's own", "run `cargo marshal setup`");
    setup(&world, "--yes").finish().passes().shows("- PATH = ");
    let config: Value = toml::from_str(&world.read(CODEX)).unwrap();
    let roots = json!({ "writable_roots": [world.path("../state")] });
    assert_eq!(config, json!({ "model": "original", "sandbox_workspace_write": roots }));
    assert_eq!(finding(&world)["verdict"], "ok");

    // A `PATH` that the user sets afterwards is not taken for the copy.
    let shims = world.path("../data/marshal/bin");
    let own = format!("shell_environment_policy.set.PATH = '{}:/own'\n", shims.display());
    world.write(CODEX, own.clone() + &world.read(CODEX));
    setup(&world, "").finish().passes().says("nothing to change");
    setup(&world, "--undo --yes").finish().passes();
    assert_eq!(world.read(CODEX), own + "model = \"original\"\n");
    assert!(!world.has("../home/.codex/.env"));
}

#[test]
fn a_copied_path_that_the_user_has_edited_is_left_to_the_user() {
    let world = set_up_by_earlier_release();
    world.write(CODEX, world.read(CODEX).replace(":/usr/bin", ":/mine:/usr/bin"));
    setup(&world, "--yes").finish().exits(1).says("delete `shell_environment_policy.set.PATH`");
    assert_warns(&world, "replaces each project's own", "delete");
    setup(&world, "--undo --yes").finish().passes();
    setup(&world, "--yes").finish().passes();
    assert!(world.read(CODEX).contains(":/mine:"));
}

#[test]
fn the_chosen_permission_profile_gets_the_state_folder() {
    for profile in [
        "[permissions.'my.own']\nextends = ':workspace'\n",
        "permissions.'my.own'.extends = ':workspace'\n",
        "permissions = { 'my.own' = { filesystem = { '/secrets' = 'deny' } } }\n",
    ] {
        let world = World::new();
        let state = world.path("../state").display().to_string();
        let roots = format!("sandbox_workspace_write.writable_roots = ['{state}']");
        world.write(CODEX, format!("{roots}\ndefault_permissions = 'my.own'\n{profile}"));
        let before = dump_files(&world);
        assert_warns(&world, "config.toml does not have", "run `cargo marshal setup`");

        setup(&world, "--yes").finish().passes();
        let config: Value = toml::from_str(&world.read(CODEX)).unwrap();
        assert_eq!(config["permissions"]["my.own"]["filesystem"][&state], "write");
        assert_eq!(finding(&world)["verdict"], "ok");
        setup(&world, "--undo --yes").finish().passes();
        assert_eq!(dump_files(&world), before);
    }
}

#[test]
fn a_permission_profile_that_setup_may_not_change_is_explained() {
    let world = World::new();
    let state = world.path("../state").display().to_string();
    world.write(CODEX, format!("default_permissions = 'p'\npermissions.p.filesystem.'{state}' = 'deny'\n"));
    setup(&world, "--yes").finish().exits(1).says("keeps the state folder closed");
    assert_warns(&world, "`p`", "change its rule");
    assert!(world.read(CODEX).contains("'deny'"));

    world.write(CODEX, "default_permissions = ':danger-full-access'\n");
    setup(&world, "--yes").finish().passes();

    world.write(CODEX, "default_permissions = ':workspace'\n");
    setup(&world, "--yes").finish().exits(1).says("keeps the state folder closed");
    assert_warns(&world, "`:workspace`", "extends = \":workspace\"");
    let fix = finding(&world)["fix"].as_str().unwrap().to_owned();
    let quoted: Vec<&str> = fix.split('`').skip(3).step_by(2).collect();
    world.write(CODEX, world.read(CODEX).replace("default_permissions = ':workspace'", &quoted.join("\n")));
    assert_eq!(finding(&world)["verdict"], "ok");
}

#[test]
fn a_file_that_setup_has_edited_twice_is_restored_exactly() {
    let world = World::new();
    let original = "sandbox_workspace_write = {writable_roots=[ '/a' , ]}";
    world.write(CODEX, original);
    for state in ["../state", "../other-state"] {
        setup(&world, "--yes").env("MARSHAL_DIR", world.path(state)).finish().passes();
    }
    setup(&world, "--undo --yes").finish().passes();
    assert_eq!(world.read(CODEX), original);
}
