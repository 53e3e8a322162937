//! A machine on which marshal and psql are given the same URL.

use crate::support::postgres::{self, Postgres};
use crate::support::{Done, Finish, World};

pub struct Client {
    pub world: World,
    /// The value of `PGPASSWORD`.
    pub password: String,
}

pub fn started(mut server: Postgres) -> Postgres {
    server.start().unwrap();
    server
}

impl Client {
    /// Creates the machine, and makes marshal's tables on `server`.
    pub fn of(server: &Postgres) -> Self {
        let world = World::with("resources.staging = { exclusive = true, scope = 'team' }");
        world.marshal("team init").env("MARSHAL_TEAM_URL", server.url(server.port)).finish().passes();
        Self { world, password: String::new() }
    }

    #[track_caller]
    pub fn marshal(&self, line: &str, url: &str) -> Done {
        self.world.marshal(line).env("MARSHAL_TEAM_URL", url).env("PGPASSWORD", &self.password).finish()
    }

    /// Runs a command that needs a resource of the team's.
    #[track_caller]
    pub fn run(&self, url: &str) -> Done {
        self.marshal("run --no-wait --resource staging -- true", url)
    }

    /// Reads marshal's tables with psql.
    #[track_caller]
    pub fn psql(&self, url: &str) -> Done {
        let mut psql = self.world.command(postgres::program("psql").unwrap());
        psql.args(["-Xw", url, "-c", "select from marshal.state"]).env("PGPASSWORD", &self.password).finish()
    }

    #[track_caller]
    pub fn connects_as_psql_does(&self, url: &str) {
        for done in [self.psql(url), self.run(url)] {
            assert!(done.status.success(), "{url}: {}", done.stderr);
        }
    }

    /// Returns marshal's failure.
    #[track_caller]
    pub fn fails_as_psql_does(&self, url: &str) -> Done {
        assert!(!self.psql(url).status.success(), "psql accepts {url}");
        let done = self.run(url);
        assert!(!done.status.success(), "marshal accepts {url}");
        done
    }
}
