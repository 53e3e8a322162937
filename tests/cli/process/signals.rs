//! Signals reach a command as they would without marshal, and `max-run` ends it.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;

use crate::support::*;

const CLEANS_UP: &str = r#"
resources.r.capacity = 1
[steps.first]
shell = "trap 'echo INT >> heard' INT; hold work || true; hold clean-up; trap - INT; kill -INT $$"
needs = ["r"]
[steps.second]
run = "touch later"
"#;

#[test]
fn one_ctrl_c_is_one_sigint_and_the_slot_is_held_through_the_clean_up() {
    let world = World::with(CLEANS_UP);
    let mut terminal = Terminal::open(&world, 80, "marshal run first second");
    world.began("work");
    terminal.press("\x03");
    world.began("clean-up");
    assert_eq!(world.refusal("--resource r")["kind"], "no-capacity");

    world.release("clean-up");
    assert_eq!(terminal.finish().signal(), Some(Signal::SIGINT as i32));
    let rows = terminal.shows("Skipped second");
    assert!(rows.concat().contains("Interrupted first") && !rows.concat().contains("error"), "{rows:#?}");
    assert_eq!(world.read("heard"), "INT\n");
    assert!(!world.has("later"));
    world.has_no_tickets();
}

#[test]
fn a_lone_command_that_survives_ctrl_c_gives_its_own_code() {
    let world = World::new();
    let mut terminal =
        Terminal::open(&world, 80, "marshal run --resource r -- sh -c 'trap : INT; hold a; exit 42'");
    world.began("a");
    terminal.press("\x03");
    assert_eq!(terminal.finish().code(), Some(42));
}

#[test]
fn ctrl_c_takes_a_waiter_out_of_the_queue() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let mut terminal = Terminal::open(&world, 80, "marshal run --resource r -- touch ran");
    terminal.shows("1st in line");
    terminal.press("\x03");
    assert_eq!(terminal.finish().signal(), Some(Signal::SIGINT as i32));
    assert!(world.files("../state/tickets").is_empty() && !world.has("ran"));
}

#[test]
fn others_pass_a_waiter_after_ctrl_z_and_it_runs_after_fg() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let terminal = Terminal::open(&world, 80, "bash --norc -i");
    terminal.shows("ready>");
    terminal.press("marshal run --resource r -- hold b\n");
    terminal.shows("1st in line");
    terminal.press("\x1a");
    assert!(!terminal.shows("Stopped").concat().contains("in line"));

    let mut passer = world.waiter("c", "--resource r");
    world.release("a c");
    passer.finish().passes();
    terminal.press("fg\n");
    world.began("b");
    assert_eq!(world.order(), "a c b");
}

#[test]
fn a_signal_sent_to_marshal_ends_npm_and_its_grandchild() {
    for sent in [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT] {
        let world = World::new();
        world.write("package.json", r#"{ "scripts": { "work": "sh -c 'hold a; :'; :" } }"#);
        let mut run = world.start("run work");
        let grandchild = world.began("a");
        run.signal(sent);
        run.finish().dies_by(sent).says(if sent == Signal::SIGINT { "Interrupted" } else { sent.as_str() });
        assert!(!is_alive(grandchild));
        world.has_no_tickets();
    }
}

#[test]
fn under_nohup_sighup_changes_nothing() {
    let world = World::new();
    let mut run = world.sh("exec nohup marshal run --resource r -- hold a").start();
    world.began("a");
    run.signal_group(Signal::SIGHUP);
    world.release("a");
    run.finish().passes();
}

#[test]
fn a_signal_ignored_on_entry_stays_ignored_and_no_other_is() {
    let world = World::new();
    let raise = |trap, name| {
        world.sh(&format!("{trap} exec marshal run --resource r -- sh -c 'kill -{name} $$'")).finish()
    };
    for (name, code) in [("TERM", 143), ("PIPE", 141), ("USR1", 128 + Signal::SIGUSR1 as i32)] {
        raise(format!("trap '' {name};"), name).passes();
        raise(String::new(), name).exits(code);
    }
}

#[test]
fn max_run_ends_the_tree_with_124() {
    let world = World::with("steps.slow = { shell = 'hold a & wait', max-run = '2s' }");
    world.run("run slow").exits(124).says("ran past its `max-run`");
    assert!(!is_alive(world.began("a")));
}

#[test]
fn time_in_the_queue_is_not_run_time() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let mut waiter = world.waiter("b", "--resource r --max-run 2s");
    world.run("run --timeout 2100ms --resource r -- true").exits(4);
    world.release("b a");
    waiter.finish().passes();
}

#[test]
fn a_descendant_that_ignores_sigterm_keeps_the_slot_until_it_is_killed() {
    let world = World::new();
    let mut run = world.start(r#"run --resource r -- sh -c '(trap "" TERM; hold stubborn) & hold a'"#);
    let stubborn = world.began("stubborn");
    let obedient = world.began("a");
    run.signal(Signal::SIGTERM);
    until("the obedient one has ended", || !is_alive(obedient));
    assert_eq!(world.refusal("--resource r")["kind"], "no-capacity");
    run.finish().dies_by(Signal::SIGTERM);
    assert!(!is_alive(stubborn));
}

#[cfg(target_os = "linux")]
#[test]
fn a_daemon_in_a_session_of_its_own_is_spared() {
    let world = World::new();
    let mut run = world.start("run --resource r -- sh -c 'setsid hold daemon & hold a'");
    let daemon = world.began("daemon");
    run.signal(Signal::SIGTERM);
    run.finish().dies_by(Signal::SIGTERM);
    assert!(is_alive(daemon));
}

#[test]
fn after_ctrl_c_the_slot_is_held_for_a_clean_up_that_outlives_its_parent() {
    let world = World::new();
    world.program("tidy", "trap : INT; hold work || true; hold clean-up");
    world.write("parent.js", "require('child_process').spawn('tidy', { stdio: 'ignore' })");
    let terminal = Terminal::open(&world, 80, "bash --norc -i");
    terminal.shows("ready>");
    terminal.press("marshal run --resource r -- node parent.js\n");
    world.began("work");
    terminal.press("\x03");
    world.began("clean-up");
    world.run("run --timeout 500ms --resource r -- true").exits(4);
    world.release("clean-up");
    terminal.shows("Interrupted node parent.js");
}

#[test]
fn a_command_that_suspends_itself_gives_the_shell_its_terminal_back() {
    let world = World::new();
    let terminal = Terminal::open(&world, 80, "bash --norc -i");
    terminal.shows("ready>");
    terminal.press("marshal run --resource r -- sh -c 'kill -TSTP $$; echo back-$?'\n");
    terminal.shows("Stopped");
    terminal.press("fg\n");
    terminal.shows("back-0");
}

#[test]
fn the_command_of_a_nested_run_receives_a_signal_once() {
    let world = World::new();
    world.write("count.js", "let heard = 0; process.on('SIGTERM', () => { if (!heard++) setTimeout(() => { console.log('heard', heard); process.exit() }, 500) }); console.log('ready'); setInterval(() => {}, 1000)");
    let mut outer = world.start("run --resource r -- marshal run --resource r -- node count.js");
    outer.until_it_says("ready");
    outer.signal(Signal::SIGTERM);
    outer.finish().dies_by(Signal::SIGTERM).prints("ready\nheard 1\n");
}
