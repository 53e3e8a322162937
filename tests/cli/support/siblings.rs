//! Worktrees of a program whose dependencies come from a registry on disk.

use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use super::{Done, Finish, Value, World, json};

const BASE: &str = r#"
pub fn text() -> String {
    format!("base-{} loud={} flag={}", env!("CARGO_PKG_VERSION"), cfg!(feature = "loud"), cfg!(flag))
}"#;
const TOP_SCRIPT: &str = r#"
fn main() {
    let out = std::env::var("OUT_DIR").unwrap();
    std::fs::write(format!("{out}/made.rs"), "pub fn made() -> &'static str { \"top\" }").unwrap();
    println!("cargo::rustc-link-search=native={out}");
    println!("cargo::rerun-if-changed=build.rs");
}"#;
const TOP: &str = r#"
include!(concat!(env!("OUT_DIR"), "/made.rs"));
pub fn text() -> String { format!("{}({})", made(), base::text()) }"#;
const MAKER: &str = r#"
#[proc_macro]
pub fn word(_: proc_macro::TokenStream) -> proc_macro::TokenStream { "\"macro\"".parse().unwrap() }"#;
const MANIFEST: &str = "[workspace]\n[package]\nname = 'app'\nedition = '2024'\n[features]\nloud = ['base/loud']\n\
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

    /// The program's own crates and its dependencies, counting the build script of `top`.
    pub const CRATES: u64 = 6;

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
        world.write(".gitignore", "/target\n*.local\n");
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

    /// Adds a library to the workspace, whose `text()` the program prints too.
    pub fn add_member(&self, name: &str, manifest_tables: &str, files: &[(&str, &str)]) {
        self.write(
            format!("{name}/Cargo.toml"),
            format!("[package]\nname = '{name}'\nedition = '2024'\n{manifest_tables}"),
        );
        files.iter().for_each(|(file, text)| self.write(format!("{name}/{file}"), text));
        self.depend_on(name, &format!("{{ path = '{name}' }}"));
    }

    /// Publishes the macro `NAME::text!()`, which expands to the string that the expression `body` gives it.
    pub fn publish_macro(&self, name: &str, body: &str) {
        let source = format!(
            "#[proc_macro] pub fn text(_: proc_macro::TokenStream) -> proc_macro::TokenStream {{\n\
             let text: String = {{ {body} }}; format!(\"{{text:?}}\").parse().unwrap() }}"
        );
        self.publish_version(name, "1.0.0", "[lib]\nproc-macro = true", &[], &[("src/lib.rs", &source)]);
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

    /// Runs the program through marshal, and checks that it prints what a cold build by plain cargo does in the same
    /// place. `variables` are shell assignments, and `flags` go to cargo.
    #[track_caller]
    pub fn compare_with_cold_build(&self, worktree: &str, variables: &str, flags: &str) -> Done {
        let warm = self.passes_in(worktree, &format!("{variables} marshal run app -- {flags}"));
        let cold = format!(
            "mv target ../warm && {variables} cargo run {flags} && rm -r target && mv ../warm target"
        );
        warm.prints(&self.passes_in(worktree, &cold).stdout)
    }

    pub fn explanation(&self, worktree: &str) -> Value {
        self.passes_in(worktree, "marshal cache explain --json").json()
    }

    /// Checks which units of the worktree's last build had a reason of their own. Each is given as its package, its
    /// reason and any subject, in alphabetical order and with commas between them.
    #[track_caller]
    pub fn assert_misses(&self, worktree: &str, expected: &str) {
        let describe = |unit: &Value| {
            Vec::from_iter(["package", "reason", "subject"].iter().filter_map(|field| unit[field].as_str()))
                .join(" ")
        };
        let mut misses =
            Vec::from_iter(self.explanation(worktree)["compiled"].as_array().unwrap().iter().map(describe));
        misses.sort();
        assert_eq!(misses.join(", "), expected);
    }

    /// Checks that the worktree's last build reused something, and compiled nothing.
    #[track_caller]
    pub fn assert_all_reused(&self, worktree: &str) {
        let explanation = self.explanation(worktree);
        assert!(explanation["compiled_crates"] == 0 && explanation["reused_crates"] != 0, "{explanation:#}");
    }

    pub fn commit(&self, worktree: &str) {
        self.passes_in(
            worktree,
            "git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm next",
        );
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
