//! The `history` and `report` commands.

use crate::support::*;

#[test]
fn grants_and_refusals_are_recorded_with_their_reasons_and_times() {
    let world = World::with(
        "resources.r.capacity = 1\nsteps.busy = { shell = 'i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done; exit 2', needs = ['r'] }",
    );
    let mut holder = world.holder("a", "--resource r");
    let mut step = world.start("run busy --priority 3");
    world.until_waiting("r", 1);
    world.run("run busy --timeout 100ms").exits(4);
    world.release("a");
    holder.finish();
    step.finish().exits(2);

    let history = world.json("history");
    assert_eq!(each(&history["runs"], "outcome"), json!(["not-admitted", "exited", "exited"]));
    assert_eq!(each(&history["runs"], "granted"), json!([false, true, true]));
    let run = &history["runs"][1];
    assert_eq!((&run["blocked"]["kind"], &run["rank"]["priority"]), (&json!("no-capacity"), &json!(3)));
    for time in [&run["waited_ms"], &run["waited_for_ms"]["r"], &run["ran_ms"], &run["cpu_ms"]] {
        assert!(time.as_u64().unwrap() > 0, "{run}");
    }
    let busy = history["steps"].as_array().unwrap().iter().find(|step| step["label"] == "busy").unwrap();
    assert_eq!([&busy["runs"], &busy["failed"], &busy["refused"]], [2, 1, 1]);
    world.run("history").passes().shows("refused").shows("exit 2").shows("waited for r");
    assert_eq!(world.json("history --resource other")["runs"], json!([]));
    assert_eq!(each(&world.json("history --limit 1")["runs"], "granted"), json!([false]));
}

#[test]
fn a_torn_line_is_skipped_and_an_unusable_history_fails_no_run() {
    let world = World::new();
    world.admits("--label before --resource r");
    let day = world.files("../state/history").remove(0);
    world.write(&day, [world.read(&day).as_bytes(), b"\xff\x00\n{\"version\":1,\"id\":\"to"].concat());
    world.admits("--label after --resource r");
    assert_eq!(each(&world.json("history")["runs"], "label"), json!(["after", "before"]));

    std::fs::remove_dir_all(world.path("../state/history")).unwrap();
    world.write("../state/history", "");
    assert_eq!(world.run("run --resource r -- true").passes().stderr, "");
}

#[test]
fn the_report_is_one_file_in_which_labels_stay_text() {
    let world = World::with("resources.api.windows = [{ limit = 10, every = '1d' }]");
    world.run("report --output -").passes().shows("</html>");
    let hostile = r#"'"><script>alert(1)</script>'"#;
    let mut holder = world.holder("a", "--resource scarce --resource api=4");
    world
        .run(&format!("run --label {hostile} --timeout 100ms --resource scarce --resource {hostile} -- true"))
        .exits(4);
    world.release("a");
    holder.finish();

    assert_eq!(world.json("report"), json!({ "file": "marshal-report.html", "runs": 2 }));
    let page = world.read("marshal-report.html");
    for wanted in ["&lt;script&gt;alert(1)", "scarce", "prefers-color-scheme: dark", "10 per 1d"] {
        assert!(page.contains(wanted), "{wanted}");
    }
    for unwanted in ["<script", "src=", "href=", "url(", "NaN"] {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
    world.run("report --output absent/page.html").exits(1).says("absent/page.html");
}

#[test]
fn a_report_shows_no_argument_of_a_command_even_from_older_history() {
    let world = World::with("steps.show.run = 'true'");
    world.program("npm", "true");
    for line in [
        "--resource r -- true --token=hunter1 'Authorization: Bearer hunter2' https://me:hunter3@host",
        "--resource r -- env API_KEY=hunter4 true",
        "--resource r -- npm publish hunter5",
        "--resource r --label 'my label' -- true hunter6",
        "show -- hunter7",
    ] {
        world.run(&format!("run {line}")).passes();
    }
    let report = || world.run("report --output -").passes().never_mentions("hunter");
    report()
        .shows("<td>true<")
        .shows("<td>env<")
        .shows("<td>npm publish<")
        .shows("<td>my label<")
        .shows("<td>show<");
    world.rewrite_history(|run| _ = run.as_object_mut().unwrap().remove("is_label_chosen"));
    report().shows("<td>npm publish<").shows("<td>show<");
}

#[test]
fn history_and_the_report_lead_with_the_steps_skipped_and_the_runs_shared() {
    let world = World::with_test_step();
    let config = "steps.copy = { run = 'cp code copy.local', sources = ['code'], outputs = ['copy.local'] }";
    world.write("marshal.toml", format!("{}\n{config}", world.read("marshal.toml")));
    world.run("run copy").passes();
    assert!(world.run("history").stdout.starts_with("No crate was reused"));
    for _ in 0..3 {
        world.run("run copy").passes().says("Up to date");
    }
    let mut callers = [(); 2].map(|()| world.start("run --share test"));
    callers.iter().for_each(|caller| caller.until_it_says("testing one"));
    world.release("one");
    callers.iter_mut().for_each(|caller| _ = caller.finish().passes());

    // A caller that is cut off and asks again has shared the run with nobody.
    world.write("code", "two");
    let mut cut_off = world.start("run --share test");
    world.began("two");
    cut_off.signal_group(nix::sys::signal::Signal::SIGKILL);
    cut_off.finish();
    let mut retry = world.start("run --share test");
    retry.until_it_says("which does the same");
    world.release("two");
    retry.finish().passes();

    let saved = |flags: &str| {
        let saved = &world.json(&format!("history {flags}"))["saved"];
        ["reused_crates", "saved_cpu_ms", "skipped_steps", "shared_runs"]
            .map(|name| saved[name].as_u64().unwrap())
    };
    assert_eq!(
        [saved(""), saved("--resource r"), saved("--since 1ms")],
        [[0, 0, 3, 1], [0, 0, 0, 1], [0; 4]]
    );
    let text = world.run("history").shows("only counted").stdout;
    assert!(
        text.starts_with("0 crates reused, 0.0s of CPU time saved, 3 steps skipped, 1 run shared\n"),
        "{text}"
    );
    let page = world.run("report --output -").stdout;
    assert!(page.find("<b>3</b> steps skipped").unwrap() < page.find("Timeline").unwrap());
    world.run("clean").passes();
    assert_eq!(saved(""), [0; 4]);
}

#[test]
fn the_timeline_draws_a_wait_for_compilers_as_waiting_and_names_the_worktree() {
    let world = World::new();
    world.worktrees(&["../fix-login"]);
    world
        .marshal("run --resource build --label make -- true")
        .current_dir(world.path("../fix-login"))
        .finish()
        .passes();
    let held_back = json!({ "ran_ms": 60_000, "paced_ms": 240_000, "waited_ms": 240_000, "waited_for_ms": { "build": 240_000 } });
    world.rewrite_history(|run| run.as_object_mut().unwrap().extend(held_back.as_object().unwrap().clone()));
    // An older line does not say when it waited.
    let report = || world.run("report --output -").passes().never_mentions("class=waits>");
    report().shows(r#"<i class=wait style="left:0.000%;width:80.000%"></i><span>fix-login: make</span>"#);
    world.rewrite_history(|run| {
        run["stalls"] = json!([{ "after_ms": 30_000, "length_ms": 240_000, "cause": "held-back" }])
    });
    report().shows(r#"<i class=wait style="left:10.000%;width:80.000%"></i>"#);
}
