//! Resources with the scope `team`, on a server that works.

use nix::sys::signal::Signal;

use crate::support::{Finish, Team, each, is_alive, json, until};

fn user_and_host() -> (String, String) {
    let user = nix::unistd::User::from_uid(nix::unistd::getuid()).unwrap().unwrap().name;
    (user, nix::sys::utsname::uname().unwrap().nodename().to_str().unwrap().to_owned())
}

#[test]
fn machines_are_admitted_in_order_and_see_who_holds_the_resource() {
    let team = Team::with("");
    let (user, host) = user_and_host();
    let mut runs = [
        team.holder_on("a", "first", "--resource staging"),
        team.waiter_on("b", "second", "--resource staging"),
        team.waiter_on("a", "third", "--resource staging"),
        team.waiter_on("c", "urgent", "--resource staging --priority 5"),
    ];
    runs[1].until_it_says(&format!("({user}@{host}, run "));
    let refusal = team.refusal("--resource staging");
    assert_eq!((&refusal["kind"], &refusal["by"]["label"]), (&json!("resource-held"), &json!("first")));
    assert_eq!((&refusal["by"]["user"], &refusal["by"]["host"]), (&json!(user), &json!(host)));
    assert_eq!(team.run("why --resource staging --json").exits(4).json(), refusal);

    let status = team.resource("staging");
    assert_eq!((&status["scope"], each(&status["holders"], "host")), (&json!("team"), json!([host])));
    assert_eq!(each(&status["waiters"], "label"), json!(["urgent", "second", "third"]));
    team.run_on("a", "status").passes().shows("staging  1 of 1 in use by ").shows(", 3 waiting (team)");

    team.release("first second third urgent");
    for run in &mut runs {
        run.finish().passes();
    }
    assert_eq!((team.order().as_str(), team.tickets().as_str()), ("first urgent second third", ""));
}

#[test]
fn a_counted_resource_has_lanes_across_machines() {
    let team = Team::with("");
    let _first = team.holder_on("a", "first", "--resource pool");
    team.run_on("b", "run --resource pool -- sh -c 'echo $MARSHAL_SLOT_POOL'").passes().prints("1\n");
    let _second = team.holder_on("b", "second", "--resource pool");
    let refusal = team.refusal("--resource pool");
    assert_eq!(
        (&refusal["kind"], each(&refusal["holders"], "label")),
        (&json!("no-capacity"), json!(["first", "second"]))
    );
    team.run("run --resource pool --timeout 300ms -- true").exits(4).says("`pool` is held by `first`");
    assert_eq!(each(&team.resource("pool")["waiters"], "label"), json!([]));
}

#[test]
fn the_fence_rises_with_each_grant_and_is_shared_with_all_that_runs_in_the_slot() {
    let team = Team::with(
        r#"
        [steps.deploy]
        shell = 'echo $TOKEN; marshal run -q --resource staging -- printenv MARSHAL_FENCE_STAGING'
        env.TOKEN = { expand = '${MARSHAL_FENCE_STAGING}' }
        needs = 'staging'
        finally = 'undo'
        [steps.undo]
        run = 'printenv MARSHAL_FENCE_STAGING'
        [steps.tracked]
        shell = 'echo $MARSHAL_FENCE_STAGING'
        sources = 'marshal.toml'
        needs = 'staging'"#,
    );
    let fence = |machine| {
        let stdout = team.run_on(machine, "run -q deploy").passes().stdout;
        let all: Vec<u64> =
            stdout.lines().map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect();
        assert_eq!(all, [all[0]; 3]);
        all[0]
    };
    let first = fence("a");
    let second = fence("b");
    team.sql("drop schema marshal cascade");
    team.run("team init").passes();
    let third = fence("a");
    assert!(first < second && second < third, "{first} {second} {third}");

    assert_ne!(team.run("run tracked").passes().stdout, "");
    team.run("run tracked").passes().prints("");
    let detach = "marshal wait -q $(marshal run --detach --resource local -- printenv MARSHAL_FENCE_STAGING)";
    team.marshal("run --resource staging -- sh -c").arg(detach).finish().exits(1);
}

