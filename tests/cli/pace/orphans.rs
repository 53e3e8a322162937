//! A process that shows no environment is still known to be part of its command's tree. macOS hides the
//! environment of its own programs, and `env -i` has the same effect on every system.

use nix::sys::signal::Signal;

use crate::support::*;

/// The script `leave NAME`, which leaves an orphan with no environment, and writes its pid to `NAME.pid`.
const LEAVE: &str = r#"exec env -i /bin/sh -c '(while [ -e marshal.toml ]; do /bin/sleep 0.1; done) &
    echo $! > $0.new; /bin/mv $0.new $0.pid' "$1""#;

#[test]
fn an_orphan_with_no_environment_ends_with_its_own_run_and_with_no_other() {
    // The first orphan has the command's descriptors. The second has none of them, but has its process group.
    let close_all = "perl -MPOSIX -e 'POSIX::close($_) for 3..1023; exec @ARGV'";
    let own_group = "perl -e 'setpgrp; exec @ARGV'";
    for (around_command, around_orphan) in [("", ""), (own_group, close_all)] {
        let world = World::with("");
        world.program("leave", LEAVE);
        world.program("first", &format!("{around_orphan} leave own; hold a"));
        let run = world.start(&format!("run --resource a -- {around_command} first"));
        world.began("a");
        let _other_run = world.start("run --resource b -- sh -c 'leave other; hold b'");
        let [own, other] = ["own", "other"].map(|name| world.began(name));
        let id = world.resource("a")["holders"][0]["id"].as_str().unwrap().to_owned();

        // With marshal gone, `cancel` finds the tree from outside, as it must on a system with no subreaper.
        run.signal(Signal::SIGKILL);
        until("marshal is gone", || !is_alive(run.pid()));
        world.run(&format!("cancel {id}")).passes();
        until("the orphan ends", || !is_alive(own));
        assert!(is_alive(other));
    }
}

#[test]
fn a_program_under_a_scripts_shell_gets_its_signal_although_the_shell_shows_no_environment() {
    let world = World::new();
    world.program("server", "trap 'touch ended; exit' TERM; hold it & wait");
    let script =
        "export PATH=$0 HOLDS=$1 npm_lifecycle_script=server npm_config_user_agent=npm/10; server; :";
    let mut run = world
        .marshal("run --resource r -- env -i /bin/sh -c")
        .args([script, &world.search_path()])
        .arg(world.path(""))
        .start();
    world.began("it");
    run.signal(Signal::SIGTERM);
    run.finish();
    assert!(world.has("ended"));
}
