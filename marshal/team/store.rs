//! Reading the server's tables and writing them back, each in one statement.
//!
//! No lock is held between the two, since a client that sleeps or is cut off would hold it for all. A
//! write counts only if the revision is still the one that was read, and else the decision is made again.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::error::TeamError;
use super::postgres::Connection;
use super::server::Server;
use super::state::TeamState;
use super::ticket::TicketRow;
use crate::model::{Moment, TicketId};
use crate::sys::{Backoff, TimeLimit, fail_point};

/// The version of the tables that these statements are for, and of the JSON in them.
pub(crate) const SCHEMA_VERSION: u32 = 1;
/// The time allowed for connecting, and for each statement.
pub(super) const STATEMENT_TIMEOUT: Duration = Duration::from_secs(5);
/// A change gives up after losing to other writers for this long.
const MAX_CONTENTION: Duration = Duration::from_secs(30);

/// The statement that reads everything. It uses `now()`, which is from before its snapshot. By any later
/// time, a lease that has just been renewed could seem to have lapsed.
macro_rules! read {
    () => {
        "select json_build_object('version', version, 'revision', revision, 'now', now(), 'book', book,
            'claims', array(select claims from marshal.claims))::text from marshal.state"
    };
}
/// The statement that renews a lease, unless it has lapsed. The commit is synchronous, since one that a
/// crash undid would shorten the lease without its owner knowing.
macro_rules! renew {
    () => {
        "update marshal.claims set expires = clock_timestamp() + $2::interval
            where id = $1 and expires > clock_timestamp()
            returning is_cancelled::text, set_config('synchronous_commit', 'on', true)"
    };
}
/// The statement that writes a decision. One that is over 10 s old is void, since a window or a gate may
/// have ended meanwhile.
const WRITE: &str = "
    with won as (
        update marshal.state set revision = $2::bigint, book = $3
        where revision = $1::bigint and version = $4::integer and clock_timestamp() - $5::timestamptz < '10 s'
        returning set_config('synchronous_commit', 'on', true)
    ), removed as (
        delete from marshal.claims using won where id = any($6::text[])
    ), put as (
        insert into marshal.claims (id, claim, priority, expires)
        select $7, $8, $9::integer, clock_timestamp() + $10::interval from won where $7 <> ''
        on conflict (id) do update set claim = excluded.claim, expires = excluded.expires
    )
    select (select count(pg_notify('marshal', id)) from unnest($11::text[]) as id)::text from won";

type NoticeHandler = Arc<dyn Fn(&str) + Send + Sync>;

/// A client of the team's server. It connects when it is first used, and again after a failure.
pub(crate) struct TeamClient {
    pub(super) server: Server,
    connection: Option<Connection>,
    on_notice: Option<NoticeHandler>,
    pub(super) timeout: Duration,
    writes_sent: u64,
}

#[derive(Deserialize)]
struct Tables {
    version: u32,
    revision: u64,
    now: Timestamp,
    book: String,
    claims: Vec<TicketRow>,
}

/// What a holder learns as it renews its lease.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Renewal {
    Renewed,
    /// The lease was renewed, but someone has asked the run to end.
    Cancelled,
    Lapsed,
}

impl TeamClient {
    pub(crate) fn new(server: Server) -> Self {
        Self { server, connection: None, on_notice: None, timeout: STATEMENT_TIMEOUT, writes_sent: 0 }
    }