#[test]
fn a_budget_is_one_count_for_all_machines() {
    let team = Team::with(
        "steps.ask = { run = 'true', needs = { api = 2 } }\nsteps.again = { run = 'true', needs = { api = 2 } }",
    );
    team.run_on("a", "run --resource api=3 -- true").passes();
    team.run_on("b", "run --resource api=5 -- sh -c 'cd / && marshal spend api 1 && marshal spend api 0.5'")
        .passes();
    assert_eq!(team.spent(), 4.5);
    team.run_on("c", "spend api 2.5").passes().says("7 of 10 per 7d");

    team.run("run ask again").exits(4).says("no step is started");
    team.run("why ask").passes();
    let refusal = team.refusal("--resource api=4");
    assert_eq!(
        (&refusal["kind"], &refusal["resets"]),
        (&json!("budget-exhausted"), &team.resource("api")["windows"][0]["resets"])
    );
    team.run("run --resource api=4 -- true").exits(4).says("too little left");
    assert_eq!(team.spent(), 7);
    assert!(!team.has("../state-a/ledger.json") && !team.has("../state-b/ledger.json"));
}

#[test]
fn a_waiter_goes_when_its_window_resets() {
    let team = Team::with("resources.quick = { windows = [{ limit = 1, every = '2s' }], scope = 'team' }");
    team.set_lease("1h");
    team.run_on("a", "run --resource quick -- true").passes();
    team.run_on("b", "run --resource quick -- true").passes();
}

#[test]
fn thirty_machines_race_for_the_last_units_of_a_budget() {
    for isolation in ["read committed", "serializable"] {
        let team = Team::with("");
        team.sql(&format!("alter database postgres set default_transaction_isolation = '{isolation}'"));
        team.run("spend api 3").passes();
        let line = "run --no-wait --resource api -- sh -c 'echo ran >> order'";
        let mut racers: Vec<_> = (0..30).map(|machine| team.on(&machine.to_string(), line).start()).collect();
        let mut codes: Vec<_> = racers
            .iter_mut()
            .map(|racer| racer.finish().never_mentions("does not answer").status.code().unwrap())
            .collect();
        codes.sort();
        assert_eq!(codes, [[0; 7].as_slice(), &[4; 23]].concat());
        assert_eq!((team.read("order").lines().count(), team.spent()), (7, json!(10)));
    }
}

#[test]
fn a_gate_closes_for_all_machines_and_lets_the_holder_finish() {
    let team = Team::with("");
    team.set_lease("1h");
    let mut holder = team.holder_on("a", "holder", "--resource pool");
    team.run_on("b", "close pool --reason 'a demo is on'").passes().never_mentions("machine-wide");
    assert_eq!(
        team.refusal("--resource pool"),
        json!({"kind": "not-ready", "resource": "pool", "reason": "a demo is on"})
    );
    let mut waiter = team.waiter_on("c", "waiter", "--resource pool");
    team.release("holder waiter");
    holder.finish().passes();
    assert_eq!(
        (team.order(), &team.resource("pool")["gate"]["reason"]),
        ("holder".into(), &json!("a demo is on"))
    );

    team.run_on("a", "open pool").passes().says("Opened");
    waiter.finish().passes();
    team.run_on("a", "open pool").passes().says("was not closed");
    team.run_on("b", "close pool --for 1s").passes();
    team.run_on("a", "run --resource pool -- true").passes();
}

