//! Records from an earlier release still open, fields from a later release are kept, and a newer format
//! version is refused.

use std::fs::File;
use std::path::{Path, PathBuf};

use marshal::queue::Blocked;
use nix::sys::signal::Signal;

use crate::support::*;

const CONFIG: &str = "resources.r.capacity = 2\nresources.api.windows = [{ limit = 10, every = '36500d' }]";

/// Creates a world whose state folder is a copy of the fixture for that format version.
fn world_with_fixture(version: u32) -> World {
    let world = World::with(CONFIG);
    let fixture = repository().join(format!("tests/fixtures/state-{version}"));
    world.command("cp").arg("-R").arg(fixture).arg("../state").finish().passes();
    world
}

/// Takes the locks of the processes that owned the fixture's tickets and its loan.
fn revive(world: &World) -> Vec<File> {
    let mut locks = lock_tickets(world, "../state");
    locks.extend(lock_lanes(world, "../state/cpus"));
    locks
}

#[test]
fn jobs_and_history_of_version_1_open() {
    let world = world_with_fixture(1);
    let jobs = world.json("jobs");
    assert_eq!(each(&jobs, "label"), json!(["waiter", "holder", "refused", "finished"]));
    assert_eq!(each(&jobs, "state"), json!(["dead", "dead", "completed", "completed"]));
    assert_eq!(jobs[2]["blocked"]["reason"], "maintenance");
    world.run(&format!("wait {}", jobs[3]["id"])).exits(3);
    world.run(&format!("logs {}", jobs[3]["id"])).passes().prints("output\n");

    let runs = &world.json("history")["runs"];
    assert_eq!(each(runs, "outcome"), json!([null, "not-admitted", "exited"]));
    assert_eq!(runs[2]["budgets"][0]["actual"], 1.5);
}

#[test]
fn the_ledger_and_gates_of_version_1_still_bind() {
    let world = world_with_fixture(1);
    assert_eq!(world.refusal("--resource closed")["reason"], "maintenance");
    // The finished job cost 1.5, and the dead holder reported 3 against its estimate of 2.
    assert_eq!(world.resource("api")["windows"][0]["spent"], 4.5);
    world.admits("--resource r=2 --resource api=5.5");
    assert_eq!(world.refusal("--resource api=0.1")["kind"], "budget-exhausted");
}

#[test]
fn live_tickets_and_loans_of_version_1_share_the_queue() {
    let world = world_with_fixture(1);
    let _locks = revive(&world);
    assert_eq!(each(&world.refusal("--resource r=2")["holders"], "label"), json!(["holder"]));
    assert_eq!(each(&world.resource("r")["waiters"], "label"), json!(["waiter"]));
    assert_eq!(each(&world.json("status")["cpus"]["loans"], "label"), json!(["holder"]));
}

#[test]
fn a_newer_version_is_refused_and_left_as_it_is() {
    let world = world_with_fixture(1);
    let _locks = revive(&world);
    let job = world.json("jobs")[3]["dir"].as_str().unwrap().to_owned();
    let only_file = |folder| world.files(folder).remove(0);
    for (file, line, code) in [
        (world.path("../state/ledger.json"), "spend api 1", 1),
        (only_file("../state/gates"), "open closed", 1),
        (only_file("../state/gates"), "close closed", 1),
        (world.path(&job).join("job.json"), &format!("wait {job}"), 1),
        (world.path(&job).join("status.json"), &format!("wait {job}"), 1),
        (only_file("../state/history"), "history", 0),
        // This case is last, since a run prunes the fixture's jobs once they are 30 days old.
        (only_file("../state/held"), "run --resource r -- true", 1),
    ] {
        let before = world.read(&file);
        let newer = before.replace("\"version\":1", "\"version\":2");
        world.write(&file, &newer);
        world.run(line).exits(code).says("format version 2").says("upgrade cargo marshal");
        assert_eq!(world.read(&file), newer);
        world.write(&file, before);
    }
}

