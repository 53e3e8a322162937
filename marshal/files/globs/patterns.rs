//! Checks globs, expands their braces and compiles them.

use globset::{Glob, GlobBuilder, GlobSet};

const MAX_ALTERNATIVES: usize = 256;
const MAX_GLOB_BYTES: usize = 4096;

/// One of the globs that a glob with braces stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Alternative {
    /// The position of the glob with braces in the step's list.
    pub(crate) glob_index: usize,
    pub(super) alternative_index: usize,
}

/// Whether the glob takes files away from those that the others match.
pub(crate) fn excludes(glob: &str) -> bool {
    glob.starts_with('!')
}

/// Checks that a glob is valid. The error is a sentence for people.
pub(crate) fn check(glob: &str) -> Result<(), String> {
    if glob.strip_prefix('!').unwrap_or(glob).trim().is_empty() {
        return Err("a glob cannot be empty".to_owned());
    }
    if glob.len() > MAX_GLOB_BYTES {
        return Err(format!("a glob may be at most {MAX_GLOB_BYTES} bytes long"));
    }
    glob_set(alternatives(glob)?.iter()).map(drop)
}

/// Compiles the globs of a list without its exclusions, to test paths that are spelt as `find` spells them.
pub(crate) fn without_exclusions(globs: &[String]) -> Result<GlobSet, String> {
    let included = globs.iter().filter(|glob| !excludes(glob)).map(|glob| alternatives(glob));
    glob_set(included.collect::<Result<Vec<_>, _>>()?.iter().flatten())
}

/// Expands a glob's braces and drops its `!`, so that each result has one folder to start from.
pub(super) fn alternatives(glob: &str) -> Result<Vec<String>, String> {
    let (mut done, mut to_expand) = (Vec::new(), vec![glob.strip_prefix('!').unwrap_or(glob).to_owned()]);
    while let Some(glob) = to_expand.pop() {
        match first_braces(&glob).as_slice() {
            marks @ [open, .., close] => to_expand.extend(
                marks
                    .windows(2)
                    .map(|pair| [&glob[..*open], &glob[pair[0] + 1..pair[1]], &glob[close + 1..]].concat()),
            ),
            _ => done.push(normalize(&glob)),
        }
        if done.len() + to_expand.len() > MAX_ALTERNATIVES {
            return Err(format!("a glob's braces may stand for at most {MAX_ALTERNATIVES} globs"));
        }
    }
    Ok(done)
}

/// The positions of the first `{`, its commas and its `}`. The list is empty if there is no such pair.
fn first_braces(glob: &str) -> Vec<usize> {
    let (mut marks, mut depth, mut characters) = (Vec::new(), 0, glob.char_indices().peekable());
    while let Some((index, character)) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '[' => {
                characters.next_if(|(_, character)| matches!(character, '!' | '^'));
                // The first character of a class may be `]`.
                characters.by_ref().skip(1).find(|&(_, character)| character == ']');
            }
            '{' => {
                if depth == 0 {
                    marks.push(index);
                }
                depth += 1;
            }
            ',' if depth == 1 => marks.push(index),
            '}' if depth == 1 => return [marks, vec![index]].concat(),
            '}' if depth > 1 => depth -= 1,
            _ => {}
        }
    }
    Vec::new()
}

/// Removes the parts of a glob that are `.` or empty.
fn normalize(glob: &str) -> String {
    let parts: Vec<&str> = glob.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    match (glob.starts_with('/'), parts.join("/")) {
        (true, path) => format!("/{path}"),
        (false, path) if path.is_empty() => "**".to_owned(),
        (false, path) => path,
    }
}

/// Compiles two patterns for each glob: the glob itself, and everything inside the folders that it matches.
pub(super) fn glob_set<'a>(globs: impl Iterator<Item = &'a String>) -> Result<GlobSet, String> {
    let both = globs.flat_map(|glob| [compile(glob), compile(&format!("{glob}/**"))]);
    GlobSet::new(both.collect::<Result<Vec<Glob>, String>>()?).map_err(|error| error.kind().to_string())
}

fn compile(glob: &str) -> Result<Glob, String> {
    let built = GlobBuilder::new(glob).literal_separator(true).build();
    built.map_err(|error| format!("this is not a valid glob: {}", error.kind()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_are_opened_as_a_shell_opens_them() {
        let opened = |glob: &str| {
            let mut all = alternatives(glob).unwrap();
            all.sort();
            all.join(" ")
        };
        assert_eq!(opened("{./src/,../å}/*.{rs,t{s,sx}}").split(' ').count(), 6);
        assert_eq!(opened("!{./src/,../å}/*.rs"), "../å/*.rs src/*.rs");
        assert_eq!(opened("a{,.b{1,2}}"), "a a.b1 a.b2");
        assert_eq!(opened(r"\{a,[]{][!,]{b,[,}]}"), r"\{a,[]{][!,][,}] \{a,[]{][!,]b");
        assert!(alternatives(&"{a,b}".repeat(99)).is_err());
    }
}
