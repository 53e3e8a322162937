//! `setup` edits shell profiles and agents' settings, and `doctor` checks the result.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::*;

const CLAUDE: &str = "../home/.claude/settings.json";
pub(super) const CODEX: &str = "../home/.codex/config.toml";
pub(super) const BASHRC: &str = "../home/.bashrc";

pub(super) fn setup(world: &World, flags: &str) -> Command {
    let mut command = world.marshal(&format!("setup {flags}"));
    command.env("SHELL", "/bin/bash");
    command
}

pub(super) fn with_agents() -> World {
    let world = World::new();
    for name in ["claude", "codex"] {
        world.program(name, "");
    }
    world
}

/// Dumps every file that `setup` could touch, with its mode and its bytes.
pub(super) fn dump_files(world: &World) -> String {
    let list = "cd ..; for file in $(find home data config dotfiles 2>/dev/null | sort); do \
                [ -d $file ] && [ -z \"${file##*/.*}\" ] && echo $file; [ -L $file ] && readlink $file; \
                [ -f $file ] && [ -n \"${file##data/marshal/bin/*}\" ] && ls -lL $file | cut -c1-10 && od -c $file; done; true";
    world.sh(list).finish().passes().stdout
}

#[test]
fn setup_shows_the_change_and_asks() {
    let world = with_agents();
    setup(&world, "--dry-run")
        .finish()
        .passes()
        .shows("create ~/.bashrc")
        .shows("export PATH=")
        .shows("writable_roots");
    setup(&world, "").finish().exits(1).says("[y/N]").says("nothing was changed");
    world.sh("echo no | marshal setup").finish().exits(1);
    assert_eq!((dump_files(&world).as_str(), world.has("../state")), ("", false));

    let mut terminal = Terminal::open(&world, 200, "env SHELL=/bin/bash marshal setup");
    terminal.shows("Make these changes?");
    terminal.press("y\n");
    assert!(terminal.finish().success());
    let after = dump_files(&world);
    setup(&world, "")
        .env("PATH", format!("/new:{}", world.search_path()))
        .finish()
        .passes()
        .says("nothing to change");
    assert_eq!(dump_files(&world), after);
    setup(&world, "--undo --yes").finish().passes();
    assert_eq!(dump_files(&world), "");
    setup(&world, "--undo").finish().passes().says("nothing to change");
}

#[test]
fn each_shell_and_each_agent_then_finds_the_shims() {
    let world = with_agents();
    let data = world.path("../it's my $data");
    let shim = format!("{}/marshal/bin/cargo\n", data.display());
    for (shell, flags) in [("bash", "-ic"), ("bash", "-lc"), ("zsh", "-ic"), ("fish", "-c"), ("sh", "-lc")] {
        setup(&world, "--yes").env("SHELL", shell).env("XDG_DATA_HOME", &data).finish().passes();
        world.command(shell).args([flags, "command -v cargo"]).finish().passes().prints(&shim);
    }
    let state = json!([world.path("../state")]);
    let claude: Value = serde_json::from_str(&world.read(CLAUDE)).unwrap();
    assert_eq!(claude["sandbox"], json!({ "filesystem": { "allowWrite": state } }));
    let hook = claude["hooks"]["SessionStart"][0]["hooks"][0]["command"].as_str().unwrap();
    world
        .sh(&format!("{hook}; . $CLAUDE_ENV_FILE; command -v cargo"))
        .env("CLAUDE_ENV_FILE", "./env")
        .finish()
        .prints(&shim);

    let codex: Value = toml::from_str(&world.read(CODEX)).unwrap();
    assert_eq!(codex["sandbox_workspace_write"], json!({ "writable_roots": state }));
    // This line means the same to a shell as it does to Codex.
    world.sh(". ../home/.codex/.env; command -v cargo").finish().passes().prints(&shim);
}

