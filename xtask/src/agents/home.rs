//! A temporary home folder, in which programs run with none of the user's environment.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::model::Model;
use crate::programs::on_path;
use crate::repository::read;
use crate::sandbox::wait_until;

pub const CODEX_CONFIG: &str = ".codex/config.toml";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
}

/// The folder, and the `PATH` of the programs that run in it.
pub struct Home {
    folder: TempDir,
    search_path: OsString,
}

/// An agent that has been asked to run a command.
pub struct Conversation {
    child: Child,
    model: Rc<Model>,
    log: NamedTempFile,
}

impl Home {
    /// Creates the home. `tools` is the folder that has the agents' programs.
    pub fn new(marshal: &Path, tools: &Path) -> Result<Self> {
        // Codex may write all of `/tmp`, which would hide a missing permission.
        let folder = tempfile::tempdir_in("/var/tmp")?;
        let bin = folder.path().join("bin");
        fs::create_dir(&bin)?;
        std::os::unix::fs::symlink(marshal, bin.join("cargo-marshal"))?;
        for name in ["node", "bwrap", "socat"] {
            let program = on_path(name).with_context(|| format!("there is no {name}"))?;
            std::os::unix::fs::symlink(program, bin.join(name))?;
        }
        let toolchain =
            Path::new(read(Command::new("rustc").args(["--print", "sysroot"]))?.trim()).join("bin");
        let search_path =
            std::env::join_paths([bin, tools.into(), toolchain, "/usr/bin".into(), "/bin".into()])?;
        let home = Self { folder, search_path };
        home.write(
            ".claude/settings.json",
            r#"{ "sandbox": { "enabled": true, "failIfUnavailable": true } }"#,
        )?;
        home.write(CODEX_CONFIG, "sandbox_mode = 'workspace-write'\n")?;
        // Codex starts a login shell, in which Debian sets `PATH` anew. This profile also gives each project a
        // folder of its own there, as direnv would.
        let profile = format!("export PATH=\"$PWD/venv:{}\"\n", home.search_path.display());
        for file in [".profile", ".zprofile"] {
            home.write(file, &profile)?;
        }
        Ok(home)
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.join(name);
        fs::create_dir_all(path.parent().context("it has no folder")?)?;
        Ok(fs::write(path, text)?)
    }

    pub fn command(&self, program: impl AsRef<OsStr>, folder: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", self.folder.path())
            .env("PATH", &self.search_path)
            .env("SHELL", "/bin/bash");
        command.current_dir(self.join(folder)).stdin(Stdio::null());
        command
    }

    pub fn marshal(&self, args: &str) -> Result<String> {
        read(self.command("cargo-marshal", "").args(args.split(' ')))
    }

    pub fn json(&self, args: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.marshal(&format!("{args} --json"))?)?)
    }

    /// Starts an agent in `folder`, with a mock model that asks it to run `line`.
    pub fn ask(&self, agent: Agent, folder: &str, line: &str) -> Result<Conversation> {
        self.start(agent, folder, Rc::new(Model::asking_for(line)?))
    }

    pub fn start(&self, agent: Agent, folder: &str, model: Rc<Model>) -> Result<Conversation> {
        let url = format!("http://127.0.0.1:{}", model.port);
        let mut command;
        match agent {
            Agent::Claude => {
                command = self.command("claude", folder);
                command.args(["-p", "go", "--allowedTools", "Bash"]).env("ANTHROPIC_BASE_URL", url);
                command.envs([
                    ("ANTHROPIC_API_KEY", "made-up"),
                    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                ]);
            }
            Agent::Codex => {
                let provider =
                    format!(r#"{{name="mock",base_url="{url}/v1",env_key="MOCK_KEY",wire_api="responses"}}"#);
                command = self.command("codex", folder);
                command.args("exec --skip-git-repo-check -m mock -c model_provider=mock -c".split(' '));
                command.arg(format!("model_providers.mock={provider}")).arg("go").env("MOCK_KEY", "made-up");
            }
        }
        let log = NamedTempFile::new_in(self.folder.path())?;
        let output = log.reopen()?;
        Ok(Conversation { child: command.stdout(output.try_clone()?).stderr(output).spawn()?, model, log })
    }
}

impl Conversation {
    /// Waits for the agent to end, checks that its command printed each expected text, and returns the output.
    pub fn saw(mut self, expected: &[&str]) -> Result<String> {
        wait_until("the agent ends", Duration::from_millis(50), || Ok(self.child.try_wait()?.is_some()))?;
        let log = fs::read_to_string(&self.log)?;
        let printed =
            self.model.printed.try_recv().with_context(|| format!("the agent ran nothing:\n{log}"))?;
        ensure!(
            expected.iter().all(|words| printed.contains(words)),
            "some of {expected:?} are not in:\n{printed}"
        );
        Ok(printed)
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
