//! A change to anything that the compiler or the linker reads gives the result of a cold build.

use crate::support::*;

/// Makes a library of the C function `number`, which returns `value`.
fn write_static_library(world: &Siblings, folder: &str, value: u8) {
    world.write(format!("{folder}/number.c"), format!("int number(void) {{ return {value}; }}"));
    world.sh(&format!("cd {folder} && cc -c number.c && ar crsD libnumber.a number.o")).finish().passes();
}

#[test]
fn features_flags_variables_and_included_files_all_count() {
    let world = Siblings::prepared("a b c d e", |world| {
        let source =
            r#"pub fn text() -> String { format!("{:?} {}", option_env!("MODE"), include_str!("word")) }"#;
        world.add_member("reader", "", &[("src/lib.rs", source), ("src/word", "one")]);
    });
    world.app("a");
    world.compare_with_cold_build("b", "", "--features loud").shows("loud=true");
    world.compare_with_cold_build("c", "RUSTFLAGS='--cfg flag'", "").shows("flag=true");
    world.compare_with_cold_build("d", "MODE=", "").shows(r#"Some("") one"#);
    world.assert_misses("d", "reader variable MODE");
    world.write("../e/reader/src/word", "two");
    world.compare_with_cold_build("e", "", "").shows("None two");
    world.assert_misses("e", "reader file reader/src/word");
}

#[test]
fn a_file_that_keeps_its_size_and_time_is_still_read() {
    let world = Siblings::new("a");
    world.app("a");
    let edit = "cp -p own/src/lib.rs ../old && sed s/own/new/ ../old > own/src/lib.rs && touch -r ../old own/src/lib.rs";
    world.passes_in("a", &format!("{edit} && cargo clean -p own"));
    world.app("a").shows("main new");
}

#[test]
fn a_result_is_not_stored_if_its_source_changes_during_the_compile() {
    let world = Siblings::new("a b");
    let edit = r#"case "$CARGO_CRATE_NAME $PWD" in own*/a) sed -i.local s/own/new/ own/src/lib.rs; esac"#;
    world.program("editing", &format!("\"$@\" || exit; {edit}"));
    world.passes_in("a", "RUSTC_WRAPPER=editing marshal run app").shows("main own");
    assert!(world.explanation("a").to_string().contains("changed-meanwhile"));
    world.write("../b/own/src/lib.rs", world.read("../a/own/src/lib.rs"));
    world.passes_in("b", "RUSTC_WRAPPER=editing marshal run app").shows("main new");
}

#[test]
fn a_second_file_for_a_module_is_the_error_that_it_is_in_a_cold_build() {
    let world = Siblings::prepared("a b", |world| {
        world.append("own/src/lib.rs", "mod part;");
        world.write("own/src/part.rs", "");
    });
    world.app("a");
    world.write("../b/own/src/part/mod.rs", "");
    world.sh_in("b", "marshal run app").finish().exits(101).says("found at both");
}

#[test]
fn a_changed_static_library_is_bundled_or_linked_again() {
    for kind in ["static", "static:-bundle"] {
        let world = Siblings::prepared("a b c", |world| {
            let script = format!(
                r#"fn main() {{
                    println!("cargo::rustc-link-search={{}}/../../libraries", std::env::current_dir().unwrap().display());
                    println!("cargo::rustc-link-lib={kind}=number");
                }}"#
            );
            let source = "unsafe extern \"C\" { safe fn number() -> i32; } pub fn text() -> i32 { number() }";
            world.add_member("native", "", &[("build.rs", &script), ("src/lib.rs", source)]);
        });
        write_static_library(&world, "../libraries", 1);
        world.app("a").shows(") 1");
        world.app("b").shows(") 1");
        world.assert_all_reused("b");
        write_static_library(&world, "../libraries", 2);
        world.app("c").shows(") 2");
    }
}

