//! The marked block in a shell's profile that puts the shims first on `PATH`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::process::command_line;

const BEGIN: &str = "# >>> cargo marshal >>>";
const END: &str = "# <<< cargo marshal <<<";
const ABOUT: &str = "# `cargo marshal setup --undo` removes this block.";
/// A login shell of bash's reads the first of these that there is.
const BASH_LOGIN: [&str; 3] = [".bash_profile", ".bash_login", ".profile"];

/// Those that the user's shell reads.
pub(super) fn files(home: &Path) -> Vec<PathBuf> {
    match shell().as_str() {
        "bash" => {
            let login = BASH_LOGIN.iter().map(|name| home.join(name)).find(|file| file.exists());
            vec![home.join(".bashrc"), login.unwrap_or(home.join(".profile"))]
        }
        "zsh" => {
            let chosen = std::env::var_os("ZDOTDIR").map(PathBuf::from).filter(|folder| folder.is_absolute());
            vec![chosen.unwrap_or(home.to_owned()).join(".zshrc")]
        }
        "fish" => {
            let config =
                etcetera::base_strategy::Xdg::new().map_or(home.join(".config"), |xdg| xdg.config_dir());
            vec![config.join("fish/config.fish")]
        }
        _ => vec![home.join(".profile")],
    }
}

/// The line that puts the shims first on `PATH`, in the user's shell.
pub(crate) fn path_line(shims: &Path) -> String {
    if shell() == "fish" {
        format!("fish_add_path --path --move {}", quoted(shims))
    } else {
        export_line(shims)
    }
}

pub(super) fn export_line(shims: &Path) -> String {
    format!("export PATH={}:\"$PATH\"", quoted(shims))
}

/// A block that is there stays in its place. Its lines end in LF whatever the others do, as a shell needs.
pub(super) fn with_block(text: &[u8], shims: &Path) -> Result<Vec<u8>, String> {
    // A shell inside another must have the same `PATH`, or `--share` would take their runs for different.
    let guarded = format!("case $PATH in {}:*) ;; *) {} ;; esac", quoted(shims), export_line(shims));
    let block =
        format!("{BEGIN}\n{ABOUT}\n{}\n{END}\n", if shell() == "fish" { path_line(shims) } else { guarded });
    Ok(match find_block(text)? {
        Some(old) => [&text[..old.start], block.as_bytes(), &text[old.end..]].concat(),
        None => {
            [text, if text.last().is_some_and(|&last| last != b'\n') { b"\n" } else { b"" }, block.as_bytes()]
                .concat()
        }
    })
}

pub(super) fn without_block(text: &[u8]) -> Result<Vec<u8>, String> {
    Ok(find_block(text)?.map_or(text.to_owned(), |block| [&text[..block.start], &text[block.end..]].concat()))
}

fn find_block(text: &[u8]) -> Result<Option<Range<usize>>, String> {
    if text.contains(&0) {
        return Err("it has a NUL, as a UTF-16 file does".to_owned());
    }
    let (mut marks, mut offset) = (Vec::new(), 0);
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let mark = [BEGIN, END].into_iter().find(|mark| line.trim_ascii() == mark.as_bytes());
        marks.extend(mark.map(|mark| (mark, offset..offset + line.len())));
        offset += line.len();
    }
    match marks.as_slice() {
        [] => Ok(None),
        [(BEGIN, first), (END, last)] => Ok(Some(first.start..last.end)),
        _ => Err(format!("it must have one line `{BEGIN}` and after it one line `{END}`, or neither")),
    }
}

fn shell() -> String {
    let program = PathBuf::from(std::env::var_os("SHELL").unwrap_or_default());
    program.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn quoted(path: &Path) -> String {
    command_line([path.as_os_str()])
}
