//! Budgets: their windows, `spend` and the ledger.

use jiff::{SignedDuration, Timestamp};

use crate::support::*;

const TEN_A_DAY: &str = "resources.api.windows = [{ limit = 10, every = '1d' }]";

fn spent(world: &World) -> Value {
    world.resource("api")["windows"][0]["spent"].clone()
}

#[test]
fn forty_racing_runs_give_thirteen_grants_and_the_rest_are_told_the_weekly_reset() {
    let world =
        World::with("resources.api.windows = [{ limit = 87, every = '5h' }, { limit = 13, every = '7d' }]");
    let mut runs: Vec<Process> = (0..40).map(|_| world.start("run --json --resource api -- true")).collect();
    let (granted, refused): (Vec<_>, Vec<_>) =
        runs.iter_mut().map(Process::finish).partition(|done| done.status.success());
    assert_eq!(granted.len(), 13);

    let windows = &world.resource("api")["windows"];
    assert_eq!((each(windows, "every"), each(windows, "spent")), (json!(["5h", "7d"]), json!([13, 13])));
    let resets: Timestamp = windows[1]["resets"].as_str().unwrap().parse().unwrap();
    assert!(resets.duration_since(Timestamp::now()) > SignedDuration::from_hours(167));
    for done in refused {
        let expected = json!({ "kind": "budget-exhausted", "resource": "api", "resets": resets });
        assert_eq!(done.exits(4).says("until it resets").json(), expected);
    }
    world.run("status").passes().shows("7d  [==========]  13 of 13  resets ");
}

#[test]
fn a_waiter_wakes_at_the_reset() {
    let world = World::with("resources.api.windows = [{ limit = 1, every = '2s' }]");
    let before = Timestamp::now();
    world.run("spend api 1").passes();
    world.run("run --resource api -- true").passes();
    assert!(Timestamp::now().duration_since(before) >= SignedDuration::from_millis(1999));
}

#[test]
fn amounts_are_exact_decimals() {
    let world = World::with("resources.api.windows = [{ limit = 0.3, every = '1d' }]");
    for _ in 0..3 {
        world.admits("--resource api=0.1");
    }
    assert_eq!(world.refusal("--resource api=0.000001")["kind"], "budget-exhausted");
    assert_eq!(spent(&world), 0.3);
}

#[test]
fn the_sum_of_a_steps_spending_replaces_its_estimate() {
    let world = World::with(TEN_A_DAY);
    world
        .run("run --resource api=2 -- sh -c 'marshal spend api 1; marshal spend api 1.5'")
        .passes()
        .never_mentions("warning");
    assert_eq!(spent(&world), 2.5);
    let drifted = world.run("run --resource api=4 -- marshal spend api 0.5").passes();
    drifted.says("warning").says("estimated to cost 4 of `api`, and cost 0.5");
    assert_eq!(spent(&world), 3);
    world.run("run --resource api=4 -- false").exits(1);
    assert_eq!(spent(&world), 7);
}

#[test]
fn a_direct_debit_may_pass_the_limit_and_a_bad_one_changes_nothing() {
    let world = World::with(TEN_A_DAY);
    world.run("spend api 12").passes().says("12 of 10 per 1d");
    for (line, cause) in [
        ("api -1", "negative"),
        ("api lots", "lots"),
        ("api 1e99", "1e99"),
        ("api inf", "inf"),
        ("apo 1", "`api`"),
    ] {
        world.run(&format!("spend {line}")).exits(1).says(cause);
    }
    assert_eq!(spent(&world), 12);
}

#[test]
fn a_command_that_could_not_start_is_refunded_and_a_nested_run_is_debited() {
    let world = World::with(&format!(
        "{TEN_A_DAY}\n[steps]\nfirst.run = 'true'\nlate = {{ run = './never-built', needs = {{ api = 4 }}, after = ['first'] }}"
    ));
    world.run("run late").exits(1).says("never-built");
    assert_eq!(spent(&world), 0);
    world.run("run --resource api=2 -- marshal run --resource api=3 -- true").passes();
    assert_eq!(spent(&world), 5);
}

#[test]
fn units_and_an_amount_both_apply() {
    let world = World::with(&format!(
        "{TEN_A_DAY}\nresources.api.capacity = 2\nsteps.s = {{ run = 'hold a', needs.api = {{ units = 2, amount = 3 }} }}"
    ));
    let _run = world.start("run s");
    world.began("a");
    assert_eq!(world.refusal("--resource api=1")["kind"], "no-capacity");
    assert_eq!(spent(&world), 3);
}

