//! The `needs` key of a step or a shim rule.

use std::sync::Arc;

use schemars::{JsonSchema, json_schema};
use serde::{Deserialize, Deserializer};

use super::deserializer::{Located, TextVisitor};
use super::field_types::{Named, Number, parsed_type};
use super::resource::DeclaredNeed;
use super::value::{self, Quantity};
use crate::model::{Result, Source};
use crate::policy::MAX_NEEDS;

/// One resource's name, a list of names, or a table that says how much of each resource is needed.
#[derive(Deserialize, JsonSchema)]
#[schemars(untagged)]
pub(super) enum Needs {
    String(Located<ResourceName>),
    Array(Vec<Located<ResourceName>>),
    #[schemars(extend("maxProperties" = MAX_NEEDS))]
    Table(Named<NeedValue>),
}

/// The name of a declared resource.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ResourceName(#[serde(deserialize_with = "resource_name")] String);

/// How much of the resource is needed. A bare number is an amount if it has windows, and otherwise units.
#[derive(Deserialize, JsonSchema)]
#[schemars(untagged)]
pub(super) enum NeedValue {
    Bare(QuantityValue),
    Table(NeedTable),
}

/// The units to hold and the amount to debit. Each defaults to 1.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NeedTable {
    /// How much of the capacity to hold.
    units: Option<QuantityValue>,
    /// The estimate to debit from each window.
    #[schemars(extend("x-mistaken-as" = ["cost"]))]
    amount: Option<Number>,
}

parsed_type! {
    /// A number, a size, `"all"` or `"auto"`.
    QuantityValue(Quantity),
    parse: value::quantity,
    schema: json_schema!({ "type": ["number", "string"], "minimum": 0, "examples": [1, "4GiB", "all", "auto"] }),
}

impl Needs {
    pub(super) fn into_declared(self, source: &Arc<Source>) -> Result<Vec<DeclaredNeed>> {
        let needs: Vec<DeclaredNeed> = match self {
            Self::String(name) => vec![need_from_name(name, source)],
            Self::Array(names) => names.into_iter().map(|name| need_from_name(name, source)).collect(),
            Self::Table(Named(entries)) => {
                entries.into_iter().map(|(name, value)| need_from_entry(name, value, source)).collect()
            }
        };
        match needs.get(MAX_NEEDS).and_then(|extra| extra.location.as_ref()) {
            Some(extra) => Err(extra.problem(format!("a step may have at most {MAX_NEEDS} needs"))),
            None => Ok(needs),
        }
    }
}

fn need_from_name(name: Located<ResourceName>, source: &Arc<Source>) -> DeclaredNeed {
    let (ResourceName(resource), location) = name.into_parts(source);
    DeclaredNeed { resource, location: Some(location), ..DeclaredNeed::default() }
}

fn need_from_entry(resource: String, entry: Located<NeedValue>, source: &Arc<Source>) -> DeclaredNeed {
    let mut need =
        DeclaredNeed { resource, location: Some(entry.key_location(source)), ..DeclaredNeed::default() };
    match entry.value {
        NeedValue::Bare(quantity) => need.bare = Some(quantity.0),
        NeedValue::Table(table) => {
            need.units = table.units.map(|units| units.0);
            need.amount = table.amount.map(|amount| amount.0);
        }
    }
    need
}

fn resource_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    deserializer
        .deserialize_identifier(TextVisitor { expected: "a list of names, or a table of name to number" })
}
