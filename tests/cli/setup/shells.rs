//! `setup` proves in a new shell that the shims come first, or says what to add.

use super::machine::{BASHRC, setup};
use crate::support::*;

const SUCCESS: &str = "open a new terminal, restart your agents";
/// The end of a fake shell, which runs the command that is its last argument.
const RUN_COMMAND: &str = r#"for command; do :; done; exec /bin/sh -c "$command""#;

#[test]
fn a_shell_that_does_not_read_the_profile_is_told_what_to_add() {
    for (name, advice) in [("elvish", "/data/marshal/bin first on PATH"), ("tcsh", "setenv PATH /")] {
        let world = World::new();
        world.program(name, &format!("[ ! -e ~/own-profile ] || . ~/own-profile; {RUN_COMMAND}"));
        let run = || setup(&world, "--yes").env("SHELL", name).finish();
        run().exits(1).says("the shim is not the first cargo").says(advice).never_mentions(SUCCESS);
        run().exits(1).says(advice);
        world.write("../home/own-profile", world.read("../home/.profile"));
        run().passes().never_mentions(advice);
    }
}

#[test]
fn nushell_gets_the_block_in_its_own_config_and_language() {
    let world = World::new();
    let read_config = r#"PATH=$(sed -n 's/^$env.PATH = .*prepend "\(.*\)".*/\1/p' $XDG_CONFIG_HOME/nushell/config.nu):$PATH"#;
    world.program("nu", &format!("{read_config}; {RUN_COMMAND}"));
    setup(&world, "--yes").env("SHELL", "nu").finish().passes().says(SUCCESS);
    setup(&world, "--undo --yes").finish().passes();
    assert!(!world.has("../config/nushell"));
}

#[test]
fn a_profile_that_skips_or_overrules_the_block_is_noticed_even_if_this_shell_has_the_shims() {
    for (shell, file, text) in
        [("bash", BASHRC, "return\n"), ("zsh", "../home/.zlogin", "PATH=$PROJECT/../bin:$PATH\n")]
    {
        let world = World::new();
        world.program("cargo", "");
        world.write(file, text);
        let with_shims = format!("{}:{}", world.path("../data/marshal/bin").display(), world.search_path());
        let done = setup(&world, "--yes").env("SHELL", shell).env("PATH", with_shims).finish();
        done.exits(1).says("the shim is not the first cargo").says("export PATH=").never_mentions(SUCCESS);
    }
}

#[test]
fn a_shell_that_gives_no_answer_is_a_warning_and_no_success() {
    let world = World::new();
    world.program("quits", "");
    world.program("hangs", "exec hold shell");
    for (shell, cause) in [("missing", "No such file"), ("quits", "did not run"), ("hangs", "still starting")]
    {
        let done = setup(&world, "--yes").env("SHELL", shell).finish().passes();
        done.says("cannot tell whether").says(cause).says("first on PATH").never_mentions(SUCCESS);
    }
    assert!(!is_alive(world.began("shell")));
}
