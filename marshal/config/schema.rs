//! The JSON Schema of `marshal.toml`, for editors.

use serde_json::{Map, Value, json};

use super::keys::{self, Form, Key};
use crate::model::AnyScope;
use crate::policy::MOST_NEEDS;

pub(crate) fn generate() -> Value {
    let mut schema =
        json!({ "$schema": "http://json-schema.org/draft-07/schema#", "title": super::FILE_NAME });
    merge(&mut schema, table(keys::TOP));
    schema
}

fn table(keys: &[Key]) -> Value {
    let property = |key: &Key| {
        let mut schema = json!({ "description": key.about });
        merge(&mut schema, form(key.form));
        (key.name.to_owned(), schema)
    };
    json!({ "type": "object", "properties": keys.iter().map(property).collect::<Map<_, _>>(), "additionalProperties": false })
}

fn form(of: Form) -> Value {
    let strings = || json!({ "type": "array", "items": { "type": "string" } });
    match of {
        Form::Text => json!({ "type": "string" }),
        Form::Flag => json!({ "type": "boolean" }),
        Form::Integer => json!({ "type": "integer" }),
        Form::Count => json!({ "type": "integer", "minimum": 1 }),
        Form::Amount => json!({ "type": "number", "minimum": 0 }),
        Form::Duration => {
            json!({ "type": "string", "pattern": "[0-9].*[A-Za-z]", "examples": ["90s", "10m", "5h", "7d"] })
        }
        // An editor takes a bare TOML date for a string only if a format says so.
        Form::DateTime => {
            let dates = ["date-time", "date-time-local", "date"]
                .map(|format| json!({ "type": "string", "format": format }));
            json!({ "anyOf": dates.into_iter().chain([form(Form::Text)]).collect::<Vec<_>>() })
        }
        Form::Capacity => {
            json!({ "type": ["integer", "string"], "minimum": 1, "examples": [2, "cpus", "cpus/4", "auto", "16GiB"] })
        }
        Form::Quantity => {
            json!({ "type": ["number", "string"], "minimum": 0, "examples": [1, "4GiB", "all", "auto"] })
        }
        Form::Size => {
            json!({ "type": "string", "pattern": "[0-9].*[A-Za-z]", "examples": ["512MiB", "10GiB"] })
        }
        Form::Scope => json!({ "enum": Vec::from_iter(AnyScope::ALL.iter().map(AnyScope::name)) }),
        Form::Words => json!({ "anyOf": [{ "type": "string" }, strings()] }),
        Form::Needs => {
            let need = json!({ "anyOf": [form(Form::Quantity), table(keys::NEED)] });
            let by_name =
                json!({ "type": "object", "additionalProperties": need, "maxProperties": MOST_NEEDS });
            json!({ "anyOf": [{ "type": "string" }, strings(), by_name] })
        }
        Form::Variables => {
            let value =
                json!({ "anyOf": [{ "type": ["string", "number", "boolean"] }, table(keys::EXPANDED)] });
            json!({ "type": "object", "additionalProperties": value })
        }
        Form::Port => {
            json!({ "anyOf": [{ "type": "integer", "minimum": 1, "maximum": u16::MAX }, table(keys::EXPANDED)] })
        }
        Form::Table(keys) => table(keys),
        Form::ListOf(keys) => json!({ "type": "array", "items": table(keys) }),
        Form::NamedTables(keys) => json!({ "type": "object", "additionalProperties": table(keys) }),
        Form::Switch(keys) => json!({ "anyOf": [form(Form::Flag), table(keys)] }),
        Form::NamedSwitches(keys) => {
            json!({ "type": "object", "additionalProperties": form(Form::Switch(keys)) })
        }
    }
}

fn merge(into: &mut Value, more: Value) {
    if let (Value::Object(into), Value::Object(more)) = (into, more) {
        into.extend(more);
    }
}
