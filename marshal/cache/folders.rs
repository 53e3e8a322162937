//! The folders whose paths differ from one worktree to the next, and text in which they are left open.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::Digest;
use crate::sys::git::worktree_root;
use crate::sys::platform;
use crate::tools::cargo::units::profile_of;

/// No path, argument or variable can have a NUL, so these marks cannot be taken for real text.
const BUILD_MARK: &str = "\0build\0";
const CHECKOUT_MARK: &str = "\0checkout\0";
/// The characters after which a path may begin.
const SEPARATORS: &str = " \t\n=:;,'\"`([";

/// Where one unit is built.
#[derive(Clone)]
pub(super) struct Folders {
    pub(super) checkout: String,
    /// Cargo's build folder, which is usually `target` in the checkout.
    pub(super) build: String,
    /// Each way to write those two, since a program may have resolved the symlinks in their paths.
    pub(super) spellings: Vec<String>,
    /// Cargo's home, which holds the downloaded packages.
    pub(super) cargo_home: PathBuf,
    /// The folder that cargo was started in.
    pub(super) cargo_started_in: PathBuf,
}

/// Text with marks in place of a worktree's folders, so that it means the same in every worktree.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct PortableText(String);

impl Folders {
    /// Finds the folders of the unit that cargo has started this process for. `out_dir` is where that unit writes,
    /// and `target` is the platform that it is for.
    ///
    /// Returns `None` for a path that the compiler's messages would have to escape.
    pub(super) fn find(out_dir: &Path, target: Option<&str>) -> Option<Self> {
        let mut build = profile_of(out_dir)?.parent()?;
        if target.is_some_and(|target| build.ends_with(target.trim_end_matches(".json"))) {
            build = build.parent()?;
        }
        let cargo_home = match std::env::var_os("CARGO_HOME") {
            Some(home) => PathBuf::from(home),
            None => std::env::home_dir()?.join(".cargo"),
        };
        let cargo_started_in = platform::folder_of(nix::unistd::getppid()).unwrap_or_default();
        let package = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR")?);
        // A package from outside, whether downloaded or named by its path, has a project of its own around it.
        let building = Vec::from_iter([build, &cargo_started_in].into_iter().filter_map(project_root));
        let is_apart_from_home = |root: &&Path| !cargo_home.starts_with(root);
        let with_package = building
            .iter()
            .copied()
            .find(|root| package.starts_with(root) && !package.starts_with(&cargo_home));
        let checkout =
            with_package.or_else(|| building.iter().copied().find(is_apart_from_home)).unwrap_or(build);

        let plain_text = |path: &Path| {
            let needs_escape = |character: char| character.is_control() || "\"\\".contains(character);
            path.parent()?;
            path.to_str().filter(|text| !text.contains(needs_escape)).map(str::to_owned)
        };
        let (checkout, build) = (plain_text(checkout)?, plain_text(build)?);
        Some(Self {
            spellings: spellings([&checkout, &build]),
            checkout,
            build,
            cargo_home,
            cargo_started_in,
        })
    }

