//! Whether a unit has a sibling's path in what it does.
//!
//! Most mentions are harmless: they say where a generated source file was, for a debugger or a panic.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};

const SOURCE_EXTENSIONS: [&str; 9] = ["rs", "c", "h", "cc", "cpp", "cxx", "hpp", "s", "S"];
const LONGEST_PATH: usize = 1024;

/// The paths by which a sibling's files could be reached.
pub(super) struct SiblingPaths<'a> {
    pub(super) worktree: &'a Path,
    pub(super) folder: &'a Path,
    /// What the build folder was called when its units were built, there or in an earlier worktree.
    pub(super) former_folders: &'a [PathBuf],
    pub(super) cargo_home: &'a Path,
}

impl SiblingPaths<'_> {
    /// Its place within the build folder, if it has one.
    pub(super) fn within_folder<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        self.folders().find_map(|folder| path.strip_prefix(folder).ok())
    }

    pub(super) fn are_in(&self, text: &[u8]) -> bool {
        self.mentions(text).next().is_some()
    }

    /// Of what a compiler made. It may mention the `harmless` files, and source files in the build folder.
    pub(super) fn are_in_code(&self, bytes: &[u8], harmless: &[PathBuf]) -> bool {
        let mut doubtful =
            self.mentions(bytes).filter(|&at| !self.names_a_source(&bytes[at..], harmless)).peekable();
        let for_debuggers = doubtful.peek().and_then(|_| debug_sections(bytes)).unwrap_or_default();
        doubtful.any(|at| !for_debuggers.iter().any(|section| section.contains(&(at as u64))))
    }

    fn folders(&self) -> impl Iterator<Item = &Path> {
        self.former_folders.iter().map(PathBuf::as_path).chain([self.folder])
    }

    /// Where each begins.
    fn mentions<'b>(&'b self, bytes: &'b [u8]) -> impl Iterator<Item = usize> + 'b {
        let (worktree, home) = (self.worktree.as_os_str().as_bytes(), self.cargo_home.as_os_str().as_bytes());
        let has_the_home = self.cargo_home.starts_with(self.worktree);
        let is_the_worktree = move |&at: &usize| {
            let goes_on = bytes
                .get(at + worktree.len())
                .is_some_and(|next| next.is_ascii_alphanumeric() || b"-_.".contains(next));
            !(goes_on || (has_the_home && bytes[at..].starts_with(home)))
        };
        let of_folders =
            self.folders().flat_map(|folder| memmem::find_iter(bytes, folder.as_os_str().as_bytes()));
        of_folders.chain(memmem::find_iter(bytes, worktree).filter(is_the_worktree))
    }

    /// Nothing marks the end of a string, so each length is tried.
    fn names_a_source(&self, text: &[u8], harmless: &[PathBuf]) -> bool {
        let text = text[..text.len().min(LONGEST_PATH)].split(|&byte| byte == 0).next().unwrap_or_default();
        let is_source = |path: &Path| {
            path.extension().is_some_and(|found| SOURCE_EXTENSIONS.iter().any(|known| found == *known))
                && self.within_folder(path).is_some_and(|inner| self.folder.join(inner).is_file())
        };
        harmless.iter().any(|file| text.starts_with(file.as_os_str().as_bytes()))
            || (1..=text.len()).any(|length| is_source(OsStr::from_bytes(&text[..length]).as_ref()))
    }
}

/// A build script that probes the compiler leaves a library's metadata behind.
pub(super) fn is_compiled(path: &Path, bytes: &[u8]) -> bool {
    object::FileKind::parse(bytes).is_ok() || path.extension().is_some_and(|extension| extension == "rmeta")
}

