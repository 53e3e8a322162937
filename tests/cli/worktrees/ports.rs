//! Each worktree's name and ports.

use std::collections::BTreeSet;
use std::net::TcpListener;

use super::support::Ports;
use crate::support::*;

const STEPS: &str = r#"
[steps.show]
shell = 'echo $MARSHAL_PORT_WEB $MARSHAL_CHECKOUT $URL'
env.URL = { expand = "${MARSHAL_CHECKOUT}:${MARSHAL_PORT_WEB}" }
needs = ["web"]

[steps.dev]
run = ["node", "-e", "require('http').createServer((_, reply) => reply.end(process.cwd())).listen(process.env.PORT)"]
env.PORT = { expand = "${MARSHAL_PORT_WEB}" }
needs = ["web"]
service = true
ready.port = { expand = "${MARSHAL_PORT_WEB}" }

[steps.fetch]
shell = """node -e 'fetch(`http://localhost:${process.env.MARSHAL_PORT_WEB}`).then(r => r.text()).then(console.log)'
hold $MARSHAL_PORT_WEB"""
after = ["dev"]
"#;

fn with_ports(ports: &Ports, count: u16, worktrees: &[&str]) -> World {
    let world = World::with(&format!("resources.web.ports = {}\n{STEPS}", ports.range(count)));
    world.worktrees(worktrees);
    world
}

#[track_caller]
fn port_of(world: &World, folder: &str) -> u16 {
    world.json_at(folder, "env")["MARSHAL_PORT_WEB"].as_str().unwrap().parse().unwrap()
}

#[test]
fn steps_wrapped_commands_and_env_agree_on_the_name_and_the_port() {
    let ports = Ports::claim();
    let world = with_ports(&ports, 3, &["../Fix-Login"]);
    let variables = world.json_at("../Fix-Login", "env");
    let (name, port) = (variables["MARSHAL_CHECKOUT"].as_str().unwrap(), ports.first);
    assert_eq!(variables, json!({ "MARSHAL_CHECKOUT": name, "MARSHAL_PORT_WEB": port.to_string() }));
    assert!(name.starts_with("fix_login_") && name.len() == 16, "{name}");

    let there = |line| world.at("../Fix-Login", line).finish().passes();
    there("run show").prints(&format!("{port} {name} {name}:{port}\n"));
    there("run --resource web -- sh -c 'echo $MARSHAL_PORT_WEB $MARSHAL_CHECKOUT'")
        .prints(&format!("{port} {name}\n"));
    let from_shell = world.shell(
        "cd ../Fix-Login; eval \"$(marshal env)\"; printenv MARSHAL_CHECKOUT MARSHAL_PORT_WEB | head -1",
    );
    assert_eq!(from_shell.trim(), name);
    assert_eq!(world.json("check")["resources"][1]["ports"], format!("{port}-{}", port + 2));
}

#[test]
fn three_worktrees_at_once_each_reach_their_own_server() {
    let ports = Ports::claim();
    let world = with_ports(&ports, 3, &["../two", "../three"]);
    let folders = ["../project", "../two", "../three"];
    let mut runs = folders.map(|folder| world.at(folder, "run fetch").start());
    let all = Vec::from_iter((0..3).map(|offset| (ports.first + offset).to_string()));
    all.iter().for_each(|port| _ = world.began(port));
    world.release(&all.join(" "));
    for (run, folder) in runs.iter_mut().zip(folders) {
        run.finish().passes().shows(&format!("{}\n", world.path(folder).display()));
    }
}

#[test]
fn no_two_worktrees_projects_or_resources_share_a_port_or_a_name() {
    let ports = Ports::claim();
    let config = format!("resources.a.ports = {0}\nresources.b.ports = {0}", ports.range(8));
    let world = World::with(&config);
    world.worktrees(&["../x/app", "../y/app"]);
    world.write("../z/app/marshal.toml", config);
    // Each is asked twice at the same moment.
    let mut asked = ["../project", "../x/app", "../y/app", "../z/app"]
        .repeat(2)
        .into_iter()
        .map(|folder| world.at(folder, "env").start())
        .collect::<Vec<_>>();
    let answers: Vec<String> = asked.iter_mut().map(|process| process.finish().passes().stdout).collect();
    assert_eq!(answers[..4], answers[4..]);
    let values: BTreeSet<&str> =
        answers.iter().flat_map(|text| text.lines()).map(|line| line.split('=').nth(1).unwrap()).collect();
    assert_eq!(values.len(), 12, "{answers:?}");
}

