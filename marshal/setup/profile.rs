//! Adds and removes the marked block in a shell's profile that puts the shims first on `PATH`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use crate::process::command_line;

const BEGIN: &str = "# >>> cargo marshal >>>";
const END: &str = "# <<< cargo marshal <<<";
const ABOUT: &str = "# `cargo marshal setup --undo` removes this block.";
/// As a login shell, bash reads the first of these files that exists.
const BASH_LOGIN: [&str; 3] = [".bash_profile", ".bash_login", ".profile"];

/// Returns the profiles that the user's shell reads.
pub(super) fn files(home: &Path) -> Vec<PathBuf> {
    match shell_name().as_str() {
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

/// Returns the line that puts the shims first on `PATH`, in the user's shell.
pub(crate) fn path_line(shims: &Path) -> String {
    if shell_name() == "fish" {
        format!("fish_add_path --path --move {}", quoted(shims))
    } else {
        export_line(shims)
    }
}

/// Returns the line that puts the shims first on `PATH` in any POSIX shell.
pub(super) fn export_line(shims: &Path) -> String {
    format!("export PATH={}:\"$PATH\"", quoted(shims))
}

/// Returns the profile with the block added, or with an existing block replaced where it stands. The block's
/// lines end in LF whatever the other lines do, because a shell needs that.
pub(super) fn with_block(text: &[u8], shims: &Path) -> Result<Vec<u8>, String> {
    // A shell inside another must have the same `PATH`, or `--share` would take their runs for different.
    let guarded = format!("case $PATH in {}:*) ;; *) {} ;; esac", quoted(shims), export_line(shims));
    let line = if shell_name() == "fish" { path_line(shims) } else { guarded };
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

fn shell_name() -> String {
    let program = PathBuf::from(std::env::var_os("SHELL").unwrap_or_default());
    program.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn quoted(path: &Path) -> String {
    command_line([path.as_os_str()])
}
