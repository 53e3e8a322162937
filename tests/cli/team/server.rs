//! How the team's server is configured, prepared and checked.

use crate::support::{Finish, Team, Value, World, json};

const USER_FILE: &str = "../config/marshal/marshal.toml";
const STAGING: &str = "resources.staging = { exclusive = true, scope = 'team' }\n";

fn team_finding(world: &World, url: &str) -> Value {
    let findings = world.marshal("doctor --json").env("MARSHAL_TEAM_URL", url).finish().json();
    findings.as_array().unwrap().iter().find(|finding| finding["check"] == "team").unwrap().clone()
}

#[test]
fn with_no_server_a_team_need_is_an_error_that_names_the_fix() {
    let world = World::with(&format!(
        "{STAGING}steps.deploy = {{ run = 'true', needs = 'staging' }}\nsteps.plain.run = 'true'"
    ));
    for line in [
        "run deploy",
        "run --detach deploy",
        "why --resource staging",
        "close staging",
        "open staging",
        "team init",
    ] {
        world
            .marshal(line)
            .env("MARSHAL_TEAM_URL", "")
            .finish()
            .exits(1)
            .says("set MARSHAL_TEAM_URL, or `team.url`");
    }
    for line in ["check", "status"] {
        world.run(line).passes().says("no server is set");
    }
    assert_eq!(team_finding(&world, "")["verdict"], "error");
    world.run("run plain").passes().never_mentions("server");
}

#[test]
fn a_project_cannot_name_the_server() {
    for text in
        ["team.url = 'postgres://me:secret@db/x'", "env.MARSHAL_TEAM_URL = 'postgres://me:secret@db/x'"]
    {
        World::with(text)
            .run("check")
            .exits(1)
            .says("cannot name the team's server")
            .never_mentions("secret");
    }
    let world = World::with("dotenv = '.env'\nsteps.show.run = 'printenv MARSHAL_TEAM_URL'");
    world.write(".env", "MARSHAL_TEAM_URL=postgres://db/x");
    world.run("run show").exits(1).prints("");
}

#[test]
fn limits_that_differ_between_machines_cannot_be_shared() {
    for (resource, cause) in [
        ("r = { capacity = 'cpus', scope = 'team' }", "CPUs"),
        ("build.scope = 'team'", "CPUs"),
        ("memory.scope = 'team'", "this machine's"),
        ("r = { min-free-disk = '1GiB', scope = 'team' }", "what is free"),
    ] {
        World::with(&format!("resources.{resource}"))
            .run("check")
            .exits(1)
            .says("cannot be shared")
            .says(cause);
    }
    World::with(STAGING).run("run --resource staging --capacity cpus -- true").exits(1).says("CPUs");
    let world = World::new();
    world.write(USER_FILE, "team.lease = '1s'");
    world.run("check").exits(1).says("from 3s to 1h");
}

#[test]
fn a_run_with_no_team_need_never_connects() {
    let team = Team::with("steps.plain = { run = 'true', needs = 'local' }\nsteps.more.run = 'true'");
    for line in [
        "run plain more",
        "run --durable plain",
        "why plain",
        "status --resource local",
        "close local",
        "check",
    ] {
        team.run_on("far", line).passes();
    }
    assert_eq!(team.proxy.connections(), 0);
    team.run_on("far", "run --resource staging -- true").passes();
    assert_eq!(team.proxy.connections(), 1);
}

#[test]
fn init_is_safe_twice_and_from_many_machines_at_once() {
    let team = Team::before_init("");
    team.run("run --resource staging -- true").exits(1).says("cargo marshal team init");
    assert_eq!(team_finding(&team, "")["fix"], "run `cargo marshal team init`");
    let mut all: Vec<_> = (0..8).map(|machine| team.on(&machine.to_string(), "team init").start()).collect();
    let messages: Vec<String> = all.iter_mut().map(|init| init.finish().passes().stderr).collect();
    assert_eq!(messages.iter().filter(|words| words.contains("Prepared")).count(), 1, "{messages:?}");

    team.run("spend api 3").passes();
    team.run("team init").passes().says("has schema version 1 already");
    assert_eq!((team.spent(), &team_finding(&team, "")["verdict"]), (json!(3), &json!("ok")));
}

#[test]
fn a_newer_schema_is_refused_and_left_alone() {
    let team = Team::with("");
    let before = team.sql("update marshal.state set version = 2 returning state");
    for change in
        ["", "alter table marshal.claims rename to tickets", "alter table marshal.state rename book to text"]
    {
        team.sql(change);
        for line in [
            "run --resource staging -- true",
            "why --resource staging",
            "spend api 1",
            "close api",
            "team init",
        ] {
            team.run(line).exits(1).says("schema version 2, from a newer cargo marshal").says("upgrade");
        }
    }
    assert_eq!(team_finding(&team, "")["fix"], "upgrade cargo marshal");
    assert_eq!(team.sql("select state from marshal.state"), before);
}

