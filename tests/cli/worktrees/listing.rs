//! The `worktrees` command.

use super::support::Ports;
use crate::support::*;

fn kibibytes(world: &World, folder: &str) -> u64 {
    world.shell(&format!("du -sk {folder}")).split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn each_worktree_is_listed_with_its_branch_size_last_build_ports_and_runs() {
    let ports = Ports::claim();
    let world = World::with_crates(&["../unused"]);
    world.shell("git worktree add -q -b feature nested/inner");
    world.write("../config/marshal/marshal.toml", format!("resources.web.ports = {}", ports.range(2)));
    world.build_days_ago("nested/inner", 3);
    world.write("nested/inner/target/notes", [b'x'; 100_000]);
    let _run = world.at("nested/inner", "run --resource web --label server -- hold server").start();
    world.began("server");

    let list = world.json("worktrees");
    let paths = ["../project", "nested/inner", "../unused"].map(|folder| world.path(folder));
    assert_eq!(each(&list, "path"), json!(paths));
    assert_eq!(each(&list, "build_bytes"), json!([0, kibibytes(&world, "nested/inner/target") * 1024, 0]));
    assert_eq!(each(&list, "ports"), json!([{}, { "web": ports.first }, {}]));
    let inner = &list[1];
    assert_eq!((&inner["branch"], each(&inner["runs"], "label")), (&json!("feature"), json!(["server"])));
    let last_build: jiff::Timestamp = inner["last_build"].as_str().unwrap().parse().unwrap();
    assert_eq!(jiff::Timestamp::now().duration_since(last_build).as_hours(), 72);
    world
        .run("worktrees")
        .passes()
        .shows("feature")
        .shows("3d 0h ago")
        .shows(&format!("web {}", ports.first));
}

#[test]
fn all_adds_other_projects_and_leaves_out_a_removed_worktree() {
    let world = World::with("steps.a.run = 'true'");
    world.worktrees(&["../removed"]);
    world.write("../other/marshal.toml", "steps.a.run = 'true'");
    for folder in [".", "../removed", "../other"] {
        world.at(folder, "run a").finish().passes();
    }
    world.at("../home", "run --resource r -- true").finish().passes();
    world.shell("git worktree remove ../removed");
    assert_eq!(each(&world.json("worktrees"), "path"), json!([world.path("../project")]));
    assert_eq!(
        each(&world.json_at("../home", "worktrees --all"), "path"),
        json!(["../other", "../project"].map(|folder| world.path(folder)))
    );
    world.at("../home", "worktrees").finish().exits(1).says("--all");

    world.run("clean").passes();
    assert_eq!(world.files("../state/worktrees").len(), 2);
}

#[test]
fn folders_that_settings_name_and_those_of_inner_workspaces_count() {
    let world = World::with_crates(&[]);
    world.package("tools/helper", "fn main() {}");
    world.write(".cargo/config.toml", "build.target-dir = '../elsewhere'");
    world.shell("cargo build -q && cd tools/helper && echo [workspace] >> Cargo.toml && cargo build -q --target-dir out");
    let folders = ["../elsewhere", "tools/helper/out"].map(|folder| world.path(folder));
    assert_eq!(world.json("worktrees")[0]["build_folders"], json!(folders));
}

#[test]
fn a_worktree_whose_name_is_hostile_or_not_utf8_is_recorded_and_shown_as_text() {
    let world = World::with("steps.a.shell = 'echo $MARSHAL_CHECKOUT'");
    world.worktrees(&[]);
    // macOS refuses a name that is not UTF-8.
    let odd = if cfg!(target_os = "linux") { r"\377" } else { "" };
    let name = world.shell(&format!(
        r#"d="../$(printf 'a\033[2J{odd}')"; git worktree add -q --detach "$d"; cd "$d"; marshal run a"#
    ));
    assert!(name.starts_with("a_2j_"), "{name}");
    world.run("worktrees --all").passes().shows(r"a\u{1b}[2J").never_mentions("\x1b");
}