#[test]
fn files_in_any_style_keep_their_contents_and_undo_restores_them_exactly() {
    let claude = [
        "{\"env\":{\"KEY\":\"a secret\"},\"sandbox\":{}}",
        "{\n  // mine\n  \"permissions\": { \"deny\": [\"Bash(rm *)\"] }, /* also mine */\n  \"hooks\": {}\n}\n",
        "\u{feff}{\r\n\t\"sandbox\": {\r\n\t\t\"filesystem\": {\r\n\t\t\t\"allowWrite\": [\"/ü\"]\r\n\t\t}\r\n\t}\r\n}\r\n",
        "{\n  \"hooks\": {\n    \"SessionStart\": [\n      { \"hooks\": [] } // mine\n    ]\n  }\n}",
    ];
    let codex = [
        "",
        "# mine\nmodel = 'x' # also mine\n\n[sandbox_workspace_write]\n# the last word",
        "\u{feff}shell_environment_policy = { set = { PATH = \"/ü\" } }\r\nsandbox_workspace_write.network_access = true\r\n",
        "[sandbox_workspace_write]\nwritable_roots = [\n  # mine\n  '/a', # also mine\n]\n[shell_environment_policy]\nset = { A = '1' }\n",
    ];
    let profiles: [&[u8]; 4] = [b"", b"alias a=b", b"# caf\xe9\r\n", b"a\n\n\n"];
    for ((claude, codex), profile) in claude.into_iter().zip(codex).zip(profiles) {
        let world = World::new();
        world.write(CLAUDE, claude);
        world.write("../dotfiles/codex", codex);
        world.write(BASHRC, profile);
        world
            .sh("cd ../home; mkdir .codex; ln -s ../../dotfiles/codex .codex/config.toml; chmod 640 .bashrc")
            .finish()
            .passes();
        let before = dump_files(&world);

        setup(&world, "--yes").finish().passes();
        for (file, old) in [(CLAUDE, claude), (CODEX, codex)] {
            let new = world.read(file);
            assert!(new.contains("/state"), "{new}");
            assert_eq!(new.contains("marshal/bin"), file == CLAUDE || old.contains("PATH"), "{new}");
            let mut characters = new.chars();
            assert!(old.chars().all(|character| characters.any(|kept| kept == character)), "{new}");
            assert_eq!(new.matches('\r').count(), if old.contains('\r') { new.lines().count() } else { 0 });
        }
        assert!(world.path(CODEX).is_symlink());
        assert!(!world.read("../data/marshal/setup.json").contains("secret"));
        assert_eq!(fs::metadata(world.path(BASHRC)).unwrap().permissions().mode() & 0o777, 0o640);
        setup(&world, "").finish().passes().says("nothing to change");

        setup(&world, "--undo --yes").finish().passes();
        assert_eq!([CLAUDE, CODEX].map(|file| world.read(file)), [claude, codex]);
        assert_eq!(dump_files(&world), before);
    }
}

#[test]
fn undo_leaves_what_was_there_before_and_what_came_after() {
    let world = with_agents();
    let own = format!(
        "{{ \"sandbox\": {{ \"filesystem\": {{ \"allowWrite\": [{:?}] }} }} }}",
        world.path("../state")
    );
    world.write(CLAUDE, &own);
    world.install_shim();
    setup(&world, "--yes").finish().passes();
    world.write(BASHRC, world.read(BASHRC) + "alias later=1\n");
    world.write(CODEX, world.read(CODEX).replace("writable_roots = [", "writable_roots = [\"/later\", "));

    setup(&world, "--undo --yes").finish().passes();
    assert_eq!(world.read(BASHRC), "alias later=1\n");
    assert_eq!(world.read(CODEX).trim(), "[sandbox_workspace_write]\nwritable_roots = [\"/later\"]");
    assert_eq!(
        serde_json::from_str::<Value>(&world.read(CLAUDE)).unwrap(),
        serde_json::from_str::<Value>(&own).unwrap()
    );
    assert!(world.has("../data/marshal/bin/cargo"));
}

#[test]
fn no_comment_is_lost_from_a_file_that_has_changed_since() {
    let world = World::new();
    world.write(CLAUDE, "{ \"sandbox\": { \"filesystem\": { \"allowWrite\": [\"/a\" /* one */] } } }");
    world.write(CODEX, "default_permissions = 'p'\n[permissions.p]\n[sandbox_workspace_write]\nwritable_roots = [\n  # two\n]\n");
    setup(&world, "--yes").finish().passes();
    world.write(CLAUDE, world.read(CLAUDE).replace("\"SessionStart\"", "// three\n\"SessionStart\""));
    world.write(CODEX, world.read(CODEX).replace("filesystem]\n", "filesystem]\n# four\n"));
    setup(&world, "--undo --yes").finish().passes();
    let both = world.read(CLAUDE) + &world.read(CODEX);
    assert!(
        ["/* one */", "# two", "// three", "# four"].iter().all(|comment| both.matches(comment).count() == 1),
        "{both}"
    );
    assert!(!both.contains("/state") && !both.contains("marshal"), "{both}");
}

