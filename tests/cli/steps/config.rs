//! What `marshal.toml` accepts, in each way that editors save it, and the errors for a wrong one.

use crate::support::*;

/// Checks that the config is refused with these words, and with a caret on this line of it.
#[track_caller]
fn assert_refused(config: &str, line: usize, words: &str) {
    let world = World::with(&format!("steps.fine.run = 'touch ran'\n{config}"));
    for command in ["check", "run fine"] {
        world.run(command).exits(1).says(words).says(&format!("marshal.toml:{}:", line + 1)).says("^");
    }
    assert!(!world.has("ran"));
    world.has_no_tickets();
}

#[test]
fn an_unknown_name_gets_its_place_and_the_nearest_valid_one() {
    assert_refused("[resources.r]\ncapcity = 2", 2, "did you mean `capacity`?");
    assert_refused("[resources.r]\nscope = 'rep'", 2, "did you mean `repo`?");
    assert_refused("[resource.r]", 1, "did you mean `resources`?");
    assert_refused("[steps.a]\nrun = 'true'\ntimeout = '5m'", 3, "did you mean `max-wait` or `max-run`?");
    assert_refused("[steps.a]\nrun = 'true'\nmax_run = '5m'", 3, "did you mean `max-run`?");
    assert_refused("[steps.a]\nafter = ['fnie']", 2, "did you mean `fine`?");
    assert_refused(
        "[resources.build]\n[steps.a]\nrun = 'true'\nneeds = ['biuld']",
        4,
        "did you mean `build`?",
    );
    assert_refused("[steps.a]\nrun = 'true'\nneeds = ['fine']", 3, "write `after = [\"fine\"]`");
    assert_refused("[steps.a]\nrun = 'true'\nneeds = ['gpu']", 3, "`[resources.gpu]`");
}

#[test]
fn a_malformed_step_is_refused() {
    assert_refused("[steps.a]\nafter = ['b']\n[steps.b]\nafter = ['a']", 4, "a -> b -> a");
    assert_refused("[steps.a]\nrun = 'make && make install'", 2, "use `shell");
    assert_refused("[steps.a]\ncargo = 'build > log'", 2, "use `shell");
    assert_refused("[steps.a]\nrun = 'ls | wc'", 2, "use `shell");
    assert_refused("[steps.a]\nrun = \"echo 'open\"", 2, "never closed");
    assert_refused("[steps.a]\nrun = []", 2, "the command is empty");
    assert_refused("[steps.a]\ncargo = 'cargo build'", 2, "`cargo cargo`");
    assert_refused("[steps.a]\nrun = 'true'\nshell = 'true'", 3, "one command");
    assert_refused("[steps.a]\ndescription = 'nothing'", 1, "has nothing to run");
    assert_refused("[steps.a]\nrun = 'true'\nenv = ['A=1']", 3, "must be a table");
    assert_refused("[steps.a]\nrun = 'true'\nmax-run = 5", 3, "has no unit");
    assert_refused("[steps.a]\nrun = 'true", 2, "error");
}

#[test]
fn a_bad_amount_or_window_is_refused() {
    let window = |fields| format!("[resources.api]\nwindows = [{{ {fields} }}]");
    assert_refused(&window("limit = -1, every = '1h'"), 2, "negative");
    assert_refused(&window("limit = 'lots', every = '1h'"), 2, "lots");
    assert_refused(&window("limit = nan, every = '1h'"), 2, "bad `limit`");
    assert_refused(&window("limit = 1e40, every = '1h'"), 2, "bad `limit`");
    assert_refused(&window("limit = 1, every = '0s'"), 2, "longer than zero");
    assert_refused(&window("limit = 1, every = 5"), 2, "has no unit");
    assert_refused(&window("limit = 1, every = '1mo'"), 2, "count in days");
    assert_refused(&window("limit = 1, every = '1d', from = 'monday'"), 2, "date and time");
    assert_refused(&window("limit = 1"), 2, "needs `limit` and `every`");
    assert_refused("[resources.r]\ncapacity = 0", 2, "at least 1");
    assert_refused(
        "[resources.r]\ncapacity = 2\n[steps.a]\nrun = 'true'\nneeds = { r = 1.5 }",
        5,
        "whole number",
    );
}

