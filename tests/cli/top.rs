//! `top` on a real pseudo-terminal. Its screens are compared with snapshots beside its code.

use nix::sys::signal::Signal;

use crate::support::*;

const KEYS: &str = "? keys  q quit";

/// Waits until the selected row has all the words.
#[track_caller]
fn selects(terminal: &Terminal, words: &[&str]) {
    let is_match = |row: &String| row.starts_with("> ") && words.iter().all(|word| row.contains(word));
    until(&format!("the selected row has {words:?}"), || terminal.rows().iter().any(is_match));
}

#[test]
fn off_a_terminal_it_points_to_status() {
    World::new().run("top").exits(1).prints("").says("needs a terminal").says("cargo marshal status");
}

#[test]
fn the_keys_bump_pause_resume_and_cancel_the_selected_run() {
    let world = World::new();
    let mut holder = world.holder("first", "--resource r");
    let _waiters = ["second", "third"].map(|name| world.waiter(name, "--resource r"));
    let mut top = Terminal::open(&world, 80, "marshal top");
    selects(&top, &["first", "project"]);

    top.press("\x1b[Bj");
    selects(&top, &["third", "waiting for r"]);
    top.shows("2nd in line: `r` is");
    top.press("b");
    top.shows("Bumped");
    top.shows("1st in line: `r` is held by `first`");
    assert_eq!(each(&world.resource("r")["waiters"], "label"), json!(["third", "second"]));

    top.press("\x1b[Hp");
    selects(&top, &["first", "paused"]);
    assert_eq!(state(world.began("first")), Some(b'T'));
    top.press("r");
    top.shows("Resumed");
    assert_ne!(state(world.began("first")), Some(b'T'));

    top.press("c");
    top.shows("y/n");
    top.press("n?");
    top.shows("list the keys");
    assert!(holder.is_running());
    top.press(" cyq");
    assert!(top.finish().success());
    holder.finish().exits(143);
    world.began("third");
}

#[test]
fn the_details_and_the_other_tabs_show_what_is_there() {
    let world = World::with(
        r#"
        resources.web.ports = '24100-24199'
        resources.api.windows = [{ limit = 10, every = '1h' }]
        resources.db.capacity = 1
        steps.serve = { shell = 'printf "old\r\033[31mred\033[0m\033]0;title\007 end\n"; hold a', needs = ['web', 'api'] }
        "#,
    );
    world.package("", "fn main() {}");
    world.worktrees(&[]);
    world.run("run --resource build --label earlier -- cargo check").passes();
    world.run("close db --reason 'being upgraded'").passes();
    world.detach("serve");
    world.began("a");
    let top = Terminal::open(&world, 100, "marshal top");
    for words in ["Needs      api, web", "Ports      web 241", "│ red end", "Most memory outside marshal: "]
    {
        top.shows(words);
    }
    top.press("2");
    top.shows("`db` is closed: being upgraded");
    top.shows("]  1 of 10");
    top.press("\t");
    top.shows("KiB of build folders in all");
    top.press("\x1b[C");
    let row = top.shows("earlier").into_iter().find(|row| row.contains("earlier")).unwrap();
    assert!(row.contains("project   ok"), "{row}");
}

#[test]
fn it_names_the_crate_that_is_compiling_and_a_busy_program_outside_marshal() {
    let world =
        World::with("resources.build.capacity = 'auto'\nsteps.check = { cargo = 'check', needs = 'build' }");
    world.package("", "fn main() {}");
    world.program("compile", r#"[ -z "$CARGO_CRATE_NAME" ] || hold compiler; exec "$@""#);
    world.write(".cargo/config.toml", "build.rustc-wrapper = 'compile'");
    let _run = world.start("run check");
    let _hog = world.command("spin").arg("hog").start();
    let top = Terminal::open(&world, 200, "marshal top");
    top.shows("Compiling  app");
    selects(&top, &["check", "compiling"]);
    until("the busy program is named", || {
        top.rows().iter().any(|row| row.starts_with("Most CPU outside marshal: ") && row.contains("spin"))
    });
}

#[test]
fn it_never_takes_the_queues_lock() {
    let world = World::new();
    let _holder = world.holder("first", "--resource r");
    // Whoever takes the lock creates its file.
    std::fs::remove_file(world.path("../state/lock")).unwrap();
    let top = Terminal::open(&world, 80, "marshal top");
    for (key, words) in
        [("1", "Needs      r"), ("2", "1 of 1 in use"), ("3", "worktree"), ("4", "No run has ended")]
    {
        top.press(key);
        top.shows(words);
    }
    assert!(!world.has("../state/lock"));
}

#[test]
fn the_terminal_is_restored_however_it_ends() {
    let world = World::new();
    let endings =
        [Ok("q"), Ok("\x1b"), Ok("\x03"), Err(Signal::SIGTERM), Err(Signal::SIGHUP), Err(Signal::SIGINT)];
    for ending in endings {
        let top = Terminal::open(
            &world,
            80,
            r#"sh -c 'sh -c "echo \$\$ > pid; exec marshal top"; echo over; hold end'"#,
        );
        top.shows("Nothing is running or waiting.");
        assert!(!top.is_in_order());
        match ending {
            Ok(keys) => top.press(keys),
            Err(sent) => signal(world.read("pid").trim().parse().unwrap(), sent),
        }
        assert!(!top.shows("over").concat().contains(KEYS) && top.is_in_order(), "{ending:?}");
    }
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_fg() {
    let world = World::new();
    let shell = Terminal::open(&world, 80, "bash --norc --noediting");
    shell.press("marshal top\n");
    shell.shows(KEYS);
    shell.press("\x1a");
    shell.shows("Stopped");
    assert!(shell.is_in_order());
    shell.press("fg; echo status=$?\n");
    shell.shows(KEYS);
    shell.press("q");
    shell.shows("status=0");
    assert!(shell.is_in_order());
}

#[test]
fn it_follows_the_window_and_survives_a_tiny_one() {
    let world = World::new();
    let _holder = world.holder("first", "--resource r");
    let top = Terminal::open(&world, 120, "marshal top");
    top.shows("  ID  ");
    top.resize_both(2, 12);
    until("two rows are left", || top.rows().len() == 2 && top.rows()[1].starts_with("> fi"));
    top.resize_both(0, 0);
    top.resize_both(24, 80);
    until("the keys are on the last row", || top.rows().get(23).is_some_and(|row| row.starts_with(KEYS)));
    assert!(top.rows().iter().all(|row| row.chars().count() <= 80));
}

#[test]
fn no_color_leaves_out_every_style() {
    let world = World::new();
    let _holder = world.holder("first", "--resource r");
    for (line, has_styles) in [("marshal top", true), ("env NO_COLOR=1 marshal top", false)] {
        let top = Terminal::open(&world, 80, line);
        selects(&top, &["first"]);
        assert_eq!(top.has_styles(), has_styles);
    }
}
