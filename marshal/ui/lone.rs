//! The output of a step that runs alone, while marshal draws a bar for it. The output is passed on unchanged,
//! except that the frames of cargo's own bar are taken out.

use std::time::{Duration, Instant};

use anstyle_parse::{Params, Parser, Perform};

use super::cargo_frames::{self, CargoProgress};
use crate::process::terminal::queries;

/// A longer line is broken, so that memory stays flat.
pub(super) const MAX_LINE_BYTES: usize = 64 * 1024;
/// An unfinished line that is no older than this may yet turn out to be a frame of cargo's bar.
const HOLD_TIME: Duration = Duration::from_millis(40);

pub(super) struct LoneOutput {
    parser: Parser,
    cursor_moves: CursorMoves,
    /// The line that has not ended yet, which is held back.
    unfinished: Vec<u8>,
    held_since: Instant,
    pub(super) cargo_progress: Option<CargoProgress>,
}

/// Whether a program has moved the cursor off its row, saved it, or asked where it is.
struct CursorMoves(bool);

impl LoneOutput {
    pub(super) fn new() -> Self {
        Self {
            parser: Parser::default(),
            cursor_moves: CursorMoves(false),
            unfinished: Vec::new(),
            held_since: Instant::now(),
            cargo_progress: None,
        }
    }

    /// Whether the program has begun to draw on the screen itself.
    pub(super) fn owns_screen(&self) -> bool {
        self.cursor_moves.0
    }

    /// Takes more output, and returns what can be written at once.
    pub(super) fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        for &byte in bytes {
            self.parser.advance(&mut self.cursor_moves, byte);
        }
        if self.owns_screen() || queries(bytes).next().is_some() {
            return [&self.finish(), bytes].concat();
        }
        let mut ready = Vec::with_capacity(bytes.len());
        let ends_piece = |byte: &u8| matches!(byte, b'\n' | b'\r');
        for piece in bytes.split_inclusive(ends_piece) {
            if self.unfinished.is_empty() {
                self.held_since = Instant::now();
            }
            self.unfinished.extend_from_slice(piece);
            if let Some(cargo_progress) =
                self.unfinished.strip_suffix(b"\r").and_then(cargo_frames::parse_frame)
            {
                self.cargo_progress = Some(cargo_progress);
                self.unfinished.clear();
            } else if piece.last().is_some_and(ends_piece) || self.unfinished.len() >= MAX_LINE_BYTES {
                if self.cargo_progress.is_some() && cargo_frames::ends_build(&self.unfinished) {
                    self.cargo_progress = None;
                }
                ready.append(&mut self.unfinished);
            }
        }
        ready
    }

    /// Returns how soon an unfinished line, such as a prompt, must be shown.
    pub(super) fn due_in(&self) -> Option<Duration> {
        if self.unfinished.is_empty() {
            None
        } else {
            Some(HOLD_TIME.saturating_sub(self.held_since.elapsed()))
        }
    }

    /// Returns all that is held back.
    pub(super) fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unfinished)
    }
}

impl Perform for CursorMoves {
    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: u8) {
        let is_alternate_screen = || params.iter().any(|param| matches!(param, [47 | 1047 | 1049]));
        self.0 |= match intermediates {
            [] => b"ABEFHLMSTdfnrs".contains(&action),
            _ => action == b'h' && is_alternate_screen(),
        };
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, action: u8) {
        self.0 |= intermediates.is_empty() && b"7Mc".contains(&action);
    }
}

/// Whether the cursor's row has text on it after `bytes`, given whether it had before.
pub(super) fn ends_mid_line(bytes: &[u8], was_mid_line: bool) -> bool {
    const FRESH_ROWS: [&[u8]; 4] = [b"\n", b"\r\x1b[K", b"\x1b[2K", b"\x1b[1G\x1b[0K"];

    match FRESH_ROWS.iter().filter_map(|mark| after_last(bytes, mark)).min_by_key(|rest| rest.len()) {
        Some(rest) => is_visible(rest),
        None => was_mid_line || is_visible(bytes),
    }
}

fn is_visible(bytes: &[u8]) -> bool {
    anstream::adapter::strip_bytes(bytes).flatten().any(|&byte| byte != b'\r')
}

fn after_last<'a>(bytes: &'a [u8], mark: &[u8]) -> Option<&'a [u8]> {
    bytes.windows(mark.len()).rposition(|window| window == mark).map(|start| &bytes[start + mark.len()..])
}