#[test]
fn tables_of_version_1_open_whole() {
    let team = Team::before_init("");
    team.sql(include_str!("../../fixtures/team-1.sql"));
    team.run("team init").passes();
    let staging = team.resource("staging");
    let pool = team.resource("pool");
    assert_eq!([&staging["holders"][0]["label"], &staging["holders"][0]["host"]], ["deploy", "runner"]);
    assert_eq!(
        [&staging["waiters"][0]["label"], &staging["waiters"][0]["blocked"]["kind"]],
        ["next", "resource-held"]
    );
    assert_eq!((&pool["gate"]["reason"], team.spent()), (&json!("a demo"), json!(6)));
    let mut spend = team.marshal("spend api 1");
    spend.env("MARSHAL_TICKETS", staging["holders"][0]["id"].as_str().unwrap()).finish().passes();
    team.sql("update marshal.claims set expires = now()");
    assert_eq!(team.spent(), 3);
}

#[test]
fn fields_of_a_later_release_are_kept_and_damage_frees_nothing() {
    let team = Team::with("");
    team.sql(
        r#"update marshal.state set book = '{"later":[1],"ledger":{"windows":[],"debits":[],"more":2}}'"#,
    );
    team.run("run --resource api -- true").passes();
    assert_eq!(
        team.sql("select book::json->>'later', book::json->'ledger'->>'more' from marshal.state"),
        "[1]|2"
    );

    team.sql("insert into marshal.claims values ('0123456789ab', 'nonsense', 0, now() + '1h')");
    assert_eq!(team.refusal("--resource staging")["by"]["id"], "0123456789ab");
    team.sql("update marshal.state set book = 'nonsense'");
    team.run("run --resource api -- true").exits(1).says("its state is damaged");
}

#[test]
fn doctor_names_each_right_that_is_missing() {
    let team = Team::with("");
    team.sql("create role dev login password 'pw'");
    let url = format!("postgres://dev:pw@127.0.0.1:{}/postgres", team.server.port);
    let run = || team.marshal("run --resource staging -- true").env("MARSHAL_TEAM_URL", &url).finish();
    run().exits(1).says("permission denied").says("USAGE");

    team.sql(
        "grant usage on schema marshal to dev; grant select, update on all tables in schema marshal to dev",
    );
    let message = team_finding(&team, &url)["message"].to_string();
    assert!(message.contains("lacks INSERT on marshal.claims, DELETE on marshal.claims"), "{message}");
    team.sql("grant insert, delete on marshal.claims to dev");
    assert_eq!(team_finding(&team, &url)["verdict"], "ok");
    run().passes();
}

#[test]
fn the_password_is_in_no_message_record_or_process_list() {
    let mut team = Team::with("");
    let password = team.server.password.clone();
    let url = team.server.url(team.server.port);
    let job =
        team.run_on("far", "run --detach --resource staging --resource api -- hold job").passes().stdout;
    team.began("job");
    let waiter = team.waiter_on("a", "waiter", "--resource staging");
    team.command("ps")
        .args(["-A", "-ww", "-o", "args="])
        .finish()
        .shows("__lease-holder")
        .never_mentions(&password);
    drop(waiter);
    team.release("job");
    team.run_on("far", &format!("wait {job}")).passes();
    let list_tickets = format!(
        "{} -Xc 'select * from marshal.claims'",
        crate::support::postgres::program("psql").unwrap().display()
    );
    team.run_on("c", &format!("run -q --resource staging -- {list_tickets} {url}"))
        .passes()
        .shows(r#""label":"psql""#)
        .never_mentions(&password);

    let wrong = [
        url.replace("team:", "other:"),
        url.replace("/postgres", "/none"),
        url.replace("@", "@@"),
        url.replace("postgres:", "mysql:"),
    ];
    for bad in wrong {
        for line in ["run --resource staging -- true", "team init", "doctor"] {
            team.on("far", line).env("MARSHAL_TEAM_URL", &bad).finish().exits(1).never_mentions(&password);
        }
    }
    team.server.stop();
    team.run_on("far", "run --durable --no-wait --resource staging -- true")
        .exits(4)
        .never_mentions(&password);
    team.sh(&format!("find ../state-far ../state-a -type f | xargs grep {password}")).finish().prints("");
    for text in [
        format!("[team]\nurl = {url}"),
        format!("team = {{ url = '{url}', leas = 1 }}"),
        format!("team.password = '{password}'"),
        format!("[team]\npass = '{password}'"),
        format!("[team]\nurl: 'me:a {password}@db'"),
        format!("cpus = 1\nurl = '{url}'"),
    ] {
        team.write(USER_FILE, text);
        team.run("check").exits(1).says("***").never_mentions(&password);
    }
}
