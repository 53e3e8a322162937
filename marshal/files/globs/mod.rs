//! Finding the files that globs name.
//!
//! A glob that matches a folder matches all that is in it. Links are followed, and nothing is left
//! out for being hidden or ignored by git, except `.git` itself.

mod patterns;
mod walk;

pub(crate) use patterns::{Alternative, Match, check, excludes, find, sort_and_merge, without_exclusions};
pub(crate) use walk::is_missing;
