//! The folder in which the results of units are kept.
//!
//! | Path | What it holds |
//! |---|---|
//! | `units/KEY/ID/` | One result of the unit with that key: `entry.json`, whose hash is `ID`, and its files |
//! | `units/KEY/unshared`, `units/KEY/quick` | A `Mark` |
//! | `claims/` | A locked file for each unit that is being built |
//! | `incoming/` | Results that are being written |
//! | `size` | The bytes that the results take, or more |

mod claim;
mod entry;
mod item;
mod location;
mod new_entry;
mod space;

pub(super) use claim::Claim;
pub(super) use entry::{Entry, Messages, StoredEntry};
pub(crate) use item::StoredItem;
pub(crate) use location::Store;
pub(super) use location::{Mark, Stores};
pub(super) use new_entry::{NewEntry, OutputFile};
pub(crate) use space::StoreSize;
