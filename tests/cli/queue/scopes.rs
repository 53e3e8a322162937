//! Which callers share a resource of each scope, and which share a queue.

use std::process::Command;

use crate::support::*;

const SCOPED: &str = r#"
[resources]
machine = { exclusive = true }
repo = { exclusive = true, scope = "repo" }
checkout = { exclusive = true, scope = "checkout" }
target-dir = { exclusive = true, scope = "target-dir" }
"#;

#[test]
fn each_scope_reaches_as_far_as_its_name_says() {
    let world = World::with(SCOPED);
    world.package("", "fn main() {}");
    world.worktrees(&["../sibling"]);
    world.package("../stranger", "fn main() {}");
    world.write("../stranger/marshal.toml", SCOPED);
    let _holder =
        world.holder("a", "--resource machine --resource repo --resource checkout --resource target-dir");

    let taken = |prepare: &dyn Fn(&mut Command) -> &mut Command| {
        let is_taken = |name: &&str| {
            prepare(&mut world.marshal(&format!("why --resource {name}"))).finish().status.code() == Some(4)
        };
        ["machine", "repo", "checkout", "target-dir"]
            .into_iter()
            .filter(is_taken)
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(taken(&|why| why.current_dir(world.path("src"))), "machine repo checkout target-dir");
    assert_eq!(taken(&|why| why.current_dir(world.path("../sibling"))), "machine repo");
    assert_eq!(taken(&|why| why.current_dir(world.path("../stranger"))), "machine");
    let sharing = taken(&|why| {
        why.current_dir(world.path("../stranger")).env("CARGO_TARGET_DIR", world.path("target"))
    });
    assert_eq!(sharing, "machine target-dir");
}

#[test]
fn callers_with_different_temporary_folders_share_one_queue() {
    let world = World::new();
    let caller = |name: &str, line| {
        let mut command = world.marshal(line);
        command.env_remove("MARSHAL_DIR").env("XDG_STATE_HOME", world.path("../xdg"));
        command.env("TMPDIR", world.path(name)).env("XDG_RUNTIME_DIR", world.path(name)).start()
    };
    let _holder = caller("one", "run --resource r -- hold a");
    world.began("a");
    caller("other", "run --no-wait --resource r -- true").finish().exits(4);
    assert!(world.has("../xdg/marshal/held"));
}

#[test]
fn a_relative_state_folder_is_the_same_for_a_step_elsewhere() {
    let world = World::with(
        "resources.r.capacity = 1\nsteps.s = { run = 'marshal status', cwd = 'below', needs = ['r'] }",
    );
    world.write("below/file", "");
    world.marshal("run s").env("MARSHAL_DIR", "relative").finish().passes().shows("1 of 1 in use");
}

#[test]
fn a_target_folder_is_that_of_the_step_that_needs_it() {
    let world = World::with(
        "resources.target = { exclusive = true, scope = 'target-dir' }\nsteps.s = { cargo = 'check', cwd = 'server', needs = ['target'] }",
    );
    world.package("server", "fn main() {}");
    assert_eq!(world.json("check")["resources"][1]["place"], json!(world.path("server/target")));
    world.run("close target").passes();
    world.run("why s").exits(4).shows("closed");
}

#[cfg(target_os = "linux")]
#[test]
fn a_repository_that_is_mounted_at_a_second_path_is_one_resource() {
    let world = World::with(SCOPED);
    world.worktrees(&[]);
    let _holder = world.holder("a", "--resource repo --resource checkout");
    world
        .program("mounted", r#"mkdir -p ../second && mount --bind . ../second && cd ../second && exec "$@""#);
    for name in ["repo", "checkout"] {
        world
            .sh(&format!("unshare -Urm mounted marshal run --no-wait --resource {name} -- true"))
            .finish()
            .exits(4);
    }
}

/// Checks that the folders are the worktrees of one repository: they share `repo` but not `checkout`, and
/// each finds all the others.
#[track_caller]
fn assert_worktrees_of_one_repository(world: &World, folders: &[&str]) {
    for folder in folders {
        world.package(folder, "fn main() {}");
        world.write(format!("{folder}/marshal.toml"), SCOPED);
    }
    let in_folder = |folder: &str, line: &str| {
        let mut command = world.marshal(line);
        command.current_dir(world.path(folder).join("src"));
        command
    };
    let _holder = in_folder(folders[0], "run --resource repo --resource checkout -- hold a").start();
    world.began("a");
    for &folder in folders {
        in_folder(folder, "why --resource repo").finish().exits(4);
        in_folder(folder, "why --resource checkout").finish().exits(if folder == folders[0] { 4 } else { 0 });
        in_folder(folder, "doctor").finish().shows(&format!("each of the {} worktrees", folders.len()));
    }
}

#[test]
fn a_submodule_and_its_worktrees_are_one_repository() {
    // Git quotes the second name in its config, and a sparse checkout moves the name to another file.
    for (name, then) in [("lib", "true"), ("a #1/\"lib\"", "true"), ("lib", "git sparse-checkout set src")] {
        let world = World::new();
        world.worktrees(&[]);
        let script = format!(
            r#"git clone -q . ../origin && git -c protocol.file.allow=always submodule add -q --name lib "$PROJECT/../origin" "$0" &&
            cd "$0" && {then} && git worktree add -q --detach "$PROJECT/../linked""#
        );
        world.sh(&script).arg(name).finish().passes();
        assert_worktrees_of_one_repository(&world, &[name, "../linked"]);
    }
}

#[test]
fn the_workspaces_of_jj_are_one_repository_with_or_without_git_beside_them() {
    for has_git in [false, true] {
        // These are the files that jj 0.40 writes.
        let world = World::new();
        let mut folders = vec!["../project", "../second", "inner"];
        if has_git {
            world.worktrees(&["../linked"]);
            world.write(".jj/repo/store/git_target", "../../../.git");
            folders.push("../linked");
        } else {
            world.write(".jj/repo/store/git/HEAD", "ref: refs/heads/main\n");
            world.write(".jj/repo/store/git_target", "git");
        }
        world.write("../second/.jj/repo", "../../project/.jj/repo");
        world.write("inner/.jj/repo", "../../.jj/repo");
        world.write(
            ".jj/repo/workspace_store/index",
            "\n\x11\n\x07default\x12\x06../../\n\x19\n\x06second\x12\x0f../../../second\
             \n\x14\n\x05inner\x12\x0b../../inner\n\x12\n\x04gone\x12\x0a../../gone",
        );
        assert_worktrees_of_one_repository(&world, &folders);
    }
}
