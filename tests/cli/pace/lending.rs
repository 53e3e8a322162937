//! Marshal lends CPUs to real cargo and make through a jobserver.

use nix::sys::signal::Signal;

use crate::support::*;

const TASKS: usize = 10;

/// Creates a project in which `run make -- NAME=x` has ten tasks, each of which holds a CPU until it is released.
fn make_project(cpus: u32) -> World {
    let world = World::with(&format!("cpus = {cpus}\nsteps.make = {{ run = 'make -s', jobserver = true }}"));
    let tasks: String = (0..TASKS).map(|index| format!(" t{index}")).collect();
    world.write("Makefile", format!("all:{tasks}\n{tasks}:\n\t@hold $(NAME)-$@\n").replace("\n t0", "\nt0"));
    world
}

fn tasks_begun(world: &World, name: &str) -> usize {
    world.order().split(' ').filter(|task| task.starts_with(name)).count()
}

fn release_all(world: &World, name: &str) {
    for index in 0..TASKS {
        world.release(&format!("{name}-t{index}"));
    }
}

fn lent(world: &World) -> Value {
    each(&world.json("status")["cpus"]["loans"], "lent")
}

#[test]
fn a_lone_make_gets_every_cpu_and_a_second_gets_them_when_it_ends() {
    let world = make_project(8);
    let mut first = world.start("run make -- NAME=a");
    until("eight tasks run", || tasks_begun(&world, "a") == 8);
    let _second = world.start("run make -- NAME=b");
    world.began("b-t0");
    assert_eq!(lent(&world), json!([7, 0]));
    assert_eq!((tasks_begun(&world, "a"), tasks_begun(&world, "b")), (8, 1));

    release_all(&world, "a");
    first.finish().passes();
    until("the second has them all", || tasks_begun(&world, "b") == 8);
    assert_eq!(lent(&world), json!([7]));
}

#[test]
fn cpus_that_lie_unused_go_to_a_step_that_can_use_them() {
    let world = make_project(4);
    let _idle = world.start("run make -- NAME=a t0");
    world.began("a-t0");
    let _busy = world.start("run make -- NAME=b");
    until("the second has all but one", || tasks_begun(&world, "b") == 3);
    assert_eq!(lent(&world), json!([0, 2]));
}

#[test]
fn a_borrower_that_is_interrupted_or_killed_loses_no_cpu() {
    let world = make_project(4);
    for (name, sent) in [("a", Signal::SIGINT), ("b", Signal::SIGKILL), ("c", Signal::SIGKILL)] {
        let mut run = world.start(&format!("run make -- NAME={name}"));
        until("it has every CPU", || tasks_begun(&world, name) == 4);
        run.signal_group(sent);
        run.finish().dies_by(sent);
    }
}

#[test]
fn cargo_runs_as_many_jobs_as_there_are_cpus() {
    for cpus in [1, 8] {
        let world = World::with(&format!("cpus = {cpus}\nsteps.check.cargo = 'check'"));
        world.workspace(".", TASKS);
        world.program(
            "wrapper",
            r#"case "$CARGO_PKG_NAME" in c?) hold a-t${CARGO_PKG_NAME#c};; esac; exec "$@""#,
        );
        let mut run = world.marshal("run check").env("RUSTC_WRAPPER", "wrapper").start();
        until("it uses every CPU", || tasks_begun(&world, "a") == cpus);
        assert_eq!(lent(&world), json!([cpus - 1]));
        assert_eq!(tasks_begun(&world, "a"), cpus);
        release_all(&world, "a");
        run.finish().passes().never_mentions("jobserver");
    }
}

#[test]
fn a_step_that_was_given_a_job_count_or_a_jobserver_borrows_nothing() {
    let world = World::with(
        "[steps]\nbuild.cargo = 'build'\nstart.cargo = 'run'\nopted-out = { cargo = 'build', jobserver = false }\n\
         narrow.cargo = 'narrow'\nwide.cargo = 'wide'\nnextest.cargo = 'nextest run'",
    );
    world.program("cargo", "marshal status --json");
    world.write("Makefile", "all:\n\t+@marshal run build\n");
    let loans =
        |line: &str| world.sh(line).finish().passes().json()["cpus"]["loans"].as_array().unwrap().len();

    world.write("Plain.mk", "all:\n\t@marshal run build\n");
    world.write("jobs.toml", "build.jobs = 3");
    world.write("includes.toml", "include = ['jobs.toml']");
    world.write(
        ".cargo/config.toml",
        "alias = { narrow = 'slim --release', slim = ['build', '-j1'], wide = 'build' }",
    );

    // Without a `+` in the recipe, make passes on the numbers of descriptors that it has closed.
    for line in
        ["marshal run build", "marshal run wide", "marshal run build -- -pjson", "make -j2 -f Plain.mk"]
    {
        assert_eq!(loans(line), 1, "{line}");
    }
    for line in [
        "marshal run build -- -rj1",
        "marshal run build -- --config build.jobs=3",
        "marshal run build -- --config jobs.toml",
        "marshal run build -- --config includes.toml",
        "marshal run narrow",
        "marshal run nextest -- --build-jobs 3",
        "marshal run build -- -j3",
        "marshal run build -- --jobs 3",
        "CARGO_BUILD_JOBS=3 marshal run build",
        "make -j2",
        "marshal run start",
        "marshal run opted-out",
    ] {
        assert_eq!(loans(line), 0, "{line}");
    }
    for config in
        ["build.jobs = 3", "\u{feff}[build]\r\njobs = 3\r\n", "include = [{ path = '../jobs.toml' }]"]
    {
        world.write(".cargo/config.toml", config);
        assert_eq!(loans("marshal run build"), 0, "{config}");
    }
}

#[test]
fn the_cpus_of_a_suspended_step_go_to_others() {
    let world = make_project(4);
    let first = world.start("run make -- NAME=a");
    until("it has every CPU", || tasks_begun(&world, "a") == 4);
    let lock = std::fs::File::open(world.path("../state/cpus/lock")).unwrap();
    lock.lock().unwrap();
    world.suspend(&first);
    lock.unlock().unwrap();
    let _second = world.start("run make -- NAME=b");
    until("the second has every CPU", || tasks_begun(&world, "b") == 4);
}

#[test]
fn a_lock_on_lending_that_never_comes_free_narrows_no_build() {
    let world = make_project(4);
    world.write("../state/cpus/lock", "");
    let lock = std::fs::File::open(world.path("../state/cpus/lock")).unwrap();
    lock.lock().unwrap();
    let _run = world.start("run make -- NAME=a");
    until("it has every CPU", || tasks_begun(&world, "a") == 4);
    assert_eq!(lent(&world), json!([3]));
}
