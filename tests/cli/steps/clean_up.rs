//! Clean-up steps, which a step names in `finally`.

use nix::sys::signal::Signal;

use crate::support::*;

const CONFIG: &str = "
resources.r.capacity = 1
[steps]
work = { run = 'hold work', needs = ['r'], finally = ['tidy'] }
tidy.run = 'hold tidy'
";

#[test]
fn a_clean_up_runs_however_its_step_ends_and_before_the_slot_passes_on() {
    type End = fn(&World, &Process);
    let cancel: End = |world, _| {
        let id = world.resource("r")["holders"][0]["id"].as_str().unwrap().to_owned();
        world.sh(&format!("marshal cancel {id} > /dev/null 2>&1 &")).finish();
    };
    let ends: [(&str, End, &str); 6] = [
        ("", |world, _| world.release("work"), "exit status: 0"),
        ("", |world, _| signal(world.began("work"), Signal::SIGKILL), "exit status: 137"),
        ("", |_, run| run.signal(Signal::SIGINT), "SIGINT"),
        ("", |_, run| run.signal_group(Signal::SIGTERM), "SIGTERM"),
        ("", cancel, "exit status: 143"),
        ("max-run = '3s', ", |_, _| {}, "exit status: 124"),
    ];
    for (limit, end, status) in ends {
        let world = World::with(&CONFIG.replace("finally", &format!("{limit}finally")));
        let mut run = world.start("run work");
        world.began("work");
        let mut next = world.waiter("next", "--resource r");
        end(&world, &run);
        world.began("tidy");
        assert_eq!(each(&world.resource("r")["holders"], "label"), json!(["work"]), "{status}");
        world.release("tidy next");
        let done = run.finish().says("Passed tidy");
        assert!(done.status.to_string().contains(status), "{done:#?}");
        next.finish().passes();
        assert_eq!(world.order(), "work tidy next");
        world.has_no_tickets();
    }
}

#[test]
fn a_step_that_never_started_is_not_cleaned_up() {
    let world = World::with(&format!("{CONFIG}bad.run = 'false'"));
    world.run("run bad work").exits(1).says("Skipped tidy");
    let _holder = world.holder("holder", "--resource r");
    world.run("run --no-wait work").exits(4);
    let mut run = world.start("run work");
    run.until_it_says("in line");
    run.signal(Signal::SIGTERM);
    run.finish().dies_by(Signal::SIGTERM);
    assert_eq!(world.order(), "holder");
}

#[test]
fn a_failed_clean_up_fails_a_pass_and_hides_no_failure() {
    let world = World::with(
        "[steps]
        work = { shell = 'exit $1', finally = ['bad', 'also'] }
        bad.shell = 'exit 9'
        also.shell = 'echo also >> order'
        fine = { run = 'true', finally = ['bad'] }
        next = { shell = 'echo next >> order', after = ['fine'] }",
    );
    world.run("run work -- 0").exits(9).says("`bad` failed");
    world.run("run work -- 3").exits(3).says("`work` failed").says("Failed bad");
    world.run(&format!("wait {}", world.detach("work -- 3"))).exits(3);
    world.run(&format!("wait {}", world.detach("work -- 0"))).exits(9);
    world.run("run --keep-going next").exits(9).says("Skipped next");
    assert_eq!(world.order(), "also also also also");
}

#[test]
fn a_clean_up_runs_in_its_steps_slot_and_may_need_the_same_resource() {
    let world = World::with(
        "resources.db.capacity = 2\n[steps]
        work = { shell = 'echo work $MARSHAL_SLOT_DB', needs = ['db'], finally = ['sees', 'needs'] }
        sees = { shell = 'echo sees $NAME', env.NAME = { expand = 'test_${MARSHAL_SLOT_DB}' } }
        needs = { shell = 'echo needs $MARSHAL_SLOT_DB', needs = ['db'] }",
    );
    let _first = world.holder("first", "--resource db");
    world.run("run --no-wait work").passes().prints("work 1\nsees test_1\nneeds 1\n");
}

#[test]
fn each_step_gets_its_own_clean_up_and_a_finished_step_reruns_only_as_a_clean_up() {
    let world = World::with(
        "[steps]
        tools.shell = 'echo tools >> order'
        reset = { shell = 'echo reset >> order', after = ['tools'] }
        a = { shell = 'echo a >> order', after = ['reset'], finally = ['reset'] }
        b = { shell = 'echo b >> order', after = ['tools'], finally = ['reset'] }",
    );
    world.run("run a b").passes();
    assert_eq!(world.order(), "tools reset a reset b reset");
}

#[test]
fn a_sequence_is_cleaned_up_once_any_of_it_has_started() {
    let world = World::with(
        "resources.r.capacity = 1\n[steps]
        up = { shell = 'echo up >> order', needs = ['r'] }
        test.shell = 'echo test >> order; exit 2'
        deploy.shell = 'echo deploy >> order'
        down.shell = 'echo down >> order'
        all = { sequence = ['up', 'test', 'deploy'], finally = ['down'] }",
    );
    world.run("run all").exits(2);
    world.run("close r").passes();
    world.run("run --no-wait all").exits(4);
    assert_eq!(world.order(), "up test down");
}

#[test]
fn a_sequence_is_cleaned_up_if_only_what_it_comes_after_has_run() {
    let world = World::with(
        "[steps]
        up = { shell = 'echo up >> order; touch is-up', outputs = 'is-up' }
        test = { shell = 'echo test >> order', sources = 'marshal.toml' }
        down.shell = 'echo down >> order'
        all = { after = ['up'], sequence = ['test'], finally = ['down'] }",
    );
    world.run("run all").passes();
    world.run("run all").passes();
    assert_eq!(world.order(), "up test down up down");
}

