//! The up-to-date check of `sources` and `outputs`. A step that is wrongly skipped is a false pass.

use nix::sys::signal::Signal;

use super::command_runs;
use crate::support::*;

const GENERATE: &str = r#"
dotenv = ".env"
resources.r.capacity = 1
resources.api.windows = [{ limit = 100, every = "1d" }]

[steps.gen]
shell = 'echo gen >> runs && mkdir -p out && cat src/*.in > out/all && echo "$@" > out/args && eval "$(printenv THEN)"'
sources = ["src/**/*.in", "!src/draft"]
outputs = ["out/**"]
needs = ["r", "api"]
env.MODE = "quick"
env.LEVEL = { expand = "${LEVEL:-1}" }
"#;

fn project() -> World {
    let world = World::with(GENERATE);
    for name in ["src/a.in", "src/b.in"] {
        world.write(name, "one\n");
    }
    world
}

/// Creates the project, and runs `gen` so that it is up to date.
fn up_to_date_project() -> World {
    let world = project();
    assert!(command_runs(&world, "run gen"));
    assert!(!command_runs(&world, "run gen"));
    world
}

#[test]
fn a_step_that_is_up_to_date_takes_no_slot_and_no_budget() {
    let world = up_to_date_project();
    let _holder = world.holder("holder", "--resource r");
    assert!(!command_runs(&world, "run --no-wait gen"));
    world.run("why gen").passes().prints("`gen` is up to date\n");
    assert_eq!(world.resource("api")["windows"][0]["spent"], 1);
    assert_eq!(each(&world.json("history --resource api")["runs"], "label"), json!(["gen"]));
    assert_eq!(world.json("history")["runs"][1]["budgets"][0]["actual"], 1);
}

#[test]
fn each_change_makes_the_step_run_and_why_names_the_change() {
    let world = up_to_date_project();
    let same_size_and_time = "cp -p src/a.in old && echo two > src/a.in && touch -r old src/a.in";
    for (change, what, names) in [
        ("echo more >> src/b.in", "sources", json!(["src/b.in"])),
        (same_size_and_time, "sources", json!(["src/a.in"])),
        ("mkdir src/.deep && touch src/.deep/.c.in", "sources", json!(["src/.deep/.c.in"])),
        ("mv src/b.in src/c.in", "sources", json!(["src/c.in", "src/b.in"])),
        (
            "mv src/a.in t && mv src/c.in src/a.in && mv t src/c.in",
            "sources",
            json!(["src/a.in", "src/c.in"]),
        ),
        ("rm src/c.in", "sources", json!(["src/c.in"])),
        ("chmod +x src/a.in", "sources", json!(["src/a.in"])),
        ("echo 1 > far && ln -s ../far src/link.in", "sources", json!(["src/link.in"])),
        ("echo 2 > far", "sources", json!(["src/link.in"])),
        ("ln -s nowhere src/.broken.in", "sources", json!(["src/.broken.in"])),
        ("touch src/nowhere", "sources", json!(["src/.broken.in"])),
        ("rm out/args", "outputs", json!(["out/args"])),
        ("rm -r out", "outputs", json!(["out/all", "out/args"])),
        ("echo edited > out/all", "outputs", json!(["out/all"])),
        ("touch out/stray", "outputs", json!(["out/stray"])),
        ("echo TOKEN=1 > .env", "variable", json!(["TOKEN"])),
        ("sed s/quick/slow/ marshal.toml > t && mv t marshal.toml", "variable", json!(["MODE"])),
        ("sed 's/echo gen/echo  gen/' marshal.toml > t && mv t marshal.toml", "definition", json!([])),
    ] {
        world.sh(change).finish().passes();
        assert_eq!(
            world.json("why gen")["steps"][0]["changed"],
            json!({"what": what, "names": names}),
            "{change}"
        );
        world.run("why gen").passes().shows("is not up to date").shows(names[0].as_str().unwrap_or(""));
        assert!(command_runs(&world, "run gen"), "{change}");
        assert!(!command_runs(&world, "run gen"), "{change}");
    }
}

