//! A resource as the config files declare it, and how a need of it is resolved on this machine.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::value::{self as serde_value, StrDeserializer};

use super::deserializer::Located;
use super::node::Node;
use super::resource_table::{Capacity, ResourceKey, ResourceTable};
use super::setting::{Cpus, Origin};
use super::value::{self, DeclaredCapacity, Quantity};
use crate::model::{
    AnyScope, BUILD, Demand, Limits, Location, MEMORY, Measure, MinFree, Need, Problem, Resource, Result,
    Scope,
};
use crate::pick::Amount;
use crate::policy;
use crate::sys::platform;
use crate::worktrees::PortRange;

/// A resource, with its keys from the built-in defaults, the project's file and the user's file.
#[derive(Debug, Clone)]
pub(crate) struct DeclaredResource {
    pub(crate) name: String,
    /// The last file that declares the resource.
    pub(crate) origin: Origin,
    /// For each key, the last layer that sets it wins.
    layers: Vec<Layer>,
}

/// The keys that one origin sets on a resource.
#[derive(Debug, Clone)]
struct Layer {
    origin: Origin,
    table: ResourceTable,
    keys: Vec<ResourceKey>,
}

/// What a step or a `--resource` flag asks of a resource.
#[derive(Debug, Clone, Default)]
pub(crate) struct DeclaredNeed {
    pub(crate) resource: String,
    /// A quantity given without `units` or `amount`. A number is an amount if the resource has windows, and
    /// otherwise it is units.
    pub(crate) bare: Option<Quantity>,
    pub(crate) units: Option<Quantity>,
    pub(crate) amount: Option<Amount>,
    pub(crate) location: Option<Location>,
}

/// How much of a resource's capacity a need holds.
enum Units {
    Exactly(u64),
    All,
}

impl DeclaredResource {
    /// Checks the table of one file. `node` is the same table before it was deserialized.
    pub(super) fn new(name: String, table: ResourceTable, node: Node) -> Result<Self> {
        if name.is_empty() {
            return Err(node.key_location().problem("a resource's name cannot be empty"));
        }
        table.check(&name, node.source)?;
        let mut keys = Vec::new();
        for entry in node.entries() {
            let key = ResourceKey::deserialize(StrDeserializer::<serde_value::Error>::new(entry.key()));
            keys.push(key.map_err(|cause| entry.key_location().problem(cause.to_string()))?);
        }
        let origin = Origin::File(node.source.clone());
        Ok(Self { name, origin: origin.clone(), layers: vec![Layer { origin, table, keys }] })
    }

    /// Creates an unlimited resource that no file declares.
    pub(crate) fn named(name: &str) -> Self {
        Self { name: name.to_owned(), origin: Origin::BuiltIn, layers: Vec::new() }
    }

    pub(super) fn built_in_build() -> Self {
        Self::named(BUILD).with_capacity(DeclaredCapacity::Auto)
    }

    pub(super) fn built_in_memory() -> Self {
        Self::named(MEMORY).with_capacity(DeclaredCapacity::MostOfMemory)
    }

    /// Overrides the capacity with one that comes from no file.
    pub(crate) fn with_capacity(mut self, capacity: DeclaredCapacity) -> Self {
        self.set_capacity(capacity);
        self
    }

    /// Merges in the same resource from a later file, which wins key by key.
    pub(super) fn overlay(&mut self, later: Self) {
        self.origin = later.origin;
        self.layers.extend(later.layers);
    }

    /// Gives `build` its built-in capacity if the files declare it without a limit on its holders.
    pub(super) fn apply_default_capacity(&mut self) {
        if self.name == BUILD && !self.is_exclusive() && self.capacity().is_none() {
            self.set_capacity(DeclaredCapacity::Auto);
        }
    }

    /// Returns the keys that are set, each with the origin of the value that wins.
    pub(crate) fn origins(&self) -> Vec<(ResourceKey, &Origin)> {
        let mut origins = BTreeMap::new();
        for layer in &self.layers {
            for &key in &layer.keys {
                origins.insert(key, &layer.origin);
            }
        }
        origins.into_iter().collect()
    }

    pub(crate) fn is_budget(&self) -> bool {
        self.get(|table| table.windows.as_ref()).is_some_and(|windows| !windows.is_empty())
    }

    /// Returns whether the resource has a capacity that counts every holder, busy or not.
    pub(crate) fn has_fixed_capacity(&self) -> bool {
        self.capacity().is_some() && !self.counts_only_busy_holders()
    }

    pub(crate) fn scope(&self) -> &AnyScope {
        match self.get(|table| table.scope.as_ref()) {
            Some(scope) => &scope.value.0,
            None if self.ports().is_some() => &AnyScope::Known(Scope::Checkout),
            None => &AnyScope::Known(Scope::Machine),
        }
    }

    pub(crate) fn ports(&self) -> Option<PortRange> {
        self.get(|table| table.ports.as_ref()).map(|ports| ports.value.0)
    }

