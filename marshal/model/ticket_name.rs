//! A ticket's file name, which says enough to sort a long queue without opening any file.
//!
//! The name is six hexadecimal fields joined by dots, in the order of `TicketName`'s fields.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Moment, Resource};

/// The parsed fields of a ticket's file name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct TicketName {
    pub(crate) id: TicketId,
    /// When the request arrived.
    pub(crate) since: Moment,
    pub(crate) priority: i32,
    /// Whether any run waits for this one, as an ancestor or through `Shape::awaited_by`.
    pub(crate) has_ancestors: bool,
    pub(crate) shape: ShapeHash,
    pub(crate) mask: ResourceMask,
}

/// The two values that decide which of two runs goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Seniority {
    pub(crate) since: Moment,
    pub(crate) priority: i32,
}

/// A ticket's random id. Its twelve hex digits are few enough to type, and enough that two live tickets do
/// not in practice get the same wake pipe.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct TicketId(u64);

/// A hash of a ticket's first line, which holds its shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShapeHash(u64);

/// A summary of the resources that a ticket needs, with one of 64 bits set for each. Two resources may
/// share a bit, so it can only show that a ticket does not need one. It is all that is known of the needs
/// of a ticket that is unread or damaged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ResourceMask(u64);

/// Which folder a ticket is in. The rename from the waiters' folder to the holders' is the grant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum TicketStage {
    Waiting,
    Held,
}

impl TicketName {
    /// Parses a file name. It also returns any text after the sixth field, which a later release may have
    /// added.
    pub(crate) fn parse(file_name: &str) -> Option<(Self, Option<&str>)> {
        // The pattern is an array because a plain `'.'` starts a slower search for each short field, and a
        // long queue has thousands of them.
        let mut fields = file_name.splitn(7, ['.']);
        let mut hex = || u64::from_str_radix(fields.next()?, 16).ok();
        let name = Self {
            id: TicketId(hex()?),
            since: Moment::from_nanos(hex()?),
            priority: u32::try_from(hex()?).ok()?.cast_signed(),
            has_ancestors: hex()? != 0,
            shape: ShapeHash(hex()?),
            mask: ResourceMask(hex()?),
        };
        Some((name, fields.next()))
    }

    pub(crate) fn seniority(&self) -> Seniority {
        Seniority { since: self.since, priority: self.priority }
    }
}

/// Writes the file name. This is a stored format: other processes rebuild the path from the parsed fields.
impl fmt::Display for TicketName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, since, priority, has_ancestors, shape: ShapeHash(shape), mask: ResourceMask(mask) } =
            self;
        let since = since.nanos();
        let has_ancestors = u8::from(*has_ancestors);
        write!(out, "{id}.{since:x}.{priority:x}.{has_ancestors}.{shape:x}.{mask:x}")
    }
}

impl TicketId {
    /// Makes an id from the highest 48 of the `bits`.
    pub(crate) fn from_random(bits: u64) -> Self {
        Self(bits >> 16)
    }
}

/// Shows the id as users see it, so that lists of ids in the debug log can be matched with `status`.
impl fmt::Debug for TicketId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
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
    pub(crate) fn from_line(line: &[u8]) -> Self {
        Self(Uuid::new_v5(&Uuid::NAMESPACE_OID, line).as_u64_pair().1)
    }
}

impl ResourceMask {
    pub(crate) const EVERYTHING: Self = Self(u64::MAX);

    pub(crate) fn from_resources<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> Self {
        Self(resources.into_iter().fold(0, |mask, resource| mask | 1 << (resource.digest().as_u128() % 64)))
    }

    /// Returns whether the two masks may have a resource in common.
    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}
