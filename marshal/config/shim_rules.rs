//! The `[shim]` table: which typed commands take turns, and on what.

use super::document::{Entry, Fields, Value};
use super::resource::DeclaredNeed;
use super::{keys, step, value};
use crate::model::Result;

/// One table serves npm, pnpm, yarn and bun.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Cargo,
    Npm,
}

/// A later one wins.
#[derive(Default)]
pub(crate) struct ShimRules(pub(super) Vec<ShimRule>);

pub(crate) struct ShimRule {
    family: Family,
    pub(super) name: String,
    /// None if it goes straight through.
    pub(crate) terms: Option<Terms>,
}

#[derive(Clone, Default)]
pub(crate) struct Terms {
    /// None stands for `build`.
    pub(crate) needs: Option<Vec<DeclaredNeed>>,
    pub(crate) priority: i32,
}

impl ShimRules {
    pub(super) fn read(top: &Fields) -> Result<Self> {
        let Some(tables) = top.read("shim", |value| value.fields(keys::SHIM))? else {
            return Ok(Self::default());
        };
        let mut rules = Vec::new();
        for (key, family) in [("cargo", Family::Cargo), ("npm", Family::Npm)] {
            for entry in tables.read(key, Value::entries)?.unwrap_or_default() {
                rules.push(ShimRule::read(family, &entry)?);
            }
        }
        Ok(Self(rules))
    }

    /// That of the first of the `names` to have one.
    pub(crate) fn find(&self, family: Family, names: &[String]) -> Option<&ShimRule> {
        names.iter().find_map(|name| self.0.iter().rfind(|rule| rule.family == family && rule.name == *name))
    }
}

impl ShimRule {
    fn read(family: Family, entry: &Entry) -> Result<Self> {
        if entry.name.is_empty() || entry.name.contains(char::is_whitespace) {
            let problem = entry.location.problem("this must be one word: a command of cargo's, or a script");
            return Err(problem.help("write `test`, not `cargo test` or `run test`"));
        }
        let terms = if entry.value.raw().is_table() {
            let fields = entry.value.fields(keys::CAUGHT)?;
            let priority = fields.read("priority", |value| value.parsed(value::priority))?.unwrap_or(0);
            Some(Terms { needs: fields.read("needs", step::read_needs)?, priority })
        } else {
            let help = "write true, false, or a table with `needs` or `priority`";
            entry.value.flag().map_err(|problem| problem.help(help))?.then(Terms::default)
        };
        Ok(Self { family, name: entry.name.to_owned(), terms })
    }
}
