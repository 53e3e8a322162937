//! Services with `reuse = true`, which one run starts and others use.

use nix::sys::signal::Signal;

use super::support::Ports;
use crate::support::*;

/// The service is ready once `starting` is released.
const CONFIG: &str = r#"
resources.lanes.capacity = 3

[steps.dev]
shell = "hold starting; echo listening; exec hold dev"
needs = ["lanes"]
service = true
ready.log = "listening"
reuse = true
finally = ["tidy"]

[steps]
tidy.shell = "echo tidied >> $HOLDS/tidied"
one = { shell = "hold one", after = ["dev"] }
two = { shell = "echo lane $MARSHAL_SLOT_LANES; hold two", after = ["dev"] }
"#;

fn started(config: &str, line: &str) -> (World, Process, i32) {
    let world = World::with(config);
    world.release("starting");
    let owner = world.start(line);
    owner.until_it_says("Ready");
    let service = world.began("dev");
    (world, owner, service)
}

fn starts(world: &World) -> usize {
    world.order().matches("starting").count()
}

#[test]
fn a_step_uses_the_running_service_with_its_slots_and_leaves_it_running() {
    let world = World::with(CONFIG);
    let _first_lane = world.holder("other", "--resource lanes");
    world.release("starting two");
    let owner = world.start("run dev");
    owner.until_it_says("Ready");
    let service = world.began("dev");

    assert_eq!(each(&world.json("run --dry-run two")["steps"], "would"), json!(["be-reused", "skip", "run"]));
    world.run("run two").passes().says("Reusing dev").says("Reused dev").shows("lane 1");
    world.run("run dev").passes().says("Reusing dev");
    assert!(starts(&world) == 1 && is_alive(service) && !world.has("tidied"));
}

#[test]
fn without_the_key_with_another_definition_or_in_another_worktree_a_second_one_starts() {
    let (world, _owner, _) = started(CONFIG, "run dev");
    world.worktrees(&["../sibling"]);
    world.release("two");
    world.at("../sibling", "run two").finish().passes().never_mentions("Reusing");
    for changed in
        [CONFIG.replace("reuse = true", ""), CONFIG.replace("reuse = true", "reuse = true\nenv.A = 1")]
    {
        world.write("marshal.toml", changed);
        world.run("run two").passes().never_mentions("Reusing");
    }
    assert_eq!(starts(&world), 4);
}

#[test]
fn a_run_that_comes_while_the_service_starts_waits_for_it() {
    let ports = Ports::claim();
    let with_port =
        format!("resources.web.ports = {}\n{}", ports.range(1), CONFIG.replace("[\"lanes\"]", "[\"web\"]"));
    for config in [CONFIG, &with_port] {
        let world = World::with(config);
        let mut first = world.start("run one");
        world.began("starting");
        let mut second = world.start("run two");
        second.until_it_says("is held by `dev`");
        world.release("starting two");
        second.finish().passes().says("Reusing dev");
        world.release("one");
        first.finish().passes();
        assert_eq!(starts(&world), 1);
    }
}

#[test]
fn the_owner_keeps_the_service_up_until_its_last_user_is_done() {
    let (world, mut owner, service) = started(CONFIG, "run one");
    let mut user = world.start("run two");
    world.began("two");
    world.release("one");
    owner.until_it_says("until another run has finished with dev");
    assert!(is_alive(service) && !world.has("tidied"));
    world.release("two");
    user.finish().passes();
    owner.finish().passes();
    assert!(!is_alive(service));
    assert_eq!(world.read("tidied"), "tidied\n");
    assert!(world.files("../state/services").is_empty());
}

#[test]
fn no_signal_to_the_owner_ends_the_service_under_a_user() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL] {
        let (world, mut owner, service) = started(CONFIG, "run dev");
        let mut user = world.start("run two");
        world.began("two");
        owner.signal_group(signal);
        if signal == Signal::SIGKILL {
            owner.finish();
            world.run("cancel --orphans").passes().says("no run is an orphan");
        } else {
            owner.until_it_says("until another run has finished");
        }
        // A third run can still join, which shows that the service has outlived the signal.
        world.release("one");
        world.run("run one").passes().says("Reusing dev");
        world.release("two");
        user.finish().passes();
        owner.finish().dies_by(signal);
        until("the service ends", || !is_alive(service));
    }
}

#[test]
fn max_run_waits_for_a_user_too() {
    // The limit is long enough for the user to have joined under any load.
    let (world, mut owner, service) =
        started(&CONFIG.replace("reuse = true", "reuse = true\nmax-run = '8s'"), "run dev");
    let mut user = world.start("run two");
    world.began("two");
    world.run("run --max-run 9s --resource r -- hold clock").exits(124);
    assert!(is_alive(service));
    world.release("two");
    user.finish().passes();
    owner.finish().exits(124);
}

#[test]
fn a_cancel_or_a_crash_of_the_service_fails_its_users() {
    for end in [|world: &World| _ = world.run("cancel dev").passes(), |world: &World| world.release("dev")] {
        let (world, mut owner, service) = started(CONFIG, "run dev");
        let mut user = world.start("run two");
        let step = world.began("two");
        end(&world);
        user.finish().exits(1).says("the service ended while it was needed");
        owner.finish();
        assert!(!is_alive(service) && !is_alive(step));
    }
}

#[test]
fn a_services_own_services_are_reused_with_it() {
    let config = r#"
        [steps]
        db = { run = "hold db", service = true, reuse = true }
        dev = { shell = "hold starting; exec hold dev", service = true, reuse = true, after = "db" }
        two = { run = "hold two", after = "dev" }"#;
    let (world, mut owner, _) = started(config, "run dev");
    let mut user = world.start("run two");
    world.began("two");
    let database = world.began("db");
    owner.signal(Signal::SIGTERM);
    owner.until_it_says("until another run has finished");
    assert!(is_alive(database));
    world.release("two");
    user.finish().passes().says("Reusing db").says("Reusing dev");
    owner.finish();
    assert!(!is_alive(database));

    world.write("marshal.toml", config.replacen(", reuse = true", "", 1));
    world.run("check").exits(1).says("`dev` has `reuse`, but its service `db` has not");
}

#[test]
fn only_a_service_that_can_have_steps_beside_it_may_have_the_key() {
    World::with("steps.a = { run = 'true', reuse = true }").run("check").exits(1).says("only a service");
    let interactive = "steps.a = { run = 'true', service = true, reuse = true, interactive = true }";
    World::with(interactive).run("check").exits(1).says("remove `interactive`");
}

#[test]
fn a_paused_service_is_reused_only_once_it_is_resumed() {
    let (world, _owner, _) = started(CONFIG, "run dev");
    world.run("pause dev").passes();
    world.release("one");
    let mut user = world.start("run one");
    user.until_it_says("paused until `cargo marshal resume ");
    let owner = world.resource("lanes")["holders"][0]["id"].clone();
    world.run(&format!("resume {owner}")).passes();
    user.finish().passes().says("Reusing dev");
    assert_eq!(starts(&world), 1);
}