#[test]
fn a_moved_worktree_keeps_its_name_and_port_and_a_removed_one_gives_the_port_back() {
    let ports = Ports::claim();
    let world = with_ports(&ports, 1, &["../one", "../two", "../three"]);
    let before = world.json_at("../one", "env");
    let is_used_up = |owner: &str| {
        let line = format!("{}  `web` of {}", ports.first, world.path(owner).display());
        world.at("../two", "run show").finish().exits(1).says("no port of `web` is left").says(&line);
    };
    is_used_up("../one");
    world.shell("git worktree move ../one ../moved");
    is_used_up("../moved");
    world.shell("mkdir -p ../far/away && mv ../moved ../far/away/by-hand");
    is_used_up("../far/away/by-hand");
    assert_eq!(world.json_at("../far/away/by-hand", "env"), before);

    world.shell("rm -rf ../far");
    assert_eq!(port_of(&world, "../two"), ports.first);
    world.shell("git worktree remove ../two");
    assert_eq!(port_of(&world, "../three"), ports.first);
}

#[test]
fn a_worktree_that_git_has_locked_keeps_its_port_while_it_is_missing() {
    let ports = Ports::claim();
    let world = with_ports(&ports, 1, &["../portable"]);
    port_of(&world, "../portable");
    world.shell("git worktree lock ../portable && rm -rf ../portable");
    world.run("env").exits(1).says("portable, which cannot be seen from here");
}

/// The worktree lies on a file system that only a mount namespace has, as on an unmounted disk or in a container.
#[cfg(target_os = "linux")]
#[test]
fn a_worktree_on_a_disk_that_is_not_mounted_here_is_not_gone() {
    let ports = Ports::claim();
    let world = with_ports(&ports, 2, &[]);
    world.shell("mkdir ../disk ../volume");
    let inside = "mount -t tmpfs disk ../disk && git worktree add -q --detach ../disk/far && (cd ../disk/far && marshal env) && \
                  mount -t tmpfs volume ../volume && cp marshal.toml ../volume && cd ../volume && marshal env";
    world.command("unshare").args(["-rm", "sh", "-c", inside]).finish().passes();
    // Git forgets what it cannot see, and the mount point may go too.
    world.shell("git worktree prune && rmdir ../disk");
    world.run("env").exits(1).says("far, which cannot be seen").says("volume, which cannot be seen");
    assert_eq!(
        each(&world.json("worktrees --all"), "state"),
        json!(["unreachable", "present", "unreachable"])
    );
}

#[test]
fn a_port_that_a_stranger_has_is_not_handed_out_and_one_taken_later_is_an_error() {
    let ports = Ports::claim();
    let world = with_ports(&ports, 2, &["../two"]);
    let _early = TcpListener::bind(("0.0.0.0", ports.first)).unwrap();
    let port = port_of(&world, ".");
    assert_eq!(port, ports.first + 1);
    world
        .at("../two", "env")
        .finish()
        .exits(1)
        .says(&format!("{}  another program is listening", ports.first));

    let late = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let message = format!("port {port}, which is this worktree's for `web`, is in use by another program");
    world.run("run fetch").exits(1).says(&message);
    if cfg!(target_os = "linux") {
        world.run("run show").exits(1).says(&format!("{message}, pid {}", std::process::id()));
    }
    drop(late);
    world.run("run show").passes().shows(&port.to_string());
}

#[test]
fn a_step_may_talk_to_a_server_that_its_own_worktree_has_left_running() {
    let ports = Ports::claim();
    let world = with_ports(&ports, 1, &[]);
    let serve = "require('net').createServer().listen(process.env.MARSHAL_PORT_WEB, () => console.log('up'))";
    let server = world.sh("eval \"$(marshal env)\"; exec node -e \"$0\"").arg(serve).start();
    server.until_it_says("up");
    world.run("run show").passes();
    world.run("run fetch").exits(1).says("is in use by");
}

#[test]
fn one_run_at_a_time_holds_a_port_even_after_a_move() {
    let ports = Ports::claim();
    let world = with_ports(&ports, 2, &["../two"]);
    let _holder = world.at("../two", "run --resource web -- hold first").start();
    world.began("first");
    world.admits("--resource web");
    world.shell("git worktree move ../two ../moved");
    let refusal = world.at("../moved", "run --no-wait --json show").finish().exits(4).json();
    assert_eq!(refusal["kind"], "resource-held");
}

