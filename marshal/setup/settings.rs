//! Adds settings to a file and removes them again, whatever its format, without losing its comments.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

const BOM: char = '\u{feff}';

/// A settings file that is being edited. A path is the list of keys that lead from the top of the file to a
/// value.
///
/// A method that edits returns `None` if the file has no value of the right kind at the path.
pub(super) trait Settings {
    fn get(&self, path: &[String]) -> Option<Value>;

    /// Sets a value, and creates any tables that are missing on its path.
    fn set(&mut self, path: &[String], value: &Value) -> Option<()>;

    /// Adds an item to an existing list.
    fn push(&mut self, list: &[String], item: &Value) -> Option<()>;

    fn remove_item(&mut self, list: &[String], index: usize) -> Option<()>;

    fn remove(&mut self, path: &[String]) -> Option<()>;

    fn comments(&self) -> Vec<String>;

    fn text(&self) -> String;
}

/// Parses the text of a settings file, or says what is wrong with it.
pub(super) type Parser = fn(&str) -> Result<Box<dyn Settings>, String>;

/// A setting that marshal needs a file to have.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum RequiredSetting {
    /// An item in a list.
    Item { list: Vec<String>, item: Value },
    /// A key with this value.
    Entry { key: Vec<String>, value: Value },
    /// An existing search path that begins with `first`.
    SearchPath {
        key: Vec<String>,
        first: String,
        /// Only a receipt of version 1 has this. It is the copy of `PATH` that `setup` put after `first` if the
        /// file had no search path.
        #[serde(skip_serializing_if = "Option::is_none")]
        rest: Option<String>,
    },
}

/// What has become of a copy of `PATH` that an earlier release wrote, and that is still in the file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CopiedPath {
    Unchanged,
    Edited,
}

/// A setting that `setup` added, with what is needed to remove it again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Addition {
    #[serde(rename = "wish")]
    setting: RequiredSetting,
    /// How many keys of the setting's path existed before.
    depth_before: usize,
}

/// Splits a dotted path into its keys.
pub(super) fn keys(path: &str) -> Vec<String> {
    path.split('.').map(str::to_owned).collect()
}

/// Parses a settings file, with LF line endings and no byte order mark.
pub(super) fn parse_bytes(bytes: &[u8], parse: Parser) -> Result<Box<dyn Settings>, String> {
    let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?;
    parse(&text.trim_start_matches(BOM).replace("\r\n", "\n"))
}

/// Lets `change` edit a settings file, and returns the new contents, or `None` if nothing changed.
///
/// The editor sees LF line endings and no byte order mark. The result has those of the original again.
pub(super) fn edit_text(
    bytes: &[u8],
    parse: Parser,
    change: impl FnOnce(&mut dyn Settings) -> Result<(), String>,
) -> Result<Option<Vec<u8>>, String> {
    let mut settings = parse_bytes(bytes, parse)?;
    let before = settings.text();
    let mut lost_comments = settings.comments();
    change(settings.as_mut())?;
    let mut after = settings.text();
    if after == before {
        return Ok(None);
    }
    for kept in parse(&after).map_err(|cause| format!("the change would break it: {cause}"))?.comments() {
        if let Some(index) = lost_comments.iter().position(|comment| *comment == kept) {
            lost_comments.remove(index);
        }
    }
    // The editors remove a comment together with the value beside it, so such comments are put at the end.
    for comment in lost_comments {
        after = format!("{}\n{comment}\n", after.trim_end());
    }
    Ok(Some(restore_encoding(&after, &String::from_utf8_lossy(bytes)).into_bytes()))
}

/// Gives `edited` the byte order mark and the line endings of `original`. In a file with mixed line endings,
/// a line that ended in LF still does.
fn restore_encoding(edited: &str, original: &str) -> String {
    let has_crlf = original.contains("\r\n");
    let original_lines: HashSet<&str> = original.split_inclusive('\n').collect();
    let mut restored = String::new();
    if original.starts_with(BOM) {
        restored.push(BOM);
    }
    for line in edited.split_inclusive('\n') {
        match line.strip_suffix('\n') {
            Some(content) if has_crlf && !original_lines.contains(line) => restored.extend([content, "\r\n"]),
            _ => restored.push_str(line),
        }
    }
    restored
}

