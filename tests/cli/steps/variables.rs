//! A step's environment: `env`, `dotenv` and `{ expand }`.

use crate::support::*;

#[test]
fn a_steps_own_variables_win_and_the_callers_win_over_dotenv() {
    let world = World::with(
        r#"dotenv = [".env", ".env.missing", ".env.local"]
        env = { C = "top", D = "top", E = "top", SET = "top" }
        [steps.show]
        shell = "echo $A $B $C $D $E $GIVEN $SET"
        cwd = "web"
        dotenv = ".env"
        env.E = "own""#,
    );
    world.write(".env", "A=file\nB=file\nC=file\nGIVEN=file");
    world.write(".env.local", "B=local-${A}");
    world.write("web/.env", "D=web\nE=web\nGIVEN=web");
    let done = world.marshal("run show").envs([("GIVEN", "caller"), ("SET", "caller")]).finish();
    done.passes().prints("file local-file top web own caller top\n");
}

#[test]
fn a_dotenv_file_may_be_saved_in_any_way() {
    let world = World::with("dotenv = '.env'\nsteps.show.shell = 'printf \"[%s]\" \"$A\" \"$B\" \"$C\"'");
    let clean = "A=one\n\n# a comment\nexport B = \"två ord\" # another\nC='$A\n2'\n";
    for text in
        [clean.to_owned(), format!("\u{feff}{}", clean.replace('\n', "\r\n")), clean.trim().to_owned()]
    {
        world.write(".env", text);
        world.run("run show").passes().prints("[one][två ord][$A\n2]");
    }
    for wrong in ["B='two' hunter2", "B='hunter2", "hunter2", "B=${hunter2"] {
        world.write(".env", format!("A=1\n{wrong}\n"));
        world.run("run show").exits(1).says(".env").says("line 2").says("toml:1:").never_mentions("hunter2");
    }
    std::fs::remove_file(world.path(".env")).unwrap();
    world.write(".env/pyvenv.cfg", "");
    world.run("run show").passes().prints("[][][]");
}

#[test]
fn a_dotenv_file_names_variables_as_a_shell_would() {
    let world = World::with("dotenv = '.env'\nsteps.show.shell = 'echo \"$URL\"'");
    world.write(".env", "DB_USER=filed\nDB_HOST=\"$GIVEN\"\nURL=$DB_USER@${DB_HOST}/${UNSET:-a default}");
    world.marshal("run show").env("GIVEN", "host").finish().passes().prints("filed@host/a default\n");
    let callers = [("DB_USER", "caller"), ("DB_HOST", "")];
    world.marshal("run show").envs(callers).finish().passes().prints("caller@/a default\n");
}

#[test]
fn a_dollar_sign_in_a_dotenv_file_never_cuts_a_value() {
    let world = World::with("dotenv = '.env'\nsteps.show.shell = 'echo \"$A\"'");
    for value in ["pa$hunter1", "pa$$hunter", "pa${hunter}"] {
        for quote in ["", "\""] {
            world.write(".env", format!("# first\nA={quote}{value}{quote}"));
            world.run("run show").exits(1).says("line 2").says("single quotes").never_mentions("hunter");
        }
        world.write(".env", format!("A='{value}'"));
        world.run("run show").passes().prints(&format!("{value}\n"));
    }
}

#[test]
fn a_dotenv_file_may_be_a_pipe_and_is_not_awaited_for_ever() {
    let world = World::with(
        "dotenv = '.env'\nsteps.a.shell = 'echo $A'\nsteps.b = { shell = 'echo $A', dotenv = ['.env', 'more'] }",
    );
    world.sh("mkfifo .env").finish().passes();
    let mut run = world.start("run a b");
    run.until_it_says("for a program to write the pipe");
    world.write(".env", "A=served");
    run.finish().passes().prints("served\nserved\n");
    world.run("run a").exits(1).says("nothing has written it within 10 s");
}

#[test]
fn marshal_root_names_the_configs_folder_from_any_steps_folder() {
    let world = World::with(
        "env.PATH.expand = '${MARSHAL_ROOT}/tools:${PATH}'\nsteps.s = { run = 'tool', cwd = 'web' }",
    );
    world.write("web/file", "");
    world.write("tools/file", "");
    world.program("../project/tools/tool", "echo $MARSHAL_ROOT");
    let done = world.marshal("run s").current_dir(world.path("web")).env("MARSHAL_ROOT", "/outer").finish();
    done.passes().prints(&format!("{}\n", world.path("../project").display()));
}