#[test]
fn cancel_ends_a_waiter_a_holder_and_a_job_of_another_machine() {
    let team = Team::with("");
    team.set_lease("1h");
    let mut holder = team.holder_on("a", "holder", "--resource staging");
    let mut waiter = team.waiter_on("b", "waiter", "--resource staging --resource api=4");
    let job = team.run_on("c", "run --detach --resource staging -- hold job").passes().stdout;
    team.until_waiting("staging", 2);
    let cancel = |list: &str| {
        let id = team.resource("staging")[list][0]["run"].as_str().unwrap()[..8].to_owned();
        team.run(&format!("cancel {id}")).passes().says("Cancelled");
    };
    cancel("waiters");
    waiter.finish().exits(143);
    cancel("holders");
    assert!(!is_alive(team.began("holder")));
    holder.finish().exits(143);
    let command = team.began("job");
    cancel("holders");
    assert!(!is_alive(command));
    team.run_on("c", &format!("wait {job}")).exits(143);
    assert_eq!((team.order(), team.spent()), ("holder job".into(), json!(0)));
    let _other = team.holder_on("a", "other", "--resource staging");
    team.run(&format!("cancel {}", &team.resource("staging")["holders"][0]["id"].as_str().unwrap()[..7]))
        .exits(1)
        .says("at least 8 characters");
    team.run("cancel 0123456789ab").exits(1).says("there is no job or live run");
}

#[test]
fn cancel_ends_a_command_whose_marshal_is_dead_or_stopped() {
    let team = Team::with("");
    for (name, signal) in [("orphan", Signal::SIGKILL), ("stopped", Signal::SIGSTOP)] {
        let run = team.holder_on("a", name, "--resource staging");
        run.signal(signal);
        team.run(&format!("cancel {}", team.resource("staging")["holders"][0]["id"].as_str().unwrap()))
            .passes();
        assert!(!is_alive(team.began(name)));
    }
}

#[test]
fn a_run_that_waits_for_the_team_lets_others_use_its_machine_and_keeps_its_place() {
    let team = Team::with("");
    let mut runs = vec![
        team.holder_on("b", "remote", "--resource staging"),
        team.waiter_on("a", "mixed", "--resource staging --resource local --resource api=4"),
    ];
    runs.push(team.holder_on("a", "passer", "--resource local"));
    let here = team.run_on("a", "status --json --resource local").passes().json()["resources"][0].clone();
    assert_eq!(here["waiters"][0]["blocked"]["by"]["label"], "remote");
    runs.push(team.waiter_on("c", "later", "--resource staging"));

    team.release("remote");
    runs[1].until_it_says("`local` is held by `passer`");
    until("the later one is told", || team.resource("staging")["waiters"][1]["blocked"]["kind"] == "behind");
    team.run("status").passes().shows("waiting for local on its machine");
    assert!(!team.tickets().contains("passer"));
    assert_eq!(team.spent(), 0);

    team.release("passer mixed later");
    for run in &mut runs {
        run.finish().passes();
    }
    assert_eq!((team.order(), team.spent()), ("remote passer mixed later".into(), json!(4)));
}

#[test]
fn a_run_behind_a_gate_of_its_own_machine_reserves_nothing_of_the_teams() {
    let team = Team::with("");
    team.run_on("a", "close local").passes();
    let mut mixed = team.waiter_on("a", "mixed", "--resource staging --resource local");
    team.admits("--resource staging");
    team.release("mixed");
    team.run_on("a", "open local").passes();
    mixed.finish().passes();
}

#[test]
fn a_run_inside_the_local_holder_passes_the_one_that_waits_for_that_holder() {
    let team = Team::with("");
    let script = "hold outer && marshal run --resource staging -- hold inner";
    let mut outer = team.on("a", "run --resource local -- sh -c").arg(script).start();
    team.began("outer");
    let mut mixed = team.waiter_on("a", "mixed", "--resource staging --resource local");
    team.release("outer inner mixed");
    outer.finish().passes();
    mixed.finish().passes();
    assert_eq!(team.order(), "outer inner mixed");
}

#[test]
fn a_run_inside_one_that_holds_nothing_passes_nobody() {
    let team = Team::with("steps.outer.run = 'marshal run --no-wait --resource pool -- true'");
    let _runs =
        [team.holder_on("a", "one", "--resource pool"), team.waiter_on("b", "wide", "--resource pool=2")];
    team.run("run outer").exits(4).says("reserved for an earlier run");
}

