use std::fmt;
use std::rc::Rc;

use super::document::{Entry, Value};
use super::value::{self, Capacity, Quantity};
use super::{BUILD, Config, MEMORY, keys};
use crate::pick::Amount;
use crate::problem::{Place, Problem, Result, Source};
use crate::process::platform;
use crate::queue::{Measure, Need, Scope, Window};

/// Who set a key.
#[derive(Debug, Clone)]
pub(crate) enum Origin {
    BuiltIn,
    File(Rc<Source>),
}

#[derive(Debug, Clone)]
pub(super) struct Setting<T> {
    pub(super) value: T,
    pub(super) origin: Origin,
}

/// A resource as the files describe it.
#[derive(Debug, Clone)]
pub(crate) struct Declaration {
    pub(crate) name: String,
    pub(crate) origin: Origin,
    capacity: Option<Setting<Capacity>>,
    exclusive: Option<Setting<bool>>,
    windows: Option<Setting<Vec<Window>>>,
    tolerance: Option<Setting<Amount>>,
    scope: Option<Setting<Scope>>,
}

/// What a step or a flag asks of a resource.
#[derive(Debug, Clone, Default)]
pub(crate) struct Wish {
    pub(crate) resource: String,
    /// An amount if the resource has windows, else units.
    pub(crate) bare: Option<Quantity>,
    pub(crate) units: Option<Quantity>,
    pub(crate) amount: Option<Amount>,
    pub(super) place: Option<Place>,
}

impl Origin {
    pub(crate) fn file(&self) -> Option<&std::path::Path> {
        match self {
            Self::BuiltIn => None,
            Self::File(source) => Some(&source.path),
        }
    }
}

/// As `--resource` takes it.
impl fmt::Display for Wish {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.resource)?;
        match self.bare.or(self.units) {
            Some(Quantity::Number(number)) => write!(out, "={number}")?,
            Some(Quantity::Bytes(bytes)) => write!(out, "={}", bytesize::ByteSize(bytes))?,
            Some(Quantity::All) => write!(out, "=all")?,
            None => {}
        }
        self.amount.map_or(Ok(()), |amount| write!(out, " costing {amount}"))
    }
}

impl Declaration {
    pub(super) fn named(name: &str) -> Self {
        let (capacity, exclusive, windows, tolerance, scope) = Default::default();
        Self {
            name: name.to_owned(),
            origin: Origin::BuiltIn,
            capacity,
            exclusive,
            windows,
            tolerance,
            scope,
        }
    }

    pub(super) fn with_capacity(self, value: Capacity) -> Self {
        Self { capacity: Some(Setting { value, origin: Origin::BuiltIn }), ..self }
    }

    pub(super) fn build() -> Self {
        Self::named(BUILD).with_capacity(Capacity::Cpus { divisor: 4, least: 2 })
    }

    pub(super) fn memory() -> Self {
        Self::named(MEMORY).with_capacity(Capacity::MostOfMemory)
    }

