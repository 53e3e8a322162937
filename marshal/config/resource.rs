use std::fmt;

use super::document::{Entry, Value};
use super::keys;
use super::setting::{Cpus, Origin, Setting};
use super::value::{self, DeclaredCapacity, Quantity};
use crate::model::{
    AnyScope, BUILD, Demand, Limits, Location, MEMORY, Measure, MinFree, Need, Problem, Resource, Result,
    Scope, Window,
};
use crate::pick::Amount;
use crate::policy;
use crate::sys::platform;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ResourceKey {
    Capacity,
    Exclusive,
    Windows,
    Tolerance,
    Scope,
    MinFreeMemory,
    MinFreeDisk,
}

/// A resource as the files describe it.
#[derive(Debug, Clone)]
pub(crate) struct DeclaredResource {
    pub(crate) name: String,
    pub(crate) origin: Origin,
    capacity: Option<Setting<DeclaredCapacity>>,
    exclusive: Option<Setting<bool>>,
    windows: Option<Setting<Vec<Window>>>,
    tolerance: Option<Setting<Amount>>,
    scope: Option<Setting<(AnyScope, Location)>>,
    min_free_memory: Option<Setting<u64>>,
    min_free_disk: Option<Setting<u64>>,
}

/// What a step or a flag asks of a resource.
#[derive(Debug, Clone, Default)]
pub(crate) struct DeclaredNeed {
    pub(crate) resource: String,
    /// An amount if the resource has windows, else units.
    pub(crate) bare: Option<Quantity>,
    pub(crate) units: Option<Quantity>,
    pub(crate) amount: Option<Amount>,
    pub(crate) location: Option<Location>,
}

impl ResourceKey {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Capacity => "capacity",
            Self::Exclusive => "exclusive",
            Self::Windows => "windows",
            Self::Tolerance => "tolerance",
            Self::Scope => "scope",
            Self::MinFreeMemory => "min-free-memory",
            Self::MinFreeDisk => "min-free-disk",
        }
    }
}

impl DeclaredNeed {
    pub(crate) fn of_build() -> Self {
        Self { resource: BUILD.to_owned(), ..Self::default() }
    }

    pub(crate) fn is_learned(&self) -> bool {
        self.bare.or(self.units) == Some(Quantity::Learned)
    }
}

/// As `--resource` takes it.
impl fmt::Display for DeclaredNeed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.resource)?;
        match self.bare.or(self.units) {
            Some(Quantity::Number(number)) => write!(out, "={number}")?,
            Some(Quantity::Bytes(bytes)) => write!(out, "={}", bytesize::ByteSize(bytes))?,
            Some(Quantity::All) => write!(out, "=all")?,
            Some(Quantity::Learned) => write!(out, "=auto")?,
            None => {}
        }
        self.amount.map_or(Ok(()), |amount| write!(out, " costing {amount}"))
    }
}

impl DeclaredResource {
    pub(crate) fn named(name: &str) -> Self {
        let (capacity, exclusive, windows, tolerance, scope, min_free_memory, min_free_disk) =
            Default::default();
        Self {
            name: name.to_owned(),
            origin: Origin::BuiltIn,
            capacity,
            exclusive,
            windows,
            tolerance,
            scope,
            min_free_memory,
            min_free_disk,
        }
    }

    pub(crate) fn with_capacity(self, value: DeclaredCapacity) -> Self {
        Self { capacity: Some(Setting { value, origin: Origin::BuiltIn }), ..self }
    }

    pub(super) fn build() -> Self {
        Self::named(BUILD).with_capacity(DeclaredCapacity::Auto)
    }

    pub(super) fn memory() -> Self {
        Self::named(MEMORY).with_capacity(DeclaredCapacity::MostOfMemory)
    }

    pub(super) fn read(entry: &Entry, origin: &Origin) -> Result<Self> {
        fn set<T>(value: Option<T>, origin: &Origin) -> Option<Setting<T>> {
            value.map(|value| Setting { value, origin: origin.clone() })
        }
        if entry.name.is_empty() {
            return Err(entry.location.problem("a resource's name cannot be empty"));
        }
        let fields = entry.value.fields(keys::RESOURCE)?;
        let capacity = |text: &str| match value::capacity(text)? {
            DeclaredCapacity::Count(_) | DeclaredCapacity::Cpus { .. } | DeclaredCapacity::Auto
                if entry.name == MEMORY =>
            {
                Err("write a size, such as \"16GiB\"".to_owned())
            }
            capacity => Ok(capacity),
        };
        let windows = |list: Value| list.items().into_iter().map(read_window).collect();
        Ok(Self {
            name: entry.name.to_owned(),
            origin: origin.clone(),
            capacity: set(fields.read("capacity", |value| value.parsed(capacity))?, origin),
            exclusive: set(fields.read("exclusive", Value::flag)?, origin),
            windows: set(fields.read("windows", windows)?, origin),
            tolerance: set(fields.read("tolerance", |value| value.parsed(value::amount))?, origin),
            scope: set(fields.read("scope", read_scope)?, origin),
            min_free_memory: set(fields.read("min-free-memory", |value| value.parsed(value::size))?, origin),
            min_free_disk: set(fields.read("min-free-disk", |value| value.parsed(value::size))?, origin),
        })
    }

