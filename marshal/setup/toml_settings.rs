//! Edits a settings file in TOML, and keeps its comments and its layout. Only booleans, strings and lists of
//! strings can be written.

use serde_json::Value;
use toml_edit::{Array, DocumentMut, Item, Table};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::settings::Settings;

struct TomlSettings(DocumentMut);

pub(super) fn parse(text: &str) -> Result<Box<dyn Settings>, String> {
    match text.parse::<DocumentMut>() {
        Ok(document) => Ok(Box::new(TomlSettings(document))),
        Err(cause) => {
            let before = text.get(..cause.span().unwrap_or_default().start).unwrap_or_default();
            Err(format!("it is not TOML: {} on line {}", cause.message(), before.split('\n').count()))
        }
    }
}

impl TomlSettings {
    fn item(&self, path: &[String]) -> Option<&Item> {
        path.iter().try_fold(self.0.as_item(), |item, key| item.as_table_like()?.get(key))
    }

    fn item_mut(&mut self, path: &[String]) -> Option<&mut Item> {
        path.iter().try_fold(self.0.as_item_mut(), |item, key| item.as_table_like_mut()?.get_mut(key))
    }
}

impl Settings for TomlSettings {
    fn get(&self, path: &[String]) -> Option<Value> {
        self.item(path).map(as_json)
    }

    fn set(&mut self, path: &[String], value: &Value) -> Option<()> {
        let (key, parents) = path.split_last()?;
        let mut parent = self.0.as_item_mut();
        for key in parents {
            let mut table = Table::new();
            table.set_implicit(true);
            let new = if parent.is_table() {
                Item::Table(table)
            } else {
                toml_edit::value(table.into_inline_table())
            };
            parent = parent.as_table_like_mut()?.entry(key).or_insert(new);
        }
        let mut new = match value {
            Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Array>().into(),
            Value::Bool(flag) => (*flag).into(),
            text => toml_edit::Value::from(text.as_str()?),
        };
        let place = parent.as_table_like_mut()?.entry(key).or_insert(Item::None);
        if let Some(old) = place.as_value() {
            *new.decor_mut() = old.decor().clone();
        }
        *place = Item::Value(new);
        Some(())
    }

    /// In a list of several lines, the item goes first. A comment after the last item belongs to the list's
    /// end, so appending would move it away from that item.
    fn push(&mut self, list: &[String], item: &Value) -> Option<()> {
        let list = self.item_mut(list)?.as_array_mut()?;
        let mut item = toml_edit::Value::from(item.as_str()?);
        let before_first = list.get(0).and_then(|first| first.decor().prefix()?.as_str()).unwrap_or_default();
        match before_first.rsplit_once('\n') {
            Some((_, indent)) => {
                item.decor_mut().set_prefix(format!("\n{indent}"));
                list.insert_formatted(0, item);
            }
            None if list.is_empty() => list.push_formatted(item),
            None => list.push(item),
        }
        Some(())
    }

    fn remove_item(&mut self, list: &[String], index: usize) -> Option<()> {
        let list = self.item_mut(list)?.as_array_mut().filter(|list| index < list.len())?;
        list.remove(index);
        Some(())
    }

    fn remove(&mut self, path: &[String]) -> Option<()> {
        let (key, parents) = path.split_last()?;
        self.item_mut(parents)?.as_table_like_mut()?.remove(key).map(drop)
    }

    fn comments(&self) -> Vec<String> {
        let text = self.text();
        let comments = Source::new(&text).lex().filter(|token| token.kind() == TokenKind::Comment);
        comments
            .filter_map(|token| text.get(token.span().start()..token.span().end()))
            .map(str::to_owned)
            .collect()
    }

    fn text(&self) -> String {
        self.0.to_string()
    }
}

/// Converts tables, booleans, strings and lists of strings. Marshal has no use for any other value, which becomes null.
fn as_json(item: &Item) -> Value {
    if let Some(table) = item.as_table_like() {
        table.iter().map(|(key, item)| (key, as_json(item))).collect()
    } else if let Some(list) = item.as_array() {
        list.iter().map(|item| Value::from(item.as_str())).collect()
    } else if let Some(flag) = item.as_bool() {
        flag.into()
    } else {
        item.as_str().into()
    }
}
