use std::ffi::OsStr;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Error;
use super::clock::Moment;
use super::folder::Folder;
use super::need::Resource;

/// Twelve hex digits: short enough to type, and two live tickets never share a bell's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct TicketId(u64);

impl TicketId {
    pub(super) fn random() -> Self {
        Self(Uuid::new_v4().as_u64_pair().0 >> 16)
    }
}

impl fmt::Display for TicketId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:012x}", self.0)
    }
}

impl FromStr for TicketId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

impl From<TicketId> for String {
    fn from(id: TicketId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for TicketId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// A hash of a ticket's first line. Tickets of one shape need the same things in the same way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ShapeHash(u64);

impl ShapeHash {
    pub(super) fn of(line: &[u8]) -> Self {
        Self(Uuid::new_v5(&Uuid::NAMESPACE_OID, line).as_u64_pair().1)
    }
}

/// One bit in 64 for each resource needed: what is still known of a ticket whose text is damaged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Mask(u64);

impl Mask {
    pub(super) const EVERYTHING: Self = Self(u64::MAX);

    pub(super) fn of<'a>(resources: impl IntoIterator<Item = &'a Resource>) -> Self {
        Self(resources.into_iter().fold(0, |mask, resource| mask | 1 << (resource.digest().as_u128() % 64)))
    }

    pub(super) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// Where a ticket is: the rename from one folder to the other is the grant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Waiting,
    Held,
}

impl Stage {
    pub(super) fn folder(self) -> &'static str {
        match self {
            Self::Waiting => "tickets",
            Self::Held => "held",
        }
    }
}

/// A ticket's file name. It says enough to order a long line without opening a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct TicketName {
    pub(super) id: TicketId,
    pub(super) since: Moment,
    pub(super) priority: i32,
    pub(super) has_ancestors: bool,
    pub(super) shape: ShapeHash,
    pub(super) mask: Mask,
}

impl TicketName {
    pub(super) fn parse(file_name: &OsStr) -> Option<Self> {
        let mut fields = file_name.to_str()?.split('.');
        let mut hex = || u64::from_str_radix(fields.next()?, 16).ok();
        let name = Self {
            id: TicketId(hex()?),
            since: Moment(hex()?),
            priority: u32::try_from(hex()?).ok()?.cast_signed(),
            has_ancestors: hex()? != 0,
            shape: ShapeHash(hex()?),
            mask: Mask(hex()?),
        };
        fields.next().is_none().then_some(name)
    }

    /// The well-formed names at one stage.
    pub(super) fn list(folder: &Folder, stage: Stage) -> Result<impl Iterator<Item = Self> + use<>, Error> {
        Ok(folder.list(stage.folder())?.into_iter().filter_map(|name| Self::parse(&name)))
    }

    /// Relative to the state folder.
    pub(super) fn path(&self, stage: Stage) -> String {
        let Self { id, since, priority, has_ancestors, shape, mask } = self;
        let (folder, nested) = (stage.folder(), u8::from(*has_ancestors));
        format!("{folder}/{id}.{:x}.{priority:x}.{nested}.{:x}.{:x}", since.0, shape.0, mask.0)
    }
}
