//! A downloaded package's slow build script is reused when nothing that it used has changed. Others always run.

use nix::sys::signal::Signal;

use crate::support::*;

/// Makes a script slow enough to be stored.
const SLOW: &str = "std::thread::sleep(std::time::Duration::from_secs(2));";
const RUN_OF_SCRIPT: &str = "user (run of its build script)";

const SOURCE: &str = r#"pub fn text() -> &'static str { include_str!(concat!(env!("OUT_DIR"), "/text")) }"#;
const IN_CHECKOUT: &str = "cd $OUT_DIR/../../../../..;";

/// Returns a build script whose statements work out `text`, which the program prints.
fn script(statements: &str) -> String {
    format!(
        r#"fn main() {{
            let out = std::env::var("OUT_DIR").unwrap();
            let run = |line: &str| {{
                let output = std::process::Command::new("sh").args(["-ec", line]).output().unwrap();
                assert!(output.status.success(), "{{output:?}}");
                String::from_utf8(output.stdout).unwrap()
            }};
            let text: String = {{ {statements} }};
            std::fs::write(out + "/text", text).unwrap();
            println!("cargo::rerun-if-changed=build.rs");
        }}"#
    )
}

/// Makes worktrees in which the script belongs to a member of the workspace.
fn with_own_script(names: &str, statements: &str) -> Siblings {
    Siblings::prepared(names, |world| {
        world.add_member("user", "", &[("build.rs", &script(statements)), ("src/lib.rs", SOURCE)]);
    })
}

/// Makes worktrees in which the script belongs to a downloaded package, which has these `files` too.
fn with_script(names: &str, statements: &str, files: &[(&str, &str)]) -> Siblings {
    Siblings::prepared(names, |world| {
        let script = script(statements);
        let usual = [("build.rs", script.as_str()), ("src/lib.rs", SOURCE)];
        world.publish("user", &[], &[&usual, files].concat());
        world.depend_on("user", "'1'");
    })
}

fn explain(world: &Siblings, worktree: &str) -> Done {
    world.passes_in(worktree, "marshal cache explain")
}

