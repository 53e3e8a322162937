//! Adding to a settings file and taking that out again, in any format that keeps its comments.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

const BOM: char = '\u{feff}';

/// A file that is being edited. A path is the keys that lead from its top to a value.
pub(super) trait Settings {
    fn get(&self, path: &[String]) -> Option<Value>;

    /// Makes any tables that are missing on the way. None if something else is in the way.
    fn set(&mut self, path: &[String], value: &Value) -> Option<()>;

    /// To a list that is there.
    fn push(&mut self, list: &[String], item: &Value) -> Option<()>;

    fn remove_item(&mut self, list: &[String], index: usize) -> Option<()>;

    fn remove(&mut self, path: &[String]) -> Option<()>;

    fn comments(&self) -> Vec<String>;

    fn text(&self) -> String;
}

pub(super) type Parser = fn(&str) -> Result<Box<dyn Settings>, String>;

/// One thing that a file should have.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Wish {
    Item {
        list: Vec<String>,
        item: Value,
    },
    /// A search path that begins with `first`. If the file has none, `rest` follows.
    SearchPath {
        key: Vec<String>,
        first: String,
        rest: String,
    },
}

/// A wish that was granted, with what undoing it needs.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Addition {
    wish: Wish,
    /// How many keys of its path were there before.
    depth_before: usize,
}

/// Has `change` edit the text as if it had been saved with LF and no BOM. None if it changes nothing.
pub(super) fn edited(
    bytes: &[u8],
    parse: Parser,
    change: impl FnOnce(&mut dyn Settings) -> Result<(), String>,
) -> Result<Option<Vec<u8>>, String> {
    let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?;
    let mut settings = parse(&text.trim_start_matches(BOM).replace("\r\n", "\n"))?;
    let (before, mut lost) = (settings.text(), settings.comments());
    change(settings.as_mut())?;
    let mut after = settings.text();
    if after == before {
        return Ok(None);
    }
    for kept in parse(&after).map_err(|cause| format!("the change would break it: {cause}"))?.comments() {
        lost.iter().position(|comment| *comment == kept).map(|index| lost.remove(index));
    }
    // An editor takes a comment away with the value beside it.
    for comment in lost {
        after = format!("{}\n{comment}\n", after.trim_end());
    }
    let (has_crlf, with_lf) = (text.contains("\r\n"), HashSet::<&str>::from_iter(text.split_inclusive('\n')));
    let as_saved = |line: &str| match line.strip_suffix('\n') {
        Some(bare) if has_crlf && !with_lf.contains(line) => format!("{bare}\r\n"),
        _ => line.to_owned(),
    };
    let bom = text.chars().next().filter(|&first| first == BOM).map(String::from);
    Ok(Some(
        bom.into_iter().chain(after.split_inclusive('\n').map(as_saved)).collect::<String>().into_bytes(),
    ))
}

impl Wish {
    pub(super) fn is_met(&self, settings: &dyn Settings) -> bool {
        match (self, settings.get(self.path())) {
            (Self::Item { item, .. }, Some(Value::Array(items))) => items.contains(item),
            (Self::SearchPath { first, .. }, Some(Value::String(path))) => {
                path.split(':').next() == Some(first)
            }
            _ => false,
        }
    }

    /// None if it was met already.
    pub(super) fn grant(&self, settings: &mut dyn Settings) -> Result<Option<Addition>, String> {
        if self.is_met(settings) {
            return Ok(None);
        }
        let path = self.path();
        let depth_before =
            (1..=path.len()).take_while(|&depth| settings.get(&path[..depth]).is_some()).count();
        let done = match (self, settings.get(path)) {
            (Self::Item { item, .. }, None) => settings.set(path, &Value::Array(vec![item.clone()])),
            (Self::Item { item, .. }, Some(_)) => settings.push(path, item),
            (Self::SearchPath { first, rest, .. }, None) => {
                settings.set(path, &format!("{first}:{rest}").into())
            }
            (Self::SearchPath { first, .. }, Some(old)) => {
                old.as_str().and_then(|old| settings.set(path, &format!("{first}:{old}").into()))
            }
        };
        match done.filter(|()| self.is_met(settings)) {
            Some(()) => Ok(Some(Addition { wish: self.clone(), depth_before })),
            None => {
                let key = path[..depth_before.max(1)].join(".");
                Err(format!("its `{key}` is there twice, or is not the kind of value that belongs there"))
            }
        }
    }

    fn path(&self) -> &[String] {
        let (Self::Item { list: path, .. } | Self::SearchPath { key: path, .. }) = self;
        path
    }
}

impl Addition {
    /// Takes out what is left of it, and each table that came with it and is now empty.
    pub(super) fn undo(&self, settings: &mut dyn Settings) {
        let path = self.wish.path();
        match (&self.wish, settings.get(path)) {
            (Wish::Item { item, .. }, Some(Value::Array(items))) => {
                items.iter().rposition(|one| one == item).and_then(|index| settings.remove_item(path, index));
            }
            (Wish::SearchPath { first, rest, .. }, Some(Value::String(now))) => {
                let mut folders: Vec<&str> = now.split(':').collect();
                folders.iter().position(|folder| folder == first).inspect(|&index| _ = folders.remove(index));
                match folders.join(":") {
                    left if left == *rest && self.depth_before < path.len() => settings.remove(path),
                    left if left != now => settings.set(path, &left.into()),
                    _ => None,
                };
            }
            _ => {}
        }
        for made in (self.depth_before + 1..=path.len()).rev().map(|depth| &path[..depth]) {
            let is_empty = match settings.get(made) {
                Some(Value::Array(items)) => items.is_empty(),
                Some(Value::Object(keys)) => keys.is_empty(),
                _ => false,
            };
            if is_empty {
                settings.remove(made);
            }
        }
    }
}
