//! Detached jobs: `run --detach`, `wait`, `jobs` and `clean`.

use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn a_job_goes_through_its_states_and_gives_the_same_answer_twice() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let script = "marshal run --detach --json --label work --resource r -- sh -c 'hold job; exit 7'";
    let created = world.sh(&format!("record=$({script}); echo \"$record\"")).finish().passes().json();
    let id = created["id"].as_str().unwrap();
    let mut wait = world.start(&format!("wait {id}"));
    wait.until_it_says("Queued");

    let queued = world.run(&format!("wait {id} --timeout 50ms --json")).exits(5).json();
    assert_eq!(
        (&queued["blocked"]["kind"], &queued["command_alive"]),
        (&json!("no-capacity"), &json!(false))
    );
    assert_eq!(each(&world.json("status")["jobs"], "id"), json!([id]));
    world.release("a");
    wait.until_it_says("Running");
    assert_eq!(world.job(id)["command_alive"], true);
    world.release("job");
    wait.finish().exits(7).says("Completed").prints("");

    let job = world.job(id);
    let mut expected = json!({
        "id": id, "run": id, "state": "completed", "outcome": "exited", "exit_code": 7, "signal": null, "blocked": null,
        "error": null, "label": "work", "resources": ["r"], "cwd": job["cwd"], "pid": created["pid"],
        "command_alive": false, "created": job["created"], "heartbeat": job["heartbeat"], "stale": false,
        "paused": false, "dir": created["dir"], "log": created["log"], "outdated": null,
    });
    assert_eq!(job, expected);
    for name in [id, &id[..6], created["dir"].as_str().unwrap()] {
        assert_eq!(world.run(&format!("wait {name} --json")).exits(7).json(), expected);
    }
    expected.as_object_mut().unwrap().remove("outdated");
    assert_eq!(world.json("jobs"), json!([expected]));
}

#[test]
fn a_job_outlives_its_terminal_and_needs_nothing_from_path() {
    let world = World::new();
    let terminal =
        Terminal::open(&world, 80, "sh -c 'marshal run --detach --resource r -- hold job > id; hold shell'");
    world.began("job");
    world.began("shell");
    drop(terminal);
    world.release("job");
    world.run(&format!("wait {}", world.read("id"))).passes();

    let bare = world.marshal("run --durable --resource r -- /bin/echo found").env("PATH", "").finish();
    bare.passes().prints("found\n");
}

#[test]
fn the_plan_of_a_graph_is_fixed_at_submission() {
    let config = "resources.r.capacity = 1\nsteps.one = { run = 'echo old', needs = ['r'] }\nsteps.two = { run = 'echo two', after = ['one'] }";
    let world = World::with(config);
    let _holder = world.holder("a", "--resource r");
    let id = world.detach("two");
    world.write("marshal.toml", config.replace("old", "new"));
    world.release("a");
    world.run(&format!("logs --follow {id}")).passes().shows("\nold\n").shows("Passed two");
}

#[test]
fn outcome_tells_marshals_codes_from_the_commands_own() {
    let world = World::new();
    let _holder = world.holder("a", "--resource taken");
    for (line, code, outcome) in [
        ("--resource r -- sh -c 'exit 4'", 4, "exited"),
        ("--resource taken --timeout 50ms -- true", 4, "not-admitted"),
        ("--resource r --max-run 50ms -- hold b", 124, "overran"),
    ] {
        let job = world.run(&format!("wait --json {}", world.detach(line))).exits(code).json();
        assert_eq!((&job["state"], &job["outcome"]), (&json!("completed"), &json!(outcome)));
    }
}

#[test]
fn a_job_whose_folder_is_deleted_fails_naming_it_and_frees_its_slot() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    world.write("doomed/file", "");
    let id =
        world.marshal("run --detach --resource r -- true").current_dir(world.path("doomed")).finish().stdout;
    std::fs::remove_dir_all(world.path("doomed")).unwrap();
    world.release("a");
    let job = world.run(&format!("wait --json {id}")).exits(1).says("doomed` does not exist").json();
    assert_eq!(job["outcome"], "not-started");
    world.admits("--resource r");
}

