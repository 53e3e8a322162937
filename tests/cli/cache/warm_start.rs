//! What a warm start copies from another worktree. The result must behave like the worktree's own cold build.

use crate::support::*;

const ALL_CRATES: &str = "app base maker own top";
const OWN_CRATES: &str = "app own";
/// These variables select cargo's layout by unit, which is the default from version 1.100.
const BY_UNIT: &str = "RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT=true";

/// Creates the worktrees `a`, `b` and `c`, and builds only `a`, with plain cargo.
fn with_first_built() -> Siblings {
    let world = Siblings::new("a b c");
    world.passes_in("a", "cargo build");
    world
}

#[test]
fn a_new_worktree_compiles_only_its_own_crates_and_says_what_it_took() {
    let world = with_first_built();
    let done = world.compare_with_cold_build("b", "", "").compiles(OWN_CRATES).prints(Siblings::PRINTS);
    let lines: Vec<&str> = done.stderr.lines().filter(|line| line.contains("Took")).collect();
    assert!(lines.len() == 1 && lines[0].trim_start().starts_with("Took 3 compiled crates ("), "{lines:?}");
    assert!(lines[0].ends_with(&format!(") from {}", world.path("../a").display())), "{lines:?}");
    assert!(
        world.read("../b/target/CACHEDIR.TAG").starts_with("Signature: 8a477f597d28d172789f06886806bc55")
    );
    if cfg!(target_os = "macos") {
        world.passes_in("b", "xattr target").shows("com_apple_backup_excludeItem");
    }
    world.app("b").compiles("").never_mentions("Took");
    world.passes_in("b", "cargo build").compiles("");
    world.passes_in("a", "cargo build").compiles("");
}

#[test]
fn the_layout_by_unit_is_taken_from_too() {
    let world = Siblings::new("a b");
    world.passes_in("a", &format!("{BY_UNIT} cargo build"));
    assert!(world.has("../a/target/debug/build/top"));
    world.compare_with_cold_build("b", BY_UNIT, "").compiles(OWN_CRATES).says("Took 3");
}

#[test]
fn older_sources_of_its_own_are_never_taken_for_the_siblings() {
    let world = with_first_built();
    let edit = "sed -i.old 's/\"own\"/\"b\"/' own/src/lib.rs && sed -i.old 's/\"main/\"b/' src/main.rs";
    world.passes_in("b", &format!("{edit} && touch -t 200101010000 own/src/lib.rs src/main.rs"));
    world.compare_with_cold_build("b", "", "").compiles(OWN_CRATES).shows("b b macro");
}

#[test]
fn other_features_flags_and_profiles_take_only_what_they_can_use() {
    let world = with_first_built();
    world
        .compare_with_cold_build("b", "", "--features loud")
        .compiles("app base own top")
        .says("Took 1 compiled crate (")
        .shows("loud=true");
    world
        .compare_with_cold_build("c", "RUSTFLAGS='--cfg flag'", "")
        .compiles(ALL_CRATES)
        .never_mentions("Took")
        .shows("flag=true");
    world.passes_in("c", "marshal run app -- --release").compiles(ALL_CRATES).never_mentions("Took");
    world.passes_in("b", "marshal run app -- -r").compiles(OWN_CRATES).says("Took 3").says("/c");
}

#[test]
fn another_lock_file_or_none_takes_what_it_resolves_to() {
    let world = with_first_built();
    world.publish_base("1.0.1");
    world.passes_in("b", "cargo update base");
    world
        .compare_with_cold_build("b", "", "")
        .compiles("app base own top")
        .says("Took 1")
        .shows("base-1.0.1");
    world.passes_in("c", "rm Cargo.lock");
    world.sh_in("c", "marshal run app -- --locked").finish().exits(101).never_mentions("Took");
    assert!(!world.has("../c/Cargo.lock"));
    let done = world.compare_with_cold_build("c", "", "").compiles(OWN_CRATES).says("/b").shows("base-1.0.1");
    assert_eq!(done.stderr.matches("Locking").count(), 1, "{}", done.stderr);
}

