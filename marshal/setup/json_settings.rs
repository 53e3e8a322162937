//! Edits a settings file in JSON, and keeps its comments and its layout.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;

use super::settings::Settings;

const PARSE_OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

struct JsonSettings(CstRootNode);

pub(super) fn parse(text: &str) -> Result<Box<dyn Settings>, String> {
    let root =
        CstRootNode::parse(text, &PARSE_OPTIONS).map_err(|cause| format!("it is not JSON: {cause}"))?;
    if root.value().is_some() && root.object_value().is_none() {
        return Err("it is not a JSON object".to_owned());
    }
    Ok(Box::new(JsonSettings(root)))
}

impl JsonSettings {
    fn table(&self, path: &[String]) -> Option<CstObject> {
        path.iter().try_fold(self.0.object_value()?, |table, key| table.object_value(key))
    }

    fn node(&self, path: &[String]) -> Option<CstNode> {
        let (key, parents) = path.split_last()?;
        self.table(parents)?.get(key)?.value()
    }
}

impl Settings for JsonSettings {
    /// If a key appears twice, the last one counts, as it does in JavaScript.
    fn get(&self, path: &[String]) -> Option<Value> {
        path.iter().try_fold(&self.0.to_serde_value()?, |value, key| value.get(key)).cloned()
    }

    fn set(&mut self, path: &[String], value: &Value) -> Option<()> {
        let (key, parents) = path.split_last()?;
        let table = parents
            .iter()
            .try_fold(self.0.object_value_or_create()?, |table, key| table.object_value_or_create(key))?;
        match table.get(key) {
            Some(old) => old.set_value(to_cst(value)),
            None => {
                table.append(key, to_cst(value));
            }
        }
        Some(())
    }

    fn push(&mut self, list: &[String], item: &Value) -> Option<()> {
        self.node(list)?.as_array()?.append(to_cst(item));
        Some(())
    }

    fn remove_item(&mut self, list: &[String], index: usize) -> Option<()> {
        self.node(list)?.as_array()?.elements().into_iter().nth(index).map(CstNode::remove)
    }

    fn remove(&mut self, path: &[String]) -> Option<()> {
        let (key, parents) = path.split_last()?;
        self.table(parents)?.get(key).map(|property| property.remove())
    }

    fn comments(&self) -> Vec<String> {
        let mut comments = Vec::new();
        let mut to_visit = self.0.children();
        while let Some(node) = to_visit.pop() {
            if node.is_comment() {
                comments.push(node.to_string());
            }
            to_visit.extend(node.children());
        }
        comments.into_iter().rev().collect()
    }

    fn text(&self) -> String {
        self.0.to_string()
    }
}

fn to_cst(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst).collect()),
        Value::Object(keys) => {
            CstInputValue::Object(keys.iter().map(|(key, value)| (key.clone(), to_cst(value))).collect())
        }
    }
}
