//! A private machine for each test: its own state, config and project.

mod locks;
#[cfg(feature = "team")]
pub mod postgres;
mod process;
mod siblings;
#[cfg(feature = "team")]
mod team;
mod terminal;
#[cfg(feature = "team")]
mod wire;
mod world;

use std::time::{Duration, Instant};

pub use locks::{lock_lanes, lock_tickets};
pub use process::{Done, Finish, Process, cpu_seconds, is_alive, parent, signal, state};
pub use serde_json::{Value, json};
pub use siblings::Siblings;
#[cfg(feature = "team")]
pub use team::Team;
pub use terminal::Terminal;
pub use world::World;

const TIMEOUT: Duration = Duration::from_secs(90);

#[track_caller]
pub fn eventually<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(began.elapsed() < TIMEOUT, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// One field of each element of a JSON list.
pub fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|element| element[field].clone()).collect()
}

pub fn repository() -> &'static std::path::Path {
    env!("CARGO_MANIFEST_DIR").as_ref()
}