#[test]
fn clean_ups_that_block_each_other_through_both_queues_are_refused() {
    for (first, second) in [("x", "y"), ("y", "x")] {
        let team = Team::with(
            "steps.x = { run = 'hold x', needs = 'staging', finally = 'after-x' }
            steps.after-x = { run = 'true', needs = 'local' }
            steps.y = { run = 'hold y', needs = 'local', finally = 'after-y' }
            steps.after-y = { run = 'true', needs = 'staging' }",
        );
        let mut runs = [first, second].map(|step| {
            let run = team.start(&format!("run {step}"));
            team.began(step);
            run
        });
        team.release(first);
        runs[0].until_it_says("in line");
        team.release(second);
        runs[1].finish().exits(4).says("waits in a cycle");
        runs[0].finish().passes();
    }
}

#[test]
fn holders_of_one_machine_that_each_lend_their_lane_are_in_no_cycle() {
    let team = Team::with("");
    team.run("close local").passes();
    let start = |name| {
        let script = format!("hold {name} && marshal run --resource pool --resource local -- true");
        let run = team.marshal("run --resource pool -- sh -c").arg(script).start();
        team.began(name);
        run
    };
    let mut runs = ["one", "two"].map(start);
    team.release("one two");
    team.until_waiting("local", 2);
    team.run("open local").passes();
    for run in &mut runs {
        run.finish().passes();
    }
}

#[test]
fn a_team_slot_is_given_back_if_the_local_needs_no_longer_fit() {
    let team = Team::with("");
    team.proxy.cut_at_next_write();
    let mut mixed = team.start_on("far", "mixed", "--resource staging --resource local --resource api=4");
    until("its grant is on its way", || team.proxy.is_cut());
    let mut passer = team.holder_on("far", "passer", "--resource local --priority 5");
    team.proxy.restore();
    mixed.until_it_says("`local` is held by `passer`");
    until("it waits again", || team.resource("staging")["waiters"][0]["blocked"]["resource"] == "local");
    assert_eq!((team.resource("staging")["holders"].clone(), team.spent()), (json!([]), json!(0)));
    team.release("passer mixed");
    passer.finish().passes();
    mixed.finish().passes();
    assert_eq!(team.spent(), 4);
}

#[test]
fn a_run_with_team_and_local_needs_starts_if_the_holder_leaves_just_as_it_joins_the_queue() {
    let team = Team::with("");
    let mut holder = team.holder_on("b", "holder", "--resource staging");
    team.proxy.cut_at_next_write();
    let mut mixed = team.on("far", "run --resource staging --resource local -- true").start();
    until("its place is on its way", || team.proxy.is_cut());
    team.release("holder");
    holder.finish().passes();
    team.proxy.restore();
    mixed.finish().passes();
}

#[test]
fn a_step_is_charged_only_if_its_command_starts() {
    let team = Team::with("resources.here.windows = [{ limit = 10, every = '7d' }]");
    let _local = team.holder("local", "--resource local");
    assert_eq!(team.refusal("--resource api=4 --resource local")["resource"], "local");
    team.run("run --timeout 500ms --resource api=4 --resource local -- true").exits(4);
    let _staging = team.holder_on("b", "staging", "--resource staging");
    assert_eq!(team.refusal("--resource here=4 --resource staging")["resource"], "staging");

    team.program("broken", "");
    team.write("../bin/broken", "#!/no/such/interpreter\n");
    team.run("run --resource api=4 --resource here=4 -- broken").exits(1);
    assert_eq!((team.spent(), &team.resource("here")["windows"][0]["spent"]), (json!(0), &json!(0)));
    team.run("run --resource api=4 --resource here=3 -- false").exits(1);
    assert_eq!((team.spent(), &team.resource("here")["windows"][0]["spent"]), (json!(4), &json!(3)));
}

#[test]
fn the_steps_of_one_run_keep_their_place_in_the_teams_queue() {
    let team = Team::with(
        "steps.one = { run = 'hold one', needs = 'staging' }\nsteps.two = { run = 'hold two', needs = 'staging', after = 'one' }",
    );
    let mut both = team.on("a", "run two").start();
    team.began("one");
    let mut other = team.waiter_on("b", "other", "--resource staging");
    team.release("one two other");
    both.finish().passes();
    other.finish().passes();
    assert_eq!(team.order(), "one two other");
    team.run("run two --no-wait").passes();
}

