//! Shapes one stream of a step's output: whole lines under a prefix, less cargo's own bar.

use std::time::{Duration, Instant};

use super::cargo_frames::{self, CargoProgress};

/// A longer line is broken, so that memory stays flat.
const LONGEST_LINE: usize = 64 * 1024;
/// An unfinished line that is no older than this may yet turn out to be a frame of cargo's bar.
const HOLD: Duration = Duration::from_millis(40);
/// How npm's spinner returns to the start of its line.
const FIRST_COLUMN: &[u8] = b"\x1b[1G";

pub(super) struct Relay {
    /// None for a lone step, whose output is left as it is.
    prefix: Option<String>,
    under_bars: bool,
    unfinished: Vec<u8>,
    held_since: Instant,
    pub(super) units: Option<CargoProgress>,
}

impl Relay {
    pub(super) fn new(prefix: Option<String>, under_bars: bool) -> Self {
        Self { prefix, under_bars, unfinished: Vec::new(), held_since: Instant::now(), units: None }
    }

    /// Returns what can be written now.
    pub(super) fn take(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut ready = Vec::with_capacity(bytes.len());
        let under_bars = self.under_bars;
        let ends_piece = move |byte: &u8| *byte == b'\n' || (under_bars && *byte == b'\r');
        for piece in bytes.split_inclusive(ends_piece) {
            if self.unfinished.is_empty() {
                self.held_since = Instant::now();
            }
            let redraws =
                self.prefix.is_some() && under_bars && self.unfinished.ends_with(b"\r") && piece != b"\n";
            if redraws {
                self.unfinished.clear();
            }
            self.unfinished.extend_from_slice(piece);
            if let Some(units) = cargo_frames::units(&self.unfinished).filter(|_| under_bars) {
                self.units = Some(units);
                self.unfinished.clear();
            } else if piece.ends_with(b"\n")
                || (self.prefix.is_none() && piece.last().is_some_and(ends_piece))
                || self.unfinished.len() >= LONGEST_LINE
            {
                self.units.take_if(|_| cargo_frames::ends_build(&self.unfinished));
                self.release(&mut ready);
            }
        }
        ready
    }

    /// When a lone step's unfinished line, such as a prompt, must be shown.
    pub(super) fn due_in(&self) -> Option<Duration> {
        (self.prefix.is_none() && !self.unfinished.is_empty())
            .then(|| HOLD.saturating_sub(self.held_since.elapsed()))
    }

    pub(super) fn flush(&mut self) -> Vec<u8> {
        let mut ready = Vec::new();
        if self.prefix.is_none() || !self.under_bars || is_visible(self.last_drawn()) {
            self.release(&mut ready);
        }
        ready
    }

    fn release(&mut self, ready: &mut Vec<u8>) {
        match &self.prefix {
            Some(prefix) if !self.unfinished.is_empty() => {
                let line = self.last_drawn();
                ready.extend(
                    [prefix.as_bytes(), line, if line.ends_with(b"\n") { b"" } else { b"\n" }].concat(),
                );
            }
            _ => ready.extend_from_slice(&self.unfinished),
        }
        self.unfinished.clear();
    }

    /// What came before a return to the first column would be overwritten, and the prefix with it.
    fn last_drawn(&self) -> &[u8] {
        let line = self.unfinished.as_slice();
        if self.under_bars { after_last(line, FIRST_COLUMN).unwrap_or(line) } else { line }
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
