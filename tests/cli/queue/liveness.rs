//! A slot stays held while marshal or its command lives, and no longer.

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn with_marshal_alone_killed_the_next_starts_once_the_command_has_ended() {
    let world = World::new();
    let mut holder = world.holder("a", "--resource r");
    let _waiter = world.waiter("b", "--resource r");
    holder.signal(Signal::SIGKILL);
    holder.finish();

    world.run("run --timeout 500ms --priority 9 --resource r -- true").exits(4).says("held by `a`");
    assert_eq!(world.order(), "a");
    world.release("a");
    world.began("b");
}

#[test]
fn the_slot_stays_held_across_exec_through_npm_and_a_script() {
    let world = World::new();
    world.write("package.json", r#"{ "scripts": { "work": "hold a" } }"#);
    let mut holder = world.start("run --resource r -- sh -c 'exec npm run work'");
    world.began("a");
    holder.signal(Signal::SIGKILL);
    holder.finish();
    assert_eq!(world.refusal("--resource r")["kind"], "no-capacity");
}

#[test]
fn with_both_killed_the_next_starts() {
    let world = World::new();
    let holder = world.holder("a", "--resource r");
    let [killed, mut next] = ["b", "c"].map(|name| world.waiter(name, "--resource r"));
    killed.signal_group(Signal::SIGKILL);
    holder.signal_group(Signal::SIGKILL);
    world.release("c");
    next.finish().passes();
    world.admits("--resource r");
    world.has_no_tickets();
}

#[test]
fn a_stopped_holder_is_never_evicted() {
    let world = World::new();
    let holder = world.holder("a", "--resource r");
    world.suspend(&holder);
    world.run("run --timeout 2500ms --resource r -- true").exits(4);
}

#[cfg(target_os = "linux")]
#[test]
fn a_live_holder_is_kept_when_seen_from_another_pid_namespace() {
    let world = World::new();
    let mut holder = world.holder("a", "--resource r");
    let from_outside =
        || world.sh("unshare -Urpf --mount-proc marshal run --no-wait --resource r -- true").finish();
    from_outside().exits(4).says("held by `a`");
    holder.signal(Signal::SIGKILL);
    holder.finish();
    from_outside().exits(4).says("held by `a`");
}

#[test]
fn a_process_that_reuses_a_dead_holders_pid_holds_nothing_and_is_never_signalled() {
    let world = World::new();
    let mut stranger = world.command("hold").arg("stranger").start();
    let id = world.detach("--resource r -- hold a");
    let command = world.began("a");
    let supervisor = world.job(&id)["pid"].to_string();
    let ticket = world.resource("r")["holders"][0]["id"].as_str().unwrap().to_owned();
    signal(supervisor.parse().unwrap(), Signal::SIGKILL);
    signal(command, Signal::SIGKILL);
    until("the job is gone", || {
        world.job(&id)["command_alive"] == false && world.job(&id)["state"] == "dead"
    });

    for record in
        [world.files("../state/held").remove(0), world.path(format!("../state/jobs/{id}/status.json"))]
    {
        let forged = world
            .read(&record)
            .replace(&format!("\"pid\":{supervisor}"), &format!("\"pid\":{}", stranger.pid()));
        world.write(record, forged);
    }
    assert_eq!(world.job(&id)["pid"], stranger.pid());
    world.run(&format!("cancel {ticket}")).passes().says("already ended");
    world.run(&format!("cancel {id}")).passes().says("already ended");
    world.admits("--resource r");
    world.release("stranger");
    stranger.finish().passes();
}

#[test]
fn a_daemon_that_keeps_its_descriptors_holds_nothing_and_lives_on() {
    let daemon = "(hold $NAME; echo late; echo later; touch $NAME.survived) &";
    let config = format!(
        "resources.r.capacity = 1\n[steps]\nfork = {{ shell = '{daemon}', needs = ['r'] }}\nother.run = 'true'\nboth.after = ['fork', 'other']"
    );
    let world = World::with(&config);
    for (name, line) in [("lone", "run fork"), ("captured", "run both"), ("job", "run --durable fork")] {
        world.marshal(line).env("NAME", name).finish().passes();
        world.began(name);
        world.admits("--resource r");
        world.release(name);
        until("the daemon has written without harm", || world.has(&format!("{name}.survived")));
    }
}

#[test]
fn a_damaged_ticket_lets_no_extra_holder_in_and_wedges_nothing() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let mut waiter = world.waiter("b", "--resource r");
    for ticket in [world.files("../state/held"), world.files("../state/tickets")].concat() {
        world.write(ticket, "{\"version\":1,\"nee");
    }
    world.write("../state/held/litter", [0xff; 9]);
    world.write("../state/tickets/000000000001.2.3.0.4.5", "");

    world.run("run --no-wait --resource r --capacity 9 -- true").exits(4).says("damaged");
    world.run("status").passes().shows("a live run whose record is dam");
    world.release("b a");
    waiter.finish().passes();
    world.admits("--resource r");
    world.has_no_tickets();
}

#[test]
fn a_waiter_whose_ticket_has_vanished_exits_1() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let mut waiter = world.waiter("b", "--resource r");
    std::fs::remove_file(world.files("../state/tickets").remove(0)).unwrap();
    waiter.finish().exits(1).says("vanished");
    assert_eq!(world.order(), "a");
}

#[test]
fn a_state_folder_that_cannot_be_written_is_named_with_the_fix() {
    let world = World::new();
    world.write("../state", "a file where the folder belongs");
    for line in ["run --resource r -- touch ran", "run --detach --resource r -- touch ran", "close r"] {
        world.run(line).exits(1).says(world.path("../state").to_str().unwrap()).says("MARSHAL_DIR");
    }
    assert!(!world.has("ran"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error_that_leaves_only_whole_records() {
    let world = World::with("resources.api.windows = [{ limit = 10, every = '1d' }]");
    world.program(
        "scene",
        r#"mkdir ../state && mount -t tmpfs -o size=256k small ../state || exit 99
        marshal spend api 3
        id=$(marshal run --detach --resource r -- sh -c 'head -c 1000000 /dev/zero; exit 7')
        marshal wait $id; echo wait $?
        cat /dev/zero > ../state/filler
        marshal run --resource api -- touch ran; echo run $?
        marshal run --detach --resource r -- touch ran; echo detach $?
        marshal spend api 1; echo spend $?
        rm ../state/filler ../state/jobs/$id/job.log
        marshal jobs --json > jobs; marshal status --json > status
        find ../state/tickets ../state/held ../state/active ../state/jobs -mindepth 1 -maxdepth 1 | wc -l"#,
    );
    let done = world.sh("unshare -Urm scene").finish().prints("wait 7\nrun 1\ndetach 1\nspend 1\n1\n");
    done.says(&format!("cannot use the state folder `{}`: No space left", world.path("../state").display()));
    assert!(!world.has("ran"));
    let read = |name| serde_json::from_str::<Value>(&world.read(name)).unwrap();
    assert_eq!(each(&read("jobs"), "exit_code"), json!([7]));
    assert_eq!(read("status")["resources"][0]["windows"][0]["spent"], 3);
}
