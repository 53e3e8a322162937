//! Makes the README's picture: the screen of `top`, while several worktrees build a real workspace.

mod svg;

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::pty::Winsize;

use crate::bench::{Builder, Launcher, workspace};
use crate::repository::{Profile, binary, root, run};
use crate::top_screen::TopScreen;

const WINDOW: Winsize = Winsize { ws_row: 25, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
/// This is long enough for the header to have a history, and for the builds to have estimates.
const WATCHED: Duration = Duration::from_secs(30);
const CONFIG: &str = r#"
warm-start = true
resources.build.capacity = "auto"
resources.db = { exclusive = true, scope = "repo" }
resources.web.ports = "4000-4999"
steps.build = { cargo = "build --workspace", needs = "build" }
steps.release = { cargo = "build --release", needs = "build" }
steps.test = { cargo = "test --workspace", needs = "build" }
steps.migrate = { run = "sleep 600", needs = "db" }
steps.e2e = { run = "sleep 600", needs = "db" }
steps.dev = { run = "sleep 600", needs = "web", service = true }
"#;
const CLAUDE: &str = "CLAUDE_CODE_SESSION_ID";
const CODEX: &str = "CODEX_THREAD_ID";

/// A run in the picture. `agent` is a variable and its value, which make marshal take the run for an agent's.
struct Run {
    worktree: &'static str,
    step: &'static str,
    agent: Option<(&'static str, &'static str)>,
}

const RUNS: [Run; 8] = [
    Run { worktree: "fix-login", step: "test", agent: Some((CLAUDE, "9f3c")) },
    Run { worktree: "search", step: "test", agent: Some((CLAUDE, "41d7")) },
    Run { worktree: "dark-mode", step: "release", agent: Some((CODEX, "b20e")) },
    Run { worktree: "billing", step: "release", agent: Some((CODEX, "77a1")) },
    Run { worktree: "app", step: "dev", agent: None },
    Run { worktree: "app", step: "migrate", agent: None },
    Run { worktree: "fix-login", step: "e2e", agent: Some((CLAUDE, "9f3c")) },
    Run { worktree: "billing", step: "e2e", agent: Some((CODEX, "77a1")) },
];

pub fn rewrite() -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the picture needs Linux");
    let marshal = binary(Profile::Release)?;
    let builder = Builder::new(Launcher::Marshal, &marshal)?.context("there is no marshal")?;
    workspace::write(&builder, "app")?;
    builder.write("app/marshal.toml", CONFIG)?;
    for line in ["git add .", "git commit -qm steps"] {
        builder.run_in("app", line)?;
    }
    let marshal_in = |worktree: &str, line: &str| {
        let mut command = builder.command(&marshal, worktree);
        command.args(line.split(' ')).stderr(Stdio::inherit());
        for name in [CLAUDE, CODEX, "CLAUDECODE"] {
            command.env_remove(name);
        }
        command
    };
    // The first build fills the cache, so that the others have crates to reuse.
    run(&mut marshal_in("app", "run --quiet build"))?;

    let screen = (|| {
        for Run { worktree, step, agent } in RUNS {
            if !builder.path(worktree).exists() {
                builder.run_in("app", &format!("git worktree add -q ../{worktree}"))?;
                // With no change of its own, a worktree would reuse every crate and be done at once.
                for library in ["low0", "low1"] {
                    let file = format!("{worktree}/{library}/src/lib.rs");
                    let source = fs::read_to_string(builder.path(&file))?;
                    builder.write(&file, &format!("{source}pub const BRANCH: &str = {worktree:?};\n"))?;
                }
            }
            run(marshal_in(worktree, &format!("run --quiet --detach {step}")).envs(agent))?;
        }
        let top = TopScreen::open(builder.sandbox(), WINDOW)?;
        std::thread::sleep(WATCHED);
        top.close()
    })();
    for Run { worktree, .. } in RUNS.iter().filter(|run| builder.path(run.worktree).exists()) {
        run(&mut marshal_in(worktree, "cancel --all --quiet"))?;
    }
    let screen = screen?;
    println!("{}", screen.contents());
    Ok(fs::write(root().join("docs/top.svg"), svg::draw(&screen)?)?)
}