#[test]
fn a_static_library_counts_only_for_the_crates_that_take_it_in_even_through_a_macro() {
    let world = Siblings::prepared("a b", |world| {
        let declaration = r#"#[macro_export] macro_rules! declare { () => {
            #[link(name = "number", kind = "static")] unsafe extern "C" { safe fn number() -> i32; }
        } }"#;
        world.publish("declarer", &[], &[("src/lib.rs", declaration)]);
        let source = "declarer::declare!(); pub fn text() -> i32 { number() }";
        world.add_member("native", "[dependencies]\ndeclarer = '1'", &[("src/lib.rs", source)]);
    });
    for (worktree, value) in [("a", 1), ("b", 2)] {
        write_static_library(&world, "../libraries", value);
        let command = "RUSTFLAGS=-Lnative=$PROJECT/../libraries marshal run app";
        world.passes_in(worktree, command).shows(&format!(") {value}"));
    }
    world
        .passes_in("b", "marshal cache explain")
        .shows("native")
        .never_mentions("own")
        .never_mentions("declarer");
}

#[test]
fn another_linker_wrapper_or_compiler_is_run() {
    let world = Siblings::new("a b c d");
    world.program("adding", r#"exec "$@" $EXTRA"#);
    world.passes_in("a", "RUSTC_WRAPPER=adding marshal run app").shows("flag=false");
    world.compare_with_cold_build("b", "RUSTC_WRAPPER=adding EXTRA=--cfg=flag", "").shows("flag=true");
    world.program("adding", r#"exec "$@" --cfg=flag"#);
    world.compare_with_cold_build("c", "RUSTC_WRAPPER=adding", "").shows("flag=true");

    world.app("d");
    world.passes_in("d", "cargo clean -p app");
    world.program("cc", "echo another linker >&2; exit 1");
    world.sh_in("d", "marshal run app").finish().exits(101).says("another linker");
}

#[test]
fn clippy_sees_settings_that_appear_in_or_above_the_checkout() {
    let world =
        Siblings::prepared("a b c/d", |world| world.append("own/src/lib.rs", "pub fn two(_: u8, _: u8) {}"));
    let clippy = |worktree| world.passes_in(worktree, "marshal run --resource build -- cargo clippy -p own");
    clippy("a").never_mentions("too many arguments");
    for (settings, worktree) in [("../b/clippy.toml", "b"), ("../c/.clippy.toml", "c/d")] {
        world.write(settings, "too-many-arguments-threshold = 1");
        clippy(worktree).says("too many arguments");
    }
}

#[test]
fn a_compile_with_outputs_that_marshal_does_not_know_is_always_run() {
    let world = Siblings::new("a b");
    for worktree in ["a", "b"] {
        world.passes_in(worktree, "marshal run --resource build -- cargo rustc -- --emit=asm");
        world.passes_in(worktree, "find target -name 'app*.s' | grep -q .");
    }
    world.assert_misses("b", "app option --emit=asm");
}

#[test]
fn a_link_through_a_script_a_thin_archive_or_an_object_file_sees_what_those_lead_to() {
    let links = [
        "link-arg=../parts/outer.ld",
        "link-search=../parts\ncargo::rustc-link-lib=dylib=thin",
        "link-search=../parts/inner\ncargo::rustc-link-lib=dylib:+verbatim=number.o",
    ];
    for link in links {
        let world = World::with("warm-start = true");
        world.package(
            "",
            "unsafe extern \"C\" { safe fn number() -> i32; } fn main() { print!(\"{}\", number()) }",
        );
        world.write("build.rs", format!("fn main() {{ println!({:?}) }}", format!("cargo::rustc-{link}")));
        world.write("../parts/outer.ld", "INPUT(../parts/inner/number.o)");
        for value in ["1", "2"] {
            world.write("../parts/inner/number.c", format!("int number(void) {{ return {value}; }}"));
            let compile = "cd ../parts; cc -c inner/number.c -o inner/number.o; [ -e libthin.a ] || ar rcsTD libthin.a inner/number.o";
            let script = format!("({compile}) && rm -rf target && marshal run --resource build -- cargo run");
            world.sh(&script).finish().passes().prints(value);
        }
    }
}

#[test]
fn a_package_beside_the_worktrees_is_reused_until_it_changes() {
    let world = Siblings::prepared("a b c", |world| {
        world.write("../beside/Cargo.toml", "[package]\nname = 'beside'\nedition = '2024'");
        world.write("../beside/src/lib.rs", "pub fn text() -> u8 { 1 }");
        world.depend_on("beside", "{ path = '../beside' }");
    });
    world.app("a");
    world.app("b");
    world.assert_all_reused("b");
    world.write("../beside/src/lib.rs", "pub fn text() -> u8 { 2 }");
    world.app("c").shows(") 2");
}
