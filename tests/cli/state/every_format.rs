//! Every format that release 7c39848 stored still opens, and means the same.
//!
//! `tests/fixtures/write-every-format.sh` made the fixture. Its keys are hashes of paths, so most of these
//! tests mount a copy at the path where it was written, which needs Linux.

use std::fs::{self, File};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

/// The folder in which the fixture was written.
const ROOT: &str = "/tmp/marshal-fixture";

/// A copy of the fixture, which lies in the world's project folder.
struct Fixture(World);

impl Deref for Fixture {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Fixture {
    fn new() -> Self {
        let world = World::new();
        let prepare = r#"cp -R "$0/." . && git init -q app && mkdir bin && tools=$(rustc --print sysroot)/bin &&
            ln -s "$(command -v marshal | xargs readlink)" bin/marshal && ln -s "$tools/cargo" "$tools/rustc" bin"#;
        world.sh(prepare).arg(stored("")).finish().passes();
        fs::create_dir_all(ROOT).unwrap();
        Self(world)
    }

    /// Runs a script in the folder `app`, with the paths and the environment that wrote the fixture.
    fn in_app(&self, script: &str) -> Command {
        let environment = format!(
            "PATH={ROOT}/bin:/usr/bin:/bin HOME={ROOT}/home TZ=UTC SHELL=/bin/bash MARSHAL_DIR={ROOT}/state \
             XDG_DATA_HOME={ROOT}/data CLAUDE_CODE_SESSION_ID=conversation-1"
        );
        let enter =
            format!(r#"mount --bind . {ROOT} && cd {ROOT}/app && exec env -i {environment} sh -c "$0""#);
        let mut command = self.command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", &enter, script]);
        command
    }

    #[track_caller]
    fn run(&self, line: &str) -> Done {
        self.in_app(&format!("marshal {line}")).finish()
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).passes().json()
    }

    /// Takes the locks of the processes that were running when the fixture was copied.
    fn revive(&self) -> Vec<File> {
        let mut locks = lock_tickets(self, "state");
        for folder in ["cpus", "pace", "warm"] {
            locks.extend(lock_lanes(self, &format!("state/{folder}")));
        }
        for label in ["deploy", "holder", "waiter", "leader", "follower"] {
            let id = job_id(label);
            let supervisor = File::open(self.path(format!("state/jobs/{id}"))).unwrap();
            supervisor.lock().unwrap();
            self.sh(&format!("mkdir -p state/active && mkfifo state/active/{id}")).finish().passes();
            let wake_pipe =
                File::options().read(true).write(true).open(self.path(format!("state/active/{id}")));
            locks.extend([supervisor, wake_pipe.unwrap()]);
        }
        locks
    }
}

fn stored(name: &str) -> PathBuf {
    repository().join("tests/fixtures/every-format-1").join(name)
}

fn stored_files(folder: &str) -> Vec<PathBuf> {
    fs::read_dir(stored(folder)).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn json_lines(file: impl AsRef<Path>) -> Vec<Value> {
    fs::read_to_string(file).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn record(file: impl AsRef<Path>) -> Value {
    json_lines(file).remove(0)
}

fn job_id(label: &str) -> String {
    let mut jobs = stored_files("state/jobs").into_iter().map(|folder| record(folder.join("job.json")));
    jobs.find(|job| job["label"] == label).unwrap()["id"].as_str().unwrap().to_owned()
}

#[track_caller]
fn find<'a>(list: &'a Value, field: &str, wanted: &str) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|element| element[field] == wanted);
    found.unwrap_or_else(|| panic!("no {field} is {wanted} in {list:#}"))
}

#[track_caller]
fn assert_same_fields(reply: &Value, record: &Value, fields: &str) {
    for field in fields.split_whitespace() {
        assert_eq!(reply[field], record[field], "`{field}` of {record}");
    }
}

#[test]
fn each_job_is_shown_as_it_was_stored() {
    let fixture = Fixture::new();
    let _locks = fixture.revive();
    let jobs = fixture.json("jobs");
    for folder in stored_files("state/jobs") {
        let description = record(folder.join("job.json"));
        let status = record(folder.join("status.json"));
        let job = find(&jobs, "id", description["id"].as_str().unwrap());
        assert_same_fields(job, &description, "label created cwd worktree branch agent conversation");
        assert_same_fields(job, &status, "state pid heartbeat");
        if status["state"] == "completed" {
            assert_same_fields(job, &status["ending"], "outcome exit_code signal blocked error");
        }
    }
    let job = |label| find(&jobs, "label", label);
    assert_eq!(job("holder")["resources"], json!(["api", "db", "slot"]));
    assert_eq!(job("deploy")["resources"], json!(["quota", "staging"]));
    assert_eq!(each(&job("waiter")["blocked"]["holders"], "label"), json!(["holder"]));
    assert_eq!(job("follower")["blocked"]["awaited_crates"], 1);
    assert_eq!(job("killed")["out_of_memory"], true);
    fixture.run("logs fail").passes().prints("output\n");
    fixture.run("doctor").shows("the records of budgets, closed resources and jobs can be read");
}