#[test]
fn only_expand_substitutes_variables() {
    let world = World::with(
        r#"dotenv = ".env"
        env.PATH = { expand = "tools:${PATH}" }
        env.WORDS = { expand = "${FILE} ${UNSET:-${EMPTY:-fallback}} $${FILE}" }
        [steps.show]
        run = "show"
        env.WORDS = { expand = "${WORDS} ${LATER}" }
        env.LATER = "${FILE}""#,
    );
    world.write(".env", "FILE=filed\nEMPTY=");
    world.program("../project/tools-show", "echo $WORDS");
    world.sh("mkdir tools && mv tools-show tools/show").finish().passes();
    world.run("run show").passes().prints("filed fallback ${FILE} ${FILE}\n").never_mentions("warning");
    world.run("check").passes().says("`LATER` is a literal").says("marshal.toml:7:");
}

#[test]
fn a_name_that_is_not_set_stops_the_run_before_its_first_step() {
    for (value, cause) in [
        ("${NOT_SET}", "`NOT_SET` is not set"),
        ("${MARSHAL_SLOT_DB}", "`MARSHAL_SLOT_DB` is not set"),
        ("$HOME", "write `${HOME}`"),
        ("${HOME:?}", "knows only"),
        ("${B}", "A -> B -> A"),
    ] {
        let world = World::with(&format!(
            "steps.first.run = 'touch ran'\nsteps.second = {{ run = 'true', env = {{ A.expand = '{value}', B.expand = '${{A}}' }} }}"
        ));
        for line in ["run first second", "check"] {
            world.run(line).exits(1).says(cause).says("marshal.toml:2:");
        }
        assert!(!world.has("ran"));
    }
}

#[test]
fn a_value_that_doubles_again_and_again_is_refused_quickly() {
    let doubled = |index| format!("env.V{} = {{ expand = '${{V{index}}}${{V{index}}}' }}\n", index + 1);
    let world = World::with(&format!(
        "env.V0 = 'x'\n{}steps.s.run = 'true'",
        (0..60).map(doubled).collect::<String>()
    ));
    world.run("run s").exits(1).says("128 KiB");
}

#[test]
fn a_slot_is_filled_in_after_the_wait() {
    let world = World::with(
        "resources.db.capacity = 2
         steps.s = { shell = 'echo $NAME', needs = ['db'], env.NAME = { expand = 'test_${MARSHAL_SLOT_DB}' } }",
    );
    let _holders = ["zero", "one"].map(|name| world.holder(name, "--resource db"));
    let mut run = world.start("run s");
    run.until_it_says("in line");
    world.release("one");
    run.finish().passes().prints("test_1\n");
}

#[test]
fn a_step_knows_the_folder_that_it_was_called_from() {
    let world = World::with(
        "steps.s = { shell = 'echo $MARSHAL_CALLED_FROM $HERE', env.HERE.expand = '${MARSHAL_CALLED_FROM}' }",
    );
    world.write("deep/file", "");
    let folder = world.path("deep");
    for line in ["run s", "run --durable s"] {
        let done = world.marshal(line).current_dir(&folder).env("MARSHAL_CALLED_FROM", "/outer").finish();
        done.passes().shows(&format!("{0} {0}\n", folder.display()));
    }
}

#[test]
fn no_value_is_stored_or_shown() {
    let world = World::with(
        "dotenv = '.env'\nresources.r.capacity = 1\n[steps.s]
         shell = 'echo $A $B $C > seen && hold s'\nneeds = ['r']\nsources = ['marshal.toml']
         env = { B = 'hunter2', C.expand = '${GIVEN}' }",
    );
    world.write(".env", "A=hunter1");
    let run_with_secret =
        |line: &str| world.marshal(line).env("GIVEN", "hunter3").finish().never_mentions("hunter");
    let nothing_is_stored = || world.sh("grep -rl -D skip hunter ../state").finish().exits(1);
    let id = run_with_secret("run --detach s").passes().stdout;
    world.began("s");
    assert_eq!(world.read("seen"), "hunter1 hunter2 hunter3\n");
    nothing_is_stored();
    world.release("s");
    for line in [
        &format!("wait {id} --json"),
        "run --dry-run s --json",
        "why s --json",
        "list --json",
        "history --json",
    ] {
        run_with_secret(line).passes();
    }
    nothing_is_stored();
}
