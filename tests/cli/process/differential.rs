//! A program behaves the same without marshal and with it: as a wrapped command, a step, a job, or behind the shim.
//!
//! `docs/internals/protocol.md` lists each difference that these tests allow.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;

use crate::support::*;

const BARE: &str = "exec cargo build";
/// The ways to run the program in the foreground. It is named `cargo`, so that the shim runs it too.
const FOREGROUND: [&str; 3] = [
    "exec marshal run --resource r -- cargo build",
    "exec marshal run --quiet step --",
    ". ../profile; exec cargo build",
];
const JOB: &str = "exec marshal run --quiet --durable step --";
const UNDER_BARS: &str = "exec marshal run step --";

fn world(program: &str) -> World {
    let world =
        World::with("resources.build.capacity = 1\nsteps.step = { run = 'cargo build', needs = ['build'] }");
    world.install_shim();
    world.program("cargo", program);
    world
}

fn on_terminal(world: &World, launcher: &str) -> Terminal {
    Terminal::open(world, 80, &format!("sh -c '{launcher}'"))
}

#[test]
fn the_arguments_folder_mask_and_limits_are_the_same() {
    let world = world(r#"printf '[%s]' "$@" "$OWN"; pwd; umask; ulimit -n; ulimit -c; nice; exit 7"#);
    let observe = |launcher: &str| {
        let before = "export OWN='a\nb'; umask 027; ulimit -S -n 200; ulimit -S -c 0";
        world
            .sh(&format!(r#"{before}; {launcher} '' 'a b' '$x' -- --json "$(printf '\377')""#))
            .finish()
            .exits(7)
            .bytes
    };
    for launcher in FOREGROUND.into_iter().chain([JOB]) {
        assert_eq!(observe(launcher), observe(BARE), "{launcher}");
    }
}

#[test]
fn the_descriptors_are_the_same_and_a_job_refuses_one_that_it_cannot_have() {
    let world = world(
        "for fd in 0 1 2 3 4 5 6 7 8 9; do [ -e /dev/fd/$fd ] && open=$open$fd; done; echo $open > open; cat <&7 >> open",
    );
    world.write("input", "read from 7");
    let observe = |launcher: &str, closed: &str| {
        world.sh(&format!("{launcher} 7< input 4> other {closed}")).finish().passes();
        world.read("open")
    };
    for closed in ["", "<&-", ">&-", "<&- 2>&-"] {
        for launcher in FOREGROUND {
            assert_eq!(observe(launcher, closed), observe(BARE, closed), "{launcher} {closed}");
        }
    }
    assert_eq!(observe(BARE, "<&-"), "1247\nread from 7");
    world.sh(&format!("{JOB} 7< input")).finish();
    assert_eq!(world.read("open"), "012\n");
    world.sh(&format!("{JOB} /dev/fd/7 7< input")).finish().exits(1).says("a job cannot have `/dev/fd/7`");
}

#[test]
fn the_caller_gets_marshals_pid_unless_the_command_is_not_queued() {
    let world = world("echo $$ $PPID $(ps -o pgid= -p $$)");
    let observe = |launcher: &str| {
        let mut run = world.sh(launcher).start();
        let numbers = run.finish().passes().stdout;
        numbers.split_whitespace().map(|number| number == run.pid().to_string()).collect::<Vec<_>>()
    };
    assert_eq!(observe(BARE), [true, false, true]);
    assert_eq!(observe(". ../profile; exec cargo metadata"), observe(BARE));
    for launcher in FOREGROUND {
        assert_eq!(observe(launcher), [false, true, true], "{launcher}");
    }
    assert_eq!(observe(JOB), [false; 3]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_ignored_and_blocked_signals_are_the_same() {
    let world = world("");
    // A shell would clear the mask.
    world
        .sh("ln -sf $(command -v grep) ../bin/cargo && echo 'SigBlk\nSigIgn' > patterns && touch build")
        .finish()
        .passes();
    for setting in ["", "--ignore-signal=INT,USR1,PIPE,TSTP,WINCH,XFSZ --block-signal=USR2,CHLD"] {
        let observe = |launcher: &str| {
            let line = launcher.replace("exec ", &format!("exec env {setting} "));
            world.sh(&format!("{line} --no-filename -f patterns /proc/self/status")).finish().passes().stdout
        };
        for launcher in FOREGROUND.into_iter().chain([JOB, ". ../profile; exec cargo build -h"]) {
            assert_eq!(observe(launcher), observe(BARE), "{launcher} {setting}");
        }
    }
}

#[test]
fn each_signal_that_is_sent_arrives_once() {
    const SENT: [Signal; 5] =
        [Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGALRM, Signal::SIGWINCH, Signal::SIGTERM];

    let world = world("exec node listen.js");
    let names = json!(SENT.map(Signal::as_str));
    let listen = "for (const name of NAMES) process.on(name, () => { console.log(name); if (name == 'SIGTERM') setTimeout(process.exit, 500) }); \
        console.log('ready'); setTimeout(() => {}, 90000)";
    world.write("listen.js", listen.replace("NAMES", &names.to_string()));
    let signals_received = |launcher: &str| {
        let mut run = world.sh(launcher).start();
        run.until_it_says("ready");
        for sent in SENT {
            run.signal(sent);
            run.until_it_says(sent.as_str());
        }
        run.finish().stdout
    };
    let expected = signals_received(BARE);
    for launcher in FOREGROUND {
        assert_eq!(signals_received(launcher), expected, "{launcher}");
    }
}

#[test]
fn a_shell_sees_the_same_exit_status() {
    let world = world(r#"eval "$2""#);
    for ending in [
        "exit 0",
        "exit 1",
        "exit 4",
        "exit 130",
        "exit 255",
        "kill -KILL $$",
        "kill -TERM $$",
        "kill -SEGV $$",
    ] {
        let observe = |launcher: &str| {
            world.sh(&format!("ulimit -c 0; ({launcher} '{ending}'); echo $?")).finish().stdout
        };
        for launcher in FOREGROUND.into_iter().chain([JOB]) {
            assert_eq!(observe(launcher), observe(BARE), "{launcher} {ending}");
        }
    }
}

#[test]
fn the_window_keys_and_screen_are_the_same() {
    let world = world("exec node screen.js");
    world.write(
        "screen.js",
        r"const { stdin, stdout, stderr } = process;
        console.log(stdin.isTTY, stdout.isTTY, stderr.isTTY, stdout.getWindowSize().join());
        stdout.write('one\ntwo\n\x1b[1A\x1b[2Kover\n10%\r\x1b[31m99%\x1b[0m\nresize me\n');
        stdout.once('resize', () => console.log('now', stdout.getWindowSize().join()));
        stdin.once('data', line => console.log('read', `${line}`.trim()));
        process.on('SIGINT', () => { console.log(' interrupted'); process.exit(9) })",
    );
    let observe = |launcher: &str| {
        let mut terminal = on_terminal(&world, launcher);
        terminal.shows("resize me");
        terminal.resize(70);
        terminal.shows("now");
        terminal.press("typed\n");
        terminal.shows("read typed");
        terminal.press("\x03");
        let status = terminal.finish();
        (status.code(), status.signal(), terminal.shows("interrupted"))
    };
    let expected = observe(BARE);
    assert_eq!(expected.2[..4], ["true true true 80,100", "one", "over", "99%"]);
    for launcher in FOREGROUND {
        assert_eq!(observe(launcher), expected, "{launcher}");
    }
    let (code, signal, mut rows) = observe(UNDER_BARS);
    rows.retain(|row| !row.contains(" step") && !row.is_empty());
    assert_eq!((code, signal, rows), expected);
}

#[test]
fn a_question_to_the_terminal_is_answered() {
    let world = world(
        r#"exec bash -c 'echo text; IFS="[;" read -rs -d R -p "$(printf "ab\033[6n")" _ _ column 2>&1; echo " column $column"'"#,
    );
    for launcher in [BARE, UNDER_BARS].into_iter().chain(FOREGROUND) {
        let mut terminal = on_terminal(&world, launcher);
        terminal.shows("text\nab column 3");
        assert!(terminal.finish().success(), "{launcher}");
    }
}
