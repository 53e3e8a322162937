//! What the tracer tells the process that started it, as lines of JSON.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::access::Access;

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// The accesses that follow are those of this program.
    Program(PathBuf),
    Access(Access),
    /// The command has ended. If it has left processes behind, the tracer stays for as long as they do.
    Ended {
        wait_status: i32,
        cpu: Duration,
        largest_bytes: u64,
        tracer_stays: bool,
    },
}