#[test]
fn callers_share_a_windows_spending_each_under_its_own_limit() {
    let world = World::with(TEN_A_DAY);
    world.write("strict.toml", TEN_A_DAY.replace("10", "4").replace("1d", "24h"));
    world.admits("--resource api=4");
    assert_eq!(world.refusal("--config strict.toml --resource api")["kind"], "budget-exhausted");
    world.admits("--resource api=6");
}

#[test]
fn an_anchored_window_resets_on_its_grid() {
    let world = World::with(
        "resources.api.windows = [{ limit = 10, every = '1d', from = 2020-01-06T09:30:00+01:00 }]",
    );
    assert!(world.resource("api")["windows"][0]["resets"].as_str().unwrap().ends_with("T08:30:00Z"));
}

#[test]
fn a_corrupt_ledger_refuses_only_the_runs_that_need_it_and_is_left_as_it_is() {
    let world = World::with(TEN_A_DAY);
    for damage in ["", "{\"version\":1,\"windo", "{\"version\":1}"] {
        world.write("../state/ledger.json", damage);
        for line in ["run --resource api -- touch ran", "spend api 1", "why --resource api"] {
            world.run(line).exits(1).says("ledger.json` is damaged").says("move it aside");
        }
        world.admits("--resource other");
        world.run("status").passes().says("ledger.json");
        assert_eq!(world.read("../state/ledger.json"), damage);
    }
    assert!(!world.has("ran"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_clock_set_back_creates_no_allowance() {
    for anchor in ["", ", from = 2020-01-01T00:00:00Z"] {
        let world =
            World::with(&format!("resources.api.windows = [{{ limit = 1, every = '1000d'{anchor} }}]"));
        world.admits("--resource api");
        for shift in ["-1h", "-1500d"] {
            world.marshal_with_clock_shift(shift, "run --resource api -- true").finish().exits(4);
        }
        world.marshal_with_clock_shift("+1001d", "run --resource api -- true").finish().passes();
    }
}

#[test]
fn a_reset_past_the_time_out_is_refused_at_once_behind_any_other_obstacle() {
    let world =
        World::with(&format!("{TEN_A_DAY}\nresources.brief.windows = [{{ limit = 1, every = '30m' }}]"));
    for line in ["spend api 10", "spend brief 1", "close gated"] {
        world.run(line).passes();
    }
    for first in ["brief", "gated"] {
        let refusal =
            world.run(&format!("run --json --resource {first} --resource api -- true")).exits(4).json();
        assert_eq!(refusal["resource"], "api");
    }
}

#[test]
fn callers_in_different_time_zones_share_one_budget() {
    let world =
        World::with("resources.api.windows = [{ limit = 2, every = '1000d', from = 2020-01-01T09:00:00 }]");
    let run_in = |zone| world.marshal("run --no-wait --resource api -- true").env("TZ", zone).finish();
    run_in("JST-9").passes();
    run_in("EST5").passes();
    run_in("UTC").exits(4);
}

#[test]
fn a_named_zone_is_honoured_or_refused() {
    let config = |zone| {
        format!("resources.api.windows = [{{ limit = 2, every = '1d', from = '2020-01-01T09:00[{zone}]' }}]")
    };
    let world = World::with(&config("Asia/Kolkata"));
    assert!(world.resource("api")["windows"][0]["resets"].as_str().unwrap().ends_with("T03:30:00Z"));
    World::with(&config("Mars/Olympus")).run("check").exits(1).says("not a time in a known zone");
}

#[cfg(target_os = "linux")]
#[test]
fn a_debit_under_a_clock_that_was_a_year_ahead_freezes_no_budget() {
    for anchor in ["", ", from = 2020-01-01T00:00:00Z"] {
        let world = World::with(&format!("resources.api.windows = [{{ limit = 1, every = '10d'{anchor} }}]"));
        world.marshal_with_clock_shift("+365d", "run --resource api -- true").finish().passes();
        let resets: Timestamp = world.refusal("--resource api")["resets"].as_str().unwrap().parse().unwrap();
        assert!(resets.duration_since(Timestamp::now()) <= SignedDuration::from_hours(240));
        world.marshal_with_clock_shift("+11d", "run --resource api -- true").finish().passes();
    }
}