#[test]
fn a_job_whose_supervisor_is_killed_is_dead_and_its_command_is_unharmed() {
    let world = World::new();
    let id = world.detach("--resource r -- sh -c 'hold a; echo still; echo here'");
    world.began("a");
    signal(world.job(&id)["pid"].as_i64().unwrap() as i32, Signal::SIGKILL);
    let job = world.run(&format!("wait --json {id}")).exits(4).says("its command still runs").json();
    assert_eq!(
        (&job["state"], &job["command_alive"], &job["exit_code"]),
        (&json!("dead"), &json!(true), &Value::Null)
    );
    assert!(!world.read(format!("../state/jobs/{id}/status.json")).contains("dead"));
    assert_eq!(world.refusal("--resource r")["kind"], "no-capacity");
    assert_eq!(world.json("clean")["jobs"], 0);

    world.release("a");
    until("the log is whole", || world.run(&format!("logs {id}")).stdout == "still\nhere\n");
    until("the command is gone", || world.job(&id)["command_alive"] == false);
    world.admits("--resource r");
}

#[cfg(target_os = "linux")]
#[test]
fn a_stale_heartbeat_only_warns() {
    let world = World::new();
    let id = world.detach("--resource r -- hold a");
    world.began("a");
    let job = world
        .marshal_with_clock_shift("+3m", &format!("wait {id} --timeout 0 --json"))
        .finish()
        .exits(5)
        .says("stale")
        .json();
    assert_eq!((&job["state"], &job["stale"]), (&json!("running"), &json!(true)));
}

#[test]
fn an_unknown_ambiguous_or_truncated_job_is_exit_1_and_hides_no_other() {
    let world = World::new();
    // Ids are hexadecimal, so two of 17 must begin with the same digit.
    let ids: Vec<String> = (0..17).map(|_| world.detach("--resource r -- true")).collect();
    for id in &ids {
        world.run(&format!("wait {id}")).passes();
    }
    let shared_prefix =
        ids.iter().map(|id| &id[..1]).find(|start| ids.iter().filter(|id| id.starts_with(start)).count() > 1);
    world.write(format!("../state/jobs/{}/status.json", ids[16]), "{\"version\":1,\"sta");

    for command in ["wait", "logs", "cancel"] {
        world.run(&format!("{command} nonesuch")).exits(1).says("there is no job");
        world.run(&format!("{command} {}", shared_prefix.unwrap())).exits(1).says("ambiguous");
    }
    world.run(&format!("wait {}", ids[16])).exits(1).says("status.json` is damaged");
    let listed = world.run("jobs --limit 2 --json").passes().says("damaged").json();
    assert_eq!(each(&listed, "id"), json!([ids[15], ids[14]]));
}

#[test]
fn records_are_private_and_hold_no_value_from_the_environment() {
    let world = World::with(
        "steps.s = { shell = 'hold a; test $FROM_FILE$INHERITED = hush1hush2', env = { FROM_FILE = 'hush1' } }",
    );
    let id = world.sh("umask 0; INHERITED=hush2 marshal run --detach s").finish().passes().stdout;
    world.began("a");
    let mut paths = vec![world.path("../state")];
    while let Some(path) = paths.pop() {
        // A temporary file may be gone by now.
        let Ok(file) = path.metadata() else { continue };
        assert_eq!(file.permissions().mode() & 0o077, 0, "{path:?}");
        assert!(!file.is_file() || !world.read(&path).contains("hush"), "{path:?}");
        paths.extend(world.files(path.to_str().unwrap()));
    }
    world.release("a");
    world.run(&format!("wait {id}")).passes();
}

#[test]
fn clean_removes_what_has_ended_and_nothing_that_lives() {
    let world = World::new();
    world.run("run --durable --resource r -- true").passes();
    let living = [world.detach("--resource r -- hold a"), world.detach("--resource r -- true")];
    assert_eq!(world.json("clean --older-than 1d"), json!({ "jobs": 0, "history_days": 0 }));
    assert_eq!(world.json("clean")["jobs"], 1);
    assert_eq!(each(&world.json("jobs"), "id"), json!([living[1], living[0]]));
}

#[cfg(target_os = "linux")]
#[test]
fn finished_jobs_and_history_are_pruned_after_30_days() {
    let world = World::new();
    let living = world.detach("--resource s -- hold a");
    world.began("a");
    world.run("run --durable --resource r -- true").passes();
    until("the supervisor has done its own upkeep", || world.has("../state/pruned"));
    world.marshal_with_clock_shift("+29d", "run --resource r -- true").finish().passes();
    assert_eq!(world.json("jobs").as_array().unwrap().len(), 2);

    world.sh("touch -d '2 days ago' ../state/pruned").finish().passes();
    world.marshal_with_clock_shift("+32d", "run --resource r -- true").finish().passes();
    until("the upkeep that it started is done", || {
        each(&world.json("jobs"), "id") == json!([living]) && world.files("../state/history").len() == 2
    });
}
