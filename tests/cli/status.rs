//! The text of `status`, and of the messages that a waiting run prints.

use crate::support::*;

#[test]
fn each_run_has_one_line_however_many_resources_it_needs() {
    let world = World::with(
        "[resources]\ndb.capacity = 1\ngpu.capacity = 4\napi.windows = [{ limit = 10, every = '1h' }]",
    );
    let _holder = world.holder("migrate", "--resource db --resource gpu=2 --resource api");
    world.detach("--resource gpu --resource db --label backup -- true");
    world.until_waiting("db", 1);
    world.run("close gpu").passes();
    let _closed = world.waiter("train", "--resource gpu");

    let status = world.run("status").passes().stdout;
    let holder = &world.resource("db")["holders"][0]["id"].as_str().unwrap().to_owned()[..8];
    let lines_with = |label| status.lines().filter(|line| line.contains(label)).collect::<Vec<_>>();
    assert!(matches!(lines_with("migrate")[..], [line] if line.starts_with(holder)), "{status}");
    assert!(
        matches!(lines_with("backup")[..], [line] if line.contains("project   waiting for ")),
        "{status}"
    );
    assert!(
        matches!(lines_with("train")[..], [line] if line.contains("waiting for gpu to open")),
        "{status}"
    );
    assert!(status.contains(&format!("gpu     2 of 4 in use by {holder}, ")), "{status}");
}

#[test]
fn a_waiting_message_is_broken_between_words_on_a_terminal_and_nowhere_else() {
    let world = World::new();
    let mut holder = world.marshal("run --resource database --label the-holder -- hold a");
    let _holder = holder.current_dir(world.path("../home")).start();
    world.began("a");
    let line = "marshal run --resource database --label waiter -- true";
    let piped = world.sh(line).start();
    piped.until_it_says("Waiting waiter, 1st in line: `database` is held by `the-holder` in ");

    for columns in [44, 47, 50, 66] {
        // With stdout elsewhere there are no bars, as under a shim.
        let terminal = Terminal::open(&world, columns, &format!("sh -c '{line} > /dev/null'"));
        let rows = terminal.shows("s)");
        let words: Vec<&str> = rows.iter().flat_map(|row| row.split_whitespace()).collect();
        assert!(["`database`", "`the-holder`", "(pid"].iter().all(|word| words.contains(word)), "{rows:#?}");
        assert!(rows.len() > 1 && rows[1..].iter().all(|row| row.starts_with("        ")), "{rows:#?}");
    }
}
