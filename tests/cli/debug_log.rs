//! `MARSHAL_LOG`: what marshal decided and why, with no secret in it.

use crate::support::*;

const CONFIG: &str = "
[resources]
r.capacity = 1

[steps.copy]
shell = 'cp in out # hunter2-in-the-script'
sources = ['in']
outputs = ['out']
needs = ['r']
env.TOKEN = 'hunter2-in-the-config'
";

fn logged(world: &World, filter: &str, line: &str) -> Done {
    let mut command = world.marshal(line);
    command.env("MARSHAL_LOG", filter).env("OTHER_TOKEN", "hunter2-in-the-environment").finish()
}

#[test]
fn the_log_says_why_a_step_runs_is_skipped_or_is_refused() {
    let world = World::with(CONFIG);
    world.write("in", "1");
    logged(&world, "debug", "run copy").passes().says("DEBUG marshal::exec").says("reason=NeverRan");
    logged(&world, "debug", "run copy").passes().says("the step is up to date step=\"copy\"");

    world.write("in", "22");
    let _holder = world.holder("a", "--resource r");
    logged(&world, "debug", "run --no-wait copy")
        .exits(4)
        .says("Edited(\"in\")")
        .says("DEBUG marshal::queue");
}

#[test]
fn the_log_is_off_by_default_and_can_be_narrowed_to_one_folder() {
    let world = World::with(CONFIG);
    world.write("in", "1");
    world.run("run copy").passes().never_mentions("DEBUG");
    let narrowed = logged(&world, "marshal::queue=debug", "run --force copy").passes();
    narrowed.says("DEBUG marshal::queue").never_mentions("marshal::exec");
}

#[test]
fn a_filter_that_cannot_be_read_gets_a_warning_and_stops_nothing() {
    let world = World::new();
    logged(&world, "marshal=loud", "run --resource r -- true").passes().says("MARSHAL_LOG");
}

#[test]
fn no_variable_argument_or_password_reaches_the_log() {
    let world = World::with(CONFIG);
    world.write("in", "1");
    world.program("tool", "true");
    let mut lines = String::new();
    for line in ["run copy", "run --share --force copy", "run --resource r -- tool hunter2-as-an-argument"] {
        let mut command = world.marshal(line);
        command.env("MARSHAL_TEAM_URL", "postgres://me:hunter2-in-the-url@127.0.0.1:1/db");
        let done =
            command.env("MARSHAL_LOG", "trace").env("OTHER_TOKEN", "hunter2-inherited").finish().passes();
        let output = done.stdout + &done.stderr;
        assert!(output.contains("started the command"), "{output}");
        lines.extend(output.split_inclusive('\n').filter(|line| line.contains(" marshal::")));
    }
    assert!(!lines.contains("hunter2"), "{lines}");
}
