//! Input past a documented limit is refused, without much memory or CPU time.

use marshal::queue::{Error, Need, Queue, Request};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;

use crate::support::*;

/// Runs marshal with 512 MiB of heap and 5 s of CPU time, so that runaway work fails the test.
///
/// The cap is on the data segment and not on the address space, which also holds the binary itself.
/// The hungriest case, the huge answer of `pick`, needs about 150 MiB, and would need gigabytes without its limit.
#[track_caller]
fn run_capped(world: &World, line: &str) -> Done {
    // macOS cannot limit a process's memory.
    let memory = if cfg!(target_os = "linux") { "ulimit -d 524288 &&" } else { "" };
    world.sh(&format!("{memory} ulimit -t 5 && exec marshal {line}")).finish()
}

#[test]
fn a_file_may_be_1_mib() {
    let padded = |length: usize| format!("#{}\n", "x".repeat(length - 2));
    run_capped(&World::with(&padded(1 << 20)), "check").passes();
    run_capped(&World::with(&padded((1 << 20) + 1)), "check").exits(1).says("limit of 1 MiB");
    run_capped(&World::new(), "check --config /dev/zero").exits(1).says("limit of 1 MiB");
}

#[test]
fn deep_nesting_is_an_error_and_no_overflow() {
    run_capped(&World::with(&format!("cpus = {}", "[".repeat(100_000))), "check")
        .exits(1)
        .says("marshal.toml:1:");
}

#[test]
fn a_file_may_have_1000_steps_in_one_chain() {
    let chain = |count| {
        let link = |index: usize| format!("steps.s{index}.after = ['s{}']\n", index - 1);
        World::with(&format!(
            "steps.s0.run = 'echo first'\n{}",
            (1..count).rev().map(link).collect::<String>()
        ))
    };
    run_capped(&chain(1000), "run s999").passes().prints("first\n");
    run_capped(&chain(1001), "run s1").exits(1).says("at most 1000 steps");
}

#[test]
fn a_step_may_have_64_needs() {
    let needing = |count| {
        let names: Vec<String> = (0..count).map(|index| format!("r{index}")).collect();
        let resources: String = names.iter().map(|name| format!("resources.{name}.capacity = 1\n")).collect();
        World::with(&format!("{resources}steps.a = {{ run = 'true', needs = {names:?} }}"))
    };
    run_capped(&needing(64), "run a").passes();
    run_capped(&needing(65), "run a").exits(1).says("at most 64 needs");
    let flags: String = (0..65).map(|index| format!("--resource r{index} ")).collect();
    run_capped(&World::new(), &format!("run {flags} -- true")).exits(1).says("at most 64 needs");
}

#[test]
fn a_run_has_64_steps_in_the_queue_and_the_others_follow() {
    let names: Vec<String> = (0..200).map(|index| format!("s{index}")).collect();
    let step = |name| format!("steps.{name} = {{ run = 'echo done', needs = ['r'] }}\n");
    let steps: String = names.iter().map(step).collect();
    let world = World::with(&format!("resources.r.capacity = 1\n{steps}steps.all.after = {names:?}"));
    let _holder = world.holder("a", "--resource r");
    let start_and_queue = || {
        let run = world.sh("ulimit -n 4096 && exec marshal run all").start();
        world.until_waiting("r", 64);
        run
    };

    let mut ended = start_and_queue();
    ended.signal(Signal::SIGTERM);
    ended.finish().dies_by(Signal::SIGTERM);
    let runs = world.json("history --limit 1000")["runs"].take();
    assert_eq!(runs.as_array().unwrap().iter().filter(|run| run["granted"] == false).count(), 64);

    let mut admitted = start_and_queue();
    world.release("a");
    assert_eq!(admitted.finish().passes().stdout.lines().count(), 200);
}

#[test]
fn the_queue_holds_4096_tickets() {
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard_limit.min(10_000), hard_limit).unwrap();
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let _waiter = world.waiter("b", "--resource r");

    // The queue is filled with copies of a real ticket, each with its own id and lock.
    let ticket = world.files("../state/tickets").remove(0);
    let name_after_id = &ticket.file_name().unwrap().to_str().unwrap()[12..];
    let copy = |index: usize| {
        let draft = world.path("draft");
        std::fs::copy(&ticket, &draft).unwrap();
        let file = std::fs::File::open(&draft).unwrap();
        file.lock().unwrap();
        std::fs::rename(draft, ticket.with_file_name(format!("{index:012x}{name_after_id}"))).unwrap();
        file
    };
    let mut locks: Vec<_> = (2..4096).map(copy).collect();

    run_capped(&world, "run --resource other -- true").exits(1).says("the queue is full");
    let queue = Queue::at(world.path("../state")).unwrap();
    assert!(matches!(queue.acquire(&Request::new("one more").need(Need::new("other"))), Err(Error::Full)));
    locks.pop().unwrap().unlock().unwrap();
    run_capped(&world, "run --resource other -- true").passes();
}

#[test]
fn the_input_of_pick_may_be_16_mib() {
    run_capped(&World::new(), "pick < /dev/zero").exits(1).says("limit of 16 MiB");
}

