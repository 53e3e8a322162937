//! Values as people read them.

use std::time::Duration;

use bytesize::ByteSize;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use nix::sys::signal::Signal;

use crate::model::{Measure, between};

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// Spells out what would otherwise move the cursor or turn the line round.
pub(crate) fn safe(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for sign in text.chars() {
        if sign.is_control()
            || matches!(sign, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            shown.extend(sign.escape_default());
        } else {
            shown.push(sign);
        }
    }
    shown
}

/// Safe, and at most `width` columns wide.
pub(super) fn shortened(text: &str, width: usize) -> String {
    console::truncate_str(&safe(text), width, "…").into_owned()
}

/// The same, for a path, whose end says the most.
pub(super) fn ending(text: &str, width: usize) -> String {
    let text = safe(text);
    if console::measure_text_width(&text) <= width {
        return text;
    }
    let backwards = |text: &str| text.chars().rev().collect::<String>();
    backwards(&console::truncate_str(&backwards(&text), width, "…"))
}

/// A measured time, with its tenths while they matter.
pub(crate) fn length(time: Duration) -> String {
    match time.as_secs() {
        ..MINUTE => format!("{:.1}s", time.as_secs_f64()),
        _ => rough_length(time),
    }
}

/// A time that is still counting.
pub(super) fn rough_length(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..MINUTE => format!("{seconds}s"),
        seconds @ ..HOUR => format!("{}m {:02}s", seconds / MINUTE, seconds % MINUTE),
        seconds @ ..DAY => format!("{}h {:02}m", seconds / HOUR, seconds % HOUR / MINUTE),
        seconds => format!("{}d {}h", seconds / DAY, seconds % DAY / HOUR),
    }
}

pub(super) fn milliseconds(count: u64) -> String {
    length(Duration::from_millis(count))
}

pub(super) fn age(since: Timestamp) -> String {
    rough_length(between(since, Timestamp::now()))
}

pub(super) fn local(moment: Timestamp, format: &str) -> String {
    TimeZone::system().to_datetime(moment).strftime(format).to_string()
}

/// The local time, with the date unless it is today's.
pub(super) fn clock(moment: Timestamp) -> String {
    local(moment, if is_today(moment) { "%T" } else { "%F %R" })
}

/// The same for a narrow column, with no year.
pub(super) fn short_clock(moment: Timestamp) -> String {
    local(moment, if is_today(moment) { "%T" } else { "%m-%d %R" })
}

fn is_today(moment: Timestamp) -> bool {
    local(moment, "%F") == local(Timestamp::now(), "%F")
}

/// As in "14:05:00 (in 3m 10s)".
pub(crate) fn upcoming(moment: Timestamp) -> String {
    format!("{} (in {})", clock(moment), rough_length(between(Timestamp::now(), moment)))
}

pub(super) fn units(count: u64, measure: Measure) -> String {
    match measure {
        Measure::Count | Measure::Unknown => count.to_string(),
        Measure::Bytes => size(count),
    }
}

pub(super) fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

pub(super) fn ordinal(place: usize) -> String {
    let suffix = match (place % 100, place % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{place}{suffix}")
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn signal(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |signal| signal.to_string())
}

/// Breaks safe text at spaces. A word that is too long is left whole.
pub(super) fn wrapped(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in safe(text).split(' ') {
        match lines.last_mut() {
            Some(line) if console::measure_text_width(line) + console::measure_text_width(word) < width => {
                line.extend([" ", word]);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}