    /// Key by key, the later file wins.
    pub(super) fn overlay(&mut self, later: Self) {
        self.origin = later.origin;
        self.capacity = later.capacity.or(self.capacity.take());
        self.exclusive = later.exclusive.or(self.exclusive.take());
        self.windows = later.windows.or(self.windows.take());
        self.tolerance = later.tolerance.or(self.tolerance.take());
        self.scope = later.scope.or(self.scope.take());
        self.min_free_memory = later.min_free_memory.or(self.min_free_memory.take());
        self.min_free_disk = later.min_free_disk.or(self.min_free_disk.take());
    }

    /// A `build` that the files put no limit on has its built-in capacity.
    pub(super) fn default_to_auto(&mut self) {
        if self.name == BUILD && !self.exclusive.as_ref().is_some_and(|exclusive| exclusive.value) {
            self.capacity = self.capacity.take().or(Self::build().capacity);
        }
    }

    /// The keys that are set, and by whom.
    pub(crate) fn origins(&self) -> Vec<(ResourceKey, &Origin)> {
        let origins = [
            (ResourceKey::Capacity, self.capacity.as_ref().map(|setting| &setting.origin)),
            (ResourceKey::Exclusive, self.exclusive.as_ref().map(|setting| &setting.origin)),
            (ResourceKey::Windows, self.windows.as_ref().map(|setting| &setting.origin)),
            (ResourceKey::Tolerance, self.tolerance.as_ref().map(|setting| &setting.origin)),
            (ResourceKey::Scope, self.scope.as_ref().map(|setting| &setting.origin)),
            (ResourceKey::MinFreeMemory, self.min_free_memory.as_ref().map(|setting| &setting.origin)),
            (ResourceKey::MinFreeDisk, self.min_free_disk.as_ref().map(|setting| &setting.origin)),
        ];
        origins.into_iter().filter_map(|(key, origin)| Some((key, origin?))).collect()
    }

    pub(crate) fn is_budget(&self) -> bool {
        !self.windows().is_empty()
    }

    /// Whether only its busy holders count.
    fn is_elastic(&self) -> bool {
        self.name == BUILD
            && self.capacity.as_ref().is_some_and(|capacity| capacity.value == DeclaredCapacity::Auto)
    }

    /// Whether a capacity counts its holders whatever they do.
    pub(crate) fn has_fixed_capacity(&self) -> bool {
        self.capacity.is_some() && !self.is_elastic()
    }

    pub(crate) fn scope(&self) -> &AnyScope {
        self.scope.as_ref().map_or(&AnyScope::Known(Scope::Machine), |scope| &scope.value.0)
    }

    pub(super) fn is_the_teams(&self) -> bool {
        *self.scope() == AnyScope::Team
    }

    /// Refuses a limit on a resource of the team's that would differ from one machine to the next.
    pub(super) fn check_scope(&self) -> Result<()> {
        let Some(Setting { value: (AnyScope::Team, location), .. }) = &self.scope else { return Ok(()) };
        let (cause, help) = match self.capacity.as_ref().map(|capacity| capacity.value) {
            _ if self.name == MEMORY => ("it stands for this machine's", "give the resource another name"),
            _ if self.min_free_memory.is_some() || self.min_free_disk.is_some() => {
                ("what is free differs between machines", "put the `min-free` key on a resource of its own")
            }
            Some(DeclaredCapacity::Cpus { .. } | DeclaredCapacity::Auto) => {
                ("its capacity depends on the machine's CPUs", "give it a number, as in `capacity = 2`")
            }
            _ => return Ok(()),
        };
        Err(location
            .problem(format!("`{}` cannot be shared with a team, since {cause}", self.name))
            .help(help))
    }

    /// As they stand on this machine.
    pub(crate) fn limits(&self, cpus: &Cpus) -> Limits {
        let capacity = self.capacity.as_ref().and_then(|capacity| match capacity.value {
            DeclaredCapacity::Count(count) | DeclaredCapacity::Bytes(count) => Some(count),
            DeclaredCapacity::Cpus { divisor } => Some((u64::from(cpus.count()) / divisor).max(1)),
            DeclaredCapacity::Auto => Some((u64::from(cpus.count()) / 4).max(2)),
            DeclaredCapacity::MostOfMemory => platform::memory_bytes().map(|bytes| bytes / 5 * 4),
        });
        let tolerance = self.tolerance.as_ref().map(|tolerance| tolerance.value.to_f64());
        Limits {
            measure: self.measure(),
            capacity: capacity.filter(|_| !self.is_elastic()),
            turns: capacity.filter(|_| self.is_elastic()),
            min_free: MinFree {
                memory: self.min_free_memory.as_ref().map(|least| least.value),
                disk: self.min_free_disk.as_ref().map(|least| least.value),
                folders: Vec::new(),
            },
            exclusive: self.exclusive.as_ref().is_some_and(|exclusive| exclusive.value),
            windows: self.windows().to_vec(),
            tolerance: tolerance.unwrap_or(Limits::NONE.tolerance),
        }
    }

