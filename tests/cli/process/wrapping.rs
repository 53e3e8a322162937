//! `run --resource NAME -- COMMAND` wraps any command.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::*;

#[test]
fn the_command_keeps_its_stdio_and_exit_code_and_marshal_is_silent() {
    let world = World::new();
    let done = world.sh("echo in | marshal run --resource r -- sh -c 'cat; echo err >&2; exit 7'").finish();
    assert_eq!(done.exits(7).prints("in\n").stderr, "err\n");
    world.has_no_tickets();
}

#[test]
fn cargo_dispatches_to_it() {
    let world = World::new();
    world.sh("cargo marshal run --resource r -- echo hello").finish().passes().prints("hello\n");
    world.sh("cargo help marshal").finish().passes().shows("Examples:");
}

#[test]
fn arguments_arrive_exactly_in_the_foreground_and_detached() {
    let world = World::new();
    let line = r"--resource r -- printf '[%s]' 'a b' '' '$HOME' '*' -- --help";
    let expected = "[a b][][$HOME][*][--][--help]";
    world.run(&format!("run {line}")).passes().prints(expected);
    world.run(&format!("logs --follow {}", world.detach(line))).passes().prints(expected);
}

#[test]
fn bytes_that_are_not_utf8_pass_unchanged_and_json_stays_valid() {
    let world = World::new();
    let odd = OsStr::from_bytes(b"a\xffb");
    // The file systems of macOS refuse such a name.
    let name = if cfg!(target_os = "linux") { odd } else { "plain".as_ref() };
    std::fs::create_dir(world.path(name)).unwrap();
    let expected = [b"a\xffb a\xffb ", name.as_bytes()].concat();

    for mode in ["", "--durable"] {
        let line =
            format!(r#"run {mode} --resource r -- sh -c 'printf "%s %s %s" "$0" "$ODD" "${{PWD##*/}}"'"#);
        let done = world.marshal(&line).arg(odd).env("ODD", odd).current_dir(world.path(name)).finish();
        assert_eq!(done.passes().bytes, expected);
    }
    let _holder = world.marshal("run --resource r -- hold a").arg(odd).current_dir(world.path(name)).start();
    world.began("a");
    assert!(world.resource("r")["holders"][0]["label"].as_str().unwrap().contains("a\u{fffd}b"));
    assert_eq!(each(&world.json("jobs"), "outcome"), json!(["exited"]));
    assert_eq!(world.json("history")["runs"].as_array().unwrap().len(), 3);
}

#[test]
fn a_closed_pipe_is_no_panic_and_loses_no_slot() {
    let world = World::with(
        "[resources.r]\ncapacity = 1\n[steps]\na.run = 'yes'\nb.run = 'yes'\nboth.after = ['a', 'b']",
    );
    let id = world.detach("--resource r -- seq 200000");
    world.run(&format!("wait {id}")).passes();
    let logs = format!("logs --follow {id}");
    let ended_by_sigpipe = ["run --resource r -- yes", "run both"].map(|line| (line, "141\n"));
    let done =
        [&logs, "status --watch", "history", "jobs", "list", "man", "--help"].map(|line| (line, "0\n"));
    for (line, code) in ended_by_sigpipe.into_iter().chain(done) {
        // A pipeline exits with its reader's status, so the writer saves its own. A short output fits in the pipe
        // before `head` leaves, so the second script closes the pipe first.
        let writer = format!("marshal {line}; echo $? > code");
        let leaves_first = "{ exec 0<&-; touch left; }";
        for script in [
            format!("{{ {writer}; }} | head -1"),
            format!("rm -f left; {{ until [ -e left ]; do sleep 0.01; done; {writer}; }} | {leaves_first}"),
        ] {
            world.sh(&script).finish().never_mentions("cannot write");
            assert_eq!(world.read("code"), code, "{script}");
            world.admits("--resource r");
        }
    }
}

#[test]
fn a_command_that_cannot_start_is_explained_and_leaves_nothing() {
    let world = World::new();
    world.write("plain", "");
    world.sh(r"printf '#!/bin/sh\r\necho\r\n' > crlf && chmod +x crlf").finish().passes();
    for (command, cause) in [
        ("no-such-program", "cannot find the program `no-such-program`"),
        ("'echo hello'", "separate words"),
        ("./plain", "chmod +x"),
        ("./crlf", "CRLF"),
    ] {
        world.run(&format!("run --resource r -- {command}")).exits(1).says(cause);
        world.has_no_tickets();
    }
}

#[test]
fn bad_flags_are_exit_1_and_run_nothing() {
    let world = World::new();
    for (flags, cause) in [
        ("", "needs a `--resource`"),
        ("--resource r --capacity 0", "at least 1"),
        ("--resource r --resource s --capacity 2", "exactly one `--resource`"),
        ("--resource r=3 --capacity 2", "can never fit"),
        ("--resource r=0", "at least 1"),
        ("--resource r=-1", "negative"),
        ("--resource ''", "cannot be empty"),
        ("--resource r --resource r=1.5", "whole number"),
        ("--resource memory=900PiB", "can never fit"),
        ("--resource memory=2", "is a size"),
        ("--resource r --timeout soon", "length of time"),
        ("--resource r --timeout 1e300", "100 years"),
        ("--resource r --max-run 0", "longer than zero"),
        ("--resource r --detach --durable", "cannot be used with"),
    ] {
        world.run(&format!("run {flags} -- touch ran")).exits(1).says(cause);
    }
    assert!(!world.has("ran"));
    world.has_no_tickets();
}

#[test]
fn a_resource_name_is_any_text_and_never_a_path() {
    let world = World::new();
    let name = "'../../escape/é ☃'";
    let _holder = world.holder("a", &format!("--resource {name}"));
    assert_eq!(world.refusal(&format!("--resource {name}"))["resource"], "../../escape/é ☃");
    world.run(&format!("close {name}")).passes();
    assert!(!world.has("../escape"));
}

#[test]
fn a_label_with_escape_codes_stays_text() {
    let world = World::new();
    let label = "\x1b]0;owned\x07\x1b[2J\nnext";
    world.marshal("run --detach --resource r --label").args([label, "--", "hold", "a"]).finish().passes();
    world.began("a");
    world.marshal("close s --reason").arg(label).finish().passes();
    for line in [
        "status",
        "jobs",
        "history",
        "why --resource r",
        "why --resource s",
        "run --no-wait --resource r -- true",
    ] {
        let done = world.run(line).never_mentions("\x1b").never_mentions("\x07");
        assert!((done.stdout + &done.stderr).contains(r"\u{1b}]0;owned"), "{line}");
    }
}

#[test]
fn colour_follows_the_flag_and_quiet_leaves_only_errors() {
    let world = World::with("steps.a.run = 'true'");
    world.run("run a").passes().says("Passed").never_mentions("\x1b");
    world.run("run a --color always").passes().says("\x1b[");
    assert_eq!(world.run("run a --quiet").passes().stderr, "");
    world.run("run b --quiet").exits(1).says("there is no step `b`");
}

#[test]
fn cargos_own_variable_sets_the_colour_and_the_flag_overrules_it() {
    let world = World::with("steps.a.run = 'true'");
    let run = |line, colour| world.marshal(line).env("CARGO_TERM_COLOR", colour).finish();
    run("run a", "always").passes().says("\x1b[");
    run("run a --color never", "always").passes().never_mentions("\x1b");
    run("run a", "nonsense").passes().never_mentions("\x1b");
}

#[test]
fn a_misspelt_resource_runs_with_a_warning() {
    let world = World::with("resources.build.capacity = 2");
    world.run("run --resource biuld -- echo ran").passes().prints("ran\n").says("did you mean `build`?");
    assert_eq!(world.run("run --resource gpu -- true").passes().stderr, "");
}
