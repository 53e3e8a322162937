//! Shapes one stream of a step's output, so that it can share the screen or a pipe with bars and other steps.

use std::time::Duration;

use super::cargo_frames::CargoProgress;
use super::lone::{LoneOutput, MAX_LINE_BYTES};
use super::rows::Rows;

pub(super) enum Relay {
    /// The step runs beside others and no bars are drawn, so each whole line gets a prefix.
    Lines { prefix: String, unfinished: Vec<u8> },
    /// The step runs beside others on a terminal with bars.
    Rows(Box<Rows>),
    /// The step runs alone on a terminal with bars.
    Lone(Box<LoneOutput>),
}

impl Relay {
    /// Takes more output, and returns what can be written at once.
    pub(super) fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Lines { prefix, unfinished } => {
                let mut ready = Vec::with_capacity(bytes.len());
                for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                    unfinished.extend_from_slice(piece);
                    if piece.ends_with(b"\n") || unfinished.len() >= MAX_LINE_BYTES {
                        release_line(prefix, unfinished, &mut ready);
                    }
                }
                ready
            }
            Self::Rows(rows) => rows.feed(bytes),
            Self::Lone(lone) => lone.feed(bytes),
        }
    }

    /// Returns how soon something that is held back must be shown.
    pub(super) fn due_in(&self) -> Option<Duration> {
        match self {
            Self::Lines { .. } => None,
            Self::Rows(rows) => rows.due_in(),
            Self::Lone(lone) => lone.due_in(),
        }
    }

    /// Returns what has been held back for long enough. The caller first checks `due_in`.
    pub(super) fn flush_due(&mut self) -> Vec<u8> {
        match self {
            Self::Rows(rows) => rows.feed(&[]),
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

    pub(super) fn cargo_progress(&self) -> Option<&CargoProgress> {
        match self {
            Self::Lines { .. } => None,
            Self::Rows(rows) => rows.cargo_progress(),
            Self::Lone(lone) => lone.cargo_progress.as_ref(),
        }
    }

    /// Whether the step draws on the screen itself, where a bar would be in its way.
    pub(super) fn owns_screen(&self) -> bool {
        matches!(self, Self::Lone(lone) if lone.owns_screen())
    }
}

fn release_line(prefix: &str, line: &mut Vec<u8>, ready: &mut Vec<u8>) {
    let is_whole = line.ends_with(b"\n");
    ready.extend_from_slice(prefix.as_bytes());
    ready.append(line);
    if !is_whole {
        ready.push(b'\n');
    }
}