    /// The built-in capacity of `memory` is higher for a learned peak, which must also fit what is really
    /// free. Else two runs of two fifths each would never fit together.
    pub(crate) fn learned_capacity(&self, cpus: &Cpus) -> Option<u64> {
        let is_built_in = self.capacity.as_ref()?.value == DeclaredCapacity::MostOfMemory;
        if is_built_in {
            platform::memory_bytes().map(|bytes| bytes / 10 * 9)
        } else {
            self.limits(cpus).capacity
        }
    }

    /// Refuses a need of the wrong kind, which is wrong on every machine.
    pub(super) fn check_kind(&self, wanted: &DeclaredNeed) -> Result<()> {
        self.interpret(wanted).map(drop)
    }

    /// Refuses as well a need that can never fit on this machine. It is yet to be given its place.
    pub(crate) fn need(&self, wanted: &DeclaredNeed, cpus: &Cpus) -> Result<Need> {
        self.check_scope()?;
        let (units, amount) = self.interpret(wanted)?;
        let (mut limits, mut demand) = (self.limits(cpus), Demand::default());
        demand.amount = amount.unwrap_or(demand.amount);
        if wanted.is_learned() {
            limits.capacity = self.learned_capacity(cpus);
        }
        // To exclude everyone, all of `auto` is all of a fixed capacity, which every release understands.
        if units.is_none() {
            limits.capacity = limits.capacity.or(limits.turns.take());
        }
        match units.or(limits.capacity) {
            Some(units) => demand.units = units,
            // All of a resource with no capacity is to have it alone.
            None => limits.exclusive = true,
        }
        let resource = Resource { name: self.name.clone(), scope: self.scope().clone(), place: None };
        let need = Need { resource, limits, demand };
        policy::check_need(&need).map_err(|message| {
            let problem = Problem::new(message).at(wanted.location.as_ref());
            problem.help(format!("ask for less, or raise the limit of `{}`", self.name))
        })?;
        Ok(need)
    }

    /// The units, with none for all of them, and the amount.
    fn interpret(&self, wanted: &DeclaredNeed) -> Result<(Option<u64>, Option<Amount>)> {
        let name = &self.name;
        let wrong = |message: String| Err(Problem::new(message).at(wanted.location.as_ref()));
        let (units, amount) = match wanted.bare {
            Some(Quantity::Number(amount)) if self.is_budget() => (None, Some(amount)),
            bare => (bare.or(wanted.units), wanted.amount),
        };
        let units = match (units.unwrap_or(Quantity::Number(1.into())), self.measure()) {
            (Quantity::All, _) => None,
            // The run puts in its learned peak when it joins the line.
            (Quantity::Learned, _) if name == MEMORY => Some(1),
            (Quantity::Learned, _) => {
                return wrong(format!("only a need of `{MEMORY}` can be \"auto\", not one of `{name}`"));
            }
            (Quantity::Bytes(bytes), Measure::Bytes) => Some(bytes),
            (Quantity::Bytes(_), _) => {
                return wrong(format!("`{name}` is counted, so a need of it is not a size"));
            }
            (Quantity::Number(_), Measure::Bytes) => {
                return wrong(format!("a need of `{name}` is a size, such as \"4GiB\""));
            }
            (Quantity::Number(number), _) => match value::count(&number.to_string()) {
                Ok(units) => Some(units),
                Err(_) => {
                    return wrong(format!(
                        "a need of `{name}` is a whole number of at least 1, not {number}"
                    ));
                }
            },
        };
        Ok((units, amount))
    }

    fn windows(&self) -> &[Window] {
        self.windows.as_ref().map_or(&[], |windows| &windows.value)
    }

    fn measure(&self) -> Measure {
        match self.capacity.as_ref().map(|capacity| capacity.value) {
            Some(DeclaredCapacity::Bytes(_) | DeclaredCapacity::MostOfMemory) => Measure::Bytes,
            _ => Measure::Count,
        }
    }
}

fn read_window(table: Value) -> Result<Window> {
    let fields = table.fields(keys::WINDOW)?;
    let limit = fields.read("limit", |value| value.parsed(value::amount))?;
    let every = fields.read("every", |value| {
        value.parsed(|text| value::duration(text).and_then(value::longer_than_zero))
    })?;
    let (Some(limit), Some(every)) = (limit, every) else {
        return Err(table
            .location()
            .problem("a window needs `limit` and `every`")
            .help("as in `{ limit = 100, every = \"1d\" }`"));
    };
    let window = Window::new(limit, every);
    Ok(fields.read("from", |value| value.parsed(|text| value::anchored(window, text)))?.unwrap_or(window))
}

fn read_scope(value: Value) -> Result<(AnyScope, Location)> {
    match AnyScope::from(value.text()?.trim().to_owned()) {
        AnyScope::Unknown(name) => {
            let problem = value.location().problem(format!("unknown scope `{name}`"));
            Err(problem.suggest(&name, AnyScope::ALL.iter().map(AnyScope::name)))
        }
        scope => Ok((scope, value.location())),
    }
}
