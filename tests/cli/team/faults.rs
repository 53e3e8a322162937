//! The team's queue when processes are killed, the server restarts or the network fails.

use nix::sys::signal::Signal;

use crate::support::{Finish, Process, Team, is_alive, json, signal, until};

/// A command that logs for as long as it lives, and survives SIGTERM.
const STUBBORN: &str = r#"trap 'echo term >> "$PROJECT/log"' TERM; hold stubborn &
while [ -e "$0" ]; do echo first >> "$PROJECT/log"; sleep 0.02; done"#;

fn lease_holder_pid(marshal: &Process) -> i32 {
    let listed =
        std::process::Command::new("ps").args(["-A", "-o", "pid=,ppid=,args="]).output().unwrap().stdout;
    let is_lease_holder =
        |words: &Vec<&str>| words[1] == marshal.pid().to_string() && words.contains(&"__lease-holder");
    let listed = String::from_utf8_lossy(&listed);
    listed.lines().map(|line| line.split_whitespace().collect()).find(is_lease_holder).unwrap()[0]
        .parse()
        .unwrap()
}

/// Queues a run that logs one line once it gets `staging`.
fn successor(team: &Team) -> Process {
    let next = team.on("b", "run --resource staging -- sh -c 'echo next >> log; sleep 0.3'").start();
    team.until_waiting("staging", 1);
    next
}

#[track_caller]
fn assert_no_overlap(team: &Team) {
    let log = team.read("log");
    assert!(log.contains("term\n") && log.ends_with("first\nnext\n"), "{log}");
}

/// Waits until the server's clock has passed the current end of every lease.
fn outlast_the_lease(team: &Team) {
    let end = team.sql("select max(expires) from marshal.claims");
    until("the lease would have lapsed", || team.sql(&format!("select now() > '{end}'")) == "t");
}

#[test]
fn the_lease_lasts_as_long_as_the_command_when_marshal_alone_is_killed() {
    let team = Team::with("");
    team.set_lease("6s");
    let first = team.holder_on("a", "first", "--resource staging --resource api=4");
    first.signal(Signal::SIGKILL);
    let mut next = team.waiter_on("b", "next", "--resource staging");
    outlast_the_lease(&team);
    assert!(is_alive(team.began("first")) && team.order() == "first");
    team.release("first next");
    next.finish().passes();
    assert_eq!(team.spent(), 4);
}

#[test]
fn a_killed_group_frees_its_slot_at_once_and_keeps_its_debit() {
    let team = Team::with("");
    team.set_lease("1h");
    let first = team
        .on("a", "run --resource staging --resource api=4 -- sh -c 'marshal spend api 6; hold first'")
        .start();
    team.began("first");
    let waiter = team.waiter_on("c", "killed", "--resource staging --resource api=1");
    let _next = team.waiter_on("b", "next", "--resource staging");
    waiter.signal_group(Signal::SIGKILL);
    first.signal_group(Signal::SIGKILL);
    team.began("next");
    assert_eq!((team.order(), team.spent()), ("first next".into(), json!(6)));
}

#[cfg(debug_assertions)]
#[test]
fn a_marshal_that_dies_before_its_command_starts_is_refunded() {
    let team = Team::with("");
    for (point, spent) in [("team-grant", 0), ("grant", 0), ("spawn", 4)] {
        let mut run = team.on("a", "run --resource staging --resource api=4 -- true");
        run.env("MARSHAL_FAIL_AT", point).finish().dies_by(Signal::SIGKILL);
        team.until_all_have_left();
        assert_eq!(team.spent(), spent, "{point}");
    }
}

#[test]
fn a_machine_that_vanishes_is_passed_once_its_lease_has_lapsed() {
    let team = Team::with("");
    team.set_lease("6s");
    let first = team
        .on("a", "run --resource staging --resource api=4 -- sh -c 'marshal spend api 6; hold first'")
        .start();
    team.began("first");
    let waiter = team.waiter_on("c", "gone", "--resource staging");
    for run in [&waiter, &first] {
        run.signal_group(Signal::SIGSTOP);
        signal(lease_holder_pid(run), Signal::SIGKILL);
        run.signal_group(Signal::SIGKILL);
    }
    let _next = team.holder_on("b", "next", "--resource staging");
    assert_eq!(
        team.sql("select expires < now() from marshal.claims where claim like '%\"label\":\"sh\"%'"),
        "t"
    );
    assert_eq!((team.order(), team.spent()), ("first next".into(), json!(6)));
}