    /// Refuses the keys that contradict `ports`, under which each worktree has one port for one run at a time.
    pub(super) fn check_ports(&self) -> Result<()> {
        let cause = if self.ports().is_none() {
            return Ok(());
        } else if [BUILD, MEMORY].contains(&self.name.as_str()) {
            "it is built in; give the resource another name"
        } else if self.capacity().is_some() || !self.is_exclusive() {
            "one run at a time holds a worktree's port; remove `capacity` or `exclusive`"
        } else if *self.scope() != AnyScope::Known(Scope::Checkout) {
            "each worktree has a port of its own; remove `scope`"
        } else {
            return Ok(());
        };
        let problem = Problem::new(format!("`{}` cannot have `ports` as it is declared", self.name));
        Err(problem.help(cause).at(self.ports_location().as_ref()))
    }

    pub(super) fn ports_location(&self) -> Option<Location> {
        self.location_of(|table| table.ports.as_ref())
    }

    pub(crate) fn is_shared_with_team(&self) -> bool {
        *self.scope() == AnyScope::Team
    }

    /// Refuses a team's resource whose limits would differ from one machine to the next.
    pub(super) fn check_scope(&self) -> Result<()> {
        if !self.is_shared_with_team() {
            return Ok(());
        }
        let min_free = self.min_free();
        let (cause, help) = if self.name == MEMORY {
            ("it stands for this machine's memory", "give the resource another name")
        } else if min_free.memory.is_some() || min_free.disk.is_some() {
            ("what is free differs between machines", "put the `min-free` key on a resource of its own")
        } else if matches!(self.capacity(), Some(DeclaredCapacity::Cpus { .. } | DeclaredCapacity::Auto)) {
            ("its capacity depends on the machine's CPUs", "give it a number, as in `capacity = 2`")
        } else {
            return Ok(());
        };
        let problem = Problem::new(format!("`{}` cannot be shared with a team, since {cause}", self.name));
        Err(problem.help(help).at(self.location_of(|table| table.scope.as_ref()).as_ref()))
    }

    /// Works out the resource's limits on this machine.
    pub(crate) fn limits(&self, cpus: &Cpus) -> Limits {
        let capacity = self.capacity().and_then(|capacity| match capacity {
            DeclaredCapacity::Count(count) | DeclaredCapacity::Bytes(count) => Some(count),
            DeclaredCapacity::Cpus { divisor } => Some((u64::from(cpus.count()) / divisor).max(1)),
            DeclaredCapacity::Auto => Some((u64::from(cpus.count()) / 4).max(2)),
            DeclaredCapacity::MostOfMemory => platform::memory_bytes().map(|bytes| bytes / 5 * 4),
        });
        let (capacity, busy_slots) =
            if self.counts_only_busy_holders() { (None, capacity) } else { (capacity, None) };
        let windows = self.get(|table| table.windows.as_deref()).unwrap_or_default();
        let tolerance = self.get(|table| table.tolerance);
        Limits {
            measure: self.measure(),
            capacity,
            busy_slots,
            min_free: self.min_free(),
            exclusive: self.is_exclusive(),
            windows: windows.iter().filter_map(|window| window.value.to_window()).collect(),
            tolerance: tolerance.map_or(Limits::NONE.tolerance, |tolerance| tolerance.0.to_f64()),
        }
    }

    /// Returns the capacity that applies to a need of `"auto"`, whose size is learned from past runs.
    ///
    /// The built-in capacity of `memory` is higher for such a need, because the need must also fit in the
    /// memory that is really free. Otherwise two runs of two fifths each would never fit together.
    pub(crate) fn learned_capacity(&self, cpus: &Cpus) -> Option<u64> {
        match self.capacity()? {
            DeclaredCapacity::MostOfMemory => platform::memory_bytes().map(|bytes| bytes / 10 * 9),
            _ => self.limits(cpus).capacity,
        }
    }

    /// Refuses a need of the wrong kind, such as a size of a counted resource. That is wrong on any machine.
    pub(super) fn check_kind(&self, declared: &DeclaredNeed) -> Result<()> {
        self.units_and_amount(declared).map(drop)
    }

    /// Resolves a need of this resource. It is refused if it is of the wrong kind, or can never fit on this
    /// machine. The caller still has to fill in the resource's `place`.
    pub(crate) fn need(&self, declared: &DeclaredNeed, cpus: &Cpus) -> Result<Need> {
        self.check_scope()?;
        let (units, amount) = self.units_and_amount(declared)?;
        let mut limits = self.limits(cpus);
        if declared.is_learned() {
            limits.capacity = self.learned_capacity(cpus);
        }
        let mut demand = Demand::default();
        if let Some(amount) = amount {
            demand.amount = amount;
        }
        match units {
            Units::Exactly(units) => demand.units = units,
            Units::All => {
                // To exclude every other run, busy or not, `auto` is treated as a fixed capacity.
                limits.capacity = limits.capacity.or(limits.busy_slots.take());
                match limits.capacity {
                    Some(capacity) => demand.units = capacity,
                    // To hold all of a resource that has no capacity is to hold it alone.
                    None => limits.exclusive = true,
                }
            }
        }
        let resource = Resource { name: self.name.clone(), scope: self.scope().clone(), folder: None };
        let need = Need { resource, limits, demand, builds: None };
        policy::check_need(&need).map_err(|message| {
            let problem = Problem::new(message).at(declared.location.as_ref());
            problem.help(format!("ask for less, or raise the limit of `{}`", self.name))
        })?;
        Ok(need)
    }

