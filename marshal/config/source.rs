//! Reads the text of a config file, and parses it as TOML.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::model::{Location, Problem, Result, Source};

const MAX_FILE_BYTES: usize = 1 << 20;

/// A character that is easily taken for an ASCII one, or not seen at all.
pub(super) struct LookAlike {
    /// What to call the character in a message.
    pub(super) name: &'static str,
    /// What the user should do about it.
    pub(super) fix: &'static str,
}

/// Reads a text file as if it had been saved with LF and no BOM.
pub(super) fn read(path: &Path) -> Result<Arc<Source>> {
    decode(path, read_bytes(path))
}

/// Reads a file, up to one byte more than the limit.
pub(super) fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(8192);
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Turns the result of [`read_bytes`] into text.
pub(super) fn decode(path: &Path, bytes: io::Result<Vec<u8>>) -> Result<Arc<Source>> {
    let bytes = bytes.map_err(|cause| Problem::cannot("read", path, cause))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Problem::cannot("read", path, "it is larger than the limit of 1 MiB"));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        Problem::cannot("read", path, format!("line {line} is not UTF-8"))
            .help("save the file with the UTF-8 encoding")
    })?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    Ok(Arc::new(Source { path: path.into(), text }))
}

/// Parses the text into a tree in which every key and value has its span.
pub(super) fn parse(source: &Arc<Source>) -> Result<Spanned<DeValue<'_>>> {
    let table = DeTable::parse(&source.text).map_err(|error| {
        let location = Location::new(source, error.span().unwrap_or_default());
        explain_pasted_text(&location).unwrap_or_else(|| location.problem(error.message()))
    })?;
    Ok(Spanned::new(table.span(), DeValue::Table(table.into_inner())))
}

/// Looks on the line of a syntax error for something that a web page, a chat or a word processor left there.
fn explain_pasted_text(error: &Location) -> Option<Problem> {
    let text = &error.source.text;
    let line_start = text.get(..error.span.start)?.rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[line_start..].lines().next()?;
    if line.trim_start().starts_with("```") {
        let location = Location::new(&error.source, line_start..line_start + line.len());
        let problem = location.problem("this is a Markdown code fence, not TOML");
        return Some(problem.help("remove the opening and the closing fence"));
    }
    for (offset, character) in line.char_indices() {
        if let Some(LookAlike { name, fix }) = look_alike(character) {
            let start = line_start + offset;
            let location = Location::new(&error.source, start..start + character.len_utf8());
            let code_point = u32::from(character);
            return Some(location.problem(format!("this is {name} (U+{code_point:04X})")).help(fix));
        }
    }
    None
}

/// Describes `character` if it is a look-alike.
pub(super) fn look_alike(character: char) -> Option<LookAlike> {
    let (name, fix) = match character {
        '\u{a0}' | '\u{202f}' => ("a no-break space", "type an ordinary space"),
        '\u{200b}' | '\u{2060}' | '\u{feff}' => ("an invisible character", "delete it"),
        '“' | '”' | '‘' | '’' => ("a curly quote", "type a straight quote"),
        '\0' => ("a NUL, as in a UTF-16 file", "save the file with the UTF-8 encoding"),
        _ if character.is_whitespace() && !character.is_ascii() => {
            ("an unusual space", "type an ordinary space")
        }
        _ => return None,
    };
    Some(LookAlike { name, fix })
}
