//! A run can be named by its step or by its id, and the views tell runs apart.

use crate::support::*;

#[test]
fn a_steps_name_means_its_newest_run_in_this_checkout() {
    let world = World::with_test_step();
    world.sh("git worktree add -q ../other && printf bad > ../other/code && mkdir sub").finish().passes();
    let run_in_other = |line| world.marshal(line).current_dir(world.path("../other")).finish();
    world.run("wait test").exits(1).says("has not run in this worktree").says("by the id");
    world.release("one bad");
    world.detach("test");
    run_in_other("run --detach test").passes();
    world.marshal("wait test").current_dir(world.path("sub")).finish().passes().says("was started in");
    run_in_other("wait test").exits(3);

    world.write("code", "two");
    world.detach("test");
    world.began("two");
    run_in_other("cancel test").passes().says("had already ended");
    until("its output is there", || world.run("logs test").passes().stdout == "testing two\n");
    world.run("cancel test").passes().says("Cancelled job");
    world.run("wait test").exits(143);
}

#[test]
fn a_newer_run_in_the_foreground_is_not_passed_over() {
    let world = World::with_test_step();
    world.write("marshal.toml", "steps.test.run = 'check'\nsteps.e2e.after = 'test'");
    world.release("one");
    world.run("run --share e2e").passes();
    world.run("wait test").passes();
    world.write("code", "bad");
    let mut run = world.start("run e2e");
    world.began("bad");
    world.run("wait test").exits(1).says("which is not a job");
    world.run("cancel e2e").passes();
    run.finish().exits(143);
    for line in ["wait e2e", "logs test"] {
        world.run(line).exits(1).says("which is not a job");
    }
}

#[test]
fn wait_all_gives_the_first_failure_until_it_is_superseded() {
    let world = World::with_test_step();
    world.run("wait --all --json").passes().prints("[]\n");
    world
        .marshal("run --detach --resource other -- hold elsewhere")
        .current_dir(world.path("../home"))
        .finish()
        .passes();
    world.write("code", "bad");
    world.release("bad");
    world.detach("test");
    world.detach("--resource r --label slow -- hold a");
    world.run("wait --all --timeout 0").exits(5);
    world.release("a");
    for _ in 0..2 {
        assert_eq!(each(&world.run("wait --all --json").exits(3).json(), "label"), json!(["test", "slow"]));
    }
    world.write("code", "two");
    world.release("two");
    world.detach("test");
    assert_eq!(each(&world.json("wait --all"), "outdated"), json!([false]));
    world.release("elsewhere");
}

#[test]
fn one_id_names_a_run_in_every_view_and_the_others_still_work() {
    let world = World::with_test_step();
    let job = world.detach("test");
    world.began("one");
    let holder = world.resource("r")["holders"][0].clone();
    let replies = [&holder, &world.json("jobs")[0], &world.json("history")["runs"][0]];
    assert_eq!(replies.map(|reply| reply["run"].as_str().unwrap()), [&job; 3]);
    let ticket = holder["id"].as_str().unwrap();
    for view in ["status", "jobs", "history"] {
        world.run(view).passes().shows(&job[..8]).never_mentions(&ticket[..8]);
    }
    assert_eq!(world.job(ticket)["id"], job);
    world.release("one");
    world.run(&format!("wait {}", &job[..8])).passes();
    world.run(&format!("logs {ticket}")).passes().shows("testing one");
}

#[test]
fn the_views_show_worktree_branch_and_agent_within_80_columns() {
    let world = World::with_test_step();
    let folder = format!("../{}/login-{}", "deep/".repeat(20), "ログ".repeat(20));
    let branch = format!("fix/{}", "x".repeat(90));
    world.command("git").args(["worktree", "add", "-q", "-b", &branch, &folder]).finish().passes();
    world.sh("git worktree add -q -b topic ../app-topic").finish().passes();
    let submit = |folder: &str, variable, label: &str| {
        let line = format!("run --detach --resource r=all --label {label} -- hold a");
        world
            .marshal(&line)
            .current_dir(world.path(folder))
            .env(variable, "0199-77aa-9f3c")
            .finish()
            .passes();
    };
    submit("../app-topic", "CLAUDE_CODE_SESSION_ID", "short");
    world.began("a");
    for view in ["status", "jobs", "history"] {
        world.run(view).passes().shows("app-topic").shows("topic").shows("claude:9f3c");
    }
    let job = world.json("jobs")[0].clone();
    let fields = ["worktree", "branch", "agent", "conversation"].map(|field| job[field].as_str().unwrap());
    assert_eq!(fields, [world.path("../app-topic").to_str().unwrap(), "topic", "claude", "0199-77aa-9f3c"]);

    submit(&folder, "CODEX_THREAD_ID", &"long-".repeat(40));
    world.run(&format!("close r --reason '{}'", "why ".repeat(40))).passes();
    let assert_fits = |view| {
        let place = if view == "status" { "login-ログ" } else { "fix/x" };
        let page = world.run(view).passes().shows("codex:9f3c").shows(place).stdout;
        assert!(page.lines().all(|line| console::measure_text_width(line) <= 80), "{page}");
    };
    assert_fits("status");
    assert_fits("jobs");
    world.run("open r").passes();
    world.release("a");
    world.until_jobs_end();
    assert_fits("jobs");
    assert_fits("history");
}

#[test]
fn a_failure_is_not_superseded_by_its_own_files_or_hidden_by_a_damaged_record() {
    let world = World::with_test_step();
    world.release("one");
    world.run("run --share test").passes();
    let job = world.detach("--resource r -- sh -c 'touch snapshot.new; exit 3'");
    for _ in 0..2 {
        world.run("wait --all").exits(3);
    }
    world.write(format!("../state/jobs/{job}/job.json"), "");
    for line in ["wait --all", "wait test"] {
        world.run(line).exits(1).says("is damaged");
    }
}

#[test]
fn a_live_run_wins_over_a_newer_one_that_has_ended_and_a_cancel_is_no_failure() {
    let world = World::with("steps.api.run = 'hold'");
    let _foreground = world.start("run api -- first");
    let servers = [world.began("first"), {
        world.detach("api -- second");
        world.began("second")
    }];
    world.release("short");
    world.run("run api -- short").passes();
    for server in servers.into_iter().rev() {
        world.run("cancel api").passes().says("Cancelled");
        assert!(!is_alive(server));
    }
    world.run("cancel api").passes().says("had already ended");
    assert_eq!(world.json("history")["steps"][0]["failed"], 0);
}
