//! Worktrees of a program whose dependencies come from a registry on disk.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use super::{Done, Finish, Process, World, json};

const BASE: &str = r#"
pub fn text() -> String {
    format!("base-{} loud={} flag={}", env!("CARGO_PKG_VERSION"), cfg!(feature = "loud"), cfg!(flag))
}"#;
/// The build script of `top`. It runs the command in `$PAUSE`, such as `hold a`, and then fails if `$FAIL` is set.
/// Cargo tracks neither variable.
const TOP_SCRIPT: &str = r#"
fn main() {
    let out = std::env::var("OUT_DIR").unwrap();
    if let Ok(pause) = std::env::var("PAUSE") {
        std::process::Command::new("sh").args(["-c", &pause]).status().unwrap();
        if std::env::var("FAIL").is_ok() { std::process::exit(1) }
    }
    std::fs::write(format!("{out}/made.rs"), "pub fn made(text: &str) -> &str { &text[..3] }").unwrap();
    std::fs::write(format!("{out}/spare.txt"), "spare").unwrap();
    println!("cargo::rustc-link-search=native={out}");
    println!("cargo::rerun-if-changed=build.rs");
}"#;
const TOP: &str = r#"
include!(concat!(env!("OUT_DIR"), "/made.rs"));
pub fn text() -> String { format!("{}({})", made("top!"), base::text()) }"#;
const MAKER: &str = r#"
#[proc_macro]
pub fn word(_: proc_macro::TokenStream) -> proc_macro::TokenStream { "\"macro\"".parse().unwrap() }"#;
const MANIFEST: &str = "[package]\nname = 'app'\nedition = '2024'\n[features]\nloud = ['base/loud']\n\
    [dependencies]\nown.path = 'own'\nbase = '1'\nmaker = '1'\ntop = '1'\n";
const MAIN: &str = r#"fn main() { print!("main {} {} {}", own::NAME, maker::word!(), top::text()) }"#;

/// A world whose project has several worktrees, each at `../NAME`.
pub struct Siblings(World);

impl Deref for Siblings {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Siblings {
    /// What the program prints unless a test changes it.
    pub const PRINTS: &str = "main own macro top(base-1.0.0 loud=false flag=false)";

    /// Creates a worktree for each of the space-separated names.
    pub fn new(names: &str) -> Self {
        Self::prepared(names, |_| {})
    }