#[test]
fn an_answer_of_pick_that_would_be_huge_is_refused() {
    let world = World::new();
    let holders: Vec<Value> = (0..5000)
        .map(|id| json!({ "holder": { "id": format!("h{id}"), "what": "work", "since": "0" }, "units": 1 }))
        .collect();
    let jobs: Vec<Value> = (0..10_000)
        .map(|id| json!({ "id": format!("j{id}"), "needs": [{ "resource": "r", "units": 1 }] }))
        .collect();
    let input = json!({ "now": 0, "jobs": jobs, "capacity": { "counting": { "r": { "limit": 5000, "holders": holders } } } });
    world.write("input", input.to_string());
    run_capped(&world, "pick < input").exits(1).says("limit of 64 MiB").prints("");
}

#[test]
fn dotenv_files_keep_to_the_limits_of_a_value_in_linear_time() {
    let world = World::with("dotenv = '.env'\nsteps.s.run = 'true'");
    let doubled = |times| format!("A=x\n{}", "A=${A}${A}\n".repeat(times));
    let copies: String = (0..50_000).map(|index| format!("B{index}=$A\n")).collect();
    for (text, limit) in [
        (doubled(40), "128 KiB"),
        (doubled(17) + &copies, "16 MiB"),
        (format!("A={}", "${B:-".repeat(100_000)), "16 deep"),
    ] {
        world.write(".env", text);
        run_capped(&world, "run s").exits(1).says(limit);
    }

    let names: Vec<String> = (0..1000).map(|index| format!("env/{index}")).collect();
    for (index, name) in names.iter().enumerate() {
        world.write(name, format!("V{index}=$HOME\n{}", "LAST=${V0}\n".repeat(50)));
    }
    world.write("marshal.toml", format!("dotenv = {names:?}\nsteps.s.shell = 'test $V999 = $LAST'"));
    run_capped(&world, "run s").passes();
}

#[test]
fn a_folder_that_many_links_lead_to_is_walked_once() {
    let world = World::with("steps.s = { run = 'true', sources = ['**/*.ts', '**/named/*.js'] }");
    for level in 0..=26 {
        world.write(format!("level{level}/index.ts"), "");
    }
    for level in 0..26 {
        for name in ["left", "right"] {
            let link = world.path(format!("level{level}/{name}"));
            std::os::unix::fs::symlink(format!("../level{}", level + 1), link).unwrap();
        }
    }
    world.sh("touch level26/a.js && ln -s ../level26 level3/named").finish().passes();
    run_capped(&world, "run s").passes().says("Passed s");
    for change in ["echo 1 > level26/index.ts", "echo 1 > level26/a.js", "ln -sfn ../level9 level1/left"] {
        run_capped(&world, "run s").passes().says("Up to date s");
        world.sh(change).finish().passes();
        run_capped(&world, "run s").passes().says("Passed s");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn hundreds_of_steps_are_checked_in_2_gb_of_address_space() {
    let names: Vec<String> = (0..500).map(|index| format!("s{index}")).collect();
    let steps: String =
        names.iter().map(|name| format!("steps.{name} = {{ run = 'true', sources = 'src' }}\n")).collect();
    let world = World::with(&format!("{steps}steps.all.after = {names:?}"));
    for index in 0..100 {
        world.write(format!("src/{index}"), "");
    }
    // The allocator reserves space for more threads on a machine with more CPUs, so this acts as a large one.
    let run =
        || world.sh("ulimit -v 2000000 && exec marshal run all").env("MALLOC_ARENA_MAX", "256").finish();
    run().passes().never_mentions("warning");
    assert_eq!(run().passes().stderr.matches("Up to date").count(), 500);
}

#[test]
fn thousands_of_scripts_are_checked_in_one_reading() {
    let world = World::new();
    let scripts: serde_json::Map<_, _> =
        (0..3000).map(|index| (format!("s{index}"), json!("true"))).collect();
    world.write("package.json", json!({ "scripts": scripts }).to_string());
    run_capped(&world, "check").passes();
}

/// Runs marshal, and returns its output with its peak resident memory in KiB.
#[cfg(target_os = "linux")]
fn with_peak_memory(world: &World, line: &str) -> (Done, u64) {
    let done = world.sh(&format!("exec time --format %M --output peak marshal {line}")).finish().passes();
    (done, world.read("peak").trim().parse().unwrap())
}

#[cfg(target_os = "linux")]
#[test]
fn a_long_history_is_read_in_little_memory() {
    let world = World::new();
    world.admits("--resource r");
    let day = world.files("../state/history").remove(0);
    let id = world.json("history")["runs"][0]["id"].as_str().unwrap().to_owned();
    let lines_of_one_run = world.read(&day);

    let peaks_with = |runs: u64| {
        let renumbered = |index| lines_of_one_run.replace(&id, &format!("{index:012x}"));
        world.write(&day, (0..runs).map(renumbered).collect::<String>());
        let (history, history_peak) = with_peak_memory(&world, "history --limit 1 --json");
        assert_eq!(history.json()["steps"][0]["runs"], runs);
        let (report, report_peak) = with_peak_memory(&world, "report --output -");
        report.shows("</html>");
        [history_peak, report_peak]
    };
    // A report draws the newest 5,000 runs, so the short history must fill it too.
    let (short, long) = (10_000, 50_000);
    let (short_peaks, long_peaks) = (peaks_with(short), peaks_with(long));

    // Marshal needs under 10 bytes for each further run. Keeping the runs would take over 500 bytes each.
    for (short_peak, long_peak) in short_peaks.into_iter().zip(long_peaks) {
        let bytes_per_run = long_peak.saturating_sub(short_peak) * 1024 / (long - short);
        assert!(bytes_per_run < 100, "the peaks grew from {short_peaks:?} to {long_peaks:?} KiB");
    }
}
