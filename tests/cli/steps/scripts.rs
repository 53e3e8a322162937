//! The scripts of a `shell` key: which interpreter runs them, and that no failure in one goes unnoticed.

use crate::support::*;

#[test]
fn a_failure_anywhere_in_a_script_fails_the_step() {
    for script in
        ["false; echo done", "false | cat", "false\necho done", "for a in 1 2; do test $a = 2; done"]
    {
        for shell in [format!("{script:?}"), format!("['true', {script:?}, 'echo done']")] {
            let world = World::with(&format!("steps.s.shell = {shell}"));
            world.run("check").passes().never_mentions("warning");
            world.run("run s").exits(1).prints("");
        }
    }
    World::with("steps.s.shell = 'set +e; false; echo done'").run("run s").passes().prints("done\n");
}

#[test]
fn a_first_line_picks_another_interpreter() {
    let world = World::with(
        r##"[steps]
        lenient.shell = "#!/bin/sh\nfalse\necho done $1"
        strict.shell = "#!/bin/sh -e\nfalse\necho never"
        mixed.shell = ["echo bash $1", """
            #!/usr/bin/env perl
            print <<END;
            perl @ARGV
            END
            exit 7""", "echo never"]"##,
    );
    world.write("../tmp/keep", "");
    let run = |line| world.marshal(line).env("TMPDIR", world.path("../tmp")).finish();
    run("run lenient -- x").passes().prints("done x\n");
    run("run strict").exits(1).prints("");
    run("run mixed -- 'a b'").exits(7).prints("bash a b\nperl a b\n");
    run("run --durable mixed").exits(7).shows("perl");
    assert_eq!(world.files("../tmp").len(), 1);
}

#[test]
fn without_bash_the_error_shows_the_line_that_picks_another_shell() {
    let world = World::with(
        "env.PATH = '/nowhere'\n[steps]\nplain.shell = 'echo done'\nlist.shell = ['echo one', 'echo two']
         probed = { run = '/bin/sh', service = true, ready.shell = 'false' }
         picked.shell = \"#!/bin/sh -e\\necho done\"",
    );
    for step in ["plain", "list", "probed"] {
        world
            .run(&format!("run {step}"))
            .exits(1)
            .says("cannot find the program `bash`")
            .says("`#!/bin/sh -e`");
    }
    world.run("run picked").passes().prints("done\n");
}

#[test]
fn a_shell_list_stops_at_its_first_failing_line() {
    let world = World::with(
        r#"[steps]
        fails.shell = ["echo one # a comment", "false || exit 7", "echo never"]
        strict.shell = ["set -e; false; echo never", "echo never"]
        quoted.shell = ["echo 'it'\"'\"'s' \"$0\"", 'printf "(%s)" "$@"', "exit 0", "echo"]"#,
    );
    world.run("run fails").exits(7).prints("one\n");
    world.run("run strict").exits(1).prints("");
    world.run("run quoted -- 'a b' \"c'd\"").passes().prints("it's quoted\n(a b)(c'd)\n");
}

#[test]
fn a_line_that_only_prepares_the_next_is_refused() {
    for line in ["cd web", "export A=1", "A=1", "source venv/bin/activate"] {
        let world = World::with(&format!("steps.s.shell = [{line:?}, 'touch ran']"));
        world.write("web/file", "");
        for command in ["check", "run s"] {
            world.run(command).exits(1).says("has no effect on the next line");
        }
        assert!(!world.has("ran"));
    }
    World::with("steps.s.shell = ['cd / && true', 'A=1 true', 'true']").run("run s").passes();
}

#[test]
fn a_script_that_would_drop_its_arguments_is_refused() {
    let world = World::with("[steps]\ndrops.shell = 'touch ran'\nawk.shell = \"awk '{ print $1 }' ran\"");
    for line in ["run drops -- one-test", "run awk -- one-test", "run --detach drops -- one-test"] {
        world.run(line).exits(1).says("would drop the arguments").says("\"$@\"");
    }
    assert!(!world.has("ran"));

    let world = World::with("[steps]\nfirst.shell = 'echo $1'\nsourced.shell = '. /dev/null && echo all'");
    world.run("run first -- x").passes().prints("x\n").never_mentions("warning");
    world.run("run first -- x y").exits(1).prints("").says("all but 1 of the arguments");
    world.run("run sourced -- x").exits(1).says("would drop the arguments");
    world.run("run sourced").passes().never_mentions("warning");
}
