//! The plain values that the rest of marshal passes around and stores.
//!
//! Nothing here reads a clock or touches the system. Most of these types are stored as JSON, so their
//! serialized names are part of the formats in `docs/internals/formats.md`.

pub(crate) mod activity;
mod blocked;
mod budget;
mod compiler;
mod ending;
mod extensible;
#[cfg(feature = "cli")]
mod freshness;
mod gate;
mod lanes;
mod limits;
mod loan;
mod need;
mod party;
#[cfg(feature = "cli")]
mod password;
mod pause;
#[cfg(feature = "cli")]
mod problem;
mod provenance;
mod public_label;
mod resource;
mod run;
mod size;
mod stall;
mod stored_ending;
mod ticket;
mod ticket_name;
mod time;
mod usage;
mod wait_reason;

pub use blocked::Blocked;
pub use limits::Window;
pub use need::Need;
pub use party::Party;
pub use resource::Scope;

pub(crate) use activity::{Activity, Phase};
pub(crate) use budget::{Settlement, WindowUse};
pub(crate) use compiler::{CompileKind, CompileTotals, CompiledUnit, Compiler};
pub(crate) use ending::{Ending, Fault, FaultKind, Outcome, exit};
pub(crate) use extensible::Extensible;
#[cfg(feature = "cli")]
pub(crate) use freshness::{Digest, FileChange, FileRole, Recipe, Staleness, Stamp, Success};
pub(crate) use gate::ClosedGate;
pub(crate) use lanes::LaneSet;
pub(crate) use limits::{Limits, Measure, MinFree, Period, millionths};
pub(crate) use loan::{Loan, PacedLoan};
pub(crate) use need::{CheckoutBuild, Demand, FENCE_PREFIX, SLOT_PREFIX, variable_name};
pub(crate) use party::{RunKey, run_id};
#[cfg(feature = "cli")]
pub(crate) use password::without_passwords;
pub(crate) use pause::PausedRun;
#[cfg(feature = "cli")]
pub(crate) use problem::{Location, Problem, Result, Source, nearest};
pub(crate) use provenance::{Provenance, WorktreeKey};
pub(crate) use public_label::public_label;
pub(crate) use resource::{AnyScope, BUILD, MEMORY, Resource};
pub(crate) use run::{
    Cost, HistoryKey, RankPoints, ReuseTotals, RunRecord, UsageBesideCompilers, WindowLevel,
};
pub(crate) use size::{CommandSize, RunSize, whole_seconds};
pub(crate) use stall::{Stall, StallCause, Stalls};
pub(crate) use stored_ending::OutcomeName;
pub(crate) use ticket::{Granted, Shape, Ticket, TicketOwner};
pub(crate) use ticket_name::{ResourceMask, Seniority, ShapeHash, TicketId, TicketName, TicketStage};
pub(crate) use time::{Clocks, Moment, between, milliseconds};
pub(crate) use usage::{MemoryDemand, Pacing, RunUsage, Usage, UsageEstimate, WarmWait, WorkKind, Workload};
pub(crate) use wait_reason::{Wait, WaitReason};
