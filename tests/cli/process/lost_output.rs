//! What happens to output that cannot be written, or that nobody reads.

use nix::sys::signal::Signal;

use crate::support::*;

const FLOOD: &str = r#"
[steps]
loud = { shell = "hold loud & yes" }
quiet.run = "hold quiet"
both.after = ["loud", "quiet"]
"#;

/// Starts `run both` with its output in a pipe that is never read, and returns once the pipe is full.
fn into_a_full_pipe(world: &World, flags: &str) -> (Process, std::io::PipeReader) {
    let (reader, writer) = std::io::pipe().unwrap();
    let probe = writer.try_clone().unwrap();
    // The pipe arrives as stdin, and the shell moves it to stdout and stderr.
    let run = world.sh(&format!("exec marshal run both {flags} >&0 2>&0 < /dev/null")).stdin(writer).start();
    until("the pipe is full", || {
        let room = nix::poll::PollFd::new(std::os::fd::AsFd::as_fd(&probe), nix::poll::PollFlags::POLLOUT);
        nix::poll::poll(&mut [room], 0_u8) == Ok(0)
    });
    (run, reader)
}

#[cfg(target_os = "linux")]
#[test]
fn steps_side_by_side_fail_if_their_output_cannot_be_written() {
    let world = World::with(
        "[steps]\nout.run = 'echo line'\nerr.shell = 'echo line >&2'\nboth.after = ['out', 'err']\nlater = { run = 'touch later', after = ['both'] }",
    );
    world.sh("marshal run later > /dev/full").finish().exits(1).says("`out` failed").says("output was lost");
    world.sh("marshal run later 2> /dev/full").finish().exits(1);
    world.sh("marshal run later >&-").finish().exits(1).says("output was lost");
    assert!(!world.has("later"));
    world.run("history").passes().shows("output lost");
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_whose_log_meets_a_full_disk_fails_and_says_so() {
    let world = World::new();
    world.program(
        "scene",
        r#"mkdir ../state && mount -t tmpfs -o size=256k small ../state || exit 99
        marshal run --durable --resource r -- seq 100000 > /dev/null; echo durable $?
        marshal jobs"#,
    );
    world.sh("unshare -Urm scene").finish().shows("durable 1\n").shows("output lost").says("No space left");
}

#[cfg(target_os = "linux")]
#[test]
fn a_follower_that_cannot_write_the_log_fails() {
    let world = World::new();
    world
        .sh("marshal run --durable --resource r -- echo line > /dev/full")
        .finish()
        .exits(1)
        .says("No space left");
    let id = world.json("jobs")[0]["id"].as_str().unwrap().to_owned();
    for flag in ["", "--follow"] {
        world.sh(&format!("marshal logs {id} {flag} > /dev/full")).finish().exits(1).says("No space left");
    }
}

#[test]
fn a_slow_reader_gets_every_line() {
    let world =
        World::with("[steps]\none.run = 'seq 100000'\ntwo.run = 'seq 100000'\nboth.after = ['one', 'two']");
    let mut run = world.sh("marshal run both | { hold reader; grep -c '^[a-z]* | [0-9]*$'; }").start();
    until("both run", || world.json("status")["others"].as_array().unwrap().len() == 2);
    world.release("reader");
    run.finish().passes().prints("200000\n");
}

#[test]
fn max_run_holds_while_nobody_reads() {
    let world = World::with(FLOOD);
    let (mut run, _unread) = into_a_full_pipe(&world, "--max-run 2s");
    run.finish().exits(124);
    assert!(!is_alive(world.began("loud")) && !is_alive(world.began("quiet")));
}

#[test]
fn a_signal_and_cancel_work_while_nobody_reads() {
    for is_cancelled in [false, true] {
        let world = World::with(FLOOD);
        let (mut run, _unread) = into_a_full_pipe(&world, "");
        let commands = [world.began("loud"), world.began("quiet")];
        if is_cancelled {
            world.run(&format!("cancel {}", world.json("status")["others"][0]["id"])).passes();
            run.finish().exits(143);
        } else {
            run.signal(Signal::SIGTERM);
            run.finish().dies_by(Signal::SIGTERM);
        }
        assert!(!commands.into_iter().any(is_alive));
        world.has_no_tickets();
    }
}

#[test]
fn clean_keeps_a_job_until_its_follower_has_the_result() {
    for follow in ["run --durable --resource r -- sh -c 'hold a; echo result'", "wait", "logs --follow"] {
        let world = World::new();
        let is_durable = follow.starts_with("run");
        let id = if is_durable {
            String::new()
        } else {
            world.detach("--resource r -- sh -c 'echo begun; hold a; echo result'")
        };
        let mut follower = world.start(&format!("{follow} {id}"));
        world.began("a");
        let log = std::fs::File::open(world.files("../state/jobs")[0].join("job.log")).unwrap();
        until("it follows", || log.try_lock().map(|()| log.unlock()).is_err());
        follower.signal(Signal::SIGSTOP);
        world.release("a");
        until("the job has ended", || world.files("../state/active").is_empty());
        assert_eq!(world.json("clean")["jobs"], 0);

        follower.signal(Signal::SIGCONT);
        let done = follower.finish().passes();
        assert_eq!(done.stdout.ends_with("result\n"), follow != "wait");
        until("it can be cleaned", || world.json("clean")["jobs"] == 1);
    }
}

#[test]
fn clean_in_a_loop_takes_no_result_from_a_durable_run() {
    let world = World::new();
    let _cleaner = world.sh("while marshal clean; do :; done").start();
    for round in 0..20 {
        world
            .run(&format!("run --durable --resource r -- echo {round}"))
            .passes()
            .prints(&format!("{round}\n"));
    }
}

#[test]
fn output_that_comes_after_its_step_has_ended_arrives() {
    let world = World::with("steps.a.shell = 'exec > >(hold late; cat); echo from-a'\nsteps.b.run = 'true'");
    let mut run = world.sh("marshal run a b | cat").start();
    run.until_it_says("Passed b");
    world.release("late");
    run.finish().passes().shows("from-a");
}
