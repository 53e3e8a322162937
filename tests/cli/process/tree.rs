//! Marshal ends everything that a command has started, and nothing else.

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn orphans_and_groups_of_their_own_end_with_the_command() {
    let emptied = if cfg!(target_os = "linux") { "env -u MARSHAL_TICKETS" } else { "" };
    let script = format!("(hold orphan &); ({emptied} hold unmarked &); (set -m; hold group &); hold a");
    for ending in ["signal", "cancel", "max-run", "job"] {
        let world = World::new();
        let flags = match ending {
            "max-run" => "--max-run 3s",
            "job" => "--durable",
            _ => "",
        };
        let mut run = world.start(&format!("run {flags} --resource r -- bash -c '{script}'"));
        let members = ["orphan", "unmarked", "group", "a"].map(|name| world.began(name));
        match ending {
            "signal" => run.signal(Signal::SIGTERM),
            "max-run" => {}
            _ => drop(world.run(&format!("cancel {}", world.resource("r")["holders"][0]["id"])).passes()),
        }
        run.finish();
        assert_eq!(members.map(is_alive), [false; 4], "{ending}");
    }
}

#[test]
fn a_step_that_overruns_takes_its_own_orphans_and_not_its_neighbours() {
    let world = World::with(
        "[steps]\nslow = { shell = '(hold its &) && hold slow', max-run = '3s' }\n\
         other.shell = '(hold others &) && hold other'\nboth.after = ['slow', 'other']",
    );
    let mut run = world.start("run both");
    let own_orphan = world.began("its");
    let neighbours_orphan = world.began("others");
    run.until_it_says("ran past");
    assert_eq!([own_orphan, neighbours_orphan, world.began("other")].map(is_alive), [false, true, true]);
    world.release("other");
    run.finish().exits(124);
}

#[test]
fn what_a_command_leaves_behind_when_it_ends_by_itself_lives_on() {
    let world = World::new();
    world.run("run --max-run 60s --resource r -- sh -c 'hold left > /dev/null 2>&1 &'").passes();
    assert!(is_alive(world.began("left")));
    world.admits("--resource r");
}

#[test]
fn a_nested_command_receives_a_signal_once_even_if_the_binary_is_renamed_or_replaced() {
    let binary = env!("CARGO_BIN_EXE_cargo-marshal");
    for (outer, inner) in [("./cargo-marshal", "./cargo-marshal"), ("marshal", "./.cargo-marshal-wrapped")] {
        let world = World::new();
        world.write("count.js", COUNTS_SIGNALS);
        world.command("cp").args([binary, inner]).finish().passes();
        let mut run = world
            .sh(&format!("exec {outer} run --resource r -- {inner} run --resource r -- node count.js"))
            .start();
        run.until_it_says("is ready");
        world.sh("cp $0 new && mv new cargo-marshal").arg(binary).finish().passes();
        run.signal(Signal::SIGTERM);
        run.finish().dies_by(Signal::SIGTERM);
        assert_eq!(world.read("heard"), "1", "{inner}");
    }
}

#[test]
fn max_run_holds_after_marshal_is_killed() {
    let world = World::new();
    let run = world.start("run --max-run 3s --resource r -- sh -c '(hold orphan &); hold a'");
    let members = [world.began("orphan"), world.began("a")];
    run.signal(Signal::SIGKILL);
    until("the tree has ended", || !members.into_iter().any(is_alive));
    world.run("run --resource r -- true").passes();
}

#[test]
fn a_tree_that_is_being_ended_is_still_killed_after_marshal_is() {
    let world = World::new();
    let run = world.start("run --max-run 3s --resource r -- sh -c '(trap \"\" TERM; hold deaf) & hold a'");
    let deaf = world.began("deaf");
    let command = world.began("a");
    until("the command has ended", || !is_alive(command));
    run.signal(Signal::SIGKILL);
    until("the rest has ended", || !is_alive(deaf));
}

#[test]
fn suspended_time_does_not_count_toward_max_run() {
    let world = World::new();
    let terminal = Terminal::open(&world, 80, "bash --norc -i");
    terminal.shows("ready>");
    terminal.press("marshal run --max-run 5s --resource r -- hold a\n");
    world.began("a");
    terminal.press("\x1a");
    terminal.shows("Stopped");
    world.run("run --timeout 5200ms --resource r -- true").exits(4);

    terminal.press("fg; echo code $?\n");
    until("it runs again", || state(world.began("a")) != Some(b'T'));
    world.run("run --timeout 500ms --resource r -- true").exits(4);
    world.release("a");
    terminal.shows("code 0");
}
