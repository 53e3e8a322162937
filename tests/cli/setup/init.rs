//! The `init`, `list`, `doctor` and `completions` commands.

use crate::support::*;

const SCRIPTS: &str = r#"{ "scripts": { "build": "echo built web", "test": "true", "prebuild": "true", "dev": "true", "lint:css": "true" } }"#;

#[test]
fn init_fits_a_workspace_with_an_xtask_and_a_web_package() {
    let world = World::new();
    world.package("app", "fn main() {}");
    world.write("xtask/Cargo.toml", "[package]\nname = 'xtask'\nedition = '2024'");
    world.write("xtask/src/main.rs", r#"fn main() { println!("{:?}", std::env::args().nth(1)) }"#);
    world.write("Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['app', 'xtask']");
    world.write("web/package.json", SCRIPTS);
    world.worktrees(&[]);

    world.marshal("init").current_dir(world.path("app/src")).finish().passes().says("Created");
    let names = json!([
        "build",
        "check",
        "test",
        "clippy",
        "xtask",
        "web-build",
        "web-test",
        "web-dev",
        "web-lint:css"
    ]);
    assert_eq!(each(&world.json("list"), "name"), names);
    assert_eq!(world.json("list")[7]["needs"], json!([]));
    world.run("check").passes();
    world.run("run build web-build").passes().shows("built web");
    world.run("run xtask -- dist").passes().prints("Some(\"dist\")\n");
}

#[test]
fn init_writes_something_that_runs_in_a_node_package_and_in_an_empty_folder() {
    let world = World::new();
    world.run("init").passes();
    world.run("run build").passes().shows("nothing to build yet");

    world.write("package.json", SCRIPTS);
    let before = world.read("marshal.toml");
    world.run("init").exits(1).says("`--force` replaces it");
    assert_eq!(world.read("marshal.toml"), before);
    world.run("init --force").passes();
    world.run("run build").passes().shows("built web");
}

#[test]
fn every_template_is_offered_and_runs() {
    let world = World::new();
    world.package("", "fn main() {}");
    world.write("package.json", SCRIPTS);
    world.write("web/package.json", SCRIPTS);
    for file in std::fs::read_dir(repository().join("templates")).unwrap() {
        let file = file.unwrap().path();
        world.marshal("init --force --template").arg(file.file_stem().unwrap()).finish().passes();
        assert_eq!(world.read("marshal.toml"), world.read(&file));
        let steps = each(&world.json("list"), "name");
        world
            .marshal("run")
            .args(steps.as_array().unwrap().iter().map(|step| step.as_str().unwrap()))
            .finish()
            .passes();
    }
    world.run("init --force --template rsut").exits(1).says("rust");
}

#[test]
fn run_with_no_step_shows_the_list_and_exits_1() {
    let world = World::with(
        "resources.db.capacity = 2\nsteps.e2e = { run = 'true', description = 'End to end', needs = { db = 2 } }",
    );
    let listed = "STEP  NEEDS  DOES\ne2e   db=2   End to end\n";
    world.run("list").passes().prints(listed);
    world.run("run").exits(1).prints(listed);
    World::new().run("run").exits(1).says("cargo marshal init");
}

#[test]
fn doctor_gives_a_fix_for_each_finding() {
    let world = World::new();
    assert!(each(&world.json("doctor"), "verdict").as_array().unwrap().iter().all(|verdict| verdict == "ok"));

    world.write("marshal.toml", "nonsense");
    let findings = world
        .marshal("doctor --json")
        .env("MARSHAL_DIR", "/dev/null/state")
        .env("PATH", "")
        .finish()
        .exits(1)
        .json();
    let faults: Value =
        findings.as_array().unwrap().iter().filter(|finding| finding["fix"].is_string()).cloned().collect();
    assert_eq!(each(&faults, "check"), json!(["state folder", "config", "PATH"]));
}

#[test]
fn each_shell_completes_commands_flags_and_step_names() {
    let world = World::with("steps.'lint:css'.run = 'echo linted-$0'\nresources.database = {}");
    world.write(
        "../zsh/.zshrc",
        "PS1='ready> '; autoload -U compinit; compinit -u -D; source <(cargo-marshal completions zsh)",
    );
    world.write(
        "../early/.zshrc",
        "PS1='ready> '; source <(cargo-marshal completions zsh); autoload -U compinit; compinit -u -D",
    );
    world.write("../bashrc", "PS1='ready> '; eval \"$(cargo-marshal completions bash)\"");
    for shell in
        ["bash --rcfile ../bashrc -i", "env ZDOTDIR=../zsh zsh -d -i", "env ZDOTDIR=../early zsh -d -i"]
    {
        let terminal = Terminal::open(&world, 120, shell);
        assert_eq!(terminal.shows("ready>"), ["ready>"]);
        for (keys, line) in [
            ("cargo marshal ru\t", "cargo marshal run"),
            ("li\t", "run lint:css"),
            ("--keep\t", "lint:css --keep-going"),
            ("--resource da\t", "--resource database"),
        ] {
            terminal.press(keys);
            terminal.shows(line);
        }
    }
    let script = "cargo-marshal completions fish | source; complete -C 'cargo-marshal run li'; complete -C 'cargo marshal sta'";
    world
        .command("fish")
        .args(["--no-config", "-c", script])
        .finish()
        .passes()
        .shows("lint:css")
        .shows("status\t");
}

#[test]
fn init_covers_each_crate_below_and_gives_no_slot_to_what_never_ends() {
    let world = World::new();
    for folder in ["api", "worker"] {
        world.package(folder, "fn main() {}");
    }
    world.write(
        "package.json",
        r#"{ "scripts": { "test:dev": "jest", "build:watch": "tsc -w", "docs:dev": "vitepress" } }"#,
    );
    world.run("init").passes();
    world.run("run api-check worker-check").passes();
    assert_eq!(
        each(&world.json("list"), "needs").as_array().unwrap()[8..],
        [json!(["build"]), json!([]), json!([])]
    );
}

#[test]
fn init_keeps_the_default_number_of_builds() {
    let world = World::new();
    world.package("", "fn main() {}");
    world.write("package.json", SCRIPTS);
    world.write("web/package.json", SCRIPTS);
    world.write("../config/marshal/marshal.toml", "cpus = 32");
    for template in
        ["", "--template rust", "--template node", "--template rust-node", "--template integration"]
    {
        world.run(&format!("init --force {template}")).passes();
        assert_eq!(world.resource("build")["capacity"], 8, "{template}");
    }
}