#[test]
fn other_arguments_and_variables_make_the_step_run_and_so_does_going_back() {
    let world = up_to_date_project();
    world.write(".env", "TOKEN=filed");
    for other in ["run gen -- a b", "run gen -- 'a b'", "LEVEL=2 run gen", "TOKEN=given run gen"] {
        assert!(command_runs(&world, other) && !command_runs(&world, other), "{other}");
        assert!(command_runs(&world, "run gen"), "{other}");
    }
    assert!(command_runs(&world, "run --force gen"));
    assert!(!command_runs(&world, "run gen"));
}

#[test]
fn an_irrelevant_change_leaves_the_step_up_to_date() {
    let world = up_to_date_project();
    for change in [
        "touch src/a.in out/all",
        "cp -R src copy && rm -r src && mv copy src",
        "touch src/notes.txt && mkdir src/draft src/empty.in && touch src/draft/c.in",
        "mkdir -p src/sub/.git && touch src/sub/.git/c.in && ln -s .. src/sub/up && ln -s nowhere src/broken",
        "echo 'description = \"new\" # and a comment' >> marshal.toml",
    ] {
        world.sh(change).finish().passes();
        assert!(!command_runs(&world, "UNDECLARED=1 run gen"), "{change}");
    }
    assert!(!command_runs(&world, "cd src && run gen"));
}

#[test]
fn a_run_that_failed_or_was_cut_short_is_no_success_and_undoes_the_last() {
    let ends: [fn(&World, &Process); 5] = [
        |world, _| signal(world.began("gen"), Signal::SIGKILL),
        |_, run| run.signal_group(Signal::SIGKILL),
        |_, run| run.signal_group(Signal::SIGINT),
        |_, run| run.signal(Signal::SIGTERM),
        |world, _| {
            let id = world.resource("r")["holders"][0]["id"].as_str().unwrap().to_owned();
            world.run(&format!("cancel {id}")).passes();
        },
    ];
    for end in ends {
        let world = up_to_date_project();
        let mut run =
            world.marshal("run --force gen").env("THEN", "trap 'exit 0' INT TERM; hold gen").start();
        world.began("gen");
        end(&world, &run);
        run.finish();
        assert_eq!(world.json("run --dry-run gen")["steps"][0]["changed"]["what"], "last-run");
        assert!(command_runs(&world, "run gen"));
    }
}

#[test]
fn a_failed_clean_up_is_no_success() {
    let world = project();
    world.write(
        "marshal.toml",
        format!("{GENERATE}finally = 'tidy'\n[steps.tidy]\nshell = 'exit ${{CODE:-0}}'"),
    );
    world.marshal("run gen").env("CODE", "3").finish().exits(3);
    assert!(command_runs(&world, "run gen"));
    world.marshal("run gen").env("CODE", "3").finish().passes().says("Up to date gen").says("Skipped tidy");
}

#[test]
fn an_edit_during_the_run_makes_the_step_run_again_even_if_it_was_undone() {
    for edit in
        ["echo two > src/a.in", "echo two > src/a.in; hold undo; echo one > src/a.in", "touch src/c.in"]
    {
        let world = project();
        world.release("undo");
        let done = world.marshal("run gen").env("THEN", edit).finish();
        done.passes().says("will run again");
        assert!(command_runs(&world, "run gen"), "{edit}");
    }
}

#[test]
fn an_edit_in_the_instant_after_a_run_is_seen() {
    let world = up_to_date_project();
    let script = "for n in 1 2 3 4 5 6 7 8 9; do echo $n > src/a.in; marshal run gen && grep -q $n out/all || exit 1; done";
    world.sh(script).finish().passes().never_mentions("Up to date");
}

#[test]
fn a_glob_of_sources_that_matches_nothing_is_never_up_to_date() {
    let world = project();
    world.write("marshal.toml", GENERATE.replace("!src/draft", "scr/**"));
    world.run("run gen").passes().says("matches no file");
    assert!(command_runs(&world, "run gen"));

    let world = World::with("steps.gen = { shell = 'echo gen >> runs', outputs = ['runs'] }");
    world.run("check").passes().says("no `sources` is never skipped");
    assert!(command_runs(&world, "run gen") && command_runs(&world, "run gen"));
}

