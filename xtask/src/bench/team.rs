//! Measures what a team's slot costs, over loopback. The server syncs each commit to disk.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::Result;

use super::peer::FilledQueue;
use super::scores::{Scores, median};
use super::usage;
use crate::postgres::Postgres;
use crate::repository::run;
use crate::sandbox::{Sandbox, wait_until};

const WRAPS: usize = 300;
const WAITERS: usize = 50;
const QUEUES: usize = 5;
/// This is a whole number of the waiters' polling intervals.
const IDLE: Duration = Duration::from_secs(30);

struct TeamBench {
    server: Postgres,
    sandbox: Sandbox,
}

pub fn measure(marshal: &Path, scores: &mut Scores) -> Result<()> {
    for login in ["trust", "scram-sha-256"] {
        let team = TeamBench::start(marshal, login, &[])?;
        let (mut wraps, mut queries) = (Vec::new(), Vec::new());
        for _ in 0..WRAPS {
            wraps.push(usage::milliseconds(&mut team.wrap(0, &["true"]))?);
            queries.push(usage::milliseconds(team.server.psql("select 1")?.stdout(Stdio::null()))?);
        }
        let wrap = median(wraps);
        let query = median(queries);
        let measure = format!("an uncontended wrap, logged in by {login}");
        scores.show(&measure, "ms", [("marshal", Some(wrap)), ("psql -c 'select 1'", Some(query))]);
        scores.check_target(&format!("the wrap by {login}, times psql"), Some(wrap / query), 2.0);
    }

    let team = TeamBench::start(marshal, "scram-sha-256", &[])?;
    let mut gaps = Vec::new();
    for _ in 0..QUEUES {
        gaps.extend(team.queue()?.drain()?.windows(2).map(|pair| pair[1].abs_diff(pair[0]) as f64 / 1e6));
    }
    let slowest = gaps.iter().copied().reduce(f64::max);
    let usual = Some(median(gaps));
    scores.show(
        "from one start to the next, as 50 waiters drain",
        "ms",
        [("median", usual), ("slowest", slowest)],
    );
    scores.check_target("a hand-off, ms", usual, 50.0);

    let team = TeamBench::start(marshal, "scram-sha-256", &["log_statement=all"])?;
    let statements = || team.server.log().matches(" LOG:  ").count();
    let queue = team.queue()?;
    let before = statements();
    std::thread::sleep(IDLE);
    let rate = Some((statements() - before) as f64 / IDLE.as_secs_f64());
    queue.drain()?;
    scores.show("a holder and 50 waiters", "queries a second", [("marshal", rate)]);
    scores.check_target("their queries a second", rate, 20.0);
    Ok(())
}

impl TeamBench {
    fn start(marshal: &Path, login: &str, settings: &[&str]) -> Result<Self> {
        let mut server = Postgres::new(login)?;
        let sandbox = Sandbox::new(marshal)?;
        for setting in settings {
            server.set(setting);
        }
        server.start()?;
        fs::write(sandbox.join("marshal.toml"), "resources.slot = { exclusive = true, scope = 'team' }")?;
        run(sandbox.marshal("--quiet team init").env("MARSHAL_TEAM_URL", server.url(server.port)))?;
        Ok(Self { server, sandbox })
    }

    /// Prepares a command that needs the slot. Each `machine` has a state folder of its own.
    fn wrap(&self, machine: usize, words: &[&str]) -> Command {
        let mut command = self.sandbox.marshal("run --resource slot --");
        command.args(words).env("MARSHAL_TEAM_URL", self.server.url(self.server.port));
        command.env("MARSHAL_DIR", self.sandbox.join(format!("state-{machine}")));
        command
    }

    fn queue(&self) -> Result<FilledQueue> {
        let queue =
            FilledQueue::start(|place, words| self.wrap(place, words), WAITERS, self.sandbox.join("stamps"))?;
        wait_until("all are waiting", Duration::from_millis(100), || {
            Ok(self.server.sql("select count(*) from marshal.claims")? == (WAITERS + 1).to_string())
        })?;
        Ok(queue)
    }
}
