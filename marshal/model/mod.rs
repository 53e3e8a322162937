//! The nouns, as plain values. Nothing here reads a clock or touches the system.

mod budget;
mod ending;
mod gate;
mod lanes;
mod limits;
mod loan;
mod need;
#[cfg(feature = "cli")]
mod problem;
mod refusal;
mod resource;
mod run;
mod ticket;
mod ticket_name;

pub use limits::Window;
pub use need::Need;
pub use refusal::{Blocked, Party};
pub use resource::Scope;

pub(crate) use budget::{Settled, WindowUse};
pub(crate) use ending::{Ending, Outcome, exit};
pub(crate) use gate::ClosedGate;
pub(crate) use lanes::LaneSet;
pub(crate) use limits::{Limits, Measure, Period, millionths};
pub(crate) use loan::Loan;
pub(crate) use need::Demand;
#[cfg(feature = "cli")]
pub(crate) use problem::{Location, Problem, Result, Source, nearest};
pub(crate) use refusal::Wait;
pub(crate) use resource::{AnyScope, Resource};
pub(crate) use run::{Cost, Level, Points, Run};
pub(crate) use ticket::{Granted, Owner, Shape, Ticket};
pub(crate) use ticket_name::{Mask, ShapeHash, Stage, TicketId, TicketName};
