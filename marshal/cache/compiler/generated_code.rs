//! Tells generated tables and declarations from generated code that can record where it is.
//!
//! A panic or `file!()` in a file that is included by its whole path puts that path into the program. The crate's own
//! output cannot show this, because generic code is compiled only in the crates that use it. So the source decides,
//! and anything that is not plainly harmless counts.

use std::path::Path;

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use serde::{Deserialize, Serialize};

use crate::cache::folders::Folders;
use crate::cache::memo::{self, Memo};

const HARMLESS_MACROS: [&str; 8] =
    ["cfg", "concat", "env", "include_bytes", "include_str", "offset_of", "option_env", "stringify"];
const HARMLESS_DERIVES: [&str; 9] =
    ["Clone", "Copy", "Debug", "Default", "Eq", "Hash", "Ord", "PartialEq", "PartialOrd"];
/// The compiler's own attributes. Any other may be a macro.
const HARMLESS_ATTRIBUTES: [&str; 19] = [
    "allow",
    "automatically_derived",
    "cfg",
    "clippy",
    "default",
    "deny",
    "deprecated",
    "doc",
    "expect",
    "inline",
    "link",
    "link_name",
    "macro_export",
    "macro_use",
    "must_use",
    "non_exhaustive",
    "repr",
    "rustfmt",
    "warn",
];
const ITEM_KEYWORDS: [&str; 14] = [
    "const",
    "enum",
    "extern",
    "fn",
    "impl",
    "macro_rules",
    "mod",
    "pub",
    "static",
    "struct",
    "trait",
    "type",
    "union",
    "use",
];

#[derive(Clone, Serialize, Deserialize)]
struct RecordsLocation(bool);

impl Memo for RecordsLocation {
    const TOPIC: &str = "code";
}

/// When a sequence of tokens takes effect.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Context {
    /// Declarations and constants, which cannot panic in a program.
    CompileTime,
    /// The body of a function, or an expression that may be included in one.
    RunTime,
}

/// Whether code in the file may put the file's path into a program. A file that is not Rust cannot.
pub(super) fn can_record_location(file: &Path, folders: &Folders) -> bool {
    let inspect =
        || Ok(RecordsLocation(str::from_utf8(&std::fs::read(file)?).is_ok_and(source_can_record_location)));
    memo::recall_or(folders, file, inspect).map_or(true, |RecordsLocation(can)| can)
}

fn source_can_record_location(source: &str) -> bool {
    let Ok(stream) = source.parse::<TokenStream>() else { return false };
    let first_word = stream.clone().into_iter().find_map(|token| word(&token));
    let has_items = first_word.is_some_and(|first| ITEM_KEYWORDS.contains(&first.as_str()));
    let mut pending = vec![(stream, if has_items { Context::CompileTime } else { Context::RunTime })];
    while let Some((stream, context)) = pending.pop() {
        if !is_harmless(&Vec::from_iter(stream), context, &mut pending) {
            return true;
        }
    }
    false
}

/// Checks one level of tokens, and adds the groups in it to those that are `pending`.
fn is_harmless(tokens: &[TokenTree], outer: Context, pending: &mut Vec<(TokenStream, Context)>) -> bool {
    let mut is_in_signature = false;
    let mut context = outer;
    for (index, token) in tokens.iter().enumerate() {
        let before = &tokens[..index];
        if before.last().is_some_and(|last| is_punct(last, ';')) {
            context = outer;
        }
        if starts_constant(&tokens[index..]) && !before.last().is_some_and(|last| is_punct(last, '\'')) {
            context = Context::CompileTime;
        }
        match token {
            TokenTree::Group(group) => match before {
                [.., hash] | [.., hash, _]
                    if is_punct(hash, '#') && group.delimiter() == Delimiter::Bracket =>
                {
                    if !is_harmless_attribute(group) {
                        return false;
                    }
                }
                // What a macro expands to counts as being where the macro is called.
                [.., keyword, _, _] if word(keyword).is_some_and(|keyword| keyword == "macro_rules") => {}
                [.., name, bang] if is_punct(bang, '!') && word(name).is_some() => {
                    if word(name).is_some_and(|name| !HARMLESS_MACROS.contains(&name.as_str())) {
                        return false;
                    }
                    pending.push((group.stream(), Context::CompileTime));
                }
                _ if group.delimiter() == Delimiter::Brace => {
                    let is_body = std::mem::take(&mut is_in_signature);
                    pending.push((group.stream(), if is_body { Context::RunTime } else { context }));
                }
                [.., callee] if context == Context::RunTime && is_called_or_indexed(callee, group) => {
                    return false;
                }
                _ => pending.push((group.stream(), context)),
            },
            TokenTree::Punct(punct) => {
                let starts_expression =
                    before.last().is_none_or(|last| "=,:&".chars().any(|mark| is_punct(last, mark)));
                let is_allowed = match (context, punct.as_char()) {
                    (Context::CompileTime, '|') => !starts_expression && !before.last().is_some_and(is_move),
                    (Context::CompileTime, _) => true,
                    (Context::RunTime, '>') => before.last().is_some_and(|last| is_punct(last, '=')),
                    (Context::RunTime, mark) => ":&,=;'|#!".contains(mark),
                };
                if !is_allowed {
                    return false;
                }
                is_in_signature &= punct.as_char() != ';';
            }
            TokenTree::Ident(name) if name == "caller" => return false,
            TokenTree::Ident(_) => {
                is_in_signature |= before.last().and_then(word).is_some_and(|last| last == "fn")
            }
            TokenTree::Literal(_) => {}
        }
    }
    true
}

