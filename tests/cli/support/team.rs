//! Machines that share a PostgreSQL server.
//!
//! Each machine is a state folder in one world, so that all their commands write to one log.

use std::ops::Deref;
use std::process::Command;

use serde_json::Value;

use super::postgres::Postgres;
use super::proxy::Proxy;
use super::{Done, Finish, Process, World, until};

const RESOURCES: &str = "
resources.staging = { exclusive = true, scope = 'team' }
resources.pool = { capacity = 2, scope = 'team' }
resources.api = { windows = [{ limit = 10, every = '7d' }], scope = 'team' }
resources.local = { exclusive = true }
";

/// A world with a server. The world's own state folder is one more machine, from which a test can observe.
pub struct Team {
    world: World,
    pub server: Postgres,
    /// The machine named `far` reaches the server through this proxy.
    pub proxy: Proxy,
}

impl Deref for Team {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// Lets every lease holder leave first. With its server gone, one would keep retrying long after the test.
impl Drop for Team {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(self.path("../bin"));
        self.proxy.restore();
        let connected = "select count(*) from pg_stat_activity where application_name = 'cargo marshal'";
        if !std::thread::panicking() && self.server.start().is_ok() {
            until("the lease holders have left", || self.sql(connected) == "0");
        }
    }
}

impl Team {
    /// Creates a team whose project has the resources `staging`, `pool`, `api` and `local`, and these steps.
    pub fn with(steps: &str) -> Self {
        let team = Self::before_init(steps);
        team.run("team init").passes();
        team
    }

    /// Creates the same team as `with`, but leaves the server without tables.
    pub fn before_init(steps: &str) -> Self {
        let mut server = Postgres::new("password").unwrap();
        server.set("fsync=off");
        server.start().unwrap();
        let world = World::with(&format!("{RESOURCES}{steps}"));
        let proxy = Proxy::to(server.port).unwrap();
        let team = Self { world, server, proxy };
        team.set_lease("30s");
        team
    }

    pub fn set_lease(&self, lease: &str) {
        self.set_server(&self.server.url(self.server.port), lease);
    }

    /// Sets the route to the server for every machine but `far`.
    pub fn set_server(&self, url: &str, lease: &str) {
        self.write("../config/marshal/marshal.toml", format!("[team]\nurl = '{url}'\nlease = '{lease}'\n"));
    }

    /// Prepares a marshal command that runs on `machine`.
    pub fn on(&self, machine: &str, line: &str) -> Command {
        self.on_machine(machine, self.marshal(line))
    }

    /// Gives a command the state folder of `machine`, and that machine's route to the server.
    pub fn on_machine(&self, machine: &str, mut command: Command) -> Command {
        command.env("MARSHAL_DIR", self.path(format!("../state-{machine}")));
        if machine == "far" {
            command.env("MARSHAL_TEAM_URL", self.server.url(self.proxy.port));
        }
        command
    }

    #[track_caller]
    pub fn run_on(&self, machine: &str, line: &str) -> Done {
        self.on(machine, line).finish()
    }

    /// Starts `hold NAME` on `machine`, with the label `NAME`.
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
        until("it is in the team's queue", || self.tickets().contains(&format!(r#""label":"{name}""#)));
        process
    }

    /// Returns how much of the budget `api` is spent.
    #[track_caller]
    pub fn spent(&self) -> Value {
        self.resource("api")["windows"][0]["spent"].clone()
    }

    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        self.server.sql(statements).unwrap()
    }

    /// Returns the JSON of each ticket on the server, one on each line.
    pub fn tickets(&self) -> String {
        self.sql("select claim from marshal.claims")
    }

    #[track_caller]
    pub fn until_all_have_left(&self) {
        until("no ticket is left", || self.tickets().is_empty());
    }
}