#[test]
fn neither_a_patched_crate_nor_what_is_built_on_it_is_taken() {
    let world = Siblings::new("a b c");
    for name in ["a", "b"] {
        world.append(&format!("../{name}/Cargo.toml"), "[patch.crates-io]\nbase.path = 'base'\n");
        let copy =
            format!("cp -R ../sources/base-1.0.0 base && sed -i.old 's/base-/{name}-/' base/src/lib.rs");
        world.passes_in(name, &format!("{copy} && touch -t 200101010000 base/src/lib.rs"));
    }
    world.app("a").shows("top(a-1.0.0");
    world.compare_with_cold_build("b", "", "").compiles("app base own top").shows("top(b-1.0.0");
    world.compare_with_cold_build("c", "", "").compiles("app base own top").prints(Siblings::PRINTS);
}

#[test]
fn a_git_dependency_is_taken_at_the_same_commit_unless_it_is_a_patch() {
    let commit = "git add . && git -c user.name=test -c user.email=test@example.invalid commit -qm next";
    let world = Siblings::prepared("a b c", |world| {
        world.write("../outside/Cargo.toml", "[package]\nname = 'outside'\nedition = '2024'");
        world.write("../outside/src/lib.rs", "pub fn text() -> u8 { 1 }");
        for repository in ["outside", "sources/maker-1.0.0"] {
            world.passes_in(repository, &format!("git init -q && {commit}"));
        }
        let url = |folder| format!("git = 'file://{}'", world.path(folder).display());
        world.depend_on("outside", &format!("{{ {} }}", url("../outside")));
        let patch = format!(
            "[patch.crates-io]\nrenamed = {{ package = 'maker', {} }}",
            url("../sources/maker-1.0.0")
        );
        world.append("Cargo.toml", &patch);
    });
    world.app("a");
    world.compare_with_cold_build("b", "", "").compiles("app maker own").says("Took 3").shows(") 1");
    world.write("../outside/src/lib.rs", "pub fn text() -> u8 { 2 }");
    world.passes_in("outside", commit);
    world.passes_in("c", "cargo update outside && rm ../a/Cargo.lock ../b/Cargo.lock");
    world.compare_with_cold_build("c", "", "").compiles("app maker outside own").says("Took 2").shows(") 2");
}

#[test]
fn nothing_ties_a_worktree_to_the_sibling_that_it_took_from() {
    let world = with_first_built();
    world.app("b").compiles(OWN_CRATES);
    world.passes_in("a", "find target -type f -exec sh -c 'for file; do echo spoilt > $file; done' - {} +");
    world.passes_in("b", "touch src/main.rs && cargo run").compiles("app").prints(Siblings::PRINTS);
    world.sh("git worktree remove --force ../a").finish().passes();
    world
        .passes_in("b", "touch src/main.rs && cargo test && cargo check && cargo run")
        .shows(Siblings::PRINTS);
    world.app("c").compiles(OWN_CRATES).says("/b");
    world.sh("rm -r ../b").finish().passes();
    world.passes_in("c", "touch src/main.rs && cargo check && cargo run").prints(Siblings::PRINTS);
}

