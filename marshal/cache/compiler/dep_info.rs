//! The compiler's list of the files and variables that it read, which is in make's syntax.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::cache::folders::{Folders, PortableText};

const VARIABLE_PREFIX: &str = "# env-dep:";

pub(super) struct DepInfo {
    text: String,
}

impl DepInfo {
    pub(super) fn read(path: &Path) -> io::Result<Self> {
        Ok(Self { text: fs::read_to_string(path)? })
    }

    pub(super) fn write(&self, path: &Path) -> io::Result<()> {
        // The old file may be a hard link into another tool's cache.
        let _ = fs::remove_file(path);
        fs::write(path, &self.text)
    }

    /// Returns the files, which are relative to the compiler's folder unless it was given their whole paths.
    pub(super) fn files(&self) -> impl Iterator<Item = PathBuf> {
        // Each file has an empty rule of its own.
        let rules = self.text.lines().filter(|line| !line.starts_with("# "));
        rules.filter_map(|line| line.strip_suffix(':')).map(|file| file.replace("\\ ", " ").into())
    }

    /// Returns each variable's name, and its value if it was set.
    pub(super) fn variables(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let variables = self.text.lines().filter_map(|line| line.strip_prefix(VARIABLE_PREFIX));
        variables.map(|text| text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value))))
    }

    pub(super) fn to_portable(&self, folders: &Folders) -> Vec<PortableText> {
        self.text.lines().map(|line| as_spelled_in(line, folders).portable(line)).collect()
    }

    pub(super) fn from_portable(lines: &[PortableText], folders: &Folders) -> Self {
        Self {
            text: lines.iter().map(|line| as_spelled_in(line.as_str(), folders).local(line) + "\n").collect(),
        }
    }
}

/// A space is escaped in a rule, and not in a comment.
fn as_spelled_in(line: &str, folders: &Folders) -> Folders {
    let spell =
        |folder: &str| if line.starts_with("# ") { folder.to_owned() } else { folder.replace(' ', "\\ ") };
    Folders { checkout: spell(&folders.checkout), build: spell(&folders.build), ..folders.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_moves_between_worktrees_with_spaces_in_their_paths() {
        let text = "/a\\ b/target/x.d: l.rs /a\\ b/target/g.rs\n\nl.rs:\n/a\\ b/target/g.rs:\n\n\
                    # env-dep:OUT_DIR=/a b/target\n# env-dep:UNSET\n";
        let portable = DepInfo { text: text.into() }.to_portable(&Folders::at("/a b"));
        let moved = DepInfo::from_portable(&portable, &Folders::at("/c d e"));
        assert_eq!(Vec::from_iter(moved.files()), ["l.rs", "/c d e/target/g.rs"].map(PathBuf::from));
        assert_eq!(Vec::from_iter(moved.variables()), [("OUT_DIR", Some("/c d e/target")), ("UNSET", None)]);
        assert!(moved.text.starts_with("/c\\ d\\ e/target/x.d: l.rs /c\\ d\\ e/target/g.rs\n"));
    }
}
