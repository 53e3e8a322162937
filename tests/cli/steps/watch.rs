//! `run --watch`, which runs again when the files change.

use nix::sys::signal::Signal;

use crate::support::*;

/// A watch whose stderr goes to a file in the checkout, which must not set it off either.
struct Watch<'a> {
    world: &'a World,
    process: Process,
}

impl<'a> Watch<'a> {
    fn start(world: &'a World, line: &str) -> Self {
        Self { world, process: world.sh(&format!("exec marshal run --watch {line} 2> watch.err")).start() }
    }

    fn until_it_has_said(&self, words: &str, times: usize) {
        until(&format!("it says {words} {times} times"), || {
            self.world.read("watch.err").matches(words).count() >= times
        });
    }

    /// Returns the files that set off each run. What was ignored shows by its absence from a later change.
    fn changes(&self) -> Vec<String> {
        let log = self.world.read("watch.err");
        log.lines().filter_map(|line| line.trim_start().strip_prefix("Changed ")).map(String::from).collect()
    }

    /// Runs the script once the watch is idle, and waits until the run that follows is over.
    fn after(&self, script: &str) {
        let runs = self.changes().len() + 1;
        self.until_it_has_said("Watching", runs);
        self.world.sh(script).finish().passes();
        self.until_it_has_said("Watching", runs + 1);
    }
}

#[test]
fn a_step_runs_again_for_its_sources_and_holds_nothing_meanwhile() {
    let world = World::with(
        "resources.r.exclusive = true
         steps.gen = { shell = 'cat src/*.in; date +%N$$ > src/made', sources = 'src', outputs = 'src/made', needs = 'r' }",
    );
    world.write("src/a.in", "1\n");
    let mut watch = Watch::start(&world, "gen");
    watch.after("echo x > other; echo 2 > src/new && mv src/new src/a.in");
    world.has_no_tickets();
    watch.after("mkdir -p src/deep/er; echo > src/deep/er/b; echo > src/.a.in.swp");
    watch.after("rm -r src/deep; mkdir -p src/deep/er");
    watch.after("echo > src/deep/er/c");
    assert_eq!(watch.changes(), ["src/a.in", "src/deep/er/b", "src/deep/er/b", "src/deep/er/c"]);
    watch.process.signal(Signal::SIGINT);
    watch.process.finish().dies_by(Signal::SIGINT).prints("1\n2\n2\n2\n2\n");
}

#[test]
fn without_sources_the_checkout_is_watched_but_not_what_the_run_makes() {
    let world = World::with(
        "steps.all = { shell = 'cargo build -q; date +%N$$ | tee made ignored/x; cp same ../copy; cp ../copy same', outputs = 'made' }",
    );
    world.package("", "fn main() {}");
    for (file, text) in [(".gitignore", "/ignored"), ("ignored/x", ""), ("same", "")] {
        world.write(file, text);
    }
    world.worktrees(&["inner"]);
    let watch = Watch::start(&world, "--summary summary.json all");
    watch.after("echo > inner/same; echo > ignored/y; echo >> src/main.rs");
    watch.after("for name in a b c d e f; do echo > $name; done");
    watch.after("touch a");
    assert_eq!(watch.changes(), ["src/main.rs", "a and b and c and 3 more", "a"]);
}

#[test]
fn a_run_or_a_service_that_is_out_of_date_is_restarted_after_its_clean_up() {
    for kind in ["", ", service = true"] {
        let world = World::with(&format!(
            "steps.dev = {{ shell = 'hold $(cat code)', sources = 'code', finally = 'tidy'{kind} }}
             steps.tidy.shell = 'echo $MARSHAL_OUTCOME >> order'"
        ));
        world.write("code", "one");
        let mut watch = Watch::start(&world, "dev");
        let first = world.began("one");
        world.write("code", "two");
        let second = world.began("two");
        assert!(!is_alive(first) && !world.read("watch.err").contains("error"));
        watch.process.signal(Signal::SIGTERM);
        watch.process.finish().dies_by(Signal::SIGTERM);
        assert!(!is_alive(second));
        assert_eq!(world.order(), "one cancelled two interrupted");
    }
}

#[test]
fn the_watch_outlives_a_failure_and_a_broken_config() {
    let world = World::with("steps.a = { run = 'false', sources = 'code' }");
    world.write("code", "");
    let mut watch = Watch::start(&world, "a");
    watch.after("echo 'steps.a = {' > marshal.toml");
    watch.after("echo \"steps.a = { run = 'cat other', sources = 'other' }\" > marshal.toml");
    watch.after("echo x > code; echo made > other");
    assert_eq!(watch.changes(), ["marshal.toml", "marshal.toml", "other"]);
    watch.process.signal(Signal::SIGTERM);
    watch.process.finish().prints("made\n");
    world.run("run --watch missing").exits(1).says("there is no step");
    world.run("run --watch --detach a").exits(1).says("cannot be used with");
}

#[test]
fn a_file_that_every_run_writes_does_not_keep_it_running_for_ever() {
    for script in
        ["echo . >> tracked", "echo . > $$.log", "echo $$ > a.tmp; sleep 0.$((RANDOM % 5 + 4)); rm a.tmp"]
    {
        let world = World::with(&format!("steps.a.shell = '{script}'"));
        world.write("tracked", "");
        world.worktrees(&[]);
        let watch = Watch::start(&world, "a");
        watch.until_it_has_said("every run writes", 1);
        for name in ["first", "second"] {
            until("it is idle", || world.read("watch.err").ends_with("Ctrl-C ends it\n"));
            world.write(name, "");
            until("it sees the edit", || watch.changes().iter().any(|files| files.contains(name)));
        }
        until("it comes to rest", || world.read("watch.err").ends_with("Ctrl-C ends it\n"));
    }
}

#[test]
fn the_checkout_is_watched_for_a_step_that_makes_the_sources_of_another() {
    let world = World::with(
        "steps.make = { run = 'cp code made', outputs = 'made' }
         steps.use = { run = 'cat made', sources = 'made', after = 'make' }",
    );
    world.write("code", "1");
    let mut watch = Watch::start(&world, "use");
    watch.after("printf 2 > code");
    watch.process.signal(Signal::SIGTERM);
    watch.process.finish().prints("12");
}

#[test]
fn a_run_that_is_restarted_while_it_waits_keeps_its_place() {
    let world = World::with(
        "resources.r.exclusive = true\nsteps.a = { run = 'hold watched', needs = 'r', sources = 'code' }",
    );
    world.write("code", "1");
    let _holder = world.holder("first", "--resource r");
    let watch = Watch::start(&world, "a");
    world.until_waiting("r", 1);
    let _later = world.waiter("later", "--resource r");
    world.write("code", "2");
    watch.until_it_has_said("in line", 2);
    world.release("first watched");
    world.began("later");
    assert_eq!(world.order(), "first watched later", "{}", world.read("watch.err"));
}
