//! Shapes one stream of a step's output, for what it shares the screen or the pipe with.

use std::time::Duration;

use super::cargo_frames::CargoProgress;
use super::lone::{LONGEST_LINE, LoneOutput};
use super::rows::Rows;

pub(super) enum Relay {
    /// Beside other steps, off a terminal.
    Lines {
        prefix: String,
        unfinished: Vec<u8>,
    },
    /// Beside other steps, under bars.
    Rows(Box<Rows>),
    Lone(Box<LoneOutput>),
}

impl Relay {
    /// Returns what can be written now.
    pub(super) fn take(&mut self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Lines { prefix, unfinished } => {
                let mut ready = Vec::with_capacity(bytes.len());
                for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                    unfinished.extend_from_slice(piece);
                    if piece.ends_with(b"\n") || unfinished.len() >= LONGEST_LINE {
                        release_line(prefix, unfinished, &mut ready);
                    }
                }
                ready
            }
            Self::Rows(rows) => rows.take(bytes),
            Self::Lone(lone) => lone.take(bytes),
        }
    }

    /// How soon something that is held back must be shown.
    pub(super) fn due_in(&self) -> Option<Duration> {
        match self {
            Self::Lines { .. } => None,
            Self::Rows(rows) => rows.due_in(),
            Self::Lone(lone) => lone.due_in(),
        }
    }

    pub(super) fn take_due(&mut self) -> Vec<u8> {
        match self {
            Self::Rows(rows) => rows.take(&[]),
            _ => self.finish(),
        }
    }

    /// Returns all that is held back.
    pub(super) fn finish(&mut self) -> Vec<u8> {
        let mut ready = Vec::new();
        match self {
            Self::Lines { unfinished, .. } if unfinished.is_empty() => {}
            Self::Lines { prefix, unfinished } => release_line(prefix, unfinished, &mut ready),
            Self::Rows(rows) => ready = rows.finish(),
            Self::Lone(lone) => ready = lone.finish(),
        }
        ready
    }

    pub(super) fn units(&self) -> Option<&CargoProgress> {
        match self {
            Self::Lines { .. } => None,
            Self::Rows(rows) => rows.units(),
            Self::Lone(lone) => lone.units.as_ref(),
        }
    }

    /// Whether the step draws on the screen itself, where a bar would be in its way.
    pub(super) fn has_the_screen(&self) -> bool {
        matches!(self, Self::Lone(lone) if lone.has_the_screen())
    }
}

fn release_line(prefix: &str, line: &mut Vec<u8>, ready: &mut Vec<u8>) {
    let is_whole = line.ends_with(b"\n");
    ready.extend_from_slice(prefix.as_bytes());
    ready.append(line);
    ready.extend((!is_whole).then_some(b'\n'));
}