#[test]
fn a_restart_of_the_server_frees_nothing_and_loses_nothing() {
    let mut team = Team::with("");
    team.set_lease("2m");
    let script = "hold first; marshal spend api 6; hold still";
    let mut runs = vec![team.on("a", "run --resource staging --resource api=4 -- sh -c").arg(script).start()];
    team.began("first");
    runs.push(team.waiter_on("b", "second", "--resource staging --resource api=1"));

    team.server.stop();
    team.release("first");
    runs.push(team.start_on("c", "third", "--resource staging"));
    runs[2].until_it_says("which does not answer");
    team.server.start().unwrap();
    team.began("still");
    team.until_waiting("staging", 2);
    assert_eq!(team.order(), "first still");

    team.release("still second third");
    for run in &mut runs {
        run.finish().passes();
    }
    assert_eq!((team.order(), team.spent()), ("first still second third".into(), json!(7)));
}

#[test]
fn with_the_server_down_a_team_need_is_not_ready_and_is_never_counted_here() {
    let mut team = Team::with("steps.ask = { run = 'true', needs = 'api' }");
    team.server.stop();
    let refusal = team.refusal("--resource api");
    let server = format!("127.0.0.1:{}/postgres", team.server.port);
    assert_eq!([&refusal["kind"], &refusal["resource"], &refusal["server"]], ["not-ready", "api", &server]);
    assert_eq!(team.run("why ask --json").exits(4).json()["server"], server);
    assert_eq!(team.resource("api")["not_ready"], refusal);
    team.run("status").passes().says("does not answer").never_mentions("0 of 2");
    team.run("run --timeout 300ms ask").exits(4).says("cargo marshal doctor");
    for line in ["spend api 1", "close api", "open api"] {
        team.run(line).exits(1).says("does not answer").never_mentions("may have taken");
    }
    assert!(!team.has("../state/ledger.json") && !team.has("../state/gates"));
    let mixed = team.start("run --resource staging --resource local -- true");
    mixed.until_it_says("which does not answer");
    assert_eq!(team.resource("local")["waiters"][0]["blocked"]["server"], server);
    team.admits("--resource local");
}

#[test]
fn a_cut_that_outlasts_the_lease_ends_the_command_before_the_next_begins() {
    let team = Team::with(
        "steps.deploy = { run = 'stubborn', needs = 'staging', finally = 'undo' }\nsteps.undo = { run = 'touch undone', needs = 'pool' }",
    );
    team.set_lease("6s");
    team.program("stubborn", STUBBORN);
    let mut first = team.on("far", "run deploy").start();
    team.began("stubborn");
    let mut next = successor(&team);
    team.proxy.cut();
    next.finish().passes();
    first.finish().exits(1).says("it lost its lease: the team's server").says("`undo` is not started");
    assert_no_overlap(&team);
    assert!(!team.has("undone"));
    team.proxy.restore();
    team.until_all_have_left();
}

#[test]
fn a_cut_ends_a_step_whose_service_has_the_lease() {
    let team = Team::with(
        "steps.tunnel = { run = 'hold tunnel', needs = 'staging', service = true }\nsteps.e2e = { run = 'stubborn', after = 'tunnel' }",
    );
    team.set_lease("6s");
    team.program("stubborn", STUBBORN);
    let mut first = team.on("far", "run e2e").start();
    team.began("stubborn");
    let mut next = successor(&team);
    team.proxy.cut();
    next.finish().passes();
    first.finish().exits(1).says("`e2e` failed: it lost its lease");
    assert_no_overlap(&team);
}

#[test]
fn all_that_the_command_left_is_dead_before_its_machines_slot_is_freed() {
    let team = Team::with("");
    team.set_lease("18s");
    team.program("stubborn", STUBBORN);
    let script = r#"(env -i PATH="$PATH" PROJECT="$PROJECT" HOLDS="$HOLDS" stubborn &); hold first"#;
    let mut first = team.on("far", "run --resource staging --resource local -- sh -c").arg(script).start();
    team.began("stubborn");
    let mut next = team.on("far", "run --resource local -- sh -c 'echo next >> log; sleep 0.3'").start();
    next.until_it_says("in line");
    team.proxy.cut();
    next.finish().passes();
    first.finish().exits(1).says("it lost its lease");
    assert_no_overlap(&team);
}

