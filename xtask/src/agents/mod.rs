//! Tests marshal with the real Claude Code and Codex, each in its own sandbox, with a mock model and no
//! network but loopback.

mod home;
mod model;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use crate::programs::on_path;
use crate::repository::{Profile, binary, root, run};
use crate::sandbox::wait_until;
use home::{Agent, CODEX_CONFIG, Home};
use model::Model;

const PACKAGES: [&str; 2] = ["@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3"];
const TOOLS: &str = "target/agents";
const BOTH: [Agent; 2] = [Agent::Claude, Agent::Codex];
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A build script that keeps running until the home folder has a file named `go`.
const BUILD_SCRIPT: &str = r#"fn main() {
    let go = std::path::Path::new(&std::env::var("HOME").unwrap()).join("go");
    while !go.exists() { std::thread::sleep(std::time::Duration::from_millis(20)); }
}"#;
const STEPS: &str =
    "steps.test.shell = 'echo begun && until [ -e ~/done ]; do sleep 0.1; done && echo the-answer'";

#[derive(Args)]
pub struct Agents {
    /// The binary to test. Xtask sets this when it restarts itself inside the network namespace
    #[arg(long, hide = true)]
    isolated_binary: Option<PathBuf>,
}

impl Agents {
    pub fn run(self) -> Result<()> {
        if let Some(marshal) = self.isolated_binary {
            return check_agents(&marshal);
        }
        for program in ["bwrap", "socat", "ip", "unshare"] {
            ensure!(on_path(program).is_some(), "this needs Linux, with `{program}` on PATH");
        }
        let install = ["install", "--no-package-lock", "--no-audit", "--no-fund", "--prefix", TOOLS];
        run(Command::new("npm").args(install).args(PACKAGES).current_dir(root()))?;
        let mut inside = Command::new("unshare");
        if !nix::unistd::geteuid().is_root() {
            inside.arg("--map-root-user");
        }
        inside.arg("--net");
        run(inside
            .arg(std::env::current_exe()?)
            .args(["agents", "--isolated-binary"])
            .arg(binary(Profile::Debug)?))
    }
}

fn check_agents(marshal: &Path) -> Result<()> {
    let routes = fs::read_to_string("/proc/self/net/route")?;
    ensure!(
        routes.lines().skip(1).all(|route| route.starts_with("lo\t")),
        "there is a network beside loopback"
    );
    run(Command::new("ip").args(["link", "set", "lo", "up"]))?;
    let home = Home::new(marshal, &root().join(TOOLS).join("node_modules/.bin"))?;
    home.write(".config/marshal/marshal.toml", "resources.build.capacity = 1")?;
    for folder in ["a", "b"] {
        home.write(&format!("{folder}/Cargo.toml"), "[package]\nname = 'app'\nedition = '2024'")?;
        home.write(&format!("{folder}/src/lib.rs"), "")?;
        home.write(&format!("{folder}/build.rs"), BUILD_SCRIPT)?;
        home.write(&format!("{folder}/marshal.toml"), STEPS)?;
        home.write(&format!("{folder}/.gitignore"), "/target")?;
        run(home.command("git", folder).args(["init", "-q", "-b", &format!("topic-{folder}")]))?;
    }

    for agent in BOTH {
        announce(&format!("that before `setup`, `doctor` in {agent:?} finds the queue out of reach"));
        let doctor = format!("{} doctor", marshal.display());
        home.ask(agent, "a", &doctor)?.saw(&["a sandbox that cannot reach the queue"])?;
    }
    home.marshal("setup --yes --quiet")?;
    for order in [BOTH, [Agent::Codex, Agent::Claude]] {
        announce(&format!("that a plain `cargo build` of {:?} waits for one of {:?}", order[1], order[0]));
        check_builds_queue(&home, order)?;
    }
    for agent in BOTH {
        announce(&format!("that in {agent:?} `doctor` passes, and `--detach` warns"));
        let line = "cargo marshal doctor && cargo marshal run --detach --resource r -- true";
        home.ask(agent, "a", line)?.saw(&[
            "it comes before",
            "can write the state folder",
            "the job will die",
        ])?;
        announce(&format!("that three of {agent:?} who `--share` cause one run"));
        check_three_share_one_run(&home, agent)?;
    }
    announce("that Codex has the shims and each project's own PATH");
    for folder in ["a", "b"] {
        home.ask(Agent::Codex, folder, "echo $PATH")?.saw(&["marshal/bin:", &format!("/{folder}/venv:")])?;
    }
    announce("that Codex reaches the queue with a permission profile, and with no login shell");
    check_codex_with_other_settings(&home)?;
    announce("that after `setup --undo` no agent has the shim");
    home.marshal("setup --undo --yes --quiet")?;
    for agent in BOTH {
        let printed = home.ask(agent, "a", "echo $PATH")?.saw(&["/bin"])?;
        ensure!(!printed.contains("marshal/bin"), "{agent:?} still has {printed}");
    }
    Ok(())
}