#[test]
fn a_newer_version_of_one_format_stops_only_what_reads_it() {
    let world = world_with_fixture(1);
    edit(&world, "../state/ledger.json", |ledger| ledger["version"] = json!(2));
    world.run("run --resource api -- true").exits(1).says("format version 2");
    assert_eq!(world.json("jobs").as_array().unwrap().len(), 4);
    assert_eq!(world.refusal("--resource closed")["reason"], "maintenance");
    world.admits("--resource r");
}

fn record(world: &World, file: impl AsRef<Path>) -> Value {
    serde_json::from_str(&world.read(file)).unwrap()
}

/// Replaces the record whole, as a later release would.
fn edit(world: &World, file: impl AsRef<Path>, change: impl FnOnce(&mut Value)) {
    let mut value = record(world, &file);
    change(&mut value);
    world.write("edited", value.to_string());
    std::fs::rename(world.path("edited"), world.path(file)).unwrap();
}

/// Adds a field to every object, at any depth.
fn add_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(add_fields),
        Value::Object(fields) => {
            fields.values_mut().for_each(add_fields);
            fields.insert("added".into(), json!({ "version": 9, "list": [1, 2.5, null, "é"] }));
        }
        _ => {}
    }
}

#[test]
fn unknown_fields_survive_a_rewrite_of_the_ledger() {
    let world = world_with_fixture(1);
    let _locks = revive(&world);
    edit(&world, "../state/ledger.json", add_fields);
    let mut expected = record(&world, "../state/ledger.json");

    world.run("spend api 1").passes().says("4.5 of 10");
    world.run("run --resource api=2 -- marshal spend api 0.5").passes();
    expected["windows"][0]["spent"] = json!(5_000_000);
    assert_eq!(record(&world, "../state/ledger.json"), expected);
    assert_eq!(world.read("../state/ledger.json").matches(r#""version":1"#).count(), 1);
}

#[test]
fn unknown_fields_survive_a_rewrite_of_a_gate_and_of_a_jobs_status() {
    let world = world_with_fixture(1);
    let gate = world.files("../state/gates").remove(0);
    edit(&world, &gate, |gate| gate["added"] = json!("kept"));
    world.run("close closed --reason again").passes();
    assert_eq!(record(&world, &gate)["added"], "kept");
    assert_eq!(world.refusal("--resource closed")["reason"], "again");

    let id = world.detach("--resource r -- hold a");
    world.began("a");
    // The supervisor is stopped, so that its heartbeat cannot overwrite the edit.
    let supervisor = world.job(&id)["pid"].as_i64().unwrap() as i32;
    signal(supervisor, Signal::SIGSTOP);
    let status = format!("../state/jobs/{id}/status.json");
    edit(&world, &status, |status| status["added"] = json!("kept"));
    signal(supervisor, Signal::SIGCONT);
    world.release("a");
    world.run(&format!("wait {id}")).passes();
    assert_eq!(record(&world, &status)["added"], "kept");
}

#[test]
fn an_unknown_scope_is_another_resource_and_is_kept_and_shown_as_unknown() {
    let world = world_with_fixture(1);
    edit(&world, "../state/ledger.json", |ledger| {
        let mut foreign = ledger["windows"][0].clone();
        foreign["resource"]["scope"] = json!("galaxy");
        foreign["spent"] = json!(9_000_000);
        ledger["windows"].as_array_mut().unwrap().insert(0, foreign);
    });
    let foreign = record(&world, "../state/ledger.json")["windows"][0].clone();
    world.run("spend api 1").passes().says("5.5 of 10");
    assert_eq!(record(&world, "../state/ledger.json")["windows"][0], foreign);

    let mut gate = record(&world, world.files("../state/gates").remove(0));
    gate["resource"] = json!({ "name": "r", "scope": "galaxy", "place": null });
    world.write("../state/gates/later.json", gate.to_string());
    assert_eq!(each(&world.json("status --resource r")["resources"], "scope"), json!(["machine", "unknown"]));
    world.run("status").passes().shows("not in use (unknown scope)");
    world.run("doctor").passes().shows("the records of budgets, closed resources and jobs can be read");
    world.admits("--resource r");
}

#[test]
fn a_job_with_an_unknown_result_is_shown_as_unknown_and_outlives_clean() {
    for (field, shown, code, words) in [
        ("/ending/blocked/kind", "/blocked/kind", 4, "`closed` is not available, for a reason unknown"),
        ("/ending/outcome", "/outcome", 4, "ended in a way unknown"),
        ("/state", "/state", 1, "in a state unknown"),
    ] {
        let world = world_with_fixture(1);
        let job = world.json("jobs")[2].clone();
        let id = &job["id"];
        let status = Path::new(job["dir"].as_str().unwrap()).join("status.json");
        edit(&world, &status, |status| *status.pointer_mut(field).unwrap() = json!("from-later"));
        let before = world.read(&status);

        let reply = world.run(&format!("wait --json {id}")).exits(code).says(words).says("upgrade").json();
        assert_eq!(reply.pointer(shown).unwrap(), "unknown");
        world.run("jobs").passes().never_mentions("damaged");
        assert_eq!(world.run("clean --json").passes().says("kept 1 job").json()["jobs"], 3);
        assert_eq!(world.read(&status), before);
    }
}

#[test]
fn a_run_with_an_unknown_outcome_or_refusal_stays_in_history() {
    let world = world_with_fixture(1);
    let day = world.files("../state/history").remove(0);
    world.write(
        &day,
        world.read(&day).replace("not-ready", "from-later").replace("not-admitted", "from-later"),
    );
    let run = &world.json("history")["runs"][1];
    assert_eq!((&run["outcome"], &run["exit_code"]), (&json!("unknown"), &json!(4)));
    assert_eq!(run["blocked"], json!({ "kind": "unknown", "resource": "closed" }));
    world.run("history").passes().shows("waited for closed");
}

#[test]
fn a_live_job_with_an_unknown_phase_or_measure_can_be_followed() {
    let world = world_with_fixture(1);
    let folder = PathBuf::from(world.json("jobs")[0]["dir"].as_str().unwrap());
    let supervisor = File::open(&folder).unwrap();
    supervisor.lock().unwrap();
    edit(&world, folder.join("job.json"), |job| job["needs"][0]["measure"] = json!("watts"));
    edit(&world, folder.join("status.json"), |status| status["active"][0]["phase"] = json!({ "paced": {} }));
    let job = world.job(folder.to_str().unwrap());
    assert_eq!((&job["state"], &job["resources"]), (&json!("queued"), &json!(["r"])));
}

#[test]
fn only_a_refusal_reads_as_an_unknown_one() {
    let read = serde_json::from_str::<Blocked>;
    let later = read(r#"{ "kind": "from-later", "resource": "r", "detail": 1 }"#).unwrap();
    assert_eq!((later.kind(), later.resource()), ("unknown", "r"));
    // `why` prints this for a run that would start.
    assert!(read(r#"{ "kind": null }"#).is_err());
    for damaged in ["no-capacity", "resource-held", "not-ready", "budget-exhausted", "behind", "cycle"] {
        assert!(serde_json::from_value::<Blocked>(json!({ "kind": damaged })).is_err(), "{damaged}");
    }
}

#[test]
fn a_ticket_with_more_fields_in_its_name_holds_only_what_it_says() {
    let world = world_with_fixture(1);
    for ticket in [world.files("../state/held"), world.files("../state/tickets")].concat() {
        std::fs::rename(&ticket, format!("{}.later", ticket.display())).unwrap();
    }
    let locks = revive(&world);
    assert_eq!(each(&world.refusal("--resource r=2")["holders"], "label"), json!(["holder"]));
    assert_eq!(each(&world.resource("r")["waiters"], "label"), json!(["waiter"]));
    world.admits("--resource other");

    drop(locks);
    until("both are swept away", || world.run("run --no-wait --resource r=2 -- true").status.success());
    world.has_no_tickets();
}
