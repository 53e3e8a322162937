//! The tools that can start a build, and the projects with real dependencies that they build.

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
/// The dependencies of the four cold projects: a command-line tool, a server, a parser and a solver.
/// They take about equally long to build.
pub const COLD_DEPENDENCIES: [&str; 4] = [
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

/// A tool through which cargo is started.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Launcher {
    Plain,
    Flock,
    Taskguard,
    Mbx,
    Marshal,
}

/// One launcher, with its own state and projects.
pub struct Builder {
    pub launcher: Launcher,
    program: PathBuf,
    sandbox: Sandbox,
}

impl Launcher {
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
    /// Returns `None` if the tool is not installed.
    pub fn new(launcher: Launcher, marshal: &Path) -> Result<Option<Self>> {
        let program = match launcher {
            Launcher::Plain => on_path("cargo"),
            Launcher::Marshal => Some(marshal.into()),
            tool => on_path(tool.name()),
        };
        program.map(|program| Ok(Self { launcher, program, sandbox: Sandbox::new(marshal)? })).transpose()
    }

    /// Adds a project with a `cfg` of its own, so that a cache cannot reuse another project's work for it.
    pub fn add_project(&self, name: &str, dependencies: &str) -> Result<()> {
        let folder = self.sandbox.join(name);
        for inner in ["src", ".cargo"] {
            fs::create_dir_all(folder.join(inner))?;
        }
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

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.sandbox.join(name)
    }

    /// Runs git or cargo plainly in a project. The `line` is split at its spaces.
    pub fn run_in(&self, project: &str, line: &str) -> Result<()> {
        let mut words = line.split(' ');
        let mut command = self.sandbox.command(words.next().unwrap_or_default());
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "bench")
                .env(format!("GIT_{role}_EMAIL"), "bench@example.invalid");
        }
        run(command.args(words).current_dir(self.sandbox.join(project)))
    }

    pub fn set_warm_start(&self, is_on: bool) -> Result<()> {
        self.write("config/marshal/marshal.toml", &format!("warm-start = {is_on}"))
    }

    /// Changes one line of the project's `main.rs`.
    pub fn edit(&self, project: &str, number: usize) -> Result<()> {
        let main = MAIN.replace("{:?} {:?}", &format!("{number} {{:?}} {{:?}}"));
        Ok(fs::write(self.sandbox.join(project).join("src/main.rs"), main)?)
    }

    /// Removes these projects' target folders, and any cache. What a tool has learned about them stays.
    pub fn make_cold(&self, projects: &[&str]) -> Result<()> {
        let targets = projects.iter().map(|name| self.sandbox.join(name).join("target"));
        for path in targets.chain([self.sandbox.join("cache")]) {
            if path.symlink_metadata().is_ok() {
                fs::remove_dir_all(path)?;
            }
        }
        Ok(())
    }

    pub fn write(&self, path: &str, text: &str) -> Result<()> {
        let path = self.sandbox.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        Ok(fs::write(path, text)?)
    }

    pub fn build(&self, project: &str) -> Command {
        self.cargo(project, "build")
    }

    /// Starts cargo through the tool. The `line` is split at its spaces.
    pub fn cargo(&self, project: &str, line: &str) -> Command {
        let through_tool =
            if self.launcher == Launcher::Plain { None } else { self.wrap(project, "cargo".as_ref()) };
        let mut command = through_tool.unwrap_or_else(|| self.command(&self.program, project));
        command.args(line.split(' '));
        command
    }

    /// Starts any other program through the tool. Returns `None` for a tool that can only start cargo.
    pub fn wrap(&self, project: &str, program: &Path) -> Option<Command> {
        let before: &[&str] = match self.launcher {
            Launcher::Plain => return Some(self.command(program, project)),
            Launcher::Mbx => return None,
            Launcher::Flock => &["../lock"],
            Launcher::Taskguard => &["--"],
            Launcher::Marshal => &["run", "--resource", "build", "--"],
        };
        let mut command = self.command(&self.program, project);
        command.args(before).arg(program);
        Some(command)
    }

    pub fn command(&self, program: &Path, project: &str) -> Command {
        let mut command = self.sandbox.command(program);
        command.env("TASKGUARD_DIR", self.sandbox.join("taskguard")).env("TASKGUARD_RECORDER_IDLE_EXIT", "1");
        command.env("XDG_DATA_HOME", self.sandbox.join("data"));
        command.current_dir(self.sandbox.join(project)).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}
