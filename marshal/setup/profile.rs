//! Adds and removes the marked block in a profile that puts the shims first on `PATH`.

use std::ops::Range;
use std::path::Path;

use super::shell::{ShellKind, Syntax};

const BEGIN: &str = "# >>> cargo marshal >>>";
const END: &str = "# <<< cargo marshal <<<";
const ABOUT: &str = "# `cargo marshal setup --undo` removes this block.";

/// Returns the line that puts the shims first on `PATH`, in the user's shell.
pub(crate) fn path_line(shims: &Path) -> String {
    ShellKind::current().syntax().path_line(shims)
}

/// Returns the profile with the block added, or with an existing block replaced where it stands. The block's
/// lines end in LF whatever the other lines do, because a shell needs that.
pub(super) fn with_block(text: &[u8], syntax: Syntax, shims: &Path) -> Result<Vec<u8>, String> {
    let line = syntax.repeatable_path_line(shims);
    let block = format!("{BEGIN}\n{ABOUT}\n{line}\n{END}\n");
    Ok(match find_block(text)? {
        Some(old) => [&text[..old.start], block.as_bytes(), &text[old.end..]].concat(),
        None if text.is_empty() || text.ends_with(b"\n") => [text, block.as_bytes()].concat(),
        None => [text, b"\n", block.as_bytes()].concat(),
    })
}

pub(super) fn without_block(text: &[u8]) -> Result<Vec<u8>, String> {
    Ok(match find_block(text)? {
        Some(block) => [&text[..block.start], &text[block.end..]].concat(),
        None => text.to_owned(),
    })
}

fn find_block(text: &[u8]) -> Result<Option<Range<usize>>, String> {
    if text.contains(&0) {
        return Err("it has a NUL, as a UTF-16 file does".to_owned());
    }
    let mut markers = Vec::new();
    let mut offset = 0;
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        if let Some(marker) = [BEGIN, END].into_iter().find(|marker| line.trim_ascii() == marker.as_bytes()) {
            markers.push((marker, offset..offset + line.len()));
        }
        offset += line.len();
    }
    match markers.as_slice() {
        [] => Ok(None),
        [(BEGIN, first), (END, last)] => Ok(Some(first.start..last.end)),
        _ => Err(format!("it must have one line `{BEGIN}` and after it one line `{END}`, or neither")),
    }
}
