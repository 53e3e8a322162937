//! Reads `.env` files. No message quotes their contents, since they hold secrets.
//!
//! `syntax` parses a file, `scope` expands its values, and `files` does both for a `dotenv` key.

mod files;
mod scope;
mod syntax;

pub(super) use files::Assignments;
pub(crate) use files::{DotenvFiles, OnSlowFile};
