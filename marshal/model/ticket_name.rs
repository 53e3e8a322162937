//! What a ticket's file name says, which is enough to order a long line without opening a file.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Moment, Resource};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct TicketName {
    pub(crate) id: TicketId,
    pub(crate) since: Moment,
    pub(crate) priority: i32,
    pub(crate) has_ancestors: bool,
    pub(crate) shape: ShapeHash,
    pub(crate) mask: Mask,
}

/// What orders runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seniority {
    pub(crate) since: Moment,
    pub(crate) priority: i32,
}

/// Twelve hex digits: short enough to type, and two live tickets never share a bell's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct TicketId(u64);

/// A hash of a ticket's first line, which holds its shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShapeHash(u64);

/// One bit in 64 for each resource needed: what is still known of a ticket whose text is damaged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mask(u64);

/// Which folder a ticket is in. The rename from the first to the second is the grant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    Waiting,
    Held,
}

impl TicketName {
    /// Returns as well what follows the sixth field, which a later release may have added.
    pub(crate) fn parse(file_name: &str) -> Option<(Self, Option<&str>)> {
        // A plain `'.'` starts a slower search for each short field, and a long line has thousands.
        let mut fields = file_name.splitn(7, ['.']);
        let mut hex = || u64::from_str_radix(fields.next()?, 16).ok();
        let name = Self {
            id: TicketId(hex()?),
            since: Moment::from_nanos(hex()?),
            priority: u32::try_from(hex()?).ok()?.cast_signed(),
            has_ancestors: hex()? != 0,
            shape: ShapeHash(hex()?),
            mask: Mask(hex()?),
        };
        Some((name, fields.next()))
    }

    pub(crate) fn seniority(&self) -> Seniority {
        Seniority { since: self.since, priority: self.priority }
    }
}

/// Exactly six fields: release 81766bf takes a ticket with more for a holder of everything.
impl fmt::Display for TicketName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, since, priority, has_ancestors, shape: ShapeHash(shape), mask: Mask(mask) } = self;
        let (since, has_ancestors) = (since.nanos(), u8::from(*has_ancestors));
        write!(out, "{id}.{since:x}.{priority:x}.{has_ancestors}.{shape:x}.{mask:x}")
    }
}

impl TicketId {
    /// From the highest 48 bits.
    pub(crate) fn from_random(bits: u64) -> Self {
        Self(bits >> 16)
    }
}

impl fmt::Display for TicketId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:012x}", self.0)
    }
}

impl FromStr for TicketId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

impl From<TicketId> for String {
    fn from(id: TicketId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for TicketId {
    type Error = ParseIntError;

    fn try_from(text: String) -> Result<Self, ParseIntError> {
        text.parse()
    }
}

impl ShapeHash {
    pub(crate) fn of(line: &[u8]) -> Self {
        Self(Uuid::new_v5(&Uuid::NAMESPACE_OID, line).as_u64_pair().1)
    }
}

impl Mask {
    pub(crate) const EVERYTHING: Self = Self(u64::MAX);

    pub(crate) fn of<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> Self {
        Self(resources.into_iter().fold(0, |mask, resource| mask | 1 << (resource.digest().as_u128() % 64)))
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}
