//! The ways to start a build, and crates with real dependencies for each to build.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::programs::on_path;
use crate::repository::run;
use crate::sandbox::Sandbox;

pub const DEPENDENCIES: &str = r#"
clap = { version = "4", features = ["derive"] }
regex = "1"
serde = { version = "1", features = ["derive"] }
toml = "1"
"#;
/// What each of the four cold projects depends on: a command line, a server, a parser and a solver.
/// Each is about as much work as the next.
pub const DIFFERENT: [&str; 4] = [
    DEPENDENCIES,
    r#"
tokio = { version = "1", features = ["full"] }
tracing = "0.1"
tracing-subscriber = "0.3"
"#,
    r#"
jiff = "1"
nom = "8"
pulldown-cmark = "0.13"
semver = "1"
serde_json = "1"
thiserror = "2"
"#,
    r#"
itertools = "0.14"
ndarray = "0.16"
num = "0.4"
petgraph = "0.8"
rand = "0.9"
rayon = "1"
thiserror = "2"
"#,
];
const MAIN: &str = r#"
use clap::Parser;

#[derive(Parser, serde::Serialize)]
struct Search {
    pattern: String,
}

fn main() {
    let search = Search::parse();
    println!("{:?} {:?}", regex::Regex::new(&search.pattern), toml::to_string(&search));
}
"#;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Plain,
    Flock,
    Taskguard,
    Mbx,
    Marshal,
}

/// One way, with state and projects of its own.
pub struct Builder {
    pub way: Way,
    program: PathBuf,
    sandbox: Sandbox,
}

impl Way {
    pub const ALL: [Self; 5] = [Self::Plain, Self::Flock, Self::Taskguard, Self::Mbx, Self::Marshal];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "no tool",
            Self::Flock => "flock",
            Self::Taskguard => "taskguard",
            Self::Mbx => "mbx",
            Self::Marshal => "marshal",
        }
    }
}

impl Builder {
    /// None if the tool is not installed.
    pub fn new(way: Way, marshal: &Path) -> Result<Option<Self>> {
        let program = match way {
            Way::Plain => on_path("cargo"),
            Way::Marshal => Some(marshal.into()),
            tool => on_path(tool.name()),
        };
        program.map(|program| Ok(Self { way, program, sandbox: Sandbox::new(marshal)? })).transpose()
    }

    /// Each project has a `cfg` of its own, so that a cache cannot take one's work for another's.
    pub fn add_project(&self, name: &str, dependencies: &str) -> Result<()> {
        let folder = self.sandbox.join(name);
        ["src", ".cargo"].iter().try_for_each(|inner| fs::create_dir_all(folder.join(inner)))?;
        let package =
            format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n\n[dependencies]{dependencies}");
        fs::write(folder.join("Cargo.toml"), package)?;
        fs::write(folder.join(".cargo/config.toml"), format!("build.rustflags = ['--cfg', '{name}']"))?;
        fs::write(
            folder.join("src/main.rs"),
            if dependencies == DEPENDENCIES { MAIN } else { "fn main() {}" },
        )?;
        run(self.sandbox.command("cargo").args(["fetch", "--quiet"]).current_dir(folder))
    }

    /// One project, which also has C to compile, in a repository with these worktrees.
    pub fn add_worktrees(&self, names: &[&str]) -> Result<()> {
        let Some((first, others)) = names.split_first() else { return Ok(()) };
        self.add_project(first, &format!("{DEPENDENCIES}zstd = \"0.13\"\n"))?;
        self.edit(first, 0)?;
        let git = |line: &str| {
            let author = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"];
            run(self
                .sandbox
                .command("git")
                .args(author)
                .args(line.split(' '))
                .current_dir(self.sandbox.join(first)))
        };
        ["init -q", "add .", "commit -qm start"].into_iter().try_for_each(git)?;
        others.iter().try_for_each(|name| git(&format!("worktree add -q --detach ../{name}")))
    }

    pub fn set_warm_start(&self, is_on: bool) -> Result<()> {
        let folder = self.sandbox.join("config/marshal");
        fs::create_dir_all(&folder)?;
        Ok(fs::write(folder.join("marshal.toml"), format!("warm-start = {is_on}"))?)
    }

    /// Changes one line.
    pub fn edit(&self, project: &str, number: usize) -> Result<()> {
        let main = MAIN.replace("{:?} {:?}", &format!("{number} {{:?}} {{:?}}"));
        Ok(fs::write(self.sandbox.join(project).join("src/main.rs"), main)?)
    }

    /// Removes what has been built of these projects, and any cache. What a tool has learned stays.
    pub fn make_cold(&self, projects: &[&str]) -> Result<()> {
        let targets = projects.iter().map(|name| self.sandbox.join(name).join("target"));
        let existing =
            targets.chain([self.sandbox.join("cache")]).filter(|path| path.symlink_metadata().is_ok());
        existing.into_iter().try_for_each(|path| Ok(fs::remove_dir_all(path)?))
    }

    pub fn build(&self, project: &str) -> Command {
        let mut command = self.sandbox.command(&self.program);
        match self.way {
            Way::Plain | Way::Mbx => command.arg("build"),
            Way::Flock => command.args(["../lock", "cargo", "build"]),
            Way::Taskguard => command.args(["--", "cargo", "build"]),
            Way::Marshal => command.args(["run", "build"]),
        };
        command.env("TASKGUARD_DIR", self.sandbox.join("taskguard")).env("TASKGUARD_RECORDER_IDLE_EXIT", "1");
        command.env("XDG_DATA_HOME", self.sandbox.join("data"));
        command.current_dir(self.sandbox.join(project)).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}