/// Whether the tokens begin a `const` or a `static` item, which may also stand inside a function.
fn starts_constant(tokens: &[TokenTree]) -> bool {
    let [keyword, TokenTree::Ident(_), colon, ..] = tokens else { return false };
    is_punct(colon, ':') && word(keyword).is_some_and(|keyword| keyword == "const" || keyword == "static")
}

/// A name with a capital letter is taken for that of a tuple struct or a variant, which runs no code.
fn is_called_or_indexed(before: &TokenTree, group: &Group) -> bool {
    let is_constructor = group.delimiter() == Delimiter::Parenthesis
        && word(before).is_some_and(|name| name.starts_with(char::is_uppercase));
    !is_constructor && !matches!(before, TokenTree::Punct(_))
}

fn is_harmless_attribute(attribute: &Group) -> bool {
    let tokens = Vec::from_iter(attribute.stream());
    match (tokens.first().and_then(word).as_deref(), tokens.get(1)) {
        (Some("derive"), Some(TokenTree::Group(traits))) => traits
            .stream()
            .into_iter()
            .filter_map(|token| word(&token))
            .all(|name| HARMLESS_DERIVES.contains(&&*name)),
        (name, _) => name.is_some_and(|name| HARMLESS_ATTRIBUTES.contains(&name)),
    }
}

fn word(token: &TokenTree) -> Option<String> {
    if let TokenTree::Ident(name) = token { Some(name.to_string()) } else { None }
}

fn is_move(token: &TokenTree) -> bool {
    word(token).is_some_and(|name| name == "move")
}

fn is_punct(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_tables_and_constant_functions_are_harmless() {
        let sources = [
            "#[doc(hidden)] pub mod __private { pub use crate::private::*; }",
            "pub const FLAGS: u32 = A | 1 << 3; static TABLE: [(char, Kind); 1] = [('a', Kind::new(-1))];",
            "#[repr(C)] #[derive(Debug, Copy)] pub struct S { f: Option<unsafe extern \"C\" fn(x: *mut u8)> }",
            "extern \"C\" { pub fn open(path: *const u8) -> i32; } const _: () = { [\"size\"][8 - 8]; };",
            "/// Calls `panic!()`.\npub fn name<T>(x: u8) -> &'static str { match x { 1 | 2 => \"file!()\", _ => \"\" } }",
            "macro_rules! fail { () => { panic!() } }",
            "::phf::Map { key: 1, entries: &[(\"a\", Some(1))] }",
            "{ static SET: Set<&'static str> = Set::new(1 + 1); &SET }",
            "# Not Rust (",
            "",
        ];
        sources.iter().for_each(|source| assert!(!source_can_record_location(source), "{source}"));
    }

    #[test]
    fn anything_that_may_panic_or_name_its_file_counts() {
        let sources = [
            "pub const HERE: &str = concat!(file!(), \":\");",
            "pub fn first<T>(list: &[T]) -> &T { &list[0] }",
            "pub fn last<T>() -> u8 { TABLE[INDEX] }",
            "impl<T> S<T> { fn next(x: u8) -> u8 { x + 1 } }",
            "mod inner { #[inline] pub fn get(x: Option<u8>) -> u8 { if true { x.unwrap() } else { 0 } } }",
            "pub fn check<T>() { helper() }",
            "pub const HALF: fn(u8) -> u8 = |x| x / x;",
            "#[derive(serde::Serialize)] pub struct S(u8);",
            "#[tracing::instrument] pub fn empty() {}",
            "pub const PLACE: &Location = Location::caller();",
            "{ const ONE: u8 = 1; value + ONE }",
            "pub fn cast<T>() -> u8 { let text: &'static std::primitive::str = helper(); 1 }",
            "value.unwrap()",
            "generate! { a }",
        ];
        sources.iter().for_each(|source| assert!(source_can_record_location(source), "{source}"));
    }
}
