//! The JSON Schema of `marshal.toml`, for editors. It is generated from the structs that the file is read
//! into.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::deserializer::MISTAKEN_AS;
use super::file::FileTable;

pub(crate) fn generate() -> Value {
    let settings = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(remove_null))
        .with_transform(RecursiveTransform(remove_unwanted_keywords));
    settings.into_generator().into_root_schema_for::<FileTable>().to_value()
}

/// Removes the `null` that schemars allows for an `Option`. TOML has no null, so an editor must not offer it.
fn remove_null(schema: &mut Schema) {
    if let Some(Value::Array(alternatives)) = schema.get_mut("anyOf") {
        alternatives.retain(|alternative| *alternative != json!({ "type": "null" }));
        if let [Value::Object(only)] = alternatives.as_mut_slice() {
            let keywords = std::mem::take(only);
            schema.remove("anyOf");
            for (keyword, value) in keywords {
                schema.ensure_object().entry(keyword).or_insert(value);
            }
        }
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = types.as_mut_slice() {
            let only = only.take();
            schema.insert("type".to_owned(), only);
        }
    }
}

/// Removes the list of common mistakes, which only error messages use, and the default of an `Option`.
fn remove_unwanted_keywords(schema: &mut Schema) {
    schema.remove(MISTAKEN_AS);
    if schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_described_and_no_table_allows_other_keys() {
        let root = generate();
        let mut tables = 0;
        let mut pending = vec![&root];
        while let Some(schema) = pending.pop() {
            if let Some(keys) = schema["properties"].as_object() {
                tables += 1;
                assert_eq!(schema["additionalProperties"], false, "{schema}");
                for (key, value) in keys {
                    assert!(value["description"].is_string(), "{key}");
                }
            }
            match schema {
                Value::Object(keywords) => pending.extend(keywords.values()),
                Value::Array(items) => pending.extend(items),
                _ => {}
            }
        }
        assert!(tables > 10);
    }

    #[test]
    fn nothing_that_is_only_for_rust_reaches_an_editor() {
        let text = generate().to_string();
        for unwanted in ["null", MISTAKEN_AS, "$ref"] {
            assert!(!text.contains(unwanted), "{unwanted}");
        }
    }
}
