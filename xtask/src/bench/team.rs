//! What it costs to take turns on a server, over loopback. The server syncs each commit to disk.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;

use super::peer::Line;
use super::scores::{Scores, median};
use super::usage;
use crate::postgres::Postgres;
use crate::repository::run;
use crate::sandbox::{Sandbox, wait_until};

const TURNS: usize = 300;
const WAITERS: usize = 50;
const LINES: usize = 5;
/// A whole number of the waiters' polls.
const IDLE: Duration = Duration::from_secs(30);

struct TeamBench {
    server: Postgres,
    sandbox: Sandbox,
}

pub fn measure(marshal: &Path, scores: &mut Scores) -> Result<()> {
    for login in ["trust", "scram-sha-256"] {
        let team = TeamBench::start(marshal, login, &[])?;
        let (mut turns, mut queries) = (Vec::new(), Vec::new());
        for _ in 0..TURNS {
            turns.push(usage::milliseconds(&mut team.wrap(0, &["true"]))?);
            queries.push(usage::milliseconds(team.server.psql("select 1")?.stdout(Stdio::null()))?);
        }
        let (turn, query) = (median(turns), median(queries));
        let measure = format!("an uncontended turn, logged in by {login}");
        scores.show(&measure, "ms", [("marshal", Some(turn)), ("psql -c 'select 1'", Some(query))]);
        scores.judge(&format!("the turn by {login}, times psql"), Some(turn / query), 2.0);
    }

    let team = TeamBench::start(marshal, "scram-sha-256", &[])?;
    let mut gaps = Vec::new();
    for _ in 0..LINES {
        gaps.extend(team.line()?.drain()?.windows(2).map(|pair| pair[1].abs_diff(pair[0]) as f64 / 1e6));
    }
    let (slowest, usual) = (gaps.iter().copied().reduce(f64::max), Some(median(gaps)));
    scores.show(
        "from one start to the next, as 50 waiters drain",
        "ms",
        [("median", usual), ("slowest", slowest)],
    );
    scores.judge("a hand-off, ms", usual, 50.0);

    let team = TeamBench::start(marshal, "scram-sha-256", &["log_statement=all"])?;
    let statements = || team.server.log().matches(" LOG:  ").count();
    let (line, before) = (team.line()?, statements());
    std::thread::sleep(IDLE);
    let rate = Some((statements() - before) as f64 / IDLE.as_secs_f64());
    line.drain()?;
    scores.show("a holder and 50 waiters", "queries a second", [("marshal", rate)]);
    scores.judge("their queries a second", rate, 20.0);
    Ok(())
}

impl TeamBench {
    fn start(marshal: &Path, login: &str, settings: &[&str]) -> Result<Self> {
        let (mut server, sandbox) = (Postgres::new(login)?, Sandbox::new(marshal)?);
        settings.iter().for_each(|setting| server.set(setting));
        server.start()?;
        fs::write(sandbox.join("marshal.toml"), "resources.slot = { exclusive = true, scope = 'team' }")?;
        run(sandbox.marshal("--quiet team init").env("MARSHAL_TEAM_URL", server.url(server.port)))?;
        Ok(Self { server, sandbox })
    }

    /// Each `machine` has a state folder of its own.
    fn wrap(&self, machine: usize, words: &[&str]) -> Command {
        let mut command = self.sandbox.marshal("run --resource slot --");
        command.args(words).env("MARSHAL_TEAM_URL", self.server.url(self.server.port));
        command.env("MARSHAL_DIR", self.sandbox.join(format!("state-{machine}")));
        command
    }

    fn line(&self) -> Result<Line> {
        let line = Line::start(|place, words| self.wrap(place, words), WAITERS, self.sandbox.join("stamps"))?;
        wait_until("all are in line", Duration::from_millis(100), || {
            Ok(self.server.sql("select count(*) from marshal.claims")? == (WAITERS + 1).to_string())
        })?;
        Ok(line)
    }
}
