//! The key `warm-start`.

use super::document::{Fields, Value};
use super::keys;
use crate::model::{Location, Problem, Result};
use crate::tools::cargo::lock_file::{LockFile, same_name};

pub(crate) enum DeclaredWarmStart {
    Unsaid,
    Off,
    On { except: Vec<(String, Location)> },
}

impl DeclaredWarmStart {
    pub(super) fn read(top: &Fields) -> Result<Self> {
        let read = |value: Value| {
            if !value.raw().is_table() {
                let help = "write true, false, or `{ except = [\"name\"] }`";
                let is_on = value.flag().map_err(|problem| problem.help(help))?;
                return Ok(if is_on { Self::On { except: Vec::new() } } else { Self::Off });
            }
            let except = value.fields(keys::WARM_START)?.read("except", Value::texts)?.unwrap_or_default();
            Ok(Self::On { except: except.into_iter().map(package_name).collect::<Result<_>>()? })
        };
        Ok(top.read("warm-start", read)?.unwrap_or(Self::Unsaid))
    }

    /// Whatever one file forbids stays forbidden, since it may know that the result would be wrong.
    pub(super) fn overlay(&mut self, later: Self) {
        match (&mut *self, later) {
            (Self::On { except }, Self::On { except: more }) => except.extend(more),
            (Self::Off, _) | (_, Self::Unsaid) => {}
            (_, later) => *self = later,
        }
    }

    /// None if it is off.
    pub(crate) fn exceptions(&self) -> Option<&[(String, Location)]> {
        if let Self::On { except } = self { Some(except) } else { None }
    }
}

/// A name that matches nothing would leave nothing out, in silence.
pub(super) fn unknown_exception((name, location): &(String, Location), lock: &LockFile) -> Option<Problem> {
    let problem = location.problem(format!("Cargo.lock has no package `{name}`, so this leaves nothing out"));
    (!lock.names().any(|locked| same_name(locked, name))).then(|| problem.suggest(name, lock.names()))
}

fn package_name((text, location): (String, Location)) -> Result<(String, Location)> {
    let name = text.trim();
    if name.is_empty() || !name.chars().all(|sign| sign.is_alphanumeric() || "-_".contains(sign)) {
        let problem = location.problem("this is not the name of one package");
        return Err(problem.help("give each name as a string of its own, with no version or wildcard"));
    }
    Ok((name.to_owned(), location))
}
