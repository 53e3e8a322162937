//! Each command as a function from its caller to a typed reply, which is also its JSON.
//!
//! A reply's field names and their meanings are promised to programs. One that only the text shows
//! is marked `serde(skip)`.

pub(crate) mod bump;
mod caller;
pub(crate) mod cancel;
mod fields;
pub(crate) mod follow;
pub(crate) mod history;
pub(crate) mod jobs;
pub(crate) mod lookup;
pub(crate) mod pick;
pub(crate) mod preview;
pub(crate) mod project;
pub(crate) mod resource;
pub(crate) mod resource_status;
pub(crate) mod run;
pub(crate) mod setup;
pub(crate) mod status;
pub(crate) mod team;
mod team_status;
pub(crate) mod usage;
pub(crate) mod wait;
pub(crate) mod why;

pub(crate) use caller::Caller;
pub(crate) use fields::ResourceFields;
