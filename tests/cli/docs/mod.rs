//! The manual matches what the program does.

mod guides;
mod reference;

use std::fs;
use std::path::PathBuf;

use crate::support::*;

/// Returns the path and the text of every page.
fn pages() -> Vec<(PathBuf, String)> {
    let folders = ["", "docs", "docs/guides", "docs/reference", "docs/internals"];
    let files = folders.into_iter().flat_map(|folder| fs::read_dir(repository().join(folder)).unwrap());
    let pages = files.map(|file| file.unwrap().path()).filter(|path| path.extension() == Some("md".as_ref()));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn page(name: &str) -> String {
    fs::read_to_string(repository().join("docs").join(name)).unwrap()
}

/// A fenced block of a page, such as one that opens with `toml file=marshal.toml`.
#[derive(Debug)]
struct Block<'a> {
    language: &'a str,
    /// The word after the language, which says what a test does with the block. A reader does not see it.
    tag: &'a str,
    text: &'a str,
}

fn blocks(page: &str) -> impl Iterator<Item = Block<'_>> {
    page.split("```").skip(1).step_by(2).map(|block| {
        let (opening, text) = block.split_once('\n').unwrap();
        let (language, tag) = opening.split_once(' ').unwrap_or((opening, ""));
        Block { language, tag, text }
    })
}
