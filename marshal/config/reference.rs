//! An entry of `after`, `sequence` or `finally`, which names a step and may give it values.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::deserializer::Located;
use super::field_types::Named;
use super::params::{self, DeclaredParam, PARAM_PREFIX};
use super::template::{Template, TemplateValue};
use crate::model::{Location, Result, Source};

/// One entry, or a list of them.
#[derive(Default, Deserialize)]
pub(super) struct References(Vec<Located<ReferenceValue>>);

/// A step's name or a pattern such as "test:*", or a table that also has values for its parameters.
#[derive(Deserialize, JsonSchema)]
#[schemars(untagged)]
enum ReferenceValue {
    String(String),
    Table(ReferenceTable),
}

/// A step, with values for its parameters.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ReferenceTable {
    /// The step's name.
    #[schemars(extend("x-mistaken-as" = ["task", "name"]))]
    step: Option<Located<String>>,
    /// A value for each parameter, by its name. An `expand` may use the parameters of the step that has this entry.
    #[schemars(extend("x-mistaken-as" = ["vars", "args", "with"]))]
    params: Named<TemplateValue>,
}

/// One step's mention of another.
#[derive(Debug, Clone)]
pub(crate) struct StepReference {
    /// This is a step's own name once `graph` has resolved aliases and patterns.
    pub(crate) name: String,
    pub(crate) location: Location,
    values: Arc<[(String, Template)]>,
}

/// A value for a parameter.
#[derive(Debug, Clone)]
pub(crate) struct GivenValue {
    pub(crate) name: String,
    pub(crate) value: String,
    /// This is `None` for a value from the command line.
    pub(crate) location: Option<Location>,
}

impl References {
    pub(super) fn into_declared(self, source: &Arc<Source>) -> Result<Vec<StepReference>> {
        self.0.into_iter().map(|entry| StepReference::new(entry, source)).collect()
    }
}

impl JsonSchema for References {
    fn schema_name() -> Cow<'static, str> {
        "References".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let entry = generator.subschema_for::<ReferenceValue>();
        json_schema!({ "anyOf": [entry, { "type": "array", "items": entry }] })
    }
}

impl StepReference {
    fn new(entry: Located<ReferenceValue>, source: &Arc<Source>) -> Result<Self> {
        match entry.into_parts(source) {
            (ReferenceValue::String(name), location) => Ok(Self { name, location, values: Arc::default() }),
            (ReferenceValue::Table(ReferenceTable { step, params }), table_location) => {
                let step = step.ok_or_else(|| table_location.problem("this table needs `step`"))?;
                let (name, location) = step.into_parts(source);
                let values =
                    params.0.into_iter().map(|(name, value)| Ok((name, Template::new(value, source)?)));
                Ok(Self { name, location, values: values.collect::<Result<_>>()? })
            }
        }
    }

    /// Returns whether the entry has its own value for the parameter `name`.
    pub(crate) fn sets(&self, name: &str) -> bool {
        self.values.iter().any(|(own, _)| own == name)
    }

    pub(crate) fn has_values(&self) -> bool {
        !self.values.is_empty()
    }

    /// Returns the entry for another step, with the same values.
    pub(super) fn renamed(&self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self.clone() }
    }

    /// Returns the entry's values. `params` are the `MARSHAL_PARAM_*` variables of the step that has the entry. One
    /// that is made from a variable which is not among them is left out.
    pub(crate) fn values(&self, params: &BTreeMap<String, String>) -> Result<Vec<GivenValue>> {
        let mut values = Vec::new();
        for (name, template) in self.values.iter() {
            if template.variables().iter().all(|&variable| params.contains_key(variable)) {
                let location = Some(template.location.clone());
                values.push(GivenValue { name: name.clone(), value: template.fill(params)?, location });
            }
        }
        Ok(values)
    }

    /// Returns the entry as a command line would have it.
    pub(crate) fn shown(&self) -> String {
        let values =
            self.values.iter().map(|(name, value)| format!(" {name}={}", value.shown(&BTreeMap::new())));
        self.name.clone() + &values.collect::<String>()
    }

    /// A value is shown and stored, so it may be made only from other values, which are the `params` of the step that
    /// has the entry. Any other variable could be a secret.
    pub(super) fn check_values(&self, params: &[Arc<DeclaredParam>]) -> Result<()> {
        for (_, template) in self.values.iter() {
            if let Some(name) = template.unexpanded_name().filter(|name| name.starts_with(PARAM_PREFIX)) {
                return Err(params::not_expanded(name, &template.location));
            }
            let is_unknown = |variable: &&str| params.iter().all(|param| param.variable() != *variable);
            if let Some(variable) = template.variables().into_iter().find(is_unknown) {
                let problem =
                    template.location.problem(format!("`{variable}` is not a parameter of this step"));
                return Err(problem.help("a value can be made only from the step's own `params`"));
            }
        }
        Ok(())
    }
}