#[test]
fn a_crate_that_embeds_its_folder_is_left_out_with_its_dependents() {
    const WRITES: &str = r#"let out = std::env::var("OUT_DIR").unwrap(); std::fs::write(format!("{out}/data"), "data").unwrap();"#;
    let reads =
        |path: &str| format!("pub fn text() -> String {{ std::fs::read_to_string({path}).unwrap() }}");
    let in_c = r#"std::fs::write(format!("{out}/a.c"), format!("const char *place(void) {{ return \"{out}/data\"; }}")).unwrap();
        std::process::Command::new("sh").args(["-c", "cc -g -fPIC -c a.c && ar rc liba.a a.o && rm a.c"]).current_dir(&out).status().unwrap();
        println!("cargo::rustc-link-search=native={out}\ncargo::rustc-link-lib=static=a");"#;
    let from_c = reads("unsafe { std::ffi::CStr::from_ptr(place()) }.to_str().unwrap()")
        + r#"unsafe extern "C" { fn place() -> *const std::ffi::c_char; }"#;
    let embedding_crates = [
        ("direct", "", reads(r#"concat!(env!("OUT_DIR"), "/data")"#)),
        ("named", r#"println!("cargo::rustc-env=DATA={out}/data");"#, reads(r#"env!("DATA")"#)),
        (
            "generated",
            r#"std::fs::write(format!("{out}/path.rs"), format!("{:?}", format!("{out}/data"))).unwrap();"#,
            reads(r#"include!(concat!(env!("OUT_DIR"), "/path.rs"))"#),
        ),
        ("native", in_c, from_c),
    ];
    let world = Siblings::prepared("a b", |world| {
        for (name, script, library) in &embedding_crates {
            let script = format!("fn main() {{ {WRITES} {script} }}");
            world.publish(name, &[], &[("build.rs", &script), ("src/lib.rs", library)]);
            world.depend_on(name, "'1'");
        }
        world.publish("above", &["direct"], &[("src/lib.rs", "pub use direct::text;")]);
        world.depend_on("above", "'1'");
        world.append("Cargo.toml", "[profile.release]\nlto = true\n");
    });
    let profiles = ["", "--release"];
    for profile in profiles {
        world.passes_in("a", &format!("cargo build {profile}"));
        let done = world.passes_in("b", &format!("marshal run app -- {profile}"));
        done.compiles("above app direct generated named native own")
            .says("Took 3")
            .says("left out for having its path: `direct`");
    }
    world.sh("rm -r ../a").finish().passes();
    for profile in profiles {
        world.passes_in("b", &format!("cargo run {profile}")).shows(" data data data data data");
    }
}

#[test]
fn a_path_that_is_only_for_a_debugger_leaves_nothing_out() {
    let script = r#"fn main() { let out = std::env::var("OUT_DIR").unwrap();
        std::fs::write(format!("{out}/a.c"), "int seven(void) { return 7; }").unwrap();
        std::fs::write(format!("{out}/probe.rs"), "pub fn probe() {}").unwrap();
        let probe = ["--crate-type=lib", "--emit=metadata", "--out-dir", &out, &format!("{out}/probe.rs")];
        std::process::Command::new(std::env::var("RUSTC").unwrap()).args(probe).status().unwrap();
        std::os::unix::fs::symlink("a.c", format!("{out}/link.c")).unwrap();
        std::process::Command::new("sh").args(["-c", "cc -g -fPIC -c $PWD/a.c && ar rc liba.a a.o"]).current_dir(&out).status().unwrap();
        println!("cargo::rustc-link-search=native={out}\ncargo::rustc-link-lib=static=a"); }"#;
    let library = r#"unsafe extern "C" { safe fn seven() -> i32; } pub fn text() -> i32 { seven() }"#;
    let world = Siblings::prepared("a b", |world| {
        world.publish("native", &[], &[("build.rs", script), ("src/lib.rs", library)]);
        world.depend_on("native", "'1'");
    });
    world.app("a");
    world.app("b").compiles(OWN_CRATES).says("Took 4").never_mentions("left out");
    world.passes_in("b", "rm -r ../a && touch src/main.rs && cargo run").compiles("app").shows(") 7");
}

#[test]
fn the_exceptions_of_both_files_add_up_and_either_can_disable_warm_start() {
    let world = Siblings::new("a b c d e");
    world.passes_in("a", "cargo build");
    let project = world.read("marshal.toml");
    let set = |name: &str, in_project: &str, in_user_file: &str| {
        world.write(format!("../{name}/marshal.toml"), project.replace("warm-start = true", in_project));
        world.write("../config/marshal/marshal.toml", in_user_file);
        world.app(name)
    };
    set("b", "", "").compiles(ALL_CRATES).never_mentions("Took");
    assert!(!world.has("../b/target/debug/.marshal"));
    set("c", "warm-start = false", "warm-start = true").compiles(ALL_CRATES);
    set("d", "warm-start = { except = ['base'] }", "warm-start.except = 'Maker'").compiles(ALL_CRATES);
    set("e", "", "warm-start = { except = ['top', 'elsewhere'] }").compiles("app own top");
    world.passes_in("e", "marshal check").never_mentions("warning");
}

#[test]
fn a_bad_setting_is_an_error_and_an_unknown_exception_a_warning() {
    let world = Siblings::new("a");
    let check = |setting: &str| {
        world.write("marshal.toml", format!("warm-start = {setting}"));
        world.run("check")
    };
    check("'yes'").exits(1).says("write true, false, or `{ except");
    check("{ exclude = ['top'] }").exits(1).says("did you mean `except`?");
    check("{ except = 'top, base' }").exits(1).says("not the name of one package");
    check("{ except = ['bsae'] }").passes().says("Cargo.lock has no package `bsae`").says("`base`");
}

#[test]
fn a_build_folder_that_is_moved_by_a_template_a_variable_or_a_flag_is_found() {
    let world = Siblings::new("a b c d");
    let config = world.read("../cargo-home/config.toml");
    world.append(
        "../cargo-home/config.toml",
        "build.build-dir = '{cargo-cache-home}/build/{workspace-path-hash}'",
    );
    world.passes_in("a", "cargo build");
    world.app("b").compiles(OWN_CRATES).prints(Siblings::PRINTS);
    assert!(world.units("../b/target").is_empty());
    world.app("b").compiles("").never_mentions("Took");

    world.write("../cargo-home/config.toml", config);
    world
        .passes_in("c", "rm -r ../cargo-home/build && CARGO_TARGET_DIR=../of-c marshal run app")
        .compiles(ALL_CRATES);
    let flags = "--target-dir ../of-d --config 'build.build-dir=\"../builds-d\"'";
    world
        .passes_in("d", &format!("marshal run app -- {flags}"))
        .compiles(OWN_CRATES)
        .prints(Siblings::PRINTS);
    assert!(world.units("../builds-d") == world.units("../of-c") && !world.has("../d/target"));
}

#[test]
fn a_build_for_a_named_target_takes_for_the_host_and_the_target() {
    let world = Siblings::new("a b");
    let flag = "--target $(rustc -vV | sed -n 's/host: //p')";
    world.passes_in("a", &format!("cargo build {flag}"));
    world.compare_with_cold_build("b", "", flag).compiles(OWN_CRATES);
}

#[test]
fn the_shim_a_script_a_wrapped_command_and_a_job_all_start_warm() {
    let world = Siblings::new("a b c d e f");
    world.install_shim();
    world.install("cargo-nextest");
    world.passes_in("a", "cargo build");
    let quiet = world.passes_in("b", ". ../profile; cargo r -q").prints(Siblings::PRINTS);
    assert!(quiet.stderr.is_empty() && world.read("../b/target/debug/.marshal/builder.json").contains("run"));
    world.append("../c/marshal.toml", "steps.script.shell = 'cargo test'");
    world.passes_in("c", ". ../profile; marshal run script").compiles(OWN_CRATES).says("Took 3");
    world
        .passes_in("d", "marshal --quiet run --resource build -- cargo build")
        .compiles(OWN_CRATES)
        .never_mentions("Took");
    world.passes_in("e", "marshal run --durable app").shows("Took 3").never_mentions("Compiling top");
    world.passes_in("f", ". ../profile; cargo nextest run --no-tests pass").compiles(OWN_CRATES);
}

#[test]
fn the_program_runs_once_and_sees_nothing_of_the_warm_start() {
    let world = Siblings::prepared("a b", |world| {
        let main = r#"fn main() { std::process::Command::new("sh").args(["-c", "echo run >> runs; cat; env | grep -c TRIAL"]).status().unwrap(); std::process::exit(7) }"#;
        world.write("src/main.rs", main);
    });
    world.passes_in("a", "cargo build");
    world
        .sh_in("b", "echo typed | marshal run app")
        .finish()
        .exits(7)
        .compiles(OWN_CRATES)
        .prints("typed\n0\n");
    assert_eq!(world.read("../b/runs"), "run\n");
}

#[test]
fn a_worktree_that_was_only_checked_or_was_cleaned_is_cold_again() {
    let world = with_first_built();
    world.passes_in("a", "cargo check");
    world.passes_in("b", "marshal run --resource build -- cargo check").compiles(OWN_CRATES).says("Took 3");
    world.app("b").compiles(OWN_CRATES).says("Took 2").prints(Siblings::PRINTS);
    world.passes_in("b", "cargo clean --profile dev");
    world.app("b").compiles(OWN_CRATES).says("Took 3");
}

#[test]
fn a_warm_build_starts_no_other_cargo() {
    let world = with_first_built();
    let cargo = world.sh("command -v cargo").finish().passes().stdout;
    world.program("cargo", &format!("echo $1 >> $PROJECT/calls; exec {} \"$@\"", cargo.trim()));
    let calls = |name| {
        world.write("calls", "");
        world.app(name);
        world.read("calls").replace('\n', " ")
    };
    assert_eq!([calls("b"), calls("b")], ["metadata run run ", "run "]);
    assert_eq!([calls("a"), calls("a")], ["metadata run ", "run "]);
    world.passes_in("c", "ln -s ../c/src ../bin/link");
    world.write("../c/marshal.toml", "warm-start = true\nsteps.app = { cargo = 'run', cwd = '../bin/link' }");
    assert_eq!([calls("c"), calls("c")], ["metadata run run ", "run "]);
}

#[test]
fn doctor_suggests_warm_start_where_a_cargo_project_has_several_worktrees() {
    let world = World::new();
    world.package("", "");
    let finding = || {
        let all = world.json("doctor");
        all.as_array().unwrap().iter().find(|finding| finding["check"] == "warm start").cloned()
    };
    world.worktrees(&[]);
    assert_eq!(finding(), None);
    world.sh("git worktree add -q --detach ../a").finish().passes();
    assert!(finding().unwrap()["fix"].as_str().unwrap().contains("`warm-start = true`"));
    world.write("../config/marshal/marshal.toml", "warm-start = true");
    assert_eq!(finding().unwrap()["fix"], Value::Null);
}

#[test]
fn the_arguments_of_a_program_are_not_taken_for_cargos() {
    let world = with_first_built();
    world.write("../b/app.toml", "");
    let arguments = "export --target-dir out --profile staging --config app.toml";
    world.passes_in("b", &format!("marshal run app -- {arguments}")).compiles(OWN_CRATES);
    world.passes_in("c", &format!("marshal run app -- -vj 2 --bin app {arguments}")).compiles(OWN_CRATES);
    for name in ["b", "c"] {
        assert!(!world.has(&format!("../{name}/out")) && !world.has(&format!("../{name}/target/staging")));
    }
}

#[test]
fn clippy_and_doc_start_warm_and_a_project_with_nothing_to_take_is_tried_once() {
    let world = Siblings::new("a b c");
    world.passes_in("a", "cargo check");
    world.passes_in("b", "marshal run --resource build -- cargo clippy").compiles(OWN_CRATES);
    world.passes_in("c", "marshal run --resource build -- cargo doc --no-deps").says("Took 3");

    let world = World::with("warm-start = true\nsteps.doc.cargo = 'doc'");
    world.package("", "fn main() {}");
    world.worktrees(&["../a"]);
    world.run("run doc").passes();
    assert_eq!(world.files("target/debug/.marshal").len(), 1);
}
