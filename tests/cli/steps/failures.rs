//! `--fail-fast`, and how a run of several steps ends.

use crate::support::*;

const CONFIG: &str = r#"
resources.r.capacity = 1

[steps]
fresh = { run = "true", sources = ["marshal.toml"] }
slow = { run = "hold slow", after = ["fresh"], finally = ["tidy"] }
tidy.run = "touch tidied"
queued = { run = "touch ran", needs = ["r"] }
bad.shell = 'set -e; hold bad; seq 1 30; printf "drawn\r\033[31mthe cause\033[0m\n" >&2; exit 3'
later = { run = "touch ran", after = ["bad"] }
all.after = ["fresh", "slow", "queued", "later"]
"#;

#[test]
fn fail_fast_ends_what_runs_and_the_summary_tells_each_ending_apart() {
    let world = World::with(CONFIG);
    world.run("run fresh").passes();
    let _holder = world.holder("holder", "--resource r");
    let mut run = world.start("run --fail-fast all");
    let slow = world.began("slow");
    world.until_waiting("r", 1);
    world.release("bad");
    let mut done = run.finish().exits(3);
    for line in
        ["Up to date fresh", "Cancelled slow", "Passed tidy", "Skipped queued", "Failed bad", "Skipped later"]
    {
        done = done.says(line);
    }
    assert!(!is_alive(slow) && world.has("tidied") && !world.has("ran"));
    world.run("run --fail-fast --keep-going all").exits(1).says("--keep-going");
}

#[test]
fn a_run_of_several_steps_ends_with_the_failed_one_and_its_last_lines() {
    let world = World::with(CONFIG);
    world.release("bad");
    let numbers = (22..=30).map(|number| format!("| {number}"));
    let first = "error: `bad` failed (exit 3); its last lines were:".to_owned();
    let expected: Vec<String> =
        [first].into_iter().chain(numbers).chain(["| the cause".to_owned()]).collect();
    let last_lines = |text: &str| -> Vec<String> {
        let lines: Vec<String> = text.lines().map(|line| line.trim().to_owned()).collect();
        lines[lines.len().saturating_sub(expected.len())..].to_vec()
    };

    assert_eq!(last_lines(&world.sh("marshal run later 2>&1").finish().exits(3).stdout), expected);
    let id = world.detach("later");
    world.run(&format!("wait {id}")).exits(3);
    assert_eq!(last_lines(&world.run(&format!("logs {id}")).stdout), expected);
    let mut terminal = Terminal::open(&world, 80, "marshal run later");
    terminal.finish();
    assert_eq!(last_lines(&terminal.shows("| the cause").join("\n")), expected);

    world.run("run bad").exits(3).never_mentions("last lines");
}

#[test]
fn keeping_the_last_lines_leaves_each_stream_as_it_was() {
    let world = World::with(
        r#"steps.first.run = "true"
        steps.second.shell = "cat && printf 'bytes \\377' && echo complaint >&2""#,
    );
    let done = world.sh("printf typed | marshal run first second").finish().passes().says("complaint\n");
    assert_eq!(done.bytes, b"typedbytes \xff");
}
