//! The keys `warm-start` and `cache`.

use std::sync::Arc;

use schemars::{JsonSchema, json_schema};
use serde::Deserialize;

use super::deserializer::Located;
use super::field_types::{Strings, Switch, parsed_type};
use super::value;
use crate::model::{Location, Problem, Result, Source};
use crate::tools::cargo::lock_file::{LockFile, same_name};

const DEFAULT_MAX_BYTES: u64 = 20 << 30;

/// Turns the reuse of compiled crates on, except for some packages.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WarmStartTable {
    /// Packages that every worktree compiles for itself, with everything that depends on them.
    #[schemars(extend("x-mistaken-as" = ["exclude", "skip", "ignore"]))]
    except: Strings,
}

/// The store of compiled crates.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct CacheTable {
    /// How much disk the store may take, such as "50 GiB". The default is 20 GiB.
    #[schemars(extend("x-mistaken-as" = ["size", "limit", "max"]))]
    max_size: Option<MaxSize>,
}

parsed_type! {
    /// The value of `max-size`.
    MaxSize(u64),
    parse: value::size,
    schema: json_schema!({ "type": "string" }),
}

impl CacheTable {
    pub(crate) fn max_bytes(&self) -> u64 {
        self.max_size.map_or(DEFAULT_MAX_BYTES, |size| size.0)
    }
}

/// What the config files say about warm starts.
pub(crate) enum DeclaredWarmStart {
    /// Neither file has the key.
    Unset,
    Off,
    On {
        except: Vec<(String, Location)>,
    },
}

impl DeclaredWarmStart {
    pub(super) fn new(switch: Option<Located<Switch<WarmStartTable>>>, source: &Arc<Source>) -> Result<Self> {
        let Some(switch) = switch else { return Ok(Self::Unset) };
        let help = "write true, false, or `{ except = [\"name\"] }`";
        let Some(table) = switch.into_settings("warm-start", help, source)? else { return Ok(Self::Off) };
        let names = table.except.with_locations(source);
        Ok(Self::On { except: names.into_iter().map(check_package_name).collect::<Result<_>>()? })
    }

    /// Merges in a later file. Whatever either file forbids stays forbidden, since its author may know that
    /// the result would be wrong.
    pub(super) fn overlay(&mut self, later: Self) {
        match (&mut *self, later) {
            (Self::On { except }, Self::On { except: more }) => except.extend(more),
            (Self::Off, _) | (_, Self::Unset) => {}
            (_, later) => *self = later,
        }
    }

    /// Returns the packages to leave out of a warm start, or `None` unless warm starts are on.
    pub(crate) fn exceptions(&self) -> Option<&[(String, Location)]> {
        if let Self::On { except } = self { Some(except) } else { None }
    }
}

/// Returns a warning if the lock file has no package `name`, since the exception would silently do nothing.
pub(super) fn warn_if_not_locked(name: &str, location: &Location, lock: &LockFile) -> Option<Problem> {
    if lock.names().any(|locked| same_name(locked, name)) {
        return None;
    }
    let problem = location.problem(format!("Cargo.lock has no package `{name}`, so this leaves nothing out"));
    Some(problem.suggest(name, lock.names()))
}

/// Trims a package name, and refuses anything that is not a plain name.
fn check_package_name((text, location): (String, Location)) -> Result<(String, Location)> {
    let name = text.trim();
    if name.is_empty()
        || !name.chars().all(|character| character.is_alphanumeric() || "-_".contains(character))
    {
        let problem = location.problem("this is not the name of one package");
        return Err(problem.help("give each name as a string of its own, with no version or wildcard"));
    }
    Ok((name.to_owned(), location))
}
