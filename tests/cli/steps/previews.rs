//! What marshal says about a run before it starts: `--dry-run`, `why`, and a budget that would run out.

use crate::support::*;

const PLAN: &str = r#"
resources.r.capacity = 1
resources.api.windows = [{ limit = 10, every = "1d" }]

[steps]
gen = { shell = "echo gen >> order", sources = ["input"], needs = { api = 6 } }
lint = { shell = "echo lint >> order; touch linted", outputs = ["linted"] }
test = { shell = ["echo test >> order", 'echo "$@"'], needs = { r = 1, api = 3 }, after = ["gen"], finally = ["tidy"], env.A = "1" }
tidy.run = ["echo", "all done"]
ci.sequence = ["lint", "test"]
prepare.sequence = ["lint", "gen"]
"#;

fn project() -> World {
    let world = World::with(PLAN);
    world.write("input", "");
    world
}

#[test]
fn a_dry_run_shows_the_plan_and_changes_nothing() {
    let world = project();
    world.run("run prepare").passes();
    let _holder = world.holder("holder", "--resource r");
    let state = || {
        world
            .sh("cd ../state && cat ledger.json stamps/* history/* && ls stamps tickets held")
            .finish()
            .passes()
            .stdout
    };
    let before = state();

    let steps = &world.json("run --dry-run ci")["steps"];
    assert_eq!(each(steps, "name"), json!(["lint", "gen", "test", "tidy"]));
    assert_eq!(each(steps, "would"), json!(["run", "be-up-to-date", "wait", "run"]));
    assert_eq!(each(steps, "after"), json!([[], ["lint"], ["lint", "gen"], []]));
    assert_eq!(each(steps, "cleans_up"), json!([null, null, null, "test"]));
    assert_eq!(
        steps[2]["needs"],
        json!([{"resource": "r", "units": 1, "amount": null}, {"resource": "api", "units": 1, "amount": 3}])
    );
    assert_eq!(
        (&steps[2]["variables"], &steps[2]["blocked"]["kind"]),
        (&json!(["A"]), &json!("no-capacity"))
    );
    assert_eq!(steps[3]["command"], "echo 'all done'");
    let shown = world.run("run --dry-run ci").passes().shows("Up to date gen").shows("$ echo test >> order");
    shown.shows("Would wait test (after lint, gen; needs r, api=3)").shows("`holder`");
    world.run("run --dry-run --force gen").passes().shows("--force").shows("Refused gen");
    world.run("run --dry-run --resource r -- touch ran").passes().shows("Would wait touch ran");
    world.run("run --dry-run --detach ci").passes();

    assert_eq!(state(), before);
    assert_eq!(world.order(), "lint gen holder");
    assert!(!world.has("ran"));
}

#[test]
fn why_answers_for_all_of_a_group() {
    let world = project();
    world.run("why ci").passes().shows("`gen` is not up to date").shows("`ci` would start now");
    let _holder = world.holder("holder", "--resource r");
    world.run("why ci").exits(4).shows("`test` would wait").never_mentions("would start now");
    let reply = world.run("why ci --json").exits(4).json();
    assert_eq!((&reply["kind"], &reply["resource"]), (&json!("no-capacity"), &json!("r")));
    assert_eq!(each(&reply["steps"], "would"), json!(["run", "run", "wait", "run"]));
}

#[test]
fn a_budget_that_will_not_last_is_refused_before_the_first_step() {
    let world = project();
    world.run("spend api 2").passes();
    world.run("why ci").exits(4).shows("`test` would be refused");
    let refusal = world.run("run ci --json").exits(4).says("spent 9 of `api`").says("Skipped lint").json();
    assert_eq!((&refusal["kind"], &refusal["resource"]), (&json!("budget-exhausted"), &json!("api")));
    let job = world.run(&format!("wait --json {}", world.detach("ci"))).exits(4).json();
    assert_eq!(job["outcome"], "not-admitted");
    assert_eq!((world.order(), &world.resource("api")["windows"][0]["spent"]), (String::new(), &json!(2)));

    let patient = world.start("run --timeout 25h ci");
    patient.until_it_says("in line");
    assert_eq!(world.order(), "lint gen");
}

#[test]
fn a_step_that_is_up_to_date_does_not_count_against_the_budget() {
    let world = project();
    world.run("run prepare").passes();
    world.run("run ci").passes();
    assert_eq!(world.order(), "lint gen lint test");
}