#[test]
fn a_dry_run_records_nothing() {
    let world = up_to_date_project();
    world.write("src/a.in", "two");
    world.run("run --dry-run gen").passes().shows("Would run gen");
    world.run("why gen").passes();
    assert!(command_runs(&world, "run gen"));
}

#[test]
fn a_step_is_checked_again_after_a_wait() {
    let world = project();
    let mut first = world.marshal("run gen").env("THEN", "hold first").start();
    world.began("first");
    let mut second = world.start("run gen");
    second.until_it_says("in line");
    world.release("first");
    first.finish().passes();
    second.finish().passes().says("Up to date gen");
    assert_eq!(world.read("runs"), "gen\n");
    assert_eq!(world.resource("api")["windows"][0]["spent"], 1);

    world.write("src/a.in", "before the wait");
    let _holder = world.holder("holder", "--resource r");
    let mut run = world.start("run gen");
    run.until_it_says("in line");
    world.write("src/a.in", "during the wait");
    world.release("holder");
    run.finish().passes().never_mentions("warning");
    assert!(!command_runs(&world, "run gen"));
    world.write("src/a.in", "before the wait");
    assert!(command_runs(&world, "run gen"));
}

#[test]
fn a_step_is_checked_after_those_that_make_its_sources() {
    let world = World::with(
        "[steps]\nmake = { shell = 'cut -c1 input > made', sources = 'input', outputs = 'made' }
         use = { shell = 'cat made >> runs', sources = 'made', after = 'make' }",
    );
    for (input, summary) in [("a1", "Passed use"), ("a2", "Up to date use"), ("b2", "Passed use")] {
        world.write("input", input);
        world.run("run use").passes().says("Passed make").says(summary);
    }
    assert_eq!(world.read("runs"), "a\nb\n");
}

#[test]
fn each_checkout_has_its_own_success_and_a_job_shares_it() {
    let world = up_to_date_project();
    world.worktrees(&["../other"]);
    world
        .marshal("run gen")
        .current_dir(world.path("../other"))
        .finish()
        .passes()
        .never_mentions("Up to date");
    let id = world.detach("gen");
    world.run(&format!("wait {id}")).passes();
    world.run(&format!("logs {id}")).shows("Up to date gen");
    world.write("src/a.in", "two");
    world.run("run --durable gen").passes();
    assert!(!command_runs(&world, "run gen"));
}

#[test]
fn a_lane_that_the_step_names_counts_as_a_variable() {
    for keys in [
        "shell = 'echo $DB >> runs', env.DB.expand = '${MARSHAL_SLOT_R}'",
        "shell = 'echo $MARSHAL_SLOT_R >> runs'",
    ] {
        let world = World::with(&format!(
            "resources.r.capacity = 2\nsteps.migrate = {{ {keys}, needs = ['r'], sources = 'marshal.toml' }}"
        ));
        assert!(command_runs(&world, "run migrate") && !command_runs(&world, "run migrate"), "{keys}");
        world.run("why migrate").passes().shows("depends on `MARSHAL_SLOT_R`");
        let _holder = world.holder("holder", "--resource r");
        assert!(command_runs(&world, "run migrate") && !command_runs(&world, "run migrate"), "{keys}");
        assert_eq!(world.read("runs"), "0\n1\n");
    }
}

#[test]
fn neither_of_two_overlapping_runs_counts_as_a_success() {
    for first_to_end in [0, 1] {
        let world = World::with(
            "steps.gen = { shell = 'echo $1 > out && hold $1', sources = 'marshal.toml', outputs = 'out' }",
        );
        let mut both = ["early", "late"].map(|name| {
            let run = world.start(&format!("run gen -- {name}"));
            world.began(name);
            (name, run)
        });
        both.rotate_left(first_to_end);
        for (name, run) in &mut both {
            world.release(name);
            run.finish().passes().says("will run again");
            assert_eq!(world.json("why gen")["steps"][0]["changed"]["what"], "last-run");
        }
    }
}

