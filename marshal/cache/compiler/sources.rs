//! What can be told about a crate by searching the text of its sources.

use std::collections::BTreeSet;
use std::path::Path;

use super::dep_info::DepInfo;

/// Cargo gives these to the compiler with a worktree's path in them.
const PATH_VARIABLES: [&str; 3] = ["CARGO_MANIFEST_DIR", "CARGO_MANIFEST_PATH", "OUT_DIR"];

#[derive(Default)]
pub(super) struct SourceFacts {
    /// The variables whose values the crate, or a macro that it defines, uses for more than the name of a file to
    /// include. The output cannot always show that: `env!("OUT_DIR").len()` leaves only a number.
    pub(super) kept_variables: BTreeSet<String>,
    /// Whether the crate may take Rust code from a file that is not named like Rust code.
    pub(super) has_include: bool,
}

impl SourceFacts {
    pub(super) fn gather(dep_info: &DepInfo, cwd: &Path) -> Self {
        let variables: BTreeSet<&str> =
            dep_info.variables().map(|(name, _)| name).chain(PATH_VARIABLES).collect();
        let mut facts = Self::default();
        for file in dep_info.files().filter(|file| is_named_like_rust(file)) {
            let Ok(source) = std::fs::read_to_string(cwd.join(file)) else { continue };
            if source.contains("env") {
                let kept = variables.iter().filter(|name| keeps_variable(&source, name));
                facts.kept_variables.extend(kept.map(|name| name.to_string()));
            }
            facts.has_include |= source.contains("include!");
        }
        facts
    }
}

pub(super) fn is_named_like_rust(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "rs")
}

/// Whether the source reads the variable for anything but the name of a file to include.
fn keeps_variable(source: &str, name: &str) -> bool {
    source.match_indices(&format!("\"{name}\"")).any(|(start, _)| {
        let before = source[..start].trim_end_matches(['r', '#']);
        let is_comment = before.rsplit('\n').next().is_some_and(|line| line.trim_start().starts_with("//"));
        let mut enclosing_macros =
            std::iter::successors(macro_before(before), |(_, rest)| macro_before(rest)).map(|(name, _)| name);
        !is_comment
            && matches!(enclosing_macros.next(), Some("env" | "option_env"))
            && !matches!(
                enclosing_macros.find(|name| *name != "concat"),
                Some("include" | "include_str" | "include_bytes")
            )
    })
}

/// If the text ends with the opening of a macro call, returns the macro's name and the text before its path.
fn macro_before(text: &str) -> Option<(&str, &str)> {
    let call = text.trim_end().strip_suffix(['(', '[', '{'])?.trim_end().strip_suffix('!')?.trim_end();
    let rest =
        call.trim_end_matches(|character: char| character.is_alphanumeric() || "_:$".contains(character));
    Some((call[rest.len()..].rsplit(':').next()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_kept_unless_it_only_names_a_file_to_include() {
        let kept = [
            r#"const DIR: &str = env!("OUT_DIR");"#,
            r##"const LENGTH: usize = env!(r#"OUT_DIR"#).len();"##,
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
}