/// Of an object file, a program, or an archive of object files.
fn debug_sections(bytes: &[u8]) -> Option<Vec<Range<u64>>> {
    let of_object = |object: &[u8], offset: u64| {
        let file = object::File::parse(object).ok()?;
        let is_debug = |name: &str| name.starts_with(".debug_") || name.starts_with("__debug_");
        let sections = file.sections().filter(|section| section.name().is_ok_and(is_debug));
        let in_the_whole = |(start, length): (u64, u64)| {
            Some(offset.checked_add(start)?..offset.checked_add(start)?.checked_add(length)?)
        };
        Some(sections.filter_map(|section| in_the_whole(section.file_range()?)).collect::<Vec<_>>())
    };
    let Ok(archive) = ArchiveFile::parse(bytes) else { return of_object(bytes, 0) };
    let members = archive.members().map_while(Result::ok);
    Some(
        members
            .filter_map(|member| of_object(member.data(bytes).ok()?, member.file_range().0))
            .flatten()
            .collect(),
    )
}

/// Whether Rust source reads the variable for anything but the name of a file to include. Object code
/// cannot always show it: with LTO it is bitcode, whose strings are packed.
pub(super) fn keeps_variable(source: &str, name: &str) -> bool {
    source.match_indices(&format!("\"{name}\"")).any(|(at, _)| {
        let before = &source[..at];
        let is_comment = before.rsplit('\n').next().is_some_and(|line| line.trim_start().starts_with("//"));
        let mut macros =
            std::iter::successors(macro_before(before), |(_, rest)| macro_before(rest)).map(|(name, _)| name);
        !is_comment
            && matches!(macros.next(), Some("env" | "option_env"))
            && !matches!(
                macros.find(|name| *name != "concat"),
                Some("include" | "include_str" | "include_bytes")
            )
    })
}

/// If the text ends with the opening of a macro call: its name, and the text before its path.
fn macro_before(text: &str) -> Option<(&str, &str)> {
    let call = text.trim_end().strip_suffix(['(', '[', '{'])?.trim_end().strip_suffix('!')?.trim_end();
    let rest = call.trim_end_matches(|sign: char| sign.is_alphanumeric() || "_:$".contains(sign));
    Some((call[rest.len()..].rsplit(':').next()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_kept_unless_it_only_names_a_file_to_include() {
        let kept = [
            r#"const DIR: &str = env!("OUT_DIR");"#,
            r#"File::open(concat!(env!("OUT_DIR"), "/table.rs"))"#,
            r#"let dir = std::option_env! { "OUT_DIR" };"#,
            r#"include!(concat!(env!("OUT_DIR"), "/a.rs")); fn dir() -> &'static str { env!("OUT_DIR") }"#,
        ];
        let included = [
            r#"include!(concat!(env!("OUT_DIR"), "/a.rs"));"#,
            "::core::include_bytes! {\r\n  core::concat!(\r\n    env!(\"OUT_DIR\"), \"/é\") }",
            r#"include_str!(env!("OUT_DIR"))"#,
            r#"    /// As in `env!("OUT_DIR")`."#,
            r#"std::env::var("OUT_DIR"); env!("OUT_DIRS")"#,
        ];
        kept.iter().for_each(|source| assert!(keeps_variable(source, "OUT_DIR"), "{source}"));
        included.iter().for_each(|source| assert!(!keeps_variable(source, "OUT_DIR"), "{source}"));
    }

    #[test]
    fn a_folder_with_a_longer_name_and_cargos_home_are_not_the_worktree() {
        let paths = SiblingPaths {
            worktree: "/w/app".as_ref(),
            folder: "/w/app/target".as_ref(),
            former_folders: &["/w/first/target".into()],
            cargo_home: "/w/app/.cargo".as_ref(),
        };
        for text in ["x=/w/app", "/w/app/config", "-L/w/first/target/debug"] {
            assert!(paths.are_in(text.as_bytes()), "{text}");
        }
        for text in ["/w/app2/config", "/w/app-data", "/w/app/.cargo/registry/src/x.h", "/w"] {
            assert!(!paths.are_in(text.as_bytes()), "{text}");
        }
    }
}
