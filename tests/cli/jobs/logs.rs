//! `logs` prints a job's output.

use crate::support::*;

#[test]
fn following_a_queued_job_shows_everything() {
    let world = World::new();
    let _holder = world.holder("a", "--resource r");
    let id = world.detach("--resource r -- sh -c 'echo one; hold job; echo two > /dev/stderr; printf three'");
    let mut follower = world.start(&format!("logs --follow {id}"));
    world.release("a");
    follower.until_it_says("one");
    world.release("job");
    follower.finish().passes().prints("one\ntwo\nthree");
}

#[test]
fn tail_counts_lines_from_the_end() {
    let world = World::new();
    let id = world.detach("--resource r -- seq 100000");
    world.run(&format!("wait {id}")).passes();
    let tail = |lines| world.run(&format!("logs {id} --tail {lines}")).passes();
    tail(0).prints("");
    tail(2).prints("99999\n100000\n");
    assert!(tail(50_000).stdout.starts_with("50001\n"));
    assert_eq!(tail(u64::MAX).stdout.lines().count(), 100_000);
}

#[cfg(target_os = "linux")]
#[test]
fn a_gigabyte_with_no_newline_needs_no_more_memory_and_its_tail_is_not_all_of_it() {
    let world = World::with(
        "[steps]\nhuge.run = 'head -c 1000000000 /dev/zero'\nlarge.run = 'head -c 80000000 /dev/zero'\nnone.run = 'true'\nboth.after = ['large', 'none']",
    );
    // The cap of 32 MiB is on the heap, and a job's supervisor inherits it.
    let bytes = |line: &str| -> u64 {
        let done =
            world.sh(&format!("ulimit -d 32768; marshal {line} | wc -c")).finish().never_mentions("memory");
        done.stdout.trim().parse().unwrap()
    };
    assert_eq!(bytes("run --durable huge"), 1_000_000_000);
    let id = world.json("jobs")[0]["id"].as_str().unwrap().to_owned();
    assert!((1..2_000_000).contains(&bytes(&format!("logs --tail 5 {id}"))));
    assert!(bytes("run both") > 80_000_000);
}

#[test]
fn the_oldest_finished_jobs_go_once_the_logs_pass_1_gib() {
    let world = World::with("steps.talk.run = 'hold'");
    // The logs are sparse, so they take no disk.
    let finish_large_job = |name: &str| {
        let id = world.detach(&format!("talk -- {name}"));
        world.began(name);
        let log =
            std::fs::File::options().append(true).open(world.path(format!("../state/jobs/{id}/job.log")));
        log.unwrap().set_len(600 << 20).unwrap();
        let supervisor = world.job(&id)["pid"].as_i64().unwrap() as i32;
        world.release(name);
        until("its supervisor has ended", || !is_alive(supervisor));
        id
    };
    let from_earlier_release = finish_large_job("a");
    let description = format!("../state/jobs/{from_earlier_release}/job.json");
    let mut fields: serde_json::Value = serde_json::from_str(&world.read(&description)).unwrap();
    fields.as_object_mut().unwrap().remove("has_size_limit").unwrap();
    world.write(&description, fields.to_string());

    let second = finish_large_job("b");
    assert_eq!(each(&world.json("jobs"), "id"), json!([second, from_earlier_release]));
    let third = finish_large_job("c");
    assert_eq!(each(&world.json("jobs"), "id"), json!([third, from_earlier_release]));
}