#[test]
fn each_alternative_in_braces_is_a_glob_of_its_own() {
    let world = World::with(
        "[steps.fmt]\nshell = 'echo >> runs && eval \"$(printenv THEN)\"'
         sources = '{./src/,../common}/*.{rs,toml,none}'\noutputs = 'src/*.rs'",
    );
    for name in ["src/a.rs", "src/a.toml", "../common/b.rs"] {
        world.write(name, "");
    }
    assert!(command_runs(&world, "THEN='echo edited > src/a.rs' run fmt"));
    assert!(command_runs(&world, "run fmt") && !command_runs(&world, "run fmt"));
    world.write("../common/b.rs", "edited");
    assert!(command_runs(&world, "run fmt"));
}

#[test]
fn a_retry_does_not_join_a_job_that_has_skipped_a_step() {
    let world = up_to_date_project();
    let config = format!("{GENERATE}[steps.use]\nrun = 'true'\nneeds = ['r']\nafter = ['gen']");
    world.write("marshal.toml", config);
    let _holder = world.holder("holder", "--resource r");
    let _first = world.start("run --durable use");
    world.until_waiting("r", 1);
    world.write("src/a.in", "edited");
    world.run("run --durable use").exits(5);
}

#[test]
fn the_script_that_a_step_runs_counts_as_a_source() {
    let world = World::with(
        "[steps]\nown = { run = './own', sources = 'marshal.toml' }\nnode = { npm = 'gen', sources = 'marshal.toml' }",
    );
    for version in 1..3 {
        world.program("../project/own", &format!("echo {version} >> runs"));
        world.write(
            "package.json",
            json!({"scripts": {"gen": format!("echo {version} >> runs")}}).to_string(),
        );
        for line in ["run own", "run node"] {
            assert!(command_runs(&world, line) && !command_runs(&world, line), "{line}");
        }
    }
}

#[test]
fn a_step_that_rewrites_its_sources_is_skipped_once_it_leaves_them_as_they_were() {
    let world = World::with(
        "steps.fmt = { shell = 'echo >> runs && tr a-z A-Z < text > t && mv t text', sources = 'text', outputs = 'text' }",
    );
    world.write("text", "lower");
    assert_eq!([(); 3].map(|()| command_runs(&world, "run fmt")), [true, true, false]);
    world.write("text", "lower");
    assert!(command_runs(&world, "run fmt"));
}

#[test]
fn odd_files_are_followed_and_a_fifo_is_not_opened() {
    let world = up_to_date_project();
    for change in
        ["mkdir src/sub && mkfifo src/sub/pipe.in", "echo 1 > 'src/sub/å [x]\n.in'", "echo 2 > src/sub/å*"]
    {
        world.command("bash").args(["-c", change]).finish().passes();
        assert!(command_runs(&world, "run gen") && !command_runs(&world, "run gen"), "{change}");
    }
}

#[test]
fn a_damaged_stamp_makes_the_step_run_and_a_newer_one_is_left_alone() {
    let world = up_to_date_project();
    for file in world.files("../state/stamps") {
        world.write(file, "{\"version\": 1, \"succ");
    }
    assert!(command_runs(&world, "run gen") && !command_runs(&world, "run gen"));
    for file in world.files("../state/stamps") {
        world.write(file, "{\"version\": 2}");
    }
    world.run("run gen").exits(1).says("newer");
    assert!(world.files("../state/stamps").iter().all(|file| world.read(file) == "{\"version\": 2}"));
}

#[test]
fn a_wrong_glob_is_an_error_at_its_line() {
    for glob in ["src/[a", "src/{a", "", "!"] {
        let world = World::with(&format!("steps.s.run = 'true'\nsteps.s.sources = ['{glob}']"));
        world.run("check").exits(1).says("glob").says("marshal.toml:2:");
    }
}
