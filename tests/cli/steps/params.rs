//! Parameters, and the words of a command that are made from them.

use super::command_runs;
use crate::support::*;

const RELEASE: &str = r#"
[steps.release]
after = "first"
params.version = { help = "such as 1.4.0" }
params.channel = { default = "stable", choices = ["stable", "beta"] }
shell = 'printf "%s %s\n" "$MARSHAL_PARAM_VERSION" "$MARSHAL_PARAM_CHANNEL"'

[steps.first]
run = "touch started"
"#;

#[test]
fn a_value_reaches_the_command_as_it_is() {
    let world = World::with(RELEASE);
    world
        .run("run release version=1.4.0")
        .passes()
        .prints("1.4.0 stable\n")
        .says("Passed release version=1.4.0");
    let odd = "a=b $(touch pasted) '\"; é";
    world
        .marshal("run release channel=beta")
        .arg(format!("version={odd}"))
        .finish()
        .passes()
        .prints(&format!("{odd} beta\n"));
    assert!(!world.has("pasted"));
}

#[test]
fn a_wrong_value_is_refused_with_the_usage_before_any_step_starts() {
    let world = World::with(RELEASE);
    for (values, error) in [
        ("", "`release` needs a value for `version` (such as 1.4.0)"),
        ("version=", "needs a value for `version`"),
        ("version=1 chanel=beta", "has no parameter `chanel`"),
        ("version=1 channel=nightly", "cannot be `nightly`"),
        ("1.4.0", "a value needs its name, as in `version=1.4.0`"),
    ] {
        let done = world.run(&format!("run first release {values}")).exits(1);
        done.says(error).says("cargo marshal run release version=VERSION [channel=stable|beta]");
    }
    world.marshal("run release").env("MARSHAL_PARAM_VERSION", "1").finish().exits(1);
    world.run("run release version=1 version=2").exits(1).says("given twice");
    world.run("run version=1 release").exits(1).says("before any step");
    world.run("run release version=1 first channel=beta").exits(1).says("`first` has no parameter");
    assert!(!world.has("started"));
}

#[test]
fn values_are_passed_on_and_a_step_runs_once_for_each_set() {
    let world = World::with(&format!(
        "{RELEASE}
         [steps]
         all.sequence = ['release', 'note']
         beta = {{ sequence = 'all', params.channel.default = 'beta' }}
         both.sequence = ['release', {{ step = 'release', params = {{ channel = 'beta' }} }}]
         fixed.sequence = [{{ step = 'release', params.version = 0.10 }}]
         note = {{ shell = 'echo \"note${{MARSHAL_PARAM_VERSION-}}\"', finally = 'tidy' }}
         tidy = {{ shell = 'echo tidy $MARSHAL_PARAM_VERSION', params.version = {{}} }}"
    ));
    world.run("run all version=2").passes().prints("2 stable\nnote\ntidy 2\n");
    world.run("run beta version=2").passes().prints("2 beta\nnote\ntidy 2\n");
    world.run("run both version=2").passes().prints("2 stable\n2 beta\n");
    world
        .run("run release version=1 release version=2 release version=1 channel=stable")
        .passes()
        .prints("1 stable\n2 stable\n");
    world.run("run fixed").passes().prints("0.10 stable\n");
    world.run("run fixed version=2").exits(1).says("`fixed` has no parameter `version`");
    world.run("run all").exits(1).says("usage: cargo marshal run all version=VERSION");
}

#[test]
fn an_expanded_word_stays_one_word_and_a_secret_is_not_printed() {
    let world = World::with(
        r#"resources.db.capacity = 2
           [steps.say]
           params.dry-run.default = false
           params.text = {}
           needs = "db"
           run = ["printf", "<%s>", { expand = "${MARSHAL_PARAM_TEXT}" }, { args = true }, "--", "${A}",
                  { expand = "${TOKEN}/${MARSHAL_SLOT_DB}/${MARSHAL_PARAM_DRY_RUN}" }]"#,
    );
    let run = |flags: &str| {
        world.marshal(&format!("run {flags} say 'text=a b' -- x y")).env("TOKEN", "s3cret").finish()
    };
    let done = run("").passes().prints("<a b><x><y><--><${A}><s3cret/0/false>").says("'a b' x y --");
    assert!(!done.stderr.contains("s3cret"));
    run("--dry-run").passes().shows("${TOKEN}").never_mentions("s3cret");
    world.run("run say text=a").exits(1).says("the variable `TOKEN` is not set");
}