#[test]
fn a_suspended_waiter_is_passed_over_and_a_bumped_one_goes_first() {
    let team = Team::with("");
    let mut runs = [
        team.holder_on("a", "first", "--resource staging"),
        team.waiter_on("b", "stopped", "--resource staging"),
        team.waiter_on("c", "third", "--resource staging"),
        team.waiter_on("d", "bumped", "--resource staging"),
    ];
    team.run_on("d", &format!("bump {}", team.resource("staging")["waiters"][2]["id"].as_str().unwrap()))
        .passes();
    runs[1].signal_group(Signal::SIGSTOP);
    team.release("first stopped third bumped");
    team.began("third");
    assert_eq!(team.resource("staging")["waiters"][0]["suspended"], true);
    runs[1].signal_group(Signal::SIGCONT);
    for run in &mut runs {
        run.finish().passes();
    }
    assert_eq!(team.order(), "first bumped third stopped");
}

#[test]
fn a_job_that_would_wait_for_its_own_caller_is_refused() {
    let team = Team::with("");
    for flags in ["--resource staging", "--resource pool"] {
        let refused =
            team.run(&format!("run {flags} -- marshal run --durable --json {flags} -- true")).exits(4);
        assert_eq!(refused.json()["kind"], "cycle");
    }
}

#[test]
fn names_labels_and_reasons_stay_data() {
    let name = r#"x'); drop table marshal.claims; -- {"a",b} \ é $1"#;
    let team = Team::with(&format!("resources.{} = {{ exclusive = true, scope = 'team' }}", json!(name)));
    let _holder = team.on("a", "run").args(["--resource", name, "--label", name, "--", "hold", "it"]).start();
    team.began("it");
    team.marshal("close").args([name, "--reason", name]).finish().passes();
    let status = team.resource(name);
    assert_eq!([&status["name"], &status["holders"][0]["label"], &status["gate"]["reason"]], [name; 3]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_clock_that_is_an_hour_off_changes_nothing() {
    let team = Team::with("resources.hourly = { windows = [{ limit = 1, every = '30m' }], scope = 'team' }");
    let marshal_with_clock_shift =
        |shift, line: &str| team.on_machine(shift, team.marshal_with_clock_shift(shift, line));
    let mut holder =
        marshal_with_clock_shift("-1h", "run --resource staging --resource hourly -- hold slow").start();
    team.began("slow");
    marshal_with_clock_shift("-1h", "close pool --for 30m").finish().passes();
    for resource in ["staging", "hourly", "pool"] {
        marshal_with_clock_shift("+1h", &format!("run --no-wait --resource {resource} -- true"))
            .finish()
            .exits(4);
        team.refusal(&format!("--resource {resource}"));
    }
    let mut runs = Vec::new();
    for (shift, name) in [("+1h", "ahead"), ("-1h", "behind")] {
        runs.push(marshal_with_clock_shift(shift, &format!("run --resource staging -- hold {name}")).start());
        team.until_waiting("staging", runs.len());
    }
    team.release("slow ahead behind");
    for run in runs.iter_mut().chain([&mut holder]) {
        run.finish().passes();
    }
    assert_eq!(team.order(), "slow ahead behind");
}

#[test]
fn each_attempt_pays_the_teams_budget() {
    let team = Team::with(
        "resources.own.windows = [{ limit = 100, every = '1d' }]
         steps.call = { shell = 'echo . >> attempts; false', retries = 5, needs = { api = 4, own = 1 } }",
    );
    team.run("run call").exits(1).says("`call` is not retried");
    assert_eq!((team.read("attempts").as_str(), team.spent()), (".\n.\n", json!(8)));
    assert_eq!(team.resource("own")["windows"][0]["spent"], 2);
}

#[test]
fn a_parameters_value_does_not_reach_the_server() {
    let team = Team::with("steps.deploy = { run = 'hold deploy', needs = 'staging', params.token = {} }");
    let _run = team.on("a", "run deploy token=s3cret").start();
    team.began("deploy");
    let stored = team.sql("select claim from marshal.claims");
    assert!(stored.contains("deploy") && !stored.contains("s3cret"), "{stored}");
}
