//! The name that a worktree has in `MARSHAL_CHECKOUT`.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::model::WorktreeKey;

/// This leaves room for a prefix within the 32 characters of a MySQL user's name.
const MAX_LENGTH: usize = 24;
const HASH_DIGITS: usize = 6;

/// A name such as `fix_login_3fa2b1`. It begins with a letter, and has only lower-case letters, digits and `_`. So
/// it needs no quotes in SQL or a shell, and is valid for a compose project.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct CheckoutName(String);

impl CheckoutName {
    /// Makes a name from the folder's own and from its key, so that a lost record gives the same name again.
    pub(super) fn new(root: &Path, key: WorktreeKey, is_taken: impl Fn(&Self) -> bool) -> Self {
        let folder = root.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let words = folder.split(|character: char| !character.is_ascii_alphanumeric());
        let mut stem = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
        if !stem.starts_with(|character: char| character.is_ascii_lowercase()) {
            stem.insert_str(0, "wt_");
        }
        stem.truncate(MAX_LENGTH - HASH_DIGITS - 1);
        let mut hash = key.0;
        loop {
            let name = Self(format!("{}_{:.HASH_DIGITS$}", stem.trim_end_matches('_'), hash.to_string()));
            if !is_taken(&name) {
                return name;
            }
            hash = Uuid::new_v5(&hash, b"again");
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

/// A stored name is checked, because sandboxed code can write the record and the name reaches commands.
impl TryFrom<String> for CheckoutName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_valid = text.len() <= MAX_LENGTH
            && text.starts_with(|character: char| character.is_ascii_lowercase())
            && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        if is_valid { Ok(Self(text)) } else { Err("this is not the name of a worktree") }
    }
}

impl fmt::Display for CheckoutName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: WorktreeKey = WorktreeKey(Uuid::from_u128(0x3fa2b1 << 104));

    #[test]
    fn any_folder_gives_a_valid_name() {
        let cases = [
            ("/src/Fix-Login", "fix_login_3fa2b1"),
            ("/src/.a  b;c", "a_b_c_3fa2b1"),
            ("/src/1234", "wt_1234_3fa2b1"),
            ("/src/作業", "wt_3fa2b1"),
            ("/", "wt_3fa2b1"),
            ("/src/a-rather-long-branch-name", "a_rather_long_bra_3fa2b1"),
        ];
        for (root, expected) in cases {
            let name = CheckoutName::new(root.as_ref(), KEY, |_| false);
            assert_eq!(CheckoutName::try_from(expected.to_owned()), Ok(name));
        }
        assert!(CheckoutName::try_from("a; rm".to_owned()).is_err());
    }

    #[test]
    fn a_name_that_is_taken_gets_another_hash() {
        let name = CheckoutName::new("/app".as_ref(), KEY, |name| name.as_str() == "app_3fa2b1");
        assert!(name.as_str().starts_with("app_") && name.as_str() != "app_3fa2b1");
    }
}
