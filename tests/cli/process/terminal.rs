//! What a person sees on a terminal, and what a command can do with it.

use crate::support::*;

const STEP: &str =
    "resources.r.capacity = 1\nsteps.work = { shell = 'echo before; hold work; echo after', needs = ['r'] }";

#[test]
fn a_step_waits_and_runs_under_a_bar_and_leaves_a_clean_screen() {
    let world = World::with(STEP);
    let _holder = world.holder("rival", "--resource r");
    let mut terminal = Terminal::open(&world, 80, "marshal run work");
    terminal.shows("`r` is held by `rival`");
    let bar = terminal.shows("1st in line").into_iter().find(|row| row.contains("in line")).unwrap();
    assert!(bar.starts_with("     Waiting work ["), "{bar}");

    world.release("rival");
    terminal.shows("     Running work [");
    world.release("work");
    assert!(terminal.finish().success());
    let rows = terminal.shows("Passed");
    assert_eq!(rows[..3], ["    Starting work", "before", "after"]);
    assert!(rows[3].starts_with("      Passed work  waited ") && rows.len() == 4, "{rows:#?}");
    until("the cursor is under the summary", || terminal.cursor() == (4, 0));
}

#[test]
fn bars_fit_a_narrow_window() {
    for columns in [50, 30, 12] {
        let world = World::with(STEP);
        let _holder = world.holder("rival", "--resource r");
        let mut terminal = Terminal::open(&world, columns, "marshal run work");
        terminal.shows("Waiting");
        world.release("work rival");
        assert!(terminal.finish().success());
        let screen = terminal.shows("after").concat();
        assert!(!screen.contains("Waiting") && !screen.contains("held"), "{screen}");
    }
}

#[test]
fn steps_side_by_side_have_a_bar_each_and_keep_their_colours() {
    let world = World::with(
        "[steps]\none.shell = 'test -t 1 && echo tty; hold one'\ntwo.run = 'hold two'\nboth.after = ['one', 'two']",
    );
    let terminal = Terminal::open(&world, 80, "marshal run both");
    for words in ["one | tty", "Running one [", "Running two ["] {
        terminal.shows(words);
    }
}

#[test]
fn a_cargo_step_shows_units_done_out_of_the_total() {
    let world = World::new();
    world.package("", "fn main() {}");
    world.write(
        "build.rs",
        r#"fn main() { std::process::Command::new("hold").arg("script").status().unwrap(); }"#,
    );
    let mut terminal = Terminal::open(&world, 80, "marshal run build");
    terminal.shows("] 1/3, ");
    world.release("script");
    assert!(terminal.finish().success());
    let screen = terminal.shows("Passed").join("\n");
    assert!(
        screen.contains("Compiling app") && !screen.contains("Building") && !screen.contains("Running"),
        "{screen}"
    );
}

#[test]
fn past_runs_give_a_step_its_usual_time_and_a_waiter_an_estimate() {
    let world = World::with(STEP);
    world.release("work");
    world.run("run work").passes();
    world.sh("rm work.*").finish().passes();
    world.rewrite_history(|run| run["ran_ms"] = json!(600_000));

    let running = Terminal::open(&world, 80, "marshal run work");
    running.shows("s of ~10m 00s");
    let second = Terminal::open(&world, 80, "marshal run work");
    second.shows("starts in ~9m");
    Terminal::open(&world, 80, "marshal run work").shows("starts in ~19m");
}

#[test]
fn a_password_prompt_is_readable_and_answerable() {
    let world = World::with("[steps]\nlone.run = 'ask'\ninteractive = { run = 'ask', interactive = true }");
    world.program("ask", "set -e; exec < /dev/tty; stty -echo; printf 'Password: ' > /dev/tty; read word; stty echo; echo \"got $word\"");
    for line in ["interactive", "lone", "--resource r -- ask"] {
        let mut terminal = Terminal::open(&world, 80, &format!("marshal run {line}"));
        terminal.shows("Password:");
        terminal.press("sesame\n");
        terminal.shows("got sesame");
        assert!(terminal.finish().success());
    }
    let mut terminal = Terminal::open(&world, 80, "marshal run --durable interactive");
    assert!(!terminal.finish().success());
    terminal.shows("/dev/tty");
}

