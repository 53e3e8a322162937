//! A team's resource stays held for a clean-up that outlives its marshal.

use nix::sys::signal::Signal;

use crate::support::*;

#[test]
fn the_lease_is_kept_until_the_clean_up_of_a_killed_run_is_over() {
    let team = Team::with(
        "steps.deploy = { run = 'hold deploy', needs = ['staging'], finally = 'undo' }\nsteps.undo.run = 'hold undo'",
    );
    let run = team.on("a", "run deploy").start();
    team.began("deploy");
    let mut next = team.waiter_on("b", "next", "--resource staging");
    run.signal_group(Signal::SIGKILL);
    team.began("undo");
    assert_eq!(each(&team.resource("staging")["holders"], "label"), json!(["deploy"]));
    team.release("undo next");
    next.finish().passes();
    assert_eq!(team.order(), "deploy undo next");
}