#[test]
fn a_pasting_accident_is_named() {
    assert_refused("```toml\n[steps.a]", 1, "code fence");
    assert_refused("[steps.a]\nrun\u{a0}= 'true'", 2, "no-break space");
    assert_refused("[steps.a]\ncargo = 'build\u{a0}--release'", 2, "no-break space");
    assert_refused("[steps.a]\nrun = “true”", 2, "curly quote");

    let world = World::new();
    world.write(
        "marshal.toml",
        "\u{feff}cpus = 2".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    world.run("check").exits(1).says("UTF-8");
}

#[test]
fn a_need_that_can_never_fit_is_refused_when_its_step_is_wanted() {
    let world =
        World::with("resources.r.capacity = 2\nsteps.wide = { run = 'touch ran', needs = { r = 3 } }");
    for command in ["run wide", "run --detach wide", "why wide", "check"] {
        world.run(command).exits(1).says("3 of `r` can never fit its capacity of 2").says("marshal.toml:2:");
    }
    assert!(!world.has("ran"));
}

#[test]
fn a_file_saved_another_way_gives_the_same_result() {
    let clean = "[resources.'база']\ncapacity = 2\n\n[steps.'构建']\nshell = '''\nfor word in a b; do\n  echo $word\ndone\n'''\nneeds = ['база']\ncwd = 'a folder'\n";
    let saved = [
        clean.to_owned(),
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        clean.replace(" = ", "\t=   ").trim_end().to_owned(),
        clean.replace("= 2", "= \"2\""),
    ];
    for text in saved {
        let world = World::with(&text);
        world.write("a folder/file", "");
        world.run("run 构建").passes().prints("a\nb\n");
        assert_eq!(world.resource("база")["capacity"], 2);
    }
}

#[test]
fn the_users_file_wins_key_by_key_and_check_says_who_set_what() {
    let world = World::with(
        "cpus = 2\n[resources]\nr = { capacity = 1, scope = 'checkout' }\nhalf.capacity = 'cpus/2'\nleast.capacity = 'cpus/99'",
    );
    world.write(
        "../config/marshal/marshal.toml",
        "cpus = 12\nresources.r.capacity = 3\nresources.memory.capacity = '1GiB'",
    );
    let resources = &world.json("check")["resources"];
    assert_eq!(each(resources, "name"), json!(["memory", "r", "half", "least"]));
    assert_eq!(each(resources, "capacity"), json!([1 << 30, 3, 6, 1]));
    let user_file = world.path("../config/marshal/marshal.toml");
    let project_file = world.path("marshal.toml");
    assert_eq!(resources[1]["set_by"], json!({ "capacity": user_file, "scope": project_file }));

    world.write("../config/marshal/marshal.toml", "steps.a.run = 'true'");
    world.run("check").exits(1).says(
        "holds only `resources`, `cpus`, `shim`, `team`, `warm-start`, `cache`, `gc` and `agent-priority`",
    );
}

#[test]
fn status_still_answers_beside_a_broken_file() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    world.write("marshal.toml", "nonsense");
    world.run("status").passes().says("warning").shows("1 of 1 in use");
}

#[test]
fn control_and_direction_characters_on_a_bad_line_stay_text() {
    for character in ["\x1b[2J", "\x07", "\u{9b}", "\u{202e}", "\u{2066}", "\u{200f}"] {
        for config in [
            format!("bad = 1 # {character}"),
            format!("steps.a = {{ run = '{character}', '{character}' = 1 }}"),
        ] {
            World::with(&config).run("check").exits(1).says("marshal.toml:1").never_mentions(character);
        }
    }
}

#[test]
fn an_editor_that_checks_the_schema_accepts_each_way_to_write_from() {
    let schema = repository().join("docs/marshal.schema.json");
    let lint = |window: &str| {
        let world = World::with(&format!(
            "#:schema file://{}\n\n[resources.api]\nwindows = [{{ limit = 1, every = \"1d\", {window} }}]\n",
            schema.display()
        ));
        world.install("tombi");
        let is_accepted = |line| world.sh(line).finish().status.success();
        [is_accepted("tombi lint --offline marshal.toml"), is_accepted("marshal check")]
    };
    for from in
        ["2026-01-05T09:00:00Z", "2026-01-05T09:00:00", "2026-01-05", "\"2026-01-05T09:00[Asia/Tokyo]\""]
    {
        assert_eq!(lint(&format!("from = {from}")), [true; 2], "{from}");
    }
    assert_eq!(lint("from = true"), [false; 2]);
}

#[test]
fn a_step_may_need_build_without_declaring_it() {
    let world = World::with("steps.a = { run = 'true', needs = ['build'] }");
    world.run("run a").passes();
    world.run("check").passes().shows("auto: ");
    world.write("../config/marshal/marshal.toml", "resources.build.capacity = 3");
    world.run("check").passes().shows("capacity").never_mentions("auto: ");
}
