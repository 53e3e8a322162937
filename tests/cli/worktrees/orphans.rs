//! Runs whose worktree is gone, or whose caller has died.

use nix::sys::signal::Signal;

use crate::support::*;

const CONFIG: &str = r#"
resources.r.capacity = 9
resources.one.exclusive = true

[steps]
server = { run = "hold server", service = true, finally = "tidy" }
tidy.shell = "touch $HOLDS/tidied"
work = { run = "hold work", needs = "r", finally = "tidy" }
"#;

fn with_sibling() -> World {
    let world = World::with(CONFIG);
    world.worktrees(&["../sibling"]);
    world
}

/// Returns each orphan's label with its cause, sorted.
fn orphans(world: &World) -> Vec<String> {
    let status = world.json("status");
    let resources = status["resources"].as_array().unwrap();
    let lists = resources.iter().flat_map(|resource| [&resource["holders"], &resource["waiters"]]);
    let runs = lists.chain([&status["others"]]).flat_map(|list| list.as_array().unwrap());
    let describe =
        |run: &Value| format!("{} {}", run["label"].as_str().unwrap(), run["orphan_cause"].as_str().unwrap());
    let mut orphans: Vec<String> = runs.filter(|run| run["orphaned"] == true).map(describe).collect();
    orphans.sort();
    orphans
}

#[test]
fn a_service_ends_when_its_worktree_is_removed_and_its_clean_up_is_skipped() {
    let removals = [
        "git worktree remove --force ../sibling",
        "rm -rf ../sibling",
        // The folder itself stays if the server writes into it during the removal.
        "rm -rf ../sibling/.git ../sibling/* && git worktree prune",
        "git worktree remove --force ../sibling && git worktree add -q --detach ../sibling",
    ];
    for removal in removals {
        let world = with_sibling();
        let mut run = world.at("../sibling", "run server").start();
        let server = world.began("server");
        world.shell(removal);
        run.finish()
            .exits(1)
            .says("its worktree has been removed")
            .says("`tidy` is skipped, since its folder is gone");
        assert!(!is_alive(server) && !world.has("tidied"), "{removal}");
    }
}

#[test]
fn a_service_ends_with_its_worktree_as_a_job_and_after_marshal_was_killed() {
    let world = with_sibling();
    let mut killed = world.at("../sibling", "run server").start();
    let first = world.began("server");
    killed.signal(Signal::SIGKILL);
    killed.finish();
    world.shell("rm server.pid");
    world.at("../sibling", "run --detach server").finish().passes();
    let second = world.began("server");
    assert_eq!(orphans(&world), ["server caller-died"]);
    world.shell("git worktree remove --force ../sibling");
    until("both end", || !is_alive(first) && !is_alive(second));
}

#[test]
fn a_run_in_a_moved_worktree_is_no_orphan() {
    let world = with_sibling();
    let _run = world.at("../sibling", "run server").start();
    let server = world.began("server");
    // No search looks in `target`, so only the service's own working folder leads there.
    for change in ["git worktree move ../sibling ../moved", "mkdir ../target && mv ../moved ../target/it"] {
        world.shell(change);
        world.run("run --max-run 2s --resource r -- hold clock").exits(124);
        assert!(orphans(&world).is_empty() && is_alive(server), "{change}");
    }
}

#[test]
fn other_runs_of_a_gone_worktree_go_on_until_the_orphans_are_cancelled() {
    let world = with_sibling();
    let mut bystander = world.holder("bystander", "--resource r");
    let mut work = world.at("../sibling", "run work").start();
    let job = world
        .at("../sibling", "run --detach --label job --resource one -- hold job")
        .finish()
        .passes()
        .stdout;
    let pids = [world.began("work"), world.began("job")];
    let mut waiter = world.at("../sibling", "run --label waiter --resource one -- hold waiter").start();
    world.until_waiting("one", 1);
    world.run("cancel --orphans").passes().says("no run is an orphan");

    world.shell("git worktree remove --force ../sibling");
    assert_eq!(orphans(&world), ["job worktree-gone", "waiter worktree-gone", "work worktree-gone"]);
    world.run("status").passes().shows("orphaned: its worktree is gone");
    world.run("cancel --orphans").passes();
    work.finish().exits(143).says("`tidy` is skipped");
    waiter.finish().exits(143);
    assert_eq!(world.job(job.trim())["outcome"], "cancelled");
    assert!(!pids.into_iter().any(is_alive) && !world.order().contains("waiter") && bystander.is_running());
}

#[test]
fn a_foreground_run_is_an_orphan_once_its_caller_dies_and_a_job_is_not() {
    let world = World::with(CONFIG);
    let run =
        |name: &str, flags: &str| format!("marshal run {flags} --label {name} --resource r -- hold {name}");
    let script = [
        run("direct", ""),
        format!("sh -c '{}; true'", run("through-shell", "")),
        format!("bash -o pipefail -c 'time {}; true'", run("through-options", "")),
        run("tail", "--tail 5"),
        run("detached", "--detach"),
        run("shared", "--share"),
        run("durable", "--durable"),
        "wait".to_owned(),
    ];
    let mut agent = world.sh(&script.join(" & ")).start();
    let doomed = ["direct", "through-options", "through-shell", "tail"].map(|name| world.began(name));
    let jobs = ["detached", "shared", "durable"].map(|name| world.began(name));
    assert!(orphans(&world).is_empty());

    agent.signal(Signal::SIGKILL);
    agent.finish();
    assert_eq!(
        orphans(&world),
        [
            "direct caller-died",
            "tail caller-died",
            "through-options caller-died",
            "through-shell caller-died"
        ]
    );
    world.run("cancel --orphans").passes();
    assert!(!doomed.into_iter().any(is_alive) && jobs.into_iter().all(is_alive));
}

#[test]
fn a_clean_up_whose_own_folder_is_gone_is_skipped_and_one_with_a_wrong_folder_fails() {
    let config = r#"
        [steps]
        tidy = { run = "touch tidied", cwd = "scratch" }
        work = { shell = "rm -rf scratch", finally = "tidy" }
        next = { run = "echo next", after = "work" }"#;
    let world = World::with(config);
    world.write("scratch/file", "");
    world.run("run next").passes().says("Skipped tidy").says("its folder is gone").shows("next");
    assert!(!world.has("tidied"));
    world.run("run next").exits(1).never_mentions("its folder is gone");
}

#[test]
fn a_clean_up_follows_a_worktree_that_has_been_moved() {
    let config = r#"
        [steps]
        tidy.shell = 'touch tidied "$MARSHAL_ROOT/by-root"'
        work = { shell = "git worktree move ../tree ../moved", finally = "tidy" }"#;
    let world = World::with(config);
    world.worktrees(&["../tree"]);
    world.at("../tree", "run work").finish().passes().never_mentions("gone");
    assert!(world.has("../moved/tidied") && world.has("../moved/by-root"));
}
