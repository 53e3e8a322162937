//! `run --share`, and how `--durable` and `wait` treat a checkout that has changed.

use nix::sys::signal::Signal;

use crate::support::*;

const SHARE: &str = "run --share test";

/// Starts a job, kills its caller once `hold CODE` runs, and returns the job's id.
fn start_and_kill_caller(world: &World, line: &str, code: &str) -> String {
    let mut first = world.start(line);
    world.began(code);
    first.signal_group(Signal::SIGKILL);
    first.finish();
    world.json("jobs")[0]["id"].as_str().unwrap().to_owned()
}

/// Returns the id of the job that a `--share` command follows, and kills that command.
fn followed_job(world: &World, command: &mut std::process::Command) -> String {
    let mut run = command.start();
    run.until_it_says("Following");
    run.signal_group(Signal::SIGKILL);
    let stderr = run.finish().stderr;
    let id = stderr.split_once("Following job ").unwrap().1[..36].to_owned();
    until("it has a place or has started", || {
        world.json("status")["jobs"].as_array().unwrap().iter().all(|job| job["state"] != "launching")
    });
    id
}

#[test]
fn three_callers_cause_one_run_and_one_that_leaves_ends_nothing() {
    let world = World::with_test_step();
    world.write("code", "bad");
    let ask = |name| {
        world
            .marshal(SHARE)
            .envs([("TMUX_PANE", name), ("CODEX_THREAD_ID", name), ("CLAUDE_CODE_SESSION_ID", name)])
            .env("PATH", format!("/codex/tmp/arg0-linux/codex-arg0{name}:{}", world.search_path()))
            .start()
    };
    let mut agents = ["a", "b", "c"].map(ask);
    for agent in &agents {
        agent.until_it_says("testing bad");
    }
    agents[0].signal_group(Signal::SIGINT);
    agents[0].finish().dies_by(Signal::SIGINT);
    world.release("bad");
    for agent in &mut agents[1..] {
        agent.finish().exits(3).prints("testing bad\ndone\n");
    }
    assert_eq!(world.order(), "bad");
    world.run(SHARE).exits(3);
    assert_eq!(world.order(), "bad bad");
}

#[test]
fn a_queued_run_is_joined_whatever_has_changed() {
    let world = World::with_test_step();
    let _holder = world.holder("a", "--resource r=all");
    let first = followed_job(&world, &mut world.marshal(SHARE));
    world.write("code", "bad");
    let mut retry = world.start(SHARE);
    retry.until_it_says(&first);
    world.release("bad a");
    retry.finish().exits(3);
    assert_eq!(world.order(), "a bad");
}

#[test]
fn every_kind_of_change_starts_a_new_run_and_nothing_else_does() {
    let commit = "git -c user.name=t -c user.email=t@example.invalid commit -q";
    let world = World::with_test_step();
    let inner = format!("git init -q inner && cd inner && echo 1 > file && git add . && {commit} -m start");
    world
        .sh(&format!("echo aaa > tracked; echo a > gone; ln -s tracked link; git add .; ({inner})"))
        .finish()
        .passes();
    let mut job = start_and_kill_caller(&world, SHARE, "one");
    for (is_a_change, script) in [
        (false, "mkdir ignored && echo 1 > ignored/file"),
        (true, &format!("{commit} -m more")),
        (true, &format!("{commit} --amend -m amended")),
        (true, "git checkout -q -b other"),
        (true, "git tag v1"),
        (false, "git branch unrelated && git status"),
        (true, "echo 1 > .env.local"),
        (true, "echo 2 > .env.local"),
        (true, "mkdir secrets && echo 1 > secrets/key.local"),
        (true, "echo 2 > secrets/key.local"),
        (false, "git worktree add -q --detach beside && echo 1 > beside/new"),
        (true, "touch -r tracked ../time && echo bbb > tracked && touch -r ../time tracked"),
        (true, "echo 1 > 'новый файл'"),
        (true, "git add 'новый файл'"),
        (false, "touch .mcp.json && chmod 444 .mcp.json"),
        (true, "touch .env"),
        (true, "rm gone"),
        (true, "chmod +x tracked"),
        (true, "ln -sf code link"),
        (true, "echo 2 > inner/file"),
        // The run may have read the edit.
        (true, "cp tracked ../kept && echo ccc > tracked && cp ../kept tracked"),
    ] {
        world.sh(script).finish().passes();
        let next = followed_job(&world, &mut world.marshal(SHARE));
        assert_eq!(next != job, is_a_change, "{script}");
        if is_a_change {
            world.run(&format!("cancel {job}")).passes();
        }
        job = next;
    }
}