#[test]
fn each_kind_of_ending_keeps_its_meaning() {
    let fixture = Fixture::new();
    for (label, code, words) in [
        ("copy", 0, "ok"),
        ("fail", 3, "exit 3"),
        ("refused", 4, "refused"),
        ("signalled", 143, "SIGTERM"),
        ("overran", 124, "overran"),
        ("killed", 137, "out of memory"),
        ("broken", 1, "not started"),
        ("cancelled", 143, "cancelled"),
        ("lost", 1, " lost"),
    ] {
        let done = fixture.run(&format!("wait {}", job_id(label))).exits(code);
        let (_, verdict) = done.stderr.split_once(&format!("({label}):")).unwrap();
        assert!(verdict.lines().next().unwrap().contains(words), "{label}: {verdict}");
    }
    fixture.run(&format!("wait {}", job_id("holder"))).exits(4);
    fixture.run("history").passes().shows("output lost");
}

#[test]
fn each_run_in_history_is_shown_as_it_was_stored() {
    let runs = Fixture::new().json("history")["runs"].take();
    let lines: Vec<Value> = stored_files("state/history").iter().flat_map(json_lines).collect();
    assert_eq!(runs.as_array().unwrap().len(), 16);
    for run in runs.as_array().unwrap() {
        // A run's last line replaces the one from its grant.
        let line = lines.iter().rfind(|line| line["id"] == run["id"]).unwrap();
        assert_same_fields(
            run,
            line,
            "label step cwd worktree branch agent conversation job resources queued",
        );
        assert_same_fields(run, line, "granted rank blocked waited_ms paced_ms waited_for_ms ran_ms cpu_ms");
        assert_same_fields(run, line, "peak_bytes budgets");
        assert_same_fields(run, &line["ending"], "outcome exit_code signal");
    }
}

#[test]
fn the_ledger_and_the_gate_still_bind() {
    let fixture = Fixture::new();
    // The failed job cost 1.5, and the dead holder reported 3 against its estimate of 2.
    fixture.run("run --no-wait --resource api=5.5 -- true").passes();
    fixture.run("run --no-wait --resource api=0.1 -- true").exits(4).says("too little left");
    fixture.run("run --no-wait --resource closed -- true").exits(4).says("is closed: maintenance");
}

#[test]
fn the_records_of_live_runs_share_the_queue() {
    let fixture = Fixture::new();
    let _locks = fixture.revive();
    let status = fixture.json("status");
    let resource = |name| find(&status["resources"], "name", name);
    for name in ["slot", "db", "api"] {
        assert_eq!(each(&resource(name)["holders"], "label"), json!(["holder"]), "{name}");
    }
    assert_eq!(resource("slot")["holders"][0]["units"], 2);
    assert_eq!(each(&resource("slot")["waiters"], "label"), json!(["waiter"]));
    assert_eq!(each(&status["others"], "label"), json!(["deploy"]));

    let builds = &resource("build")["holders"];
    assert_eq!(each(builds, "label"), json!(["leader", "follower"]));
    assert!(builds[0]["memory_bytes"].as_u64() > Some(0), "{builds}");
    assert_eq!(builds[1]["blocked"]["awaited_crates"], 1);
    assert_eq!(each(&status["cpus"]["loans"], "label"), json!(["holder", "leader", "follower"]));
    assert_eq!(status["compilers"], json!({ "running": 1, "waiting": 0 }));
}

#[test]
fn a_jobs_files_say_that_its_checkout_has_changed_and_its_result_was_delivered() {
    let fixture = Fixture::new();
    // A copy has other inodes, so it counts as changed. A record that cannot be read would give null.
    assert_eq!(fixture.json("wait copy")["outdated"], true);

    let counts_the_failure = || {
        let jobs = fixture.run("wait --all --json").json();
        each(&jobs, "label").as_array().unwrap().contains(&json!("fail"))
    };
    assert!(!counts_the_failure());
    for name in ["heard", "checkout-left.json"] {
        let file = format!("state/jobs/{}/{name}", job_id("fail"));
        fs::remove_file(fixture.path(&file)).unwrap();
        assert!(counts_the_failure(), "{name}");
        fs::copy(stored(&file), fixture.path(&file)).unwrap();
    }
}

#[test]
fn a_stamp_opens_and_is_replaced_by_one_that_counts_more_inputs() {
    let fixture = Fixture::new();
    // The script now runs under another shell. A stamp that did not open would give `never-ran`.
    assert_eq!(fixture.json("why copy")["steps"][0]["changed"]["what"], "definition");
    fixture.run("run copy").passes();
    fixture.run("why copy").passes().prints("`copy` is up to date\n");
    fs::remove_file(fixture.path("app/output.txt")).unwrap();
    assert_eq!(
        fixture.json("why copy")["steps"][0]["changed"],
        json!({ "what": "outputs", "names": ["output.txt"] })
    );
}

