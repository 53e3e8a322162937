//! Helpers for tests with several worktrees.

use std::net::TcpListener;
use std::process::Command;

use crate::support::*;

/// Ports that no other test uses for as long as this value lives.
pub struct Ports {
    /// A listener on the port before the first keeps other tests from choosing the same ones.
    _claim: TcpListener,
    pub first: u16,
}

impl Ports {
    /// Returns 9 free ports, below those that the kernel hands out itself.
    pub fn claim() -> Self {
        eventually("some ports are free", || {
            let start = fastrand::u16(2000..3000) * 10;
            let claim = TcpListener::bind(("127.0.0.1", start)).ok()?;
            (1..10).all(|offset| TcpListener::bind(("127.0.0.1", start + offset)).is_ok()).then_some(())?;
            Some(Self { _claim: claim, first: start + 1 })
        })
    }

    /// Returns the value of `ports` for the first `count`.
    pub fn range(&self, count: u16) -> String {
        format!("'{}-{}'", self.first, self.first + count - 1)
    }
}

impl World {
    /// Prepares a marshal command in another folder.
    pub fn at(&self, folder: &str, line: &str) -> Command {
        let mut command = self.marshal(line);
        command.current_dir(self.path(folder));
        command
    }

    #[track_caller]
    pub fn json_at(&self, folder: &str, line: &str) -> Value {
        self.at(folder, line).arg("--json").finish().passes().json()
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.sh(script).finish().passes().stdout
    }

    /// Creates a repository with a program and a library with a build script, and adds these worktrees.
    pub fn with_crates(worktrees: &[&str]) -> Self {
        let world = Self::new();
        world.write(
            "Cargo.toml",
            "[package]\nname = 'app'\nedition = '2024'\n[dependencies]\npart.path = 'part'",
        );
        world.write("src/main.rs", PROGRAM);
        world.write("part/Cargo.toml", "[package]\nname = 'part'\nedition = '2024'");
        world.write(
            "part/src/lib.rs",
            r#"pub const WORD: &str = include_str!(concat!(env!("OUT_DIR"), "/word"));"#,
        );
        world.write("part/build.rs", BUILD_SCRIPT);
        world.write(".gitignore", "target\n");
        world.shell("cargo generate-lockfile -q");
        world.worktrees(worktrees);
        world
    }

    /// Builds through marshal, and dates everything in the worktree `days` back.
    #[track_caller]
    pub fn build_days_ago(&self, folder: &str, days: u64) {
        self.at(folder, "run build").finish().passes();
        self.age(folder, days);
    }

    pub fn age(&self, folder: &str, days: u64) {
        let time = jiff::Timestamp::now() - std::time::Duration::from_secs(days * 24 * 3600);
        let stamp = time.strftime("%Y%m%d%H%M.%S").to_string();
        self.sh(r#"find "$0" -type f -exec touch -t "$1" {} +"#)
            .arg(self.path(folder))
            .arg(stamp)
            .finish()
            .passes();
    }

    pub fn is_built(&self, folder: &str) -> bool {
        self.has(&format!("{folder}/target/debug/app"))
    }
}

/// Prints the library's word, and then waits for as long as the file that its argument names exists.
const PROGRAM: &str = r#"
fn main() {
    println!("{}", part::WORD);
    while std::env::args().nth(1).is_some_and(|file| std::path::Path::new(&file).exists()) {
        std::thread::sleep(std::time::Duration::from_millis(30));
    }
}"#;

/// Like many that compile C, this script takes one file of its last run for proof that the rest is there.
const BUILD_SCRIPT: &str = r#"
fn main() {
    let out = std::path::PathBuf::from(std::env::var("OUT_DIR").unwrap());
    if !out.join("done").exists() {
        std::fs::write(out.join("word"), "built").unwrap();
        std::fs::write(out.join("done"), "").unwrap();
    }
}"#;
