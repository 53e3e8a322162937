//! The team's server behind a connection pooler.

use crate::support::{Done, Finish, PgBouncer, RefusingServer, Team, World, json, until};

const RUN: &str = "run --resource staging -- true";

/// Puts a PgBouncer between the team's machines and its server.
fn pooled(team: &Team, lease: &str, settings: &str) -> PgBouncer {
    let pooler = PgBouncer::start(&team.server, settings);
    team.set_server(&team.server.url(pooler.port), lease);
    pooler
}

#[test]
fn a_login_that_pgbouncer_refuses_is_an_error_at_once() {
    let team = Team::with("");
    let password = &team.server.password;
    for method in ["scram-sha-256", "md5", "plain"] {
        let pooler = PgBouncer::start(&team.server, &format!("auth_type = {method}"));
        let url = team.server.url(pooler.port);
        let run = |url: &str| team.marshal(RUN).env("MARSHAL_TEAM_URL", url).finish();
        for wrong in [
            url.replace(password, "wrong"),
            url.replace("team:", "other:"),
            url.replace("/postgres", "/none"),
        ] {
            run(&wrong).exits(1).says("cannot log in").never_mentions(password);
        }
        run(&format!("{url}?options=-c%20work_mem%3D1MB")).exits(1).says("unsupported startup parameter");
        run(&url).passes();
    }
}

#[test]
fn a_login_that_the_server_behind_pgbouncer_refuses_is_an_error_at_once() {
    let team = Team::with("");
    team.sql("create role other login");
    team.server.add_file("others", br#""other" "stale""#).unwrap();
    let pooler = PgBouncer::start(&team.server, "auth_file = others");
    let url = format!("postgres://other:stale@127.0.0.1:{}/postgres", pooler.port);
    team.marshal(RUN).env("MARSHAL_TEAM_URL", url).finish().exits(1).says("password authentication failed");
}

#[test]
fn the_team_works_through_session_pooling() {
    use_every_feature("pool_mode = session");
}

#[test]
fn the_team_works_through_transaction_pooling() {
    use_every_feature("pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1");
}

fn use_every_feature(settings: &str) {
    let team = Team::before_init("");
    let _pooler = pooled(&team, "12s", settings);
    team.run("team init").passes().says("Prepared");
    team.run("doctor").shows("can be written");

    let script =
        "hold first; marshal spend api 3; marshal run --resource staging -- printenv MARSHAL_FENCE_STAGING";
    let mut first = team.on("a", "run --resource staging --resource api=1 -- sh -c").arg(script).start();
    team.began("first");
    let mut cancelled = team.waiter_on("b", "cancelled", "--resource staging");
    let mut last = team.waiter_on("b", "last", "--resource staging");
    let mut bumped = team.waiter_on("c", "bumped", "--resource staging");
    let waiters = team.resource("staging")["waiters"].clone();
    let id = |index: usize| waiters[index]["id"].as_str().unwrap();
    team.run(&format!("cancel {}", id(0))).passes();
    assert!(!cancelled.finish().status.success());
    team.run_on("c", &format!("bump {}", id(2))).passes();
    let lease_ends =
        || team.sql(r#"select expires from marshal.claims where claim not like '%"fences":[]%'"#);
    let before = lease_ends();
    until("the holder renews its lease", || lease_ends() != before);

    team.release("first bumped last");
    assert!(first.finish().passes().stdout.trim().parse::<u64>().is_ok());
    bumped.finish().passes();
    last.finish().passes();
    assert_eq!((team.order(), team.spent()), ("first bumped last".into(), json!(3)));

    team.run("close pool").passes();
    assert_eq!(team.run_on("a", "why --json --resource pool").exits(4).json()["resource"], "pool");
    team.run("open pool").passes();
    let mut racers: Vec<_> = (0..9)
        .map(|machine| team.on(&machine.to_string(), "run --no-wait --resource api -- true").start())
        .collect();
    let winners = racers.iter_mut().map(|racer| racer.finish()).filter(|done| done.status.success()).count();
    assert_eq!((winners, team.spent()), (7, json!(10)));
    team.until_all_have_left();
}

#[test]
fn a_run_waits_while_pgbouncer_is_full() {
    for (settings, logged) in [
        ("max_client_conn = 1", Some("no more connections allowed")),
        ("default_pool_size = 1\nquery_wait_timeout = 1", Some("query_wait_timeout")),
        // PgBouncer sends no error here, and marshal's own time-out ends each try.
        ("default_pool_size = 1", None),
    ] {
        let team = Team::with("");
        let pooler = pooled(&team, "30s", settings);
        let mut first = team.holder_on("a", "first", "--resource pool");
        let mut next = team.on("b", RUN).start();
        next.until_it_says("which does not answer");
        if let Some(words) = logged {
            pooler.until_it_logs(words);
        }
        team.release("first");
        first.finish().passes();
        next.finish().passes();
    }
}

#[test]
fn a_run_waits_while_the_server_behind_pgbouncer_is_down() {
    let mut team = Team::with("");
    let _pooler = pooled(&team, "30s", "server_login_retry = 1");
    team.run(RUN).passes();
    team.server.stop();
    let mut run = team.start(RUN);
    run.until_it_says("which does not answer");
    team.server.start().unwrap();
    run.finish().passes();
}

#[test]
fn a_line_longer_than_the_pool_leaves_a_connection_for_the_holders_spend() {
    let team = Team::with("");
    let _pooler = pooled(&team, "12s", "pool_mode = session\ndefault_pool_size = 7");
    let script = "hold first && marshal spend api 3";
    let mut runs = vec![team.on("a", "run --resource staging --resource api -- sh -c").arg(script).start()];
    team.began("first");
    let names = "1 2 3 4 5 6 7 8";
    runs.extend(names.split(' ').map(|name| team.waiter_on("b", name, "--resource staging")));
    team.release(&format!("{names} first"));
    for run in &mut runs {
        run.finish().passes();
    }
    assert_eq!((team.order(), team.spent()), (format!("first {names}"), json!(3)));
}

fn run_against_supavisor(message: &str) -> Done {
    let server = RefusingServer::start("XX000", message);
    let world = World::with("resources.staging = { exclusive = true, scope = 'team' }");
    let mut run = world.marshal("run --timeout 200ms --resource staging -- true");
    run.env("MARSHAL_TEAM_URL", format!("postgres://me:pw@127.0.0.1:{}/postgres", server.port)).finish()
}

#[test]
fn a_run_waits_while_supavisor_is_full_or_restarts() {
    for message in [
        "(EMAXCONN) max client connections reached, limit: 200",
        "(EMAXCONNSESSION) max clients reached in session mode - max clients are limited to pool_size: 15",
        "(EMAXPOOLSREACHED) max pools count reached",
        "(ECHECKOUTTIMEOUT) unable to check out connection from the pool after 60000ms in Transaction mode",
        "(EDBHANDLEREXITED) connection to database closed. Check logs for more information",
        "Max client connections reached",
        "MaxClientsInSessionMode: max clients reached - in Session mode max clients are limited to pool_size",
    ] {
        run_against_supavisor(message).exits(4).says(message);
    }
}

#[test]
fn other_errors_with_supavisors_code_are_not_waited_for() {
    for (message, words) in [
        ("(ENOTFOUND) tenant/user me.app not found", "cannot log in"),
        ("Tenant or user not found", "cannot log in"),
        ("(EADDRNOTALLOWED) address not in tenant allow_list: {127, 0, 0, 1}", "cannot use"),
        ("cache lookup failed for relation 16384", "cannot use"),
    ] {
        run_against_supavisor(message).exits(1).says(words).says(message);
    }
}
