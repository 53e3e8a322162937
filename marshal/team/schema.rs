//! Making and migrating the server's tables, and checking that they can be used.

use std::time::Duration;

use super::error::TeamError;
use super::store::{SCHEMA_VERSION, TeamClient};

const MIGRATION_TIMEOUT: Duration = Duration::from_secs(60);

/// The script at index N takes the tables from version N to N + 1. Each must be written so that if two
/// machines run it at once, one fails.
const MIGRATIONS: [&str; SCHEMA_VERSION as usize] = ["
    create table marshal.state (
        only_row boolean primary key default true check (only_row),
        version integer not null,
        revision bigint not null,
        book text not null
    );
    create table marshal.claims (
        id text primary key,
        claim text not null,
        priority integer not null,
        expires timestamptz not null,
        is_cancelled boolean not null default false
    );
    insert into marshal.state (version, revision, book) values (1, 0, '{}');"];

const MISSING_RIGHTS: &str = "
    select string_agg(needed || ' on ' || name, ', ')
    from (values ('marshal.state', 'SELECT'), ('marshal.state', 'UPDATE'), ('marshal.claims', 'SELECT'),
        ('marshal.claims', 'INSERT'), ('marshal.claims', 'UPDATE'), ('marshal.claims', 'DELETE')) as rights (name, needed)
    where not has_table_privilege(name, needed)";

/// The result of `team init`.
pub(crate) struct Initialized {
    /// The server's host, port and database.
    pub(crate) server: String,
    /// This is false if the tables were already at the current version.
    pub(crate) has_changed: bool,
}

/// What `doctor` says about a server that can be used.
pub(crate) struct ServerReport {
    pub(crate) server: String,
    /// The server is across a network, and its certificate is not verified.
    pub(crate) is_exposed: bool,
}

impl TeamClient {
    pub(crate) fn init(&mut self) -> Result<Initialized, TeamError> {
        let (server, found) = (self.connect()?.server().to_owned(), self.version()?);
        let Some(migrations @ [_, ..]) = MIGRATIONS.get(found as usize..) else {
            return self.require_version(found).map(|()| Initialized { server, has_changed: false });
        };
        let encoding = self.query("select current_setting('server_encoding')", &[])?.unwrap_or_default();
        if !["UTF8", "SQL_ASCII"].contains(&encoding.as_str()) {
            let cause = format!("the database's encoding is {encoding}, and names need UTF8");
            return Err(TeamError::Unusable { server, cause });
        }
        // `create schema if not exists` needs the right to create a schema even when it exists.
        let schema = self.query("select nspname::text from pg_namespace where nspname = 'marshal'", &[])?;
        let script = schema.map_or("create schema marshal;", |_| "").to_owned() + &migrations.concat();
        match self.connect()?.run_script(&script, MIGRATION_TIMEOUT) {
            Ok(()) => Ok(Initialized { server, has_changed: true }),
            // Another machine may have come first.
            Err(_) if self.version() == Ok(SCHEMA_VERSION) => Ok(Initialized { server, has_changed: false }),
            Err(error) => Err(error),
        }
    }

    /// Checks the connection, the version, the stored state and the rights. It writes nothing.
    pub(crate) fn examine(&mut self) -> Result<ServerReport, TeamError> {
        self.read()?;
        let connection = self.connect()?;
        let (server, is_exposed) = (connection.server().to_owned(), connection.is_exposed());
        if let Some(missing) = self.query(MISSING_RIGHTS, &[])? {
            return Err(TeamError::Forbidden { server, cause: format!("this user lacks {missing}") });
        }
        if self.query("select current_setting('transaction_read_only')", &[])?.as_deref() == Some("on") {
            return Err(TeamError::Unusable { server, cause: "it is read-only".to_owned() });
        }
        Ok(ServerReport { server, is_exposed })
    }
}
