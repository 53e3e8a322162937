//! Machines that share a server. Each is a state folder of one world, so that their commands keep one log.

use std::ops::Deref;
use std::process::Command;

use serde_json::Value;

use super::postgres::Postgres;
use super::wire::Wire;
use super::{Done, Finish, Process, World, until};

const RESOURCES: &str = "
resources.staging = { exclusive = true, scope = 'team' }
resources.pool = { capacity = 2, scope = 'team' }
resources.api = { windows = [{ limit = 10, every = '7d' }], scope = 'team' }
resources.local = { exclusive = true }
";

/// The world's own state folder is one more machine, which looks on.
pub struct Team {
    world: World,
    pub server: Postgres,
    /// The machine `far` reaches the server through it.
    pub wire: Wire,
}

impl Deref for Team {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// A warden whose server is gone would go on trying to leave, long after the test.
impl Drop for Team {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(self.path("../bin"));
        self.wire.mend();
        let connected = "select count(*) from pg_stat_activity where application_name = 'cargo marshal'";
        if !std::thread::panicking() && self.server.start().is_ok() {
            until("the wardens have left", || self.sql(connected) == "0");
        }
    }
}

impl Team {
    /// Its project has `staging`, `pool`, `api` and `local`, and these `steps`.
    pub fn with(steps: &str) -> Self {
        let team = Self::before_init(steps);
        team.run("team init").passes();
        team
    }

    pub fn before_init(steps: &str) -> Self {
        let mut server = Postgres::new("password").unwrap();
        server.set("fsync=off");
        server.start().unwrap();
        let (world, wire) = (World::with(&format!("{RESOURCES}{steps}")), Wire::to(server.port).unwrap());
        let team = Self { world, server, wire };
        team.set_lease("30s");
        team
    }

    pub fn set_lease(&self, lease: &str) {
        let url = self.server.url(self.server.port);
        self.write("../config/marshal/marshal.toml", format!("[team]\nurl = '{url}'\nlease = '{lease}'\n"));
    }

    pub fn on(&self, machine: &str, line: &str) -> Command {
        self.moved_to(machine, self.marshal(line))
    }

    pub fn moved_to(&self, machine: &str, mut command: Command) -> Command {
        command.env("MARSHAL_DIR", self.path(format!("../state-{machine}")));
        command.envs((machine == "far").then(|| ("MARSHAL_TEAM_URL", self.server.url(self.wire.port))));
        command
    }

    #[track_caller]
    pub fn run_on(&self, machine: &str, line: &str) -> Done {
        self.on(machine, line).finish()
    }

    /// Runs `hold NAME` under that label.
    pub fn start_on(&self, machine: &str, name: &str, flags: &str) -> Process {
        self.on(machine, &format!("run {flags} --label {name} -- hold {name}")).start()
    }

    #[track_caller]
    pub fn holder_on(&self, machine: &str, name: &str, flags: &str) -> Process {
        let process = self.start_on(machine, name, flags);
        self.began(name);
        process
    }

    #[track_caller]
    pub fn waiter_on(&self, machine: &str, name: &str, flags: &str) -> Process {
        let process = self.start_on(machine, name, flags);
        until("it is in the team's line", || self.claims().contains(&format!(r#""label":"{name}""#)));
        process
    }

    /// Of `api`.
    #[track_caller]
    pub fn spent(&self) -> Value {
        self.resource("api")["windows"][0]["spent"].clone()
    }

    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        self.server.sql(statements).unwrap()
    }

    pub fn claims(&self) -> String {
        self.sql("select claim from marshal.claims")
    }

    #[track_caller]
    pub fn until_all_have_left(&self) {
        until("no claim is left", || self.claims().is_empty());
    }
}