    /// Returns the units that a need holds, and the amount that it debits if it gives one.
    fn units_and_amount(&self, declared: &DeclaredNeed) -> Result<(Units, Option<Amount>)> {
        let (quantity, amount) = match declared.bare {
            Some(Quantity::Number(amount)) if self.is_budget() => (None, Some(amount)),
            _ => (declared.quantity(), declared.amount),
        };
        let units = self.units(quantity.unwrap_or(Quantity::Number(1.into())));
        Ok((units.map_err(|message| Problem::new(message).at(declared.location.as_ref()))?, amount))
    }

    fn units(&self, quantity: Quantity) -> Result<Units, String> {
        let name = &self.name;
        match (quantity, self.measure()) {
            (Quantity::All, _) => Ok(Units::All),
            // The run replaces this 1 with its learned peak when it joins the queue.
            (Quantity::Learned, _) if name == MEMORY => Ok(Units::Exactly(1)),
            (Quantity::Learned, _) => {
                Err(format!("only a need of `{MEMORY}` can be \"auto\", not one of `{name}`"))
            }
            (Quantity::Bytes(bytes), Measure::Bytes) => Ok(Units::Exactly(bytes)),
            (Quantity::Bytes(_), _) => Err(format!("`{name}` is counted, so a need of it is not a size")),
            (Quantity::Number(_), Measure::Bytes) => {
                Err(format!("a need of `{name}` is a size, such as \"4GiB\""))
            }
            (Quantity::Number(number), _) => value::count(&number.to_string())
                .map(Units::Exactly)
                .map_err(|_| format!("a need of `{name}` is a whole number of at least 1, not {number}")),
        }
    }

    /// Returns the value of one key, from the last layer that sets it.
    fn get<'a, T>(&'a self, field: impl Fn(&'a ResourceTable) -> Option<T>) -> Option<T> {
        self.layers.iter().rev().find_map(|layer| field(&layer.table))
    }

    fn set_capacity(&mut self, capacity: DeclaredCapacity) {
        let table = ResourceTable {
            capacity: Some(Located::built_in(Capacity(capacity))),
            ..ResourceTable::default()
        };
        self.layers.push(Layer { origin: Origin::BuiltIn, table, keys: vec![ResourceKey::Capacity] });
    }

    fn capacity(&self) -> Option<DeclaredCapacity> {
        self.get(|table| table.capacity.as_ref()).map(|capacity| capacity.value.0)
    }

    fn is_exclusive(&self) -> bool {
        self.get(|table| table.exclusive).unwrap_or(self.ports().is_some())
    }

    fn counts_only_busy_holders(&self) -> bool {
        self.name == BUILD && self.capacity() == Some(DeclaredCapacity::Auto)
    }

    fn min_free(&self) -> MinFree {
        MinFree {
            memory: self.get(|table| table.min_free_memory).map(|size| size.0),
            disk: self.get(|table| table.min_free_disk).map(|size| size.0),
            folders: Vec::new(),
        }
    }

    fn measure(&self) -> Measure {
        match self.capacity() {
            Some(DeclaredCapacity::Bytes(_) | DeclaredCapacity::MostOfMemory) => Measure::Bytes,
            _ => Measure::Count,
        }
    }

    /// Returns where a key is set, in the last file that sets it.
    fn location_of<T>(&self, field: impl Fn(&ResourceTable) -> Option<&Located<T>>) -> Option<Location> {
        self.layers.iter().rev().find_map(|layer| match (field(&layer.table), &layer.origin) {
            (Some(value), Origin::File(source)) => Some(value.location(source)),
            _ => None,
        })
    }
}

impl DeclaredNeed {
    /// Returns a need of one unit of `build`.
    pub(crate) fn one_build_unit() -> Self {
        Self { resource: BUILD.to_owned(), ..Self::default() }
    }

    /// Returns whether the need is `"auto"`, so that its size is learned from past runs.
    pub(crate) fn is_learned(&self) -> bool {
        self.quantity() == Some(Quantity::Learned)
    }

    fn quantity(&self) -> Option<Quantity> {
        self.bare.or(self.units)
    }
}

/// Writes the need in the form that `--resource` takes, followed by its amount if it has one.
impl fmt::Display for DeclaredNeed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.resource)?;
        match self.quantity() {
            Some(Quantity::Number(number)) => write!(out, "={number}")?,
            Some(Quantity::Bytes(bytes)) => write!(out, "={}", bytesize::ByteSize(bytes))?,
            Some(Quantity::All) => write!(out, "=all")?,
            Some(Quantity::Learned) => write!(out, "=auto")?,
            None => {}
        }
        if let Some(amount) = self.amount {
            write!(out, " costing {amount}")?;
        }
        Ok(())
    }
}