#[test]
fn a_setup_that_waits_for_its_answer_does_not_forget_what_another_setup_has_done() {
    let world = with_agents();
    let mut first = Terminal::open(&world, 200, "env SHELL=/bin/bash marshal setup");
    first.shows("Make these changes?");
    setup(&world, "--yes").finish().passes();
    first.press("y\n");
    first.shows("changed in the meantime");
    first.finish();
    setup(&world, "--undo --yes").finish().passes();
    assert_eq!(dump_files(&world), "");
}

#[test]
fn a_file_that_cannot_be_understood_is_left_alone_and_the_rest_is_done() {
    for (file, text, cause) in [
        (CLAUDE, "{ \"a\": 1 \"b\": 2 }", "not JSON"),
        (CLAUDE, "[]", "not a JSON object"),
        (CLAUDE, "{ \"hooks\": 3 }", "`hooks`"),
        (CLAUDE, "{ \"hooks\": {}, \"hooks\": {} }", "twice"),
        (CODEX, "a = 1\nb = ", "on line 2"),
        (CODEX, "sandbox_workspace_write.writable_roots = '/a'", "`sandbox_workspace_write.writable_roots`"),
        (BASHRC, "# >>> cargo marshal >>>\nalias mine=1\n", "one line"),
        (BASHRC, "a\0l\0", "UTF-16"),
    ] {
        let world = World::new();
        world.write(file, text);
        setup(&world, "--yes")
            .finish()
            .exits(1)
            .says(file.trim_start_matches(".."))
            .says("left alone")
            .says(cause);
        assert_eq!(world.read(file), text);
        assert!(world.read("../home/.profile").contains("marshal/bin"));
    }
}

#[test]
fn no_sandbox_is_given_a_folder_that_holds_what_marshal_runs() {
    let world = with_agents();
    for folder in ["../home", "../data", "../cache/marshal", "../bin"] {
        setup(&world, "--yes")
            .env("MARSHAL_DIR", world.path(folder))
            .finish()
            .exits(1)
            .says("no sandbox may write");
    }
    assert_eq!(dump_files(&world), "");
}

#[test]
fn doctor_checks_each_part() {
    let world = with_agents();
    let warnings = || {
        let findings = world
            .sh(". ../home/.profile; marshal doctor --json")
            .env("SHELL", "bash")
            .finish()
            .passes()
            .json();
        let problems = findings.as_array().unwrap().iter().filter(|finding| finding["verdict"] != "ok");
        problems.map(|finding| finding["check"].as_str().unwrap().to_owned()).collect::<Vec<_>>().join(" ")
    };
    setup(&world, "--yes").finish().passes();
    assert_eq!(warnings(), "");
    for (file, check) in [
        (BASHRC, "profile"),
        (CLAUDE, "claude"),
        (CODEX, "codex"),
        ("../home/.codex/.env", "codex"),
        ("../data/marshal/bin/npm", "shim"),
    ] {
        fs::remove_file(world.path(file)).unwrap();
        assert_eq!(warnings(), check);
        setup(&world, "--yes").finish().passes();
        assert_eq!(warnings(), "");
    }
    world.write(CODEX, "shell_environment_policy.set.PATH = '/nowhere'");
    setup(&world, "--yes").finish().passes();
    assert_eq!(warnings(), "codex");
}

#[test]
fn the_change_is_shown_without_the_values_that_the_files_already_had() {
    let world = World::new();
    world.write(CLAUDE, r#"{"env":{"KEY":"secret-1"},"sandbox":{}}"#);
    world.write(CODEX, "[shell_environment_policy]\nset = { PATH = '/own', KEY = 'secret-2' }\n");
    world.write("../home/.codex/.env", "KEY=secret-3");
    world.write(BASHRC, "export KEY=secret-4\n");
    for flags in ["--yes", "--undo --yes"] {
        setup(&world, flags).finish().passes().never_mentions("secret").shows("allowWrite").shows("bin:/own");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_does_not_damage_a_file_that_has_a_second_name() {
    // The file of settings fills its page, and the filler takes every other one.
    let world = World::new();
    let page = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE).unwrap().unwrap();
    world.write("original", format!(r#"{{"a":"{}"}}"#, "x".repeat(page as usize - 8)));
    let script = "mkdir small && mount -t tmpfs -o size=256k none small && cp original small/settings.json && \
        ln small/settings.json small/second && export CLAUDE_CONFIG_DIR=$PWD/small && \
        { cat /dev/zero > small/filler; marshal setup --yes; cmp original small/second && echo whole; }";
    let mut unshare = world.command("unshare");
    unshare.args(["--map-root-user", "--mount", "sh", "-c", script]).env("SHELL", "/bin/bash");
    unshare.finish().passes().says("cannot write").shows("whole");
}
