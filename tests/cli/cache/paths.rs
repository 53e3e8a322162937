//! A program names its own worktree wherever a cold build would, and never another.

use crate::support::*;

/// Runs the program away from its worktree, so that a backtrace shows whole paths.
const RUN_FROM_AFAR: &str = "program=$PWD/target/debug/app; cd / && \"$program\"";

fn generating(code: &str) -> String {
    format!(
        r##"fn main() {{ std::fs::write(std::env::var("OUT_DIR").unwrap() + "/made.rs", r#"{code}"#).unwrap() }}"##
    )
}

#[test]
fn backtraces_and_panics_are_those_of_a_cold_build() {
    let world = Siblings::prepared("first b", |world| {
        let source = r#"pub fn text() -> String { generic(1) }
            pub fn generic<T>(_: T) -> String {
                format!("{} {}\n{}", file!(), std::panic::Location::caller(), std::backtrace::Backtrace::force_capture())
            }"#;
        world.add_member("tracer", "", &[("src/lib.rs", source)]);
        world.write(
            "src/main.rs",
            world.read("src/main.rs").replace("tracer::text()", "tracer::text() + &tracer::generic(())"),
        );
    });
    world.passes_in("b", "git worktree move . '../é b'");
    let traces = ["first", "é b"]
        .map(|worktree| world.passes_in(worktree, &format!("marshal run app >&2 && {RUN_FROM_AFAR}")));
    world.assert_all_reused("é b");
    world.passes_in("é b", "! grep -rl /first/ target");
    for (worktree, trace) in ["first", "é b"].into_iter().zip(traces) {
        let cold = world.passes_in(worktree, &format!("cargo clean && cargo build && {RUN_FROM_AFAR}"));
        trace.shows(&format!("/{worktree}/tracer/src/lib.rs")).prints(&cold.stdout);
    }
}

#[test]
fn a_crate_that_uses_its_folders_path_is_compiled_in_each_worktree() {
    let uses =
        [r#"env!("CARGO_MANIFEST_DIR")"#, r#"const { env!("OUT_DIR").len() }"#, "const { hider::length!() }"];
    for expression in uses {
        let world = Siblings::prepared("a longer", |world| {
            let hider = r#"#[macro_export] macro_rules! length { () => { env!("OUT_DIR").len() } }"#;
            world.publish("hider", &[], &[("src/lib.rs", hider)]);
            let source = format!(
                r#"include!(concat!(env!("OUT_DIR"), "/made.rs")); pub fn text() -> String {{ {expression}.to_string() }}"#
            );
            let tables = if expression.contains("hider") { "[dependencies]\nhider = '1'" } else { "" };
            world.add_member("user", tables, &[("build.rs", &generating("")), ("src/lib.rs", &source)]);
        });
        world.app("a");
        world.compare_with_cold_build("longer", "", "");
        world.assert_misses("longer", "user embeds-path");
        world.passes_in("longer", "cargo clean && marshal run app");
        world.assert_all_reused("longer");
    }
}

#[test]
fn generated_code_that_can_name_its_file_names_this_worktrees() {
    let world = Siblings::prepared("a b", |world| {
        let script = generating("pub fn place<T>() -> String { std::panic::Location::caller().to_string() }");
        let source = r#"include!(concat!(env!("OUT_DIR"), "/made.rs"));"#;
        world.publish("made", &[], &[("build.rs", &script), ("src/lib.rs", source)]);
        let own_source = format!("{source} pub fn text() -> u8 {{ 1 }}");
        world.add_member("member", "", &[("build.rs", &script), ("src/lib.rs", &own_source)]);
        world.append("Cargo.toml", "made = '1'\n");
    });
    world.app("a");
    world.write(
        "../b/src/main.rs",
        r#"fn main() { print!("{} {}", made::place::<u8>(), member::place::<u8>()) }"#,
    );
    world.compare_with_cold_build("b", "", "").shows("/b/target/debug/build/");
}

#[test]
fn code_that_is_included_by_its_whole_path_names_that_path() {
    let world = Siblings::prepared("a b", |world| {
        let source = r#"include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/part.in"));"#;
        world.add_member(
            "user",
            "",
            &[("src/lib.rs", source), ("src/part.in", "pub fn text() -> &'static str { file!() }")],
        );
    });
    for worktree in ["a", "b"] {
        world.compare_with_cold_build(worktree, "", "").shows(&format!("/{worktree}/user/src/part.in"));
    }
}

#[test]
fn a_path_that_is_written_out_leads_to_the_same_file_from_every_worktree() {
    let world = Siblings::prepared("a b", |world| {
        let source =
            format!("pub fn text() -> &'static str {{ include_str!({:?}) }}", world.path("../a/word"));
        world.add_member("user", "", &[("src/lib.rs", &source)]);
        world.write("word", "old");
    });
    world.app("a");
    world.write("../a/word", "new");
    world.app("b").shows("new");
}

#[test]
fn an_edit_is_tracked_in_the_worktree_that_reused_the_crate() {
    let world = Siblings::prepared("a b", |world| {
        let source =
            r#"pub fn text() -> &'static str { include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/word")) }"#;
        world.add_member("user", "", &[("src/lib.rs", source), ("word", "old")]);
    });
    world.app("a");
    world.app("b");
    world.assert_all_reused("b");
    world.write("../a/user/word", "other");
    world.passes_in("b", "cargo run").never_mentions("Compiling");
    world.write("../b/user/word", "new");
    world.passes_in("b", "cargo run").shows("new");
}

#[test]
fn an_error_shows_the_source_of_a_reused_crate_as_a_cold_build_does() {
    let world = Siblings::prepared("a b", |world| {
        let source = r#"include!(concat!(env!("OUT_DIR"), "/made.rs")); pub fn text() -> u8 { 1 }"#;
        world.add_member(
            "user",
            "",
            &[("build.rs", &generating("pub fn made() {}")), ("src/lib.rs", source)],
        );
    });
    world.app("a");
    world.sh("git worktree remove --force ../a").finish().passes();
    world.write("../b/src/main.rs", "fn main() { user::made(1); user::text(2); }");
    let errors = |script| world.sh_in("b", script).finish().exits(101).says("pub fn made() {}").stderr;
    assert_eq!(
        errors("marshal -q run --resource build -- cargo build -q"),
        errors("cargo clean -q && cargo build -q")
    );
}

#[test]
fn members_are_compiled_where_their_paths_cannot_be_replaced() {
    let world = Siblings::new("a b");
    let flags = ["-Csplit-debuginfo=unpacked", "-Clink-arg=-Wl,--compress-debug-sections=zlib"];
    for flag in flags {
        for worktree in ["a", "b"] {
            world.passes_in(worktree, &format!("RUSTFLAGS={flag} marshal run app")).prints(Siblings::PRINTS);
        }
        assert!(
            each(&world.explanation("b")["compiled"], "package").as_array().unwrap().contains(&json!("own"))
        );
    }
}
