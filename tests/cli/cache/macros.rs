//! Macros read files and variables without telling cargo, and a reused crate must still match a cold build.

use crate::support::*;

const IN_PACKAGE: &str =
    r#"let package = std::path::PathBuf::from(std::env::var("CARGO_MANIFEST_DIR").unwrap());"#;

/// Makes worktrees whose member `user` calls a macro with this body, which another crate re-exports.
fn with_macro(names: &str, body: &str, prepare: impl FnOnce(&Siblings)) -> Siblings {
    Siblings::prepared(names, |world| {
        world.publish_macro("inner", body);
        world.publish("facade", &["inner"], &[("src/lib.rs", "pub use inner::text;")]);
        let source = "pub const TEXT: &str = facade::text!(); pub fn text() -> &'static str { TEXT }";
        world.add_member("user", "[dependencies]\nfacade = '1'", &[("src/lib.rs", source)]);
        prepare(world);
    })
}

#[test]
fn a_variable_that_a_macro_reads_counts_and_no_other_does() {
    let world = Siblings::prepared("a b c d", |world| {
        world.publish_macro("inner", r#"std::env::var("SECRET").unwrap_or_default()"#);
        world.publish(
            "outer",
            &["inner"],
            &[("src/lib.rs", "pub fn text() -> &'static str { inner::text!() }")],
        );
        world.depend_on("outer", "'1'");
    });
    world.passes_in("a", "TMUX_PANE=1 marshal run app");
    world.compare_with_cold_build("b", "SECRET=bee", "").shows("bee");
    world.compare_with_cold_build("c", "SECRET=sea", "").shows("sea");
    world.assert_misses("c", "outer variable SECRET");
    world.passes_in("d", "TMUX_PANE=2 TERM=dumb UNREAD=x marshal run app");
    world.assert_all_reused("d");
}

#[test]
fn a_variable_that_a_macro_reads_in_any_other_way_counts_too() {
    let bodies = [
        r#"std::env::vars().find(|(name, _)| name.ends_with("CRET")).unwrap_or_default().1"#,
        r#"std::env::var_os("SECRET").unwrap_or_default().into_string().unwrap()"#,
        r#"unsafe extern "C" { fn getenv(name: *const std::ffi::c_char) -> usize; }
           if unsafe { getenv(c"SECRET".as_ptr()) } == 0 { String::new() } else { "hidden".into() }"#,
    ];
    for body in bodies {
        let world = with_macro("a b", body, |_| {});
        world.app("a");
        world.passes_in("b", "SECRET=hidden marshal run app").shows("hidden");
    }
}

#[test]
fn a_variable_of_the_terminal_or_of_marshals_counts_for_a_macro_that_reads_it() {
    let body = r#"["TERM", "MARSHAL_WORD", "MAKELEVEL"].map(|name| std::env::var(name).unwrap()).concat()"#;
    let world = with_macro("a b c d", body, |_| {});
    for (worktree, [term, word, level]) in
        [("a", [1, 1, 1]), ("b", [2, 1, 1]), ("c", [1, 2, 1]), ("d", [1, 1, 2])]
    {
        let command = format!("TERM=t{term} MARSHAL_WORD=w{word} MAKELEVEL={level} marshal run app");
        world.passes_in(worktree, &command).shows(&format!("t{term}w{word}{level}"));
    }
}

#[test]
fn a_macro_may_make_anything_of_its_worktrees_path() {
    let sources_of_path = [
        r#"std::env::var("CARGO_MANIFEST_DIR").unwrap()"#,
        r#"std::env::current_dir().unwrap().display().to_string()"#,
        r#"std::fs::canonicalize("src").unwrap().display().to_string()"#,
        r#"std::fs::read_link("/proc/self/cwd").unwrap().display().to_string()"#,
        r#"std::env::args().skip_while(|word| word != "--out-dir").nth(1).unwrap()"#,
    ];
    for path in sources_of_path {
        let body = format!(r#"format!("dashes={{}}", {path}.matches("--").count())"#);
        let world = with_macro("a b--b c", &body, |_| {});
        world.app("a").shows("dashes=0");
        world.app("b--b").shows("dashes=1");
        world.assert_misses("b--b", "user macro-output");
        world.app("c").shows("dashes=0");
        world.assert_all_reused("c");
    }
}

#[test]
fn an_edit_of_a_crate_whose_macros_read_files_is_reused_in_another_worktree() {
    let body = format!(r#"{IN_PACKAGE} std::fs::read_to_string(package.join("word")).unwrap()"#);
    let world = with_macro("a b", &body, |world| world.write("user/word", "one"));
    world.app("a");
    for worktree in ["a", "b"] {
        world.append(&format!("../{worktree}/user/src/lib.rs"), "pub fn more() {}");
        world.app(worktree);
    }
    world.assert_all_reused("b");
}

#[test]
fn a_file_that_a_macro_reads_counts_wherever_it_is_and_no_other_file_does() {
    let body = format!(
        r#"{IN_PACKAGE} let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        read(package.join("ignored.local")) + &read(std::env::home_dir().unwrap().join("outside"))"#
    );
    let world = with_macro("a b c d", &body, |_| {});
    world.app("a");
    world.write("../b/NOTES.md", "Nothing reads this.");
    world.app("b");
    world.assert_all_reused("b");
    world.write("../c/user/ignored.local", "ignored");
    world.compare_with_cold_build("c", "", "").shows("ignored");
    world.assert_misses("c", "user file user/ignored.local");
    world.write("../home/outside", "outside");
    world.compare_with_cold_build("d", "", "").shows("outside");
}

#[test]
fn a_file_that_is_added_to_a_folder_which_a_macro_lists_is_seen() {
    let body =
        format!(r#"{IN_PACKAGE} format!("files={{}}", package.join("assets").read_dir().unwrap().count())"#);
    let world = with_macro("a b", &body, |world| world.write("user/assets/one", ""));
    world.app("a").shows("files=1");
    world.write("../b/user/assets/two", "");
    world.app("b").shows("files=2");
    world.assert_misses("b", "user file user/assets");
}

#[test]
fn a_search_upward_finds_what_lies_above_this_worktree() {
    let body = format!(
        r#"{IN_PACKAGE} package.ancestors().find_map(|it| std::fs::read_to_string(it.join(".found")).ok()).unwrap_or_default()"#
    );
    let world = with_macro("a deeper/b", &body, |_| {});
    world.app("a");
    world.write("../deeper/.found", "above");
    world.app("deeper/b").shows("above");
}

#[test]
fn a_path_that_a_macro_puts_into_a_constant_is_this_worktrees() {
    let world = with_macro("a b", &format!("{IN_PACKAGE} package.display().to_string()"), |_| {});
    for command in ["marshal run app", "marshal run app -- --release --config profile.release.lto=true"] {
        world.passes_in("a", command);
        world.passes_in("b", command).shows("/b/user");
        assert!(world.explanation("b").to_string().contains("embeds-path"));
    }
}

#[test]
fn the_users_of_a_macro_that_asks_the_system_or_writes_are_always_compiled() {
    let cases = [
        (
            r#"String::from_utf8(std::process::Command::new("uname").output().unwrap().stdout).unwrap()"#,
            "starts-program",
        ),
        (r#"format!("{:?}", std::time::SystemTime::now())"#, "reads-clock"),
        (r#"format!("{}", std::os::unix::net::UnixStream::connect("no-database").is_ok())"#, "uses-network"),
        (r#"std::fs::write("written.local", "").unwrap(); String::new()"#, "writes"),
    ];
    for (body, reason) in cases {
        let world = with_macro("a b", body, |_| {});
        world.app("a");
        world.app("b");
        let compiled = world.explanation("b")["compiled"].clone();
        let user = compiled.as_array().unwrap().iter().find(|unit| unit["package"] == "user");
        assert_eq!(user.unwrap()["reason"], reason);
    }
}

#[test]
fn a_macro_that_plain_cargo_compiled_is_still_watched() {
    let body = format!(r#"{IN_PACKAGE} std::fs::read_to_string(package.join("word")).unwrap()"#);
    let world = with_macro("a b c", &body, |world| world.write("user/word", "one"));
    world.write("../c/user/word", "two");
    for (worktree, word) in [("a", "one"), ("b", "one"), ("c", "two")] {
        world.passes_in(worktree, "cargo build -p facade");
        world.app(worktree).shows(word);
    }
    world.assert_all_reused("b");
}

#[test]
fn a_compile_that_cannot_be_watched_is_run_and_not_stored() {
    let world = with_macro("a b", "String::new()", |_| {});
    for worktree in ["a", "b"] {
        world.passes_in(worktree, "MARSHAL_FAIL_AT=no-trace marshal run app");
    }
    world.assert_misses("b", "app not-observed, facade not-observed, user not-observed");
}

#[test]
fn a_file_in_a_build_folder_behind_a_symlink_is_this_worktrees() {
    let body = r#"let file = std::fs::canonicalize(std::env::var("OUT_DIR").unwrap() + "/word").unwrap();
        std::fs::read_to_string(file).unwrap()"#;
    let script =
        r#"fn main() { std::fs::copy("word", std::env::var("OUT_DIR").unwrap() + "/word").unwrap(); }"#;
    let world = with_macro("a b c", body, |world| {
        world.write("user/build.rs", script);
        world.write("user/word", "one");
    });
    world.write("../c/user/word", "two");
    for (worktree, word) in [("a", "one"), ("b", "one"), ("c", "two")] {
        world.passes_in(worktree, &format!("mkdir ../out-{worktree} && ln -s ../out-{worktree} target"));
        world.app(worktree).shows(word);
    }
    world.assert_all_reused("b");
}