fn check_builds_queue(home: &Home, [first, second]: [Agent; 2]) -> Result<()> {
    let _ = fs::remove_file(home.join("go"));
    for target in ["a/target", "b/target"] {
        let _ = fs::remove_dir_all(home.join(target));
    }
    let is_listed = |role: &str, agent: Agent, branch: &str| {
        let party = home.json("status --resource build")?["resources"][0][role][0].clone();
        Ok(party["agent"] == format!("{agent:?}").to_lowercase() && party["branch"] == branch)
    };
    let holder = home.ask(first, "a", "cargo build")?;
    wait_until("the first build holds the slot", POLL_INTERVAL, || is_listed("holders", first, "topic-a"))?;
    let waiter = home.ask(second, "b", "cargo build")?;
    wait_until("the second build waits", POLL_INTERVAL, || is_listed("waiters", second, "topic-b"))?;
    ensure!(!home.join("b/target").exists(), "the second build has begun");
    eprint!("{}", home.marshal("status")?);
    home.write("go", "")?;
    holder.saw(&["Finished"])?;
    waiter.saw(&["1st in line", "Finished"])?;
    Ok(())
}

fn check_codex_with_other_settings(home: &Home) -> Result<()> {
    const SETTINGS: &str =
        "allow_login_shell = false\ndefault_permissions = 'own'\npermissions.own.extends = ':workspace'\n";
    const DOCTOR: &str = "cargo marshal doctor";

    home.write(CODEX_CONFIG, &(SETTINGS.to_owned() + &fs::read_to_string(home.join(CODEX_CONFIG))?))?;
    home.ask(Agent::Codex, "a", DOCTOR)?.saw(&["a sandbox that cannot reach the queue"])?;
    home.marshal("setup --yes --quiet")?;
    home.ask(Agent::Codex, "a", DOCTOR)?.saw(&["it comes before", "can write the state folder"])?;
    check_three_share_one_run(home, Agent::Codex)
}

fn check_three_share_one_run(home: &Home, agent: Agent) -> Result<()> {
    const LINE: &str = "cargo marshal run --share test 2>&1 | tee -a target/said";

    let _ = fs::remove_file(home.join("done"));
    home.write("a/target/said", "")?;
    home.marshal("clean --quiet")?;
    // The agents share one model server, since its address is in their environment and so in the job key.
    let model = Rc::new(Model::asking_for(LINE)?);
    let mut conversations = Vec::new();
    for count in 1..=3 {
        conversations.push(home.start(agent, "a", model.clone())?);
        let have_begun =
            || Ok(fs::read_to_string(home.join("a/target/said"))?.matches("begun").count() == count);
        wait_until("each has the start of the output", POLL_INTERVAL, have_begun)?;
    }
    home.write("done", "")?;
    for conversation in conversations {
        conversation.saw(&["the-answer"])?;
    }
    let jobs = home.json("jobs")?;
    ensure!(jobs.as_array().map(Vec::len) == Some(1) && jobs[0]["exit_code"] == 0, "the jobs are {jobs:#}");
    Ok(())
}

fn announce(check: &str) {
    eprintln!("    Checking {check}");
}