    /// Listens for notifications. `on_notice` gets the id of each ticket that another writer wakes.
    pub(super) fn listening(self, on_notice: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_notice: Some(Arc::new(on_notice)), ..self }
    }

    /// Whether any write has been sent, and so may have been applied.
    pub(crate) fn has_written(&self) -> bool {
        self.writes_sent > 0
    }

    pub(super) fn read(&mut self) -> Result<TeamState, TeamError> {
        self.retrying_once(|team| team.read_renewing(None))
    }

    /// Reads, edits and writes until a write wins. If the reply to a write is lost, `edit` is called again
    /// on a state that already has its effect. Each read also renews the lease of the ticket `own`.
    pub(super) fn change<T>(
        &mut self,
        own: Option<TicketId>,
        mut edit: impl FnMut(&mut TeamState) -> T,
    ) -> Result<T, TeamError> {
        self.retrying_once(|team| {
            let limit = TimeLimit::new(MAX_CONTENTION);
            while !limit.is_up() {
                let began = Moment::now();
                let mut state = team.read_renewing(own)?;
                let result = edit(&mut state);
                if !state.edits.must_be_written || team.write(&state)? {
                    return Ok(result);
                }
                // A random pause keeps the writers that lost from all coming back at once.
                let random = u32::from(Uuid::new_v4().as_bytes()[0]);
                Backoff::fixed(began.elapsed().min(STATEMENT_TIMEOUT) * random / 128).sleep();
            }
            Err(team.down("others keep changing its state"))
        })
    }

    pub(super) fn renew(&mut self, id: TicketId) -> Result<Renewal, TeamError> {
        let (id, lease) = (id.to_string(), interval(self.server.lease.length()));
        Ok(match self.retrying_once(|team| team.query(renew!(), &[&id, &lease]))?.as_deref() {
            Some("true") => Renewal::Cancelled,
            Some(_) => Renewal::Renewed,
            None => Renewal::Lapsed,
        })
    }

    /// Returns the first column of the first row. Anything that a user wrote must go in `parameters`.
    pub(super) fn query(
        &mut self,
        statement: &'static str,
        parameters: &[&str],
    ) -> Result<Option<String>, TeamError> {
        let timeout = self.timeout;
        let result = self.connect()?.query(statement, parameters, timeout);
        if result.as_ref().is_err_and(TeamError::is_down) {
            self.disconnect();
        }
        result
    }

    pub(super) fn connect(&mut self) -> Result<&Connection, TeamError> {
        let connection = self.connection.take().map_or_else(|| self.open(), Ok)?;
        Ok(self.connection.insert(connection))
    }

    /// Frees the connection for others. The next statement opens a new one.
    pub(super) fn disconnect(&mut self) {
        self.connection = None;
    }

    /// The version of the tables, or 0 if there are none.
    pub(super) fn version(&mut self) -> Result<u32, TeamError> {
        match self.query("select version::text from marshal.state", &[]) {
            Err(TeamError::NoSchema { .. }) => Ok(0),
            found => self.decode(found?.as_deref()),
        }
    }

    pub(super) fn require_version(&self, version: u32) -> Result<(), TeamError> {
        let server = self.server_name();
        match version {
            SCHEMA_VERSION => Ok(()),
            ..SCHEMA_VERSION => Err(TeamError::NoSchema { server }),
            _ => Err(TeamError::Newer { server, version }),
        }
    }

    /// Tries again after an outage in two cases. A connection that was already open may have died long ago,
    /// which says nothing about the server. And a write that got no reply must not be left in doubt.
    fn retrying_once<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, TeamError>,
    ) -> Result<T, TeamError> {
        let (was_connected, writes_before) = (self.connection.is_some(), self.writes_sent);
        match attempt(self) {
            Err(error) if error.is_down() && (was_connected || self.writes_sent > writes_before) => {
                attempt(self)
            }
            result => result,
        }
    }

    fn open(&self) -> Result<Connection, TeamError> {
        let handler = self.on_notice.clone();
        let on_notice = move |id: &str| handler.iter().for_each(|handler| handler(id));
        let connection = Connection::open(&self.server.url, self.timeout, on_notice)?;
        match self.on_notice.as_ref().map(|_| connection.run_script("listen marshal", self.timeout)) {
            // A connection pooler may refuse `listen`. Waiters then rely on polling.
            Some(Err(error)) if error.is_down() => Err(error),
            _ => Ok(connection),
        }
    }

    fn read_renewing(&mut self, own: Option<TicketId>) -> Result<TeamState, TeamError> {
        let found = match own {
            Some(id) if self.has_written() => {
                let lease = interval(self.server.lease.length());
                self.query(concat!("with renewed as (", renew!(), ") ", read!()), &[&id.to_string(), &lease])
            }
            _ => self.query(read!(), &[]),
        };
        let tables = match found.and_then(|text| self.decode::<Tables>(text.as_deref())) {
            // The tables of another version may not fit the statement at all.
            Err(error @ (TeamError::Unusable { .. } | TeamError::NoSchema { .. }))
                if self.connection.is_some() =>
            {
                return self.version().and_then(|version| self.require_version(version)).and(Err(error));
            }
            tables => tables?,
        };
        self.require_version(tables.version)?;
        Ok(TeamState::new(tables.revision, tables.now, self.decode(Some(&tables.book))?, tables.claims))
    }

    /// Returns `false` if another write came first.
    fn write(&mut self, state: &TeamState) -> Result<bool, TeamError> {
        let (id, ticket_json, priority, lease) = match &state.edits.put {
            Some((row, lease)) => (row.id.to_string(), row.json.as_str(), row.priority, *lease),
            None => Default::default(),
        };
        // `cargo xtask chaos` must show that it can catch a write that ignores the revision.
        let revision = if fail_point::is_set("no-revision") {
            self.read_renewing(None)?.revision
        } else {
            state.revision
        };
        self.writes_sent += 1;
        let parameters: [&str; 11] = [
            &revision.to_string(),
            &state.next_revision().to_string(),
            &serde_json::to_string(&state.records).map_err(|cause| self.damaged(&cause))?,
            &SCHEMA_VERSION.to_string(),
            &state.now.wall.to_string(),
            &array(&state.edits.removed),
            &id,
            ticket_json,
            &priority.to_string(),
            &interval(lease),
            &array(&state.to_wake()),
        ];
        Ok(self.query(WRITE, &parameters)?.is_some())
    }

    fn decode<T: DeserializeOwned>(&self, text: Option<&str>) -> Result<T, TeamError> {
        let text = text.ok_or_else(|| self.damaged(&"`marshal.state` has no row"))?;
        serde_json::from_str(text).map_err(|cause| self.damaged(&cause))
    }

    fn damaged(&self, cause: &dyn std::fmt::Display) -> TeamError {
        TeamError::Unusable { server: self.server_name(), cause: format!("its state is damaged: {cause}") }
    }

    pub(super) fn down(&self, cause: &str) -> TeamError {
        TeamError::Down { server: self.server_name(), cause: cause.to_owned() }
    }

    /// The host, port and database of the server that has just answered.
    fn server_name(&self) -> String {
        self.connection.as_ref().map_or("", Connection::server).to_owned()
    }
}

fn interval(length: Duration) -> String {
    format!("{} milliseconds", length.as_millis())
}

fn array(ids: &[TicketId]) -> String {
    format!("{{{}}}", ids.iter().map(TicketId::to_string).collect::<Vec<_>>().join(","))
}
