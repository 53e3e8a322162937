//! The keys of a `[resources.NAME]` table, as one file gives them.

use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::deserializer::Located;
use super::field_types::{Number, PositiveDuration, parsed_type};
use super::node::bad_value;
use super::value::{self, Anchor, DeclaredCapacity};
use crate::model::{AnyScope, MEMORY, Result, Source, Window};
use crate::worktrees::PortRange;

/// A resource that steps queue for. With no keys it is unlimited.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct ResourceTable {
    /// How much can be held at once: a count, a size such as "16GiB", "cpus", "cpus/4" or "auto".
    #[schemars(extend("x-mistaken-as" = ["limit", "slots", "max", "count"]))]
    pub(super) capacity: Option<Located<Capacity>>,
    /// Whether the resource has at most one holder at a time.
    #[schemars(extend("x-mistaken-as" = ["mutex", "lock"]))]
    pub(super) exclusive: Option<bool>,
    /// A range of TCP ports, such as "4000-4999". Each worktree gets one, in `MARSHAL_PORT_<NAME>`.
    #[schemars(extend("x-mistaken-as" = ["port", "port-range", "range"]))]
    pub(super) ports: Option<Located<Ports>>,
    /// Budget windows. A run's amount must fit every one.
    #[schemars(extend("x-mistaken-as" = ["budget"]))]
    pub(super) windows: Option<Vec<Located<WindowTable>>>,
    /// How far a run's actual cost may be from its estimate before a warning. The default is 0.5.
    pub(super) tolerance: Option<Number>,
    /// Who shares the resource. The default is the machine.
    pub(super) scope: Option<Located<ScopeName>>,
    /// The resource is closed while the machine has less memory free than this.
    #[schemars(extend("x-mistaken-as" = ["min-memory"]))]
    pub(super) min_free_memory: Option<Size>,
    /// The resource is closed while the disk that a step builds on has less free than this.
    #[schemars(extend("x-mistaken-as" = ["min-disk"]))]
    pub(super) min_free_disk: Option<Size>,
}

/// A key of a resource, in the order in which `cargo marshal check` lists them with their origins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ResourceKey {
    Capacity,
    Exclusive,
    Ports,
    Windows,
    Tolerance,
    Scope,
    MinFreeMemory,
    MinFreeDisk,
}

/// A limit on how much may be spent in a period of time.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WindowTable {
    /// The most that may be spent in one window.
    #[schemars(extend("x-mistaken-as" = ["max", "amount"]))]
    limit: Option<Number>,
    /// The window's length.
    #[schemars(extend("x-mistaken-as" = ["per", "period"]))]
    every: Option<PositiveDuration>,
    /// A date and time that the windows are aligned to. Without it, a window starts when something is spent.
    #[schemars(extend("x-mistaken-as" = ["start"]))]
    from: Option<DateTime>,
}

parsed_type! {
    /// The value of `capacity`.
    Capacity(DeclaredCapacity),
    parse: value::capacity,
    schema: json_schema!({
        "type": ["integer", "string"],
        "minimum": 1,
        "examples": [2, "cpus", "cpus/4", "auto", "16GiB"],
    }),
}

parsed_type! {
    /// The value of `ports`.
    Ports(PortRange),
    parse: str::parse,
    schema: json_schema!({ "type": ["string", "integer"], "examples": ["4000-4999"] }),
}

parsed_type! {
    /// A number of bytes, written with a unit.
    Size(u64),
    parse: value::size,
    schema: json_schema!({ "type": "string", "pattern": "[0-9].*[A-Za-z]", "examples": ["512MiB", "10GiB"] }),
}

parsed_type! {
    /// The value of a window's `from`.
    DateTime(Anchor),
    parse: value::anchor,
    // An editor accepts a bare TOML date as a string only if the schema gives its format.
    schema: json_schema!({
        "anyOf": [
            { "type": "string", "format": "date-time" },
            { "type": "string", "format": "date-time-local" },
            { "type": "string", "format": "date" },
            { "type": "string" },
        ],
    }),
}

/// The value of `scope`. It can be an unknown scope until [`ResourceTable::check`] has passed.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(from = "String")]
#[schemars(schema_with = "scope_schema", description = "")]
pub(super) struct ScopeName(pub(super) AnyScope);

impl ResourceTable {
    /// Refuses the mistakes that the types of the fields allow. `name` is the name of the resource.
    pub(super) fn check(&self, name: &str, source: &Arc<Source>) -> Result<()> {
        if name == MEMORY
            && let Some(capacity) = &self.capacity
            && !matches!(capacity.value.0, DeclaredCapacity::Bytes(_))
        {
            return Err(bad_value("capacity", &capacity.location(source), "write a size, such as \"16GiB\""));
        }
        for window in self.windows.iter().flatten() {
            if window.value.to_window().is_none() {
                let problem = window.location(source).problem("a window needs `limit` and `every`");
                return Err(problem.help("as in `{ limit = 100, every = \"1d\" }`"));
            }
        }
        if let Some(scope) = &self.scope
            && let AnyScope::Unknown(unknown) = &scope.value.0
        {
            let problem = scope.location(source).problem(format!("unknown scope `{unknown}`"));
            return Err(problem.suggest(unknown, AnyScope::ALL.iter().map(AnyScope::name)));
        }
        Ok(())
    }
}

impl ResourceKey {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Capacity => "capacity",
            Self::Exclusive => "exclusive",
            Self::Ports => "ports",
            Self::Windows => "windows",
            Self::Tolerance => "tolerance",
            Self::Scope => "scope",
            Self::MinFreeMemory => "min-free-memory",
            Self::MinFreeDisk => "min-free-disk",
        }
    }
}

impl WindowTable {
    /// Returns `None` if the table lacks `limit` or `every`.
    pub(super) fn to_window(&self) -> Option<Window> {
        let window = Window::new(self.limit?.0, self.every?.0);
        Some(match self.from {
            Some(DateTime(Anchor { time, is_local })) => Window { is_local, ..window.anchored(time) },
            None => window,
        })
    }
}

impl From<String> for ScopeName {
    fn from(name: String) -> Self {
        Self(name.trim().to_owned().into())
    }
}

fn scope_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "enum": Vec::from_iter(AnyScope::ALL.iter().map(AnyScope::name)) })
}