#[test]
fn a_change_to_a_dependency_outside_the_checkout_or_to_a_program_starts_a_new_run() {
    let world = World::with_test_step();
    world.write("Cargo.toml", "[workspace.dependencies]\nnear.path = '../near'");
    world.write("../near/Cargo.toml", "[target.'cfg(unix)'.dependencies]\nfar = { path = '../far' }");
    world.write("web/package.json", r#"{"devDependencies": {"ui": "file:../../ui"}}"#);
    world.write(".cargo/config.toml", "patch.crates-io.forked.path = '../forked'");
    world.sh("mkdir ../far ../ui ../forked ../linked ../unrelated && ln -s ../linked data").finish().passes();
    let mut job = start_and_kill_caller(&world, SHARE, "one");
    for (is_a_change, file) in [
        (false, "unrelated/lib.rs"),
        (true, "near/src/lib.rs"),
        (false, "near/target/debug/near"),
        (true, "far/lib.rs"),
        (true, "ui/index.js"),
        (true, "forked/lib.rs"),
        (true, "linked/table.csv"),
        (true, "bin/check"),
    ] {
        match file.strip_prefix("bin/") {
            Some(name) => world.program(name, "hold another"),
            None => world.write(format!("../{file}"), "edited"),
        }
        let next = followed_job(&world, &mut world.marshal(SHARE));
        assert_eq!(next != job, is_a_change, "{file}");
        if is_a_change {
            world.run(&format!("cancel {job}")).passes();
        }
        job = next;
    }
}

#[test]
fn a_step_with_sources_counts_the_rest_of_the_checkout_but_not_what_it_generates() {
    let world = World::with_test_step();
    world.write(
        "marshal.toml",
        "steps.test = { shell = 'date > made; check', sources = 'code', outputs = 'made' }",
    );
    let job = start_and_kill_caller(&world, SHARE, "one");
    assert_eq!(world.job(&job)["outdated"], false);
    world.write(".env.local", "A=1");
    assert_eq!(world.job(&job)["outdated"], true);
}

#[test]
fn any_other_variable_argument_or_limit_is_another_run() {
    let world = World::with_test_step();
    let _holder = world.holder("a", "--resource r=all");
    let job = followed_job(&world, &mut world.marshal(SHARE));
    for line in ["--label mine", "--priority 3", "--timeout 5h"] {
        assert_eq!(followed_job(&world, &mut world.marshal(&format!("{SHARE} {line}"))), job, "{line}");
    }
    for line in ["-- x", "--max-run 1h"] {
        assert_ne!(followed_job(&world, &mut world.marshal(&format!("{SHARE} {line}"))), job, "{line}");
    }
    for name in ["RUSTFLAGS", "TERM", "MARSHAL_NOTE", "CLAUDE_MODEL", "HTTP_PROXY"] {
        assert_ne!(followed_job(&world, world.marshal(SHARE).env(name, "odd")), job, "{name}");
    }
    let sandboxed = |user: &str, port: u16| {
        let password = format!("secret-of-{user}");
        let user = format!("srt.{user}");
        let proxy = format!("http://{user}:{password}@localhost:{port}");
        let login =
            [("CLOUDSDK_PROXY_USERNAME", user), ("CLOUDSDK_PROXY_PASSWORD", password), ("HTTP_PROXY", proxy)];
        followed_job(&world, world.marshal(SHARE).envs(login))
    };
    assert_eq!(sandboxed("a", 1), sandboxed("b", 1));
    assert_ne!(sandboxed("a", 1), sandboxed("b", 2));
}

#[test]
fn an_undelivered_result_is_delivered_once() {
    let world = World::with_test_step();
    world.write("code", "bad");
    start_and_kill_caller(&world, SHARE, "bad");
    world.release("bad");
    world.until_jobs_end();
    world.run(SHARE).exits(3).prints("testing bad\ndone\n").says("nobody has received");
    assert_eq!(world.order(), "bad");
    world.run(SHARE).exits(3);
    assert_eq!(world.order(), "bad bad");
}

#[test]
fn a_result_is_not_reused_after_an_edit_a_wait_or_a_cancel() {
    for spoil in ["printf two > code", "marshal wait test"] {
        let world = World::with_test_step();
        start_and_kill_caller(&world, SHARE, "one");
        world.release("one two");
        world.until_jobs_end();
        world.sh(spoil).finish().passes();
        world.run(SHARE).passes();
        assert_eq!(world.order().split(' ').count(), 2, "{spoil}");
    }
    let world = World::with_test_step();
    world.detach("test");
    world.began("one");
    let ticket = world.resource("r")["holders"][0]["id"].clone();
    world.run(&format!("cancel {ticket}")).passes();
    world.until_jobs_end();
    world.release("one");
    world.run(SHARE).passes();
}

#[test]
fn sources_stand_in_for_git_and_with_neither_only_a_queued_run_is_joined() {
    let world = World::with_test_step();
    std::fs::remove_dir_all(world.path(".git")).unwrap();
    let job = start_and_kill_caller(&world, SHARE, "one");
    assert_ne!(followed_job(&world, &mut world.marshal(SHARE)), job);
    assert_eq!(world.job(&job)["outdated"], Value::Null);

    world.write("marshal.toml", "steps.test = { run = 'check', sources = ['code'] }");
    let job = followed_job(&world, &mut world.marshal(SHARE));
    world.write("notes", "no source");
    assert_eq!(followed_job(&world, &mut world.marshal(SHARE)), job);
    world.write("code", "two");
    assert_ne!(followed_job(&world, &mut world.marshal(SHARE)), job);
}

#[test]
fn a_project_that_git_ignores_counts_as_outside_git() {
    let world = World::with_test_step();
    world.write("ignored/marshal.toml", "steps.test.run = 'check'");
    world.write("ignored/code", "one");
    let ask = || followed_job(&world, world.marshal(SHARE).current_dir(world.path("ignored")));
    let job = ask();
    world.began("one");
    world.write("ignored/code", "two");
    assert_ne!(ask(), job);
}

#[test]
fn a_caller_that_joins_keeps_its_own_time_out() {
    let world = World::with_test_step();
    let _holder = world.holder("a", "--resource r=all");
    let job = followed_job(&world, &mut world.marshal(SHARE));
    assert_eq!(world.run(&format!("{SHARE} --no-wait --json")).exits(4).json()["kind"], "no-capacity");
    assert_eq!(world.job(&job)["state"], "queued");
    world.run("cancel test").passes();

    let mut impatient = world.start(&format!("{SHARE} --timeout 2s"));
    world.until_waiting("r", 1);
    let mut patient = world.start(SHARE);
    impatient.finish().exits(4);
    world.release("one a");
    patient.finish().passes();
}

#[test]
fn a_caller_that_joins_runs_the_work_itself_if_the_job_dies() {
    let world = World::with_test_step();
    let job = start_and_kill_caller(&world, SHARE, "one");
    let mut joiner = world.start(SHARE);
    joiner.until_it_says(&job);
    signal(world.job(&job)["pid"].as_i64().unwrap() as i32, Signal::SIGKILL);
    joiner.until_it_says("starts again");
    world.release("one");
    joiner.finish().passes();
    assert_eq!(world.order(), "one one");
}

#[test]
fn durable_never_points_to_a_job_on_other_code_and_wait_says_that_it_is() {
    let world = World::with_test_step();
    let job = start_and_kill_caller(&world, "run --durable test", "one");
    world.run("run --durable test").exits(5).says(&format!("for its result, run `cargo marshal wait {job}`"));
    assert_eq!(world.job(&job)["outdated"], false);

    world.write("code", "bad");
    world.release("bad");
    world.run("run --durable test").exits(3).says("so this is a new one").never_mentions(&job);
    world.release("one");
    let reply = world.run(&format!("wait {job} --json")).passes().says("the worktree has changed").json();
    assert_eq!(reply["outdated"], true);
}

#[test]
fn a_pass_is_not_reused_without_its_outputs() {
    let world = World::with("steps.build = { shell = 'cp in out', sources = ['in'], outputs = ['out'] }");
    world.write("in", "");
    for (script, is_reused) in [("true", true), ("rm out", false)] {
        world.detach("build");
        world.until_jobs_end();
        world.sh(script).finish().passes();
        assert_eq!(world.run("run --share build").passes().stderr.contains("nobody has received"), is_reused);
        assert!(world.has("out"));
    }
}

#[test]
fn git_stands_in_for_sources_that_match_nothing() {
    let world = World::with_test_step();
    world.write("marshal.toml", "steps.test = { run = 'check', sources = ['ignored/*'] }");
    let job = start_and_kill_caller(&world, SHARE, "one");
    assert_eq!(world.job(&job)["outdated"], false);
    world.write("code", "two");
    assert_eq!(world.job(&job)["outdated"], true);
}

#[test]
fn the_file_that_marshals_own_output_goes_to_is_no_change() {
    let world = World::with_test_step();
    let first = world.sh("exec marshal run --durable test > out.log 2>&1").start();
    until("it has output", || world.read("out.log").contains("testing one"));
    drop(first);
    world.sh("marshal run --durable test > out.log 2>&1").finish().exits(5);
    world.sh("marshal run --durable test > another.log").finish().exits(5);
}

#[test]
fn a_job_can_be_cancelled_while_git_is_still_listing_its_checkout() {
    let world = World::with_test_step();
    world.program("git", "exec hold listing");
    let id = world.detach("test");
    let git = world.began("listing");

    world.run(&format!("cancel {id}")).passes();
    assert_eq!(world.job(&id)["outcome"], "cancelled");
    assert!(is_alive(git));
    world.release("listing");
}
