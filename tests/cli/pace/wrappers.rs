//! Marshal's compiler wrapper changes nothing that cargo or its tools can see.

use crate::support::*;

const LOGGING: &str =
    r#"[ -z "$CARGO_CRATE_NAME" ] || echo "${0##*/} $CARGO_CRATE_NAME" >> "$PROJECT/wrapped"; exec "$@""#;
const ONE_LANE: &str = "cpus = 1\nresources.build.capacity = 'auto'";

fn app() -> World {
    let world = World::with(ONE_LANE);
    world.package(".", "fn main() {}\n#[test]\nfn passes() {}");
    world
}

/// Runs `line` with a need of `build`, after the shell text `before`, and checks that one of its compilers was paced.
#[track_caller]
fn run_paced(world: &World, before: &str, line: &str) -> Done {
    world.run("clean").passes();
    let done = world.sh(&format!("{before} marshal run --resource build -- {line}")).finish().passes();
    let day = world.files("../state/history").remove(0);
    assert!(world.read(day).contains("\"compiled\""), "{before} {line}: {done:#?}");
    done
}

#[test]
fn switching_between_plain_cargo_and_marshal_recompiles_nothing() {
    let world = app();
    world.write("build.rs", r#"fn main() { println!("cargo::rerun-if-env-changed=RUSTC_WRAPPER"); }"#);
    world.sh("cargo build").finish().passes().says("Compiling app");
    world.run("run --resource build -- cargo build").passes().never_mentions("Compiling");

    world.write("src/main.rs", "fn main() { println!(); }");
    run_paced(&world, "", "cargo build").says("Compiling app");
    world.sh("cargo build").finish().passes().never_mentions("Compiling");
}

#[test]
fn the_users_own_wrapper_is_called_wherever_it_is_named() {
    let world = app();
    for name in ["one", "two"] {
        world.program(name, LOGGING);
    }
    world.package("inner", "fn main() {}");
    world.write("inner/.cargo/config.toml", "\u{feff}[build]\r\nrustc-wrapper = '../../bin/two'\r\n");
    for (config, before, line, wrapped) in [
        ("", "RUSTC_WRAPPER=one", "cargo check", "one app\n"),
        ("", "RUSTC_WRAPPER=../bin/one", "cargo check", "one app\n"),
        ("", "CARGO_BUILD_RUSTC_WRAPPER=one", "cargo check", "one app\n"),
        ("", "RUSTC_WORKSPACE_WRAPPER=one", "cargo check", "one app\n"),
        ("build.rustc-wrapper = 'one'", "", "cargo check", "one app\n"),
        ("build.rustc-wrapper = 'one'\n[alias]\nbuild.web = 'check'", "", "cargo check", "one app\n"),
        ("build.rustc-wrapper = 'one'\nalias.odd = 1", "", "cargo check", "one app\n"),
        ("build.rustc-wrapper = 'one'", "RUSTC_WRAPPER=two", "cargo check", "two app\n"),
        ("build.rustc-wrapper = 'one'", "RUSTC_WRAPPER=", "cargo check", ""),
        (
            "build.rustc-wrapper = 'one'",
            "",
            r#"cargo check --config 'build.rustc-wrapper="two"'"#,
            "two app\n",
        ),
        ("build.rustc-wrapper = 'one'", "", "sh -c 'cd inner && cargo check'", "two app\n"),
        ("build.rustc-wrapper = 'one'", "", "cargo install --debug --path inner", "two app\n"),
        ("", "RUSTC_WRAPPER=one", "marshal run --resource build -- cargo check", "one app\n"),
    ] {
        world.sh("rm -rf target inner/target wrapped").finish().passes();
        world.write(".cargo/config.toml", config);
        run_paced(&world, before, line);
        assert_eq!(world.read("wrapped"), wrapped, "{config} {before} {line}");
    }
}

#[test]
fn a_config_that_marshal_cannot_read_leaves_the_build_as_it_is() {
    let world = app();
    world.program("cargo", "echo \"[$CARGO_BUILD_RUSTC_WRAPPER$CARGO_MAKEFLAGS]\"");
    world.write("marshal.toml", format!("{ONE_LANE}\nsteps.s = {{ cargo = 'build', needs = 'build' }}"));
    world.run("run s").passes().shows("cargo-marshal").shows("jobserver");
    for config in ["a later syntax", "build.rustc-wrapper = ['a', 'later', 'type']", "include = 'other.toml'"]
    {
        world.write(".cargo/config.toml", config);
        world.run("run s").passes().prints("[]\n");
    }
}

#[test]
fn a_tool_that_drops_marshals_variables_still_builds_with_the_users_wrapper() {
    let world = app();
    world.program("one", LOGGING);
    let line = "run --resource build -- env -u MARSHAL_TICKETS -u MARSHAL_DIR cargo check";
    world.marshal(line).env("RUSTC_WRAPPER", "one").finish().passes();
    assert_eq!(world.read("wrapped"), "one app\n");
    assert!(!world.has("../home/.local/state"));
}

#[test]
fn cargo_sees_how_the_compiler_ended() {
    let world = app();
    for (end, message) in [("exit 7", "exit status: 7"), ("kill -ALRM $$", "SIGALRM")] {
        world.program("failing", &format!(r#"[ -z "$CARGO_CRATE_NAME" ] || {end}; exec "$@""#));
        let mut check = world.marshal("run --resource build -- cargo check");
        check.env("RUSTC_WRAPPER", "failing").finish().exits(101).says(message).never_mentions("memory");
    }
    let mut check = world.marshal("run --resource build -- cargo check");
    check.env("RUSTC_WRAPPER", "absent").finish().exits(101).says("`absent`");
}

#[test]
fn real_sccache_shares_its_cache_with_plain_cargo_and_its_server_holds_no_lane() {
    let world = World::with(ONE_LANE);
    world.workspace(".", 2);
    // The `cc` crate uses the wrapper for C too if it has this name.
    let build_script = r#"fn main() {
        let wrapper = std::path::PathBuf::from(std::env::var_os("RUSTC_WRAPPER").unwrap());
        assert!(wrapper.ends_with("sccache"));
        assert!(std::process::Command::new(wrapper).args(["cc", "--version"]).status().unwrap().success());
    }"#;
    world.write("c0/build.rs", build_script);
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let set_up = format!("export SCCACHE_SERVER_PORT={port} SCCACHE_IDLE_TIMEOUT=60 CARGO_INCREMENTAL=0;");
    world.write(".cargo/config.toml", "build.rustc-wrapper = 'sccache'");
    let hits = || {
        let stats = world.sh(&format!("{set_up} sccache --show-stats --stats-format json")).finish().passes();
        stats.json()["stats"]["cache_hits"]["counts"]["Rust"].as_u64().unwrap_or(0)
    };

    run_paced(&world, &set_up, "cargo build");
    let compilers = world.json("status")["compilers"].clone();
    let before = hits();
    world.sh(&format!("{set_up} rm -r target && cargo build")).finish().passes();
    let after = hits();
    world.sh(&format!("{set_up} sccache --stop-server")).finish().passes();
    assert_eq!((compilers, before, after), (json!({ "running": 0, "waiting": 0 }), 0, 2));
}

#[test]
fn clippy_and_nextest_work() {
    let world = app();
    world.install("cargo-nextest");
    run_paced(&world, "", "cargo nextest run").says("1 passed");
    world.write("src/main.rs", "fn main() { return; }");
    run_paced(&world, "", "cargo clippy").says("needless_return");
}

#[test]
fn a_build_script_and_a_macro_may_call_cargo_with_one_lane() {
    let world = World::with(ONE_LANE);
    world.package("inner", "fn main() {}");
    let call = |target| {
        format!(
            r#"assert!(std::process::Command::new("cargo").args(["check", "--target-dir", "{target}"])
                .current_dir(std::env::var("PROJECT").unwrap() + "/inner").status().unwrap().success());"#
        )
    };
    world.package("app", "calls::cargo!();\nfn main() {}");
    world.write("app/Cargo.toml", world.read("app/Cargo.toml") + "[dependencies]\ncalls.path = '../calls'");
    world.write("app/build.rs", format!("fn main() {{ {} }}", call("by-script")));
    world.write("calls/Cargo.toml", "[package]\nname = 'calls'\nedition = '2024'\n[lib]\nproc-macro = true");
    let function = "pub fn cargo(none: proc_macro::TokenStream) -> proc_macro::TokenStream";
    world.write("calls/src/lib.rs", format!("#[proc_macro]\n{function} {{ {} none }}", call("by-macro")));

    run_paced(&world, "cd app &&", "cargo check");
    assert!(world.has("inner/by-script") && world.has("inner/by-macro"));
}