#[test]
fn a_run_that_needs_only_a_budget_outlasts_its_lease() {
    let team = Team::with("");
    team.set_lease("3s");
    let mut run = team.on("far", "run --resource api=4 -- sh -c 'hold paid && marshal spend api 6'").start();
    team.began("paid");
    team.proxy.cut();
    until("its lease has lapsed", || team.resource("api")["holders"] == json!([]));
    team.proxy.restore();
    team.release("paid");
    run.finish().passes();
    assert_eq!(team.spent(), 6);
}

#[test]
fn a_lease_holder_that_is_stopped_is_resumed() {
    let team = Team::with("");
    team.set_lease("6s");
    let mut first = team.holder_on("a", "first", "--resource staging");
    signal(lease_holder_pid(&first), Signal::SIGSTOP);
    outlast_the_lease(&team);
    team.refusal("--resource staging");
    team.release("first");
    first.finish().passes();
}

#[test]
fn a_cut_ends_the_command_when_marshal_is_dead() {
    let team = Team::with("");
    team.set_lease("6s");
    team.program("stubborn", STUBBORN);
    let first = team.on("far", "run --resource staging -- stubborn").start();
    team.began("stubborn");
    first.signal(Signal::SIGKILL);
    let mut next = successor(&team);
    team.proxy.cut();
    next.finish().passes();
    assert_no_overlap(&team);
}

#[test]
fn marshal_ends_the_command_when_its_lease_holder_is_killed() {
    let team = Team::with("");
    team.set_lease("6s");
    team.program("stubborn", STUBBORN);
    let mut first = team.on("a", "run --resource staging -- stubborn").start();
    team.began("stubborn");
    let mut next = successor(&team);
    signal(lease_holder_pid(&first), Signal::SIGKILL);
    next.finish().passes();
    first.finish().exits(1).says("it lost its lease");
    assert_no_overlap(&team);
}

#[test]
fn a_command_that_ended_while_its_lease_holder_slept_through_the_lease_does_not_pass() {
    let team = Team::with("");
    team.set_lease("3s");
    let mut first = team.holder_on("a", "first", "--resource staging");
    let lease_holder = lease_holder_pid(&first);
    first.signal(Signal::SIGSTOP);
    signal(lease_holder, Signal::SIGSTOP);
    team.run_on("b", "run --resource staging -- true").passes();
    team.release("first");
    until("the command has ended", || !is_alive(team.began("first")));
    first.signal(Signal::SIGCONT);
    signal(lease_holder, Signal::SIGCONT);
    first.finish().exits(1).says("it lost its lease");
}

#[test]
fn a_run_survives_a_brief_cut() {
    let team = Team::with("");
    team.set_lease("12s");
    let mut first = team.holder_on("far", "first", "--resource staging");
    let before = team.proxy.connections();
    team.proxy.cut();
    until("a renewal has timed out", || team.proxy.connections() > before);
    team.proxy.restore();
    outlast_the_lease(&team);
    team.release("first");
    first.finish().passes();
}

#[test]
fn a_reply_that_is_lost_after_the_commit_repeats_nothing() {
    let team = Team::with("");
    team.proxy.lose_next_reply();
    let script = "hold first; marshal spend api 3; hold spent";
    let mut run = team.on("far", "run --resource staging --resource api=2 -- sh -c").arg(script).start();
    team.began("first");
    assert_eq!((team.proxy.lost_replies(), team.spent()), (1, json!(2)));

    team.proxy.lose_next_reply();
    team.release("first");
    team.began("spent");
    team.proxy.lose_next_reply();
    team.release("spent");
    run.finish().passes().never_mentions("warning");
    assert_eq!((team.proxy.lost_replies(), team.spent(), team.tickets()), (3, json!(3), String::new()));

    team.proxy.lose_next_reply();
    team.run_on("far", "spend api 1").passes().says("4 of 10");
    assert_eq!((team.proxy.lost_replies(), team.order(), team.spent()), (4, "first spent".into(), json!(4)));
    for (line, words) in [("close pool", "Closed"), ("open pool", "Opened")] {
        team.proxy.lose_next_reply();
        team.run_on("far", line).passes().says(words);
    }
    team.proxy.lose_next_reply_and_cut();
    team.run_on("far", "close pool").exits(1).says("may have taken effect");
}

