//! A real PgBouncer in front of a test's PostgreSQL.

use super::postgres::{self, Postgres, USER};
use super::{Finish, Process, eventually};

pub struct PgBouncer {
    pub port: u16,
    process: Process,
}

impl PgBouncer {
    /// Starts a pooler for the database `postgres`, which knows the server's user and password. `settings` are
    /// lines of the section `[pgbouncer]`.
    pub fn start(server: &Postgres, settings: &str) -> Self {
        let Some(program) = postgres::pgbouncer() else {
            panic!("there is no PgBouncer: run `cargo xtask programs`")
        };
        server.add_file("users", format!(r#""{USER}" "{}""#, server.password).as_bytes()).unwrap();
        // It ends at once if its port is taken, and another port is then tried.
        eventually("PgBouncer starts", || {
            let port = postgres::random_port();
            let config = format!(
                "[databases]\npostgres = host=127.0.0.1 port={}\n\
                 [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
                 auth_file = users\nlogfile = pooler-{port}.log\n{settings}\n",
                server.port
            );
            let config = server.add_file(&format!("pooler-{port}.ini"), config.as_bytes()).unwrap();
            let mut process = server.command_as_owner(&program).arg(&config).start();
            eventually("PgBouncer listens or ends", || {
                let log = std::fs::read_to_string(config.with_extension("log")).unwrap_or_default();
                if log.contains("process up") {
                    return Some(true);
                }
                if process.is_running() {
                    return None;
                }
                process.finish().says("in use");
                Some(false)
            })
            .then_some(Self { port, process })
        })
    }

    #[track_caller]
    pub fn until_it_logs(&self, words: &str) {
        self.process.until_it_says(words);
    }
}