#[test]
fn arguments_can_go_before_the_dashes_of_a_cargo_step() {
    let world = World::with("steps.go.cargo = ['run', { args = true }, '--', 'last']");
    world.package("", r#"fn main() { println!("{:?}", Vec::from_iter(std::env::args().skip(1))); }"#);
    world.run("run go -- --quiet").passes().prints("[\"last\"]\n").never_mentions("Compiling");
}

#[test]
fn values_count_for_skipping() {
    let step = "[steps.deploy]\nparams.to = {}\nsources = 'in'\nshell = 'echo . >> runs";
    let world = World::with(&format!("{step}'"));
    world.write("in", "1");
    // With no outputs, nothing shows that the run for `b` has not undone the one for `a`.
    let ran = ["a", "a", "b", "a"].map(|to| command_runs(&world, &format!("run deploy to={to}")));
    assert_eq!(ran, [true, false, true, true]);

    world.write("marshal.toml", format!("{step}; echo $MARSHAL_PARAM_TO > out'\noutputs = 'out'"));
    let ran = ["a", "b", "a", "a"].map(|to| command_runs(&world, &format!("run deploy to={to}")));
    assert_eq!(ran, [true, true, true, false]);

    world.write("marshal.toml", format!("{step}; touch $MARSHAL_PARAM_TO.out'\noutputs = '*.out'"));
    let ran = ["a", "b", "a", "b", "a"].map(|to| command_runs(&world, &format!("run deploy to={to}")));
    assert_eq!(ran, [true, true, true, false, false]);
    world.write("in", "2");
    assert!(command_runs(&world, "run deploy to=a") && command_runs(&world, "run deploy to=b"));
}

#[test]
fn only_a_run_with_the_same_values_is_shared() {
    let world = World::with(
        "resources.r.capacity = 1\nsteps.say = { params.text = {}, shell = 'echo $MARSHAL_PARAM_TEXT', needs = 'r' }",
    );
    let _holder = world.holder("first", "--resource r");
    let mut runs = ["a", "b", "a"].map(|text| {
        let run = world.start(&format!("run --share say text={text}"));
        run.until_it_says("Following");
        run
    });
    assert_eq!(world.json("jobs").as_array().unwrap().len(), 2);
    world.release("first");
    assert_eq!(runs.each_mut().map(|run| run.finish().passes().stdout), ["a\n", "b\n", "a\n"]);
}

#[test]
fn a_value_stays_out_of_the_report() {
    let world = World::with(RELEASE);
    world.run("run release version=s3cret").passes();
    world.run("run --label named release version=s3cret first").passes();
    world.run("history").passes().shows("version=s3cret");
    world.run("report --output page.html").passes();
    assert!(world.read("page.html").contains("release") && !world.read("page.html").contains("s3cret"));
}

#[test]
fn list_why_and_the_completions_know_the_parameters() {
    let world = World::with(RELEASE);
    world
        .run("list")
        .passes()
        .shows("version=VERSION")
        .shows("such as 1.4.0 (required)")
        .shows("[channel=stable|beta]");
    let params = &world.json("list")[0]["params"];
    assert_eq!(
        (each(params, "name"), each(params, "required")),
        (json!(["version", "channel"]), json!([true, false]))
    );
    world.run("why release version=1").passes().shows("would start now");
    let complete = |line: &str| world.run(&format!("__complete cargo marshal {line}")).passes();
    complete("run release v").prints("version=\tsuch as 1.4.0\n");
    complete("why release version=1 channel=b").prints("channel=beta\t\n");
    complete("run release version=1 v").prints("");
    complete("run release first c").prints("");
}

#[test]
fn check_needs_no_values_and_finds_the_wrong_ones() {
    let world = World::with(&format!(
        "{RELEASE}\n[steps.any]\nparams.tool = {{}}\nrun = [{{ expand = '${{MARSHAL_PARAM_TOOL}}' }}]"
    ));
    world.run("check").passes().never_mentions("warning");
    for (step, message) in [
        ("sequence = [{ step = 'release', params.channel = 'x' }]", "cannot be `x`"),
        ("sequence = [{ step = 'release', params.verison = 'x' }]", "did you mean `version`?"),
        ("sequence = [{ params.version = 'x' }]", "needs `step`"),
        ("run = 'true'\nparams.a = { default = 'c', choices = ['b'] }", "not among the `choices`"),
        ("run = 'true'\nparams = { a-b = {}, a_b = {} }", "would both set `MARSHAL_PARAM_A_B`"),
        ("run = 'true'\nparams.'a b' = {}", "a parameter's name"),
        ("run = [{ args = true }]", "must be the program"),
        ("run = ['a', { args = true }, { args = true }]", "only one place"),
        ("run = ['a', { expand = 'a', args = true }]", "a table among the words"),
        ("run = ['echo', { expand = '${MARSHAL_PARAM_VERSION}' }]", "each of its own `params`"),
    ] {
        world.write("marshal.toml", format!("{RELEASE}\n[steps.wrong]\n{step}"));
        world.run("check").exits(1).says(message);
    }
    world.write("marshal.toml", "steps.a = { params.version = {}, shell = 'echo $MARSHAL_PARAM_VERISON' }");
    world.run("check").passes().says("uses `MARSHAL_PARAM_VERISON`, and has no such parameter");
}

#[test]
fn values_that_multiply_past_the_limit_are_refused() {
    let call = |level: usize, value| format!("{{ step = 's{}', params.p{level} = {value} }}", level + 1);
    let mut file: String = (0..40)
        .map(|level| format!("steps.s{level}.after = [{}, {}]\n", call(level, 0), call(level, 1)))
        .collect();
    file += "[steps.s40]\nrun = 'true'\n";
    file.extend((0..40).map(|level| format!("params.p{level} = {{}}\n")));
    World::with(&file).run("run s0").exits(1).says("at most 4096 steps");
}

#[test]
fn a_value_can_be_made_from_the_callers_own_and_from_nothing_else() {
    let forwarding = |value: &str| {
        let entry = format!("{{ step = 'release', params.version = {value} }}");
        World::with(&format!("{RELEASE}\n[steps.candidate]\nparams.base = {{}}\nsequence = [{entry}]"))
    };
    let world = forwarding("{ expand = '${MARSHAL_PARAM_BASE}-rc' }");
    world.run("run candidate base=7").passes().prints("7-rc stable\n");
    world.run("check").passes();
    world.run("list").passes().shows("release version=${MARSHAL_PARAM_BASE}-rc");
    forwarding("'${MARSHAL_PARAM_BASE}'").run("run candidate base=7").exits(1).says("is not expanded");
    forwarding("{ expand = '${HOME}' }")
        .run("run candidate base=7")
        .exits(1)
        .says("`HOME` is not a parameter");
}

#[test]
fn a_parameter_in_a_literal_word_is_an_error_unless_a_shell_gets_it() {
    let step = |run: &str| {
        World::with(&format!("steps.a = {{ params.v = {{}}, run = \"{run}\" }}")).run("run a v=1")
    };
    step("echo --v=$MARSHAL_PARAM_V").exits(1).says("is not expanded");
    step("sh -ec 'echo $MARSHAL_PARAM_V'").passes().prints("1\n");
}

#[test]
fn two_calls_of_a_step_with_sources_take_turns_so_that_both_can_be_skipped() {
    let world = World::with(
        "steps.make = { params.v = {}, shell = 'echo . >> runs; touch $MARSHAL_PARAM_V.out', sources = 'in', outputs = '*.out' }
         steps.all.after = [{ step = 'make', params.v = 'a' }, { step = 'make', params.v = 'b' }]",
    );
    for file in ["in", "a.out", "b.out"] {
        world.write(file, "");
    }
    assert!(command_runs(&world, "run all") && !command_runs(&world, "run all"));
}