#[test]
fn a_grant_whose_reply_was_lost_is_refunded_when_the_network_is_back() {
    let team = Team::with("");
    team.set_lease("6s");
    team.proxy.lose_next_reply_and_cut();
    team.run_on("far", "run --timeout 1s --resource staging --resource api=4 -- hold never").exits(4);
    assert_eq!(team.spent(), 4);
    team.run_on("b", "run --resource staging -- true").passes();
    team.proxy.restore();
    team.until_all_have_left();
    assert_eq!((team.order(), team.spent()), (String::new(), json!(0)));
}

#[test]
fn a_write_that_arrives_after_its_run_has_left_takes_nothing() {
    let team = Team::with("");
    team.proxy.cut_at_next_write();
    let mut run = team.start_on("far", "never", "--resource staging --resource api=4");
    until("its grant is on its way", || team.proxy.is_cut());
    let lease_holder = lease_holder_pid(&run);
    run.signal(Signal::SIGTERM);
    run.finish().dies_by(Signal::SIGTERM);
    let before = team.proxy.connections();
    until("it has given up on that connection", || team.proxy.connections() > before);
    team.proxy.restore();
    until("the lease holder has ended", || !is_alive(lease_holder));
    assert_eq!((team.order(), team.spent(), team.tickets()), (String::new(), json!(0), String::new()));
}

#[test]
fn a_waiter_goes_on_although_its_lease_holder_was_stopped() {
    let team = Team::with("");
    let _holder = team.holder_on("a", "first", "--resource staging");
    let waiter = team.waiter_on("b", "second", "--resource staging");
    signal(lease_holder_pid(&waiter), Signal::SIGSTOP);
    team.release("first");
    team.began("second");
}

#[test]
fn a_shim_does_not_run_a_command_without_its_team_resource() {
    let team = Team::before_init("[shim.cargo]\nbuild.needs = ['staging']");
    team.program("cargo", "touch ran");
    team.install_shim();
    let with_shim = ". ../profile && cargo build";
    team.sh(with_shim).finish().exits(1).says("team init");
    assert!(!team.has("ran"));

    team.run("team init").passes();
    team.sh(with_shim).finish().passes();
    assert!(team.has("ran"));
}

#[test]
fn a_paused_holder_keeps_its_lease() {
    let team = Team::with("steps.outer.run = 'marshal run --resource staging -- hold a'");
    team.set_lease("6s");
    // The holder is a nested run, so its own marshal is stopped too.
    let mut holder = team.on("a", "run outer").start();
    team.began("a");
    team.run_on("a", "pause outer").passes();
    outlast_the_lease(&team);
    team.run_on("b", "run --no-wait --resource staging -- true").exits(4);
    team.run_on("a", "resume outer").passes();
    team.release("a");
    holder.finish().passes();
}

#[test]
fn a_paused_waiter_lets_other_machines_pass() {
    let team = Team::with("steps.second = { run = 'hold b', needs = 'staging' }");
    let _holder = team.holder_on("a", "a", "--resource staging");
    let mut paused = team.on("b", "run second").start();
    team.until_waiting("staging", 1);
    let _third = team.waiter_on("c", "c", "--resource staging");
    team.run_on("b", "pause second").passes();
    until("the server knows of the pause", || team.resource("staging")["waiters"][0]["suspended"] == true);
    team.release("a");
    team.began("c");
    team.run_on("b", "resume second").passes();
    team.release("c b");
    paused.finish().passes();
    assert_eq!(team.order(), "a c b");
}

#[test]
fn a_step_that_has_lost_its_lease_is_not_retried() {
    let team = Team::with("steps.deploy = { run = 'hold deploy', needs = 'staging', retries = 3 }");
    team.set_lease("6s");
    let mut run = team.on("a", "run deploy").start();
    team.began("deploy");
    team.sql("delete from marshal.claims");
    run.finish().exits(1).says("lost its lease").never_mentions("Retrying");
    assert_eq!(team.order(), "deploy");
}