#[test]
fn setup_can_be_undone() {
    // The bytes of an unedited file are restored, while an edited one loses each recorded addition.
    for edit in ["", "\n"] {
        let fixture = Fixture::new();
        let files = ["home/.bashrc", "home/.claude/settings.json", "home/.codex/config.toml"];
        for file in files {
            fixture.write(file, fixture.read(file) + edit);
        }
        fixture.run("setup --undo --yes").passes();
        let [profile, claude, codex] = files.map(|file| fixture.read(file));
        assert_eq!([profile.trim(), codex.trim()], ["# The original profile.", "model = \"original\""]);
        assert_eq!(serde_json::from_str::<Value>(&claude).unwrap(), json!({ "model": "original" }));
        if edit.is_empty() {
            assert_eq!(claude, "{ \"model\": \"original\" }\n");
        }
    }
}

#[test]
fn a_repository_keeps_the_path_at_which_it_was_first_seen() {
    let world = World::with("resources.db = { exclusive = true, scope = 'repo' }");
    world.worktrees(&[]);
    // The file is named for the folder's inode, so the stored record takes the place of a new one.
    world.admits("--resource db");
    fs::copy(&stored_files("state/places")[0], &world.files("../state/places")[0]).unwrap();
    assert_eq!(world.resource("db")["place"], format!("{ROOT}/app/.git"));
}

#[test]
fn a_shared_target_folder_remembers_which_checkout_built_a_crate() {
    let fixture = Fixture::new();
    fixture.package("other", "fn main() {}");
    fixture.write("shared-target/debug/.fingerprint/app-0123456789abcdef/bin-app", "");
    fixture.write("shared-target/debug/app", "");
    let line = "cd ../other && CARGO_TARGET_DIR=../shared-target marshal run --resource build -- true";
    let done = fixture.in_app(line).finish();
    done.passes().says(&format!("what {ROOT}/app built into {ROOT}/shared-target is removed"));
}

#[test]
fn a_compiler_is_expected_to_need_its_learned_peak() {
    let world = World::with("resources.build.capacity = 'auto'");
    world.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2024'");
    world.write("src/lib.rs", "");
    world.sh("mkdir ../state && cp -R $0 ../state").arg(stored("state/crates")).finish().passes();
    world.program(
        "wrapper",
        r#"grep -rh -D skip first-build "$MARSHAL_DIR/pace" >> "$PROJECT/entry"; exec "$@""#,
    );
    world.marshal("run --resource build -- cargo check").env("RUSTC_WRAPPER", "wrapper").finish().passes();

    let entry: Value = serde_json::from_str(record(world.path("entry"))["note"].as_str().unwrap()).unwrap();
    let peaks: Vec<Value> =
        stored_files("state/crates").iter().map(|file| record(file)["first_build"].take()).collect();
    assert!(peaks.contains(&entry["expected_bytes"]), "{entry} {peaks:?}");
}

#[test]
fn compile_totals_count_toward_their_run() {
    let world = World::with("resources.build.capacity = 'auto'");
    world
        .program("cargo", r#"sed "s/$STORED_RUN/$MARSHAL_TICKETS/" "$STORED" > "$MARSHAL_DIR/pace/tally.0""#);
    let totals = stored("state/pace/tally.0");
    let mut run = world.marshal("run --resource build -- cargo build");
    run.env("STORED_RUN", record(&totals)["run"].as_str().unwrap()).env("STORED", &totals).finish().passes();
    let last_line = json_lines(&world.files("../state/history")[0]).pop().unwrap();
    assert!(last_line["compiled"].is_object(), "{last_line}");
}

#[cfg(feature = "team")]
#[test]
fn the_teams_tables_open_whole() {
    let team = Team::before_init(
        "resources.quota = { windows = [{ limit = 10, every = '36500d' }], scope = 'team' }",
    );
    team.sql(&fs::read_to_string(stored("team.sql")).unwrap());
    team.sql("update marshal.claims set expires = now() + '1 hour'");
    team.run("team init").passes().says("has schema version 1 already");

    let staging = team.resource("staging");
    let holder = &staging["holders"][0];
    assert_eq!([&holder["label"], &holder["user"], &holder["host"]], ["deploy", "ci", "runner"]);
    assert_eq!(holder["job"], job_id("deploy"));
    assert_eq!(each(&staging["waiters"], "label"), json!(["next"]));
    assert_eq!(team.refusal("--resource pool")["reason"], "a demo");

    // A direct debit of 2 is followed by the holder's estimate of 4, which its report of 1 replaces.
    let spent = || team.resource("quota")["windows"][0]["spent"].clone();
    assert_eq!(spent(), 6);
    team.marshal("spend quota 1").env("MARSHAL_TICKETS", holder["id"].as_str().unwrap()).finish().passes();
    team.sql("update marshal.claims set expires = now()");
    assert_eq!(spent(), 3);
}