#[test]
fn a_second_signal_ends_the_clean_up() {
    let world = World::with(CONFIG);
    let mut run = world.start("run work");
    world.began("work");
    run.signal(Signal::SIGTERM);
    let tidy = world.began("tidy");
    // Marshal treats a signal that closely follows the first as a duplicate, so the test keeps sending.
    until("the clean-up ends", || {
        let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(run.pid()), Signal::SIGTERM);
        !is_alive(tidy)
    });
    run.finish().dies_by(Signal::SIGTERM);
    world.admits("--resource r");
}

#[test]
fn cancel_returns_once_a_jobs_clean_up_is_over() {
    let world = World::with(CONFIG);
    let id = world.detach("work");
    world.began("work");
    let mut cancel = world.start(&format!("cancel {id}"));
    let tidy = world.began("tidy");
    // This wait gives `cancel` time to move on from the job to its tickets.
    world.run("run --resource r --timeout 2s -- true").exits(4);
    assert!(is_alive(tidy) && cancel.is_running());
    world.release("tidy");
    cancel.finish().passes();
    assert_eq!(world.job(&id)["outcome"], "cancelled");
    world.run(&format!("logs {id}")).shows("Passed tidy");
}

#[test]
fn a_clean_up_that_hangs_can_be_cancelled_by_its_own_id() {
    let world = World::with(CONFIG);
    world.release("work");
    let mut run = world.start("run work");
    let tidy = world.began("tidy");
    let id = world.json("status")["others"][0]["id"].as_str().unwrap().to_owned();
    world.run(&format!("cancel {id}")).passes();
    run.finish().exits(143);
    assert!(!is_alive(tidy));
}

#[test]
fn the_slot_stays_taken_while_a_clean_up_outlives_marshal() {
    let world = World::with(CONFIG);
    world.release("work");
    let mut run = world.start("run work");
    world.began("tidy");
    run.signal(Signal::SIGKILL);
    run.finish();
    assert_eq!(world.refusal("--resource r")["kind"], "no-capacity");
    world.release("tidy");
    world.run("run --resource r -- true").passes();
}

#[test]
fn ctrl_c_on_a_terminal_ends_the_step_and_then_its_clean_up() {
    let world = World::with(CONFIG);
    let mut terminal = Terminal::open(&world, 80, "marshal run work");
    let work = world.began("work");
    terminal.press("\x03");
    let tidy = world.began("tidy");
    assert!(!is_alive(work));
    terminal.shows("Running tidy");
    terminal.press("\x03");
    terminal.shows("Interrupted tidy");
    terminal.finish();
    assert!(!is_alive(tidy));
}

#[test]
fn a_step_that_waits_for_a_slot_does_not_hold_back_the_clean_up_that_frees_it() {
    let world = World::with(&format!(
        "{}next = {{ run = 'hold next', needs = ['r'] }}\nall.after = ['work', 'next']",
        CONFIG.replace("tidy.run = 'hold tidy'", "tidy = { run = 'hold tidy', interactive = true }")
    ));
    let mut run = world.start("run all");
    world.until_waiting("r", 1);
    world.release("work tidy next");
    run.finish().passes();
    assert_eq!(world.order(), "work tidy next");
}

#[test]
fn a_step_that_was_passed_by_an_interactive_clean_up_does_not_start_beside_it() {
    let world = World::with(
        "resources.r.capacity = 2\n[steps]\nwork = { run = 'hold work', needs = ['r'], finally = ['tidy'] }\n\
         tidy = { run = 'hold tidy', interactive = true }\nnext = { run = 'hold next', needs = ['r'] }\n\
         all.after = ['work', 'next']",
    );
    let _other = world.holder("other", "--resource r");
    let mut run = world.start("run all");
    world.until_waiting("r", 1);
    world.release("work next");
    world.began("tidy");
    world.release("other");
    until("next has its slot", || each(&world.resource("r")["holders"], "label") == json!(["work", "next"]));
    assert_eq!(world.order(), "other work tidy");
    world.release("tidy");
    run.finish().passes();
    assert_eq!(world.order(), "other work tidy next");
}

#[test]
fn a_clean_up_begins_however_many_steps_wait_for_the_slot_that_it_frees() {
    let names: Vec<String> = (0..70).map(|index| format!("s{index}")).collect();
    let steps: String =
        names.iter().map(|name| format!("{name} = {{ run = 'true', needs = ['r'] }}\n")).collect();
    let world = World::with(&format!("{CONFIG}{steps}all.after = ['work', '{}']", names.join("', '")));
    let mut run = world.sh("ulimit -n 2048 || ulimit -n $(ulimit -Hn); exec marshal run all").start();
    world.began("work");
    until("many wait", || world.resource("r")["waiters"].as_array().unwrap().len() > 50);
    world.release("work tidy");
    run.finish().passes();
}

#[test]
fn check_shows_how_to_clean_up_a_set_up_step_after_its_users() {
    let steps = "steps.down.run = 'hold down'\nsteps.e2e.run = 'hold e2e'\nsteps.up.run = 'hold up'";
    let world = World::with(&format!("{steps}\nsteps.up.finally = 'down'\nsteps.e2e.after = 'up'"));
    let advice = r#"`sequence = ["up", "e2e"]` and `finally = ["down"]`"#;
    world.run("check").passes().says("before `e2e` starts").says(advice);

    world.write(
        "marshal.toml",
        format!("{steps}\nsteps.all = {{ sequence = ['up', 'e2e'], finally = ['down'] }}"),
    );
    world.run("check").passes().never_mentions("warning");
    world.release("up e2e down");
    world.run("run all").passes();
    assert_eq!(world.order(), "up e2e down");
}
