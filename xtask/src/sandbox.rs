//! A temporary folder with a queue of its own, apart from the user's and from that of any step that runs xtask.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

use crate::repository::read;

/// The folder, and the marshal binary that runs in it.
pub struct Sandbox {
    folder: TempDir,
    binary: PathBuf,
}

impl Sandbox {
    pub fn new(binary: &Path) -> Result<Self> {
        Ok(Self { folder: tempfile::tempdir()?, binary: binary.into() })
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command.env("MARSHAL_DIR", self.join("state")).env("XDG_CONFIG_HOME", self.join("config"));
        command.env("XDG_CACHE_HOME", self.join("cache")).env("MARSHAL_SHIM", "off");
        // `cargo run` sets `LD_LIBRARY_PATH`, and the loader's search of it would add to every program's time.
        for name in [
            "MARSHAL_TICKETS",
            "MARSHAL_CAPTURED",
            "MARSHAL_TEAM_URL",
            "CARGO_MAKEFLAGS",
            "CARGO_TARGET_DIR",
            "CARGO_BUILD_RUSTC_WRAPPER",
            "LD_LIBRARY_PATH",
        ] {
            command.env_remove(name);
        }
        command
    }

    pub fn marshal(&self, args: &str) -> Command {
        let mut command = self.command(&self.binary);
        command.args(args.split_whitespace());
        command
    }

    pub fn json(&self, args: &str) -> Result<Value> {
        Ok(serde_json::from_str(&read(self.marshal(args).arg("--json"))?)?)
    }
}

pub fn pid(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

/// Polls until `condition` is true, and fails if that takes two minutes.
pub fn wait_until(what: &str, interval: Duration, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    const TIMEOUT: Duration = Duration::from_secs(120);
    let began = Instant::now();
    while !condition()? {
        ensure!(began.elapsed() < TIMEOUT, "waited {TIMEOUT:?} in vain until {what}");
        std::thread::sleep(interval);
    }
    Ok(())
}
