//! A round in which the jobs run on three machines that share a server, while the server and the network fail.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, anyhow};
use fastrand::Rng;

use super::mix::Machine;
use crate::postgres::Postgres;
use crate::proxy::Proxy;
use crate::repository::read;
use crate::sandbox::Sandbox;

const SHORT_LEASE: Duration = Duration::from_secs(3);

/// The server, and the proxies through which two of the machines reach it.
pub struct Cluster {
    server: Postgres,
    flaky: Proxy,
    cut_off: Proxy,
}

impl Cluster {
    pub fn start(sandbox: &Sandbox) -> Result<Self> {
        let mut server = Postgres::new("password")?;
        server.set("fsync=off");
        server.start()?;
        let cluster = Self { flaky: Proxy::to(server.port)?, cut_off: Proxy::to(server.port)?, server };
        for (machine, port, lease) in [
            (Machine::Steady, cluster.server.port, 60),
            (Machine::Flaky, cluster.flaky.port, 60),
            (Machine::CutOff, cluster.cut_off.port, SHORT_LEASE.as_secs()),
        ] {
            let folder = sandbox.join(machine.folder()).join("config/marshal");
            fs::create_dir_all(&folder)?;
            let url = cluster.server.url(port);
            fs::write(
                folder.join("marshal.toml"),
                format!("team = {{ url = '{url}', lease = '{lease}s' }}"),
            )?;
        }
        read(&mut sandbox.marshal("--quiet team init"))?;
        Ok(cluster)
    }

    /// Runs `work` while faults are injected, and returns its result with a summary of the faults.
    pub fn disturb<T>(&mut self, seed: u64, work: impl FnOnce() -> T) -> Result<(T, String)> {
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let faults = scope.spawn(|| self.fail_until(&is_over, Rng::with_seed(seed)));
            let result = work();
            is_over.store(true, Relaxed);
            Ok((result, faults.join().map_err(|_| anyhow!("the faults' thread panicked"))??))
        })
    }

    /// Injects faults in a fixed rotation, so that even a short round has each kind.
    fn fail_until(&mut self, is_over: &AtomicBool, mut rng: Rng) -> Result<String> {
        let (mut restarts, mut short_cuts, mut long_cuts) = (0, 0, 0);
        let cut = |proxy: &Proxy, length| {
            proxy.cut();
            std::thread::sleep(length);
            proxy.restore();
        };
        for tick in (0..).take_while(|_| !is_over.load(Relaxed)) {
            std::thread::sleep(Duration::from_millis(rng.u64(..200)));
            [&self.flaky, &self.cut_off][rng.usize(..2)].lose_next_reply();
            match tick % 80 {
                5 | 45 => {
                    self.server.stop();
                    self.server.start()?;
                    restarts += 1;
                }
                10 | 30 | 60 => {
                    cut(&self.flaky, Duration::from_millis(rng.u64(..500)));
                    short_cuts += 1;
                }
                15 => {
                    cut(&self.cut_off, SHORT_LEASE * 3 / 2);
                    long_cuts += 1;
                }
                _ => {}
            }
        }
        let lost = self.flaky.lost_replies() + self.cut_off.lost_replies();
        Ok(format!(
            "{restarts} crashes of the server, {short_cuts} short cuts, {long_cuts} past the lease, and {lost} lost replies"
        ))
    }
}

/// Gives the command that machine's state folder, and its route to the server.
pub fn move_to(machine: Machine, sandbox: &Sandbox, command: &mut Command) {
    let home = sandbox.join(machine.folder());
    command.env("MARSHAL_DIR", home.join("state")).env("XDG_CONFIG_HOME", home.join("config"));
}