#[test]
fn a_projects_own_script_runs_in_each_worktree_and_may_record_the_commit() {
    let world = with_own_script("a b c", r#"run("touch ran.local; git rev-parse HEAD")"#);
    world.app("a");
    world.app("b");
    assert!(world.has("../b/user/ran.local"));
    world.assert_all_reused("b");
    world.write("../c/more", "");
    world.commit("c");
    world.app("c").shows(&world.passes_in("c", "git rev-parse HEAD").stdout);
}

#[test]
fn a_projects_own_slow_script_may_use_the_name_of_its_worktree() {
    let world = with_own_script("left right", &format!(r#"{SLOW} run("cd ..; basename $PWD | rev")"#));
    world.app("left").shows("tfel");
    world.app("right").shows("thgir");
}

#[test]
fn a_quick_script_runs_in_each_worktree() {
    let world = with_script("a b", r#"run("echo ran >> $HOME/runs")"#, &[]);
    world.app("a");
    world.app("b");
    assert_eq!(world.read("../home/runs"), "ran\nran\n");
    world.assert_all_reused("b");
}

#[test]
fn a_variable_of_the_terminal_counts_only_for_a_slow_script_that_reads_it() {
    let statements = format!(r#"{SLOW} std::env::var("NUM_JOBS").unwrap(); std::env::var("TERM").unwrap()"#);
    let world = with_script("a b c", &statements, &[]);
    world.passes_in("a", "TERM=one marshal run app");
    world.passes_in("b", "TERM=one COLUMNS=3 marshal run app -- -j1");
    explain(&world, "b").never_mentions(RUN_OF_SCRIPT);
    world.passes_in("c", "TERM=two marshal run app").shows("two");
}

#[test]
fn a_slow_script_is_reused_until_a_variable_a_file_or_a_program_that_it_used_changes() {
    let statements = format!(r#"{SLOW} run("{IN_CHECKOUT} echo $FROM_CONFIG; cat undeclared; generator")"#);
    let world = with_script("a b c d e f", &statements, &[]);
    "abcef".chars().for_each(|worktree| world.write(format!("../{worktree}/undeclared"), "file-1"));
    world.program("generator", "echo program-1");
    world.app("a");
    world.app("b").shows("file-1program-1");
    explain(&world, "b").never_mentions(RUN_OF_SCRIPT);

    world.write("../c/.cargo/config.toml", "env.FROM_CONFIG = 'configured'");
    world.app("c").shows("configured");
    world.write("../d/undeclared", "file-2");
    world.app("d").shows("file-2");
    explain(&world, "d").shows(&format!("{RUN_OF_SCRIPT}  the file `undeclared` differs"));
    world.program("generator", "echo program-2");
    world.app("e").shows("program-2");

    // The script's program is the stored one, and runs with no marshal to hand itself over to.
    world.passes_in("f", "marshal run app && rm target/debug/build/user-*/output");
    world
        .passes_in("f", "MARSHAL_SCRIPT_RUNNER=/no/marshal cargo run")
        .shows("program-2")
        .says("Compiling user");
}

#[test]
fn compiled_c_is_reused_until_a_header_changes() {
    let statements = format!(
        r#"{SLOW} run("cc -I $HOME/headers -c number.c -o $OUT_DIR/number.o; cd $OUT_DIR; ar crsD libnumber.a number.o");
        println!("cargo::rustc-link-search=native={{out}}\ncargo::rustc-link-lib=static=number");
        String::new()"#
    );
    let files = [
        ("number.c", "#include <value.h>\nint number(void) { return VALUE; }"),
        ("src/lib.rs", "unsafe extern \"C\" { safe fn number() -> i32; } pub fn text() -> i32 { number() }"),
    ];
    let world = with_script("a b c", &statements, &files);
    world.write("../home/headers/value.h", "#define VALUE 1");
    world.app("a");
    world.sh("git worktree remove --force ../a").finish().passes();
    world.app("b").shows(") 1");
    explain(&world, "b").never_mentions("user");
    world.passes_in("b", "cargo build").never_mentions("Compiling");
    world.write("../home/headers/value.h", "#define VALUE 2");
    world.app("c").shows(") 2");
}

#[test]
fn a_slow_script_with_an_effect_outside_its_folder_or_a_result_of_its_own_runs_again() {
    let cases = [
        (r#"run("echo made > $HOME/outside")"#, "home/outside`"),
        (r#"run("echo made > $OUT_DIR/../../../beside")"#, "building it writes `target/debug/beside`"),
        (r#"run("date +%N")"#, "can read the time"),
        (r#"format!("{:?}", std::time::SystemTime::now())"#, "can read the time"),
        (r#"run("echo __TIME__ | cc -E -P -")"#, "can read the time"),
        (r#"run("echo __DATE__ | cc -E -P -")"#, "can read the time"),
        (r#"run("echo $OUT_DIR")"#, "it embeds its worktree's path"),
    ];
    std::thread::scope(|scope| {
        for (expression, reason) in cases {
            scope.spawn(move || {
                let world = with_script("a b", &format!("{SLOW} {expression}"), &[]);
                world.app("a");
                world.app("b");
                explain(&world, "b").shows(RUN_OF_SCRIPT).shows(reason);
            });
        }
    });
}

#[test]
fn a_script_that_fails_fails_as_it_would_and_sees_nothing_of_its_hook() {
    let statements = r#"println!("said"); eprintln!("{:?} {:?}", std::env::args().count(), std::env::var("MARSHAL_SCRIPT_RUNNER"));
        std::process::exit(7)"#;
    let world = with_script("a", statements, &[]);
    let failure = world.sh_in("a", "marshal run app").finish().exits(101);
    failure.says("exit status: 7").says("said").says("1 Err(NotPresent)");
}

#[test]
fn a_server_that_a_script_leaves_behind_goes_on_working_and_holds_up_nothing() {
    let world = with_script(
        "a",
        &format!(r#"{SLOW} run("(hold server; cp build.rs $HOME/copied) >/dev/null 2>&1 &")"#),
        &[],
    );
    world.app("a");
    explain(&world, "a").shows("could not watch");
    world.release("server");
    until("the server has used a file", || world.has("../home/copied"));
}

#[test]
fn a_watched_script_can_be_suspended_and_interrupted() {
    let world = with_script("a", r#"run("hold script")"#, &[]);
    let mut run = world.sh_in("a", "exec marshal run app").start();
    let script = world.began("script");
    signal(script, Signal::SIGSTOP);
    until("the script has stopped", || matches!(state(script), Some(b't' | b'T')));
    signal(script, Signal::SIGCONT);
    run.signal_group(Signal::SIGINT);
    run.finish();
    until("the script has ended", || !is_alive(script));
}

#[test]
fn a_files_permission_to_run_counts() {
    let statements = format!(r#"{SLOW} run("if [ -x $HOME/hook ]; then echo runs; else echo plain; fi")"#);
    let world = with_script("a b", &statements, &[]);
    world.write("../home/hook", "");
    world.app("a").shows("plain");
    world.passes_in("b", "chmod +x $HOME/hook && marshal run app").shows("runs");
}

#[test]
fn a_script_that_needs_to_trace_a_process_itself_is_run_unwatched() {
    let statements =
        r#"run("cc tracing.c -o $OUT_DIR/tracing; $OUT_DIR/tracing && echo allowed || echo denied")"#;
    let source = "#include <sys/ptrace.h>\nint main(void) { return ptrace(PTRACE_TRACEME, 0, 0, 0); }";
    let world = with_script("a", statements, &[("tracing.c", source)]);
    world.compare_with_cold_build("a", "", "");
}

#[test]
fn a_program_that_is_named_like_a_build_script_keeps_its_arguments() {
    let world = World::with("warm-start = true");
    world.package("", r#"fn main() { print!("{:?}", std::env::args().nth(1)) }"#);
    world.write("Cargo.toml", "[package]\nname = 'build-script-helper'\nedition = '2024'");
    world.run("run --resource build -- cargo run -- word").passes().shows("word");
    world.sh("! grep -q MARSHAL_SCRIPT_RUNNER target/debug/build-script-helper").finish().passes();
}