    pub(super) fn read(entry: &Entry, origin: &Origin) -> Result<Self> {
        fn set<T>(value: Option<T>, origin: &Origin) -> Option<Setting<T>> {
            value.map(|value| Setting { value, origin: origin.clone() })
        }
        if entry.name.is_empty() {
            return Err(entry.place.problem("a resource's name cannot be empty"));
        }
        let fields = entry.value.fields(keys::RESOURCE)?;
        let capacity = |text: &str| match value::capacity(text)? {
            Capacity::Count(_) | Capacity::Cpus { .. } if entry.name == MEMORY => {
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
    }

    /// The keys that are set, and by whom.
    pub(crate) fn origins(&self) -> Vec<(&'static str, &Origin)> {
        let origins = [
            ("capacity", self.capacity.as_ref().map(|setting| &setting.origin)),
            ("exclusive", self.exclusive.as_ref().map(|setting| &setting.origin)),
            ("windows", self.windows.as_ref().map(|setting| &setting.origin)),
            ("tolerance", self.tolerance.as_ref().map(|setting| &setting.origin)),
            ("scope", self.scope.as_ref().map(|setting| &setting.origin)),
        ];
        origins.into_iter().filter_map(|(key, origin)| Some((key, origin?))).collect()
    }

    pub(crate) fn is_budget(&self) -> bool {
        !self.windows().is_empty()
    }

    pub(super) fn scope(&self) -> Scope {
        self.scope.as_ref().map_or(Scope::Machine, |scope| scope.value)
    }

    /// Its limits on this machine, as a need of one unit that is yet to be given its scope.
    pub(super) fn limits(&self, config: &Config) -> Need {
        let mut need = Need::new(&self.name);
        need.measure = self.measure();
        need.capacity = self.capacity.as_ref().and_then(|capacity| match capacity.value {
            Capacity::Count(count) | Capacity::Bytes(count) => Some(count),
            Capacity::Cpus { divisor, least } => Some((u64::from(config.cpus()) / divisor).max(least)),
            Capacity::MostOfMemory => platform::memory_bytes().map(|bytes| bytes / 5 * 4),
        });
        need.exclusive = self.exclusive.as_ref().is_some_and(|exclusive| exclusive.value);
        need.windows = self.windows().to_vec();
        need.tolerance = self.tolerance.as_ref().map_or(need.tolerance, |tolerance| tolerance.value.to_f64());
        need
    }

    /// Refuses a wish of the wrong kind, which is wrong on every machine.
    pub(super) fn check_wish(&self, wish: &Wish) -> Result<()> {
        self.interpret(wish).map(drop)
    }

    /// Refuses as well a wish that can never fit on this machine.
    pub(super) fn need(&self, wish: &Wish, config: &Config) -> Result<Need> {
        let (units, amount) = self.interpret(wish)?;
        let mut need = self.limits(config);
        need.amount = amount.unwrap_or(need.amount);
        match units.or(need.capacity) {
            Some(units) => need.units = units,
            // All of a resource with no capacity is to have it alone.
            None => need.exclusive = true,
        }
        need.check().map_err(|error| {
            Problem::from(error)
                .at(wish.place.as_ref())
                .help(format!("ask for less, or raise the limit of `{}`", self.name))
        })?;
        Ok(need)
    }

    /// The units, with none for all of them, and the amount.
    fn interpret(&self, wish: &Wish) -> Result<(Option<u64>, Option<Amount>)> {
        let name = &self.name;
        let wrong = |message: String| Err(Problem::new(message).at(wish.place.as_ref()));
        let (units, amount) = match wish.bare {
            Some(Quantity::Number(amount)) if self.is_budget() => (None, Some(amount)),
            bare => (bare.or(wish.units), wish.amount),
        };
        let units = match (units.unwrap_or(Quantity::Number(1.into())), self.measure()) {
            (Quantity::All, _) => None,
            (Quantity::Bytes(bytes), Measure::Bytes) => Some(bytes),
            (Quantity::Bytes(_), Measure::Count) => {
                return wrong(format!("`{name}` is counted, so a need of it is not a size"));
            }
            (Quantity::Number(_), Measure::Bytes) => {
                return wrong(format!("a need of `{name}` is a size, such as \"4GiB\""));
            }
            (Quantity::Number(number), Measure::Count) => match value::count(&number.to_string()) {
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
            Some(Capacity::Bytes(_) | Capacity::MostOfMemory) => Measure::Bytes,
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
            .place()
            .problem("a window needs `limit` and `every`")
            .help("as in `{ limit = 100, every = \"1d\" }`"));
    };
    let window = Window::new(limit, every);
    Ok(fields
        .read("from", |value| value.parsed(value::moment))?
        .map_or(window, |anchor| window.anchored(anchor)))
}

fn read_scope(value: Value) -> Result<Scope> {
    let name = value.text()?.trim();
    let unknown = || {
        value.place().problem(format!("unknown scope `{name}`")).suggest(name, Scope::ALL.map(Scope::name))
    };
    Scope::ALL.into_iter().find(|scope| scope.name() == name).ok_or_else(unknown)
}
