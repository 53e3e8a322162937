//! A lone step's output under its bar: left as it is, less cargo's own bar.

use std::time::{Duration, Instant};

use anstyle_parse::{Params, Parser, Perform};

use super::cargo_frames::{self, CargoProgress};
use crate::process::terminal::queries;

/// A longer line is broken, so that memory stays flat.
pub(super) const LONGEST_LINE: usize = 64 * 1024;
/// An unfinished line that is no older than this may yet turn out to be a frame of cargo's bar.
const HOLD: Duration = Duration::from_millis(40);

pub(super) struct LoneOutput {
    parser: Parser,
    moves: CursorMoves,
    unfinished: Vec<u8>,
    held_since: Instant,
    pub(super) units: Option<CargoProgress>,
}

/// Whether a program has moved the cursor off its row, saved it, or asked where it is.
struct CursorMoves(bool);

impl LoneOutput {
    pub(super) fn new() -> Self {
        let (parser, moves) = (Parser::default(), CursorMoves(false));
        Self { parser, moves, unfinished: Vec::new(), held_since: Instant::now(), units: None }
    }

    pub(super) fn has_the_screen(&self) -> bool {
        self.moves.0
    }

    /// Returns what can be written now.
    pub(super) fn take(&mut self, bytes: &[u8]) -> Vec<u8> {
        bytes.iter().for_each(|&byte| self.parser.advance(&mut self.moves, byte));
        if self.has_the_screen() || queries(bytes).next().is_some() {
            return [&self.finish(), bytes].concat();
        }
        let mut ready = Vec::with_capacity(bytes.len());
        let ends_piece = |byte: &u8| matches!(byte, b'\n' | b'\r');
        for piece in bytes.split_inclusive(ends_piece) {
            if self.unfinished.is_empty() {
                self.held_since = Instant::now();
            }
            self.unfinished.extend_from_slice(piece);
            if let Some(units) = self.unfinished.strip_suffix(b"\r").and_then(cargo_frames::units) {
                self.units = Some(units);
                self.unfinished.clear();
            } else if piece.last().is_some_and(ends_piece) || self.unfinished.len() >= LONGEST_LINE {
                self.units.take_if(|_| cargo_frames::ends_build(&self.unfinished));
                ready.append(&mut self.unfinished);
            }
        }
        ready
    }

    /// When an unfinished line, such as a prompt, must be shown.
    pub(super) fn due_in(&self) -> Option<Duration> {
        (!self.unfinished.is_empty()).then(|| HOLD.saturating_sub(self.held_since.elapsed()))
    }

    pub(super) fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unfinished)
    }
}

impl Perform for CursorMoves {
    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: u8) {
        let is_second_screen = || params.iter().any(|param| matches!(param, [47 | 1047 | 1049]));
        self.0 |= match intermediates {
            [] => b"ABEFHLMSTdfnrs".contains(&action),
            _ => action == b'h' && is_second_screen(),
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
