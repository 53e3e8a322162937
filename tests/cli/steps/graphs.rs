//! Named steps and their `after` graphs.

use crate::support::*;

const GRAPH: &str = r#"
[steps]
base.shell = "echo base >> ran"
left = { shell = "echo left >> ran", after = "base" }
right = { shell = "echo right >> ran", after = ["base", "left"] }
all.after = ["right", "left"]
fails.shell = "exit 3"
fails-too.shell = "exit 9"
dependent = { shell = "echo dependent >> ran", after = ["fails"] }
"#;

#[test]
fn each_step_runs_once_after_what_it_waits_for() {
    let world = World::with(GRAPH);
    world.run("run all base").passes().says("Passed right");
    assert_eq!(world.read("ran"), "base\nleft\nright\n");
}

#[test]
fn the_first_failure_stops_later_steps_and_is_the_exit_code() {
    let world = World::with(GRAPH);
    world.run("run fails base").exits(3).says("Failed fails").says("Skipped base");
    assert!(!world.has("ran"));
}

#[test]
fn keep_going_runs_what_does_not_depend_on_a_failure() {
    let world = World::with(GRAPH);
    world.run("run --keep-going dependent fails-too base").exits(3).says("Skipped dependent").says("exit 9");
    assert_eq!(world.read("ran"), "base\n");
}

#[test]
fn a_running_step_finishes_when_its_neighbour_fails() {
    let world = World::with(
        "[steps]\nslow.run = 'hold slow'\nbad.shell = 'hold bad; exit 2'\nlast = { run = 'hold last', after = ['slow', 'bad'] }",
    );
    let mut run = world.start("run last");
    world.began("slow");
    world.release("bad");
    until("bad has failed", || {
        each(&world.json("history")["runs"], "exit_code").as_array().unwrap().contains(&json!(2))
    });
    world.release("slow");
    run.finish().exits(2).says("Passed slow").says("Skipped last");
}

#[test]
fn steps_side_by_side_get_whole_prefixed_lines_and_no_stdin() {
    let world = World::with(
        r#"[steps]
        one.shell = "printf 'first '; hold one; echo half; cat; printf unfinished"
        two.shell = "hold two; echo other; echo complaint >&2"
        both.after = ["one", "two"]"#,
    );
    let mut run = world.sh("echo typed | marshal run both").start();
    world.began("one");
    world.release("two");
    run.until_it_says("other");
    world.release("one");
    run.finish()
        .passes()
        .prints("two | other\none | first half\none | unfinished\n")
        .says("two | complaint\n");
}

#[test]
fn a_lone_step_keeps_stdin_and_its_output_is_its_own() {
    let world = World::with("steps.copy.run = 'cat'");
    world.sh("printf 'no newline' | marshal run copy").finish().passes().prints("no newline");
}

#[test]
fn a_step_holds_nothing_while_it_waits_for_after() {
    let world = World::with(
        "resources.r.capacity = 1\nsteps.first.run = 'hold first'\nsteps.second = { run = 'true', needs = ['r'], after = ['first'] }",
    );
    let _run = world.start("run second");
    world.began("first");
    world.admits("--resource r");
}

#[test]
fn extra_arguments_go_to_the_one_named_step() {
    let world = World::with(
        r#"[steps]
        before.run = ["printf", "<%s>", "before"]
        words = { run = "printf [%s] 'a b' #fff $HOME", after = ["before"] }
        script.shell = 'printf "(%s)" "$@"'"#,
    );
    world.run("run words -- '' '*'").passes().prints("<before>[a b][#fff][$HOME][][*]");
    world.run("run script -- 'a b' --help").passes().prints("(a b)(--help)");
    world.run("run words script -- x").exits(1).says("exactly one step");
}

#[test]
fn cwd_and_env_are_the_files_wherever_marshal_starts() {
    let world = World::with(
        "[steps]\nroot.run = 'pwd'\nweb = { shell = 'echo ${PWD##*/} $PORT', cwd = 'the web', env = { PORT = 80 } }",
    );
    world.write("the web/deep/file", "");
    let from_below = |line| world.marshal(line).current_dir(world.path("the web/deep")).finish().passes();
    from_below("run root").shows("/project\n");
    from_below("run web").prints("the web 80\n");
}

#[test]
fn a_step_may_run_what_an_earlier_one_makes() {
    let world = World::with(
        "[steps]\nmake.shell = 'mkdir out; ln -s /bin/pwd out/pwd'\nuse = { run = './pwd', cwd = 'out', after = ['make'] }",
    );
    world.run("run use").passes().shows("/project/out");
}

#[test]
fn a_missing_program_or_folder_stops_the_whole_run_before_it_starts() {
    let world = World::with(
        "[steps]\nfirst.run = 'touch ran'\nabsent.run = 'no-such-program'\nastray = { run = 'true', cwd = 'nowhere' }",
    );
    world.run("run first absent").exits(1).says("no-such-program").says("marshal.toml:3:");
    world.run("run first astray").exits(1).says("nowhere` does not exist").says("marshal.toml:4:");
    world.run("first").exits(1).says("cargo marshal run first");
    world.run("run first frist").exits(1).says("did you mean `first`?");
    assert!(!world.has("ran"));
    world.has_no_tickets();
}

#[test]
fn a_step_killed_by_sigkill_is_137_from_run_and_from_wait() {
    let world = World::with(
        "[steps]\nfine.run = 'true'\nkilled.shell = 'kill -9 $$'\nboth.after = ['fine', 'killed']",
    );
    world.run("run both").exits(137).says("SIGKILL");
    let id = world.detach("both");
    let job = world.run(&format!("wait {id} --json")).exits(137).says("SIGKILL").json();
    assert_eq!((&job["outcome"], &job["signal"]), (&json!("signalled"), &json!(9)));
}

#[test]
fn a_nested_worktree_with_no_file_never_builds_the_outer_tree() {
    let world = World::new();
    world.worktrees(&["inner"]);
    world.write("marshal.toml", "steps.build.run = 'touch built'");
    world.package("", "fn main() {}");
    world
        .marshal("run build")
        .current_dir(world.path("inner"))
        .finish()
        .exits(1)
        .says("there is no step `build`");
    assert!(!world.has("built") && !world.has("target"));
}

#[test]
fn another_file_can_be_named() {
    let world = World::with("steps.a.run = 'echo usual'");
    world.write("other/steps.toml", "steps.a.shell = 'echo ${PWD##*/}'");
    world.run("--config other/steps.toml run a").passes().prints("other\n");
    world.run("run a --config absent.toml").exits(1).says("absent.toml");
}

#[test]
fn many_steps_side_by_side_fit_a_low_limit_on_descriptors() {
    let names: Vec<String> = (0..60).map(|index| format!("s{index}")).collect();
    let steps: String = names.iter().map(|name| format!("steps.{name}.run = 'echo done'\n")).collect();
    let world = World::with(&format!("{steps}steps.all.after = {names:?}"));
    assert_eq!(world.sh("ulimit -n 128; marshal run all").finish().passes().stdout.lines().count(), 60);
}