    pub(super) fn portable(&self, text: &str) -> PortableText {
        let mut folders = [(&self.build, BUILD_MARK), (&self.checkout, CHECKOUT_MARK)];
        // One folder may lie in the other, and the inner one must be replaced first.
        folders.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));
        PortableText(
            folders.iter().fold(text.to_owned(), |text, (folder, mark)| replace_path(&text, folder, mark)),
        )
    }

    pub(super) fn local(&self, text: &PortableText) -> String {
        text.0.replace(BUILD_MARK, &self.build).replace(CHECKOUT_MARK, &self.checkout)
    }

    /// Returns a path as a message should show it, which is relative to the checkout if it is inside.
    pub(super) fn shown(&self, path: impl AsRef<Path>) -> String {
        let path = path.as_ref();
        let inner = path.strip_prefix(&self.checkout).ok().filter(|inner| inner.file_name().is_some());
        inner.unwrap_or(path).display().to_string()
    }

    pub(super) fn contain(&self, path: &Path) -> bool {
        self.spellings.iter().any(|folder| path.starts_with(folder))
    }

    /// Spells a path whose symlinks have been resolved as cargo would, so that it can be made portable.
    pub(super) fn as_cargo_spells(&self, path: &Path) -> PathBuf {
        let folders = [&self.build, &self.checkout].map(Path::new);
        if folders.iter().any(|folder| path.starts_with(folder)) || !self.contain(path) {
            return path.to_owned();
        }
        let respell =
            |folder: &&Path| Some(folder.join(path.strip_prefix(folder.canonicalize().ok()?).ok()?));
        folders.iter().find_map(respell).unwrap_or_else(|| path.to_owned())
    }

    pub(super) fn are_named_in(&self, text: &str) -> bool {
        self.spellings.iter().any(|spelling| text.contains(spelling))
    }

    /// Returns a hash that tells this worktree from every other.
    pub(super) fn identity(&self) -> Digest {
        Digest::from_parts([self.checkout.as_bytes(), self.build.as_bytes()])
    }
}

impl PortableText {
    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

/// A folder inside an earlier one is left out, since a search for that one finds it.
fn spellings(folders: [&str; 2]) -> Vec<String> {
    let mut spellings: Vec<String> = Vec::new();
    for folder in folders {
        let real = Path::new(folder).canonicalize().ok().and_then(|real| real.to_str().map(str::to_owned));
        for spelling in [folder.to_owned()].into_iter().chain(real) {
            if !spellings.iter().any(|known| Path::new(&spelling).starts_with(known)) {
                spellings.push(spelling);
            }
        }
    }
    spellings
}

/// Returns the worktree that `folder` is in, or outside git the highest folder above it that has a manifest.
fn project_root(folder: &Path) -> Option<&Path> {
    worktree_root(folder)
        .or_else(|| folder.ancestors().filter(|above| above.join("Cargo.toml").exists()).last())
}

/// Replaces `folder` where it is a whole path or the start of one, and not where it is part of another.
fn replace_path(text: &str, folder: &str, mark: &str) -> String {
    let mut replaced = String::new();
    let mut copied_up_to = 0;
    for (start, _) in text.match_indices(folder) {
        let end = start + folder.len();
        let word_before = text[..start].rsplit(|character| SEPARATORS.contains(character)).next();
        let continues_name = |next: char| next.is_alphanumeric() || "-_.+@~".contains(next);
        if !word_before.is_some_and(|word| word.contains(['/', '\0']))
            && !text[end..].starts_with(continues_name)
        {
            replaced.extend([&text[copied_up_to..start], mark]);
            copied_up_to = end;
        }
    }
    replaced + &text[copied_up_to..]
}

#[cfg(test)]
impl Folders {
    pub(super) fn at(checkout: &str) -> Self {
        let (cargo_home, cargo_started_in) = ("/home/.cargo".into(), checkout.into());
        let spellings = vec![checkout.into()];
        Self {
            checkout: checkout.into(),
            build: format!("{checkout}/target"),
            spellings,
            cargo_home,
            cargo_started_in,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(text: &str) -> String {
        let elsewhere = Folders { build: "/fast/out".into(), ..Folders::at("/b") };
        elsewhere.local(&Folders::at("/app").portable(text))
    }

    #[test]
    fn a_path_in_either_folder_moves_with_the_worktree() {
        assert_eq!(moved("-L/app/target/debug /app:/app/bin x=/app"), "-L/fast/out/debug /b:/b/bin x=/b");
        assert_eq!(moved("\"/app/target2/é\""), "\"/b/target2/é\"");
    }

    #[test]
    fn a_path_that_only_looks_alike_stays() {
        for text in ["/app2", "/app-data/x", "/appé", "/usr/src/app", "-I/usr/app/target"] {
            assert_eq!(moved(text), text);
        }
        assert_eq!(moved("/app/target/app"), "/fast/out/app");
    }
}