impl RequiredSetting {
    pub(super) fn is_in(&self, settings: &dyn Settings) -> bool {
        match (self, settings.get(self.path())) {
            (Self::Item { item, .. }, Some(Value::Array(items))) => items.contains(item),
            (Self::Entry { value, .. }, Some(found)) => found == *value,
            (Self::SearchPath { first, .. }, Some(Value::String(path))) => {
                path.split(':').next() == Some(first)
            }
            _ => false,
        }
    }

    /// Adds the setting. Returns `None` if the file already has it.
    pub(super) fn add_to(&self, settings: &mut dyn Settings) -> Result<Option<Addition>, String> {
        if self.is_in(settings) {
            return Ok(None);
        }
        let path = self.path();
        let depth_before =
            (1..=path.len()).take_while(|&depth| settings.get(&path[..depth]).is_some()).count();
        let done = match (self, settings.get(path)) {
            (Self::Item { item, .. }, None) => settings.set(path, &Value::Array(vec![item.clone()])),
            (Self::Item { item, .. }, Some(_)) => settings.push(path, item),
            (Self::Entry { value, .. }, None) => settings.set(path, value),
            (Self::Entry { .. }, Some(_)) | (Self::SearchPath { .. }, None) => None,
            (Self::SearchPath { first, .. }, Some(old)) => {
                old.as_str().and_then(|old| settings.set(path, &format!("{first}:{old}").into()))
            }
        };
        if done.is_none() || !self.is_in(settings) {
            let key = path[..depth_before.max(1)].join(".");
            return Err(format!(
                "its `{key}` is there twice, or is not the kind of value that belongs there"
            ));
        }
        Ok(Some(Addition { setting: self.clone(), depth_before }))
    }

    fn path(&self) -> &[String] {
        let (Self::Item { list: path, .. }
        | Self::Entry { key: path, .. }
        | Self::SearchPath { key: path, .. }) = self;
        path
    }
}

impl Addition {
    pub(super) fn is_search_path(&self) -> bool {
        matches!(self.setting, RequiredSetting::SearchPath { .. })
    }

    /// Returns `None` unless this addition made a copy of `PATH`, and the file still has it.
    pub(super) fn copied_path(&self, settings: &dyn Settings) -> Option<CopiedPath> {
        let RequiredSetting::SearchPath { key, first, rest: Some(rest) } = &self.setting else { return None };
        if self.depth_before >= key.len() {
            return None;
        }
        let current = settings.get(key)?;
        let current = current.as_str()?;
        if without_folder(current, first) == *rest {
            Some(CopiedPath::Unchanged)
        } else {
            // A search path without the shims is one that the user has written in its place.
            current.split(':').any(|folder| folder == first).then_some(CopiedPath::Edited)
        }
    }

    /// Removes what is left of the setting, and each table or list that was created for it and has become
    /// empty.
    pub(super) fn undo(&self, settings: &mut dyn Settings) {
        let path = self.setting.path();
        match (&self.setting, settings.get(path)) {
            (RequiredSetting::Item { item, .. }, Some(Value::Array(items))) => {
                if let Some(index) = items.iter().rposition(|other| other == item) {
                    settings.remove_item(path, index);
                }
            }
            (RequiredSetting::Entry { value, .. }, Some(current)) if current == *value => {
                settings.remove(path);
            }
            (RequiredSetting::SearchPath { first, .. }, Some(Value::String(current))) => {
                let remaining = without_folder(&current, first);
                if self.copied_path(settings) == Some(CopiedPath::Unchanged) {
                    settings.remove(path);
                } else if remaining != current {
                    settings.set(path, &remaining.into());
                }
            }
            _ => {}
        }
        for created in (self.depth_before + 1..=path.len()).rev().map(|depth| &path[..depth]) {
            let is_empty = match settings.get(created) {
                Some(Value::Array(items)) => items.is_empty(),
                Some(Value::Object(keys)) => keys.is_empty(),
                _ => false,
            };
            if is_empty {
                settings.remove(created);
            }
        }
    }
}

/// Removes the first mention of a folder from a search path.
fn without_folder(search_path: &str, unwanted: &str) -> String {
    let mut folders: Vec<&str> = search_path.split(':').collect();
    if let Some(index) = folders.iter().position(|folder| *folder == unwanted) {
        folders.remove(index);
    }
    folders.join(":")
}