#[test]
fn bars_step_aside_for_a_prompt_on_stdout() {
    let world =
        World::with("steps.ask.shell = 'hold a; printf \"Go on? \"; read answer; echo \"heard $answer\"'");
    let terminal = Terminal::open(&world, 80, "marshal run ask");
    terminal.shows("Running ask");
    world.release("a");
    assert_eq!(terminal.shows("Go on?"), ["    Starting ask", "Go on?"]);
    terminal.press("yes\n");
    terminal.shows("Go on? yes\nheard yes");
}

#[test]
fn wait_shows_the_same_bars_and_ctrl_c_leaves_the_job_running() {
    let world = World::with(STEP);
    let _holder = world.holder("rival", "--resource r");
    let id = world.detach("work");
    let mut terminal = Terminal::open(&world, 80, &format!("marshal wait {id}"));
    terminal.shows("1st in line");
    world.release("rival");
    terminal.shows("Running work [");
    terminal.press("\x03");
    terminal.finish();
    assert_eq!(world.job(&id)["state"], "running");
}

#[test]
fn a_label_in_a_bar_stays_text() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    Terminal::open(&world, 120, "marshal run --resource r --label '\x1b[2Jx' -- true")
        .shows(r"Waiting \u{1b}[2Jx [");
}

#[test]
fn the_modes_are_restored_whenever_marshal_ends_a_command() {
    for (line, is_cancelled) in
        [("--max-run 2s --resource r -- wreck", false), ("--max-run 2s wreck", false), ("wreck", true)]
    {
        let world = World::with("resources.r = {}\nsteps.wreck = { run = 'wreck', needs = ['r'] }");
        world.program("wreck", r"stty raw -echo; printf '\033[?25l'; hold a");
        world.program("scene", &format!("stty -g > before; marshal run {line}; stty -g > after"));
        let mut terminal = Terminal::open(&world, 80, "scene");
        world.began("a");
        if is_cancelled {
            world.run(&format!("cancel {}", world.resource("r")["holders"][0]["id"])).passes();
        }
        assert!(terminal.finish().success());
        assert_eq!(world.read("after"), world.read("before"), "{line}");
        until("the cursor is shown", || !terminal.hides_cursor());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn in_a_pipeline_the_modes_are_restored_unless_a_pager_has_them() {
    let pager =
        "{ trap : WINCH; hold pager; stty raw < /dev/tty; touch a.go; cat; stty -g < /dev/tty > after; }";
    let filter = "{ hold pager; touch a.go; cat; stty -g < /dev/tty > after; }";
    for (change, reader, is_restored) in [("true", pager, false), ("stty raw", filter, true)] {
        let world = World::new();
        world.program("crash", &format!("{change}; touch pager.go; hold a; kill -KILL $$"));
        world.program("scene", &format!("stty -g > before; marshal run --resource r -- crash | {reader}"));
        assert!(Terminal::open(&world, 80, "scene").finish().success());
        assert_eq!(world.read("after") == world.read("before"), is_restored, "{reader}");
    }
}

#[test]
fn a_command_that_wants_the_terminal_where_no_shell_can_give_it_is_hung_up() {
    let world = World::new();
    world.program(
        "scene",
        "hold a; marshal run --resource r -- perl -e 'setpgrp; open T, \"/dev/tty\"; <T>'; echo code $?",
    );
    let terminal = Terminal::open(&world, 80, "bash --norc -i");
    terminal.shows("ready>");
    terminal.press("(scene &); touch a.go\n");
    terminal.shows("code 129");
    world.has_no_tickets();
}

#[test]
fn ctrl_c_never_passes_a_run_with_a_step_left_out() {
    let world = World::with(
        "[steps]\na = { run = 'survive', interactive = true }\nb.run = 'false'\nall.after = ['a', 'b']",
    );
    world.program("survive", "trap 'hold clean-up; exit 0' INT; hold a");
    let mut terminal = Terminal::open(&world, 80, "marshal run all");
    world.began("a");
    terminal.press("\x03");
    world.began("clean-up");
    world.release("clean-up");
    assert!(!terminal.finish().success());
    terminal.shows("Skipped b");
}

#[test]
fn a_step_that_takes_the_terminal_or_leaves_it_raw_does_no_harm_to_the_next() {
    for harm in ["stty raw -echo", "bash --norc -ic \"kill -KILL \\$$\"; true"] {
        let world = World::with("[steps]\nfirst = { run = 'harm', interactive = true }\nsecond.run = 'ask'");
        world.program("harm", harm);
        world.program("ask", "stty -g > after; echo asking; read word; echo got-$word");
        let terminal = Terminal::open(&world, 80, "bash --norc -i");
        terminal.shows("ready>");
        terminal.press("stty -g > before; marshal run first second\n");
        terminal.shows("asking");
        terminal.press("it\n");
        terminal.shows("got-it");
        terminal.shows("Passed second");
        assert_eq!(world.read("after"), world.read("before"), "{harm}");
    }
}

#[test]
fn a_command_in_a_group_of_its_own_can_read_the_terminal_and_be_interrupted() {
    let world = World::new();
    world.program("ask", "echo asking; read word; echo got-$word; hold a");
    let terminal = Terminal::open(&world, 80, "bash --norc -i");
    terminal.shows("ready>");
    terminal.press("marshal run --resource r -- perl -e 'setpgrp; exec \"ask\"'\n");
    terminal.shows("asking");
    terminal.press("it\n");
    terminal.shows("got-it");
    let command = world.began("a");
    terminal.press("\x03");
    terminal.shows("Interrupted");
    assert!(!is_alive(command));
}

/// Runs the step `tests` beside one that prints numbered lines, and returns the rows that `tests` left on the screen.
fn run_beside_printing_step(world: &World, tests: &str) -> Vec<String> {
    world.write(
        "marshal.toml",
        format!("[steps]\ntests.shell = '{tests}'\ntalks.run = 'talk'\nall.after = ['tests', 'talks']"),
    );
    world.program(
        "talk",
        "hold talk; for line in $(seq 20); do echo line-$line; sleep 0.1; done; touch talked",
    );
    let mut terminal = Terminal::open(world, 100, "marshal run all");
    assert!(!terminal.finish().success());
    let rows = terminal.shows("Failed tests");
    let printed_numbers = rows.iter().filter_map(|row| row.strip_prefix("talks | line-")?.parse().ok());
    assert_eq!(printed_numbers.collect::<Vec<u32>>(), (1..=20).collect::<Vec<_>>());
    rows.iter().filter_map(|row| row.strip_prefix("tests | ")).map(|row| row.trim().to_owned()).collect()
}

#[test]
fn nextest_beside_another_step_leaves_every_final_line() {
    let world = World::new();
    world.install("cargo-nextest");
    world.package(
        "",
        r#"fn main() {}
        #[test] fn a_passes() {}
        #[test] fn b_fails() { panic!("the cause") }
        #[test] fn c_is_slow() {
            std::fs::write("talk.go", "").unwrap();
            while !std::fs::exists("talked").unwrap() { std::thread::sleep(std::time::Duration::from_millis(20)) }
        }"#,
    );
    let rows = run_beside_printing_step(&world, "cargo nextest run --no-fail-fast");
    let count = |start: &str, words: &str| {
        rows.iter().filter(|row| row.starts_with(start) && row.contains(words)).count()
    };
    let counts = [
        count("PASS", "a_passes"),
        count("PASS", "c_is_slow"),
        count("the cause", ""),
        count("Summary", "1 failed"),
    ];
    assert_eq!((counts, count("FAIL", "b_fails"), count("Running [", "")), ([1; 4], 2, 0), "{rows:#?}");
}

#[test]
fn vitest_beside_another_step_leaves_every_final_line() {
    let world = World::new();
    world.install("vitest");
    world.write("a.test.js", "test('fails', () => { throw new Error('the cause') })");
    world.write(
        "b.test.js",
        "import fs from 'fs'; test('is slow', async () => { console.log('from the test'); fs.writeFileSync('talk.go', ''); \
         while (!fs.existsSync('talked')) await new Promise(go => setTimeout(go, 20)) }, 90000)",
    );
    let rows = run_beside_printing_step(&world, "vitest run --globals");
    for words in ["from the test", "Error: the cause", "Test Files", "1 failed | 1 passed (2)"] {
        assert!(rows.iter().any(|row| row.contains(words)), "{words}: {rows:#?}");
    }
    assert!(rows.iter().any(|row| row.starts_with("✓ b.test.js")), "{rows:#?}");
}