#[test]
fn a_siblings_port_in_the_callers_environment_never_reaches_a_step() {
    let ports = Ports::claim();
    let config = "steps.plain.shell = 'echo ${MARSHAL_PORT_WEB:-none}'";
    let world = World::with(&format!("resources.web.ports = {}\n{config}", ports.range(2)));
    world.worktrees(&["../two"]);
    let printed = world.shell("eval \"$(marshal env)\"; marshal run plain; cd ../two; marshal run plain");
    assert_eq!(printed, format!("{}\nnone\n", ports.first));
}

#[test]
fn previews_hand_out_nothing_and_a_changed_range_gives_a_new_port() {
    let ports = Ports::claim();
    let world = with_ports(&ports, 1, &["../two"]);
    for line in ["check", "why show", "run --dry-run show", "status", "worktrees"] {
        world.at("../two", line).finish().passes();
    }
    assert!(world.files("../state/worktrees").is_empty());
    assert_eq!(port_of(&world, "."), ports.first);
    world.write("marshal.toml", format!("resources.web.ports = {}", ports.first + 5));
    assert_eq!(port_of(&world, "."), ports.first + 5);
    assert_eq!(port_of(&world, "../two"), ports.first);
}

#[test]
fn a_record_that_is_lost_or_forged_gives_the_same_name_again_and_a_newer_one_is_refused() {
    let world = World::with("");
    let before = world.json("env");
    let [record] = &world.files("../state/worktrees")[..] else { panic!("there is one worktree") };
    let text = world.read(record);
    world.write(record, text.replace(before["MARSHAL_CHECKOUT"].as_str().unwrap(), "a; touch forged"));
    assert_eq!(world.json("env"), before);
    world.write(record, text.replace("\"version\":1", "\"version\":2"));
    world.run("env").exits(1).says("newer");
}

#[test]
fn mistakes_in_ports_are_named() {
    let cases = [
        ("resources.web.ports = '5000-4000'", "is not a range such as"),
        ("resources.web.ports = '4000–4999'", "is not a range such as"),
        ("resources.web = { ports = '4000-4999', capacity = 2 }", "remove `capacity`"),
        ("resources.web = { ports = '4000-4999', scope = 'repo' }", "remove `scope`"),
        ("resources.build.ports = '4000-4999'", "it is built in"),
        ("resources.a-b.ports = 4000\nresources.a_b.ports = 4001", "would both set `MARSHAL_PORT_A_B`"),
        (
            "resources.web.ports = 4000\nsteps.a = { run = 'true', env.A.expand = '${MARSHAL_PORT_WEB}' }",
            "a step has the ports of its own `needs`",
        ),
    ];
    for (config, message) in cases {
        World::with(config).run("check").exits(1).says(message);
    }
}

#[test]
fn a_worktree_that_was_copied_to_another_disk_and_removed_here_is_the_same_one() {
    let ports = Ports::claim();
    let world = with_ports(&ports, 1, &["../one"]);
    let before = world.json_at("../one", "env");
    world.shell("cp -a ../one ../there && rm -rf ../one && git worktree repair ../there");
    world.run("run show").exits(1).says("no port of `web` is left");
    assert_eq!(world.json_at("../there", "env"), before);
    world.shell("cp -a ../there ../copy");
    world.at("../copy", "run show").finish().exits(1).says("no port of `web` is left");
}

#[test]
fn a_new_clone_at_the_old_path_does_not_make_a_moved_repositorys_worktree_gone() {
    let ports = Ports::claim();
    let world = with_ports(&ports, 1, &[]);
    world.shell("git clone -q . ../app && git -C ../app worktree add -q .trees/x");
    port_of(&world, "../app/.trees/x");
    world.shell("mv ../app ../app.old && git clone -q . ../app");
    world.at("../app", "run show").finish().exits(1).says("no port of `web` is left");
}

#[test]
fn two_projects_in_one_worktree_have_a_port_each() {
    let ports = Ports::claim();
    let world = with_ports(&ports, 2, &[]);
    world.write("inner/marshal.toml", world.read("marshal.toml"));
    let numbers = [".", "inner", ".", "inner"].map(|folder| port_of(&world, folder) - ports.first);
    assert_eq!(numbers, [0, 1, 0, 1]);
}
