//! `package.json`, and the command lines of npm, pnpm, yarn and bun.

pub(crate) mod call;
mod options;
pub(crate) mod package;
pub(crate) mod script_search;
