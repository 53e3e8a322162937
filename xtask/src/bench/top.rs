//! Measures the CPU time that `cargo marshal top` uses while it shows fifty runs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::pty::Winsize;

use super::scores::Scores;
use super::usage;
use crate::repository::run;
use crate::sandbox::{Sandbox, wait_until};
use crate::top_screen::TopScreen;

const BUILDS: usize = 20;
const HOLDERS: usize = 15;
const WAITERS: usize = 15;
/// This covers one renewal of the estimates, which `top` reads from history each minute.
const MEASURED: Duration = Duration::from_secs(65);
const WINDOW: Winsize = Winsize { ws_row: 50, ws_col: 160, ws_xpixel: 0, ws_ypixel: 0 };
/// A compiler that never ends keeps the CPUs busy, and the other builds' compilers waiting.
const ENDLESS_COMPILER: &str =
    "#!/bin/sh\n[ -z \"$CARGO_CRATE_NAME\" ] || while :; do :; done\nexec \"$@\"\n";

pub fn measure(marshal: &Path, scores: &mut Scores) -> Result<()> {
    let sandbox = Sandbox::new(marshal)?;
    let percent = crowd(&sandbox).and_then(|()| watch(&sandbox));
    run(sandbox.marshal("cancel --all --quiet").stderr(Stdio::null()))?;
    let percent = Some(percent?);
    scores.show("`top` with 50 runs", "% of a core", [("marshal", percent)]);
    scores.check_target("`top`, % of a core", percent, 2.0);
    Ok(())
}

/// Starts the fifty runs as jobs: paced builds, commands that print a log, and commands that wait in line.
fn crowd(sandbox: &Sandbox) -> Result<()> {
    let compiler = sandbox.join("compiler");
    fs::write(&compiler, ENDLESS_COMPILER)?;
    fs::set_permissions(&compiler, fs::Permissions::from_mode(0o755))?;
    let mut config = format!(
        "resources.build.capacity = 'auto'\nresources.slot.capacity = {HOLDERS}\n\
         steps.print = {{ shell = 'while date; do sleep 1; done', needs = 'slot' }}\n"
    );
    for index in 0..BUILDS {
        let package = sandbox.join(format!("p{index}"));
        fs::create_dir_all(package.join("src"))?;
        fs::write(package.join("Cargo.toml"), format!("[package]\nname = 'p{index}'\nedition = '2024'\n"))?;
        fs::write(package.join("src/lib.rs"), "")?;
        config += &format!("steps.b{index} = {{ cargo = 'build', cwd = 'p{index}', needs = 'build' }}\n");
    }
    fs::write(sandbox.join("marshal.toml"), config)?;

    let builds = (0..BUILDS).map(|index| format!("b{index}"));
    for step in builds.chain(std::iter::repeat_n("print".to_owned(), HOLDERS + WAITERS)) {
        let mut submit = sandbox.marshal(&format!("run --detach --timeout 1h {step}"));
        run(submit.env("RUSTC_WRAPPER", &compiler).stdout(Stdio::null()))?;
    }
    wait_until("every build has a compiler", Duration::from_millis(200), || {
        let compilers = &sandbox.json("status")?["compilers"];
        let count = |state| compilers[state].as_u64().unwrap_or(0);
        Ok(count("running") + count("waiting") == BUILDS as u64)
    })
}

/// Runs `top` on a pseudo-terminal, and returns its share of one core in percent.
fn watch(sandbox: &Sandbox) -> Result<f64> {
    let top = TopScreen::open(sandbox, WINDOW)?;
    std::thread::sleep(MEASURED);
    let used_ms = usage::cpu_ms(top.pid());
    let shown = top.close()?.contents();
    ensure!(shown.contains(&format!("1 of {}", BUILDS + HOLDERS + WAITERS)), "`top` did not show every run");
    Ok(used_ms / MEASURED.as_millis() as f64 * 100.0)
}
