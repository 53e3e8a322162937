//! Helpers that give each test a private machine, with its own state folder, config and project.

mod locks;
#[cfg(feature = "team")]
mod pgbouncer;
#[cfg(feature = "team")]
pub mod postgres;
mod process;
#[cfg(feature = "team")]
mod proxy;
#[cfg(feature = "team")]
mod refusing_server;
mod siblings;
#[cfg(feature = "team")]
mod team;
mod terminal;
mod world;

use std::time::{Duration, Instant};

pub use locks::{lock_lanes, lock_tickets};
#[cfg(feature = "team")]
pub use pgbouncer::PgBouncer;
pub use process::{Done, Finish, Process, cpu_seconds, is_alive, parent, signal, state};
#[cfg(feature = "team")]
pub use refusing_server::RefusingServer;
pub use serde_json::{Value, json};
pub use siblings::Siblings;
#[cfg(feature = "team")]
pub use team::Team;
pub use terminal::Terminal;
pub use world::World;

/// How long a test waits for anything. It is generous, since only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(90);

/// A node script that writes the number of SIGTERMs to the file `heard`, once a second one has had time to arrive.
pub const COUNTS_SIGNALS: &str = "let heard = 0; \
    process.on('SIGTERM', () => heard++ || setTimeout(() => { require('fs').writeFileSync('heard', `${heard}`); process.exit() }, 700)); \
    console.log('is ready'); setTimeout(() => {}, 90000)";

/// Polls until `probe` returns a value, and fails the test if that takes too long.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < TIMEOUT, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Polls until `condition` is true, and fails the test if that takes too long.
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, || condition().then_some(()));
}

/// Collects one field from each element of a JSON list.
pub fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|element| element[field].clone()).collect()
}

/// Returns the root of marshal's own source tree.
pub fn repository() -> &'static std::path::Path {
    env!("CARGO_MANIFEST_DIR").as_ref()
}
