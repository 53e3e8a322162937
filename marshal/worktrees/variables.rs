//! The variables that tell a command its worktree's name and ports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::name::CheckoutName;
use super::ports::Port;
use crate::model::variable_name;
use crate::process::invocation::CHECKOUT_VARIABLE;

pub(crate) const PORT_PREFIX: &str = "MARSHAL_PORT_";

/// Changes to the caller's environment. A variable with no value is removed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct WorktreeVariables(pub(crate) BTreeMap<String, Option<String>>);

impl WorktreeVariables {
    pub(crate) fn new<'a>(name: Option<&CheckoutName>, ports: impl IntoIterator<Item = &'a Port>) -> Self {
        let name = name.map(CheckoutName::to_string);
        let mut variables = BTreeMap::new();
        // A shell keeps its variables when it changes to another worktree, and those ports lead to a sibling's servers.
        if std::env::var(CHECKOUT_VARIABLE).is_ok_and(|inherited| Some(inherited) != name) {
            let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
            variables.extend(names.filter(|name| name.starts_with(PORT_PREFIX)).map(|name| (name, None)));
        }
        variables.insert(CHECKOUT_VARIABLE.to_owned(), name);
        for port in ports {
            variables.insert(port_variable(&port.resource), Some(port.number.to_string()));
        }
        Self(variables)
    }

    /// Returns the variables that get a value.
    pub(crate) fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_deref()?)))
    }
}

pub(crate) fn port_variable(resource: &str) -> String {
    variable_name(PORT_PREFIX, resource)
}