    /// Works like `new`, but first lets `prepare` publish more crates and change the project.
    pub fn prepared(names: &str, prepare: impl FnOnce(&Self)) -> Self {
        let world = Self(World::with(
            "warm-start = true\ncpus = 4\nresources.build.capacity = 'auto'\nsteps.app = { cargo = 'run', needs = 'build' }\n",
        ));
        let registry = world.path("../registry");
        world.write(
            "../cargo-home/config.toml",
            format!(
                "source.crates-io.replace-with = 'disk'\nsource.disk.local-registry = '{}'\n",
                registry.display()
            ),
        );
        world.publish_base("1.0.0");
        world.publish("top", &["base"], &[("build.rs", TOP_SCRIPT), ("src/lib.rs", TOP)]);
        world.publish_version("maker", "1.0.0", "[lib]\nproc-macro = true", &[], &[("src/lib.rs", MAKER)]);
        world.write("Cargo.toml", MANIFEST);
        world.write("src/main.rs", MAIN);
        world.write("own/Cargo.toml", "[package]\nname = 'own'\nedition = '2024'");
        world.write("own/src/lib.rs", r#"pub const NAME: &str = "own";"#);
        prepare(&world);
        world.sh("cargo generate-lockfile").finish().passes();
        let paths: Vec<String> = names.split(' ').map(|name| format!("../{name}")).collect();
        world.worktrees(&Vec::from_iter(paths.iter().map(String::as_str)));
        world
    }

    pub fn publish_base(&self, version: &str) {
        self.publish_version("base", version, "[features]\nloud = []", &[], &[("src/lib.rs", BASE)]);
    }

    pub fn publish(&self, name: &str, dependencies: &[&str], files: &[(&str, &str)]) {
        self.publish_version(name, "1.0.0", "", dependencies, files);
    }

    /// Adds a dependency, and has the program print its `text()` too.
    pub fn depend_on(&self, name: &str, requirement: &str) {
        self.append("Cargo.toml", &format!("{name} = {requirement}\n"));
        let call = format!(r#"); print!(" {{}}", {name}::text()) }}"#);
        self.write("src/main.rs", self.read("src/main.rs").replace(") }", &call));
    }

    pub fn append(&self, file: &str, text: &str) {
        self.write(file, self.read(file) + text);
    }

    pub fn sh_in(&self, worktree: &str, script: &str) -> Command {
        let mut command = self.sh(script);
        command.current_dir(self.path(format!("../{worktree}")));
        command
    }

    #[track_caller]
    pub fn passes_in(&self, worktree: &str, script: &str) -> Done {
        self.sh_in(worktree, script).finish().passes()
    }

    /// Runs the step `app` in a worktree, and checks that it passes.
    #[track_caller]
    pub fn app(&self, worktree: &str) -> Done {
        self.passes_in(worktree, "marshal run app")
    }

    /// Starts a build, and returns once the build script of `top` runs `pause`, which is `hold`, `spin` or `rest`.
    #[track_caller]
    pub fn start_paused_build(&self, worktree: &str, pause: &str, line: &str) -> Process {
        let process = self.sh_in(worktree, &format!("export PAUSE='{pause} {worktree}'; {line}")).start();
        self.began(worktree);
        process
    }

    /// Runs the program through marshal, and compares that with a cold build by plain cargo in the same worktree.
    ///
    /// Both must print the same and build the same units. `variables` are shell assignments, and `flags` go to cargo.
    #[track_caller]
    pub fn compare_with_cold_build(&self, worktree: &str, variables: &str, flags: &str) -> Done {
        let warm = self.passes_in(worktree, &format!("{variables} marshal run app -- {flags}"));
        let cold = self.passes_in(worktree, &format!("{variables} cargo run --target-dir cold {flags}"));
        let [warm_units, cold_units] =
            ["target", "cold"].map(|folder| self.units(&format!("../{worktree}/{folder}")));
        assert!(warm_units == cold_units && !warm_units.is_empty(), "{warm_units:#?} {cold_units:#?}");
        warm.prints(&cold.stdout)
    }

    /// Lists the fingerprint files in a build folder, by their paths within it.
    pub fn units(&self, folder: &str) -> BTreeSet<String> {
        let list = "find . -path '*fingerprint/*' -name '*.json'";
        self.sh(list).current_dir(self.path(folder)).finish().stdout.lines().map(str::to_owned).collect()
    }

    fn publish_version(
        &self,
        name: &str,
        version: &str,
        manifest_tables: &str,
        dependencies: &[&str],
        files: &[(&str, &str)],
    ) {
        let id = format!("{name}-{version}");
        let dependency_lines = dependencies.iter().map(|dependency| format!("{dependency} = '1'\n"));
        let folder = Path::new("../sources").join(&id);
        let package = format!(
            "[package]\nname = '{name}'\nversion = '{version}'\nedition = '2024'\n{manifest_tables}\n[dependencies]\n"
        );
        self.write(folder.join("Cargo.toml"), package + &dependency_lines.collect::<String>());
        for (file, text) in files {
            self.write(folder.join(file), text);
        }
        let pack = format!(
            "mkdir -p ../registry && tar czf ../registry/{id}.crate -C ../sources {id} && openssl dgst -sha256 -r ../registry/{id}.crate"
        );
        let checksum = self.sh(&pack).finish().passes().stdout[..64].to_owned();
        let describe = |name| json!({ "name": name, "req": "1", "features": [], "optional": false, "default_features": true });
        let features = if name == "base" { json!({ "loud": [] }) } else { json!({}) };
        let deps = Vec::from_iter(dependencies.iter().map(describe));
        let entry =
            json!({ "name": name, "vers": version, "deps": deps, "cksum": checksum, "features": features });
        let index_folder = if name.len() == 3 {
            format!("3/{}", &name[..1])
        } else {
            format!("{}/{}", &name[..2], &name[2..4])
        };
        self.append(&format!("../registry/index/{index_folder}/{name}"), &format!("{entry}\n"));
    }
}

impl Done {
    /// Checks that cargo compiled exactly these crates, which are given in alphabetical order.
    #[track_caller]
    pub fn compiles(self, crates: &str) -> Self {
        let lines = self.stderr.lines().map(str::trim_start);
        let named =
            lines.filter_map(|line| line.strip_prefix("Compiling ").or(line.strip_prefix("Checking ")));
        let names: BTreeSet<&str> = named.map(|rest| rest.split(' ').next().unwrap()).collect();
        assert_eq!(Vec::from_iter(names).join(" "), crates, "{}", self.stderr);
        self
    }
}
